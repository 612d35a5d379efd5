"""Bad arguments raise PyTorch's type of error, with the call's name, and change nothing."""

import pytest

import lucid

# The call, the error, and words from its message. `x` is a 3 x 4 matrix and `i` holds 0 and 2.
CASES = [
    ("x + x.T", RuntimeError, r"\(3, 4\) and \(4, 3\) do not broadcast"),
    ("x.addcmul(x, x.T)", RuntimeError, "do not broadcast"),
    ("x.lerp(x.T, 0.5)", RuntimeError, "do not broadcast"),
    ("x.add(x.T, alpha=2)", RuntimeError, "do not broadcast"),
    ("x % x.T", RuntimeError, "do not broadcast"),
    ("x + 'a'", TypeError, "unsupported operand"),
    ("x.maximum('a')", TypeError, "expected a tensor or a number, got str"),
    ("i.add(i, alpha=0.5)", RuntimeError, "add: alpha must be an integer"),
    ("i.add_(0.5)", RuntimeError, "add_: the result is lucid.float32"),
    ("x[0].add_(x)", RuntimeError, r"add_: the result has shape \(3, 4\)"),
    ("i // 0", RuntimeError, "floor_divide: ZeroDivisionError"),
    ("i.byte() % 256", RuntimeError, "remainder: ZeroDivisionError"),
    ("i.byte() % (i[1] * 128)", RuntimeError, "remainder: ZeroDivisionError"),
    ("(i[:1] + (2**63 - 1)).bincount()", ValueError, "bincount: there cannot be a bin"),
    ("lucid.arange(0, 2**64, 2**62)", RuntimeError, "arange: .* do not fit in lucid.int64"),
    ("x.round(decimals=1.5)", TypeError, "round: "),
    ("i % i", RuntimeError, "remainder: ZeroDivisionError"),
    ("i ** -1", RuntimeError, "pow: an integer tensor has no negative power"),
    ("-(x > 0)", RuntimeError, "neg: not defined for bool"),
    ("x & x", RuntimeError, "bitwise_and: expected integer or bool"),
    ("x << 1", RuntimeError, "left_shift: expected integer"),
    ("x.gcd(x)", RuntimeError, "gcd: expected integer"),
    ("x.div(2, rounding_mode='up')", RuntimeError, "div: rounding_mode"),
    ("x.cfloat() < 1", RuntimeError, "less: not defined for complex"),
    ("x.cfloat().floor()", RuntimeError, "floor: not defined for complex"),
    ("x.cfloat().lgamma()", RuntimeError, "Lgamma: not defined for complex"),
    ("x.clamp()", RuntimeError, "clamp: give at least one"),
    ("x.polygamma(-1)", RuntimeError, "polygamma: the order cannot be negative"),
    ("x.imag", RuntimeError, "imag: expected a complex tensor"),
    ("lucid.complex(x, i)", RuntimeError, "complex: expected two float32"),
    ("lucid.view_as_complex(x)", RuntimeError, "view_as_complex: expected"),
    ("lucid.where(x, x, x)", RuntimeError, "where: the mask must be a bool"),
    ("lucid.where(x > 0, x)", TypeError, "where: expected a tensor or a number"),
    ("x.masked_fill(x.T > 0, 1)", RuntimeError, "do not broadcast"),
    ("x.masked_fill(x > 0, x)", RuntimeError, "masked_fill: expected one value"),
    ("i.masked_fill(i > 0, 2**70)", RuntimeError, "masked_fill: .* does not fit"),
    ("x.sum(2)", IndexError, "sum: dimension 2 is out of range"),
    ("x.sum((0, -2))", RuntimeError, "sum: .* name one axis twice"),
    ("x.sum(dim=0, axis=0)", TypeError, "sum: got both"),
    ("i.mean()", RuntimeError, "mean: expected a floating-point"),
    ("x[:0].max(0)", IndexError, "max: .* has no elements"),
    ("x[:0].argmin()", IndexError, "argmin: .* has no elements"),
    ("x.var(0, True, correction=1)", TypeError, "var: got both"),
    ("x.quantile(1.5)", RuntimeError, "quantile: q must be"),
    ("x.topk(5)", RuntimeError, "topk: k must be from 0 to the size 4"),
    ("x.kthvalue(0)", RuntimeError, "kthvalue: k must be from 1"),
    ("x.diff(-1)", RuntimeError, "diff: the order"),
    ("(i - 1).bincount()", RuntimeError, "bincount: neither"),
    ("x.histogram(x[0].flip(0))", RuntimeError, "histogram: the edges must be in rising order"),
    ("x.histc(0)", RuntimeError, "histc: cannot make 0 bins"),
    ("lucid.searchsorted(x, x.T)", RuntimeError, "searchsorted: expected a vector"),
    ("lucid.bucketize(x, x)", RuntimeError, "bucketize: boundaries"),
    ("lucid.trapezoid(x, x[:, 0])", RuntimeError, "trapezoid: x of shape"),
    ("lucid.gradient(x, edge_order=3)", RuntimeError, "gradient: edge_order"),
    ("x.reshape(5, -1)", RuntimeError, r"reshape: .* cannot take the shape \(5, -1\)"),
    ("x.T.view(-1)", RuntimeError, "view: .* Use .reshape"),
    ("x.permute(0, 0)", RuntimeError, "permute: "),
    ("x.expand(4, 4)", RuntimeError, "expand: "),
    ("x.narrow(0, 2, 2)", IndexError, "narrow: "),
    ("x.split([1, 1])", RuntimeError, "split: cannot cut"),
    ("x.hsplit(3)", RuntimeError, "hsplit: "),
    ("x.unfold(0, 4, 1)", RuntimeError, "unfold: "),
    ("x.as_strided((4, 4), (4, 1))", RuntimeError, "as_strided: .* reach outside"),
    ("x.as_strided((2,), (1,), -1)", RuntimeError, "as_strided: .* reach outside"),
    ("x.as_strided((2,), (-1,))", RuntimeError, "as_strided: a size cannot be negative"),
    ("x.repeat(2)", RuntimeError, "repeat: "),
    ("x.repeat_interleave(i, 0)", RuntimeError, "repeat_interleave: expected one"),
    ("x.roll((1, 1), 0)", RuntimeError, "roll: "),
    ("x.diagonal(0, 1, -1)", RuntimeError, "diagonal: .* same axis"),
    ("i.tril()", RuntimeError, "tril: expected at least 2"),
    ("lucid.cat([x, x.T])", RuntimeError, "cat: shapes"),
    ("lucid.cat([])", ValueError, "cat: expected at least one"),
    ("lucid.stack([x, 1])", TypeError, "stack: item 1 is int"),
    ("lucid.meshgrid(x[0], i)", RuntimeError, "meshgrid: expected vectors of one dtype"),
    ("x.index_select(0, i + 1)", IndexError, "index_select: index 3 is out of range"),
    ("x.index_select(0, i - 1)", IndexError, "index_select: index -1 is out of range"),
    ("x.index_select(0, x[0])", RuntimeError, "index_select: the index must be"),
    ("x.gather(1, i[None] * 2**40)", IndexError, "gather: index 2199023255552 is out of range"),
    ("x.gather(0, i)", RuntimeError, "gather: an index of shape"),
    ("x.take(i - 13)", IndexError, "take: index -13"),
    ("x.scatter(1, i[None] + 2, 1.0)", IndexError, "scatter: index 4 is out of range"),
    ("x.scatter_add(1, i[None], i[None])", RuntimeError, "scatter_add: the tensor is"),
    ("x.scatter_reduce(1, i[None], x, 'max')", RuntimeError, "scatter_reduce: reduce must be"),
    ("x.index_add(0, i, x)", RuntimeError, r"index_add: .* values of shape \(2, 4\)"),
    ("x.masked_scatter(x > 0, x[0])", RuntimeError, "masked_scatter: the mask takes 11"),
    ("x.select_scatter(x, 0, 0)", RuntimeError, "select_scatter: expected values"),
    ("lucid.add(x, x, out=i)", RuntimeError, "add: a lucid.float32 result"),
    ("lucid.add(x, x, out=x[0])", RuntimeError, "add: out has shape"),
    ("lucid.zeros(2, -1)", RuntimeError, "zeros: a size cannot be negative"),
    ("lucid.zeros(2.5)", TypeError, "zeros: expected integers"),
    ("lucid.zeros(2, layout='sparse')", TypeError, "layout must be"),
    ("lucid.full((2,), 300, dtype=lucid.uint8)", RuntimeError, "full: 300 does not fit"),
    ("lucid.arange(0, 5, -1)", RuntimeError, "arange: cannot go"),
    ("lucid.linspace(0, 1j, 3, dtype=lucid.float32)", RuntimeError, "linspace: complex"),
    ("lucid.tensor([[1], [2, 3]])", ValueError, "tensor: the nested lists"),
    ("lucid.randint(3, 3, (2,))", RuntimeError, "randint: low must be less"),
    ("lucid.randint(300, (2,), dtype=lucid.uint8)", RuntimeError, "randint: .* does not hold"),
    ("lucid.randperm(300, dtype=lucid.int8)", RuntimeError, "randperm: .* does not hold"),
    ("lucid.normal(x, -x)", RuntimeError, "normal: std cannot be negative"),
    ("lucid.poisson(-x)", RuntimeError, "poisson: expected"),
    ("x.bernoulli()", RuntimeError, "bernoulli: probabilities"),
    ("(x - 1).multinomial(1)", RuntimeError, "multinomial: the weights must be"),
    ("(x * 0).multinomial(1)", RuntimeError, "multinomial: the weights must be"),
    ("x.multinomial(5)", RuntimeError, "multinomial: cannot draw 5 of 4"),
    ("x.uniform_(1, 0)", RuntimeError, "uniform_: "),
    ("x.exponential_(0)", RuntimeError, "exponential_: lambd must be positive"),
    ("i.normal_()", RuntimeError, "normal_: expected a floating-point"),
    ("x.to(1)", RuntimeError, "there is one gpu device"),
]


@pytest.mark.parametrize("call, error, words", CASES, ids=[case[0] for case in CASES])
def test_refuses(call, error, words, device):
    x, i = lucid.arange(12.0, device=device).reshape(3, 4), lucid.tensor([0, 2], device=device)
    with pytest.raises(error, match=words):
        eval(call).tolist()  # "gpu" reports a bad index at the next read
    assert (x.flatten().tolist(), i.tolist()) == ([*range(12)], [0, 2])


@pytest.mark.parametrize("name", ["index_add_", "index_copy_", "scatter_add_"])
def test_a_bad_index_on_the_cpu_stops_every_write(name):
    x = lucid.zeros(3)
    with pytest.raises(IndexError, match=f"{name}: index 3"):
        getattr(x, name)(0, lucid.tensor([0, 1, 3]), lucid.ones(3))
    assert x.tolist() == [0, 0, 0]


@pytest.mark.parametrize("function", [lucid.special.zeta, lucid.igamma])
def test_a_gradient_with_no_closed_form_raises(function):
    first = lucid.tensor(2.0, requires_grad=True)
    with pytest.raises(RuntimeError, match="no gradient for its first argument"):
        function(first, 3.0).backward()


@pytest.mark.parametrize("compiled", [False, True])
@pytest.mark.parametrize("divide", [lucid.floor_divide, lucid.fmod, lucid.remainder])
def test_a_repeated_division_still_refuses_zero(divide, compiled, device):
    total = lucid.tensor([0, 0], device=device)

    def step(divisor):
        total.add_(divide(total, divisor))
        total.add_(5)

    step = lucid.compile(step) if compiled else step
    for _ in range(6):
        step(lucid.tensor([2, 3], device=device))
    before = total.tolist()
    with pytest.raises(RuntimeError, match="ZeroDivisionError"):
        step(lucid.tensor([2, 0], device=device))
    assert total.tolist() == before

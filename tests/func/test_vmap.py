"""The arguments of `vmap`, its randomness, and what it refuses."""

import pytest

import lucid
from lucid import autograd, nn, vmap
from lucid.func import grad, jacfwd, jacrev
from lucid.nn import functional as F
from lucid.utils.checkpoint import checkpoint

X = lucid.arange(6.0).reshape(2, 3)


def test_nested_arguments_and_results():
    def function(pair, options, *, shift):
        return {
            "sum": pair[0] + pair[1] * options["scale"] + shift,
            "fixed": (options["scale"], pair[1]),
        }

    out_dims = {"sum": 1, "fixed": (None, -1)}
    found = vmap(function, ((0, 1), {"scale": None}), out_dims)((X, X.T), {"scale": 2}, shift=1)
    assert found["sum"].tolist() == (3 * X + 1).T.tolist()
    assert (found["fixed"][0], found["fixed"][1].tolist()) == (2, X.T.tolist())


@pytest.mark.parametrize("chunk_size", [None, 1, 2, 9])
def test_chunks(chunk_size):
    x = lucid.arange(10.0).reshape(5, 2).requires_grad_()
    y = vmap(lambda row: row * row.sum(), out_dims=1, chunk_size=chunk_size)(x)
    assert y.tolist() == (x * x.sum(1, True)).T.tolist()
    assert autograd.grad(y, x).tolist() == (2 * x.sum(1, True)).expand(5, 2).tolist()


def test_results_share_no_memory():
    x, constant = X.clone(), lucid.ones(3)
    for result in vmap(lambda row: (row, row, constant))(x):
        result[0] = -1
    assert lucid.equal(x, X) and constant.tolist() == [1, 1, 1]


def test_a_write_to_an_argument_reaches_it():
    x = X.clone()
    vmap(lambda column: column.mul_(2), 1)(x)
    assert lucid.equal(x, 2 * X)


def test_a_write_after_the_call_cannot_spoil_a_gradient():
    x, w = X.clone(), lucid.ones(3, requires_grad=True)
    y = vmap(lambda row: row * w)(x)
    x[0] = 9
    with pytest.raises(lucid.BackwardError, match="index assignment"):
        y.backward()


def test_batched_indices(device):
    table, rows = (
        lucid.arange(24.0, device=device).reshape(2, 3, 4),
        lucid.tensor([2, 0], device=device),
    )
    columns = lucid.tensor([[1, 3], [0, 0]], device=device)

    def read(t, i, j):
        return t[i, j].sum() + t[:, j].sum() + t[None, :, None][0, i, :, j].sum()

    def write(t, i, j):
        out = t.clone()
        out[i, j] = t[0, :2]
        return out.index_put((i.expand(2), j), t[1, 0], accumulate=True)

    for function in (read, write):
        wanted = [function(*example).tolist() for example in zip(table, rows, columns, strict=True)]
        assert vmap(function)(table, rows, columns).tolist() == wanted


def test_gradients_for_a_module_inside_vmap():
    layer = nn.Linear(3, 1)
    found = vmap(lambda x: autograd.grad(checkpoint(layer, x).sum(), layer.weight))(X)
    assert found.tolist() == X[:, None].tolist()


def test_no_examples():
    assert vmap(lambda row: row.sin().sum())(lucid.ones(0, 3)).shape == (0,)
    assert (
        jacrev(lucid.sin)(lucid.ones(0)).shape == jacfwd(lucid.sin)(lucid.ones(0)).shape == (0, 0)
    )


REFUSED = {
    r"item\(\)": lambda x: x.sum().item(),
    "a branch": lambda x: x if x.sum() > 0 else -x,
    r"numpy\(\)": lambda x: x.numpy(),
    r"tolist\(\)": lambda x: x.tolist(),
    "mask": lambda x: x[x > 1],
    "add_ would write": lambda x: lucid.zeros(3).add_(x),
    "index assignment would write": lambda x: lucid.zeros(2, 3).__setitem__(0, x),
    "NonZero": lambda x: x.nonzero(),
    "backward would write": lambda x, w=lucid.ones(3, requires_grad=True): (x * w).sum().backward(),  # noqa: B008
    "random": lambda x: lucid.randn(3),
    "dropout": lambda x: F.dropout(x),
}


@pytest.mark.parametrize("words", REFUSED)
def test_what_cannot_be_batched_names_the_call(words):
    with pytest.raises(RuntimeError, match=f"vmap: .*{words}"):
        vmap(REFUSED[words])(X)
    assert lucid.rand(2).shape == (2,)


def test_a_tensor_that_escapes_is_refused():
    kept = []
    vmap(lambda x: kept.append(x) or x)(X)
    assert "examples=(2,)" in repr(kept[0])
    with pytest.raises(RuntimeError, match="made inside vmap"):
        kept[0] + 1


@pytest.mark.parametrize(
    "call",
    [
        lambda: vmap(lucid.add)(X, X.T),
        lambda: vmap(lucid.add)(X, 1),
        lambda: vmap(lucid.add, (0,))(X, X),
        lambda: vmap(lucid.sin, 2)(X),
        lambda: vmap(lucid.sin, None)(X),
        lambda: vmap(lucid.sin, 0, None)(X),
        lambda: vmap(lambda x: 1)(X),
        lambda: vmap(lucid.sin, randomness="some"),
        lambda: vmap(lucid.sin, chunk_size=0),
    ],
)
def test_bad_arguments(call):
    with pytest.raises(ValueError, match="vmap"):
        call()


GENERATOR = lucid.Generator()
DRAWS = {
    "randn": lambda x: lucid.randn(x.shape, device=x.device),
    "uniform_": lambda x: lucid.empty_like(x).uniform_(),
    "randperm": lambda x: lucid.randperm(40, device=x.device),
    "dropout": lambda x: F.dropout(x),
    "channels": lambda x: F.dropout1d(x[:, None]),
    "attention": lambda x: F.scaled_dot_product_attention(
        *[x.reshape(1, 20, 2)] * 3, dropout_p=0.5
    ),
    "own generator": lambda x: lucid.rand(40, generator=GENERATOR),
    "trunc_normal_": lambda x: lucid.nn.init.trunc_normal_(lucid.empty_like(x)),
    "orthogonal_": lambda x: lucid.nn.init.orthogonal_(x.new_empty(3, 3)),
    "distribution": lambda x: lucid.distributions.Normal(x, x).rsample(),
}


@pytest.mark.parametrize("chunk_size", [None, 1])
@pytest.mark.parametrize("name", DRAWS)
def test_randomness(name, chunk_size, device):
    x = lucid.ones(2, 40, device=device)
    assert lucid.equal(*vmap(DRAWS[name], randomness="same", chunk_size=chunk_size)(x))
    assert not lucid.equal(*vmap(DRAWS[name], randomness="different", chunk_size=chunk_size)(x))


@pytest.mark.parametrize("randomness", ["same", "different"])
def test_dropout_has_the_gradient_of_its_own_mask(randomness):
    def loss(x):
        return (y := F.dropout(x)).sum(), y

    slopes, values = vmap(grad(loss, has_aux=True), randomness=randomness)(lucid.ones(3, 40))
    assert lucid.equal(slopes, values)


def test_draws_from_batched_parameters():
    chances = lucid.eye(3)
    assert vmap(lambda p: p.multinomial(1), randomness="different")(chances).tolist() == [
        [0],
        [1],
        [2],
    ]
    assert lucid.equal(vmap(lucid.bernoulli, randomness="different")(chances), chances)


def test_a_lazy_layer_gets_one_set_of_parameters():
    layer, xs = lucid.nn.LazyLinear(2), lucid.randn(3, 4)
    lucid.testing.assert_close(vmap(layer)(xs), layer(xs))


def test_anomaly_detection_sees_every_example():
    with lucid.autograd.detect_anomaly():
        assert vmap(grad(lucid.log))(lucid.tensor([1.0, 2.0])).tolist() == [1, 0.5]
        with pytest.raises(RuntimeError, match=r"Log .* returned NaN"):
            vmap(lucid.log)(lucid.tensor([1.0, -2.0]))


def test_a_mean_loss_divides_by_each_example_s_own_count(device):
    logits = lucid.randn(3, 2, 4, device=device)
    targets = lucid.tensor([[-100, -100], [3, -100], [0, 1]], device=device)
    both = lucid.func.grad_and_value(F.cross_entropy)
    wanted = tuple(map(lucid.stack, zip(*map(both, logits, targets), strict=True)))
    lucid.testing.assert_close(vmap(both)(logits, targets), wanted, equal_nan=True)


@pytest.mark.parametrize(
    "call",
    [
        lambda x: vmap(lambda a, b: (a.add_(1), b * 1))(x, x),
        lambda x: vmap(lambda a, b: (a.add_(1), b.mul_(2)))(x[:, :2], x[:, 1:]),
        lambda x: vmap(lambda a, b: a.add_(1) + b, (0, None))(x, x[0]),
        lambda x: vmap(lambda a, *, b: a.add_(1) + b)(x, b=x[0]),
        lambda x: vmap(lambda a: (x.add_(1), a * 1))(x),
    ],
)
def test_a_write_that_an_alias_could_not_see_is_refused(call, device):
    with pytest.raises(RuntimeError, match="vmap: a batched argument shares memory"):
        call(X.to(device).clone())


def test_writes_to_separate_parts_of_one_tensor(device):
    x = X.to(device).clone()
    vmap(lambda a, b: (a.add_(1), b.mul_(2)))(x[:, :2], x[:, 2:])
    assert x.tolist() == [[1, 2, 4], [4, 5, 10]]


@pytest.mark.parametrize("reshape", [lucid.Tensor.t_, lambda x: x.unsqueeze_(0)])
def test_a_write_to_an_argument_that_was_reshaped_in_place(reshape, device):
    def outcome(mapping):
        w = lucid.tensor([1.0, 5.0], device=device, requires_grad=True)
        x = lucid.arange(12.0, device=device).reshape(3, 2, 2)
        mapping(lambda v: reshape(v).mul_(w))(x)
        return x.tolist(), autograd.grad(x.square().sum(), w).tolist()

    assert outcome(vmap) == outcome(lambda f: lambda x: [f(x[i]) for i in range(3)])


@pytest.mark.parametrize(
    ("function", "words"),
    [
        (F.one_hot, "vmap: one_hot, through item"),
        (lambda n: lucid.arange(n[0]), "vmap: arange, through item"),
        (lambda n: n.tensor_split(n[0]), "vmap: tensor_split, through"),
        (lambda n: nn.BatchNorm1d(1)(n[:, None].float()), "replace_all_batch_norm_modules_"),
    ],
)
def test_a_refusal_names_the_call_that_the_user_made(function, words):
    with pytest.raises(RuntimeError, match=words):
        vmap(function)(X.long())


def test_each_example_has_its_own_integers(device):
    layer = nn.TransformerEncoderLayer(4, 2, 8, 0.0)
    encoder = nn.TransformerEncoder(layer, 1).to(device)
    causal = lucid.ones(5, 5, dtype=lucid.bool).triu(1)
    cases = [
        (lambda x, n: F.ctc_loss(x.log_softmax(1), n, n.sum(), n[0]), [[1, 2], [2, 3]]),
        (lambda x, n: x[0].scatter_reduce(0, n, x[1], "prod"), [[1, 1, 2], [0, 3, 0]]),
        (encoder, [causal.tolist(), causal.T.tolist()]),
    ]
    xs = lucid.randn(2, 5, 4, device=device)
    for function, given in cases:
        slope = grad(lambda x, n, function=function: function(x, n).sin().sum())
        ns = lucid.tensor(given, device=device)
        wanted = lucid.stack([slope(x, n) for x, n in zip(xs, ns, strict=True)])
        lucid.testing.assert_close(vmap(slope)(xs, ns), wanted, rtol=1e-3, atol=1e-4)


def test_a_recorded_backward_with_pivots_on_the_host(device):
    def slope(a):
        return grad(lambda a: lucid.linalg.lu_factor(a)[0].sin().sum())(a)

    a = (lucid.randn(2, 3, 3) + 4 * lucid.eye(3).flip(0)).to(device).requires_grad_()
    totals = vmap(slope)(a).square().sum(), sum(slope(each).square().sum() for each in a)
    lucid.testing.assert_close(*[autograd.grad(y, a) for y in totals], rtol=1e-3, atol=1e-4)

"""Where MLX's own answer differs from the CPU's, Lucid gives the CPU's."""

import itertools
import operator

import pytest

import lucid
from lucid.nn import functional as F
from lucid.testing import assert_close

LONG = 1_000_000
REDUCTIONS = {
    "sum": lambda x: x.sum(),
    "sum of columns": lambda x: x.view(-1, 2).sum(0),
    "mean": lambda x: x.mean(),
    "var": lambda x: x.var(),
    "norm": lambda x: x.norm(),
    "cumsum": lambda x: x.cumsum(0)[-1],
    "cumsum of rows": lambda x: x.view(2, -1, 5).cumsum(1)[:, ::9999],
    "logsumexp": lambda x: x.logsumexp(0),
    "mse_loss": lambda x: F.mse_loss(x, x * 0),
    "batch_norm": lambda x: F.batch_norm(x.view(-1, 1), None, None, training=True)[:2],
    "adaptive_avg_pool": lambda x: F.adaptive_avg_pool1d(x[None], 1),
}


@pytest.mark.parametrize("dtype", [lucid.float32, lucid.bfloat16], ids=str)
@pytest.mark.parametrize("reduce", REDUCTIONS.values(), ids=REDUCTIONS)
def test_long_reductions(reduce, dtype):
    x = lucid.tensor([0.1, 0.3], dtype=dtype).repeat(LONG // 2)
    tolerance = 2e-4 if dtype is lucid.float32 else 1e-2
    expected = reduce(x.double()).to(dtype)
    assert_close(reduce(x.to("gpu")).cpu(), expected, rtol=tolerance, atol=0)


DTYPES = [lucid.bool, lucid.uint8, lucid.int32, lucid.int64, lucid.float16, lucid.bfloat16]
DTYPES += [lucid.float32, lucid.complex64]


@pytest.mark.parametrize("function", [operator.add, operator.mul, operator.truediv, operator.eq])
def test_promotion(function):
    def operands(device):
        tensors = [lucid.full(s, 3, device=device).to(d) for d in DTYPES for s in [(), (2,)]]
        return itertools.product(tensors, [*tensors, True, 2, 0.5])

    for on_gpu, on_cpu in zip(operands("gpu"), operands("cpu"), strict=True):
        assert_close(function(*on_gpu).cpu(), function(*on_cpu))


@pytest.mark.parametrize("queries, keys", [(2, 5), (5, 2), (3, 3)])
@pytest.mark.parametrize("masking", ["causal", "bool", "float"])
def test_causal_alignment_and_fully_masked_rows(masking, queries, keys, rng):
    inputs = [lucid.randn(1, 2, length, 4) for length in (queries, keys, keys)]
    visible = (lucid.arange(queries) > 0)[:, None].expand(queries, keys)
    mask = {"causal": None, "bool": visible, "float": visible.float().log()}[masking]

    def run(device):
        xs = [x.to(device).detach().requires_grad_() for x in inputs]
        given = None if mask is None else mask.to(device)
        out = F.scaled_dot_product_attention(*xs, given, is_causal=mask is None)
        return [t.cpu() for t in (out, *lucid.autograd.grad(out.square().sum(), xs))]

    assert_close(run("gpu"), run("cpu"), rtol=1e-4, atol=1e-5)


@pytest.mark.parametrize(
    "make",
    [
        lambda: lucid.zeros(2, dtype=lucid.float64, device="gpu"),
        lambda: lucid.zeros(2, dtype=lucid.float64).to("gpu"),
        lambda: lucid.zeros(2, device="gpu").double(),
        lambda: lucid.nn.Linear(2, 2).double().to("gpu"),
    ],
)
def test_float64_is_refused_with_the_fix(make):
    with pytest.raises(TypeError, match=r"no float64.*\.to\(lucid\.float32\)"):
        make()


@pytest.mark.filterwarnings("ignore:.*padding='same'")
@pytest.mark.parametrize("batch", [1, 3])
@pytest.mark.parametrize("inputs, groups", [(1, 1), (4, 4), (4, 2)])
def test_padding_after_the_end_alone(inputs, groups, batch):
    x, weight = lucid.randn(batch, inputs, 5), lucid.randn(groups, inputs // groups, 2)

    def run(device):
        xs = [t.to(device).detach().requires_grad_() for t in (x, weight)]
        out = F.conv1d(*xs, padding="same", groups=groups)
        return [t.cpu() for t in (out, *lucid.autograd.grad(out.square().sum(), xs))]

    assert_close(run("gpu"), run("cpu"), rtol=1e-4, atol=1e-5)


def test_a_convolution_takes_hundreds_of_lengths():
    weight = lucid.ones(1, 1, 2, device="gpu")
    for length in range(2, 300):
        out = F.conv1d(lucid.ones(1, 1, length, device="gpu"), weight)
        assert out.sum().item() == 2 * (length - 1)

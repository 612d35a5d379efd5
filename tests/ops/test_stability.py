"""Results that a careless formula or a narrow intermediate would spoil."""

import numpy as np
import pytest
from checking import check, wide_leaf

import lucid
from lucid import autograd
from lucid.nn import functional as F

INF = float("inf")


def test_logsumexp_and_softmax_with_masked_entries():
    """Infinities: subtracting the row maximum must not compute inf - inf."""
    rows = lucid.tensor([[-INF, -INF], [-INF, 7.0], [900.0, 900.0]], dtype=lucid.float64)
    check(lucid.logsumexp(rows, dim=1), [-INF, 7, 900 + np.log(2)])

    x = wide_leaf([800.0, -INF, 800.0])
    check(lucid.nn.functional.softmax(x, dim=0), [0.5, 0, 0.5])
    lucid.nn.functional.log_softmax(x, dim=0)[0].backward()
    check(x.grad, [0.5, 0, -0.5])


def test_attention_with_a_fully_masked_query():
    """Masking: a query that may see no key gives zeros and spoils no gradient."""
    q = wide_leaf([[[0.0], [5.0]]])
    k = wide_leaf([[[1.0], [2.0], [3.0]]])
    v = wide_leaf([[[10.0], [20.0], [40.0]]])
    visible = lucid.tensor([[True, True, False], [False, False, False]])
    out = lucid.nn.functional.scaled_dot_product_attention(q, k, v, attn_mask=visible)
    out.sum().backward()
    check(out, [[[15], [0]]])
    check(q.grad, [[[2.5], [0]]])
    check(k.grad, [[[0], [0], [0]]])
    check(v.grad, [[[0.5], [0.5], [0]]])


def test_long_float32_reduction_over_the_leading_axis():
    """Accumulation: a running float32 total drifts when rows are added one by one."""
    rows, pixel = 1_000_000, np.array([0.1, 0.3, 0.7], dtype=np.float32)
    x = lucid.tensor(np.tile(pixel, (rows, 1)))
    assert x.sum(dim=0).dtype == lucid.float32
    check(x.sum(dim=0), rows * pixel.astype(np.float64), rtol=1e-4)
    check(x.mean(dim=0), pixel, rtol=1e-4)


def test_sigmoid_family_at_zero_and_in_the_tails():
    """Extremes: the stable forms must neither overflow nor gain a kink at zero."""
    points = np.array([-200.0, -15.0, 0.0, 15.0, 200.0])
    up, down = 1 / (1 + np.exp(-points)), 1 / (1 + np.exp(points))
    for function, value, slope in (
        (lucid.sigmoid, up, up * down),
        (lucid.nn.functional.softplus, np.logaddexp(0, points), up),
        (lucid.nn.functional.logsigmoid, -np.logaddexp(0, -points), down),
    ):
        x = lucid.tensor(points, dtype=lucid.float32, requires_grad=True)
        y = function(x)
        y.sum().backward()
        check(y, value, rtol=1e-5)
        check(x.grad, slope, atol=1e-6)


def test_float16_mean_of_many_elements():
    """Half precision: neither the total nor the count may be held in float16."""
    x = lucid.full((2**15, 4), 0.75, dtype=lucid.float16, requires_grad=True)
    mean = x.mean()
    mean.backward()
    assert mean.dtype == x.grad.dtype == lucid.float16
    check(mean, 0.75)
    check(x.sum(dim=0), [24576] * 4)
    check(x.grad[0], [2.0**-17] * 4)


MANY = 70_000  # more than float16 can count


# Each result fits in float16, but a total, a count or a square on the way to it does not.
WIDE_INSIDE = {
    "logsumexp": lambda x: x[0].expand(MANY, 4).logsumexp(0),
    "logcumsumexp": lambda x: (x[0, 0] / 100).expand(MANY).logcumsumexp(0)[-1] * 1000,
    "ties": lambda x: x[0, 0].expand(MANY).amax() * 64,
    "cov": lambda x: x.repeat(1, 100).cov(),
    "corrcoef": lambda x: (x * 4).corrcoef() * 100,
    "addr": lambda x: x.new_zeros(4).addr(x[0], x[1], alpha=0.01),
    "kl_div": lambda x: F.kl_div(
        -x.repeat(100, 1), x.detach().repeat(100, 1) / 256, reduction="batchmean"
    ),
    "lp_pool": lambda x: F.lp_pool1d(x, 2, 2),
    "local_response_norm": lambda x: F.local_response_norm(x[..., None], 2),
    "embedding_bag": lambda x: F.embedding_bag(x.new_zeros(1, 1000).long(), x),
    "cosine_embedding": lambda x: F.cosine_embedding_loss(x, x.flip(1), x.new_ones(2)) * 100,
}


@pytest.mark.parametrize("name", WIDE_INSIDE)
def test_float16_holds_no_intermediate_total(name, device):
    def results(dtype, device):
        values = [[256, 320, 384, 448], [448, 288, 400, 272]]
        x = lucid.tensor(values, dtype=dtype, device=device, requires_grad=True)
        y = WIDE_INSIDE[name](x)
        assert y.dtype is dtype
        return np.array(y.tolist()), np.array(autograd.grad(y, x).tolist())

    pairs = zip(results(lucid.float16, device), results(lucid.float64, "cpu"), strict=True)
    for got, exact in pairs:
        np.testing.assert_allclose(got, exact, atol=0.01 * np.abs(exact).max())


def test_statistics_whose_totals_overflow():
    x = lucid.tensor([3e38, 3e38, -3e38, 1e38] * 40)
    check(x.mean(), 1e38)
    check(x.nanmean(), 1e38)
    check(lucid.tensor([3e38] * 40 + [-3e38] * 39).sum(), 3e38)
    check(x.std(correction=0), np.std([3, 3, -3, 1]) * 1e38)
    check((x / 3e19).var(correction=0), 6e76 / 9e38)
    check((x / 3e19).cov(correction=0), 6e76 / 9e38)
    for size in (1e-200, 1e200):
        wide = lucid.tensor([3 * size, -4 * size], dtype=lucid.float64)
        check(wide.norm() / size, 5)
        check(wide.std(correction=0) / size, 3.5)


@pytest.mark.parametrize("count", [3, 7, 100, 5000])
def test_equal_numbers_have_no_spread(count, device, rng):
    values = lucid.tensor(rng.standard_normal(50) * 1e6, dtype=lucid.float32, device=device)
    x = values.repeat(count, 1).requires_grad_()
    assert not x.std(0).any()
    assert not x.T.contiguous().var(1).any()
    assert not x.T.cov().any()
    assert not autograd.grad(x.std(0), x).any()
    if device == "cpu":
        assert not F.layer_norm(x.T, (count,)).any()
        assert not F.group_norm(x.T[None], 50).any()
        assert not F.batch_norm(x, None, None, training=True).any()


@pytest.mark.parametrize("far", ["one row", "half the rows"])
def test_distances_beside_far_rows(far, device, rng):
    a, b = rng.standard_normal((2, 30, 3)).astype(np.float32)
    b[-1 if far == "one row" else slice(15)] += 1e6
    a[:15] += 1e6 * (far != "one row")
    gaps = a[:, None].astype(np.float64) - b
    lengths = np.linalg.norm(gaps, axis=-1)
    x = lucid.tensor(a, device=device, requires_grad=True)
    found = lucid.cdist(x, lucid.tensor(b, device=device))
    check(found, lengths, rtol=1e-5)
    check(autograd.grad(found, x), (gaps / lengths[..., None]).sum(1), atol=1e-4)


def test_distances_of_wide_rows_beside_a_padding_row(device, rng):
    a, b = rng.standard_normal((2, 30, 40)).astype(np.float32)
    b[-1] = 1e6
    found = lucid.cdist(lucid.tensor(a, device=device), lucid.tensor(b, device=device))
    check(found, np.linalg.norm(a[:, None].astype(np.float64) - b, axis=-1), rtol=1e-4)

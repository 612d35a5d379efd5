"""What the op table keeps away from: ties, kinks, NaN, extremes, and shared memory."""

from math import inf, log, nan

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import lucid
from lucid.nn import functional as F
from lucid.testing import check_gradients

# A function of `x`, its input, its value, and the gradient of its sum.
POINTS = [
    ("x.abs()", [0.0], [0], [0]),
    ("x.max()", [2.0, 1, 2], 2, [0.5, 0, 0.5]),
    ("x.max(0).values", [2.0, 1, 2], 2, [1, 0, 0]),
    ("x.amin()", [1.0, nan], nan, [0, 1]),
    ("x.median()", [1.0, 2, 2, 3], 2, [0, 0.5, 0.5, 0]),
    ("x.median()", [-np.inf, 1, -np.inf, 2], -np.inf, [0.5, 0, 0.5, 0]),
    ("x.maximum(1)", [0.0, 1, 2], [1, 1, 2], [0, 0.5, 1]),
    ("x.fmax(1)", [nan, 2.0], [1, 2], [0, 1]),
    ("x.clamp(0, 1)", [-1.0, 0, 1, 2], [0, 0, 1, 1], [0, 1, 1, 0]),
    ("x.clamp(2, 1)", [0.0, 3], [1, 1], [0, 0]),
    ("x.prod()", [0.0, 2, 3], 0, [6, 0, 0]),
    ("x.cumprod(0)", [2.0, 0, 3, 0], [2, 0, 0, 0], [1, 8, 0, 0]),
    ("x.std()", [1.0, 1, 1], 0, [0, 0, 0]),
    ("x.var()", [1e6, 1e6 + 1, 1e6 + 2], 1, [-1, 0, 1]),
    ("x.logsumexp(0)", [1e8, 1e8], 1e8, [0.5, 0.5]),
    ("x.logsumexp(0)", [-inf, -inf], -inf, [0, 0]),
    ("x.logsumexp(0)", [-inf, 3.0], 3, [0, 1]),
    ("x.logcumsumexp(0)[1:]", [-inf, 0.0, 0], [0, log(2)], [0, 1.5, 0.5]),
    ("x.logaddexp(-inf)", [-inf, 1.0], [-inf, 1], [0.5, 1]),
    ("x**0", [0.0], [1], [0]),
    ("0**x", [0.0, 2], [1, 0], [0, 0]),
    ("lucid.xlogy(0, x)", [0.0, 2], [0, 0], [0, 0]),
    ("x.hypot(0)", [0.0, -3e30], [0, 3e30], [0, -1]),
    ("x.atan2(0)", [0.0], [0], [0]),
    ("x.sinc()", [0.0], [1], [0]),
    ("x.nansum()", [nan, 2.0], 2, [0, 1]),
    ("x.nan_to_num(1, 2, 3)", [nan, inf, -inf, 4], [1, 2, 3, 4], [0, 0, 0, 1]),
    ("x.nan_to_num(x.nanmean())", [nan, 1, 3], [2, 1, 3], [0, 1.5, 1.5]),
    ("x.nan_to_num(None, x[2])", [nan, inf, 3], [0, 3, 3], [0, 0, 2]),
    ("F.threshold(x, x[0], x[2])", [1.0, 2, 5], [5, 2, 5], [0, 1, 2]),
    ("F.softshrink(x[1:], x[0])", [1.0, 0.5, 3, 4], [0, 2, 3], [-2, 0, 1, 1]),
    ("F.hardshrink(x, x.flip(0))", [1.0, 3], [0, 3], [0, 1]),
    ("x.masked_fill(x > 0, -inf)", [-1.0, 1], [-1, -inf], [1, 0]),
    ("x.sort().values[:2]", [nan, inf, -0.0], [0, inf], [0, 1, 1]),
    ("x.topk(1).values", [inf, nan, 1.0], [nan], [0, 1, 0]),
    ("x.lerp(x.new_ones(1), 1.0)", [1e30], [1], [0]),
    ("x // 0.1", [1.0], [9], [0]),
    ("x % -3", [7.0, -7], [-2, -1], [1, 1]),
    ("x.round()", [0.5, 1.5, -2.5], [0, 2, -2], [0, 0, 0]),
    ("lucid.special.log_ndtr(x)", [-100.0, 40], [-5005.5242, 0], [100.009998, 0]),
]


@pytest.mark.parametrize("call, at, value, slope", POINTS, ids=[point[0] for point in POINTS])
def test_special_points(call, at, value, slope, device):
    x = lucid.tensor(at, device=device, requires_grad=True)
    for create_graph in (False, True):
        y = eval(call)
        assert_allclose(y.numpy(), value, rtol=1e-6)
        grad = lucid.autograd.grad(y.sum(), x, create_graph=create_graph)
        assert_allclose(grad.numpy(), slope, rtol=1e-5)


def test_integers_beyond_float_precision_stay_exact(device):
    big = lucid.tensor([2**60 + 1, 2**60], device=device)
    first = lucid.zeros(2, dtype=lucid.int64, device=device)
    assert (big > 2**60).tolist() == [True, False]
    assert (big // 1).tolist() == big.sort(descending=True).values.tolist() == [2**60 + 1, 2**60]
    assert first.index_add(0, first, big).tolist() == [2**61 + 1, 0]
    assert lucid.arange(2**60, 2**60 + 2, device=device).flip(0).equal(big)
    assert (big.byte() == 257).tolist() == [False, False]


def test_sixteen_bit_totals_do_not_stall(device):
    ones = lucid.ones(1024, dtype=lucid.bfloat16, device=device)
    index = lucid.zeros(1024, dtype=lucid.int64, device=device)
    totals = [ones.sum(), ones.cumsum(0)[-1], (ones * 0).index_add_(0, index, ones)[0]]
    assert [total.item() for total in totals] == [1024] * 3
    assert ones.logsumexp(0).item() == pytest.approx(1 + log(1024), abs=0.04)


def test_comparisons_of_whole_tensors(device):
    x = lucid.tensor([1.0, nan], device=device)
    assert not x.equal(x)
    assert not x.allclose(x)
    assert x.allclose(x + 1e-6, equal_nan=True)
    assert not x[:1].equal(x[0])
    assert lucid.is_nonzero(x[:1])


def test_parts_of_a_complex_tensor_are_views(device):
    z = lucid.tensor([1 + 2j, 3 + 4j], device=device)
    z.imag[0] = 7
    z.real = 5
    lucid.view_as_real(z)[1].mul_(2)
    assert z.tolist() == [5 + 7j, 10 + 8j]
    pairs = lucid.tensor([[1.0, 2], [3, 4]], device=device)
    lucid.view_as_complex(pairs)[1] = 1j
    assert pairs.tolist() == [[1, 2], [0, 1]]


def test_gradients_pass_through_writes_to_parts(device, rng):
    def rotated(pairs, value):
        z = lucid.view_as_complex(pairs * 2) * (1 + 2j)
        z.imag[1:] = value * value
        stored = pairs.sin()
        lucid.view_as_complex(stored)[0] = z[1]
        return z.real * z.imag, stored

    check_gradients(rotated, lucid.randn(3, 2, device=device), lucid.randn(2, device=device))


def test_a_view_as_another_dtype_shares_the_bits(device):
    x = lucid.tensor([1.0, -2.0], device=device)
    assert_array_equal(x.view(lucid.int16).numpy(), np.float32([1, -2]).view(np.int16))
    x.view(lucid.int32)[1] = 0x40400000
    assert x.tolist() == [1, 3]


def test_strided_views_read_and_write_the_base(device, rng):
    x = lucid.arange(9.0, device=device)
    assert x[2:].as_strided((2, 2), (3, 1)).tolist() == [[2, 3], [5, 6]]
    assert x[2:].as_strided((2,), (8,), 0).tolist() == [0, 8]
    x.view(3, 3).diagonal().zero_()
    x.unfold(0, 1, 4)[1] = 9
    assert x.tolist() == [0, 1, 2, 3, 9, 5, 6, 7, 0]
    with pytest.raises(RuntimeError, match="share one location"):
        x.unfold(0, 3, 1).zero_()
    check_gradients(lambda x: x.sin()[1:].as_strided((3, 3), (2, 1)) ** 2, x)


def test_shapes_change_in_place(device):
    leaf = lucid.arange(6.0, device=device, requires_grad=True)
    x = (leaf * 2).view(2, 3)
    assert x.t_().unsqueeze_(0) is x
    x[0, 1].sum().backward()
    assert (x.shape, leaf.grad.tolist()) == ((1, 3, 2), [0, 2, 0, 0, 2, 0])
    assert lucid.arange(3, device=device).resize_(2, 2).tolist() == [[0, 1], [2, 0]]


def test_fill_diagonal(device):
    expected = np.zeros((7, 2), np.float32)
    np.fill_diagonal(expected, 5, wrap=True)
    assert_array_equal(lucid.zeros(7, 2, device=device).fill_diagonal_(5, wrap=True), expected)
    assert lucid.zeros(2, 3, device=device).fill_diagonal_(1).tolist() == [[1, 0, 0], [0, 1, 0]]


def test_indexed_writes_read_their_operands_first(device):
    x = lucid.tensor([1.0, 2, 3], device=device)
    x.index_add_(0, lucid.tensor([1, 2, 0], device=device), x)
    assert x.tolist() == [4, 3, 5]
    order = lucid.tensor([1, 2, 0], device=device)
    order[order] = order + 10
    assert order.tolist() == [10, 11, 12]


def test_an_indexed_write_cannot_corrupt_a_gradient(device):
    w, x = lucid.ones(2, device=device, requires_grad=True), lucid.ones(2, device=device)
    y = (w * x).sum()
    x.index_add_(0, lucid.tensor([0], device=device), lucid.ones(1, device=device))
    assert lucid.autograd.grad(y, w).tolist() == [1, 1]


def test_out_receives_the_results(device):
    x = lucid.tensor([3.0, 1], device=device)
    values, indices = x.new_empty(0), x.new_empty(2, dtype=lucid.int64)
    assert lucid.sort(x, out=(values, indices)).values is values
    assert (values.tolist(), indices.tolist()) == ([1, 3], [1, 0])
    assert lucid.arange(2, out=values).tolist() == [0, 1]


def test_device_zero_is_the_gpu(device):
    if lucid.gpu.is_available():
        x = lucid.ones(1, device=device)
        assert x.to(0).device == x.to(device=0).device == x.cuda(0).device == "gpu"
        assert (x.cpu().get_device(), x.to(0).get_device(), x.is_pinned()) == (-1, 0, False)
        assert x.to(0, lucid.float16, True).dtype == lucid.float16


def test_histogramdd(device, rng):
    points, weights = rng.normal(size=(50, 2)).astype("f"), rng.random(50).astype("f")
    counts, edges = lucid.histogramdd(
        lucid.tensor(points, device=device),
        [2, 3],
        range=[-1, 1, -2, 2],
        weight=lucid.tensor(weights, device=device),
    )
    expected, sides = np.histogramdd(points, [2, 3], [(-1, 1), (-2, 2)], weights=weights)
    assert_allclose(counts.numpy(), expected, rtol=1e-6)
    assert_allclose(edges[1].numpy(), sides[1], rtol=1e-6)


def test_float_power_works_in_double_precision():
    assert lucid.float_power(lucid.tensor([3]), -30).tolist() == pytest.approx([3.0**-30], 1e-14, 0)


def test_conjugation_is_never_put_off(device):
    z = lucid.tensor([1j], device=device).conj()
    assert not lucid.is_conj(z)
    assert lucid.resolve_conj(z) is lucid.resolve_neg(z) is z
    assert lucid.is_complex(z) and lucid.is_signed(z) and not lucid.is_floating_point(z)


def test_a_true_may_be_any_byte_but_zero(device):
    odd = np.array([255, 0, 1, 2], np.uint8)
    for x in (
        lucid.from_numpy(odd.view(bool)).to(device),
        lucid.tensor(odd, device=device).view(lucid.bool),
    ):
        assert x.bfloat16().tolist() == x.float().tolist() == [1, 0, 1, 1]
        assert x.argsort(stable=True).tolist() == [1, 0, 2, 3]


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_ldexp_takes_any_power(dtype):
    limits = np.finfo(dtype)
    x = np.array([0, limits.smallest_subnormal, -limits.tiny, 1.5, limits.max, inf], dtype)[:, None]
    powers = np.arange(-2200, 2200, 7)
    with np.errstate(all="ignore"):
        assert_array_equal(lucid.tensor(x).ldexp(lucid.tensor(powers)).numpy(), np.ldexp(x, powers))


@pytest.mark.parametrize("dtype, top", [(lucid.float32, 3e38), (lucid.float64, 8e307)], ids=str)
def test_histc_over_a_range_near_the_dtypes_limit(dtype, top):
    x = lucid.tensor([-top, -0.3 * top, 0.1 * top, top], dtype=dtype)
    assert x.histc(4).tolist() == [1, 1, 1, 1]


def test_ranges_beyond_int64_and_of_one_step():
    assert lucid.arange(0, 2**64, 2**62, dtype=lucid.float64).tolist() == [*range(0, 2**64, 2**62)]
    assert lucid.linspace(2, inf, 1).tolist() == [2]


def test_a_number_is_sought_beyond_a_small_dtype(device):
    x = lucid.tensor([44, 100], dtype=lucid.uint8, device=device)
    assert (lucid.searchsorted(x, 300).item(), lucid.bucketize(-1, x).item()) == (2, 0)
    assert not lucid.isin(300, x) and not lucid.isin(x, 300).any()


def test_an_array_serves_as_a_divisor_or_a_slice(device):
    x = lucid.tensor([[7, 9]], device=device)
    assert (x // np.array([2, 3])).tolist() == [[3, 3]]
    assert x.select_scatter(np.array([1, 2]), 0, 0).tolist() == [[1, 2]]


def test_cosine_embedding_broadcasts_the_features(device):
    a, b = lucid.tensor([[2.0]], device=device), lucid.tensor([[3.0, 4]], device=device)
    loss = F.cosine_embedding_loss(a, b, a.new_ones(1))
    assert loss.item() == pytest.approx(1 - 7 / (5 * 2**0.5), 1e-4)

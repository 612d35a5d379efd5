"""Pooling, against windows that are listed one position at a time."""

import itertools
import math

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import lucid
from lucid import nn
from lucid.nn import functional as F
from lucid.testing import check_gradients

SLIDING = [
    # input, kernel, stride, padding, ceil_mode, output size
    ((2, 3, 9), 3, 2, 1, False, (5,)),
    ((2, 1, 8), 3, 2, 0, True, (4,)),
    ((1, 2, 5), 2, 2, 1, True, (3,)),
    ((2, 5, 4, 6), 2, 2, 0, False, (2, 3)),
    ((1, 4, 5, 7), 2, 3, 0, False, (2, 2)),
    ((1, 2, 6, 5), 3, 2, 1, True, (4, 3)),
    ((1, 2, 3, 4, 4), 2, 1, 1, False, (4, 5, 5)),
]
ADAPTIVE = [
    ((2, 3, 10), (4,)),
    ((1, 5, 3, 7), (5, 3)),
    ((2, 4, 3, 3), (1, 1)),
    ((1, 2, 3, 4, 5), (2, 2, 3)),
]


def sliding(size, outputs, kernel, stride, padding, dilation=1):
    """For each axis and output, the positions in its window, padding included."""
    return [
        [range(o * stride - padding, n + padding, dilation)[:kernel] for o in range(count)]
        for n, count in zip(size, outputs, strict=True)
    ]


def adaptive(size, outputs):
    return [
        [range(o * n // count, math.ceil((o + 1) * n / count)) for o in range(count)]
        for n, count in zip(size, outputs, strict=True)
    ]


def averaging(size, axes, count_padding=False):
    """The matrix that averages each window of a flattened channel."""
    matrix = np.zeros((math.prod(map(len, axes)), *size), np.float32)
    for row, window in zip(matrix, itertools.product(*axes), strict=True):
        taps = list(itertools.product(*window))
        inside = [tap for tap in taps if min(tap) >= 0 and np.less(tap, size).all()]
        for tap in inside:
            row[tap] = 1 / len(taps if count_padding else inside)
    return matrix.reshape(len(matrix), -1)


def check_average(pool, x, matrix, outputs, device, rng):
    leaf = lucid.tensor(x, device=device, requires_grad=True)
    y = pool(leaf)
    expected = (x.reshape(*x.shape[:2], -1) @ matrix.T).reshape(*x.shape[:2], *outputs)
    assert_allclose(y.numpy(), expected, atol=1e-6, strict=True)
    seed = rng.standard_normal(y.shape, np.float32)
    y.backward(lucid.tensor(seed, device=device))
    expected = (seed.reshape(*x.shape[:2], -1) @ matrix).reshape(x.shape)
    assert_allclose(leaf.grad.numpy(), expected, atol=1e-6)


def check_maximum(pool, x, matrix, outputs, device):
    leaf = lucid.tensor(x, device=device, requires_grad=True)
    values, indices = pool(leaf, return_indices=True)
    taps = np.where(matrix > 0, x.reshape(*x.shape[:2], 1, -1), -np.inf)
    shape = *x.shape[:2], *outputs
    assert_array_equal(values.numpy(), taps.max(-1).reshape(shape), strict=True)
    assert_array_equal(indices.numpy(), taps.argmax(-1).reshape(shape), strict=True)
    assert_array_equal(pool(leaf.detach()[0]).numpy(), values.numpy()[0], strict=True)
    (values + pool(leaf)).sum().backward()
    wins = (taps.argmax(-1)[..., None] == np.arange(matrix.shape[1])).sum(2)
    assert_array_equal(leaf.grad.numpy(), 2 * wins.reshape(x.shape))


def with_ties(rng, shape):
    return rng.integers(-5, 0, shape).astype(np.float32)


@pytest.mark.parametrize("shape, kernel, stride, padding, ceil_mode, outputs", SLIDING, ids=str)
def test_sliding_windows(shape, kernel, stride, padding, ceil_mode, outputs, device, rng):
    x, rank = with_ties(rng, shape), len(outputs)
    axes = sliding(shape[2:], outputs, kernel, stride, padding)
    for count_padding in (False, True):
        layer = getattr(nn, f"AvgPool{rank}d")(kernel, stride, padding, ceil_mode, count_padding)
        check_average(layer, x, averaging(shape[2:], axes, count_padding), outputs, device, rng)

    def pool(x, **options):
        return getattr(F, f"max_pool{rank}d")(x, kernel, stride, padding, 1, ceil_mode, **options)

    check_maximum(pool, x, averaging(shape[2:], axes), outputs, device)


def test_dilated_maximum(device, rng):
    matrix = averaging((7, 8), sliding((7, 8), (3, 3), 3, 2, 1, 2))
    x = with_ties(rng, (2, 4, 7, 8))
    check_maximum(lambda x, **k: F.max_pool2d(x, 3, 2, 1, 2, **k), x, matrix, (3, 3), device)


@pytest.mark.parametrize("shape, outputs", ADAPTIVE, ids=str)
def test_adaptive_windows(shape, outputs, device, rng):
    x, rank = with_ties(rng, shape), len(outputs)
    matrix = averaging(shape[2:], adaptive(shape[2:], outputs))
    check_average(getattr(nn, f"AdaptiveAvgPool{rank}d")(outputs), x, matrix, outputs, device, rng)
    pool = getattr(F, f"adaptive_max_pool{rank}d")
    check_maximum(lambda x, **options: pool(x, outputs, **options), x, matrix, outputs, device)


@pytest.mark.parametrize(
    "pool",
    [
        lambda x: F.max_pool2d(x, 3, 2, 1),
        lambda x: F.avg_pool2d(x, 3, 2, 1, ceil_mode=True, count_include_pad=False),
        lambda x: F.avg_pool2d(x, 2, divisor_override=3),
        lambda x: F.adaptive_avg_pool2d(x, (3, None)),
        lambda x: F.lp_pool2d(x, 2, 2, 1),
        lambda x: F.max_unpool2d(*F.max_pool2d(x, 3, 1, return_indices=True), 3, 1),
    ],
    ids=["max", "average", "divisor", "adaptive", "lp", "overlapping unpool"],
)
def test_differentiates_twice(pool, rng):
    check_gradients(
        lambda x: pool(x) ** 2, lucid.tensor(rng.standard_normal((1, 2, 4, 5))), order=2
    )


def test_nan_wins_and_minus_infinity_keeps_an_index_inside(device):
    x = lucid.tensor([[1, np.nan, np.nan, 2, -np.inf, -np.inf]], device=device)
    values, indices = F.max_pool1d(x, 2, 1, 1, return_indices=True)
    assert_array_equal(values.numpy(), [[1, np.nan, np.nan, np.nan, 2, -np.inf, -np.inf]])
    assert indices.tolist() == [[0, 1, 2, 2, 3, 4, 5]]


def test_integer_average_rounds_toward_zero(device):
    x = lucid.tensor([[-5, -2, 5, 2]], device=device)
    assert F.avg_pool1d(x, 2).tolist() == [[-3, 3]]


def test_half_precision_average_does_not_overflow(device):
    x = lucid.full((1, 1, 8, 8), 60000.0, dtype=lucid.float16, device=device)
    assert F.adaptive_avg_pool2d(x, 1).item() == 60000


def test_power_average(device):
    x = lucid.tensor([[3.0, -4.0, 0.0, 0.0]], device=device, requires_grad=True)
    y = nn.LPPool1d(2, 2)(x)
    y.sum().backward()
    assert_allclose(y.numpy(), [[5, 0]], rtol=1e-6)
    assert_allclose(x.grad.numpy(), [[0.6, -0.8, 0, 0]], rtol=1e-6)
    assert F.lp_pool1d(x, math.inf, 2).tolist() == [[4, 0]]
    assert F.lp_pool1d(x, -math.inf, 2).tolist() == [[3, 0]]


def test_unpool(device):
    x = lucid.tensor([[1.0, 2.0, 4.0, 3.0, 9.0]], device=device, requires_grad=True)
    values, indices = nn.MaxPool1d(2, return_indices=True)(x)
    y = nn.MaxUnpool1d(2)(values, indices, output_size=x.shape)
    y.sum().backward()
    assert (y.tolist(), x.grad.tolist()) == ([[0, 2, 4, 0, 0]], [[0, 1, 1, 0, 0]])
    with pytest.raises(IndexError, match="max_unpool1d: index 4"):
        F.max_unpool1d(values, indices + 2, 2).tolist()


@pytest.mark.parametrize(
    "layer", [nn.MaxPool2d(2), nn.AvgPool2d(2), nn.AdaptiveMaxPool2d(2)], ids=str
)
def test_empty_batch(layer, device):
    x = lucid.zeros(0, 3, 4, 5, device=device, requires_grad=True)
    y = layer(x)
    y.sum().backward()
    assert (y.shape, x.grad.shape) == ((0, 3, 2, 2), x.shape)


@pytest.mark.parametrize(
    "call, message",
    [
        (lambda x: F.max_pool2d(x, 5), "too small"),
        (lambda x: F.max_pool2d(x[..., :1], 2, 1, 1, 2), "too small"),
        (lambda x: F.max_pool2d(x, 2, padding=2), "at most half"),
        (lambda x: F.max_pool2d(x > 0, 2), "bool"),
        (lambda x: F.max_pool2d(x[:, :0], 2), "no channels"),
        (lambda x: F.avg_pool2d(x, 2, 0), "stride must be"),
        (lambda x: F.avg_pool2d(x, 2, divisor_override=0), "non-zero"),
        (lambda x: F.avg_pool1d(x, 2), "must have shape"),
        (lambda x: F.adaptive_avg_pool2d(x, (1, 2, 3)), "output_size"),
        (lambda x: F.max_unpool2d(x, x, 2), "int64"),
    ],
)
def test_bad_arguments(call, message, device):
    with pytest.raises(RuntimeError, match=f"pool[12]d: .*{message}"):
        call(lucid.ones(1, 1, 4, 4, device=device))

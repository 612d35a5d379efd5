"""Convolution and its transpose, against sums written out tap by tap."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import lucid
from lucid import nn
from lucid.nn import functional as F
from lucid.testing import check_gradients

CASES = [
    # input, weight, stride, padding, dilation, groups
    ((2, 3, 9), (4, 3, 3), 1, 0, 1, 1),
    ((2, 4, 10), (6, 2, 3), 3, 2, 2, 2),
    ((1, 2, 3), (2, 2, 2), 2, 4, 1, 1),
    ((2, 2, 5, 6), (3, 2, 3, 2), (2, 1), (1, 0), (1, 2), 1),
    ((1, 3, 4, 5), (3, 1, 3, 3), 2, 1, 1, 3),
    ((2, 4, 4, 5), (2, 4, 1, 1), 2, 0, 1, 1),
    ((1, 2, 3, 4, 4), (2, 2, 2, 3, 2), (1, 2, 3), 1, 1, 1),
    ((1, 4, 4, 3, 3), (2, 2, 2, 2, 2), 1, (0, 1, 0), (2, 1, 1), 2),
    ((1, 2, 4, 2, 2), (2, 1, 3, 1, 2), (2, 1, 1), (2, 0, 0), 1, 2),
]


def reference(x, weight, stride=1, padding=0, dilation=1, groups=1):
    stride, padding, dilation = (
        np.broadcast_to(v, x.ndim - 2) for v in (stride, padding, dilation)
    )
    x = np.pad(x, [(0, 0), (0, 0), *((p, p) for p in padding)])
    size = (x.shape[2:] - dilation * (np.array(weight.shape[2:]) - 1) - 1) // stride + 1
    out = np.zeros((len(x), len(weight), *size), np.result_type(x, weight))
    for o, c, *tap in np.ndindex(weight.shape):
        channel = o // (len(weight) // groups) * weight.shape[1] + c
        for at in np.ndindex(*size):
            out[:, o, *at] += weight[o, c, *tap] * x[:, channel, *(at * stride + tap * dilation)]
    return out


def draw(rng, *shapes, dtype=np.float32):
    return [rng.standard_normal(shape).astype(dtype) for shape in shapes]


def transposed(y, weight, bias, size, stride, padding, dilation, groups):
    """Call the transposed convolution with the `output_padding` that gives `size`."""
    reach = np.multiply(dilation, np.array(weight.shape[2:]) - 1) + 1
    extra = ((size + 2 * np.array(padding) - reach) % stride).tolist()
    function = getattr(F, f"conv_transpose{len(size)}d")
    return function(y, weight, bias, stride, padding, extra, groups, dilation)


@pytest.mark.parametrize("case", CASES, ids=str)
class TestShapes:
    def test_values_and_gradients(self, case, device, rng):
        x, weight, bias, dx, dweight = draw(rng, case[0], case[1], case[1][0], case[0], case[1])
        leaves = [lucid.tensor(a, device=device, requires_grad=True) for a in (x, weight, bias)]
        y = getattr(F, f"conv{x.ndim - 2}d")(*leaves, *case[2:])
        expected = reference(x, weight, *case[2:]) + bias.reshape(-1, *[1] * (x.ndim - 2))
        assert_allclose(y.numpy(), expected, atol=1e-5, strict=True)

        (seed,) = draw(rng, y.shape)
        y.backward(lucid.tensor(seed, device=device))
        grad_x, grad_weight, grad_bias = (leaf.grad.numpy() for leaf in leaves)
        for got, change in [
            (grad_x * dx, reference(dx, weight, *case[2:])),
            (grad_weight * dweight, reference(x, dweight, *case[2:])),
        ]:
            assert_allclose(got.sum(), (seed * change).sum(), atol=1e-4)
        assert_allclose(grad_bias, seed.sum((0, *range(2, x.ndim))), atol=1e-5)

        back = transposed(
            lucid.tensor(seed, device=device), leaves[1], None, x.shape[2:], *case[2:]
        )
        assert_allclose(back.numpy(), grad_x, atol=1e-5, strict=True)

    def test_differentiates_twice(self, case, rng):
        shapes = case[0], case[1], case[1][0], case[0][1]
        x, weight, bias, back_bias = map(lucid.tensor, draw(rng, *shapes, dtype=float))
        convolve = getattr(F, f"conv{x.ndim - 2}d")
        check_gradients(lambda *a: convolve(*a, *case[2:]), x, weight, bias, order=2)
        y = convolve(x, weight, bias, *case[2:]).detach()
        check_gradients(
            lambda *a: transposed(*a, x.shape[2:], *case[2:]), y, weight, back_bias, order=2
        )


@pytest.mark.parametrize("dtype", [np.int64, np.complex64, np.float16])
def test_other_dtypes(dtype, device, rng):
    x, weight = (rng.integers(-4, 5, shape).astype(dtype) for shape in ((2, 2, 6), (3, 2, 2)))
    if dtype is np.complex64:
        x, weight = x + 1j * x[::-1], weight - 2j
    y = F.conv1d(lucid.tensor(x, device=device), lucid.tensor(weight, device=device))
    assert_array_equal(y.numpy(), reference(x, weight), strict=True)


def test_small_integers_are_exact_in_a_large_3x3_layer(rng):
    x, weight = rng.integers(-9, 9, (4, 16, 12, 12)), rng.integers(-9, 9, (16, 16, 3, 3))
    exact = F.conv2d(lucid.tensor(x), lucid.tensor(weight), padding=1)
    y = F.conv2d(lucid.tensor(x).float(), lucid.tensor(weight).float(), padding=1)
    assert_array_equal(y.numpy(), exact.numpy())


@pytest.mark.parametrize(
    "mode, numpy_mode",
    [("zeros", "constant"), ("reflect", "reflect"), ("replicate", "edge"), ("circular", "wrap")],
)
def test_same_padding_puts_the_odd_element_last(mode, numpy_mode, device, rng):
    layer = nn.Conv2d(2, 3, (4, 3), 1, "same", (1, 2), bias=False, padding_mode=mode).to(device)
    (x,) = draw(rng, (2, 5, 6))
    padded = np.pad(x, [(0, 0), (1, 2), (2, 2)], numpy_mode)
    expected = reference(padded[None], layer.weight.numpy(), dilation=(1, 2))[0]
    assert_allclose(layer(lucid.tensor(x, device=device)).numpy(), expected, atol=1e-5, strict=True)


def test_a_write_through_a_flat_view_reaches_earlier_views_and_gradients(device):
    x = lucid.ones(1, 1, 2, 2, device=device, requires_grad=True)
    y = F.conv2d(x, lucid.tensor([1.0, 2.0], device=device).view(2, 1, 1, 1))
    second = y[0, 1]
    assert (y.stride(), second.stride()) == ((8, 4, 2, 1), (2, 1))
    y.view(-1)[5] = 9
    assert second.tolist() == [[2, 9], [2, 2]]
    assert lucid.autograd.grad(y, x).tolist() == [[[[3, 1], [3, 3]]]]


def test_output_is_viewed_in_c_order(device, rng):
    x, weight = draw(rng, (2, 3, 4, 4), (5, 3, 2, 2))
    y = F.conv2d(lucid.tensor(x, device=device), lucid.tensor(weight, device=device))
    assert y.is_contiguous()
    assert_allclose(y.view(2, -1).numpy(), reference(x, weight).reshape(2, -1), atol=1e-5)


@pytest.mark.parametrize("layer", [nn.Conv2d, nn.ConvTranspose2d])
def test_empty_batch(layer, device):
    module = layer(2, 3, 3, padding=1).to(device)
    x = lucid.zeros(0, 2, 4, 4, device=device, requires_grad=True)
    y = module(x)
    y.sum().backward()
    assert (y.shape, x.grad.shape) == ((0, 3, 4, 4), x.shape)
    assert not module.weight.grad.numpy().any() and not module.bias.grad.numpy().any()


def test_output_size_picks_the_output_padding():
    layer, x = nn.ConvTranspose2d(1, 2, 3, stride=2, padding=1), lucid.ones(1, 1, 4, 4)
    assert layer(x, output_size=(7, 8)).shape == (1, 2, 7, 8)
    assert layer(x, output_size=(1, 2, 8, 7)).shape == (1, 2, 8, 7)
    with pytest.raises(ValueError, match=r"between \(7, 7\) and \(8, 8\)"):
        layer(x, output_size=(9, 8))


@pytest.mark.parametrize(
    "lazy, eager, shape",
    [
        (nn.LazyConv1d, nn.Conv1d, (6, 2, 3)),
        (nn.LazyConvTranspose1d, nn.ConvTranspose1d, (4, 3, 3)),
    ],
)
def test_lazy_layers(lazy, eager, shape, device):
    x = lucid.ones(4, 5, device=device)
    first, second = lazy(6, 3, groups=2).to(device), lazy(6, 3, groups=2).to(device)
    y = first(x)
    assert (type(first), first.in_channels, first.weight.shape) == (eager, 4, shape)
    assert 0 < np.abs(first.weight.numpy()).max() <= 1 / np.sqrt(shape[1] * 3)
    second.load_state_dict(first.state_dict())
    assert_array_equal(second(x).numpy(), y.numpy())
    assert second.in_channels == 4


@pytest.mark.parametrize(
    "x, weight, options, message",
    [
        ((4, 4), (1, 1, 2, 2), {}, r"input must have shape \(N, C, H, W\)"),
        ((1, 3, 4, 4), (2, 2, 2, 2), {}, "takes 2 channels"),
        ((1, 2, 4, 4), (3, 1, 2, 2), {"groups": 2}, "2 groups"),
        ((1, 1, 4, 4), (1, 1, 2), {}, "weight must have 4 dimensions"),
        ((1, 1, 4, 0), (1, 1, 1, 1), {"padding": 1}, "empty spatial"),
        ((1, 1, 4, 4), (1, 1, 3, 3), {"dilation": 2}, "does not fit"),
        ((1, 1, 4, 4), (1, 1, 2, 2), {"stride": 0}, "stride must be between 1"),
        ((1, 1, 4, 4), (1, 1, 2, 2), {"stride": 1.5}, "stride must be an integer"),
        ((1, 1, 4, 4), (1, 1, 2, 2), {"padding": (1, 1, 1)}, "each of the 2"),
        ((1, 1, 4, 4), (1, 1, 2, 2), {"padding": "full"}, "'same', 'valid'"),
        ((1, 1, 4, 4), (1, 1, 2, 2), {"padding": "same", "stride": 2}, "stride of 1"),
    ],
)
def test_bad_arguments(x, weight, options, message, device):
    with pytest.raises((RuntimeError, TypeError, ValueError), match=f"conv2d: .*{message}"):
        F.conv2d(lucid.ones(x, device=device), lucid.ones(weight, device=device), **options)

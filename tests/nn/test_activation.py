"""Activation functions and layers against their formulas."""

import math

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import lucid
from lucid import nn
from lucid.nn import functional as F
from lucid.testing import check_gradients

erf = np.vectorize(math.erf, otypes=[float])


def sigmoid(x):
    return 1 / (1 + np.exp(-x))


def softplus(x):
    return np.logaddexp(0, x)


def gelu_tanh(x):
    return x / 2 * (1 + np.tanh(math.sqrt(2 / math.pi) * (x + 0.044715 * x**3)))


ACTIVATIONS = [
    # function, layer, options, reference
    (F.relu, nn.ReLU, (), lambda x: np.maximum(x, 0)),
    (F.relu6, nn.ReLU6, (), lambda x: x.clip(0, 6)),
    (F.leaky_relu, nn.LeakyReLU, (-0.3,), lambda x: np.where(x > 0, x, -0.3 * x)),
    (F.threshold, nn.Threshold, (1.0, 7.0), lambda x: np.where(x > 1, x, 7)),
    (F.hardtanh, nn.Hardtanh, (-2.0, 1.0), lambda x: x.clip(-2, 1)),
    (F.elu, nn.ELU, (2.0,), lambda x: np.where(x > 0, x, 2 * np.expm1(x))),
    (F.celu, nn.CELU, (2.0,), lambda x: np.where(x > 0, x, 2 * np.expm1(x / 2))),
    (F.selu, nn.SELU, (), lambda x: 1.05070099 * np.where(x > 0, x, 1.67326324 * np.expm1(x))),
    (F.silu, nn.SiLU, (), lambda x: x * sigmoid(x)),
    (F.mish, nn.Mish, (), lambda x: x * np.tanh(softplus(x))),
    (F.hardsigmoid, nn.Hardsigmoid, (), lambda x: (x / 6 + 0.5).clip(0, 1)),
    (F.hardswish, nn.Hardswish, (), lambda x: x * (x / 6 + 0.5).clip(0, 1)),
    # Those above take `inplace`.
    (F.gelu, nn.GELU, (), lambda x: x / 2 * (1 + erf(x / math.sqrt(2)))),
    (F.gelu, nn.GELU, ("tanh",), gelu_tanh),
    (F.dish, nn.Dish, (), lambda x: x / 2 * (1 + x / np.sqrt(1 + x * x))),
    (F.clipped_linear, nn.ClippedLinear, (-0.5, 1, -1, 2), lambda x: (1 - x / 2).clip(-1, 2)),
    (F.clipped_swish, nn.ClippedSwish, (), lambda x: x * (0.2 * x + 0.5).clip(0, 1)),
    (F.softplus, nn.Softplus, (2.0, 4.0), lambda x: np.where(x > 2, x, softplus(2 * x) / 2)),
    (F.logsigmoid, nn.LogSigmoid, (), lambda x: -softplus(-x)),
    (F.sigmoid, nn.Sigmoid, (), sigmoid),
    (F.tanh, nn.Tanh, (), np.tanh),
    (F.softsign, nn.Softsign, (), lambda x: x / (1 + abs(x))),
    (F.tanhshrink, nn.Tanhshrink, (), lambda x: x - np.tanh(x)),
    (F.hardshrink, nn.Hardshrink, (1.0,), lambda x: np.where(abs(x) > 1, x, 0)),
    (F.softshrink, nn.Softshrink, (1.0,), lambda x: x - x.clip(-1, 1)),
]
IN_PLACE = ACTIVATIONS[:12]
POINTS = np.array(
    [-7.3, -3.4, -2.7, -1.6, -0.4, 0.3, 0.8, 1.7, 2.8, 3.3, 4.6, 6.9]
)  # off the kinks


def each(rows):
    names = [row[0].__name__ for row in rows]
    return pytest.mark.parametrize("function, layer, options, reference", rows, ids=names)


def slope(reference, x):
    return (reference(x + 1e-6) - reference(x - 1e-6)) / 2e-6


def leaf(values, device, dtype=lucid.float32):
    return lucid.tensor(values, dtype=dtype, device=device, requires_grad=True)


@each(ACTIVATIONS)
class TestActivation:
    def test_value_and_slope(self, function, layer, options, reference, device):
        x = leaf(POINTS.reshape(3, 4), device)
        for y in (function(x.T, *options), layer(*options)(x.T)):
            assert y.dtype == lucid.float32
            assert_allclose(y.T.numpy().ravel(), reference(POINTS), rtol=1e-5, atol=1e-6)
            got = lucid.autograd.grad(y.sum(), x).numpy().ravel()
            assert_allclose(got, slope(reference, POINTS), rtol=1e-5, atol=2e-6)

    def test_odd_shapes_and_half_precision(self, function, layer, options, reference, device):
        for values in (np.array(-0.75), np.zeros((0, 2))):
            x = leaf(values, device, lucid.float16)
            y = function(x, *options)
            y.sum().backward()
            assert y.dtype == x.grad.dtype == lucid.float16
            assert y.shape == x.grad.shape == values.shape
            assert_allclose(y.numpy(), reference(values), atol=2e-3)
            assert_allclose(x.grad.numpy(), slope(reference, values), atol=2e-3)

    def test_differentiates_twice(self, function, layer, options, reference):
        x = lucid.tensor(POINTS, dtype=lucid.float64)
        check_gradients(lambda x: function(x, *options), x, order=2)

    def test_keeps_nan(self, function, layer, options, reference, device):
        assert math.isnan(function(lucid.tensor(math.nan, device=device), *options).item())


@each(IN_PLACE)
def test_in_place_writes_through_a_view(function, layer, options, reference, device):
    x = leaf(POINTS, device)
    base = x * 1
    part = base[2:]
    assert layer(*options, inplace=True)(part) is part
    base.sum().backward()
    assert_allclose(base.numpy(), [*POINTS[:2], *reference(POINTS[2:])], rtol=1e-5, atol=1e-6)
    assert_allclose(x.grad.numpy(), [1, 1, *slope(reference, POINTS[2:])], rtol=1e-5, atol=2e-6)
    if underscored := getattr(F, function.__name__ + "_", None):
        y = x.detach().clone()
        assert underscored(y, *options) is y
        assert_allclose(y.numpy(), reference(POINTS), rtol=1e-5, atol=1e-6)


GATED = [F.gelu, lambda x: F.gelu(x, "tanh"), F.silu, F.mish, F.dish, F.hardswish, F.clipped_swish]


@pytest.mark.parametrize("function", [*GATED, F.softplus])
def test_infinite_inputs_give_the_limits(function, device):
    x = leaf([-math.inf, -1e30, 1e30, math.inf], device)
    y = function(x)
    y.sum().backward()
    assert_allclose(y.numpy(), [0, 0, 1e30, math.inf], rtol=1e-6, atol=1e-15)
    assert_allclose(x.grad.numpy(), [0, 0, 1, 1], atol=1e-6)


@pytest.mark.parametrize("function", [*GATED[:5], F.softplus, F.logsigmoid])
def test_smooth_activations_have_no_kink_at_zero(function):
    check_gradients(function, lucid.zeros(1, dtype=lucid.float64), order=3)


def test_relu_passes_integers_and_stops_an_infinite_gradient(device):
    assert F.relu(lucid.tensor([-2, 3], device=device)).tolist() == [0, 3]
    x = leaf([-1.0, 0.0, 4.0], device)
    F.relu(x).sqrt().sum().backward()
    assert x.grad.tolist() == [0, 0, 0.25]


def test_prelu_learns_a_slope_for_each_channel(device):
    layer = nn.PReLU(2, 0.5, device=device)
    y = layer(lucid.tensor([[[-2.0, 4.0], [-6.0, -8.0]]], device=device))
    y.sum().backward()
    assert y.tolist() == [[[-1, 4], [-3, -4]]]
    assert layer.weight.grad.tolist() == [-2, -14]


def test_rrelu_draws_slopes_only_in_training(device):
    lucid.manual_seed(0)
    layer, x = nn.RReLU(0.2, 0.4), leaf([-1.0] * 500 + [3.0], device)
    y = layer(x)
    y.sum().backward()
    slopes = x.grad.numpy()
    assert_array_equal(y.numpy(), slopes * x.numpy())
    assert 0.2 <= slopes[:-1].min() < 0.21 and 0.39 < slopes[:-1].max() <= 0.4 and slopes[-1] == 1
    assert_allclose(layer.eval()(x).numpy()[-2:], [-0.3, 3], rtol=1e-6)


def test_glu(device, rng):
    x = rng.normal(size=(4, 3)).astype(np.float32)
    got = nn.GLU(0)(lucid.tensor(x, device=device))
    assert_allclose(got.numpy(), x[:2] * sigmoid(x[2:]), rtol=1e-5)


@pytest.mark.parametrize(
    "call, message",
    [
        (lambda x: F.gelu(x, "erf"), "gelu: approximate"),
        (lambda x: F.silu(x.long()), "silu: input must have a floating"),
        (lambda x: F.relu(x > 0), "relu: input must hold real"),
        (lambda x: F.relu([1.0]), "relu: input must be a Tensor"),
        (lambda x: F.hardtanh(x, 1, -1), "hardtanh: min_val"),
        (lambda x: F.clipped_linear(x, min_val=2), "clipped_linear: min_val"),
        (lambda x: F.softshrink(x, -1), "softshrink: lambd"),
        (lambda x: F.celu(x, 0), "celu: alpha"),
        (lambda x: F.rrelu(x, 0.5, 0.1), "rrelu: lower"),
        (lambda x: F.glu(x, 1), "glu: dim 1"),
        (lambda x: F.prelu(x, x[:, 0]), "prelu: weight"),
    ],
)
def test_bad_arguments(call, message, device):
    with pytest.raises((RuntimeError, TypeError, ValueError), match=message):
        call(lucid.ones(2, 3, device=device))


@pytest.mark.parametrize("dtype", [lucid.float16, lucid.bfloat16, lucid.float32], ids=str)
@pytest.mark.parametrize("shrink", [F.hardshrink, F.softshrink])
def test_the_edge_of_a_shrink_is_inside_in_every_dtype(shrink, dtype, device):
    for lambd in (0.1, 0.3):
        x = lucid.tensor([lambd, -lambd], dtype=dtype, device=device, requires_grad=True)
        out = shrink(x, lambd)
        assert out.tolist() == lucid.autograd.grad(out.sum(), x).tolist() == [0, 0]
    assert shrink(x, 1e100).tolist() == [0, 0]

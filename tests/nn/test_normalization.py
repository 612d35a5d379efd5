"""Layer, RMS, group and local response normalization against their formulas."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import lucid
from lucid import nn
from lucid.nn import functional as F
from lucid.testing import check_gradients

SHAPE = (2, 4, 3)


def standardized(x, axes):
    return (x - x.mean(axes, keepdims=True)) / np.sqrt(x.var(axes, keepdims=True) + 0.01)


NORMS = {
    # function, shapes of its parameters, reference
    "layer": (
        lambda x, *p: F.layer_norm(x, (3,), *p, eps=0.01),
        [(3,), (3,)],
        lambda x, w=1, b=0: standardized(x, -1) * w + b,
    ),
    "layer over two axes": (
        lambda x, *p: F.layer_norm(x, [4, 3], *p, eps=0.01),
        [(4, 3), (4, 3)],
        lambda x, w=1, b=0: standardized(x, (1, 2)) * w + b,
    ),
    "layer with only a bias": (
        lambda x, *p: F.layer_norm(x, 3, None, *p, eps=0.01),
        [(3,)],
        lambda x, b=0: standardized(x, -1) + b,
    ),
    "rms": (
        lambda x, *p: F.rms_norm(x, (3,), *p, eps=0.01),
        [(3,)],
        lambda x, w=1: x / np.sqrt((x * x).mean(-1, keepdims=True) + 0.01) * w,
    ),
    "group": (
        lambda x, *p: F.group_norm(x, 2, *p, eps=0.01),
        [(4,), (4,)],
        lambda x, w=1, b=0: (standardized(x.reshape(2, 2, 6), -1).reshape(SHAPE).mT * w + b).mT,
    ),
}


def leaf(values, device, dtype=lucid.float32):
    return lucid.tensor(values, dtype=dtype, device=device, requires_grad=True)


@pytest.mark.parametrize("function, shapes, reference", NORMS.values(), ids=NORMS)
class TestNorm:
    @pytest.mark.parametrize("create_graph", [False, True])
    @pytest.mark.parametrize("affine", [False, True])
    def test_value_and_gradient(
        self, function, shapes, reference, affine, create_graph, device, rng
    ):
        arrays = [rng.normal(size=shape) for shape in [SHAPE, *shapes * affine]]
        inputs, seed = [leaf(array, device) for array in arrays], rng.normal(size=SHAPE)
        y = function(*inputs)
        assert_allclose(y.numpy(), reference(*arrays), atol=1e-5)
        grads = lucid.autograd.grad(y, inputs, leaf(seed, device), create_graph=create_graph)
        for k, grad in enumerate(grads):
            step = rng.normal(size=grad.shape)
            above, below = (
                reference(*arrays[:k], arrays[k] + h * step, *arrays[k + 1 :])
                for h in (1e-6, -1e-6)
            )
            expected = ((above - below) / 2e-6 * seed).sum()
            assert (grad.numpy() * step).sum() == pytest.approx(expected, abs=1e-4)

    def test_differentiates_twice(self, function, shapes, reference, rng):
        inputs = [lucid.tensor(rng.normal(size=shape)).double() for shape in [SHAPE, *shapes]]
        check_gradients(function, *inputs, order=2)

    def test_empty_batch(self, function, shapes, reference, device):
        inputs = [leaf(np.ones(shape), device) for shape in [(0, 4, 3), *shapes]]
        y = function(*inputs)
        y.sum().backward()
        assert y.shape == (0, 4, 3)
        assert all(t.grad.shape == t.shape and not t.grad.numpy().any() for t in inputs)

    @pytest.mark.parametrize("parameter_dtype", [lucid.float16, lucid.float32])
    def test_half_precision(self, function, shapes, reference, parameter_dtype, device, rng):
        values = rng.integers(-900, 900, SHAPE).astype(float)  # whose squares overflow float16
        parameters = [leaf(np.ones(shape), device, parameter_dtype) for shape in shapes]
        y = function(leaf(values, device, lucid.float16), *parameters)
        y.sum().backward()
        assert y.dtype == lucid.float16 and parameters[0].grad.dtype == parameter_dtype
        assert_allclose(y.numpy(), reference(values, *[1] * len(shapes)), atol=4e-3)


def test_a_large_mean_does_not_swamp_the_variance(device):
    x = lucid.tensor([[9999.0, 10001.0] * 8], device=device)
    for y in (F.layer_norm(x, 16, eps=0), F.group_norm(x, 2, eps=0)):
        assert_allclose(y.numpy(), [[-1, 1] * 8], rtol=1e-6)


def test_third_derivative(rng):
    x = lucid.tensor(rng.normal(size=(1, 3))).double()
    check_gradients(lambda x: F.layer_norm(x, 3, eps=0.1), x, order=3)


@pytest.mark.parametrize(
    "layer, keys, reference",
    [
        (lambda: nn.LayerNorm(3, 0.01), ["weight", "bias"], "layer"),
        (lambda: nn.LayerNorm([4, 3], 0.01, bias=False), ["weight"], "layer over two axes"),
        (lambda: nn.LayerNorm(3, 0.01, elementwise_affine=False), [], "layer"),
        (lambda: nn.RMSNorm(3, 0.01), ["weight"], "rms"),
        (lambda: nn.GroupNorm(2, 4, 0.01), ["weight", "bias"], "group"),
        (lambda: nn.GroupNorm(2, 4, 0.01, affine=False), [], "group"),
    ],
)
def test_new_layers_only_normalize(layer, keys, reference, rng):
    x, layer = rng.normal(size=SHAPE).astype(np.float32), layer()
    assert list(layer.state_dict()) == keys
    assert_allclose(layer(lucid.tensor(x)).numpy(), NORMS[reference][2](x), atol=1e-5)


@pytest.mark.parametrize("size", [1, 2, 3, 6])
def test_local_response_norm(size, device, rng):
    x = rng.normal(size=SHAPE).astype(np.float32)
    windows = [x[:, max(c - size // 2, 0) : c + (size + 1) // 2] for c in range(4)]
    mean = np.stack([(window**2).sum(1) / size for window in windows], 1)
    got = nn.LocalResponseNorm(size, 0.5, 0.75, 2.0)(lucid.tensor(x, device=device))
    assert_allclose(got.numpy(), x / (2 + 0.5 * mean) ** 0.75, rtol=1e-5)


@pytest.mark.parametrize("dtype", [lucid.float32, lucid.float16])
def test_normalize(dtype, device):
    x = lucid.tensor([[3.0, -4.0], [0.0, 0.0]], dtype=dtype, device=device)
    assert_allclose(F.normalize(x).numpy(), [[0.6, -0.8], [0, 0]], rtol=1e-3)
    assert F.normalize(x, p=1, axis=0).tolist() == [[1, -1], [0, 0]]


@pytest.mark.parametrize(
    "call, message",
    [
        (lambda x: F.layer_norm(x, (4,)), "layer_norm: normalized_shape"),
        (lambda x: F.rms_norm(x, ()), "rms_norm: normalized_shape"),
        (lambda x: F.layer_norm(x, (3,), x[0]), "layer_norm: weight must have shape"),
        (lambda x: F.layer_norm(x.long(), (3,)), "layer_norm: input must have a floating"),
        (lambda x: F.group_norm(x, 3), "group_norm: input must be"),
        (lambda x: F.group_norm(x, 2, None, x[0, 0]), "group_norm: bias must have shape"),
        (lambda x: nn.GroupNorm(3, 4), "GroupNorm: num_channels"),
        (lambda x: F.local_response_norm(x[0], 2), "local_response_norm: input"),
    ],
)
def test_bad_arguments(call, message, device):
    with pytest.raises((RuntimeError, ValueError), match=message):
        call(lucid.ones(SHAPE, device=device))

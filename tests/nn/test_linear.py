"""Linear and bilinear maps, and their layers."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import lucid
from lucid import nn
from lucid.nn import functional as F
from lucid.testing import check_gradients

LINEAR = [
    # input, weight, bias
    ((5, 3), (4, 3), (4,)),
    ((5, 3), (4, 3), None),
    ((3,), (4, 3), (4,)),
    ((2, 1, 5, 3), (4, 3), (4,)),
    ((0, 3), (4, 3), (4,)),
    ((5, 0), (4, 0), (4,)),
    ((5, 3), (0, 3), (0,)),
    ((5, 3), (3,), ()),
    ((5, 3), (4, 3), (5, 1)),
]


def draw(rng, shapes, dtype=np.float32):
    return [rng.standard_normal(shape).astype(dtype) for shape in shapes if shape is not None]


def tracked(arrays, device="cpu"):
    return [lucid.tensor(array, device=device, requires_grad=True) for array in arrays]


@pytest.mark.parametrize("shapes", LINEAR, ids=str)
class TestLinear:
    def test_matches_the_formula(self, shapes, device, rng):
        x, weight, *bias = arrays = draw(rng, shapes)
        got = F.linear(*tracked(arrays, device))
        assert_allclose(got.numpy(), x @ weight.T + sum(bias), atol=1e-5, strict=True)

    def test_differentiates_three_times(self, shapes, rng):
        inputs = tracked(draw(rng, shapes, np.float64))
        check_gradients(lambda *args: F.linear(*args).tanh(), *inputs, order=3)

    def test_both_devices_give_the_same_gradients(self, shapes, rng):
        arrays, found = draw(rng, shapes), []
        for device in ("cpu", "gpu"):
            inputs = tracked(arrays, device)
            first = lucid.autograd.grad(F.linear(*inputs).sin().sum(), inputs, create_graph=True)
            second = lucid.autograd.grad(sum((g * g).sum() for g in first), inputs)
            found.append([g.numpy() for g in (*first, *second)])
        for on_cpu, on_gpu in zip(*found, strict=True):
            assert_allclose(on_gpu, on_cpu, rtol=1e-4, atol=1e-4, strict=True)


@pytest.mark.parametrize("dtype", ["int32", "float16", "bfloat16", "complex64"])
def test_linear_keeps_other_dtypes(dtype, device):
    dtype = getattr(lucid, dtype)
    x, weight, bias = (lucid.ones(s, dtype=dtype, device=device) for s in ((2, 3), (4, 3), (4,)))
    out = F.linear(x, weight, bias)
    assert out.dtype == dtype
    assert out.tolist() == [[4] * 4] * 2


@pytest.mark.parametrize(
    "shapes, message",
    [
        (((5, 2), (4, 3)), r"linear: .*input is \(5, 2\) and weight is \(4, 3\)"),
        (((), (4, 1)), r"input is \(\)"),
        (((5, 3), (2, 4, 3)), r"weight is \(2, 4, 3\)"),
        (((5, 3), (4, 3), (3,)), r"bias of shape \(3,\) does not fit .* \(5, 4\)"),
        (((5, 3), (4, 3), (2, 5, 4)), r"bias of shape \(2, 5, 4\)"),
    ],
)
def test_linear_refuses_bad_shapes(shapes, message, device):
    with pytest.raises(RuntimeError, match=message):
        F.linear(*(lucid.ones(shape, device=device) for shape in shapes))


def test_linear_refuses_bad_types(device):
    layer, x = nn.Linear(3, 4, device=device), lucid.ones(2, 3, device=device)
    with pytest.raises(RuntimeError, match=r"linear: .*input is .*int64, weight is .*float32"):
        layer(x.long())
    with pytest.raises(TypeError, match="linear: input must be a Tensor, not list"):
        layer([1.0, 2.0, 3.0])
    with pytest.raises(lucid.DeviceMismatchError):
        layer(x.to("cpu" if device == "gpu" else "gpu"))


@pytest.mark.parametrize("rows", [(), (0,), (5,), (2, 3)], ids=str)
def test_bilinear(rows, device, rng):
    shapes = ((*rows, 2), (*rows, 3), (4, 2, 3), (4,))
    a, b, weight, bias = arrays = draw(rng, shapes)
    expected = np.einsum("...i,kij,...j->...k", a, weight, b) + bias
    assert_allclose(F.bilinear(*tracked(arrays, device)).numpy(), expected, atol=1e-5, strict=True)
    if device == "cpu":
        check_gradients(F.bilinear, *tracked(draw(rng, shapes, np.float64)), order=2)


def test_bilinear_refuses_inputs_with_different_rows():
    with pytest.raises(RuntimeError, match=r"bilinear: .*\(5, 2\), \(1, 3\) and \(4, 2, 3\)"):
        nn.Bilinear(2, 3, 4)(lucid.ones(5, 2), lucid.ones(1, 3))


@pytest.mark.parametrize("layer, sizes", [(nn.Linear, (100, 300)), (nn.Bilinear, (100, 2, 300))])
def test_parameters_start_uniform(layer, sizes):
    lucid.manual_seed(0)
    for parameter in layer(*sizes).parameters():
        assert 0.095 < np.abs(parameter.numpy()).max() <= 0.1
    assert list(layer(*sizes, bias=False).state_dict()) == ["weight"]


@pytest.mark.parametrize("size, error", [(-1, RuntimeError), (2.5, TypeError)])
def test_bad_sizes_are_refused(size, error):
    with pytest.raises(error, match=f"Linear: in_features.*{size}"):
        nn.Linear(size, 3)


def test_lazy_linear_becomes_linear(device):
    layer = nn.LazyLinear(4, device=device)
    assert layer(lucid.ones(2, 9, device=device)).shape == (2, 4)
    assert repr(layer) == "Linear(in_features=9, out_features=4, bias=True)"
    assert 0 < np.abs(layer.weight.numpy()).max() <= 1 / 3


def test_lazy_linear_keeps_loaded_values():
    source, layer, x = nn.Linear(9, 4), nn.LazyLinear(4), lucid.ones(2, 9)
    layer.load_state_dict(source.state_dict())
    assert layer(x).tolist() == source(x).tolist()
    assert layer.in_features == 9


def test_identity_returns_its_input():
    x = lucid.ones(2)
    assert nn.Identity(5, unused=True)(x) is x

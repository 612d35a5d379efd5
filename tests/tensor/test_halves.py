"""16-bit floats on the CPU: float32's results rounded once, from 16-bit saved values."""

import numpy as np
import pytest

import lucid
from lucid.nn import functional as F

pytestmark = pytest.mark.parametrize("dtype", [lucid.bfloat16, lucid.float16], ids=str)

X = (6, 40)
CASES = {
    "add": (lambda a, b: a + b, X, X),
    "add a row": (lambda a, b: a + b, (300, 4), (4,)),
    "multiply": (lambda a, b: a * b, X, X),
    "multiply by a column": (lambda a, b: a * b, X, (6, 1)),
    "divide": (lambda a, b: a / b, X, X),
    "scale": (lambda a: a * 0.1, X),
    "subtract from a number": (lambda a: 0.1 - a, X),
    "silu": (F.silu, X),
    "relu": (F.relu, X),
    "sin": (lucid.sin, X),
    "logsumexp": (lambda a: a.logsumexp(1), X),
    "matmul": (lambda a, b: a @ b, X, (40, 50)),
    "bmm": (lambda a, b: a @ b, (2, *X), (2, 40, 5)),
    "linear": (F.linear, (2, *X), (50, 40), (50,)),
    "linear on a vector": (F.linear, (40,), (50, 40)),
    "layer_norm": (lambda x, w: F.layer_norm(x, (40,), w), X, (40,)),
    "conv2d": (F.conv2d, (2, 3, 6, 6), (4, 3, 3, 3)),
}


def drawn(rng, shapes, dtype):
    return [lucid.tensor(rng.uniform(0.5, 2, s), dtype=dtype, requires_grad=True) for s in shapes]


def assert_rounded(got, want, dtype):
    assert got.dtype is dtype
    got, want = got.detach().float().numpy(), want.detach().numpy()
    np.testing.assert_allclose(got, want, rtol=0.51 * lucid.finfo(dtype).eps, atol=1e-5)


@pytest.mark.parametrize("name", CASES)
def test_values_and_gradients_are_rounded_once(rng, name, dtype):
    function, *shapes = CASES[name]
    inputs = drawn(rng, shapes, dtype)
    wide = [x.detach().float().requires_grad_() for x in inputs]
    want = function(*wide)
    (grad,) = drawn(rng, [want.shape], dtype)
    slopes = lucid.autograd.grad(want, wide, grad.float())
    for create_graph in (True, False, False):  # the last takes the shortcut
        got = function(*inputs)
        assert_rounded(got, want, dtype)
        found = lucid.autograd.grad(got, inputs, grad, create_graph=create_graph)
        for ours, slope in zip(found, slopes, strict=True):
            assert_rounded(ours, slope, dtype)


@pytest.mark.parametrize("name", ["multiply", "silu", "sin", "linear", "layer_norm", "conv2d"])
def test_backward_saves_the_inputs_as_they_are(rng, name, dtype):
    function, *shapes = CASES[name]
    inputs = drawn(rng, shapes, dtype)
    saved = [x for x in function(*inputs)._node.saved if x is not None]
    assert saved and all(any(x is given._data for given in inputs) for x in saved)


def test_a_write_to_a_saved_input_is_caught(rng, dtype):
    x, weight = drawn(rng, [X, (5, 40)], dtype)
    out = F.linear(x, weight).sum()
    with lucid.no_grad():
        weight[0] = 3
    with pytest.raises(RuntimeError, match="changed afterwards"):
        out.backward()


def test_second_derivatives(dtype):
    x = lucid.tensor([1.0, 2.0], dtype=dtype, requires_grad=True)
    (slope,) = lucid.autograd.grad((x * x * x).sum(), [x], create_graph=True)
    assert lucid.autograd.grad(slope.sum(), [x])[0].tolist() == [6, 12]


@pytest.mark.parametrize("name", CASES)
def test_compiled_steps_have_the_same_bits(rng, name, dtype):
    function, *shapes = CASES[name]

    def step(*inputs):
        out = function(*inputs)
        return out.detach(), *lucid.autograd.grad((out * out).sum(), list(inputs))

    compiled = lucid.compile(step)
    for _ in range(4):
        inputs = drawn(rng, shapes, dtype)
        for got, want in zip(compiled(*inputs), step(*inputs), strict=True):
            np.testing.assert_array_equal(got.float().numpy(), want.float().numpy())

"""NumPy's spellings, and PyTorch's rules for indexing."""

import operator

import numpy as np
import pytest
from numpy.testing import assert_allclose

import lucid
from lucid import autograd


def leaf(values):
    return lucid.Tensor(values, requires_grad=True)


def test_numpy_spellings():
    x = lucid.Tensor([[1.0, 5.0, 2.0], [7.0, 3.0, 4.0]])
    assert (x.size, x.size(1), tuple(x.size())) == (6, 3, (2, 3))
    assert x.sum(axis=0, keepdims=True).tolist() == [[8, 8, 6]]
    assert x.max(axis=1).tolist() == [5, 7]
    assert x.max(dim=1).indices.tolist() == [1, 0]
    assert x[::-1, ::-2].tolist() == [[4, 7], [2, 1]]
    assert x.is_cpu() and not x.is_gpu() and not x.is_gpu and x.device == "cpu"


def test_mixed_indexing_follows_pytorch():
    assert tuple(lucid.zeros(2, 3, 4)[0, :, [0, 1]].shape) == (3, 2)


def test_numpy_functions_are_differentiable():
    x = leaf([0.0, 1.0])
    y = np.sum(np.concatenate([np.sin(x), np.array([2.0, 3.0], np.float32) * x]))
    assert_allclose(autograd.grad(y, x), [3, 3 + np.cos(1)], rtol=1e-6)


def test_operators_defer_to_other_types():
    class Other:
        def __rmatmul__(self, left):
            return "mine"

    assert leaf([1.0]) @ Other() == "mine"


@pytest.mark.parametrize(
    "name",
    [
        "add",
        "sub",
        "mul",
        "truediv",
        "floordiv",
        "mod",
        "pow",
        "matmul",
        "and",
        "or",
        "xor",
        "lshift",
    ],
)
def test_every_operator_defers_to_another_type(name):
    other = type("Other", (), {f"__r{name}__": lambda *_: "mine", "__gt__": lambda *_: "mine"})()
    for spelling in (f"__{name}__", f"__i{name}__"):
        assert getattr(operator, spelling)(lucid.ones(2), other) == "mine"
    assert (lucid.ones(2) < other) == "mine"


def test_a_shape_given_to_the_class_is_not_taken_in_silence():
    with pytest.warns(UserWarning, match="is the number 2. For a shape, call zeros"):
        assert lucid.Tensor(2, 3).shape == ()

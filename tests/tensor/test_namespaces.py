"""Every function of `xp` means the same for NumPy arrays, MLX arrays and tensors."""

import numpy as np
import pytest
import scipy.special
from numpy.testing import assert_allclose

import lucid
from lucid._backend import numpy_xp
from lucid._backend.kinds import namespace_of
from lucid._ops.arithmetic import Negate
from lucid._tensor import tensor_xp

X = np.array([[0.25, 1.5, 0.75], [2.0, 0.5, 1.25]], np.float32)
MASK, INDEX = X > 1, np.array([[1, 0, 0]])
SPECIAL = np.array([1, np.nan, -np.inf], np.float32)
COMPLEX = (X + 2j).astype(np.complex64)


class Reference:
    """NumPy itself, and formulas for what it lacks."""

    erf, sigmoid = scipy.special.erf, scipy.special.expit
    rsqrt = staticmethod(lambda x: x**-0.5)
    stop_gradient = staticmethod(lambda x: x)
    apply = staticmethod(lambda operation, x: -x)
    pad = staticmethod(lambda x, widths, value: np.pad(x, widths, constant_values=value))


def each(names, *args):
    return [(name, args) for name in names.split()]


CASES = [
    *each("abs copy cos cosh erf exp expm1 floor log log1p negative rsqrt sigmoid sign", X),
    *each("sin sinh sqrt stop_gradient tan tanh matrix_transpose ones_like zeros_like asarray", X),
    *each("isfinite isinf isnan", SPECIAL),
    *each("conj real imag sign abs", COMPLEX),
    *each("add subtract multiply divide maximum minimum", X, X[::-1, :1]),
    *each("add subtract multiply divide maximum minimum", 1.0, X),
    *each("sum mean prod max min argmax flip", X),
    *each("sum mean prod max min argmax flip expand_dims", X, -1),
    *each("sum mean prod max min", X, ()),
    *each("sum mean prod max min expand_dims", X, (0, 1)),
    *each("any all", MASK, 0),
    *each("zeros ones", (2, 0), "float32"),
    *each("concat stack", [X, X * 2], -1),
    ("apply", (Negate(), X)),
    ("arange", (1, 7, 2)),
    ("astype", (X, "int64")),
    ("astype", (X, "bool")),
    ("broadcast_to", (X[:1], (2, 2, 3))),
    ("clip", (X, 0.5, 1.0)),
    ("cumulative_sum", (X[0],)),
    ("full", ((2,), 3, "int64")),
    ("matmul", (X, X.T)),
    ("moveaxis", (X[None], 0, -1)),
    ("pad", (X, ((1, 0), (0, 2)), 7)),
    ("permute_dims", (X, (1, 0))),
    ("reshape", (X.T, (6,))),
    ("squeeze", (X[:1], 0)),
    ("take", (X, INDEX, 1)),
    ("take_along_axis", (X, INDEX, 0)),
    ("where", (MASK, X, 0)),
]


def converted(arg, xp, convert):
    if isinstance(arg, list):
        return [convert(item) for item in arg]
    if isinstance(arg, str):
        return getattr(xp, arg)
    return convert(arg) if isinstance(arg, np.ndarray) else arg


@pytest.mark.parametrize("on_tensors", [False, True], ids=["arrays", "tensors"])
@pytest.mark.parametrize("name, args", CASES, ids=[name for name, _ in CASES])
def test_matches_numpy(name, args, on_tensors, device):
    def convert(array):
        tensor = lucid.tensor(array, device=device)
        return tensor if on_tensors else tensor._array

    xp = tensor_xp.ON_DEVICE[device] if on_tensors else namespace_of(convert(X))
    got = getattr(xp, name)(*[converted(arg, xp, convert) for arg in args])
    reference = getattr(Reference, name, None) or getattr(np, name)
    expected = reference(*[converted(arg, np, np.asarray) for arg in args])
    got = (got if on_tensors else lucid.Tensor._wrap(got)).numpy()
    assert (got.shape, got.dtype.kind) == (expected.shape, expected.dtype.kind)
    assert_allclose(got, expected, rtol=1e-5)


def test_the_cases_cover_the_namespace():
    assert {name for name, _ in CASES} | {"bool", "float32", "int64"} == set(numpy_xp.__all__)

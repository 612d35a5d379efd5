"""The ufuncs that have floating-point results."""

import functools
import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from lucid._numpy.base import (
    WEAK,
    cast,
    device_of,
    handles,
    has_bfloat16,
    numpy_dtype,
    only_if,
    operand,
    operands,
    promoted,
)
from lucid._tensor import Tensor
from lucid._tensor.numpy_dispatch import on_values


def _cube_root(x: Tensor) -> Tensor:
    return x.sign() * x.abs() ** (1 / 3)


def _vecdot(a: Tensor, b: Tensor) -> Tensor:
    return (a.conj().unsqueeze(-2) @ b.unsqueeze(-1))[..., 0, 0]


_UFUNCS: dict[Any, Callable[..., Tensor]] = {
    np.absolute: Tensor.abs, np.add: operator.add, np.arccos: Tensor.acos,
    np.arccosh: Tensor.acosh, np.arcsin: Tensor.asin, np.arcsinh: Tensor.asinh,
    np.arctan: Tensor.atan, np.arctan2: Tensor.atan2, np.arctanh: Tensor.atanh,
    np.cbrt: _cube_root, np.conjugate: lambda x: x.conj() if x.is_complex() else x.clone(),
    np.degrees: Tensor.rad2deg, np.divide: operator.truediv, np.fabs: Tensor.abs,
    np.float_power: operator.pow, np.multiply: operator.mul, np.negative: Tensor.neg,
    np.positive: Tensor.clone, np.power: operator.pow, np.radians: Tensor.deg2rad,
    np.rint: Tensor.round, np.sign: Tensor.sgn, np.subtract: operator.sub, np.vecdot: _vecdot,
}  # fmt: skip
_SAME_NAMES = (
    "ceil", "copysign", "cos", "cosh", "deg2rad", "exp", "exp2", "expm1", "floor", "floor_divide",
    "fmax", "fmin", "fmod", "hypot", "log", "log10", "log1p", "log2", "logaddexp", "logaddexp2",
    "matmul", "maximum", "minimum", "rad2deg", "reciprocal", "remainder", "sin", "sinh", "sqrt",
    "square", "tan", "tanh", "trunc",
)  # fmt: skip
_UFUNCS.update({getattr(np, name): getattr(Tensor, name) for name in _SAME_NAMES})
# With a number on their right, these have a shorter way.
_OPERATORS = (operator.add, operator.sub, operator.mul, operator.truediv, operator.pow)


def _call(ufunc: np.ufunc, *inputs: Any, dtype: Any = None) -> Tensor:
    compute, device = _UFUNCS[ufunc], device_of(*inputs)
    if has_bfloat16(inputs):
        return compute(*[cast(x, dtype) for x in promoted(*inputs)])
    given = [x if type(x) in WEAK else operand(x, device) for x in inputs]
    kinds = [x.dtype.numpy if isinstance(x, Tensor) else type(x) for x in given]
    signature = (*[None] * ufunc.nin, None if dtype is None else np.dtype(numpy_dtype(dtype)))
    *wanted, result = ufunc.resolve_dtypes((*kinds, None), signature=signature)
    if result.kind not in "fc":  # no gradient, and corner cases in which NumPy has its own ways
        return operand(on_values((ufunc, "__call__"), inputs, {"dtype": result}), device)
    converted = [
        x if index and type(x) in WEAK and compute in _OPERATORS else cast(operand(x, device), kind)
        for index, (x, kind) in enumerate(zip(given, wanted, strict=True))
    ]
    return compute(*converted)


def _outer(ufunc: np.ufunc, A: Any, B: Any, *, dtype: Any = None) -> Tensor:
    only_if(ufunc.signature is None)
    a, b = operands(A, B)
    return _call(ufunc, a.reshape(a.shape + (1,) * b.ndim), b, dtype=dtype)


for _ufunc in _UFUNCS:
    handles((_ufunc, "__call__"))(functools.partial(_call, _ufunc))
    handles((_ufunc, "outer"))(functools.partial(_outer, _ufunc))

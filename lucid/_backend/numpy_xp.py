"""The array namespace `xp` for NumPy.

`__all__` defines the namespace: `mlx_xp` and the tensor namespace have the same names.
"""

import builtins
import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy import (
    abs,
    add,
    broadcast_to,
    clip,
    conj,
    cos,
    cosh,
    divide,
    exp,
    expand_dims,
    expm1,
    flip,
    floor,
    imag,
    isfinite,
    isinf,
    isnan,
    log,
    log1p,
    matmul,
    maximum,
    minimum,
    moveaxis,
    multiply,
    negative,
    ones_like,
    real,
    sign,
    sin,
    sinh,
    sqrt,
    stack,
    subtract,
    take_along_axis,
    tan,
    tanh,
    where,
    zeros_like,
)

from lucid._backend.types import Array, Axes, Shape

__all__ = [
    "abs", "add", "all", "any", "apply", "arange", "argmax", "asarray", "astype", "bool",
    "broadcast_to", "clip", "concat", "conj", "copy", "cos", "cosh", "cumulative_sum", "divide",
    "erf", "exp", "expand_dims", "expm1", "flip", "float32", "floor", "full", "imag", "int64",
    "isfinite", "isinf", "isnan", "log", "log1p", "matmul", "matrix_transpose", "max", "maximum",
    "mean", "min", "minimum", "moveaxis", "multiply", "negative", "ones", "ones_like", "pad",
    "permute_dims", "prod", "real", "reshape", "rsqrt", "sigmoid", "sign", "sin", "sinh", "sqrt",
    "squeeze", "stack", "stop_gradient", "subtract", "sum", "take", "take_along_axis", "tan",
    "tanh", "where", "zeros", "zeros_like",
]  # fmt: skip

bool, float32, int64 = np.dtype(np.bool_), np.dtype(np.float32), np.dtype(np.int64)

# NumPy adds rows one by one, so a float32 total over more than this many drifts visibly.
_LONG_SUM = 256


def apply(operation: Any, *args: Any) -> Array:
    return operation.cpu(*[np.asarray(a) if isinstance(a, np.generic) else a for a in args])


def stop_gradient(x: Array) -> Array:
    return x


def asarray(x: Any, dtype: Any = None) -> Array:
    return np.asarray(x, float32 if dtype is None and type(x) is float else dtype)


def astype(x: Array, dtype: Any) -> Array:
    return x.astype(dtype, copy=False)


def copy(x: Array) -> Array:
    """Return a fresh array, in the memory layout of `x` where that is dense."""
    return np.array(x, order="C" if 0 in x.strides else "K")


def contiguous(x: Array) -> Array:
    """Return a fresh array in C order."""
    return np.array(x, order="C")


def add_into(total: np.ndarray, x: Array) -> None:
    np.add(total, x, out=total)


def zeros(shape: Shape, dtype: Any = float32) -> Array:
    return np.zeros(shape, dtype)


def ones(shape: Shape, dtype: Any = float32) -> Array:
    return np.ones(shape, dtype)


def full(shape: Shape, fill_value: Any, dtype: Any = float32) -> Array:
    return np.full(shape, fill_value, dtype)


def arange(start: int, stop: int | None = None, step: int = 1, dtype: Any = int64) -> Array:
    return np.arange(*((0, start) if stop is None else (start, stop)), step, dtype=dtype)


def rsqrt(x: Array) -> Array:
    return 1 / np.sqrt(x)


def sigmoid(x: Array) -> Array:
    return 1 / (1 + np.exp(-x))


def erf(x: Array) -> Array:
    return np.fromiter(map(math.erf, x.ravel().tolist()), x.dtype, x.size).reshape(x.shape)


def sum(x: Array, axis: Axes = None, keepdims: builtins.bool = False) -> Array:
    if x.dtype.kind in "biu":
        return np.add.reduce(x, axis, int64, None, keepdims)
    if x.dtype.itemsize == 2 or (x.dtype == float32 and _count(x, axis) > _LONG_SUM):
        return np.add.reduce(x, axis, np.float64, None, keepdims).astype(x.dtype)
    return np.add.reduce(x, axis, None, None, keepdims)


def _count(x: Array, axis: Axes) -> int:
    if axis is None:
        return x.size
    return x.shape[axis] if isinstance(axis, int) else math.prod([x.shape[a] for a in axis])


def mean(x: Array, axis: Axes = None, keepdims: builtins.bool = False) -> Array:
    return sum(x, axis, keepdims) / _count(x, axis)


def prod(x: Array, axis: Axes = None, keepdims: builtins.bool = False) -> Array:
    return np.multiply.reduce(x, axis, None, None, keepdims)


def max(x: Array, axis: Axes = None, keepdims: builtins.bool = False) -> Array:
    return np.maximum.reduce(x, axis, None, None, keepdims)


def min(x: Array, axis: Axes = None, keepdims: builtins.bool = False) -> Array:
    return np.minimum.reduce(x, axis, None, None, keepdims)


def any(x: Array, axis: Axes = None, keepdims: builtins.bool = False) -> Array:
    return x.any(axis, keepdims=keepdims)


def all(x: Array, axis: Axes = None, keepdims: builtins.bool = False) -> Array:
    return x.all(axis, keepdims=keepdims)


def argmax(x: Array, axis: int | None = None, keepdims: builtins.bool = False) -> Array:
    return x.argmax(axis, keepdims=keepdims)


def cumulative_sum(x: Array, axis: int = 0) -> Array:
    if x.dtype == float32 and x.shape[axis] > _LONG_SUM:
        return np.cumsum(x, axis, np.float64).astype(float32)
    return np.cumsum(x, axis)


def reshape(x: Array, shape: Shape) -> Array:
    return x.reshape(shape)


def squeeze(x: Array, axis: int | Shape) -> Array:
    return x.squeeze(axis)


def permute_dims(x: Array, axes: Shape) -> Array:
    return x.transpose(axes)


def matrix_transpose(x: Array) -> Array:
    return x.mT


def concat(arrays: Sequence[Array], axis: int = 0) -> Array:
    return np.concatenate(arrays, axis)


def take(x: Array, indices: Array, axis: int = 0) -> Array:
    return x.take(indices, axis)


def pad(x: Array, widths: Sequence[tuple[int, int]], value: float = 0) -> Array:
    """Put `(before, after)` copies of `value` around each axis."""
    sides = list(zip(x.shape, widths, strict=True))
    out = np.full([before + size + after for size, (before, after) in sides], value, x.dtype)
    out[tuple(slice(before, before + size) for size, (before, _) in sides)] = x
    return out

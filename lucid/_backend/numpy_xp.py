"""The array namespace `xp` for NumPy.

`__all__` defines the namespace: `mlx_xp` and the tensor namespace have the same names.
"""

import builtins
import functools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy import (
    conj,
    expand_dims,
    flip,
    imag,
    isfinite,
    isinf,
    isnan,
    moveaxis,
    ones_like,
    real,
    take_along_axis,
    zeros_like,
)
from numpy.lib.array_utils import normalize_axis_tuple

from lucid._backend.twins import copy as _copy
from lucid._backend.twins import elementwise as _elementwise
from lucid._backend.twins import matmul as _matmul
from lucid._backend.twins import reduce as _reduce
from lucid._backend.twins.cast import cast
from lucid._backend.twins.complex_numbers import as_complex, as_pairs, real_blocks
from lucid._backend.twins.dispatch import on_threads, without_wrapper
from lucid._backend.twins.join import concat, stack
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


def _declined_matmul(a: Array, b: Array) -> Array:
    """Multiply complex matrices as real ones of twice the size, and leave all else to NumPy."""
    is_complex = a.dtype.kind == "c" and a.dtype == b.dtype and 1 < a.ndim < 8 and 1 < b.ndim < 8
    if not is_complex or a.shape[-2] < 4 or a.shape[-1] != b.shape[-2] or a.size + b.size < 2048:
        return np.matmul(a, b)
    rows = a if a.strides[-1] == a.itemsize else contiguous(a)
    return matmul(rows.view(a.real.dtype), real_blocks(as_pairs(b))).view(a.dtype)


def _declined_sum(x: Array, axis: Axes, keepdims: builtins.bool) -> Array:
    if x.size < _copy.LARGE or x.dtype.kind != "c":
        return _reduce.sum_over.twin(x, axis, keepdims)
    axes = normalize_axis_tuple(range(x.ndim) if axis is None else axis, x.ndim)
    return as_complex(np.ascontiguousarray(_sum_over(as_pairs(x), axes, keepdims)))


def _slow_if_complex(ufunc: np.ufunc) -> Callable[..., Array]:
    def call(*args: Any, **options: Any) -> Array:
        is_complex = type(args[0]) is np.ndarray and args[0].dtype.kind == "c"
        return on_threads(ufunc, *args) if is_complex and not options else ufunc(*args, **options)

    return call


# These go straight to the extension, at any size, and from there to NumPy if it declines.
add = without_wrapper(_elementwise.elementwise_add, np.add)
subtract = without_wrapper(_elementwise.elementwise_subtract, np.subtract)
multiply = without_wrapper(_elementwise.elementwise_multiply, np.multiply)
divide = without_wrapper(_elementwise.elementwise_divide, _slow_if_complex(np.divide))
maximum = without_wrapper(_elementwise.elementwise_maximum, np.maximum)
minimum = without_wrapper(_elementwise.elementwise_minimum, np.minimum)
negative = without_wrapper(_elementwise.elementwise_negative, np.negative)
abs = without_wrapper(_elementwise.elementwise_abs, np.abs)
sqrt = without_wrapper(_elementwise.elementwise_sqrt, _slow_if_complex(np.sqrt))
exp = without_wrapper(_elementwise.elementwise_exp, _slow_if_complex(np.exp))
expm1 = without_wrapper(_elementwise.elementwise_expm1, np.expm1)
log = without_wrapper(_elementwise.elementwise_log, _slow_if_complex(np.log))
log1p = without_wrapper(_elementwise.elementwise_log1p, np.log1p)
sin = without_wrapper(_elementwise.elementwise_sin, _slow_if_complex(np.sin))
cos = without_wrapper(_elementwise.elementwise_cos, _slow_if_complex(np.cos))
tanh = without_wrapper(_elementwise.elementwise_tanh, _slow_if_complex(np.tanh))
floor = without_wrapper(_elementwise.elementwise_floor, np.floor)
sign = without_wrapper(_elementwise.elementwise_sign, np.sign)
clip = without_wrapper(_elementwise.elementwise_clip, np.clip)
where = without_wrapper(_elementwise.elementwise_where, np.where)
rsqrt = without_wrapper(_elementwise.elementwise_rsqrt)
sigmoid = without_wrapper(_elementwise.elementwise_sigmoid)
erf = without_wrapper(_elementwise.elementwise_erf)
_elementary = without_wrapper(_elementwise.elementary)
tan, sinh, cosh = (functools.partial(_elementary, name) for name in ("tan", "sinh", "cosh"))
add_into = without_wrapper(_elementwise.add_into)
assign = without_wrapper(_copy.assign)
broadcast_to = without_wrapper(_copy.broadcast_view, np.broadcast_to)
matmul = without_wrapper(_matmul.matmul, _declined_matmul)
_copy_array = without_wrapper(_copy.copy_array)
_sum_over = without_wrapper(_reduce.sum_over, _declined_sum)
_mean_over = without_wrapper(_reduce.mean_over)
_product_over = without_wrapper(_reduce.product_over)
_max_over = without_wrapper(_reduce.max_over)
_min_over = without_wrapper(_reduce.min_over)


def apply(operation: Any, *args: Any) -> Array:
    for arg in args:
        if type(arg) is not np.ndarray and isinstance(arg, np.generic):
            return operation.cpu(*[np.asarray(a) if isinstance(a, np.generic) else a for a in args])
    return operation.cpu(*args)


def stop_gradient(x: Array) -> Array:
    return x


def asarray(x: Any, dtype: Any = None) -> Array:
    if dtype is None and isinstance(x, np.ndarray):
        return x
    return np.asarray(x, float32 if dtype is None and type(x) is float else dtype)


def astype(x: Array, dtype: Any) -> Array:
    return x if x.dtype == dtype else cast(x, dtype)


def copy(x: Array) -> Array:
    """Return a fresh array, in the memory layout of `x` where that is dense."""
    return _copy_array(x, False)


def contiguous(x: Array) -> Array:
    """Return a fresh array in C order."""
    return _copy_array(x, True)


def zeros(shape: Shape, dtype: Any = float32) -> Array:
    return np.zeros(shape, dtype)


def ones(shape: Shape, dtype: Any = float32) -> Array:
    return full(shape, 1, dtype)


def full(shape: Shape, fill_value: Any, dtype: Any = float32) -> Array:
    out = np.empty(shape, dtype)
    if out.size < _copy.LARGE:
        out[...] = fill_value
    else:
        assign(out, np.full(np.shape(fill_value), fill_value, dtype))
    return out


def arange(start: int, stop: int | None = None, step: int = 1, dtype: Any = int64) -> Array:
    return np.arange(*((0, start) if stop is None else (start, stop)), step, dtype=dtype)


def sum(x: Array, axis: Axes = None, keepdims: builtins.bool = False) -> Array:
    return _sum_over(x, axis, keepdims)


def mean(x: Array, axis: Axes = None, keepdims: builtins.bool = False) -> Array:
    return _mean_over(x, axis, keepdims)


def prod(x: Array, axis: Axes = None, keepdims: builtins.bool = False) -> Array:
    return _product_over(x, axis, keepdims)


def max(x: Array, axis: Axes = None, keepdims: builtins.bool = False) -> Array:
    return _max_over(x, axis, keepdims)


def min(x: Array, axis: Axes = None, keepdims: builtins.bool = False) -> Array:
    return _min_over(x, axis, keepdims)


def any(x: Array, axis: Axes = None, keepdims: builtins.bool = False) -> Array:
    if x.size and x.dtype == bool:
        return _max_over(x, axis, keepdims)
    return x.any(axis, keepdims=keepdims)


def all(x: Array, axis: Axes = None, keepdims: builtins.bool = False) -> Array:
    if x.size and x.dtype == bool:
        return _min_over(x, axis, keepdims)
    return x.all(axis, keepdims=keepdims)


def argmax(x: Array, axis: int | None = None, keepdims: builtins.bool = False) -> Array:
    if axis is None or x.size < _copy.LARGE or (lines := moveaxis(x, axis, -1)).flags.c_contiguous:
        return x.argmax(axis, keepdims=keepdims)
    found = contiguous(lines).argmax(-1)  # NumPy would make the same copy, far more slowly
    return expand_dims(found, axis) if keepdims else found


def cumulative_sum(x: Array, axis: int = 0) -> Array:
    return _reduce.running_sum(x, axis)


def reshape(x: Array, shape: Shape) -> Array:
    if x.size >= 65536:  # where a copy is needed, ours is threaded and NumPy's is not
        try:
            return x.reshape(shape, copy=False)
        except ValueError:
            x = contiguous(x)
    return x.reshape(shape)


def squeeze(x: Array, axis: int | Shape) -> Array:
    return x.squeeze(axis)


def permute_dims(x: Array, axes: Shape) -> Array:
    return x.transpose(axes)


def matrix_transpose(x: Array) -> Array:
    return x.mT


def take(x: Array, indices: Array, axis: int = 0) -> Array:
    return x.take(indices, axis)


def pad(x: Array, widths: Sequence[tuple[int, int]], value: float = 0) -> Array:
    """Put `(before, after)` copies of `value` around each axis."""
    sides = list(zip(x.shape, widths, strict=True))
    out = full(tuple(before + size + after for size, (before, after) in sides), value, x.dtype)
    assign(out[(*[slice(before, before + size) for size, (before, _) in sides], ...)], x)
    return out

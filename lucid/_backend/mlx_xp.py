"""The array namespace `xp` for MLX. Importing this module loads MLX."""

import builtins
import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from lucid._backend import numpy_xp
from lucid._backend.gpu import keeping_layout, mx, on_host, to_device
from lucid._backend.types import Array, Axes, Shape

__all__ = numpy_xp.__all__

bool, float32, int64 = mx.bool_, mx.float32, mx.int64

abs, negative, floor = mx.abs, mx.negative, mx.floor
add, subtract, multiply, divide = map(keeping_layout, (mx.add, mx.subtract, mx.multiply, mx.divide))
exp, expm1, log, log1p, sqrt, rsqrt = mx.exp, mx.expm1, mx.log, mx.log1p, mx.sqrt, mx.rsqrt
sin, cos, tan, sinh, cosh, tanh = mx.sin, mx.cos, mx.tan, mx.sinh, mx.cosh, mx.tanh
sigmoid, erf, sign = mx.sigmoid, mx.erf, mx.sign
maximum, minimum, where = mx.maximum, mx.minimum, mx.where
isfinite, isinf, isnan = mx.isfinite, mx.isinf, mx.isnan
conj, real, imag = mx.conj, mx.real, mx.imag
prod, max, min, any, all = mx.prod, mx.max, mx.min, mx.any, mx.all
reshape, squeeze, expand_dims, broadcast_to = (
    mx.reshape,
    mx.squeeze,
    mx.expand_dims,
    mx.broadcast_to,
)
zeros, ones, zeros_like, ones_like = mx.zeros, mx.ones, mx.zeros_like, mx.ones_like
permute_dims, take_along_axis = mx.transpose, mx.take_along_axis

# MLX's CPU back end adds elements one by one, so longer sums go in blocks of this size. That takes
# a copy of the input, which a GPU is spared: it adds in a tree by itself.
_BLOCK = 4096
_IN_BLOCKS = mx.default_device() == mx.cpu


def apply(operation: Any, *args: Any) -> Array:
    return operation.gpu(*args)


def stop_gradient(x: Array) -> Array:
    return x


def copy(x: Array) -> Array:
    return mx.array(x)


def asarray(x: Any, dtype: Any = None) -> Array:
    if not isinstance(x, mx.array):
        host = np.asarray(x)
        x = to_device(host.astype(np.float32) if host.dtype == np.float64 else host)
    return x if dtype is None else x.astype(dtype)


def astype(x: Array, dtype: Any) -> Array:
    return x.astype(dtype)


def full(shape: Shape, fill_value: Any, dtype: Any = float32) -> Array:
    return mx.full(shape, mx.array(fill_value, dtype=dtype), dtype)


def arange(start: int, stop: int | None = None, step: int = 1, dtype: Any = int64) -> Array:
    return mx.arange(*((0, start) if stop is None else (start, stop)), step, dtype=dtype)


def clip(x: Array, min: Any = None, max: Any = None) -> Array:
    return mx.clip(x, min, max)


def matmul(a: Array, b: Array) -> Array:
    if mx.issubdtype(a.dtype, mx.inexact):
        return a @ b
    return on_host(np.matmul, a, b)


def _widened(x: Array) -> Array:
    if not mx.issubdtype(x.dtype, mx.inexact):
        return x.astype(int64)
    return x.astype(float32) if x.itemsize == 2 else x


def _axes(x: Array, axis: Axes) -> list[int]:
    if axis is None:
        return list(range(x.ndim))
    return [a % x.ndim for a in ((axis,) if isinstance(axis, int) else axis)]


def _in_blocks(rows: Array) -> Array:
    """Split a matrix into a stack of blocks of rows, filling the last with zeros."""
    if missing := -len(rows) % _BLOCK:
        rows = mx.pad(rows, [(0, missing), (0, 0)])
    return rows.reshape(-1, _BLOCK, rows.shape[1])


def sum(x: Array, axis: Axes = None, keepdims: builtins.bool = False) -> Array:
    wide, axes = _widened(x), _axes(x, axis)
    if wide.dtype == int64:
        return mx.sum(wide, axes, keepdims)
    count = math.prod([x.shape[a] for a in axes])
    if count <= _BLOCK or not x.size or not _IN_BLOCKS:
        return mx.sum(wide, axes, keepdims).astype(x.dtype)
    kept = [a for a in range(x.ndim) if a not in axes]
    rows = mx.transpose(wide, axes + kept).reshape(count, -1)
    shape = [1 if a in axes else n for a, n in enumerate(x.shape) if keepdims or a not in axes]
    return sum(_in_blocks(rows).sum(1), 0).reshape(shape).astype(x.dtype)


def mean(x: Array, axis: Axes = None, keepdims: builtins.bool = False) -> Array:
    count = math.prod([x.shape[a] for a in _axes(x, axis)])
    return (sum(_widened(x), axis, keepdims) / count).astype(x.dtype)


def argmax(x: Array, axis: int | None = None, keepdims: builtins.bool = False) -> Array:
    found = mx.argmax(x, axis, keepdims)
    if mx.issubdtype(x.dtype, mx.floating):  # a NaN counts as the greatest, as in NumPy
        nans = mx.isnan(x)
        found = mx.where(mx.any(nans, axis, keepdims), mx.argmax(nans, axis, keepdims), found)
    return found.astype(int64)


def cumulative_sum(x: Array, axis: int = 0) -> Array:
    wide, count = _widened(x), x.shape[axis]
    if wide.dtype == int64:
        return mx.cumsum(wide, axis)
    if count <= _BLOCK or not x.size or not _IN_BLOCKS:
        return mx.cumsum(wide, axis).astype(x.dtype)
    moved = mx.moveaxis(wide, axis, 0)
    within = mx.cumsum(_in_blocks(moved.reshape(count, -1)), 1)
    totals = within + mx.cumsum(within[:, -1:], 0, inclusive=False)
    return mx.moveaxis(mx.flatten(totals, 0, 1)[:count].reshape(moved.shape), 0, axis).astype(
        x.dtype
    )


def matrix_transpose(x: Array) -> Array:
    return mx.swapaxes(x, -1, -2)


def moveaxis(x: Array, source: int, destination: int) -> Array:
    return mx.moveaxis(x, source, destination)


def flip(x: Array, axis: Axes = None) -> Array:
    axes = _axes(x, axis)
    return x[tuple(slice(None, None, -1 if a in axes else 1) for a in range(x.ndim))]


def concat(arrays: Sequence[Array], axis: int = 0) -> Array:
    return mx.concatenate(list(arrays), axis)


def stack(arrays: Sequence[Array], axis: int = 0) -> Array:
    return mx.stack(list(arrays), axis)


def take(x: Array, indices: Array, axis: int = 0) -> Array:
    return mx.take(x, indices, axis)


def pad(x: Array, widths: Sequence[tuple[int, int]], value: float = 0) -> Array:
    return mx.pad(x, list(widths), constant_values=mx.array(value, dtype=x.dtype))

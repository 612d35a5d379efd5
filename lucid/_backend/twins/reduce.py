"""Reductions over axes. Sums stay accurate however many terms they have."""

import math
from typing import Any

import numpy as np

from lucid._backend.twins.dispatch import accelerated

Axes = int | tuple[int, ...] | None

#: NumPy adds rows one by one, so a float32 total over more than this many drifts visibly.
LONG_SUM = 256


def count_terms(x: np.ndarray, axis: Axes) -> int:
    """Return how many elements go into each output of a reduction."""
    if axis is None:
        return x.size
    return x.shape[axis] if isinstance(axis, int) else math.prod([x.shape[a] for a in axis])


def _reduced(ufunc: Any, x: np.ndarray, axis: Axes, keepdims: bool, dtype: Any = None) -> Any:
    return ufunc.reduce(x, axis, dtype, None, keepdims)


@accelerated
def sum_over(x: np.ndarray, axis: Axes, keepdims: bool) -> np.ndarray:
    """Sum over the given axes, or all. Integers and booleans give int64."""
    if x.dtype.kind == "b" and x.size > LONG_SUM and count_terms(x, axis) == x.size:
        shape = _reduced(np.add, x[(slice(1),) * x.ndim], axis, keepdims).shape
        return np.full(shape, np.count_nonzero(x), np.int64)  # a hundred times faster than adding
    if x.dtype.kind in "biu":
        return _reduced(np.add, x, axis, keepdims, np.int64)
    if x.dtype.itemsize == 2 or (x.dtype == np.float32 and count_terms(x, axis) > LONG_SUM):
        return _reduced(np.add, x, axis, keepdims, np.float64).astype(x.dtype)
    return _reduced(np.add, x, axis, keepdims)


@accelerated
def product_over(x: np.ndarray, axis: Axes, keepdims: bool) -> np.ndarray:
    return _reduced(np.multiply, x, axis, keepdims)


@accelerated
def max_over(x: np.ndarray, axis: Axes, keepdims: bool) -> np.ndarray:
    return _reduced(np.maximum, x, axis, keepdims)


@accelerated
def min_over(x: np.ndarray, axis: Axes, keepdims: bool) -> np.ndarray:
    return _reduced(np.minimum, x, axis, keepdims)


@accelerated
def running_sum(x: np.ndarray, axis: int) -> np.ndarray:
    """Return the cumulative sums along an axis."""
    if x.dtype == np.float32:
        return np.cumsum(x, axis, np.float64).astype(np.float32)
    return np.cumsum(x, axis)

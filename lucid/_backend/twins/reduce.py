"""Reductions over axes. Sums stay accurate however many terms they have."""

import math
from typing import Any

import numpy as np

from lucid._backend.ranges import sum_of_squares
from lucid._backend.slopes import product_slopes, running_product_slopes
from lucid._backend.twins.dispatch import accelerated

Axes = int | tuple[int, ...] | None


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
    if x.dtype.kind in "biu":
        return _reduced(np.add, x, axis, keepdims, np.int64)
    return _wide_sum(x, axis, keepdims).astype(x.dtype, copy=False)


def _wide_sum(x: np.ndarray, axis: Axes, keepdims: bool) -> np.ndarray:
    return _reduced(np.add, x, axis, keepdims, np.complex128 if x.dtype.kind == "c" else np.float64)


@accelerated
def sum_of_numbers(x: np.ndarray, axis: Axes, keepdims: bool) -> np.ndarray:
    """Sum the elements that are not NaN."""
    return sum_over(np.where(x == x, x, np.zeros((), x.dtype)), axis, keepdims)


@accelerated
def all_equal(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """Tell whether two arrays of one shape have the same elements."""
    return (a == b).all()


@accelerated
def mean_over(x: np.ndarray, axis: Axes, keepdims: bool) -> np.ndarray:
    mean = _wide_sum(x, axis, keepdims) / count_terms(x, axis)
    return mean if x.dtype.kind in "biu" else mean.astype(x.dtype, copy=False)


@accelerated
def squares_over(
    x: np.ndarray, axes: Axes, keepdims: bool, center: bool, divisor: float, root: bool
) -> np.ndarray:
    """See `ranges.sum_of_squares`."""
    from lucid._backend import numpy_xp  # which imports this module

    wide = x.astype(np.float64, copy=False)
    return sum_of_squares(numpy_xp, wide, axes, keepdims, center, divisor, root).astype(x.dtype)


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


@accelerated
def running_product(x: np.ndarray, axis: int) -> np.ndarray:
    wide = np.float64 if x.dtype == np.float32 else x.dtype
    return np.cumprod(x, axis, wide).astype(x.dtype, copy=False)


@accelerated
def running_product_backward(grad: np.ndarray | None, x: np.ndarray, axis: int) -> np.ndarray:
    """Return the gradient of `x` given that of `running_product`, or else of the whole product."""
    from lucid._backend import numpy_xp  # which imports this module

    wide = x.astype(np.promote_types(x.dtype, np.float64), copy=False)
    if grad is None:
        return product_slopes(numpy_xp, wide, axis).astype(x.dtype, copy=False)
    slopes = running_product_slopes(numpy_xp, grad, wide, running_product(wide, axis), axis)
    return slopes.astype(x.dtype, copy=False)


@accelerated
def running_log_sum(x: np.ndarray, axis: int) -> np.ndarray:
    """Return the logarithms of the cumulative sums of exponentials."""
    return np.logaddexp.accumulate(x, axis, np.float64).astype(x.dtype)


@accelerated
def running_leader(x: np.ndarray, axis: int, greatest: bool) -> np.ndarray:
    """Return the place of the last greatest, or least, element so far. A NaN beats any number."""
    leads = (x == (np.maximum if greatest else np.minimum).accumulate(x, axis)) | (x != x)
    steps = np.arange(x.shape[axis]).reshape(-1, *[1] * (x.ndim - axis % x.ndim - 1))
    return np.maximum.accumulate(leads * steps, axis)


@accelerated
def first_extreme(x: np.ndarray, axis: int, keepdims: bool, greatest: bool) -> np.ndarray:
    """Return the place of the first greatest, or least, element. A NaN beats any number."""
    return np.asarray((x.argmax if greatest else x.argmin)(axis, keepdims=keepdims))

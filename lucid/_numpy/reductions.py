"""Reductions, scans, statistics and sorting."""

import functools
import math
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index, normalize_axis_tuple

from lucid._functions.joining import cat
from lucid._numpy.base import (
    WEAK,
    cast,
    floating,
    handles,
    only_if,
    operand,
    operands,
    promoted,
)
from lucid._tensor import Tensor

Axis = int | tuple[int, ...] | None


def _axes(x: Tensor, axis: Axis) -> tuple[int, ...]:
    return tuple(range(x.ndim)) if axis is None else normalize_axis_tuple(axis, x.ndim)


def _over(reduce: Callable[..., Tensor], x: Tensor, axis: Axis, keepdims: bool) -> Tensor:
    """Apply `reduce(x, axes, keepdim)`. For NumPy, no axes means none rather than all."""
    axes = _axes(x, axis)
    return reduce(x, axes, bool(keepdims)) if axes else reduce(x.unsqueeze(0), (0,), False)


def _widened(x: Tensor, dtype: Any) -> Tensor:
    if dtype is None and x.dtype.numpy.kind in "biu":
        dtype = np.uint64 if x.dtype.numpy.kind == "u" else np.int64
    return cast(x, dtype)


def _total(
    method: Any, a: Any, axis: Axis = None, dtype: Any = None, *, keepdims: bool = False
) -> Tensor:
    x = _widened(operand(a), dtype)
    return _over(method, x, axis, keepdims).to(x.dtype)


def _mean(
    method: Any, a: Any, axis: Axis = None, dtype: Any = None, *, keepdims: bool = False
) -> Tensor:
    return cast(_over(method, floating(cast(operand(a), dtype)), axis, keepdims), dtype)


def _extreme(method: Any, a: Any, axis: Axis = None, *, keepdims: bool = False) -> Tensor:
    x = operand(a)
    only_if(not x.is_complex())
    return _over(method, x, axis, keepdims)


def _without_nans(method: Any, filler: float) -> Callable[..., Tensor]:
    def reduce(x: Tensor, axes: tuple[int, ...], keepdim: bool) -> Tensor:
        if not x.is_floating_point():
            return method(x, axes, keepdim)
        result = method(x.masked_fill(x.isnan(), filler), axes, keepdim)
        return result.masked_fill(x.isnan().all(axes, keepdim), math.nan)

    return reduce


def _nanprod(x: Tensor, axes: Any, keepdim: bool) -> Tensor:
    return x.masked_fill(x.isnan(), 1).prod(axes, keepdim)


def _range(x: Tensor, axes: Any, keepdim: bool) -> Tensor:
    return x.amax(axes, keepdim) - x.amin(axes, keepdim)


def _spread(
    method: Any,
    a: Any,
    axis: Axis = None,
    dtype: Any = None,
    *,
    ddof: float = 0,
    keepdims: bool = False,
    correction: float | None = None,
) -> Tensor:
    only_if(correction is None or not ddof)
    lost = ddof if correction is None else correction
    x = floating(cast(operand(a), dtype))
    return _over(
        lambda x, axes, keep: method(x, axes, correction=lost, keepdim=keep), x, axis, keepdims
    )


def _nanvar(x: Tensor, axes: Any, *, correction: float, keepdim: bool) -> Tensor:
    only_if(not x.is_complex())
    missing = x.isnan()
    squares = (x - x.nanmean(axes, True)).masked_fill(missing, 0).square().sum(axes, keepdim)
    freedom = (~missing).sum(axes, keepdim).to(x.dtype) - correction
    return (squares / freedom).masked_fill(freedom <= 0, math.nan)


def _scan(method: Any, a: Any, axis: int | None = None, dtype: Any = None) -> Tensor:
    x = _widened(operand(a), dtype)
    return (method(x.reshape(-1), 0) if axis is None else method(x, axis)).to(x.dtype)


def _quantile(
    select: Any,
    whole: int,
    a: Any,
    q: Any,
    axis: Axis = None,
    *,
    method: str = "linear",
    keepdims: bool = False,
) -> Tensor:
    x, shares = operands(a, q)
    only_if(method in ("linear", "lower", "higher", "midpoint", "nearest"))
    only_if(x.is_floating_point() or method == "linear")
    x, axes = floating(x), _axes(x, axis)
    if type(q) not in WEAK and method in ("linear", "midpoint"):
        x, shares = promoted(x, shares)
    kept = [size for at, size in enumerate(x.shape) if at not in axes]
    rows = x.movedim(axes, tuple(range(-len(axes), 0)))
    rows = rows.reshape(*kept, math.prod([x.shape[at] for at in axes]))
    shape = [1 if at in axes else size for at, size in enumerate(x.shape)] if keepdims else kept
    # In full precision, or a share that falls on an element might pick its neighbour.
    rows, shares = cast(rows, np.float64), cast(shares, np.float64) / whole
    found = select(rows, shares.reshape(-1), -1, interpolation=method)
    return found.to(x.dtype).reshape([*shares.shape, *shape])


def _median(method: Any, a: Any, axis: Axis = None, *, keepdims: bool = False) -> Tensor:
    return _quantile(method, 1, a, 0.5, axis, keepdims=keepdims)


_HANDLERS: dict[Any, Any] = {
    np.sum: (_total, Tensor.sum),
    np.nansum: (_total, Tensor.nansum),
    np.prod: (_total, Tensor.prod),
    np.nanprod: (_total, _nanprod),
    np.mean: (_mean, Tensor.mean),
    np.nanmean: (_mean, Tensor.nanmean),
    np.max: (_extreme, Tensor.amax),
    np.amax: (_extreme, Tensor.amax),
    np.min: (_extreme, Tensor.amin),
    np.amin: (_extreme, Tensor.amin),
    np.nanmax: (_extreme, _without_nans(Tensor.amax, -math.inf)),
    np.nanmin: (_extreme, _without_nans(Tensor.amin, math.inf)),
    np.ptp: (_extreme, _range),
    np.var: (_spread, Tensor.var),
    np.std: (_spread, Tensor.std),
    np.nanvar: (_spread, _nanvar),
    np.nanstd: (_spread, lambda *args, **kwargs: _nanvar(*args, **kwargs).sqrt()),
    np.cumsum: (_scan, Tensor.cumsum),
    np.cumprod: (_scan, Tensor.cumprod),
    np.quantile: (_quantile, Tensor.quantile, 1),
    np.nanquantile: (_quantile, Tensor.nanquantile, 1),
    np.percentile: (_quantile, Tensor.quantile, 100),
    np.nanpercentile: (_quantile, Tensor.nanquantile, 100),
    np.median: (_median, Tensor.quantile),
    np.nanmedian: (_median, Tensor.nanquantile),
}
for _function, _recipe in _HANDLERS.items():
    handles(_function)(functools.partial(*_recipe))

# The methods of ufuncs are the same, but for their default axis.
_METHODS = {
    (np.add, "reduce"): np.sum,
    (np.multiply, "reduce"): np.prod,
    (np.maximum, "reduce"): np.max,
    (np.minimum, "reduce"): np.min,
    (np.add, "accumulate"): np.cumsum,
    (np.multiply, "accumulate"): np.cumprod,
}
for _key, _function in _METHODS.items():
    handles(_key)(functools.partial(*_HANDLERS[_function], axis=0))


@handles(np.average)
def average(a: Any, axis: Axis = None, weights: Any = None, *, keepdims: bool = False) -> Tensor:
    if weights is None:
        return _mean(Tensor.mean, a, axis, keepdims=keepdims)
    x, w = map(floating, promoted(*operands(a, weights)))
    if w.shape != x.shape:
        only_if(isinstance(axis, int) and w.shape == (x.shape[axis],))
        w = w.reshape(-1, *[1] * (x.ndim - 1 - _axes(x, axis)[0])).expand(x.shape)
    total = _over(Tensor.sum, w, axis, keepdims)
    if (total == 0).any():
        raise ZeroDivisionError("numpy.average: the weights sum to zero")
    return _over(Tensor.sum, x * w, axis, keepdims) / total


@handles(np.sort)
def sort(a: Tensor, axis: int | None = -1, kind: Any = None, *, stable: Any = None) -> Tensor:
    only_if(not a.is_complex())
    x, axis = (a.reshape(-1), 0) if axis is None else (a, normalize_axis_index(axis, a.ndim))
    return x.sort(dim=axis, stable=True).values


@handles(np.diff)
def diff(a: Any, n: int = 1, axis: int = -1, prepend: Any = None, append: Any = None) -> Tensor:
    if n == 0:
        return operand(a)
    edge = list(operand(a).shape)
    edge[normalize_axis_index(axis, len(edge))] = 1
    parts = promoted(*operands(*[part for part in (prepend, a, append) if part is not None]))
    return cat([x if x.ndim else x.expand(edge) for x in parts], axis).diff(n, axis)


@handles(np.trapezoid)
def trapezoid(y: Any, x: Any = None, dx: Any = 1.0, axis: int = -1) -> Tensor:
    heights, steps = map(floating, promoted(operand(y), dx if x is None else operand(x)))
    if x is None:
        only_if(not steps.ndim)
    else:
        only_if(steps.ndim in (1, heights.ndim))
        steps = (steps if steps.ndim == 1 else steps.movedim(axis, -1)).diff()
    heights = heights.movedim(axis, -1)
    return (steps * (heights[..., 1:] + heights[..., :-1])).sum(-1) / 2


def _variables(m: Any, y: Any, rowvar: bool) -> Tensor:
    parts = promoted(*operands(*([m] if y is None else [m, y])))
    only_if(all(x.ndim == 1 or (x.ndim == 2 and (rowvar or len(x) > 1)) for x in parts))
    rows = cat([x.unsqueeze(0) if x.ndim == 1 else x if rowvar else x.T for x in parts])
    return cast(rows, np.complex128 if rows.is_complex() else np.float64)


@handles(np.cov)
def cov(m: Any, y: Any = None, rowvar: bool = True, bias: bool = False, ddof: Any = None) -> Tensor:
    return _variables(m, y, rowvar).cov(correction=int(not bias) if ddof is None else ddof)


handles(np.corrcoef)(lambda x, y=None, rowvar=True: _variables(x, y, rowvar).corrcoef())

"""The top-level reductions, running totals, differences and integrals."""

import builtins
from collections.abc import Sequence
from typing import Any

from lucid._backend import dtypes
from lucid._functions._wrappers import function
from lucid._functions.joining import cat
from lucid._tensor import Tensor
from lucid._tensor._methods.elementwise import floating
from lucid._tensor._methods.statistics import std_mean, var_mean
from lucid._tensor._methods.views import along
from lucid._tensor.arguments import Dims, axes_of, axis_of, integers
from lucid._tensor.keywords import numpy_keywords

__all__ = [
    "all",
    "amax",
    "amin",
    "aminmax",
    "any",
    "argmax",
    "argmin",
    "count_nonzero",
    "cummax",
    "cummin",
    "cumprod",
    "cumsum",
    "cumulative_trapezoid",
    "diff",
    "gradient",
    "log_softmax",
    "logcumsumexp",
    "logsumexp",
    "max",
    "mean",
    "min",
    "nanmean",
    "nansum",
    "prod",
    "softmax",
    "std_mean",
    "sum",
    "trapezoid",
    "trapz",
    "var_mean",
]  # fmt: skip


sum = function(Tensor.sum)
softmax = function(Tensor.softmax)
log_softmax = function(Tensor.log_softmax)
nansum = function(Tensor.nansum)
mean = function(Tensor.mean)
nanmean = function(Tensor.nanmean)
prod = function(Tensor.prod)
count_nonzero = function(Tensor.count_nonzero)
logsumexp = function(Tensor.logsumexp)
amax = function(Tensor.amax)
amin = function(Tensor.amin)
aminmax = function(Tensor.aminmax)
max = function(Tensor.max)
min = function(Tensor.min)
argmax = function(Tensor.argmax)
argmin = function(Tensor.argmin)
any = function(Tensor.any)
all = function(Tensor.all)
cumsum = function(Tensor.cumsum)
cumprod = function(Tensor.cumprod)
logcumsumexp = function(Tensor.logcumsumexp)
cummax = function(Tensor.cummax)
cummin = function(Tensor.cummin)
diff = function(Tensor.diff)


def _strips(name: str, y: Tensor, x: Tensor | None, dx: Any, dim: int) -> tuple[Tensor, int]:
    """Return the area under each step along `dim`, and that axis counted from the end."""
    axis = axis_of(dim, y.ndim, name, scalar_ok=False) - y.ndim
    if y.dtype is dtypes.bool or (x is not None and dx is not None):
        raise RuntimeError(f"{name}: expected numbers in y, and only one of x and dx")
    later, earlier = (along(y, y.ndim + axis, part) for part in (slice(1, None), slice(-1)))
    if x is None:
        return (later + earlier) / 2 * (1 if dx is None else dx), axis
    if x.ndim == 1:
        x = x.reshape(len(x), *[1] * (-axis - 1))
    if x.ndim < -axis or x.shape[axis] != y.shape[axis]:
        raise RuntimeError(f"{name}: x of shape {x.shape} does not match y of shape {y.shape}")
    return (later + earlier) * x.diff(dim=axis) / 2, axis


@numpy_keywords
def trapezoid(y: Tensor, x: Tensor | None = None, *, dx: Any = None, dim: int = -1) -> Tensor:
    """Integrate along `dim` by the trapezoid rule, at the points `x` or in steps of `dx` (1).

    >>> lucid.trapezoid(lucid.tensor([0.0, 2.0, 2.0]), dx=0.5)
    tensor(1.5000)
    """
    axis = axis_of(dim, y.ndim, "trapezoid", scalar_ok=False)
    is_even = x is None and not isinstance(dx, Tensor) and y.shape[axis] > 2
    if is_even and y.itemsize >= 4:  # each inner point counts once, so no strips are needed
        ends = along(y, axis, slice(None, None, y.shape[axis] - 1)).sum(axis)
        total = along(y, axis, slice(1, -1)).sum(axis) + ends / 2
        return total if dx is None else total * dx
    areas, axis = _strips("trapezoid", y, x, dx, dim)
    return areas.sum(axis)


trapz = trapezoid


@numpy_keywords
def cumulative_trapezoid(
    y: Tensor, x: Tensor | None = None, *, dx: Any = None, dim: int = -1
) -> Tensor:
    """Return `trapezoid` up to each point but the first."""
    areas, axis = _strips("cumulative_trapezoid", y, x, dx, dim)
    return areas.cumsum(axis)


def _slopes(y: Tensor, spacing: Any, edge_order: int) -> Tensor:
    """Differentiate along the last axis, by the parabola through each three neighbours."""
    if isinstance(spacing, Tensor) and spacing.ndim:
        if spacing.shape != y.shape[-1:]:
            raise RuntimeError(
                f"gradient: expected {y.shape[-1]} coordinates, got shape {spacing.shape}"
            )
        steps = spacing.diff()
        before, after = steps[:-1], steps[1:]
    else:
        steps = before = after = spacing
    chords = y.diff() / steps
    left, right = chords[..., :-1], chords[..., 1:]
    bend = (right - left) / (before + after)
    first, last = chords[..., :1], chords[..., -1:]
    if edge_order == 2:
        first, last = (left - bend * before)[..., :1], (right + bend * after)[..., -1:]
    return cat([first, left + bend * before, last], -1)


@numpy_keywords
def gradient(
    input: Tensor, *, spacing: Any = 1, dim: Dims = None, edge_order: int = 1
) -> tuple[Tensor, ...]:
    """Estimate the derivative of sampled values along each of `dim`, by central differences.

    `spacing` is a step, or a list with a step or a vector of coordinates for each dimension.
    """
    given = range(input.ndim) if dim is None else integers((dim,), "gradient")
    axes_of(given, input.ndim, "gradient")
    spacing = 1 if spacing is None else spacing
    spacings = spacing if isinstance(spacing, Sequence) else [spacing] * len(given)
    if len(spacings) != len(given):
        raise RuntimeError(f"gradient: got {len(spacings)} spacings for {len(given)} dimensions")
    if edge_order not in (1, 2) or builtins.any(input.size(axis) <= edge_order for axis in given):
        raise RuntimeError(
            f"gradient: edge_order must be 1 or 2, and less than each size, got {edge_order} for "
            f"shape {input.shape}"
        )
    if not input.is_signed():
        raise RuntimeError(f"gradient: expected signed numbers, got {input.dtype}")
    (y,) = floating("gradient", input)
    return tuple(
        _slopes(y.movedim(axis, -1), step, edge_order).movedim(-1, axis).contiguous()
        for axis, step in zip(given, spacings, strict=True)
    )

"""Steps that keep intermediates inside a dtype's range, written over any `xp`."""

import math
from typing import Any

from lucid._backend.types import Array, Axes, Namespace

#: Squares of magnitudes from the inverse of this up to this, and their sums, fit float32.
REACH = 2.0**30


def unit_of(xp: Namespace, x: Array, axes: Axes) -> Array:
    """Return the constant divisor, mostly 1, that brings the largest magnitude within `REACH`."""
    sizes = xp.real(xp.abs(xp.stop_gradient(x)))
    if not math.prod(x.shape):
        return xp.sum(sizes, axis=axes, keepdims=True) + 1
    peak = xp.max(sizes, axis=axes, keepdims=True)
    peak = xp.where(xp.isfinite(peak) & (peak != 0), peak, 1)
    return peak / xp.clip(peak, 1 / REACH, REACH)


def centered(xp: Namespace, x: Array, axes: Axes) -> Array:
    """Subtract the mean, and then its rounding error. Equal values give exactly zero."""
    rough = xp.subtract(x, xp.mean(x, axis=axes, keepdims=True))
    return xp.subtract(rough, xp.mean(rough, axis=axes, keepdims=True))


def inverse_deviation(xp: Namespace, spread: Array, axes: Axes, eps: float) -> Array:
    """Return `1 / sqrt(mean(spread ** 2) + eps)`."""
    unit = xp.maximum(unit_of(xp, spread, axes), abs(eps) ** 0.5)
    small = spread / unit
    return xp.rsqrt(xp.mean(small * small, axis=axes, keepdims=True) + eps / unit / unit) / unit


def sum_of_squares(
    xp: Namespace, x: Array, axes: Any, keepdims: bool, center: bool, divisor: float, root: bool
) -> Array:
    """Return the summed squares of `x`, less its mean if `center`, over `divisor`; or the root."""
    x = centered(xp, x, axes) if center else x
    unit = unit_of(xp, x, axes)
    small = x / unit
    total = xp.sum(small * small, axis=axes, keepdims=True) / divisor
    result = unit * xp.sqrt(total) if root else unit * total * unit
    return result if keepdims else xp.squeeze(result, axes)

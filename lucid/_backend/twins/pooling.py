"""Maxima and sums over windows of (N, C, *), in any number of spatial dimensions.

A window is the product of one run of positions along each axis. Each axis has a table with a row
`(first, count, step)` for each output, all inside the input, so padding, `ceil_mode` and adaptive
sizes are settled before a kernel runs. The `reduce_*` functions take NumPy or MLX as `xp`.
"""

import math

import numpy as np

from lucid._backend.twins.dispatch import accelerated
from lucid._backend.types import Array, Namespace, Shape

__all__ = [
    "Tables",
    "max_pool",
    "max_pool_backward",
    "reduce_max",
    "reduce_sum",
    "truncated",
    "window_sum",
]

Tables = tuple[np.ndarray, ...]


@accelerated
def max_pool(x: np.ndarray, tables: Tables, locate: bool) -> tuple[np.ndarray, np.ndarray | None]:
    """Return each window's maximum and, if asked, its flat position in its channel.

    The first of equal maxima wins. NaN beats every number, and the last NaN wins.
    """
    return reduce_max(np, x, tables, locate)


@accelerated
def max_pool_backward(
    grad: np.ndarray, positions: np.ndarray, tables: Tables, size: Shape
) -> np.ndarray:
    """Add each element of `grad` at the position that `max_pool` gave, in (N, C, *size)."""
    batch, channels, area = *grad.shape[:2], math.prod(size)
    out = np.zeros((batch, area, channels), grad.dtype)
    starts = np.arange(batch)[:, None] * (area * channels) + np.arange(channels)
    targets = positions * np.int64(channels) + starts.reshape(batch, channels, *[1] * len(size))
    np.add.at(out.reshape(-1), targets.reshape(-1), grad.reshape(-1))
    return np.moveaxis(out.reshape(batch, *size, channels), -1, 1)


@accelerated
def window_sum(x: np.ndarray, tables: Tables, divisor: float) -> np.ndarray:
    """Return each window's sum over `divisor`. A window may be empty.

    Integers round toward zero.
    """
    sums = reduce_sum(np, x, tables)
    return truncated(sums, divisor).astype(x.dtype) if x.dtype.kind in "iu" else sums / divisor


def truncated(sums: np.ndarray, divisors: float | np.ndarray) -> np.ndarray:
    sums = sums.astype(np.int64)
    return (sums - np.fmod(sums, divisors)) // divisors


def reduce_max(xp: Namespace, x: Array, tables: Tables, locate: bool) -> tuple[Array, Array | None]:
    """Compute `max_pool` one axis at a time."""
    area = math.prod(x.shape[2:])
    positions = xp.arange(area, dtype=xp.int32 if area < 2**31 else xp.int64)
    positions = positions.reshape(1, *x.shape[2:], 1)
    x = xp.moveaxis(x, 1, -1)
    for axis, table in enumerate(tables, 1):
        taps = _taps(xp, x, axis, table)
        x = xp.max(taps, axis=axis + 1)
        if locate:
            candidates = _taps(xp, positions, axis, table)
            wins = taps == xp.expand_dims(x, axis + 1)
            first_maximum = xp.min(xp.where(wins, candidates, area), axis=axis + 1)
            last_nan = xp.max(xp.where(taps != taps, candidates, -1), axis=axis + 1)
            positions = xp.where(last_nan < 0, first_maximum, last_nan)
    return xp.moveaxis(x, -1, 1), xp.moveaxis(positions, -1, 1) if locate else None


def reduce_sum(xp: Namespace, x: Array, tables: Tables) -> Array:
    """Sum each window, one axis at a time."""
    x = xp.moveaxis(x, 1, -1)
    for axis, table in enumerate(tables, 1):
        taps = _taps(xp, x, axis, table)
        used = np.arange(taps.shape[axis + 1]) < table[:, 1:2]
        if not used.all():
            used = used.reshape(*used.shape, *[1] * (x.ndim - axis - 1))
            taps = xp.where(xp.asarray(used), taps, 0)
        x = xp.sum(taps, axis=axis + 1)
    return xp.moveaxis(x, -1, 1)


def _taps(xp: Namespace, x: Array, axis: int, table: np.ndarray) -> Array:
    """Split `axis` into (outputs, longest run). A shorter run repeats its last position."""
    first, count, step = table.T[:, :, None]
    index = first + step * np.minimum(np.arange(count.max(initial=1)), np.maximum(count - 1, 0))
    if np.array_equal(index.ravel(), np.arange(x.shape[axis])):
        return x.reshape(*x.shape[:axis], *index.shape, *x.shape[axis + 1 :])
    return xp.take(x, xp.asarray(index), axis=axis)

"""Sampling images (N, C, *size) at the points of a grid (N, *, rank).

Each point is a weighted sum of rows of the images, seen as a (pixels, channels) table. The
formulas serve any `xp`, given its `sum_rows`.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from lucid._backend import numpy_xp
from lucid._backend.twins.dispatch import accelerated
from lucid._backend.twins.resample import cubic_slopes, cubic_weights
from lucid._backend.twins.rows import sum_rows
from lucid._backend.types import Array, Namespace, Shape

RowSums = Callable[[Array, Array, Array, Array, int], Array]


class Sampling(NamedTuple):
    mode: str
    padding: str
    align_corners: bool


def _rounded(xp: Namespace, x: Array) -> Array:
    """Round halves to the even number."""
    up = xp.floor(xp.stop_gradient(x)) + 1
    is_odd = up != 2 * xp.floor(up / 2)
    return xp.where((up - x > 0.5) | ((up - x == 0.5) & is_odd), up - 1, up)


def _brought_inside(xp: Namespace, x: Array, size: int, how: Sampling) -> tuple[Array, Array]:
    """Map coordinates beyond the edges to those whose values they take. Give the slopes too."""
    slope = xp.ones_like(x)
    if how.padding == "zeros":
        return x, slope
    if how.padding == "reflection" and size > 1:
        low, span = (0.0, size - 1) if how.align_corners else (-0.5, size)
        x = x - low
        x = x - 2 * span * _rounded(xp, x / (2 * span))
        x, slope = xp.abs(x) + low, xp.where(x < 0, -slope, slope)
    inside = (x > 0) & (x < size - 1)
    edge = xp.clip(xp.stop_gradient(x), 0, size - 1)
    return xp.where(inside, x, edge), xp.where(inside, slope, 0)


def _along(xp: Namespace, at: Array, size: int, how: Sampling) -> tuple[Array, Array, Array]:
    """Return the places that each point reads along an axis (or -1), their weights and slopes."""
    x = (at + 1) / 2 * (size - 1) if how.align_corners else ((at + 1) * size - 1) / 2
    gain: Array = (size - how.align_corners) / 2
    if how.mode != "bicubic":
        x, slope = _brought_inside(xp, x, size, how)
        gain = slope * gain
    left = _rounded(xp, x) if how.mode == "nearest" else xp.floor(xp.stop_gradient(x))
    t = xp.where(xp.isinf(left), 0, x - left)
    if how.mode == "nearest":
        zero = 0 * xp.where(xp.isnan(t), 0, t)
        places, weights, slopes = [left], [1 + zero], [zero]
    elif how.mode == "bilinear":
        places, weights, slopes = [left, left + 1], [1 - t, t], [-gain, gain]
    else:
        places = [_brought_inside(xp, left + step, size, how)[0] for step in range(-1, 3)]
        weights, slopes = cubic_weights(t), [slope * gain for slope in cubic_slopes(t)]
    found = xp.stack(places, 1)
    found = xp.astype(xp.where((found >= 0) & (found < size), found, -1), xp.int64)
    return found, xp.stack(weights, 1), xp.stack(slopes, 1)


class _Taps:
    """For each tap of each point: its row of the table or -1, its point, and its weight."""

    def __init__(self, xp: Namespace, size: Shape, grid: Array, how: Sampling) -> None:
        self.xp, self.count = xp, math.prod(grid.shape[:-1])
        points, coordinates = (
            xp.arange(self.count)[:, None],
            xp.reshape(grid, (self.count, len(size))),
        )
        rows, self.axes = points // max(math.prod(grid.shape[1:-1]), 1), []
        for axis, length in enumerate(size):
            places, *factors = _along(xp, coordinates[:, len(size) - 1 - axis], length, how)
            rows, places = rows[:, :, None], places[:, None]
            rows = self._flat(xp.where((rows >= 0) & (places >= 0), rows * length + places, -1))
            self.axes.append(factors)
        self.rows = xp.reshape(rows, (-1,))
        self.points = xp.reshape(xp.broadcast_to(points, rows.shape), (-1,))

    def _flat(self, x: Array) -> Array:
        return self.xp.reshape(x, (self.count, x.shape[1] * x.shape[2]))

    def weights(self, by: int | None = None) -> Array:
        """Return the (points, taps) weights, or their derivatives along an axis."""
        product, *rest = [factors[axis == by] for axis, factors in enumerate(self.axes)]
        for factor in rest:
            product = self._flat(product[:, :, None] * factor[:, None])
        return product


def _table(xp: Namespace, x: Array) -> Array:
    return xp.reshape(xp.moveaxis(x, 1, -1), (x.shape[0] * math.prod(x.shape[2:]), x.shape[1]))


def _images(xp: Namespace, table: Array, pixels: Shape) -> Array:
    return xp.moveaxis(xp.reshape(table, (*pixels, table.shape[1])), -1, 1)


def sampled(xp: Namespace, add_up: RowSums, x: Array, grid: Array, how: Sampling) -> Array:
    taps = _Taps(xp, x.shape[2:], grid, how)
    weights = xp.reshape(taps.weights(), (-1,))
    sums = add_up(_table(xp, x), taps.rows, taps.points, weights, taps.count)
    return _images(xp, sums, grid.shape[:-1])


def gradients(
    xp: Namespace, add_up: RowSums, grad: Array, x: Array, grid: Array, how: Sampling,
    needs_x: bool, needs_grid: bool,
) -> tuple[Array, Array]:  # fmt: skip
    taps, by_point = _Taps(xp, x.shape[2:], grid, how), _table(xp, grad)
    by_x = by_grid = None
    if needs_x:
        weights, pixels = xp.reshape(taps.weights(), (-1,)), (x.shape[0], *x.shape[2:])
        sums = add_up(by_point, taps.points, taps.rows, weights, math.prod(pixels))
        by_x = _images(xp, sums, pixels)
    if needs_grid:
        slopes, reads = [taps.weights(axis) for axis in range(x.ndim - 2)], taps.rows.shape[0]
        read = add_up(_table(xp, x), taps.rows, xp.arange(reads), None, reads)
        shares = xp.sum(xp.reshape(read, (*slopes[0].shape, x.shape[1])) * by_point[:, None], 2)
        by_axis = [xp.sum(shares * slope, 1) for slope in reversed(slopes)]
        by_grid = xp.reshape(xp.stack(by_axis, 1), grid.shape)
    return by_x, by_grid


@accelerated
def grid_sample(
    x: np.ndarray, grid: np.ndarray, mode: str, padding: str, align_corners: bool
) -> np.ndarray:
    how = Sampling(mode, padding, align_corners)
    return numpy_xp.contiguous(sampled(numpy_xp, sum_rows, x, grid, how))


@accelerated
def grid_sample_backward(
    grad: np.ndarray, x: np.ndarray, grid: np.ndarray, mode: str, padding: str,
    align_corners: bool, needs_x: bool, needs_grid: bool,
) -> tuple[np.ndarray | None, np.ndarray | None]:  # fmt: skip
    how = Sampling(mode, padding, align_corners)
    return gradients(numpy_xp, sum_rows, grad, x, grid, how, needs_x, needs_grid)

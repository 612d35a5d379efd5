"""Sampling images at the points of a grid."""

import functools
import math

import numpy as np

from lucid._backend.meta import blank
from lucid._backend.twins import grid as kernels
from lucid._backend.types import Array, Namespace
from lucid._graph import Dtypes, Operation
from lucid.nn._kernel.rows import SumRows


def _sum_rows(
    xp: Namespace, table: Array, source: Array, target: Array, scale: Array, count: int
) -> Array:
    return xp.apply(SumRows(count), table, source, target, scale)


class GridSample(Operation):
    """Read (N, C, *size) at the points of a grid (N, *, rank), to give (N, C, *)."""

    saves, _linear, _per_example = (0, 1), (0,), (0, 1)
    _dtypes = Dtypes.MATCH

    def __init__(self, mode: str, padding: str, align_corners: bool) -> None:
        self.how = kernels.Sampling(mode, padding, align_corners)

    def forward(self, xp: Namespace, x: Array, grid: Array) -> Array:
        return kernels.sampled(xp, functools.partial(_sum_rows, xp), x, grid, self.how)

    def cpu(self, x: Array, grid: Array) -> Array:
        return kernels.grid_sample(x, grid, *self.how)

    def _outline(self, x: np.ndarray, grid: np.ndarray) -> Array:
        return blank((*x.shape[:2], *grid.shape[1:-1]), x.dtype)

    def __grad__(self, xp: Namespace, grad: Array, x: Array, grid: Array) -> tuple[Array, Array]:
        add_up = functools.partial(_sum_rows, xp)
        return kernels.gradients(xp, add_up, grad, x, grid, self.how, *self.needs_input_grad)

    def __grad_cpu__(self, grad: Array, x: Array, grid: Array) -> tuple[Array, Array]:
        needs_x, needs_grid = self.needs_input_grad
        return kernels.grid_sample_backward(grad, x, grid, *self.how, needs_x, needs_grid)

    def __flops__(self, x: Array, grid: Array) -> int:
        taps = {"nearest": 1, "bilinear": 2, "bicubic": 4}[self.how.mode] ** grid.shape[-1]
        return 2 * taps * x.shape[1] * math.prod(grid.shape[:-1])

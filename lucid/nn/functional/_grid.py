"""Sampling images and volumes at given points, as in a spatial transformer."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

import lucid
from lucid._tensor import Tensor
from lucid.nn._kernel.grid import GridSample
from lucid.nn.functional._arguments import require_floating

__all__ = ["affine_grid", "grid_sample"]


def affine_grid(theta: Tensor, size: Sequence[int], align_corners: bool | None = None) -> Tensor:
    """Return the points at which `grid_sample` reads, to make an output of shape `size`.

    `theta` is (N, 2, 3) for a size (N, C, H, W), which gives (N, H, W, 2), or (N, 3, 4) for
    (N, C, D, H, W). It maps the output's coordinates, from -1 to 1, to the input's.
    """
    require_floating("affine_grid", theta, "theta")
    size, rank = tuple(size), len(size) - 2
    if rank not in (2, 3) or min(size) <= 0 or theta.shape != (size[0], rank, rank + 1):
        raise ValueError(
            "affine_grid: expected theta (N, 2, 3) with a positive size (N, C, H, W), or (N, 3, 4) "
            f"with (N, C, D, H, W); got {tuple(theta.shape)} with {size}"
        )
    ticks = [(2 * np.arange(n) + 1 - n) / max(n - bool(align_corners), 1) for n in size[2:]]
    mesh = np.meshgrid(*ticks, indexing="ij")
    points = np.stack([*reversed(mesh), np.ones(size[2:])], -1).reshape(-1, rank + 1)
    moved = lucid.tensor(points, dtype=theta.dtype, device=theta.device) @ theta.transpose(1, 2)
    return moved.reshape(size[0], *size[2:], rank)


def grid_sample(
    input: Tensor,
    grid: Tensor,
    mode: str = "bilinear",
    padding_mode: str = "zeros",
    align_corners: bool | None = None,
) -> Tensor:
    """Read `input` (N, C, H, W) at the points (x, y) of `grid` (N, H', W', 2): (N, C, H', W').

    Volumes work alike, with (x, y, z). Coordinates run from -1 to 1 between the outer edges of
    the corner pixels, or their centres with `align_corners`. `mode` is "bilinear", "nearest" or,
    for images, "bicubic". Outside lie "zeros", the "border" pixels, or a "reflection".
    """
    _check_grid(input, grid, mode, padding_mode)
    wide = lucid.promote_types(lucid.promote_types(grid.dtype, lucid.float32), input.dtype)
    op = GridSample(mode, padding_mode, bool(align_corners))
    return op(input.to(wide), grid.to(wide)).to(input.dtype)


def _check_grid(input: Tensor, grid: Tensor, mode: str, padding_mode: str) -> None:
    require_floating("grid_sample", input)
    require_floating("grid_sample", grid, "grid")
    rank = input.ndim - 2
    fits = rank in (2, 3) and grid.ndim == input.ndim and grid.shape[-1] == rank
    if not fits or grid.shape[0] != input.shape[0] or 0 in input.shape[2:]:
        raise RuntimeError(
            "grid_sample: expected an input (N, C, H, W) with a grid (N, H', W', 2), or "
            f"(N, C, D, H, W) with (N, D', H', W', 3); got {tuple(input.shape)} with "
            f"{tuple(grid.shape)}"
        )
    modes = ("bilinear", "nearest", "bicubic") if rank == 2 else ("bilinear", "nearest")
    if mode not in modes:
        raise ValueError(f"grid_sample: in {rank}-D, mode must be one of {modes}, got {mode!r}")
    if padding_mode not in ("zeros", "border", "reflection"):
        raise ValueError(
            f"grid_sample: padding_mode must be zeros, border or reflection, got {padding_mode!r}"
        )

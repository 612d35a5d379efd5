"""Sampling images and volumes at given points, as in a spatial transformer."""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np

import lucid
from lucid._tensor import Tensor
from lucid.nn._kernel.resample import cubic_weights
from lucid.nn._kernel.rows import SumRows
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


def _bring_inside(x: Tensor, size: int, padding_mode: str, align_corners: bool) -> Tensor:
    """Map pixel coordinates beyond the edges to those whose values they take."""
    if padding_mode == "zeros":
        return x
    if padding_mode == "reflection" and size > 1:
        low, span = (0.0, size - 1) if align_corners else (-0.5, size)
        x = x - low
        x = (x - 2 * span * (x.detach() / (2 * span)).round()).abs() + low
    return lucid.where((x > 0) & (x < size - 1), x, x.detach().clamp(0, size - 1))


def _taps(
    coordinate: Tensor, size: int, mode: str, padding_mode: str, align_corners: bool
) -> tuple[Tensor, Tensor]:
    """Return the positions that each point reads along one axis (-1 for none), with weights."""
    x = (coordinate + 1) / 2 * (size - 1) if align_corners else ((coordinate + 1) * size - 1) / 2
    if mode != "bicubic":
        x = _bring_inside(x, size, padding_mode, align_corners)
    left = x.detach().round() if mode == "nearest" else x.detach().floor()
    t = lucid.where(left.isinf(), 0, x - left)
    if mode == "nearest":
        positions, weights = left, 1 + 0 * t
    elif mode == "bilinear":
        positions, weights = lucid.cat([left, left + 1], 1), lucid.cat([1 - t, t], 1)
    else:
        positions = left + lucid.arange(-1, 3, device=x.device)
        positions = _bring_inside(positions, size, padding_mode, align_corners)
        weights = lucid.cat(cubic_weights(t), 1)
    return lucid.where((positions >= 0) & (positions < size), positions, -1).long(), weights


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
    (batch, channels, *sizes), rank = input.shape, input.ndim - 2
    count, wide = grid.numel() // rank, lucid.promote_types(grid.dtype, lucid.float32)
    coordinates = grid.reshape(count, rank).to(lucid.promote_types(wide, input.dtype))
    points = lucid.arange(count, device=input.device).unsqueeze(1)
    # Each point is a weighted sum of rows of the input, seen as a (pixels, channels) table.
    rows = points // max(math.prod(grid.shape[1:-1]), 1)
    weights = lucid.ones(count, 1, dtype=coordinates.dtype, device=input.device)
    for size, coordinate in zip(sizes, reversed(coordinates.split(1, dim=1)), strict=True):
        positions, shares = _taps(coordinate, size, mode, padding_mode, bool(align_corners))
        rows, positions = rows.unsqueeze(2), positions.unsqueeze(1)
        rows = lucid.where((rows >= 0) & (positions >= 0), rows * size + positions, -1).flatten(1)
        weights = (weights.unsqueeze(2) * shares.unsqueeze(1)).flatten(1)
    table = input.movedim(1, -1).flatten(0, -2).to(weights.dtype)
    sums = SumRows(count)(
        table, rows.flatten(), points.expand(rows.shape).flatten(), weights.flatten()
    )
    output = sums.reshape(batch, *grid.shape[1:-1], channels).movedim(-1, 1)
    return output.contiguous().to(input.dtype)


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

"""`torchvision.utils`: laying images out in a grid, and writing that to a file."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import lucid
from lucid import Tensor

__all__ = ["__version__", "make_grid", "save_image"]

__version__ = "0.28.0+lucid"


def make_grid(
    tensor: Tensor | Sequence[Tensor],
    nrow: int = 8,
    padding: int = 2,
    normalize: bool = False,
    value_range: tuple[float, float] | None = None,
    scale_each: bool = False,
    pad_value: float = 0.0,
) -> Tensor:
    """Tile (N, C, H, W) images, `nrow` to a row, into one (C, H, W). Grey becomes RGB."""
    images = (tensor if isinstance(tensor, Tensor) else lucid.stack(list(tensor))).detach()
    if not 2 <= images.ndim <= 4 or nrow < 1:
        raise ValueError(
            f"make_grid: expected shape (N, C, H, W) and nrow > 0, got {tuple(images.shape)} "
            f"and {nrow}"
        )
    images = images.reshape((1,) * (4 - images.ndim) + tuple(images.shape))
    if images.shape[1] == 1:
        images = images.repeat(1, 3, 1, 1)
    if normalize:
        groups = images.split(1) if scale_each else [images]
        images = lucid.cat([_to_unit_range(group, value_range) for group in groups])
    count, channels, height, width = images.shape
    if count == 1:
        return images[0]
    columns = min(nrow, count)
    rows = -(-count // columns)
    shape = (channels, rows * (height + padding) + padding, columns * (width + padding) + padding)
    grid = lucid.full(shape, pad_value, dtype=images.dtype, device=images.device)
    for index in range(count):
        top = padding + index // columns * (height + padding)
        left = padding + index % columns * (width + padding)
        grid[:, top : top + height, left : left + width] = images[index]
    return grid


def _to_unit_range(images: Tensor, bounds: tuple[float, float] | None) -> Tensor:
    low, high = bounds or (images.min().item(), images.max().item())
    scaled = (_widened(images).clamp(low, high) - low) / max(high - low, 1e-5)
    return scaled.to(images.dtype) if images.is_floating_point() else scaled


def _widened(images: Tensor) -> Tensor:
    """Sixteen bits cannot hold every step of 255 and a half."""
    return images.float() if images.dtype in (lucid.float16, lucid.bfloat16) else images


def save_image(
    tensor: Tensor | Sequence[Tensor], fp: Any, format: str | None = None, **kwargs: Any
) -> None:
    """Write images with values in [0, 1] as one picture. `kwargs` go to `make_grid`."""
    from lucid.transforms.functional import to_pil_image

    pixels = (_widened(make_grid(tensor, **kwargs)) * 255 + 0.5).clamp(0, 255).to(lucid.uint8)
    to_pil_image(pixels).save(fp, format=format)

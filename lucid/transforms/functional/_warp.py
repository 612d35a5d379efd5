"""Rotation and other affine maps. Coordinates are (x, y), from the image's top left corner."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

import lucid
from lucid import Tensor, nn
from lucid.transforms.functional._image import (
    Fill,
    Interpolation,
    InterpolationMode,
    as_float_batch,
    get_image_size,
    is_tensor,
    like,
    pillow,
    pillow_color,
    pillow_filter,
)

__all__ = ["affine", "rotate"]


def rotate(
    img: Any,
    angle: float,
    interpolation: Interpolation = InterpolationMode.NEAREST,
    expand: bool = False,
    center: Sequence[float] | None = None,
    fill: Fill = None,
) -> Any:
    """Rotate anticlockwise by `angle` degrees. With `expand`, grow so that nothing is cut off."""
    if not is_tensor("rotate", img):
        color = pillow_color(fill, img)
        return img.rotate(angle, pillow_filter(interpolation), expand, center, fillcolor=color)
    size = np.array(get_image_size(img))
    turn = _rotation(-angle)
    if not expand:
        pivot = size / 2 if center is None else np.array(center)
        return _warp(img, turn, pivot, pivot, size, interpolation, fill)
    reach = np.abs(turn) @ size / 2
    grown = np.ceil((size / 2 + reach).round(4)) - np.floor((size / 2 - reach).round(4))
    return _warp(img, turn, size / 2, grown / 2, grown.astype(int), interpolation, fill)


def affine(
    img: Any,
    angle: float,
    translate: Sequence[float],
    scale: float,
    shear: float | Sequence[float],
    interpolation: Interpolation = InterpolationMode.NEAREST,
    fill: Fill = None,
    center: Sequence[float] | None = None,
) -> Any:
    """Shear, scale and rotate (clockwise, in degrees) about `center`, then shift by pixels."""
    if scale <= 0 or len(translate) != 2:
        raise ValueError(f"affine: expected scale > 0 and two shifts, got {scale} and {translate}")
    along_x, along_y = [*shear, 0][:2] if isinstance(shear, Sequence) else (shear, 0)
    shear_x = np.array([[1, -math.tan(_radians(along_x))], [0, 1]])
    shear_y = np.array([[1, 0], [-math.tan(_radians(along_y)), 1]])
    size = np.array(get_image_size(img))
    pivot = size / 2 if center is None else np.array(center)
    matrix = scale * _rotation(angle) @ shear_y @ shear_x
    return _warp(img, matrix, pivot, pivot + translate, size, interpolation, fill)


def _radians(degrees: float) -> float:
    if isinstance(degrees, Tensor) and degrees._varies:
        raise TypeError("an angle is read as a plain number, so it can get no gradient; detach it")
    return math.radians(degrees)


def _rotation(degrees: float) -> np.ndarray:
    cos, sin = math.cos(_radians(degrees)), math.sin(_radians(degrees))
    return np.array([[cos, -sin], [sin, cos]])


def _warp(
    img: Any,
    matrix: np.ndarray,
    pivot: np.ndarray,
    new_pivot: np.ndarray,
    size: np.ndarray,
    interpolation: Interpolation,
    fill: Fill,
) -> Any:
    """Send each point p to `new_pivot + matrix @ (p - pivot)`, in an image of `size`."""
    inverse = np.linalg.inv(matrix)
    offset = pivot - inverse @ new_pivot
    if isinstance(img, Tensor):
        centres = np.stack(np.meshgrid(*(np.arange(side) + 0.5 for side in size)), axis=-1)
        return _sample(img, centres @ inverse.T + offset, interpolation, fill)
    return img.transform(
        tuple(size.tolist()),
        pillow().Transform.AFFINE,
        np.column_stack([inverse, offset]).ravel().tolist(),
        pillow_filter(interpolation),
        fillcolor=pillow_color(fill, img),
    )


def _sample(img: Tensor, points: np.ndarray, interpolation: Interpolation, fill: Fill) -> Tensor:
    batch = as_float_batch(img)
    grid = lucid.tensor(2 * points / get_image_size(img) - 1, dtype=batch.dtype, device=img.device)

    def sample(planes: Tensor) -> Tensor:
        mode = InterpolationMode(interpolation).value
        grids = grid.expand(len(planes), *grid.shape)
        return nn.functional.grid_sample(planes, grids, mode, align_corners=False)

    result = sample(batch)
    if fill is not None:
        coverage = sample(lucid.ones_like(batch[:1, :1]))
        color = lucid.tensor(fill, dtype=batch.dtype, device=img.device).reshape(-1, 1, 1)
        result = result + (1 - coverage) * color
    return like(img, result)

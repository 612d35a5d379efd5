"""Resizing, cropping, padding and flipping."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

import lucid
from lucid import Tensor, nn
from lucid.transforms.functional._image import (
    Fill,
    Interpolation,
    InterpolationMode,
    Size,
    as_float_batch,
    get_dimensions,
    is_tensor,
    like,
    pair,
    pillow,
    pillow_color,
    pillow_filter,
)

__all__ = ["center_crop", "crop", "hflip", "pad", "resize", "resized_crop", "vflip"]


def resize(
    img: Any,
    size: Size,
    interpolation: Interpolation = InterpolationMode.BILINEAR,
    max_size: int | None = None,
    antialias: bool | None = True,
) -> Any:
    """Resize to (height, width), or the shorter side to `size`, the longer within `max_size`."""
    on_tensor = is_tensor("resize", img)
    height, width = _resized_shape(get_dimensions(img)[1:], size, max_size)
    if not on_tensor:
        if antialias is False:
            raise ValueError("resize: Pillow always antialiases. Resize a tensor to turn it off.")
        return img.resize((width, height), pillow_filter(interpolation))
    mode = InterpolationMode(interpolation).value
    if mode in ("box", "hamming", "lanczos"):
        raise ValueError(f"resize: {mode} interpolation needs a Pillow image, not a tensor")
    smooth = bool(antialias) and mode in ("bilinear", "bicubic")
    batch = as_float_batch(img)
    return like(img, nn.functional.interpolate(batch, (height, width), mode=mode, antialias=smooth))


def _resized_shape(shape: list[int], size: Size, max_size: int | None) -> tuple[int, int]:
    wanted = pair("resize", "size", size)
    if isinstance(size, Sequence) and len(size) == 2:
        if max_size is not None:
            raise ValueError(f"resize: max_size needs size to be one number, got {size}")
        return wanted
    short, long = wanted[0], int(wanted[0] * max(shape) / min(shape))
    if max_size is not None and max_size <= short:
        raise ValueError(f"resize: max_size ({max_size}) must be more than size ({short})")
    if max_size is not None and long > max_size:
        short, long = max(1, int(max_size * short / long)), max_size
    return (long, short) if shape[0] >= shape[1] else (short, long)


def crop(img: Any, top: int, left: int, height: int, width: int) -> Any:
    """Cut out a window. Whatever lies outside the image is zero."""
    if not is_tensor("crop", img):
        return img.crop((left, top, left + width, top + height))
    outside = (-left, -top, left + width - img.shape[-1], top + height - img.shape[-2])
    if max(outside) > 0:
        img = pad(img, [max(side, 0) for side in outside])
    top, left = max(top, 0), max(left, 0)
    return img[..., top : top + height, left : left + width]


def center_crop(img: Any, output_size: Size) -> Any:
    """Cut out the middle, padding with zeros if the image is smaller."""
    wanted = pair("center_crop", "output_size", output_size)
    spare = [have - want for have, want in zip(get_dimensions(img)[1:], wanted, strict=True)]
    top, left = (round(extra / 2) if extra >= 0 else -(-extra // 2) for extra in spare)
    return crop(img, top, left, *wanted)


def resized_crop(
    img: Any,
    top: int,
    left: int,
    height: int,
    width: int,
    size: Size,
    interpolation: Interpolation = InterpolationMode.BILINEAR,
    antialias: bool | None = True,
) -> Any:
    """Cut out a window, and resize it."""
    return resize(crop(img, top, left, height, width), size, interpolation, antialias=antialias)


def pad(img: Any, padding: Size, fill: Fill = 0, padding_mode: str = "constant") -> Any:
    """Pad all sides, or (left and right, top and bottom), or (left, top, right, bottom)."""
    sides = list(padding) if isinstance(padding, Sequence) else [padding]
    if len(sides) not in (1, 2, 4):
        raise ValueError(f"pad: padding must be 1, 2 or 4 integers, got {padding}")
    if padding_mode not in ("constant", "edge", "reflect", "symmetric"):
        raise ValueError(
            f"pad: padding_mode must be constant, edge, reflect or symmetric, got {padding_mode!r}"
        )
    left, top, right, bottom = sides * (4 // len(sides))
    on_tensor = is_tensor("pad", img)
    _, height, width = get_dimensions(img)
    if padding_mode == "constant" and on_tensor:
        return _pad_tensor(img, (left, right, top, bottom), fill)
    if padding_mode == "constant":
        size = (left + width + right, top + height + bottom)
        padded = pillow().new(img.mode, size, pillow_color(fill, img))
        padded.paste(img, (left, top))
    else:
        rows = _padded_indices(height, top, bottom, padding_mode)[:, None]
        columns = _padded_indices(width, left, right, padding_mode)
        if on_tensor:
            return img[..., lucid.from_numpy(rows), lucid.from_numpy(columns)]
        padded = pillow().fromarray(np.asarray(img)[rows, columns])
        padded = pillow().frombytes(img.mode, padded.size, padded.tobytes())
    if img.mode == "P":
        padded.putpalette(img.getpalette())
    return padded


def _pad_tensor(img: Tensor, sides: tuple[int, ...], fill: Fill) -> Tensor:
    if not isinstance(fill, Sequence):
        return nn.functional.pad(img, sides, value=fill or 0)
    planes = zip(img.unbind(-3), fill, strict=True)
    return lucid.stack([_pad_tensor(plane, sides, value) for plane, value in planes], dim=-3)


def _padded_indices(size: int, before: int, after: int, mode: Any) -> np.ndarray:
    kept = np.arange(max(-before, 0), size - max(-after, 0))
    return np.pad(kept, (max(before, 0), max(after, 0)), mode)


def hflip(img: Any) -> Any:
    """Mirror left and right."""
    return img.flip(-1) if is_tensor("hflip", img) else pillow("ImageOps").mirror(img)


def vflip(img: Any) -> Any:
    """Mirror top and bottom."""
    return img.flip(-2) if is_tensor("vflip", img) else pillow("ImageOps").flip(img)

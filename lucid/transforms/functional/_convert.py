"""Conversions between images, arrays and tensors."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

import lucid
from lucid import Tensor
from lucid.transforms.functional._image import narrowed, pillow, widened

__all__ = ["convert_image_dtype", "normalize", "pil_to_tensor", "to_pil_image", "to_tensor"]


def to_tensor(pic: Any) -> Tensor:
    """Turn an image or an (H, W, C) array into a (C, H, W) tensor. Bytes are scaled to [0, 1]."""
    planes = _planes("to_tensor", pic)
    if getattr(pic, "mode", None) == "1":
        return lucid.from_numpy(planes.astype(lucid.get_default_dtype().numpy))
    if planes.dtype != np.uint8:
        return lucid.from_numpy(planes.copy())
    scaled = planes.astype(lucid.get_default_dtype().numpy, order="C")
    scaled /= 255
    return lucid.from_numpy(scaled)


def pil_to_tensor(pic: Any) -> Tensor:
    """Turn an image into a (C, H, W) tensor of the same values."""
    return lucid.from_numpy(_planes("pil_to_tensor", pic).copy())


def _planes(call: str, pic: Any) -> np.ndarray:
    if not (isinstance(pic, np.ndarray) or hasattr(pic, "getbands")):
        raise TypeError(f"{call}: expected a Pillow image or an array, got {type(pic).__name__}")
    pixels = np.asarray(pic)
    if pixels.dtype == bool:
        pixels = pixels.view(np.uint8) != 0  # Pillow's true is the byte 255
    elif not pixels.dtype.isnative:
        pixels = pixels.astype(pixels.dtype.newbyteorder("="))
    if pixels.ndim not in (2, 3):
        raise ValueError(f"{call}: expected shape (H, W) or (H, W, C), got {pixels.shape}")
    return pixels[None] if pixels.ndim == 2 else pixels.transpose(2, 0, 1)


def to_pil_image(pic: Tensor | np.ndarray, mode: str | None = None) -> Any:
    """Turn a (C, H, W) tensor or an (H, W, C) array into an image. Floats span [0, 1]."""
    if not isinstance(pic, Tensor | np.ndarray):
        raise TypeError(f"to_pil_image: expected a tensor or an array, got {type(pic).__name__}")
    pixels = np.asarray(pic)
    if isinstance(pic, Tensor) and pixels.ndim == 3:
        pixels = pixels.transpose(1, 2, 0)
    if pixels.ndim == 3 and pixels.shape[2] == 1:
        pixels = pixels[:, :, 0]
    if not (pixels.ndim == 2 or (pixels.ndim == 3 and pixels.shape[2] <= 4)):
        raise ValueError(
            "to_pil_image: expected a (C, H, W) tensor or an (H, W, C) array with at most "
            f"4 channels, got shape {tuple(pic.shape)}"
        )
    if pixels.dtype.kind not in "biu":
        pixels = pixels.astype(np.float32)
        pixels = pixels if mode == "F" else (pixels.clip(0, 1) * 255).astype(np.uint8)
    image = pillow().fromarray(pixels.copy())
    if mode in (None, image.mode):
        return image
    if pixels.dtype != np.uint8 or pillow().getmodebands(mode) != len(image.getbands()):
        raise ValueError(
            f"to_pil_image: mode {mode!r} does not fit {pixels.shape} of {pixels.dtype}"
        )
    return pillow().frombytes(mode, image.size, pixels.tobytes())


def convert_image_dtype(image: Tensor, dtype: lucid.dtype = lucid.float32) -> Tensor:
    """Change dtype and scale: floats span [0, 1], and integers run from 0 to their maximum."""
    if image.is_floating_point():
        if dtype.is_floating_point:
            return image.to(dtype)
        if dtype.itemsize >= max(image.dtype.itemsize, 4):
            raise RuntimeError(f"convert_image_dtype: {image.dtype} is too coarse for {dtype}")
        return narrowed(widened(image) * (lucid.iinfo(dtype).max + 0.999), dtype)
    old_top = lucid.iinfo(image.dtype).max
    if dtype.is_floating_point:
        return (image.to(lucid.promote_types(dtype, lucid.float32)) / old_top).to(dtype)
    old, new = old_top + 1, lucid.iinfo(dtype).max + 1
    return (image // (old // new)).to(dtype) if old > new else image.to(dtype) * (new // old)


def normalize(
    tensor: Tensor,
    mean: float | Sequence[float],
    std: float | Sequence[float],
    inplace: bool = False,
) -> Tensor:
    """Subtract each channel's `mean` from a (..., C, H, W) tensor, and divide by its `std`."""
    if not isinstance(tensor, Tensor) or not tensor.is_floating_point():
        kind = tensor.dtype if isinstance(tensor, Tensor) else type(tensor).__name__
        raise TypeError(f"normalize: expected a float tensor, got {kind}. Apply ToTensor first.")
    wide = widened(tensor)
    shift, scale = (np.array(v, wide.dtype.numpy).reshape(-1, 1, 1) for v in (mean, std))
    if tensor.ndim < 3 or not {len(shift), len(scale)} <= {1, tensor.shape[-3]}:
        raise ValueError(
            f"normalize: mean {mean} and std {std} do not fit the channels of a tensor of shape "
            f"{tuple(tensor.shape)}, which is read as (..., C, H, W)"
        )
    if not scale.all():
        raise ValueError(f"normalize: std must not be zero, got {std}")
    if wide.dtype != tensor.dtype:
        result = (wide - shift) / scale
        return tensor.copy_(result) if inplace else result.to(tensor.dtype)
    return tensor.sub_(shift).div_(scale) if inplace else (tensor - shift) / scale

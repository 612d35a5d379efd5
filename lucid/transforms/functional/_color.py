"""Changes of colour, blurring and erasing."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

import lucid
from lucid import Tensor, nn
from lucid.transforms.functional._convert import convert_image_dtype, pil_to_tensor, to_pil_image
from lucid.transforms.functional._image import (
    Size,
    as_float_batch,
    is_tensor,
    like,
    narrowed,
    pair,
    pillow,
    widened,
)

__all__ = [
    "adjust_brightness",
    "adjust_contrast",
    "adjust_hue",
    "adjust_saturation",
    "erase",
    "gaussian_blur",
    "rgb_to_grayscale",
]


def rgb_to_grayscale(img: Any, num_output_channels: int = 1) -> Any:
    """Turn an image grey, with one channel or three equal ones."""
    if num_output_channels not in (1, 3):
        raise ValueError(
            f"rgb_to_grayscale: expected 1 or 3 channels out, got {num_output_channels}"
        )
    if not is_tensor("rgb_to_grayscale", img):
        return img.convert("L").convert("L" if num_output_channels == 1 else "RGB")
    return lucid.cat([_grey(img).to(img.dtype)] * num_output_channels, dim=-3)


def _grey(img: Tensor) -> Tensor:
    """Return the luminance. That of 16-bit floats stays wide, so that it is rounded only once."""
    if not _is_rgb("rgb_to_grayscale", img):
        return img
    red, green, blue = widened(img).split(1, dim=-3)
    grey = 0.2989 * red + 0.587 * green + 0.114 * blue
    return grey if img.is_floating_point() else grey.to(img.dtype)


def adjust_brightness(img: Any, brightness_factor: float) -> Any:
    """Scale the distance from black."""
    if _needs_pillow("adjust_brightness", img, brightness_factor):
        return pillow("ImageEnhance").Brightness(img).enhance(brightness_factor)
    return _blend(img, 0, brightness_factor)


def adjust_contrast(img: Any, contrast_factor: float) -> Any:
    """Scale the distance from the image's mean grey."""
    if _needs_pillow("adjust_contrast", img, contrast_factor):
        return pillow("ImageEnhance").Contrast(img).enhance(contrast_factor)
    mean = widened(_grey(img)).mean(dim=(-3, -2, -1), keepdim=True)
    return _blend(img, mean, contrast_factor)


def adjust_saturation(img: Any, saturation_factor: float) -> Any:
    """Scale each pixel's distance from its own grey."""
    if _needs_pillow("adjust_saturation", img, saturation_factor):
        return pillow("ImageEnhance").Color(img).enhance(saturation_factor)
    return _blend(img, widened(_grey(img)), saturation_factor)


def adjust_hue(img: Any, hue_factor: float) -> Any:
    """Turn each pixel's hue by a fraction of the colour wheel, from -0.5 to 0.5."""
    if not -0.5 <= hue_factor <= 0.5:
        raise ValueError(f"adjust_hue: hue_factor must be from -0.5 to 0.5, got {hue_factor}")
    if is_tensor("adjust_hue", img):
        if not _is_rgb("adjust_hue", img):
            return img
        unit = widened(img) if img.is_floating_point() else convert_image_dtype(img)
        return convert_image_dtype(_turn_hue(unit, hue_factor), img.dtype)
    if len(img.getbands()) == 1:
        return img
    hue, *rest = img.convert("HSV").split()
    hue = hue.point([(level + int(hue_factor * 255)) % 256 for level in range(256)])
    return pillow().merge("HSV", (hue, *rest)).convert(img.mode)


def _turn_hue(img: Tensor, turns: float) -> Tensor:
    red, green, blue = img.split(1, dim=-3)
    value = img.amax(dim=-3, keepdim=True)
    chroma = value - img.amin(dim=-3, keepdim=True)
    safe = lucid.where(chroma > 0, chroma, 1)
    sixths = lucid.where(
        value == red,
        (green - blue) / safe,
        lucid.where(value == green, 2 + (blue - red) / safe, 4 + (red - green) / safe),
    )
    # Each channel is a trapezoid over the wheel, a third of a turn from the next.
    phase = (lucid.cat([sixths + 5, sixths + 3, sixths + 1], dim=-3) + 6 * turns) % 6
    return value - chroma * lucid.minimum(phase, 4 - phase).clamp(0, 1)


def gaussian_blur(img: Any, kernel_size: Size, sigma: float | Sequence[float] | None = None) -> Any:
    """Blur with a kernel of odd (width, height), mirroring the image at its edges."""
    if not is_tensor("gaussian_blur", img):
        return to_pil_image(gaussian_blur(pil_to_tensor(img), kernel_size, sigma), img.mode)
    sizes = pair("gaussian_blur", "kernel_size", kernel_size)
    sigmas = np.broadcast_to([0.15 * n + 0.35 for n in sizes] if sigma is None else sigma, 2)
    if not (sizes[0] % 2 and sizes[1] % 2 and sigmas.min() > 0):
        raise ValueError(f"gaussian_blur: expected odd sizes and sigma > 0, got {sizes}, {sigma}")
    across, down = (
        np.exp(-0.5 * ((np.arange(size) - size // 2) / deviation) ** 2)
        for size, deviation in zip(sizes, sigmas, strict=True)
    )
    planes = as_float_batch(img).reshape(-1, 1, *img.shape[-2:])
    weights = np.outer(down / down.sum(), across / across.sum())[None, None]
    kernel = lucid.tensor(weights, dtype=planes.dtype, device=img.device)
    margins = [sizes[0] // 2] * 2 + [sizes[1] // 2] * 2
    with lucid.autocast(img.device.type, enabled=False):
        return like(
            img, nn.functional.conv2d(nn.functional.pad(planes, margins, "reflect"), kernel)
        )


def erase(img: Tensor, i: int, j: int, h: int, w: int, v: Any, inplace: bool = False) -> Tensor:
    """Set the `h` by `w` rectangle at row `i` and column `j` to `v`."""
    img = img if inplace else img.clone()
    img[..., i : i + h, j : j + w] = v
    return img


def _needs_pillow(call: str, img: Any, factor: float) -> bool:
    if factor < 0:
        raise ValueError(f"{call}: the factor must not be negative, got {factor}")
    return not is_tensor(call, img)


def _is_rgb(call: str, img: Tensor) -> bool:
    if img.ndim < 3 or img.shape[-3] not in (1, 3):
        raise TypeError(f"{call}: expected shape (..., 1 or 3, H, W), got {tuple(img.shape)}")
    return img.shape[-3] == 3


def _blend(img: Tensor, origin: Tensor | float, factor: float) -> Tensor:
    top = 1 if img.is_floating_point() else lucid.iinfo(img.dtype).max
    return narrowed((factor * widened(img) + (1.0 - factor) * origin).clamp(0, top), img.dtype)

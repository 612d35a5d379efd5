"""Telling the two kinds of image apart, and the arguments that many functions share."""

from __future__ import annotations

import enum
import numbers
from collections.abc import Sequence
from typing import Any

import numpy as np

import lucid
from lucid import Tensor
from lucid._extras import require

Size = int | Sequence[int]
Fill = float | Sequence[float] | None

_PILLOW_FILTERS = ("nearest", "lanczos", "bilinear", "bicubic", "box", "hamming")


class InterpolationMode(enum.Enum):
    """How to resample. Pillow's constants are accepted too. The last three need Pillow images."""

    NEAREST = "nearest"
    NEAREST_EXACT = "nearest-exact"
    BILINEAR = "bilinear"
    BICUBIC = "bicubic"
    BOX = "box"
    HAMMING = "hamming"
    LANCZOS = "lanczos"

    @classmethod
    def _missing_(cls, value: object) -> InterpolationMode | None:
        is_pillows = isinstance(value, int) and 0 <= value < len(_PILLOW_FILTERS)
        return cls(_PILLOW_FILTERS[value]) if is_pillows else None  # type: ignore[call-overload]


Interpolation = InterpolationMode | int | str


def pillow(module: str = "Image") -> Any:
    return require(f"PIL.{module}", extra="vision")


def pillow_filter(interpolation: Interpolation) -> int:
    return _PILLOW_FILTERS.index(InterpolationMode(interpolation).value.removesuffix("-exact"))


def pillow_color(fill: Fill, img: Any) -> Any:
    bands = len(img.getbands())
    values = list(fill) if isinstance(fill, Sequence) else [fill or 0]
    if len(values) not in (1, bands):
        raise ValueError(f"fill has {len(values)} values, but the image has {bands} channels")
    color = tuple(value if img.mode == "F" else int(value) for value in values)
    return color[0] if bands == 1 else color * (bands // len(color))


def is_tensor(call: str, img: Any) -> bool:
    """Tell a tensor from a Pillow image, and refuse anything else."""
    if isinstance(img, Tensor):
        if img.ndim < 2:
            raise TypeError(f"{call}: expected shape (..., H, W), got {tuple(img.shape)}")
        return True
    if not hasattr(img, "getbands"):
        raise TypeError(
            f"{call}: expected a Pillow image or a tensor, got {type(img).__name__}. "
            "Convert an array with ToTensor or ToPILImage first."
        )
    return False


def get_dimensions(img: Any) -> list[int]:
    """Return [channels, height, width]."""
    if is_tensor("get_dimensions", img):
        return [1, *img.shape][-3:]
    return [len(img.getbands()), img.height, img.width]


def get_image_size(img: Any) -> list[int]:
    """Return [width, height]."""
    return get_dimensions(img)[:0:-1]


def pair(call: str, name: str, size: Size) -> tuple[int, int]:
    values = list(size) if isinstance(size, Sequence) else [size]
    if len(values) not in (1, 2) or not all(
        isinstance(value, numbers.Real) and value == int(value) and value > 0 for value in values
    ):
        raise ValueError(f"{call}: {name} must be one or two positive integers, got {size!r}")
    return int(values[0]), int(values[-1])


def widened(img: Tensor) -> Tensor:
    """Return the values in a dtype that is fit for arithmetic: float32 at least."""
    return img if img.dtype == lucid.float64 else img.float()


def narrowed(values: Tensor, dtype: lucid.dtype) -> Tensor:
    """Convert wide values to `dtype`. Integers stop at their limits, and do not wrap round."""
    if not dtype.is_floating_point and dtype != lucid.bool:
        limits = lucid.iinfo(dtype)
        top = values.dtype.numpy.type(limits.max)
        top = top if int(top) <= limits.max else np.nextafter(top, 0)
        values = values.clamp(float(limits.min), float(top))
    return values.to(dtype)


def as_float_batch(img: Tensor) -> Tensor:
    """View any image tensor as wide (N, C, H, W). `like` undoes it."""
    return widened(img).reshape(-1, *get_dimensions(img))


def like(img: Tensor, batch: Tensor) -> Tensor:
    batch = batch if img.is_floating_point() else batch.round()
    return narrowed(batch, img.dtype).reshape(*img.shape[:-2], *batch.shape[-2:])

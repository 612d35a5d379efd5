"""Transforms that change pixels where they are."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import lucid
from lucid import Tensor
from lucid.transforms import functional as F
from lucid.transforms._base import Range, Sometimes, Transform, as_range, stream

__all__ = ["ColorJitter", "GaussianBlur", "Grayscale", "RandomErasing", "RandomGrayscale"]


class Grayscale(Transform):
    """Turn an image grey, with one channel or three equal ones."""

    def __init__(self, num_output_channels: int = 1) -> None:
        super().__init__()
        self.num_output_channels = num_output_channels

    def forward(self, img: Any) -> Any:
        return F.rgb_to_grayscale(img, self.num_output_channels)


class RandomGrayscale(Sometimes):
    """Turn an image grey with probability `p`, keeping its number of channels."""

    def __init__(self, p: float = 0.1) -> None:
        super().__init__(p)

    def forward(self, img: Any) -> Any:
        return F.rgb_to_grayscale(img, F.get_dimensions(img)[0]) if self._happens() else img


class ColorJitter(Transform):
    """Change brightness, contrast, saturation and hue by random amounts, in a random order.

    Each argument is a range of factors, or its distance from 1 (for hue, from 0).
    """

    def __init__(
        self, brightness: Range = 0, contrast: Range = 0, saturation: Range = 0, hue: Range = 0
    ) -> None:
        super().__init__()
        self.brightness = _factors("brightness", brightness)
        self.contrast = _factors("contrast", contrast)
        self.saturation = _factors("saturation", saturation)
        low, high = as_range("ColorJitter", "hue", hue)
        if low < -0.5 or high > 0.5:
            raise ValueError(f"ColorJitter: hue must lie between -0.5 and 0.5, got {hue}")
        self.hue = (low, high) if low or high else None

    def forward(self, img: Any) -> Any:
        changes = [
            (F.adjust_brightness, self.brightness),
            (F.adjust_contrast, self.contrast),
            (F.adjust_saturation, self.saturation),
            (F.adjust_hue, self.hue),
        ]
        for index in stream().permutation(len(changes)).tolist():
            adjust, bounds = changes[index]
            if bounds is not None:
                img = adjust(img, stream().uniform(*bounds))
        return img


def _factors(name: str, value: Range) -> tuple[float, float] | None:
    low, high = as_range("ColorJitter", name, value, center=1)
    return None if low == high == 1 else (max(low, 0), high)


class GaussianBlur(Transform):
    """Blur with a standard deviation drawn from the range `sigma`."""

    def __init__(self, kernel_size: int | Sequence[int], sigma: Range = (0.1, 2.0)) -> None:
        super().__init__()
        self.kernel_size = kernel_size
        bounds = sigma if isinstance(sigma, Sequence) else (sigma, sigma)
        self.sigma = as_range("GaussianBlur", "sigma", bounds)

    def forward(self, img: Any) -> Any:
        return F.gaussian_blur(img, self.kernel_size, stream().uniform(*self.sigma))


class RandomErasing(Sometimes):
    """Fill a random rectangle of a tensor with `value`, or with noise if that is "random"."""

    def __init__(
        self,
        p: float = 0.5,
        scale: Sequence[float] = (0.02, 0.33),
        ratio: Sequence[float] = (0.3, 3.3),
        value: float | Sequence[float] | str = 0,
        inplace: bool = False,
    ) -> None:
        super().__init__(p)
        if isinstance(value, str) and value != "random":
            raise ValueError(f"RandomErasing: value must be numbers or 'random', got {value!r}")
        self.scale = as_range("RandomErasing", "scale", scale)
        self.ratio = as_range("RandomErasing", "ratio", ratio)
        self.value, self.inplace = value, inplace

    def forward(self, img: Tensor) -> Tensor:
        if not isinstance(img, Tensor):
            raise TypeError("RandomErasing: expected a tensor. Put it after ToTensor.")
        channels, height, width = F.get_dimensions(img)
        for _ in range(10 if self._happens() else 0):
            area = height * width * stream().uniform(*self.scale)
            ratio = math.exp(stream().uniform(math.log(self.ratio[0]), math.log(self.ratio[1])))
            h, w = round(math.sqrt(area * ratio)), round(math.sqrt(area / ratio))
            if h < height and w < width:
                top, left = stream().integers([height - h + 1, width - w + 1]).tolist()
                if isinstance(self.value, str):
                    patch = lucid.randn(channels, h, w)
                else:
                    patch = lucid.tensor(self.value).reshape(-1, 1, 1)
                return F.erase(img, top, left, h, w, patch.to(img.device), self.inplace)
        return img

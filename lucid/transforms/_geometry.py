"""Transforms that move pixels."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

from lucid.transforms import functional as F
from lucid.transforms._base import Range, Sometimes, Transform, as_range, stream
from lucid.transforms.functional._image import Fill, Interpolation, InterpolationMode, Size, pair

__all__ = [
    "CenterCrop",
    "Pad",
    "RandomAffine",
    "RandomCrop",
    "RandomHorizontalFlip",
    "RandomResizedCrop",
    "RandomRotation",
    "RandomVerticalFlip",
    "Resize",
]


class Resize(Transform):
    """Resize to (height, width), or so that the shorter side is `size`."""

    def __init__(
        self,
        size: Size,
        interpolation: Interpolation = InterpolationMode.BILINEAR,
        max_size: int | None = None,
        antialias: bool | None = True,
    ) -> None:
        super().__init__()
        pair("Resize", "size", size)
        self.size, self.interpolation = size, InterpolationMode(interpolation)
        self.max_size, self.antialias = max_size, antialias

    def forward(self, img: Any) -> Any:
        return F.resize(img, self.size, self.interpolation, self.max_size, self.antialias)


class CenterCrop(Transform):
    """Cut out the middle, padding with zeros if the image is smaller."""

    def __init__(self, size: Size) -> None:
        super().__init__()
        self.size = pair("CenterCrop", "size", size)

    def forward(self, img: Any) -> Any:
        return F.center_crop(img, self.size)


class Pad(Transform):
    """Pad all sides, or (left and right, top and bottom), or (left, top, right, bottom)."""

    def __init__(self, padding: Size, fill: Fill = 0, padding_mode: str = "constant") -> None:
        super().__init__()
        self.padding, self.fill, self.padding_mode = padding, fill, padding_mode

    def forward(self, img: Any) -> Any:
        return F.pad(img, self.padding, self.fill, self.padding_mode)


class RandomCrop(Transform):
    """Pad if asked to, then cut out a window at a random place."""

    def __init__(
        self,
        size: Size,
        padding: Size | None = None,
        pad_if_needed: bool = False,
        fill: Fill = 0,
        padding_mode: str = "constant",
    ) -> None:
        super().__init__()
        self.size = pair("RandomCrop", "size", size)
        self.padding, self.pad_if_needed = padding, pad_if_needed
        self.fill, self.padding_mode = fill, padding_mode

    @staticmethod
    def get_params(img: Any, output_size: Sequence[int]) -> tuple[int, int, int, int]:
        """Draw a window: (top, left, height, width)."""
        _, height, width = F.get_dimensions(img)
        h, w = output_size
        if h > height or w > width:
            raise ValueError(
                f"RandomCrop: cannot cut {(h, w)} from an image of {(height, width)}. "
                "Resize it first, or pass pad_if_needed=True."
            )
        return int(stream().integers(height - h + 1)), int(stream().integers(width - w + 1)), h, w

    def forward(self, img: Any) -> Any:
        if self.padding is not None:
            img = F.pad(img, self.padding, self.fill, self.padding_mode)
        if self.pad_if_needed:
            _, height, width = F.get_dimensions(img)
            lacking = (max(self.size[1] - width, 0), max(self.size[0] - height, 0))
            img = F.pad(img, lacking, self.fill, self.padding_mode)
        return F.crop(img, *self.get_params(img, self.size))


class RandomResizedCrop(Transform):
    """Cut out a window of random area (`scale`) and shape (`ratio`), and resize it to `size`."""

    def __init__(
        self,
        size: Size,
        scale: Sequence[float] = (0.08, 1.0),
        ratio: Sequence[float] = (3 / 4, 4 / 3),
        interpolation: Interpolation = InterpolationMode.BILINEAR,
        antialias: bool | None = True,
    ) -> None:
        super().__init__()
        self.size = pair("RandomResizedCrop", "size", size)
        self.scale = as_range("RandomResizedCrop", "scale", scale)
        self.ratio = as_range("RandomResizedCrop", "ratio", ratio)
        self.interpolation, self.antialias = InterpolationMode(interpolation), antialias

    @staticmethod
    def get_params(
        img: Any, scale: Sequence[float], ratio: Sequence[float]
    ) -> tuple[int, int, int, int]:
        """Draw a window: (top, left, height, width). If ten do not fit, take the middle."""
        _, height, width = F.get_dimensions(img)
        for _ in range(10):
            area = height * width * stream().uniform(scale[0], scale[1])
            shape = math.exp(stream().uniform(math.log(ratio[0]), math.log(ratio[1])))
            h, w = round(math.sqrt(area / shape)), round(math.sqrt(area * shape))
            if 0 < h <= height and 0 < w <= width:
                return RandomCrop.get_params(img, (h, w))
        h = max(1, min(height, round(width / ratio[0])))
        w = max(1, min(width, round(height * ratio[1])))
        return (height - h) // 2, (width - w) // 2, h, w

    def forward(self, img: Any) -> Any:
        window = self.get_params(img, self.scale, self.ratio)
        return F.resized_crop(img, *window, self.size, self.interpolation, self.antialias)


class RandomHorizontalFlip(Sometimes):
    """Mirror left and right with probability `p`."""

    def forward(self, img: Any) -> Any:
        return F.hflip(img) if self._happens() else img


class RandomVerticalFlip(Sometimes):
    """Mirror top and bottom with probability `p`."""

    def forward(self, img: Any) -> Any:
        return F.vflip(img) if self._happens() else img


class RandomRotation(Transform):
    """Rotate by an angle drawn from `degrees`, or from (-degrees, degrees)."""

    def __init__(
        self,
        degrees: Range,
        interpolation: Interpolation = InterpolationMode.NEAREST,
        expand: bool = False,
        center: Sequence[float] | None = None,
        fill: Fill = 0,
    ) -> None:
        super().__init__()
        self.degrees = as_range("RandomRotation", "degrees", degrees)
        self.interpolation = InterpolationMode(interpolation)
        self.expand, self.center, self.fill = expand, center, fill

    def forward(self, img: Any) -> Any:
        angle = stream().uniform(*self.degrees)
        return F.rotate(img, angle, self.interpolation, self.expand, self.center, self.fill)


class RandomAffine(Transform):
    """Rotate, shift (by fractions of width and height), scale and shear by random amounts."""

    def __init__(
        self,
        degrees: Range,
        translate: Sequence[float] | None = None,
        scale: Sequence[float] | None = None,
        shear: Range | None = None,
        interpolation: Interpolation = InterpolationMode.NEAREST,
        fill: Fill = 0,
        center: Sequence[float] | None = None,
    ) -> None:
        super().__init__()
        call = "RandomAffine"
        if translate is not None and not (
            len(translate) == 2 and all(0 <= t <= 1 for t in translate)
        ):
            raise ValueError(f"{call}: translate must be two fractions, got {translate}")
        self.degrees = as_range(call, "degrees", degrees)
        self.translate = translate or (0, 0)
        self.scale = as_range(call, "scale", scale or (1, 1))
        if isinstance(shear, Sequence) and len(shear) == 4:
            self.shear = as_range(call, "shear", shear[:2]) + as_range(call, "shear", shear[2:])
        else:
            self.shear = (*as_range(call, "shear", shear or 0), 0, 0)
        self.interpolation, self.fill, self.center = InterpolationMode(interpolation), fill, center

    def forward(self, img: Any) -> Any:
        _, height, width = F.get_dimensions(img)
        draw = stream().uniform
        angle, scale = draw(*self.degrees), draw(*self.scale)
        limits = (self.translate[0] * width, self.translate[1] * height)
        shift = [round(draw(-limit, limit)) for limit in limits]
        shear = [draw(*self.shear[:2]), draw(*self.shear[2:])]
        return F.affine(img, angle, shift, scale, shear, self.interpolation, self.fill, self.center)

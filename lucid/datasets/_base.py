"""What the image data sets have in common."""

from __future__ import annotations

import os
from collections.abc import Callable
from typing import Any

import numpy as np

import lucid
from lucid import transforms
from lucid._extras import require
from lucid.data import Dataset

Transform = Callable[[Any], Any] | None
Folder = str | os.PathLike[str]


class VisionDataset(Dataset[tuple[Any, Any]]):
    """Pairs of an image and a target, each passed through its transform."""

    def __init__(
        self,
        root: Folder | None = None,
        *,
        transform: Transform = None,
        target_transform: Transform = None,
    ) -> None:
        self.root = "" if root is None else os.path.expanduser(root)
        self.transform = transform
        self.target_transform = target_transform

    def __len__(self) -> int:
        raise NotImplementedError(f"{type(self).__name__} must define __len__")

    def __repr__(self) -> str:
        return f"{type(self).__name__}({len(self)} samples, root={self.root!r})"

    def _transformed(self, image: Any, target: Any) -> tuple[Any, Any]:
        return (
            image if self.transform is None else self.transform(image),
            target if self.target_transform is None else self.target_transform(target),
        )


class InMemoryImages(VisionDataset):
    """Images held in `data` as (N, H, W) or (N, H, W, C) bytes, with labels in `targets`."""

    data: Any
    targets: Any
    classes: list[str]

    @property
    def class_to_idx(self) -> dict[str, int]:
        return {name: index for index, name in enumerate(self.classes)}

    def __len__(self) -> int:
        return len(self.data)

    def __getitem__(self, index: int) -> tuple[Any, Any]:
        pixels = np.asarray(self.data)[int(index)]
        if not self._only_rescales():
            pixels = require("PIL.Image", extra="vision").fromarray(pixels)
        return self._transformed(pixels, int(self.targets[index]))

    def __getbatch__(self, indices: np.ndarray) -> Any:
        """Apply `ToTensor` and `Normalize`, which treat all images alike, to a batch at once."""
        if not self._only_rescales() or self.target_transform is not None:
            return NotImplemented
        pixels = np.asarray(self.data)[indices]
        pixels = pixels[:, None] if pixels.ndim == 3 else pixels.transpose(0, 3, 1, 2)
        images = lucid.from_numpy(pixels).to(lucid.get_default_dtype()) / 255
        for normalize in _steps(self.transform)[1:]:
            images = normalize(images)
        if isinstance(self.targets, list):
            labels = np.array([int(self.targets[index]) for index in indices.tolist()], np.int64)
        else:
            labels = np.asarray(self.targets)[indices].astype(np.int64)
        return [images, lucid.from_numpy(labels)]

    def _only_rescales(self) -> bool:
        kinds = [type(step) for step in _steps(self.transform)]
        return kinds == [transforms.ToTensor] + [transforms.Normalize] * (
            len(kinds) - 1
        ) and getattr(self.data, "dtype", None) in (lucid.uint8, np.dtype(np.uint8))


class FakeData(VisionDataset):
    """Random images with random labels. Sample `i` is always the same."""

    def __init__(
        self,
        size: int = 1000,
        image_size: tuple[int, int, int] = (3, 224, 224),
        num_classes: int = 10,
        transform: Transform = None,
        target_transform: Transform = None,
        random_offset: int = 0,
    ) -> None:
        super().__init__(transform=transform, target_transform=target_transform)
        self.size = size
        self.image_size = image_size
        self.num_classes = num_classes
        self.random_offset = random_offset

    def __len__(self) -> int:
        return self.size

    def __getitem__(self, index: int) -> tuple[Any, Any]:
        if not -self.size <= index < self.size:
            raise IndexError(f"FakeData: index {index} is out of range for {self.size} samples")
        stream = np.random.default_rng(int(index) % self.size + self.random_offset)
        pixels = lucid.from_numpy(stream.integers(256, size=self.image_size, dtype=np.uint8))
        image = transforms.functional.to_pil_image(pixels)
        return self._transformed(image, int(stream.integers(self.num_classes)))


def _steps(transform: Any) -> list[Any]:
    return list(transform.transforms) if type(transform) is transforms.Compose else [transform]

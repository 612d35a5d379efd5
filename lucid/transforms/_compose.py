"""Transforms that apply other transforms."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from lucid.transforms._base import Sometimes, Transform, stream

__all__ = ["Compose", "Lambda", "RandomApply", "RandomChoice", "RandomOrder"]

Steps = Sequence[Callable[[Any], Any]]


class Compose(Transform):
    """Apply transforms one after another.

    >>> from lucid.transforms import Compose, Normalize, ToTensor
    >>> Compose([ToTensor(), Normalize([0.5], [0.5])])(np.array([[0, 255]], np.uint8)).tolist()
    [[[-1.0, 1.0]]]
    """

    def __init__(self, transforms: Steps) -> None:
        super().__init__()
        self.transforms = _checked("Compose", transforms)

    def forward(self, img: Any) -> Any:
        for transform in self.transforms:
            img = transform(img)
        return img


class Lambda(Transform):
    """Apply a function."""

    def __init__(self, lambd: Callable[[Any], Any]) -> None:
        super().__init__()
        (self.lambd,) = _checked("Lambda", [lambd])

    def forward(self, img: Any) -> Any:
        return self.lambd(img)


class RandomApply(Sometimes):
    """Apply all of the transforms with probability `p`, and otherwise none."""

    def __init__(self, transforms: Steps, p: float = 0.5) -> None:
        super().__init__(p)
        self.transforms = _checked("RandomApply", transforms)

    def forward(self, img: Any) -> Any:
        for transform in self.transforms if self._happens() else ():
            img = transform(img)
        return img


class RandomChoice(Transform):
    """Apply one of the transforms, chosen with the weights `p`."""

    def __init__(self, transforms: Steps, p: Sequence[float] | None = None) -> None:
        super().__init__()
        self.transforms = _checked("RandomChoice", transforms)
        if p is not None and len(p) != len(transforms):
            raise ValueError(f"RandomChoice: {len(p)} weights for {len(transforms)} transforms")
        self.p = p

    def forward(self, img: Any) -> Any:
        chances = None if self.p is None else np.divide(self.p, sum(self.p))
        return self.transforms[stream().choice(len(self.transforms), p=chances)](img)


class RandomOrder(Compose):
    """Apply all of the transforms, in a random order."""

    def forward(self, img: Any) -> Any:
        for index in stream().permutation(len(self.transforms)).tolist():
            img = self.transforms[index](img)
        return img


def _checked(call: str, transforms: Steps) -> Steps:
    for transform in transforms:
        if isinstance(transform, type) and issubclass(transform, Transform):
            raise TypeError(f"{call}: got the class {transform.__name__}. Add () to make one.")
        if not callable(transform):
            raise TypeError(f"{call}: {transform!r} is not callable")
    return transforms

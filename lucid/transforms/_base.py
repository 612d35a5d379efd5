"""The base class of the transforms, and the random numbers that they draw."""

from __future__ import annotations

import numbers
from collections.abc import Sequence

import numpy as np

import lucid
from lucid import nn

Range = float | Sequence[float]


class Transform(nn.Module):
    """A module that prints its options."""

    def extra_repr(self) -> str:
        options = vars(self).items()
        return ", ".join(f"{k}={v!r}" for k, v in options if k[0] != "_" and k != "training")


class Sometimes(Transform):
    """A transform that acts with probability `p`."""

    def __init__(self, p: float = 0.5) -> None:
        super().__init__()
        if not 0 <= p <= 1:
            raise ValueError(f"{type(self).__name__}: p must be between 0 and 1, got {p}")
        self.p = p

    def _happens(self) -> bool:
        return stream().random() < self.p


def stream() -> np.random.Generator:
    """Return the stream that `lucid.manual_seed` seeds."""
    return lucid.default_generator.numpy


def as_range(call: str, name: str, value: Range, center: float = 0) -> tuple[float, float]:
    """Accept (low, high), or one number that is the distance of each from `center`."""
    if isinstance(value, numbers.Real):
        bounds = (center - float(value), center + float(value))
    else:
        bounds = tuple(value)  # type: ignore[arg-type, assignment]
    if len(bounds) != 2 or not bounds[0] <= bounds[1]:
        raise ValueError(f"{call}: {name} must be (low, high) or a number from 0 up, got {value}")
    return bounds

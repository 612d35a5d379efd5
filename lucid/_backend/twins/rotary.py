"""Rotary positions."""

import numpy as np

from lucid._backend.twins.cast import narrow_to_bits, widen_each
from lucid._backend.twins.dispatch import accelerated


@accelerated
def rotate(x: np.ndarray, cos: np.ndarray, sin: np.ndarray) -> np.ndarray:
    """Return `x * cos + swapped * sin`, for shapes (..., T, E), (T, E) and (T, E).

    `swapped` is `x` with the two halves of each row exchanged.
    """
    return x * cos + np.roll(x, x.shape[-1] // 2, -1) * sin


@accelerated
def rotate_halves(x: np.ndarray, cos: np.ndarray, sin: np.ndarray, bfloat: bool) -> np.ndarray:
    return narrow_to_bits(rotate(*widen_each(bfloat, x, cos, sin)), bfloat)

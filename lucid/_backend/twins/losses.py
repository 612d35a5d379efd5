"""Losses that compare two arrays element by element."""

import numpy as np

from lucid._backend import numpy_xp
from lucid._backend.twins.dispatch import accelerated
from lucid._backend.types import Array, Namespace


def bounded_logs(xp: Namespace, x: Array) -> tuple[Array, Array]:
    """Return the logarithms of `x` and `1 - x`. They stop at -100."""
    return xp.maximum(xp.log(x), -100), xp.maximum(xp.log1p(-x), -100)


def log_loss(xp: Namespace, x: Array, y: Array) -> Array:
    log_yes, log_no = bounded_logs(xp, x)
    return (y - 1) * log_no - y * log_yes


@accelerated
def binary_log_loss(x: np.ndarray, y: np.ndarray) -> np.ndarray:
    return np.asarray(log_loss(numpy_xp, x, y))


@accelerated
def require_within(x: np.ndarray, low: float, high: float) -> None:
    """Raise `ValueError` if a value is outside [low, high]. NaN is not."""
    if ((x < low) | (x > high)).any():
        raise ValueError("require_within: a value is out of range")

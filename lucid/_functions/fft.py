"""Window functions, and the short-time transforms that use them.

Each window takes `dtype`, `device` and `requires_grad`. A periodic window is the symmetric one
that is a sample longer, without its last sample.
"""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from lucid._backend import dtypes
from lucid._backend.devices import DeviceLike
from lucid._backend.dtypes import DType
from lucid._functions._wrappers import function
from lucid._tensor import Tensor
from lucid._tensor.arguments import sizes
from lucid._tensor.construction import placed
from lucid._tensor.untracking import as_number, refuse_tracked

__all__ = [
    "bartlett_window", "blackman_window", "hamming_window", "hann_window", "istft", "kaiser_window",
    "stft",
]  # fmt: skip


#: The height of a window at positions from -1 to 1.
Curve = Callable[[np.ndarray], np.ndarray]

BLACKMAN = (0.42, 0.5, 0.08)

stft = function(Tensor.stft)
istft = function(Tensor.istft)


def sampled(
    name: str,
    values: np.ndarray,
    *,
    dtype: DType | None = None,
    device: DeviceLike | None = None,
    requires_grad: bool = False,
) -> Tensor:
    """Round float64 values into a new tensor."""
    dtype = dtypes.get_default_dtype() if dtype is None else dtypes.as_dtype(dtype)
    if not dtypes.is_inexact(dtype):
        raise RuntimeError(f"{name}: expected a floating-point dtype, got {dtype}")
    return placed(values, dtype, device).requires_grad_(requires_grad)


def window(name: str, curve: Curve, length: int, periodic: bool, **options: Any) -> Tensor:
    (count,) = sizes((length,), name)
    if count <= 1:
        return sampled(name, np.ones(count), **options)
    values = curve(np.linspace(-1, 1, count + bool(periodic))[:count])
    refuse_tracked(values, name)
    return sampled(name, values, **options)


def cosines(weights: Sequence[float]) -> Curve:
    numbers = np.array([as_number(weight, "window") for weight in weights])
    return lambda at: np.cos(np.pi * np.outer(at, range(len(numbers)))) @ numbers


def triangle(at: np.ndarray) -> np.ndarray:
    return 1 - abs(at)


def bessel(beta: float) -> Curve:
    return lambda at: np.i0(beta * np.sqrt(1 - at * at)) / np.i0(beta)


def hann_window(window_length: int, periodic: bool = True, **options: Any) -> Tensor:
    """Return the Hann window: one period of a raised cosine.

    >>> lucid.hann_window(4).tolist()
    [0.0, 0.5, 1.0, 0.5]
    """
    return window("hann_window", cosines((0.5, 0.5)), window_length, periodic, **options)


def hamming_window(
    window_length: int,
    periodic: bool = True,
    alpha: float = 0.54,
    beta: float = 0.46,
    **options: Any,
) -> Tensor:
    """Return the Hamming window: one period of `alpha - beta * cos`."""
    return window("hamming_window", cosines((alpha, beta)), window_length, periodic, **options)


def blackman_window(window_length: int, periodic: bool = True, **options: Any) -> Tensor:
    """Return the Blackman window: a sum of three cosines."""
    return window("blackman_window", cosines(BLACKMAN), window_length, periodic, **options)


def bartlett_window(window_length: int, periodic: bool = True, **options: Any) -> Tensor:
    """Return the Bartlett window: a triangle."""
    return window("bartlett_window", triangle, window_length, periodic, **options)


def kaiser_window(
    window_length: int, periodic: bool = True, beta: float = 12.0, **options: Any
) -> Tensor:
    """Return the Kaiser window, which narrows as `beta` grows."""
    return window("kaiser_window", bessel(beta), window_length, periodic, **options)

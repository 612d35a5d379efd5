"""Drawing random tensors. One host stream serves both devices, so a seed gives one result."""

from typing import Any

import numpy as np

from lucid._backend import dtypes
from lucid._backend.devices import GPU, DeviceLike, as_device
from lucid._backend.dtypes import DType
from lucid._backend.generator import Generator, default_generator
from lucid._backend.gpu import to_device
from lucid._backend.types import Shape
from lucid._tensor.base import Tensor, wrap


def stream(generator: Generator | None) -> "np.random.Generator":
    return (generator or default_generator).numpy


def placed(values: Any, dtype: DType, device: DeviceLike | None) -> Tensor:
    """Make a tensor of fresh NumPy values."""
    host = np.asarray(values).astype(dtype.numpy, copy=False)
    return wrap(to_device(host) if as_device(device) is GPU else host)


def _draw(name: str, draw: Any, shape: Shape, dtype: DType) -> np.ndarray:
    if not dtypes.is_inexact(dtype):
        raise RuntimeError(f"{name}: expected a floating-point dtype, got {dtype}")
    real = np.float64 if dtype.to_real() is dtypes.float64 else np.float32
    return (
        draw((*shape, 2), real).view(dtype.numpy)[..., 0] if dtype.is_complex else draw(shape, real)
    )


def uniform(
    name: str, shape: Shape, dtype: DType, device: DeviceLike | None, generator: Generator | None
) -> Tensor:
    values = _draw(name, stream(generator).random, shape, dtype)
    if dtype in dtypes.HALVES:  # round down, so that none becomes 1
        steps = 2 / dtypes.finfo(dtype).eps
        values = np.floor(values * steps) / steps
    return placed(values, dtype, device)


def normal(
    name: str, shape: Shape, dtype: DType, device: DeviceLike | None, generator: Generator | None
) -> Tensor:
    values = _draw(name, stream(generator).standard_normal, shape, dtype)
    return placed(values * 0.5**0.5 if dtype.is_complex else values, dtype, device)


def bernoulli(name: str, like: Tensor, p: float | Tensor, generator: Generator | None) -> Tensor:
    """Return a bool tensor in which each element is true with probability `p`."""
    chances = np.asarray(p)
    if not ((chances >= 0) & (chances <= 1)).all():
        raise RuntimeError(f"{name}: probabilities must be between 0 and 1, got {p}")
    return placed(stream(generator).random(like.shape) < chances, dtypes.bool, like.device)

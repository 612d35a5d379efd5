"""Drawing random tensors. One host stream serves both devices, so a seed gives one result."""

from typing import Any

import numpy as np

from lucid._backend import dtypes
from lucid._backend.devices import GPU, DeviceLike, as_device
from lucid._backend.dtypes import DType
from lucid._backend.generator import Generator, default_generator
from lucid._backend.gpu import to_device
from lucid._backend.types import Shape
from lucid._graph.modes import kernel_context
from lucid._tensor.arguments import fits, integer
from lucid._tensor.base import Tensor, wrap


def stream(generator: Generator | None) -> "np.random.Generator":
    return (generator or default_generator).numpy


def placed(values: Any, dtype: DType, device: DeviceLike | None) -> Tensor:
    """Make a tensor of fresh NumPy values."""
    host = kernel_context().run(np.asarray(values).astype, dtype.numpy, copy=False)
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
    chances = np.asarray(p._host() if isinstance(p, Tensor) else p, np.float64)
    if not ((chances >= 0) & (chances <= 1)).all():
        raise RuntimeError(f"{name}: probabilities must be between 0 and 1, got {p}")
    if not fits(chances.shape, like.shape):
        raise RuntimeError(f"{name}: p has shape {chances.shape}, but the tensor {like.shape}")
    return placed(stream(generator).random(like.shape) < chances, dtypes.bool, like.device)


def whole_range(dtype: DType) -> tuple[int, int]:
    """Return the limits between which a dtype holds every integer."""
    if dtypes.is_inexact(dtype):
        reach = round(2 / dtypes.finfo(dtype).eps)
        return -reach, reach
    return (0, 1) if dtype is dtypes.bool else (dtypes.iinfo(dtype).min, dtypes.iinfo(dtype).max)


def whole(
    name: str, low: int, high: int, shape: Shape, dtype: DType, generator: Generator | None
) -> np.ndarray:
    """Draw integers evenly from `[low, high)`, all of which `dtype` must hold."""
    low, high, (least, greatest) = int(low), int(high), whole_range(dtype)
    if low >= high:
        raise RuntimeError(f"{name}: low must be less than high, got {low} and {high}")
    if low < least or high - 1 > greatest:
        raise RuntimeError(f"{name}: {dtype} does not hold every integer from {low} to {high - 1}")
    return stream(generator).integers(low, high, shape, np.uint64 if high > 2**63 else np.int64)


def choose(x: Tensor, count: int, replace: bool, generator: Generator | None) -> np.ndarray:
    """Draw `count` indices from each row of weights, for `multinomial`."""
    if x.ndim not in (1, 2) or not x.shape[-1] or not x.is_floating_point():
        raise RuntimeError(
            "multinomial: expected a floating-point vector or matrix of weights, got "
            f"{x.dtype} of shape {x.shape}"
        )
    weights = x._host().astype(np.float64).reshape(-1, x.shape[-1])
    peaks = weights.max(1, keepdims=True)
    if not (weights.min(initial=0) >= 0 and ((peaks > 0) & np.isfinite(peaks)).all()):
        raise RuntimeError(
            "multinomial: the weights must be finite and not negative, and not all zero in a row"
        )
    if integer(count, "multinomial") < 1 or (not replace and count > x.shape[-1]):
        raise RuntimeError(
            f"multinomial: cannot draw {count} of {x.shape[-1]} with replacement={replace}"
        )
    weights /= peaks
    if replace or count == 1:
        totals = weights.cumsum(1)
        marks = (1 - stream(generator).random((len(weights), count))) * totals[:, -1:]
        if count == 1:
            drawn = (totals < marks).sum(1)
        else:
            drawn = np.array([*map(np.searchsorted, totals, marks)])
    else:  # the first to arrive, where each one's waiting time is exponential at its own rate
        with np.errstate(all="ignore"):
            arrivals = np.log(stream(generator).exponential(size=weights.shape)) - np.log(weights)
        drawn = np.argsort(arrivals)[:, :count].copy()
    return drawn.reshape(*x.shape[:-1], count)

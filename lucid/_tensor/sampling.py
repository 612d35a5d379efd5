"""Drawing random tensors. One host stream serves both devices, so a seed gives one result."""

import functools
import math
import threading
from collections.abc import Callable
from typing import Any

import numpy as np

from lucid._backend import dtypes, numpy_xp
from lucid._backend.devices import CPU, META, DeviceLike, as_device
from lucid._backend.dtypes import DType
from lucid._backend.kinds import NUMPY
from lucid._backend.twins.normals import standard_normal
from lucid._backend.types import Shape
from lucid._backend.wrapped import batch_levels
from lucid._graph.modes import state
from lucid._ops.creation import Draw
from lucid._tensor import levels
from lucid._tensor.arguments import fits, integer
from lucid._tensor.base import Tensor
from lucid._tensor.construction import constant, copied
from lucid._tensor.generator import Generator, default_generator
from lucid._tensor.recording import record
from lucid._tensor.untracking import fixed

#: Draws come in 64 bits, and this many of those stay in the cache until they are converted.
_BLOCK = 1 << 14


def drawn(
    sample: Callable[..., Any],
    dtype: DType,
    device: DeviceLike | None,
    generator: Generator | None,
    *inputs: Tensor,
    shape: Shape | None = None,
) -> Tensor:
    """Return `sample(stream, *values)` as a tensor, where `stream` is a NumPy generator.

    On "meta" nothing is drawn, and the result has `shape`, or else that of the first input.
    """
    if (device := as_device(device)) is META:
        return constant(0, dtype, META, inputs[0].shape if shape is None else shape)
    op = Draw(sample, generator or default_generator, dtype, device)
    given = [fixed(x).cpu() for x in inputs]
    if state.levels:
        varied = levels.varied_levels("this function")
        if any(level not in varied for x in given for level in batch_levels(x._data)):
            raise RuntimeError("vmap: drawing from batched parameters needs randomness='different'")
        for level in state.levels:
            level.streams.setdefault(op.generator, op.generator.numpy.bit_generator.state)
        op.sample = lambda stream, _, *values: sample(stream, *values)
        given.insert(0, levels.lifted(constant(0, dtypes.int64, CPU), varied))
    return record(op, *given)


def in_blocks(sample: Callable[..., Any], shape: Shape, dtype: DType) -> Callable[..., Any]:
    """Adapt `sample(stream, shape, *values)` for `drawn`. It draws elements singly, in C order."""
    if (size := math.prod(shape)) <= _BLOCK:
        return lambda stream, *values: sample(stream, shape, *values)

    def sample_all(stream: Any, *values: np.ndarray) -> np.ndarray:
        out, rows = np.empty(size, dtype.numpy), [np.broadcast_to(x, shape).ravel() for x in values]
        for start in range(0, size, _BLOCK):
            part = slice(start, start + _BLOCK)
            out[part] = sample(stream, out[part].shape, *[row[part] for row in rows])
        return out.reshape(shape)

    return sample_all


def limits_of(values: np.ndarray) -> tuple[float, float]:
    """Return the least and greatest of some real values, which are NaN if any is, or else 0."""
    if not values.size:
        return 0, 0
    return float(numpy_xp.min(values)), float(numpy_xp.max(values))


def kernel_seed() -> Any:
    """Draw the seed of a kernel's own stream. While `compile` records, it is a 0-d array."""
    tracer = NUMPY.tracers.get(threading.get_ident())
    return tracer.seed(default_generator) if tracer else default_generator.next_seed()


def _inexact(name: str, dtype: DType) -> DType:
    if not dtypes.is_inexact(dtype):
        raise RuntimeError(f"{name}: expected a floating-point dtype, got {dtype}")
    return dtype


def _floats(draw: Any, shape: Shape, dtype: DType) -> np.ndarray:
    if dtype.is_complex:
        return draw((*shape, 2), dtype.to_real().numpy).view(dtype.numpy)[..., 0]
    return draw(shape, wide(dtype).numpy)


def wide(dtype: DType) -> DType:
    """Return the dtype in which to shift and scale draws, before they are rounded once."""
    return dtypes.float32 if dtype in dtypes.HALVES else dtype


def inner_bounds(low: float, high: float, dtype: DType, closed: bool) -> tuple[float, float]:
    """Return the least and greatest values of `dtype` from `low` up to `high`.

    `high` itself counts if `closed`. If there is none between them, both are the nearest to `low`.
    """
    limit = dtypes.finfo(dtype).max
    least, most = np.clip([low, high], -limit, limit).astype(dtype.numpy)
    up, down = np.array([np.inf, -np.inf], dtype.numpy)
    first = np.nextafter(least, up) if float(least) < low else least
    is_outside = float(most) > high or (float(most) == high and not closed)
    last = np.nextafter(most, down) if is_outside else most
    return (float(first), float(last)) if first <= last else (float(least), float(least))


def uniform(
    name: str, shape: Shape, dtype: DType, device: DeviceLike | None, generator: Generator | None
) -> Tensor:
    def sample(stream: Any) -> np.ndarray:
        values = _floats(stream.random, shape, dtype)
        return values.clip(*inner_bounds(0, 1, dtype, False)) if dtype in dtypes.HALVES else values

    return drawn(sample, _inexact(name, dtype), device, generator, shape=shape)


def normal(
    name: str, shape: Shape, dtype: DType, device: DeviceLike | None, generator: Generator | None
) -> Tensor:
    def sample(stream: Any) -> np.ndarray:
        values = _floats(functools.partial(standard_normal, stream), shape, dtype)
        return values * 0.5**0.5 if dtype.is_complex else values

    return drawn(sample, _inexact(name, dtype), device, generator, shape=shape)


def check_chances(name: str, p: Any, shape: Shape) -> Any:
    """Return probabilities for a tensor of `shape` as a number or a tensor."""
    p = p if isinstance(p, Tensor | int | float) else copied(p, dtypes.float64)
    are_valid = (p >= 0) & (p <= 1)
    if not (are_valid._is_all_true() if isinstance(are_valid, Tensor) else are_valid):
        raise RuntimeError(f"{name}: probabilities must be between 0 and 1, got {p}")
    if not fits(own := getattr(p, "shape", ()), shape):
        raise RuntimeError(f"{name}: p has shape {own}, but the tensor {shape}")
    return p


def bernoulli(like: Tensor, p: float | Tensor, generator: Generator | None) -> Tensor:
    """Return a tensor like `like` in which each element is 1 with probability `p`."""
    shape, dtype = like.shape, like.dtype
    if not isinstance(p, Tensor):
        sample = in_blocks(lambda stream, size: stream.random(size) < p, shape, dtype)
        return drawn(sample, dtype, like.device, generator, shape=shape)
    flips = in_blocks(lambda stream, size, x: stream.random(size) < x.astype(float), shape, dtype)

    def checked(stream: Any, chances: np.ndarray) -> np.ndarray:
        least, most = limits_of(chances)
        if not (least >= 0 and most <= 1):
            raise RuntimeError(f"bernoulli: probabilities must be between 0 and 1, got {chances}")
        return flips(stream, chances)

    return drawn(checked, dtype, like.device, generator, p, shape=shape)


def whole_range(dtype: DType) -> tuple[int, int]:
    """Return the limits between which a dtype holds every integer."""
    if dtypes.is_inexact(dtype):
        reach = round(2 / dtypes.finfo(dtype).eps)
        return -reach, reach
    return (0, 1) if dtype is dtypes.bool else (dtypes.iinfo(dtype).min, dtypes.iinfo(dtype).max)


def whole(
    name: str,
    low: int,
    high: int,
    shape: Shape,
    dtype: DType,
    device: DeviceLike | None,
    generator: Generator | None,
) -> Tensor:
    """Draw integers evenly from `[low, high)`, all of which `dtype` must hold."""
    low, high, (least, greatest) = int(low), int(high), whole_range(dtype)
    if low >= high:
        raise RuntimeError(f"{name}: low must be less than high, got {low} and {high}")
    if low < least or high - 1 > greatest:
        raise RuntimeError(f"{name}: {dtype} does not hold every integer from {low} to {high - 1}")
    widest = np.uint64 if high > 2**63 else np.int64
    sample = in_blocks(lambda stream, size: stream.integers(low, high, size, widest), shape, dtype)
    return drawn(sample, dtype, device, generator, shape=shape)


def choose(stream: Any, x: np.ndarray, count: int, replace: bool) -> np.ndarray:
    """Draw `count` indices from each row of weights, for `multinomial`."""
    rows = x.reshape(-1, x.shape[-1])
    peaks = numpy_xp.max(rows, 1, True).astype(np.float64)
    least, most = limits_of(peaks)
    if len(rows) and not (numpy_xp.min(rows) >= 0 and least > 0 and most < math.inf):
        raise RuntimeError(
            "multinomial: the weights must be finite and not negative, and not all zero in a row"
        )
    if integer(count, "multinomial") < 1 or (not replace and count > x.shape[-1]):
        raise RuntimeError(
            f"multinomial: cannot draw {count} of {x.shape[-1]} with replacement={replace}"
        )
    found, step = np.empty((len(rows), count), np.int64), 1 + _BLOCK // max(rows.shape[1], count)
    for start in range(0, len(rows), step):
        part = slice(start, start + step)
        found[part] = _choices(stream, rows[part].astype(np.float64) / peaks[part], count, replace)
    return found.reshape(*x.shape[:-1], count)


def _choices(stream: Any, weights: np.ndarray, count: int, replace: bool) -> Any:
    if count > 1 and not replace:
        # The first to arrive, where each one's waiting time is exponential at its own rate.
        arrivals = np.log(stream.exponential(size=weights.shape)) - np.log(weights)
        return np.argsort(arrivals)[:, :count]
    totals = weights.cumsum(1)
    marks = (1 - stream.random((len(weights), count))) * totals[:, -1:]
    if count == 1 or count * weights.shape[1] <= 1024:
        return numpy_xp.sum(totals[:, None] < marks[..., None], 2)
    return [*map(np.ndarray.searchsorted, totals, marks)]

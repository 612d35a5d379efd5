"""Resizing one axis. Every mode of interpolation is a table of weights, and so is its gradient."""

from __future__ import annotations

import functools
from collections.abc import Callable

import numpy as np

from lucid._backend.gpu import mx, to_device
from lucid._backend.twins.resample import cubic_far, cubic_near, cubic_weights, resample
from lucid._backend.types import Array, Namespace
from lucid._graph import Dtypes, Operation
from lucid._ops.batching import Flags


class Taps:
    """Entry i of the output is the sum over k of `weights[i, k] * input[sources[i, k]]`."""

    def __init__(self, size: int, sources: np.ndarray, weights: np.ndarray) -> None:
        self.size = size  # of the input
        self.sources = np.where(weights == 0, -1, sources).astype(np.int64)
        self.weights = weights.astype(np.float64)

    @functools.cached_property
    def transposed(self) -> Taps:
        outputs, columns = np.nonzero(self.sources >= 0)
        order = np.argsort(self.sources[outputs, columns], kind="stable")
        outputs, columns = outputs[order], columns[order]
        inputs = self.sources[outputs, columns]
        rank = np.arange(len(inputs)) - np.searchsorted(inputs, inputs)
        sources, weights = np.zeros((2, self.size, rank.max() + 1))
        sources[inputs, rank], weights[inputs, rank] = outputs, self.weights[outputs, columns]
        return Taps(len(self.sources), sources, weights)


#: The radius and the shape of each low-pass filter.
_FILTERS: dict[str, tuple[int, Callable[[np.ndarray], np.ndarray]]] = {
    "linear": (1, lambda d: 1 - d),
    "cubic": (2, lambda d: np.where(d < 1, cubic_near(d, -0.5), cubic_far(d, -0.5))),
    "lanczos": (3, lambda d: np.sinc(d) * np.sinc(d / 3)),
}


def _normalized(size: int, sources: np.ndarray, weights: np.ndarray) -> Taps:
    return Taps(size, sources, weights / weights.sum(axis=1, keepdims=True))


def _antialiased(kind: str, size: int, count: int, step: float) -> Taps:
    (radius, shape), width = _FILTERS[kind], max(step, 1)
    centres = (np.arange(count)[:, None] + 0.5) * step
    first = np.maximum(np.floor(centres - radius * width + 0.5), 0)
    sources = first + np.arange(min(int(2 * radius * width) + 2, size))
    distances = np.abs(sources + 0.5 - centres) / width
    inside = (distances < radius) & (sources < size)
    return _normalized(size, sources, np.where(inside, shape(distances), 0))


@functools.lru_cache(maxsize=128)
def make_taps(kind: str, size: int, count: int, step: float, corners: bool, smooth: bool) -> Taps:
    """Return the table for `count` samples, `step` apart, from an axis of `size` entries."""
    i = np.arange(count)[:, None]
    if kind in ("nearest", "nearest-exact"):
        # In float32, so that a sample on the edge between two entries picks PyTorch's.
        offsets = (i + 0.5 * (kind == "nearest-exact")).astype(np.float32) * np.float32(step)
        return Taps(size, np.minimum(np.floor(offsets), size - 1), np.ones((count, 1)))
    if kind == "area":
        first, stop = i * size // count, -(-(i + 1) * size // count)
        sources = first + np.arange((stop - first).max())
        return _normalized(size, sources, 1.0 * (sources < stop))
    if corners:
        step = (size - 1) / (count - 1) if count > 1 else 0
    if smooth:
        return _antialiased(kind, size, count, step)
    points = i * step if corners else (i + 0.5) * step - 0.5
    if kind == "linear":
        left, t = np.divmod(np.clip(points, 0, size - 1), 1)
        return Taps(size, left + np.arange(2), np.hstack([1 - t, t]))
    left, t = np.divmod(points, 1)
    return Taps(size, np.clip(left + np.arange(-1, 3), 0, size - 1), np.hstack(cubic_weights(t)))


class Resample(Operation):
    """Applies a table of taps along one axis."""

    saves, _linear = (), (0,)
    _dtypes = Dtypes.FLOAT

    def __init__(self, axis: int, taps: Taps) -> None:
        self.axis = axis
        self.taps = taps

    def __batch__(self, xp: Namespace, batched: Flags, x: Array) -> Array:
        return xp.apply(self._with(axis=self.axis + 1), x)

    def cpu(self, x: Array) -> Array:
        return resample(x, self.axis, self.taps.sources, self.taps.weights)

    def gpu(self, x: Array) -> Array:
        along_axis = (*self.taps.sources.shape, *[1] * (x.ndim - self.axis - 1))
        weights = to_device(self.taps.weights.astype(np.float32).reshape(along_axis))
        terms = mx.take(x, to_device(np.maximum(self.taps.sources, 0)), self.axis) * weights
        return mx.where(weights != 0, terms, 0).sum(self.axis + 1).astype(x.dtype)

    def __grad__(self, xp: Namespace, grad: Array) -> tuple[Array]:
        return (xp.apply(Resample(self.axis, self.taps.transposed), grad),)

    def __flops__(self, x: Array) -> int:
        return 2 * x.size // self.taps.size * self.taps.sources.size

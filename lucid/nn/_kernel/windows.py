"""Where the windows of a pooling layer lie, and what an average divides by."""

import functools

import numpy as np

from lucid._backend.twins.pooling import Tables
from lucid._backend.types import Shape

__all__ = ["Windows", "adaptive_windows", "sliding_windows", "window_count"]


class Windows:
    """The windows over an input of spatial `size`, as the pooling kernels' tables.

    `spans` gives, for each axis, the length of every window with its padding.
    """

    def __init__(self, size: Shape, tables: Tables, spans: Tables) -> None:
        self.size = size
        self.tables = tables
        self.spans = spans
        self.has_empty = any((table[:, 1] < 1).any() for table in tables)

    @functools.cached_property
    def transposed(self) -> Tables:
        """For each input position, the windows that hold it. Needs steps of 1."""
        tables = []
        for n, table in zip(self.size, self.tables, strict=True):
            first = np.searchsorted(table[:, 0] + table[:, 1], np.arange(n), side="right")
            count = np.searchsorted(table[:, 0], np.arange(n), side="right") - first
            tables.append(_table(np.where(count > 0, first, 0), count, 1))
        return tuple(tables)

    @functools.cached_property
    def padded_areas(self) -> int | np.ndarray:
        """The number of positions in each window, padding included."""
        return _areas(self.spans)

    @functools.cached_property
    def areas(self) -> int | np.ndarray:
        """The number of input positions in each window."""
        return _areas(tuple(table[:, 1] for table in self.tables))


def window_count(
    n: int, kernel: int, stride: int, padding: int, dilation: int, ceil_mode: bool
) -> int:
    """Count the windows along one axis."""
    room = n + 2 * padding - (kernel - 1) * dilation - 1
    if not ceil_mode:
        return room // stride + 1
    count = -(-room // stride) + 1
    starts_past_input = (count - 1) * stride >= n + padding
    return count - starts_past_input


@functools.lru_cache(maxsize=64)
def sliding_windows(
    size: Shape, outputs: Shape, kernel: Shape, stride: Shape, padding: Shape, dilation: Shape
) -> Windows:
    """Return evenly spaced windows, cut to the input."""
    tables, spans = [], []
    for n, count, k, s, p, d in zip(size, outputs, kernel, stride, padding, dilation, strict=True):
        start = np.arange(count, dtype=np.int64) * s - p
        first = np.where(start < 0, start % d, start)
        last = np.minimum(start + (k - 1) * d, n - 1)
        tables.append(_table(first, (last - first) // d + 1, d))
        spans.append(np.minimum(k, n + p - start))
    return Windows(size, tuple(tables), tuple(spans))


@functools.lru_cache(maxsize=64)
def adaptive_windows(size: Shape, outputs: Shape) -> Windows:
    """Return the smallest windows that cover `outputs` equal parts of each axis."""
    tables = []
    for n, count in zip(size, outputs, strict=True):
        edges = np.arange(count + 1, dtype=np.int64) * n
        first, stop = edges[:-1] // max(count, 1), -(-edges[1:] // max(count, 1))
        tables.append(_table(first, stop - first, 1))
    return Windows(size, tuple(tables), tuple(table[:, 1] for table in tables))


def _table(first: np.ndarray, count: np.ndarray, step: int) -> np.ndarray:
    return np.stack([first, count, np.full_like(first, step)], axis=1, dtype=np.int64)


def _areas(lengths: Tables) -> int | np.ndarray:
    """Multiply out the lengths along each axis: one number if all windows agree."""
    areas = functools.reduce(np.multiply.outer, lengths)
    largest = int(areas.max(initial=1))
    return largest if (areas == largest).all() else areas

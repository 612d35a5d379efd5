"""Operations that give positions: by sorting, searching and counting. None has a gradient."""

import numpy as np

from lucid._backend.gpu import mx
from lucid._backend.meta import no_values
from lucid._backend.twins.indexing import (
    first_in_order,
    place_of_middle,
    place_of_mode,
    stable_order,
    true_places,
)
from lucid._backend.types import Array, Namespace
from lucid._graph import Dtypes, HostOperation, Operation
from lucid._ops.batching import Flags


class ArgSort(Operation):
    """The indices of the first `count` elements in stable order. A NaN counts as the greatest."""

    _dtypes = Dtypes.PROMOTE

    def __init__(self, axis: int, descending: bool, count: int) -> None:
        self.axis, self.descending, self.count = axis, descending, count

    def __batch__(self, xp: Namespace, batched: Flags, x: Array) -> Array:
        return xp.apply(self._with(axis=self.axis + (self.axis >= 0)), x)

    def cpu(self, x: np.ndarray) -> Array:
        order = first_in_order(x.swapaxes(self.axis, -1), self.count, self.descending)
        return order.swapaxes(self.axis, -1)

    def gpu(self, x: Array) -> Array:
        x = mx.moveaxis(x.astype(mx.uint8) if x.dtype == mx.bool_ else x, self.axis, -1)
        if not x.size:
            order = mx.zeros(x.shape, mx.int64)
        elif self.descending:
            order = x.shape[-1] - 1 - mx.argsort(x[..., ::-1]).astype(mx.int64)[..., ::-1]
        else:
            order = mx.argsort(x).astype(mx.int64)
        return mx.moveaxis(order[..., : self.count], -1, self.axis)


class ArgMiddle(Operation):
    """For each line along the last axis, the index of its lower median, or of its first NaN."""

    _per_example, _takes_stacks = (0,), True

    def __init__(self, skips_nan: bool) -> None:
        self.skips_nan = skips_nan

    def cpu(self, x: np.ndarray) -> Array:
        return place_of_middle(x, self.skips_nan)

    def gpu(self, x: Array) -> Array:
        numbers = (x == x).sum(-1, keepdims=True)
        ranks = mx.maximum(numbers - 1, 0) // 2
        if not self.skips_nan:
            ranks = mx.where(numbers == x.shape[-1], ranks, numbers)
        order = ArgSort(-1, False, x.shape[-1]).gpu(x)
        return mx.take_along_axis(order, ranks, -1)[..., 0]


class ArgMode(Operation):
    """For each line along the last axis, the last index of its least most frequent element."""

    _per_example, _takes_stacks = (0,), True

    def cpu(self, x: np.ndarray) -> Array:
        return place_of_mode(x)

    def gpu(self, x: Array) -> Array:
        order, steps = ArgSort(-1, False, x.shape[-1]).gpu(x), mx.arange(x.shape[-1])
        if not x.size:
            return order[..., 0]
        values = mx.take_along_axis(x, order, -1)
        run_starts = mx.cummax(steps * (values != mx.roll(values, 1, -1)), -1)
        return mx.take_along_axis(order, (steps - run_starts).argmax(-1, keepdims=True), -1)[..., 0]


class SearchSorted(Operation):
    """For each row of `values`, where they would go in that row of the matrix `ordered`."""

    _dtypes = Dtypes.PROMOTE

    def __init__(self, right: bool) -> None:
        self.right = right

    def cpu(self, ordered: np.ndarray, values: np.ndarray) -> Array:
        found = np.empty(values.shape, np.int64)
        for row, line in enumerate(ordered):
            found[row] = line.searchsorted(values[row], "right" if self.right else "left")
        return found

    def gpu(self, ordered: Array, values: Array) -> Array:
        size, found = ordered.shape[1], mx.zeros(values.shape, mx.int64)
        for bit in reversed(range(size.bit_length() if values.size else 0)):
            trial = found + (1 << bit)
            probe = mx.take_along_axis(ordered, mx.minimum(trial, size) - 1, 1)
            nan = values != values
            passes = (
                (probe <= values) | nan if self.right else (probe < values) | nan & (probe == probe)
            )
            found = mx.where(passes & (trial <= size), trial, found)
        return found


class _ShapedByValues(HostOperation):
    def _outline(self, *zeros: Array) -> Array:
        raise no_values(self.name())


class NonZero(_ShapedByValues):
    """The coordinates of the elements that are not zero, one a row."""

    _repeats = False

    def cpu(self, x: np.ndarray) -> Array:
        return true_places(x)


class FlatNonZero(NonZero):
    """Their positions in the flattened array."""

    def cpu(self, x: np.ndarray) -> Array:
        return true_places(x.reshape(-1)).reshape(-1)


class Unique(_ShapedByValues):
    """Group the equal rows of a matrix: all of them in sorted order, or only neighbours.

    The results are each group's first row, each row's group, and each group's size.
    """

    _repeats = False

    def __init__(self, consecutive: bool) -> None:
        self.consecutive = consecutive

    def cpu(self, rows: np.ndarray) -> tuple[Array, ...]:
        if rows.dtype.kind == "V":  # bfloat16
            rows = rows.astype(np.float32)
        if self.consecutive or not rows.size:
            starts = _run_starts(rows)
            firsts = np.flatnonzero(starts)
            return firsts, np.cumsum(starts) - 1, np.diff(firsts, append=len(rows))
        order = stable_order(rows[:, 0]) if rows.shape[1] == 1 else np.lexsort(rows.T[::-1])
        starts, groups = _run_starts(rows[order]), np.empty(len(rows), np.int64)
        groups[order] = np.cumsum(starts) - 1
        return order[starts], groups, np.diff(np.flatnonzero(starts), append=len(rows))


def _run_starts(rows: np.ndarray) -> np.ndarray:
    starts = np.ones(len(rows), bool)
    differs = rows[1:] != rows[:-1]
    starts[1:] = differs[:, 0] if rows.shape[1] == 1 else differs.any(1)
    return starts

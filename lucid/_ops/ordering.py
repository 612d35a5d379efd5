"""Operations that sort, search and count. Most give positions, which have no gradient."""

import math
from typing import Any

import numpy as np

from lucid._backend.gpu import mx
from lucid._backend.meta import no_values
from lucid._backend.twins.indexing import true_places
from lucid._backend.twins.ordering import (
    first_in_order,
    place_of_middle,
    place_of_mode,
    runs_of,
    search_sorted,
)
from lucid._backend.types import Array, Namespace
from lucid._graph import Dtypes, HostOperation, Operation
from lucid._ops.batching import Flags
from lucid._ops.reductions import Max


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


class Median(Max):
    """The element that `ArgMiddle` finds along the last axis. Equal ones share the gradient."""

    _dtypes = Dtypes.PROMOTE

    def __init__(self, skips_nan: bool) -> None:
        self.axes, self.keepdims, self.skips_nan = (0,), False, skips_nan

    def forward(self, xp: Namespace, x: Array) -> Array:
        place = xp.apply(ArgMiddle(self.skips_nan), x)
        return xp.take_along_axis(x, place[..., None], -1)[..., 0]

    def cpu(self, x: np.ndarray) -> Array:
        return x[place_of_middle(x, self.skips_nan)] if x.ndim == 1 else super().cpu(x)

    def _chosen(self, xp: Namespace, x: Array, out: Array) -> Array:
        return (x == out) | (xp.isnan(x) & xp.isnan(out))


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
    """Where `values` would go in a sorted vector, or in their own line of a stack of those."""

    _dtypes = Dtypes.PROMOTE

    def __init__(self, right: bool) -> None:
        self.right = right

    def cpu(self, ordered: np.ndarray, values: np.ndarray) -> Array:
        return search_sorted(ordered, values, self.right)

    def gpu(self, ordered: Array, values: Array) -> Array:
        shape, size, rows = values.shape, ordered.shape[-1], math.prod(ordered.shape[:-1])
        ordered, values = (
            ordered.reshape(rows, size),
            values.reshape(rows, values.size // max(rows, 1)),
        )
        found = mx.zeros(values.shape, mx.int64)
        for bit in reversed(range(size.bit_length() if values.size else 0)):
            trial = found + (1 << bit)
            probe = mx.take_along_axis(ordered, mx.minimum(trial, size) - 1, 1)
            nan = values != values
            passes = (
                (probe <= values) | nan if self.right else (probe < values) | nan & (probe == probe)
            )
            found = mx.where(passes & (trial <= size), trial, found)
        return found.reshape(shape)


class IsIn(Operation):
    """Which `values` are among some `members`, of which there is at least one."""

    _dtypes = Dtypes.PROMOTE
    _per_example, _takes_stacks = (0,), True

    def cpu(self, values: np.ndarray, members: np.ndarray) -> Array:
        ordered = np.sort(members, None)
        return ordered.take(search_sorted(ordered[:-1], values, False)) == values

    def gpu(self, values: Array, members: Array) -> Array:
        ordered = members.reshape(-1)[ArgSort(0, False, members.size).gpu(members.reshape(-1))]
        return ordered[SearchSorted(False).gpu(ordered[:-1], values)] == values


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
    """Group the equal elements of a vector, or rows of a matrix: all in order, or only neighbours.

    It gives each group's first entry, and then what `runs_of` adds on request.
    """

    _repeats = False

    def __init__(self, consecutive: bool, with_groups: bool, with_counts: bool) -> None:
        self.consecutive, self.extras = consecutive, (with_groups, with_counts)

    def cpu(self, x: np.ndarray) -> Any:
        if x.dtype.kind == "V":  # bfloat16
            x = x.astype(np.float32)
        order = None
        if x.size and not self.consecutive:
            order = first_in_order(x, len(x), False) if x.ndim == 1 else np.lexsort(x.T[::-1])
        found = runs_of(x, order, *self.extras)
        return found if len(found) > 1 else found[0]

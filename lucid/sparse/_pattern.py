"""Where the entries of a sparse matrix are.

A pattern lives on the host and never changes, so whatever is worked out from it is kept.
"""

from __future__ import annotations

import functools
from typing import NamedTuple

import numpy as np

from lucid._backend.gpu import to_device
from lucid._backend.twins.sparse import group_entries
from lucid._backend.types import Array


class Groups(NamedTuple):
    """Entries sorted by row: the CSR form. `order` is None if they already were."""

    starts: np.ndarray
    columns: np.ndarray
    order: np.ndarray | None


class Axis:
    """The row, or the column, of each entry. A matrix and its transpose share their two axes."""

    def __init__(self, indices: np.ndarray, size: int) -> None:
        self.indices, self.size = indices, size
        self.groups: Groups | None = None

    @functools.cached_property
    def on_gpu(self) -> Array:
        return to_device(self.indices)


class Merged(NamedTuple):
    """The distinct places in row-major order, the one of each entry, and an entry for each."""

    pattern: Pattern
    places: np.ndarray
    firsts: np.ndarray


class Pattern:
    """The places of the entries, which may come in any order and may repeat."""

    def __init__(self, rows: Axis, columns: Axis) -> None:
        self.rows, self.columns = rows, columns
        self.shape, self.count = (rows.size, columns.size), len(rows.indices)

    def transposed(self) -> Pattern:
        return Pattern(self.columns, self.rows)

    def matches(self, other: Pattern) -> bool:
        pairs = (self.rows, other.rows), (self.columns, other.columns)
        return all(
            a is b or (a.size == b.size and np.array_equal(a.indices, b.indices)) for a, b in pairs
        )

    def by_row(self) -> Groups:
        axis, columns = self.rows, self.columns.indices
        if axis.groups is None:
            rows = axis.indices
            if (rows[1:] >= rows[:-1]).all():
                axis.groups = Groups(np.searchsorted(rows, np.arange(axis.size + 1)), columns, None)
            else:
                axis.groups = Groups(*group_entries(rows, columns, axis.size))
        return axis.groups

    @functools.cached_property
    def is_coalesced(self) -> bool:
        """Whether the entries are distinct and in row-major order."""
        down, right = np.diff(self.rows.indices), np.diff(self.columns.indices)
        return bool(((down > 0) | ((down == 0) & (right > 0))).all())

    @functools.cached_property
    def merged(self) -> Merged:
        order = self._row_major_order()
        rows, columns = self.rows.indices[order], self.columns.indices[order]
        is_first = np.ones(self.count, bool)
        is_first[1:] = (rows[1:] != rows[:-1]) | (columns[1:] != columns[:-1])
        places = np.empty_like(order)
        places[order] = is_first.cumsum() - 1
        axes = map(Axis, (rows[is_first], columns[is_first]), self.shape)
        return Merged(Pattern(*axes), places, order[is_first])

    def _row_major_order(self) -> np.ndarray:
        if max(self.shape) > 8 * self.count:  # counting would take longer than comparing
            return np.lexsort((self.columns.indices, self.rows.indices))
        _, rows, order = self.transposed().by_row()
        return group_entries(
            rows, np.arange(self.count) if order is None else order, self.shape[0]
        )[1]

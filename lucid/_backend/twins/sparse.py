"""Products with a sparse matrix, and the grouping of its entries by row that they need.

Indices are int64 vectors that the callers have checked.
"""

import numpy as np

from lucid._backend.twins.dispatch import accelerated

__all__ = ["group_entries", "sampled_product", "sparse_product"]


@accelerated
def group_entries(
    rows: np.ndarray, columns: np.ndarray, count: int
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Sort entries, stably, into `count` rows.

    Return where each row starts (and the last ends), the sorted columns, and the old positions.
    """
    order = np.argsort(rows, kind="stable")
    return np.searchsorted(rows[order], np.arange(count + 1)), columns[order], order


@accelerated
def sparse_product(
    starts: np.ndarray,
    columns: np.ndarray,
    order: np.ndarray | None,
    values: np.ndarray,
    dense: np.ndarray,
) -> np.ndarray:
    """Multiply the matrix that `group_entries` describes by a dense one.

    Its values are `values[order]`, or `values` themselves if there is no `order`.
    """
    values = values if order is None else values[order]
    out = np.zeros((len(starts) - 1, dense.shape[1]), dense.dtype)
    filled = np.flatnonzero(np.diff(starts))
    firsts = starts[filled]
    for place, line in enumerate(dense.T):  # so that no array has a row for every entry
        out[filled, place] = np.add.reduceat(values * line[columns], firsts)
    return out


@accelerated
def sampled_product(
    rows: np.ndarray, columns: np.ndarray, left: np.ndarray, right: np.ndarray
) -> np.ndarray:
    """Return `(left @ right.T)[rows, columns]`, without computing the other elements."""
    out = np.empty(len(rows), left.dtype)
    step = max(1, 2**18 // max(1, left.shape[1]))
    for first in range(0, len(rows), step):
        part = slice(first, first + step)
        out[part] = (left[rows[part]] * right[columns[part]]).sum(1)
    return out

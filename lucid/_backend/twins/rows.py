"""Kernels that move whole rows of a matrix by int64 index: gather, sum and maximum.

Embeddings, bags and ragged batches are all made from these. Except in `embedding`, the callers
have checked the indices, and a negative one stands for no row.
"""

import numpy as np

from lucid._backend.gpu import out_of_range
from lucid._backend.twins.dispatch import accelerated

__all__ = ["check_range", "embedding", "max_rows", "sum_rows", "take_rows"]


def check_range(name: str, indices: np.ndarray, size: int) -> None:
    """Raise `IndexError` unless every index is in [0, size)."""
    for index in (indices.min(), indices.max()) if indices.size else ():
        if not 0 <= index < size:
            raise out_of_range(name, int(index), size)


@accelerated
def embedding(table: np.ndarray, indices: np.ndarray) -> np.ndarray:
    """Return the rows (N, D) of `table` at `indices`, (N,), refusing any out of range."""
    check_range("embedding", indices, len(table))
    return table[indices]


@accelerated
def take_rows(table: np.ndarray, indices: np.ndarray) -> np.ndarray:
    """Return the rows (N, D) of `table` at `indices`, (N,), with zeros for negative ones."""
    out = np.zeros((len(indices), table.shape[1]), table.dtype)
    present = indices >= 0
    out[present] = table[indices[present]]
    return out


def _runs(target: np.ndarray, present: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the present entries in order of target, the distinct targets and where each starts."""
    entries = np.flatnonzero(present)
    entries = entries[np.argsort(target[entries], kind="stable")]
    return entries, *np.unique(target[entries], return_index=True)


@accelerated
def sum_rows(
    table: np.ndarray,
    source: np.ndarray | None,
    target: np.ndarray,
    scale: np.ndarray | None,
    count: int,
) -> np.ndarray:
    """Add `scale[i] * table[source[i]]` to row `target[i]` of `count` rows of zeros, for each i.

    A `source` of None is 0, 1, 2, ... and a `scale` of None is all ones.
    """
    present = target >= 0 if source is None else (target >= 0) & (source >= 0)
    entries, filled, starts = _runs(target, present)
    rows = table[entries if source is None else source[entries]]
    if scale is not None:
        rows *= scale[entries, None]
    out = np.zeros((count, table.shape[1]), table.dtype)
    if rows.size:
        out[filled] = np.add.reduceat(rows, starts, 0, np.float64)
    return out


@accelerated
def max_rows(rows: np.ndarray, target: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    """Return, for each of `count` targets, the maximum of its rows and the first rows to hold it.

    A NaN is the greatest value. A target with no rows gets zeros, from row -1.
    """
    out = np.zeros((count, rows.shape[1]), rows.dtype)
    winners = np.full(out.shape, -1, np.int64)
    entries, filled, starts = _runs(target, target >= 0)
    values = rows[entries]
    if values.size:
        out[filled] = np.maximum.reduceat(values, starts, 0)
        wins = (values == out[target[entries]]) | np.isnan(values)
        winners[filled] = np.minimum.reduceat(
            np.where(wins, entries[:, None], len(rows)), starts, 0
        )
    return out, winners


@accelerated
def one_hot(indices: np.ndarray, size: int) -> np.ndarray:
    """Add an axis of `size` int64 zeros, with a 1 at each index."""
    check_range("one_hot", indices, size)
    return (indices[..., None] == np.arange(size)).astype(np.int64)

"""Batches of unequal sequences, stored end to end with a vector of their lengths.

Lengths are read on the host, where they are checked and turned into row indices.
"""

import math
import operator
from collections.abc import Sequence

import numpy as np

import lucid
from lucid._tensor import Tensor
from lucid.nn._kernel.ragged import HashIds, Maxout
from lucid.nn._kernel.rows import CheckedIndices, MaxRows, SumRows, TakeRows
from lucid.nn.functional._arguments import as_indices, require_floating, require_tensor

__all__ = [
    "gather_add",
    "hash_ids",
    "maxout",
    "pad_ragged",
    "segment_max",
    "segment_mean",
    "segment_sum",
    "seq2col",
    "unpad_ragged",
]

Lengths = Tensor | np.ndarray | Sequence[int]

# MLX's scatter-add keeps a running float32 total, which drifts, so longer sums go in blocks.
_BLOCK = 1024


def _read_lengths(name: str, lengths: Lengths, longest: int) -> np.ndarray:
    values = lengths.numpy() if isinstance(lengths, Tensor) else np.asarray(lengths)
    if values.ndim != 1 or (values.size and values.dtype.kind not in "iu"):
        raise TypeError(
            f"{name}: lengths must be a vector of integers, not {values.dtype} {values.shape}"
        )
    wrong = np.flatnonzero((values < 0) | (values > longest))
    if wrong.size:
        raise ValueError(
            f"{name}: lengths must be from 0 to {longest}, but lengths[{wrong[0]}] is "
            f"{values[wrong[0]]}"
        )
    return values.astype(np.int64)


def _flat_batch(name: str, input: Tensor, lengths: Lengths | None) -> tuple[Tensor, np.ndarray]:
    """Return `input` as a matrix, and the lengths that share out its rows."""
    require_tensor(name, input)
    if input.ndim == 0:
        raise ValueError(f"{name}: input must be (rows, ...), but has no axes")
    size = input.shape[0]
    sizes = np.array([size]) if lengths is None else _read_lengths(name, lengths, size)
    if sizes.sum() != size:
        raise ValueError(f"{name}: lengths add up to {sizes.sum()}, but input has {size} rows")
    return input if input.ndim == 2 else input.reshape(size, math.prod(input.shape[1:])), sizes


def _beside(like: Tensor, indices: np.ndarray) -> Tensor:
    return lucid.from_numpy(indices.ravel()).to(like.device)


def _sequence_of_each(rows: Tensor, sizes: np.ndarray) -> Tensor:
    return _beside(rows, np.arange(len(sizes)).repeat(sizes))


def _totals(rows: Tensor, sizes: np.ndarray) -> Tensor:
    if rows.is_gpu and sizes.max(initial=0) > _BLOCK:
        ends = sizes.cumsum()
        cuts = np.union1d(ends, np.arange(0, ends[-1], _BLOCK))
        blocks = _totals(rows.to(lucid.float32), np.diff(cuts))
        return _totals(blocks, np.diff(cuts.searchsorted(ends), prepend=0)).to(rows.dtype)
    return SumRows(len(sizes))(rows, None, _sequence_of_each(rows, sizes), None)


def segment_sum(input: Tensor, lengths: Lengths) -> Tensor:
    """Sum the rows of each sequence: (N, ...) becomes (len(lengths), ...).

    >>> F.segment_sum(lucid.tensor([1.0, 2.0, 4.0]), [2, 0, 1]).tolist()
    [3.0, 0.0, 4.0]
    """
    require_floating("segment_sum", input)
    rows, sizes = _flat_batch("segment_sum", input, lengths)
    totals = _totals(rows, sizes)
    return totals.reshape(len(sizes), *input.shape[1:])


def segment_mean(input: Tensor, lengths: Lengths) -> Tensor:
    """Average the rows of each sequence, giving 0 for an empty one. Shapes are as for the sum."""
    require_floating("segment_mean", input)
    rows, sizes = _flat_batch("segment_mean", input, lengths)
    if input.dtype.itemsize < 4:
        rows = rows.to(lucid.float32)
    totals = _totals(rows, sizes)
    means = totals / _beside(rows, np.maximum(sizes, 1)).unsqueeze(1)
    return means.to(input.dtype).reshape(len(sizes), *input.shape[1:])


def segment_max(input: Tensor, lengths: Lengths) -> Tensor:
    """Take the maximum over the rows of each sequence, none of which may be empty.

    Shapes are as for `segment_sum`. The first row to hold a maximum gets all of its gradient.
    """
    require_floating("segment_max", input)
    rows, sizes = _flat_batch("segment_max", input, lengths)
    if not sizes.all():
        raise ValueError(f"segment_max: sequence {sizes.argmin()} is empty, so it has no maximum")
    maxima = MaxRows(len(sizes))(rows, _sequence_of_each(rows, sizes))
    return maxima.reshape(len(sizes), *input.shape[1:])


def seq2col(input: Tensor, window: int, lengths: Lengths | None = None) -> Tensor:
    """Join each row with `window` neighbours on either side: (N, D) becomes (N, (2·window+1)·D).

    Neighbours past the ends of a row's own sequence are zeros. With no `lengths`, all the rows
    are one sequence.

    >>> F.seq2col(lucid.tensor([[1.0], [2.0], [3.0]]), 1, [2, 1]).tolist()
    [[0.0, 1.0, 2.0], [1.0, 2.0, 0.0], [0.0, 3.0, 0.0]]
    """
    rows, sizes = _flat_batch("seq2col", input, lengths)
    if input.ndim != 2 or operator.index(window) < 0:
        raise ValueError(
            f"seq2col: input must be (N, D) and window at least 0, but they are {input.shape} "
            f"and {window}"
        )
    size, width = rows.shape
    ends = sizes.cumsum()
    first, end = ((bound.repeat(sizes))[:, None] for bound in (ends - sizes, ends))
    neighbours = np.arange(size)[:, None] + np.arange(-window, window + 1)
    indices = np.where((neighbours >= first) & (neighbours < end), neighbours, -1)
    return TakeRows()(rows, _beside(rows, indices)).reshape(size, (2 * window + 1) * width)


def pad_ragged(input: Tensor, lengths: Lengths, round_to: int = 1) -> Tensor:
    """Pad each sequence with zeros: (N, ...) becomes (len(lengths), L, ...).

    L is the greatest length, rounded up to a multiple of `round_to`.

    >>> F.pad_ragged(lucid.tensor([1, 2, 3]), [1, 2], round_to=3).tolist()
    [[1, 0, 0], [2, 3, 0]]
    """
    rows, sizes = _flat_batch("pad_ragged", input, lengths)
    if operator.index(round_to) < 1:
        raise ValueError(f"pad_ragged: round_to must be positive, not {round_to}")
    steps = np.arange(-(-sizes.max(initial=0) // round_to) * round_to)
    indices = np.where(steps < sizes[:, None], (sizes.cumsum() - sizes)[:, None] + steps, -1)
    return TakeRows()(rows, _beside(rows, indices)).reshape(*indices.shape, *input.shape[1:])


def unpad_ragged(input: Tensor, lengths: Lengths) -> Tensor:
    """Undo `pad_ragged`: (len(lengths), L, ...) becomes (sum(lengths), ...)."""
    require_tensor("unpad_ragged", input)
    if input.ndim < 2:
        raise ValueError(f"unpad_ragged: input must be (sequences, L, ...), not {input.shape}")
    count, longest, *rest = input.shape
    sizes = _read_lengths("unpad_ragged", lengths, longest)
    if len(sizes) != count:
        raise ValueError(f"unpad_ragged: got {len(sizes)} lengths for {count} sequences")
    indices = np.flatnonzero(np.arange(longest) < sizes[:, None])
    rows = input.reshape(count * longest, math.prod(rest))
    return TakeRows()(rows, _beside(rows, indices)).reshape(len(indices), *rest)


def maxout(input: Tensor) -> Tensor:
    """Take the maximum over the last axis. The first of a tie gets all of the gradient.

    >>> F.maxout(lucid.tensor([[1.0, 3.0], [5.0, 2.0]])).tolist()
    [3.0, 5.0]
    """
    require_floating("maxout", input)
    if input.ndim == 0 or input.shape[-1] == 0:
        raise ValueError(f"maxout: input needs a last axis that is not empty, but is {input.shape}")
    return Maxout()(input)


def gather_add(table: Tensor, indices: Tensor) -> Tensor:
    """Sum the rows of `table`, (rows, D), at each row of `indices`, (..., K), giving (..., D).

    >>> F.gather_add(lucid.tensor([[1.0], [10.0]]), lucid.tensor([[0, 1], [1, 1]])).tolist()
    [[11.0], [20.0]]
    """
    require_floating("gather_add", table, "table")
    indices = as_indices("gather_add", indices, "indices")
    if table.ndim != 2 or indices.ndim == 0:
        raise ValueError(
            f"gather_add: table and indices must be (rows, D) and (..., K), but are {table.shape} "
            f"and {indices.shape}"
        )
    *batch, terms = indices.shape
    source = CheckedIndices("gather_add", table.shape[0])(indices.flatten())
    target = _beside(table, np.arange(math.prod(batch)).repeat(terms))
    return SumRows(math.prod(batch))(table, source, target, None).reshape(*batch, table.shape[1])


def check_seed(name: str, seed: int) -> None:
    """Raise unless `seed` is one that MurmurHash3 takes."""
    if not 0 <= operator.index(seed) < 2**32:
        raise ValueError(f"{name}: seed must be in [0, 2**32), not {seed}")


def hash_ids(ids: Tensor, seed: int) -> Tensor:
    """Return MurmurHash3 x64-128 of each id's 8 little-endian bytes, as uint32 (*ids.shape, 4).

    >>> F.hash_ids(lucid.tensor([[7, 7, 8]]), seed=0).shape == (1, 3, 4)
    True
    """
    check_seed("hash_ids", seed)
    return HashIds(operator.index(seed))(as_indices("hash_ids", ids, "ids"))

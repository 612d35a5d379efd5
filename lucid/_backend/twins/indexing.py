"""Reading, writing and ranking along one axis.

An `index` is either a vector, which names whole slices along the axis, or has the rank of the
array and names one element for each of its own. With `wrap`, negative entries count from the end.
`name` is the call that an error blames.
"""

from typing import Any

import numpy as np

from lucid._backend.gpu import out_of_range
from lucid._backend.twins.dispatch import accelerated

# Above this many elements a row, sorting packed keys beats NumPy's stable sort.
_LONG_ROW = 32


def check_host_indices(indices: np.ndarray, size: int, name: str, *, wrap: bool = True) -> None:
    """Raise `IndexError` for an index out of range. With `wrap`, negatives count from the end."""
    if indices.size:
        for index in (int(indices.min()), int(indices.max())):
            if not (-size if wrap else 0) <= index < size:
                raise out_of_range(name, index, size)


def assign_in_order(out: np.ndarray, key: tuple[Any, ...], values: np.ndarray) -> None:
    """Do `out[key] = values` so that the last of several writes to one place wins.

    NumPy follows the order in memory, and a gradient rule must find the same winner.
    """
    in_order = tuple(np.asarray(k, order="C") if isinstance(k, np.ndarray) else k for k in key)
    out[in_order] = np.asarray(values, order="C")


def _key(axis: int, index: np.ndarray) -> tuple[Any, ...]:
    if index.ndim == 1:
        return (*[slice(None)] * axis, index)
    grid = np.indices(index.shape, sparse=True)
    return (*grid[:axis], index, *grid[axis + 1 :])


@accelerated
def gather_along(x: np.ndarray, axis: int, index: np.ndarray, wrap: bool, name: str) -> np.ndarray:
    """Return the elements of `x` that `index` names."""
    check_host_indices(index, x.shape[axis], name, wrap=wrap)
    if index.ndim == 1 and index.size and x.flags.c_contiguous:
        return x.take(index.astype(np.intp, copy=False), axis)
    return x[_key(axis, index)]


@accelerated
def scatter_along(
    out: np.ndarray,
    axis: int,
    index: np.ndarray,
    values: np.ndarray,
    add: bool,
    wrap: bool,
    name: str,
) -> None:
    """Write `values` where `gather_along` would read, or add them there.

    Of several values with one destination, the last is written. A bad index changes nothing.
    """
    check_host_indices(index, out.shape[axis], name, wrap=wrap)
    if add:
        np.add.at(out, _key(axis, index), values)
    else:
        assign_in_order(out, _key(axis, index), values)


def _small_ranks(x: np.ndarray) -> np.ndarray | None:
    """Return integers of at most 32 bits that are in the order of `x`, if that is quick."""
    if x.dtype == np.float32:
        bits = (x + np.float32(0)).view(np.int32)  # the addition turns -0 into 0
        ranks = bits ^ ((bits >> 31) & 0x7FFFFFFF)
        ranks[np.isnan(x)] = 0x7FFFFFFF
        return ranks
    fits = x.dtype.kind == "i" and x.itemsize > 2 and x.min() >= -(2**31) and x.max() < 2**31
    return x if fits else None


def stable_order(x: np.ndarray, descending: bool = False) -> np.ndarray:
    """Return the indices that sort the last axis, with ties in order. NaN is the greatest."""
    x = x.view(np.uint8) != 0 if x.dtype == np.bool_ else x  # a true may be any byte but 0
    ranks = _small_ranks(x) if _LONG_ROW < x.shape[-1] < 2**31 and x.size else None
    if ranks is None:
        if descending:
            return x.shape[-1] - 1 - np.argsort(x[..., ::-1], kind="stable")[..., ::-1]
        return np.argsort(x, kind="stable")
    # Put each index below its value's bits, because only the plain sort is vectorised.
    keys = (~ranks if descending else ranks).astype(np.int64, order="C")
    keys <<= 32
    keys |= np.arange(x.shape[-1])
    keys.sort()
    keys &= 0xFFFFFFFF
    return keys


@accelerated
def first_in_order(x: np.ndarray, count: int, descending: bool) -> np.ndarray:
    """Return the first `count` indices of `stable_order`."""
    return stable_order(x, descending)[..., :count]


@accelerated
def place_of_middle(x: np.ndarray, skips_nan: bool) -> np.ndarray:
    """Return the index of each line's lower median, or of its first NaN unless that is skipped."""
    numbers = (x == x).sum(-1, keepdims=True)
    ranks = np.where((numbers == x.shape[-1]) | skips_nan, np.maximum(numbers - 1, 0) // 2, numbers)
    return np.take_along_axis(stable_order(x), ranks, -1)[..., 0]


@accelerated
def place_of_mode(x: np.ndarray) -> np.ndarray:
    """Return the last index of the least of each line's most frequent elements."""
    order, steps = stable_order(x), np.arange(x.shape[-1])
    values = np.take_along_axis(x, order, -1)
    run_starts = np.maximum.accumulate(steps * (values != np.roll(values, 1, -1)), -1)
    return np.take_along_axis(order, (steps - run_starts).argmax(-1, keepdims=True), -1)[..., 0]


@accelerated
def true_places(mask: np.ndarray) -> np.ndarray:
    """Return the coordinates of the true elements, one a row."""
    return np.argwhere(mask).astype(np.int64, order="C")

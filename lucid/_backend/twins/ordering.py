"""Ranking, searching and counting. A NaN is the greatest value."""

import numpy as np

from lucid._backend.twins.dispatch import accelerated

# Above this many elements a row, sorting packed keys beats NumPy's stable sort.
_LONG_ROW = 32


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
def search_sorted(ordered: np.ndarray, values: np.ndarray, right: bool) -> np.ndarray:
    """Return where values would go in a sorted line. Each line of a stack has its own values."""
    found = np.empty(values.shape, np.int64)
    for row in np.ndindex(ordered.shape[:-1]):
        found[row] = ordered[row].searchsorted(values[row], "right" if right else "left")
    return found


@accelerated
def runs_of(
    x: np.ndarray, order: np.ndarray | None, with_groups: bool, with_counts: bool
) -> tuple[np.ndarray, ...]:
    """Find the runs of equal entries in `x[order]`, or in `x`.

    Return where in `x` each run starts and, on request, each entry's run and each run's length.
    """
    items, starts = x if order is None else x[order], np.ones(len(x), bool)
    starts[1:] = (items[1:] != items[:-1]).any(tuple(range(1, x.ndim)))
    firsts = np.flatnonzero(starts)
    results = [firsts if order is None else order[firsts]]
    if with_groups:
        results.append(np.empty(len(x), np.int64))
        results[1][... if order is None else order] = np.cumsum(starts) - 1
    return (*results, np.diff(firsts, append=len(x))) if with_counts else tuple(results)


@accelerated
def count_each(values: np.ndarray, least: int) -> np.ndarray | None:
    """Count each integer from 0 on, in at least `least` bins. Return None if one is negative."""
    if values.min(initial=0) < 0:
        return None
    if (top := int(values.max(initial=0))) >= np.iinfo(np.intp).max:  # NumPy would write astray
        raise ValueError(f"bincount: there cannot be a bin for each number up to {top}")
    return np.bincount(values.astype(np.intp, copy=False), minlength=least)


@accelerated
def count_between(values: np.ndarray, edges: np.ndarray) -> np.ndarray:
    """Count the values from each edge up to the next. The last bin includes its end."""
    return np.histogramdd(values.reshape(-1, 1), [edges])[0].astype(np.int64)


@accelerated
def count_evenly(values: np.ndarray, bins: int, low: float, high: float) -> np.ndarray:
    """Count the values in equal bins, which are found by arithmetic in their own dtype."""
    inside = values[(values >= low) & (values <= high)]
    with np.errstate(all="ignore"):
        places = np.fmin((inside - low) * bins / (high - low), bins).astype(np.intp)
    return np.bincount(places.clip(max=bins - 1), minlength=bins)

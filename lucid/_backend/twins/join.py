"""NumPy's `concatenate` and `stack`, with large parts copied by the thread pool."""

from collections.abc import Sequence

import numpy as np

from lucid._backend.twins.copy import LARGE, assign


def concat(arrays: Sequence[np.ndarray], axis: int = 0) -> np.ndarray:
    """Join arrays along an axis. A large result has the memory layout of the first."""
    if not _are_large_and_fit(arrays, axis):
        return np.concatenate(arrays, axis)
    first, shape = arrays[0], list(arrays[0].shape)
    shape[axis] = sum(x.shape[axis] for x in arrays)
    # Strides say nothing about the place of an axis that is broadcast or has one element.
    telling = 0 not in first.strides and first.shape[axis] > 1
    out = np.empty_like(first, order="K" if telling else "C", shape=shape)
    before, start = (slice(None),) * (axis % out.ndim), 0
    for x in arrays:
        assign(out[(*before, slice(start, start + x.shape[axis]))], x)
        start += x.shape[axis]
    return out


def stack(arrays: Sequence[np.ndarray], axis: int = 0) -> np.ndarray:
    """Join arrays of one shape along a new axis."""
    if arrays and arrays[0].size >= LARGE and len({x.shape for x in arrays}) == 1:
        return concat([np.expand_dims(x, axis) for x in arrays], axis)
    return np.stack(arrays, axis)


def _are_large_and_fit(arrays: Sequence[np.ndarray], axis: int) -> bool:
    if not arrays or arrays[0].size + arrays[-1].size < LARGE:
        return False
    if not -arrays[0].ndim <= axis < arrays[0].ndim:
        return False
    axis %= arrays[0].ndim
    return len({(x.dtype, x.ndim, x.shape[:axis], x.shape[axis + 1 :]) for x in arrays}) == 1

"""Reading and writing along one axis.

An `index` is either a vector, which names whole slices along the axis, or has the rank of the
array and names one element for each of its own. With `wrap`, negative entries count from the end.
`name` is the call that an error blames.
"""

from typing import Any

import numpy as np

from lucid._backend.gpu import out_of_range
from lucid._backend.twins.dispatch import accelerated


@accelerated
def check_host_indices(indices: np.ndarray, size: int, name: str, wrap: bool) -> None:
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
    """Return the elements of `x` that `index` names. For a vector, it may have any shape."""
    check_host_indices(index, x.shape[axis], name, wrap)
    if x.ndim == 1:
        return x[index, ...]
    if index.ndim == 1 and index.size and x.flags.c_contiguous:
        return x.take(index.astype(np.intp, copy=False), axis)
    return x[_key(axis, index)]


@accelerated
def scatter_along(
    out: np.ndarray,
    axis: int,
    index: np.ndarray,
    values: np.ndarray,
    fold: str,
    wrap: bool,
    name: str,
) -> None:
    """Write `values` where `gather_along` would read.

    `fold` is "set", or the ufunc that joins them to what is there: "add", "maximum" or "minimum".
    Of several values with one destination, the last is written. A bad index changes nothing.
    """
    check_host_indices(index, out.shape[axis], name, wrap)
    if fold == "set":
        assign_in_order(out, _key(axis, index), values)
    else:
        getattr(np, fold).at(out, _key(axis, index), values)


@accelerated
def scatter_backward(grad: np.ndarray, axis: int, index: np.ndarray) -> tuple[np.ndarray, ...]:
    """Split the gradient of a "set" between the old elements and the values that were kept."""
    key, rest, winners = _key(axis, index), grad.copy(), np.zeros(grad.shape, np.int64)
    taken = grad[key]
    tags = np.arange(taken.size).reshape(taken.shape)
    assign_in_order(winners, key, tags)
    taken[winners[key] != tags] = rest[key] = 0
    return rest, taken


@accelerated
def true_places(mask: np.ndarray) -> np.ndarray:
    """Return the coordinates of the true elements, one a row."""
    return np.argwhere(mask).astype(np.int64, order="C")

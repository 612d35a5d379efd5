"""Reading the key of `x[key]`, by PyTorch's rules plus negative steps.

Integers, slices and None apply first and give a view. Index arrays and masks then apply to
that view, which is why `x[0, :, [0, 1]]` keeps its axes in order, unlike in NumPy.
"""

from typing import Any, NamedTuple

import numpy as np

from lucid._backend import dtypes
from lucid._backend.devices import DeviceMismatchError
from lucid._backend.gpu import out_of_range
from lucid._backend.twins.indexing import check_host_indices
from lucid._backend.types import Shape
from lucid._backend.wrapped import batch_levels
from lucid._tensor.base import Tensor
from lucid._tensor.construction import placed

_ALL = slice(None)


class Subscript(NamedTuple):
    #: The key of the `Slice` that comes first.
    basic: tuple[Any, ...]
    #: The axes of that view that are indexed by arrays, and the arrays.
    axes: Shape
    indices: list[Tensor]


def parse(x: Tensor, key: Any) -> Subscript:
    items = [_item(item) for item in (key if type(key) is tuple else (key,))]
    shape = x._data.shape
    spare = len(shape) - sum(map(_rank, items))
    if spare < 0:
        raise IndexError(f"index: {len(shape) - spare} indices are too many for shape {shape}")
    basic: list[Any] = []
    arrays: dict[int, Tensor] = {}
    axis = kept = 0  # the next axis of `x`, and of the view
    for item in items:
        if type(item) is int:
            if not -shape[axis] <= item < shape[axis]:
                raise out_of_range("index", item, shape[axis])
            basic.append(item % shape[axis])
            axis += 1
        elif type(item) is slice:
            basic.append(_bounded(item, shape[axis]))
            axis, kept = axis + 1, kept + 1
        elif item is ...:
            if spare < 0:
                raise IndexError("index: a key can hold only one ellipsis")
            basic += [_ALL] * spare
            axis, kept, spare = axis + spare, kept + spare, -1
        elif item is None or type(item) is bool:
            basic.append(None)
            if item is not None:
                arrays[kept] = _placed(np.zeros(int(item), np.int64), x, 1)
            kept += 1
        else:
            for index in _positions(item, shape[axis : axis + _rank(item)]):
                basic.append(_ALL)
                arrays[kept] = _placed(index, x, shape[axis])
                axis, kept = axis + 1, kept + 1
    indices = list(arrays.values())
    if len(indices) > 1:
        _check_together(indices)
    return Subscript(tuple(basic), tuple(arrays), indices)


def _item(item: Any) -> Any:
    """Reduce an item to None, an ellipsis, a slice, an int, a bool, an array or a tensor."""
    if item is None or item is ... or type(item) in (int, slice, bool):
        return item
    if isinstance(item, Tensor):
        if dtypes.is_inexact(item.dtype):
            raise IndexError(
                f"index: a tensor of indices must be integer or bool, got {item.dtype}"
            )
        is_lazy = not item.is_cpu or batch_levels(item._data)
        if item.ndim or (is_lazy and item.dtype is not dtypes.bool):
            return item.bool() if item.dtype is dtypes.uint8 else item
        return item.item()
    if hasattr(item, "__index__") and not isinstance(item, np.ndarray):
        return item.__index__()
    array = np.array(item)
    if not array.size and not isinstance(item, np.ndarray):
        array = array.astype(np.int64)
    if array.dtype.kind not in "biu":
        raise IndexError(
            "index: expected integers, slices, None, an ellipsis, or arrays of integers or "
            f"booleans, got {item!r:.80}"
        )
    return array if array.ndim else array.item()


def is_mask(item: Any) -> bool:
    return item.dtype is dtypes.bool if isinstance(item, Tensor) else item.dtype == np.bool_


def _rank(item: Any) -> int:
    """Count the axes that an item uses up."""
    if type(item) in (int, slice):
        return 1
    if item is None or item is ... or type(item) is bool:
        return 0
    return item.ndim if is_mask(item) else 1


def _bounded(item: slice, size: int) -> slice:
    if item.step == 0:
        raise ValueError("index: a slice's step cannot be zero")
    span = range(*item.indices(size))
    if not span:
        return slice(0, 0)
    if len(span) == size and span.step == 1:
        return _ALL
    return slice(span.start, span.stop if span.stop >= 0 else None, span.step)


def _positions(item: Any, sizes: Shape) -> tuple[Any, ...]:
    if not is_mask(item):
        return (item,)
    if tuple(item.shape) != sizes:
        raise IndexError(f"index: a mask of shape {item.shape} does not match the sizes {sizes}")
    return np.nonzero(item._host("indexing by a mask") if isinstance(item, Tensor) else item)


def _placed(index: Any, x: Tensor, size: int) -> Tensor:
    """Return indices as a tensor on the device of `x`. Those on the host are checked now."""
    if isinstance(index, Tensor):
        if index.device is x.device:
            return index
        if not index.is_cpu:
            raise DeviceMismatchError(
                f"index: a tensor on '{x.device}' cannot take indices on '{index.device}'"
            )
        index = index._array
    if not x.is_cpu:
        check_host_indices(index, size, "index", True)
    return placed(index, dtypes.dtype_of(index), x.device)


def _check_together(indices: list[Tensor]) -> None:
    shapes = [index._data.shape for index in indices]
    try:
        np.broadcast_shapes(*shapes)
    except ValueError:
        raise IndexError(f"index: indices of shapes {shapes} do not broadcast together") from None


def indexed_shape(shape: Shape, axes: Shape, indices: list[Tensor]) -> Shape:
    """Return the shape that index arrays on `axes` select."""
    picked = np.broadcast_shapes(*[index._data.shape for index in indices])
    others = [size for axis, size in enumerate(shape) if axis not in axes]
    before = axes[0] if axes[-1] - axes[0] == len(axes) - 1 else 0
    return (*others[:before], *picked, *others[before:])

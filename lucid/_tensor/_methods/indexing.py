"""`x[key]`, `x[key] = value`, and gathering along an axis."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import Any

import numpy as np

from lucid._backend import dtypes
from lucid._backend.types import Shape
from lucid._ops.creation import Count
from lucid._ops.indexing import Gather, Index, IndexPut
from lucid._ops.ordering import FlatNonZero
from lucid._ops.scattering import PutAt
from lucid._ops.views import Slice
from lucid._tensor import subscripts, writes
from lucid._tensor._methods.creation import as_values
from lucid._tensor.aliasing import is_alone
from lucid._tensor.arguments import axis_of, broadcast, fits
from lucid._tensor.base import Tensor, TensorBase
from lucid._tensor.blockwise import fill_where, is_in_memory
from lucid._tensor.keywords import numpy_keywords
from lucid._tensor.recording import record

_NAME = "index assignment"


def _sliced(x: Tensor, key: tuple[Any, ...]) -> Tensor:
    """Apply the basic part of a key, unless it selects everything."""
    return x if all(item == slice(None) for item in key) else record(Slice(key), x)


def _is_leading_mask(key: Tensor, x: Tensor) -> bool:
    return key.dtype is dtypes.bool and key._data.shape == x._data.shape[: key.ndim]


def _without_spare_axes(value: Tensor, ndim: int) -> Tensor:
    spare = value.ndim - ndim
    return (
        value.reshape(value.shape[spare:])
        if spare > 0 and set(value.shape[:spare]) == {1}
        else value
    )


def assign_at(x: Tensor, key: Any, value: Tensor, name: str, accumulate: bool = False) -> None:
    """Do `x[key] = value` or, with `accumulate`, add the value once for each repeat."""
    basic, axes, indices = subscripts.parse(x, key)
    target = _sliced(x, basic)
    if not axes:
        value = _without_spare_axes(value, target.ndim)
        if accumulate:
            writes.update(target, name, type(x).add, value)
        else:
            writes.assign(target, value, name)
        return
    value = values_for(target, axes, indices, value, name)
    put(IndexPut(axes, name, accumulate=accumulate), target, value, indices)


def values_for(x: Tensor, axes: Shape, indices: list[Tensor], value: Tensor, name: str) -> Tensor:
    """Return `value` as it must be for a write to `x` at these indices."""
    shape = subscripts.indexed_shape(x._data.shape, axes, indices)
    value = _without_spare_axes(value, len(shape)).to(x.device, x.dtype)
    if not fits(value._data.shape, shape):
        raise RuntimeError(f"{name}: a value of shape {value.shape} does not broadcast to {shape}")
    return value


def check_index(name: str, index: Any) -> None:
    if not isinstance(index, Tensor) or index.dtype not in (dtypes.int64, dtypes.int32):
        found = index.dtype if isinstance(index, Tensor) else type(index).__name__
        raise RuntimeError(f"{name}: the index must be an int64 or int32 tensor, got {found}")


def check_mask(name: str, mask: Any) -> None:
    if not isinstance(mask, Tensor) or mask.dtype is not dtypes.bool:
        found = mask.dtype if isinstance(mask, Tensor) else type(mask).__name__
        raise RuntimeError(f"{name}: the mask must be a bool tensor, got {found}")


def counting(like: Tensor, axis: int) -> Tensor:
    """Return 0, 1, 2... along one axis of `like`, in a shape that broadcasts with it."""
    lone = tuple([size if other == axis else 1 for other, size in enumerate(like._data.shape)])
    return record(Count(lone, like.device))


def put(
    op: IndexPut, x: Tensor, values: Tensor, indices: Sequence[Tensor], claims: bool = False
) -> Tensor:
    """Apply `op` to `x` in place. If nothing is tracked, that costs only what it writes."""
    apart = any(source.device is not x.device for source in (values, *indices))
    tracked = writes.is_tracked_write(x, op.call, values)
    if apart or (tracked and (is_alone(x) or not is_in_memory(x, values, *indices))):
        return writes.update(x, op.call, op, values, *indices)
    if tracked:  # only the indexed part is written, so that a saved slice beside it stays good
        write = functools.partial(record, PutAt(op), x, values, *indices)
        return writes.assign(x, record(op, x, values, *indices), op.call, write)
    record(PutAt(op, claims), x, values, *indices)
    return x


class IndexingMethods(TensorBase):
    __slots__ = ()

    def __getitem__(self: Tensor, key: Any) -> Tensor:
        if type(key) is int and (shape := self._data.shape) and 0 <= key < shape[0]:
            return record(Slice((key,)), self)  # as data sets do for each sample
        if isinstance(key, Tensor) and (ndim := key.ndim) and _is_leading_mask(key, self):
            rows = self.flatten(0, ndim - 1)  # one vector of indices is faster
            if type(key._data) is type(self._data) is np.ndarray:
                return record(Index((0,)), rows, record(FlatNonZero(), key))
            if ndim > 1:
                return rows[key.reshape(-1)]
        basic, axes, indices = subscripts.parse(self, key)
        if not axes:
            return record(Slice(basic), self)
        return record(Index(axes), _sliced(self, basic), *indices)

    def __setitem__(self: Tensor, key: Any, value: Any) -> None:
        value = as_values(self, value, _NAME)
        is_mask = isinstance(key, Tensor) and key.ndim == self.ndim and _is_leading_mask(key, self)
        if is_mask and not value.ndim:  # this way, the device need not count the mask
            fill_where(self, _NAME, key.to(self.device), value)
        else:
            assign_at(self, key, value, _NAME)

    @numpy_keywords
    def index_select(self: Tensor, dim: int, index: Tensor) -> Tensor:
        """Return the entries along `dim` that a vector of indices names."""
        axis = axis_of(dim, self.ndim, "index_select")
        check_index("index_select", index)
        if index.ndim > 1:
            raise IndexError(f"index_select: the index must be a vector, got shape {index.shape}")
        if not self.ndim:
            return self.reshape(1).index_select(0, index).reshape(())
        vector = index if index.ndim else index.reshape(1)
        return record(Index((axis,), "index_select", wrap=False), self, vector)

    @numpy_keywords
    def gather(self: Tensor, dim: int, index: Tensor) -> Tensor:
        """Return `out[i, j] = self[index[i, j], j]` for `dim=0`, and likewise for other axes.

        >>> lucid.tensor([[1, 2], [3, 4]]).gather(1, lucid.tensor([[1], [0]])).tolist()
        [[2], [3]]
        """
        axis = axis_of(dim, self.ndim, "gather")
        if isinstance(index, Tensor) and not index.numel():
            return self.reshape(-1)[:0].reshape(index.shape).clone()
        check_index("gather", index)
        own, wanted = self._data.shape, index._data.shape
        if not (own and wanted) and max(len(own), len(wanted)) <= 1:
            return self.reshape(-1).gather(0, index.reshape(-1)).reshape(wanted)
        if len(own) != len(wanted) or any(wanted[a] > n for a, n in enumerate(own) if a != axis):
            raise RuntimeError(
                f"gather: an index of shape {wanted} does not fit a tensor of shape {own} outside "
                f"dimension {axis}"
            )
        return record(Gather((axis,), "gather", wrap=False), self, index)

    @numpy_keywords
    def take_along_dim(self: Tensor, indices: Tensor, dim: int | None = None) -> Tensor:
        """Return `gather` with broadcasting outside `dim`. With no `dim`, both are flattened."""
        check_index("take_along_dim", indices)
        if dim is None:
            return self.take(indices.reshape(-1))
        axis = axis_of(dim, self.ndim, "take_along_dim")
        if indices.ndim != self.ndim:
            raise RuntimeError(
                f"take_along_dim: shapes {self.shape} and {indices.shape} differ in length"
            )
        if not self.ndim:
            return self.take(indices)
        outside = [(*shape[:axis], 1, *shape[axis + 1 :]) for shape in (self.shape, indices.shape)]
        common = broadcast("take_along_dim", *outside)
        spread = [x.expand(*common[:axis], -1, *common[axis + 1 :]) for x in (self, indices)]
        return record(Gather((axis,), "take_along_dim"), *spread)

    def take(self: Tensor, index: Tensor) -> Tensor:
        """Return the elements at positions in the flattened tensor, in the shape of `index`."""
        check_index("take", index)
        return record(Index((0,), "take"), self.reshape(-1), index)

    def masked_select(self: Tensor, mask: Tensor) -> Tensor:
        """Return a vector of the elements where `mask` is true. The two broadcast."""
        check_mask("masked_select", mask)
        if self.ndim and mask._data.shape == self._data.shape:
            return self[mask]
        shape = broadcast("masked_select", self.shape, mask.shape)
        return self.expand(shape).reshape(-1)[mask.expand(shape).reshape(-1)]

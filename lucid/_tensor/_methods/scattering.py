"""Methods that write or add values at indices. Each has a form that returns a new tensor."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from lucid._backend import dtypes
from lucid._backend.types import Number
from lucid._ops.indexing import IndexPut, Scatter
from lucid._ops.ordering import FlatNonZero
from lucid._ops.scattering import ExtremeAt, Groups
from lucid._tensor import subscripts
from lucid._tensor._methods.creation import as_values
from lucid._tensor._methods.indexing import (
    assign_at,
    check_index,
    check_mask,
    counting,
    put,
    values_for,
)
from lucid._tensor.arguments import axis_of, broadcast
from lucid._tensor.base import Tensor, TensorBase
from lucid._tensor.blockwise import is_in_memory
from lucid._tensor.construction import placed
from lucid._tensor.keywords import numpy_keywords
from lucid._tensor.levels import like_all, looping
from lucid._tensor.operators import is_one
from lucid._tensor.promotion import cast, dtypes_clash
from lucid._tensor.recording import record
from lucid._tensor.writes import claimed, is_tracked_write, update

_REDUCTIONS = ("sum", "prod", "mean", "amax", "amin")


def _matched(name: str, x: Tensor, source: Tensor) -> tuple[Tensor, Tensor]:
    """Return a tensor and the values for it in one dtype. They may differ only under autocast."""
    if source.dtype is x.dtype:
        return x, source
    if dtypes_clash(x.dtype, source.dtype):
        raise RuntimeError(
            f"{name}: the tensor is {x.dtype} but the values are {source.dtype}. "
            "Convert them with .to(dtype)."
        )
    dtype = x.dtype if name.endswith("_") else dtypes.promote_types(x.dtype, source.dtype)
    return cast(x, dtype), cast(source, dtype)


def _combined(
    op: IndexPut,
    x: Tensor,
    index: Tensor,
    values: Tensor,
    reduce: str | None,
    include_self: bool = True,
) -> Tensor:
    """Return `x` with `values` written where `op` puts them, or folded into what is there."""
    name = op.call

    def written(base: Tensor, new: Tensor, accumulate: bool = False) -> Tensor:
        return record(type(op)(op.axes, name, op.wrap, accumulate), base, new, index)

    if reduce is None or (reduce == "sum" and include_self):
        return written(x, values, reduce is not None)
    if reduce not in _REDUCTIONS:
        raise RuntimeError(f"{name}: reduce must be one of {_REDUCTIONS}, got {reduce!r}")
    if not include_self:
        x = written(x, x.new_full((), _identity(reduce, x.dtype)))
    if reduce in ("sum", "mean"):
        total = written(x, values, True)
        if reduce == "sum":
            return total
        kind = dtypes.float32 if dtypes.is_inexact(x.dtype) else dtypes.int64
        start = x.new_full(x.shape, int(include_self), dtype=kind)
        counts = written(start, start.new_ones(()), True).clamp(min=1)
        return (total / counts if kind is dtypes.float32 else total // counts).to(x.dtype)
    if not values.numel():
        return x.clone()
    if reduce != "prod":
        return record(ExtremeAt(op, "maximum" if reduce == "amax" else "minimum"), x, values, index)
    flat = x.reshape(-1)
    where = record(op._reader(), counting(flat, 0).reshape(x.shape), index)
    return _product_at(flat, values.reshape(-1), where.reshape(-1)).reshape(x.shape)


def _combine_in_place(
    op: IndexPut, x: Tensor, index: Tensor, values: Tensor, reduce: str | None, own: bool = True
) -> Tensor:
    """Do `_combined` in place. If nothing is tracked, it changes only what the index names."""
    if reduce is None or (reduce == "sum" and own):
        op.accumulate = reduce is not None
        return put(op, x, values, [index], claims=True)
    if not is_in_memory(x, index, values) or is_tracked_write(x, op.call, values):
        return update(x, op.call, lambda x, v: _combined(op, x, index, v, reduce, own), values)
    old = record(op._reader(), x, index)
    if 4 * old.numel() >= x.numel():
        new = record(op._reader(), _combined(op, x, index, values, reduce, own), index)
    else:  # fold into a vector of just the elements that are named
        slots = record(Groups(op, x.shape), index)
        named = old.new_zeros(len(slots)).index_copy(0, slots, old.reshape(-1))
        flat = values.expand(old.shape).reshape(-1)
        new = _combined(IndexPut((0,), op.call, False), named, slots, flat, reduce, own)[slots]
    return put(op, x, new.reshape(old.shape), [index])


def _applied(op: IndexPut, x: Tensor, index: Tensor, values: Tensor, *how: Any) -> Tensor:
    """Combine values with `x`, which may be 0-d: in place if the name of the call ends in "_"."""
    if not op.call.endswith("_"):
        result = _combined(op, x if x.ndim else x.reshape(1), index, values, *how)
        return result if x.ndim else result.reshape(())
    if (
        x.ndim and how[0] in (None, "sum") and how[1:] != (False,)
    ):  # one write, which claims for itself
        return _combine_in_place(op, x, index, values, *how)
    with claimed(x, op.call, values):
        _combine_in_place(op, x if x.ndim else x.reshape(1), index, values, *how)
    return x


def _identity(reduce: str, dtype: dtypes.DType) -> Number:
    if reduce not in ("amax", "amin"):
        return int(reduce == "prod")
    if dtype._kind == dtypes.INTEGRAL:
        return dtypes.iinfo(dtype).min if reduce == "amax" else dtypes.iinfo(dtype).max
    if dtype is dtypes.bool:
        return reduce == "amin"
    return -math.inf if reduce == "amax" else math.inf


@looping
def _product_at(x: Tensor, values: Tensor, where: Tensor) -> Tensor:
    """Multiply neighbours with one destination in pairs, until each destination has one factor."""
    order = where.argsort()
    values, places = values[order], where._host("a product at indices")[order._host()]
    while (repeats := places[1:] == places[:-1]).any():
        rank = np.arange(len(places)) - np.searchsorted(places, places)
        firsts = np.flatnonzero(rank % 2 == 0)
        paired = np.append(repeats, False)[firsts]
        partners = values[firsts + paired].where(placed(paired, dtypes.bool, x.device), 1)
        values, places = (values[firsts] * partners).to(x.dtype), places[firsts]
    return x.index_put((places,), x[places] * values)


def _scattered(name: str, x: Tensor, dim: int, index: Tensor, src: Any, *how: Any) -> Tensor:
    """The `scatter` family, in which `index` has an entry for each value."""
    axis = axis_of(dim, x.ndim, name)
    if isinstance(src, Tensor):
        x, src = _matched(name, x, src)
    if isinstance(index, Tensor) and not index.numel():
        return x if name.endswith("_") else x.clone()
    check_index(name, index)
    shape, index = x.shape or (1,), index if index.ndim else index.reshape(1)
    values = src if isinstance(src, Tensor) else as_values(x, src, name).expand(index.shape)
    values = values if values.ndim else values.reshape(1)
    sides = enumerate(zip(index.shape, shape, values.shape, strict=False))
    if not index.ndim == len(shape) == values.ndim or any(
        size > given or (other != axis and size > own) for other, (size, own, given) in sides
    ):
        raise RuntimeError(
            f"{name}: an index of shape {index.shape} must fit in the values' shape "
            f"{values.shape} and, outside dimension {axis}, in the tensor's shape {x.shape}"
        )
    if values.shape != index.shape:
        values = values[tuple(slice(size) for size in index.shape)]
    return _applied(Scatter((axis,), name, False), x, index, values, *how)


def _indexed(name: str, x: Tensor, dim: int, index: Tensor, source: Tensor, *how: Any) -> Tensor:
    """The `index_add` family, in which `index` has an entry for each slice along `dim`."""
    axis = axis_of(dim, x.ndim, name)
    check_index(name, index)
    x, source = _matched(name, x, source)
    values, vector = (t if t.ndim else t.reshape(1) for t in (source, index))
    wanted = (*x.shape[:axis], index.numel(), *x.shape[axis + 1 :])
    if (
        index.ndim > 1
        or values.shape != wanted
        or (name.startswith("index_add") and source.ndim != x.ndim)
    ):
        raise RuntimeError(
            f"{name}: expected a vector of indices and values of shape {wanted if x.ndim else ()}, "
            f"got shapes {index.shape} and {source.shape}"
        )
    return _applied(IndexPut((axis,), name, False), x, vector, values, *how)


def _scatter(
    name: str, x: Tensor, dim: int, index: Tensor, src: Any, value: Any, reduce: Any
) -> Tensor:
    folds = {None: None, "add": "sum", "multiply": "prod"}
    if reduce not in folds:
        raise RuntimeError(f"{name}: reduce must be 'add' or 'multiply', got {reduce!r}")
    if (src is None) == (value is None):
        raise TypeError(f"{name}: give one of src and value")
    return _scattered(name, x, dim, index, value if src is None else src, folds[reduce])


def _filled(name: str, x: Tensor, dim: int, index: Tensor, value: Any) -> Tensor:
    axis, number = axis_of(dim, x.ndim, name), as_values(x, value, name)
    check_index(name, index)
    if index.ndim > 1 or number.ndim:
        raise RuntimeError(
            f"{name}: expected a vector of indices and one value, got shapes "
            f"{index.shape} and {number.shape}"
        )
    return _applied(IndexPut((axis,), name), x, index.reshape(-1), number.to(x), None)


def _put(name: str, x: Tensor, index: Tensor, source: Tensor, accumulate: bool) -> Tensor:
    check_index(name, index)
    x, source = _matched(name, x, source)
    if index.numel() != source.numel():
        raise IndexError(f"{name}: got {index.numel()} indices for {source.numel()} values")
    op, values, places = (
        IndexPut((0,), name, True, accumulate),
        source if source.ndim == 1 else source.reshape(-1),
        index if index.ndim == 1 else index.reshape(-1),
    )
    if not name.endswith("_"):
        return record(op, x.reshape(-1), values, places).reshape(x.shape)
    with claimed(x, name, values):
        if x.is_contiguous():
            put(op, x.view(-1), values, [places])
        else:
            record(op._reader(), x.new_zeros(()).expand(x.numel()), places)  # checks the range
            coordinates = [places // math.prod(x.shape[a + 1 :]) % n for a, n in enumerate(x.shape)]
            put(IndexPut(tuple(range(x.ndim)), name, True, accumulate), x, values, coordinates)
    return x


def _masked(name: str, x: Tensor, mask: Tensor, source: Tensor) -> Tensor:
    check_mask(name, mask)
    shape = broadcast(name, x.shape, mask.shape)
    if name.endswith("_") and shape != x.shape:
        raise RuntimeError(f"{name}: a mask of shape {mask.shape} does not fit the shape {x.shape}")
    places = record(FlatNonZero(), mask if mask.shape == shape else mask.expand(shape))
    if len(places) > source.numel():
        raise RuntimeError(f"{name}: the mask takes {len(places)} values, but got {source.numel()}")
    base = x if shape == x.shape else x.expand(shape)
    return _put(name, base, places, source.reshape(-1)[: len(places)], False)


def _is_index_array(item: Any) -> bool:
    return isinstance(item, Tensor) and item.ndim > 0


def _index_put(
    name: str, x: Tensor, indices: Sequence[Any], values: Any, accumulate: bool
) -> Tensor:
    x, values = _matched(name, x, as_values(x, values, name))
    key = tuple(slice(None) if i is None else i for i in indices)
    if not name.endswith("_") and key and all(map(_is_index_array, indices)):
        _, axes, arrays = subscripts.parse(x, key)
        values = values_for(x, axes, arrays, values, name)
        return record(IndexPut(axes, name, accumulate=accumulate), x, values, *arrays)
    target = x if name.endswith("_") else like_all(x.clone(), (values, indices))
    with claimed(target, name, values):
        assign_at(target, key, values, name, accumulate)
    return target


def _scaled(source: Tensor, alpha: Number) -> Tensor:
    return source if is_one(alpha) else source * source.new_full((), alpha)


class ScatteringMethods(TensorBase):
    __slots__ = ()

    @numpy_keywords
    def scatter(
        self: Tensor,
        dim: int,
        index: Tensor,
        src: Tensor | Number | None = None,
        *,
        value: Number | None = None,
        reduce: str | None = None,
    ) -> Tensor:
        """Set `out[index[i, j], j] = src[i, j]` for `dim=0`, and likewise for other axes.

        `src` may be a number. `reduce` is None, "add" or "multiply".

        >>> lucid.zeros(1, 3).scatter(1, lucid.tensor([[2]]), 1.0)
        tensor([[0., 0., 1.]])
        """
        return _scatter("scatter", self, dim, index, src, value, reduce)

    @numpy_keywords
    def scatter_add(self: Tensor, dim: int, index: Tensor, src: Tensor) -> Tensor:
        """Return `scatter` that adds to what is there."""
        return _scattered("scatter_add", self, dim, index, src, "sum")

    @numpy_keywords
    def scatter_reduce(
        self: Tensor,
        dim: int,
        index: Tensor,
        src: Tensor,
        reduce: str,
        *,
        include_self: bool = True,
    ) -> Tensor:
        """Return `scatter` that combines by "sum", "prod", "mean", "amax" or "amin"."""
        return _scattered("scatter_reduce", self, dim, index, src, str(reduce), include_self)

    @numpy_keywords
    def index_copy(self: Tensor, dim: int, index: Tensor, source: Tensor) -> Tensor:
        """Set `out[index[i]] = source[i]` for `dim=0`, and likewise for other axes."""
        return _indexed("index_copy", self, dim, index, source, None)

    @numpy_keywords
    def index_add(
        self: Tensor, dim: int, index: Tensor, source: Tensor, *, alpha: Number = 1
    ) -> Tensor:
        """Add `alpha * source[i]` to `out[index[i]]` for `dim=0`, and likewise for other axes."""
        return _indexed("index_add", self, dim, index, _scaled(source, alpha), "sum")

    @numpy_keywords
    def index_reduce(
        self: Tensor,
        dim: int,
        index: Tensor,
        source: Tensor,
        reduce: str,
        *,
        include_self: bool = True,
    ) -> Tensor:
        """Return `index_copy` that combines as `scatter_reduce` does."""
        return _indexed("index_reduce", self, dim, index, source, str(reduce), include_self)

    @numpy_keywords
    def index_fill(self: Tensor, dim: int, index: Tensor, value: Tensor | Number) -> Tensor:
        """Fill the entries along `dim` that a vector of indices names with a number."""
        return _filled("index_fill", self, dim, index, value)

    def index_put(
        self: Tensor, indices: Sequence[Any], values: Tensor, accumulate: bool = False
    ) -> Tensor:
        """Set `out[indices] = values`. With `accumulate`, add them, once for each repeat."""
        return _index_put("index_put", self, indices, values, accumulate)

    def put(self: Tensor, index: Tensor, source: Tensor, accumulate: bool = False) -> Tensor:
        """Set, or add to, the elements at positions in the flattened tensor."""
        return _put("put", self, index, source, accumulate)

    def masked_scatter(self: Tensor, mask: Tensor, source: Tensor) -> Tensor:
        """Put the elements of `source`, in order, where `mask` is true."""
        return _masked("masked_scatter", self, mask, source)

    @numpy_keywords
    def scatter_(
        self: Tensor,
        dim: int,
        index: Tensor,
        src: Tensor | Number | None = None,
        *,
        value: Number | None = None,
        reduce: str | None = None,
    ) -> Tensor:
        """Do `scatter` in place."""
        return _scatter("scatter_", self, dim, index, src, value, reduce)

    @numpy_keywords
    def scatter_add_(self: Tensor, dim: int, index: Tensor, src: Tensor) -> Tensor:
        """Do `scatter_add` in place."""
        return _scattered("scatter_add_", self, dim, index, src, "sum")

    @numpy_keywords
    def scatter_reduce_(
        self: Tensor,
        dim: int,
        index: Tensor,
        src: Tensor,
        reduce: str,
        *,
        include_self: bool = True,
    ) -> Tensor:
        """Do `scatter_reduce` in place."""
        return _scattered("scatter_reduce_", self, dim, index, src, str(reduce), include_self)

    @numpy_keywords
    def index_copy_(self: Tensor, dim: int, index: Tensor, source: Tensor) -> Tensor:
        """Do `index_copy` in place."""
        return _indexed("index_copy_", self, dim, index, source, None)

    @numpy_keywords
    def index_add_(
        self: Tensor, dim: int, index: Tensor, source: Tensor, *, alpha: Number = 1
    ) -> Tensor:
        """Do `index_add` in place."""
        return _indexed("index_add_", self, dim, index, _scaled(source, alpha), "sum")

    @numpy_keywords
    def index_reduce_(
        self: Tensor,
        dim: int,
        index: Tensor,
        source: Tensor,
        reduce: str,
        *,
        include_self: bool = True,
    ) -> Tensor:
        """Do `index_reduce` in place."""
        return _indexed("index_reduce_", self, dim, index, source, str(reduce), include_self)

    @numpy_keywords
    def index_fill_(self: Tensor, dim: int, index: Tensor, value: Tensor | Number) -> Tensor:
        """Do `index_fill` in place."""
        return _filled("index_fill_", self, dim, index, value)

    def index_put_(
        self: Tensor, indices: Sequence[Any], values: Tensor, accumulate: bool = False
    ) -> Tensor:
        """Do `index_put` in place."""
        return _index_put("index_put_", self, indices, values, accumulate)

    def put_(self: Tensor, index: Tensor, source: Tensor, accumulate: bool = False) -> Tensor:
        """Do `put` in place."""
        return _put("put_", self, index, source, accumulate)

    def masked_scatter_(self: Tensor, mask: Tensor, source: Tensor) -> Tensor:
        """Do `masked_scatter` in place."""
        return _masked("masked_scatter_", self, mask, source)

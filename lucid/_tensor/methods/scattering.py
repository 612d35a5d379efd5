"""Methods that write or add values at indices. Each has a form that returns a new tensor."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from lucid._backend import dtypes
from lucid._backend.types import Number
from lucid._ops.indexing import ExtremeAt, IndexPut, Scatter
from lucid._tensor import subscripts
from lucid._tensor.arguments import axis_of, broadcast, fits
from lucid._tensor.base import Tensor, TensorBase
from lucid._tensor.keywords import numpy_keywords
from lucid._tensor.methods.indexing import check_index, check_mask, counting, put
from lucid._tensor.methods.writing import as_values
from lucid._tensor.promotion import cast, dtypes_clash
from lucid._tensor.recording import record
from lucid._tensor.sampling import placed
from lucid._tensor.writes import update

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
    """Return `x` with `values` written where `op` puts them, or folded into what is there.

    A plain write or sum whose name ends in "_" changes `x` itself.
    """
    name = op.call

    def written(base: Tensor, new: Tensor, accumulate: bool = False) -> Tensor:
        return record(type(op)(op.axes, name, False, accumulate), (base, new, index))

    if reduce is None or (reduce == "sum" and include_self):
        op.accumulate = reduce is not None
        return put(op, x, values, [index]) if name.endswith("_") else record(op, (x, values, index))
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
    flat = x.reshape(-1)
    reader = op._reader()
    reader.wrap = False
    where = record(reader, (counting(flat, 0).reshape(x.shape), index))
    values, where = values.expand(where.shape).reshape(-1), where.reshape(-1)
    if not where.numel():
        return x.clone()
    if reduce == "prod":
        return _product_at(flat, values, where).reshape(x.shape)
    fold = ExtremeAt("maximum" if reduce == "amax" else "minimum")
    return record(fold, (flat, values, where)).reshape(x.shape)


def _identity(reduce: str, dtype: dtypes.DType) -> Number:
    if reduce not in ("amax", "amin"):
        return int(reduce == "prod")
    if dtype._kind == dtypes.INTEGRAL:
        return dtypes.iinfo(dtype).min if reduce == "amax" else dtypes.iinfo(dtype).max
    if dtype is dtypes.bool:
        return reduce == "amin"
    return -math.inf if reduce == "amax" else math.inf


def _product_at(x: Tensor, values: Tensor, where: Tensor) -> Tensor:
    """Multiply neighbours with one destination in pairs, until each destination has one factor."""
    order = where.argsort()
    values, places = values[order], where._host()[order._host()]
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
    base, index = (t if t.ndim else t.reshape(1) for t in (x, index))
    values = src if isinstance(src, Tensor) else as_values(x, src, name).expand(index.shape)
    values = values if values.ndim else values.reshape(1)
    sides = enumerate(zip(index.shape, base.shape, values.shape, strict=False))
    if not index.ndim == base.ndim == values.ndim or any(
        size > given or (other != axis and size > own) for other, (size, own, given) in sides
    ):
        raise RuntimeError(
            f"{name}: an index of shape {index.shape} must fit in the values' shape "
            f"{values.shape} and, outside dimension {axis}, in the tensor's shape {x.shape}"
        )
    if values.shape != index.shape:
        values = values[tuple(slice(size) for size in index.shape)]
    result = _combined(Scatter((axis,), name, False), base, index, values, *how)
    return result if x.ndim else result.reshape(())


def _indexed(name: str, x: Tensor, dim: int, index: Tensor, source: Tensor, *how: Any) -> Tensor:
    """The `index_add` family, in which `index` has an entry for each slice along `dim`."""
    axis = axis_of(dim, x.ndim, name)
    check_index(name, index)
    x, source = _matched(name, x, source)
    base, values, vector = (t if t.ndim else t.reshape(1) for t in (x, source, index))
    wanted = (*base.shape[:axis], index.numel(), *base.shape[axis + 1 :])
    if (
        index.ndim > 1
        or values.shape != wanted
        or (name.startswith("index_add") and source.ndim != x.ndim)
    ):
        raise RuntimeError(
            f"{name}: expected a vector of indices and values of shape {wanted if x.ndim else ()}, "
            f"got shapes {index.shape} and {source.shape}"
        )
    result = _combined(IndexPut((axis,), name, False), base, vector, values, *how)
    return result if x.ndim else result.reshape(())


def _scaled(source: Tensor, alpha: Number) -> Tensor:
    return source if alpha == 1 else source * source.new_full((), alpha)


class Scattering(TensorBase):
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
        folds = {None: None, "add": "sum", "multiply": "prod"}
        if reduce not in folds:
            raise RuntimeError(f"scatter: reduce must be 'add' or 'multiply', got {reduce!r}")
        if (src is None) == (value is None):
            raise TypeError("scatter: give one of src and value")
        return _scattered("scatter", self, dim, index, value if src is None else src, folds[reduce])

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
        axis, number = axis_of(dim, self.ndim, "index_fill"), as_values(self, value, "index_fill")
        check_index("index_fill", index)
        if index.ndim > 1 or number.ndim:
            raise RuntimeError(
                "index_fill: expected a vector of indices and one value, got shapes "
                f"{index.shape} and {number.shape}"
            )
        if not self.ndim:
            return self.reshape(1).index_fill(0, index, value).reshape(())
        return record(IndexPut((axis,), "index_fill"), (self, number.to(self), index.reshape(-1)))

    def index_put(
        self: Tensor, indices: Sequence[Any], values: Tensor, accumulate: bool = False
    ) -> Tensor:
        """Set `out[indices] = values`. With `accumulate`, add them, once for each repeat."""
        key = tuple(slice(None) if index is None else index for index in indices)
        values = as_values(self, values, "index_put")
        self, values = _matched("index_put", self, values)
        basic, axes, arrays = subscripts.parse(self, key)
        if not accumulate or not axes:
            out = self.clone()
            out[key] = out[key] + values if accumulate else values
            return out
        view = self[basic]
        if not fits(values.shape, shape := subscripts.indexed_shape(view.shape, axes, arrays)):
            raise RuntimeError(f"index_put: shape {values.shape} does not broadcast to {shape}")
        total = record(IndexPut(axes, accumulate=True), (view, values, *arrays))
        if view.numel() == self.numel():
            return total if total.shape == self.shape else total.reshape(self.shape)
        out = self.clone()
        out[basic] = total
        return out

    def put(self: Tensor, index: Tensor, source: Tensor, accumulate: bool = False) -> Tensor:
        """Set, or add to, the elements at positions in the flattened tensor."""
        check_index("put", index)
        self, source = _matched("put", self, source)
        if index.numel() != source.numel():
            raise IndexError(f"put: got {index.numel()} indices for {source.numel()} values")
        flat = (self.reshape(-1), source.reshape(-1), index.reshape(-1))
        return record(IndexPut((0,), "put", True, accumulate), flat).reshape(self.shape)

    def masked_scatter(self: Tensor, mask: Tensor, source: Tensor) -> Tensor:
        """Put the elements of `source`, in order, where `mask` is true."""
        check_mask("masked_scatter", mask)
        self, source = _matched("masked_scatter", self, source)
        shape = broadcast("masked_scatter", self.shape, mask.shape)
        places = mask.expand(shape).reshape(-1).nonzero().reshape(-1)
        if len(places) > source.numel():
            raise RuntimeError(
                f"masked_scatter: the mask takes {len(places)} values, but got {source.numel()}"
            )
        return self.expand(shape).put(places, source.reshape(-1)[: len(places)])

    @numpy_keywords
    def scatter_(
        self: Tensor, dim: int, index: Tensor, src: Tensor | Number | None = None, **options: Any
    ) -> Tensor:
        """Do `scatter` in place."""
        return update(self, "scatter_", Scattering.scatter, dim, index, src, **options)

    @numpy_keywords
    def scatter_add_(self: Tensor, dim: int, index: Tensor, src: Tensor) -> Tensor:
        """Do `scatter_add` in place."""
        _scattered("scatter_add_", self, dim, index, src, "sum")
        return self

    @numpy_keywords
    def scatter_reduce_(
        self: Tensor, dim: int, index: Tensor, src: Tensor, reduce: str, **options: bool
    ) -> Tensor:
        """Do `scatter_reduce` in place."""
        method = Scattering.scatter_reduce
        return update(self, "scatter_reduce_", method, dim, index, src, reduce, **options)

    @numpy_keywords
    def index_copy_(self: Tensor, dim: int, index: Tensor, source: Tensor) -> Tensor:
        """Do `index_copy` in place."""
        _indexed("index_copy_", self, dim, index, source, None)
        return self

    @numpy_keywords
    def index_add_(
        self: Tensor, dim: int, index: Tensor, source: Tensor, *, alpha: Number = 1
    ) -> Tensor:
        """Do `index_add` in place."""
        _indexed("index_add_", self, dim, index, _scaled(source, alpha), "sum")
        return self

    @numpy_keywords
    def index_reduce_(
        self: Tensor, dim: int, index: Tensor, source: Tensor, reduce: str, **options: bool
    ) -> Tensor:
        """Do `index_reduce` in place."""
        method = Scattering.index_reduce
        return update(self, "index_reduce_", method, dim, index, source, reduce, **options)

    @numpy_keywords
    def index_fill_(self: Tensor, dim: int, index: Tensor, value: Tensor | Number) -> Tensor:
        """Do `index_fill` in place."""
        return update(self, "index_fill_", Scattering.index_fill, dim, index, value)

    def index_put_(
        self: Tensor, indices: Sequence[Any], values: Tensor, accumulate: bool = False
    ) -> Tensor:
        """Do `index_put` in place."""
        return update(self, "index_put_", Scattering.index_put, indices, values, accumulate)

    def put_(self: Tensor, index: Tensor, source: Tensor, accumulate: bool = False) -> Tensor:
        """Do `put` in place."""
        return update(self, "put_", Scattering.put, index, source, accumulate)

    def masked_scatter_(self: Tensor, mask: Tensor, source: Tensor) -> Tensor:
        """Do `masked_scatter` in place."""
        return update(self, "masked_scatter_", Scattering.masked_scatter, mask, source)

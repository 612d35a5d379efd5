"""Methods that sort, or pick elements by their rank."""

from __future__ import annotations

import math
from typing import Any

from lucid._backend import dtypes
from lucid._ops.ordering import ArgSort
from lucid._tensor.arguments import axis_of, integer
from lucid._tensor.base import Tensor, TensorBase
from lucid._tensor.keywords import numpy_keywords
from lucid._tensor.methods.comparison import check_real
from lucid._tensor.methods.indexing import counting
from lucid._tensor.methods.reductions import ValuesAndIndices, nonempty_axes, picked
from lucid._tensor.recording import record


def _length(x: Tensor, axis: int) -> int:
    return x.shape[axis] if x.ndim else 1


def _order(name: str, x: Tensor, dim: int, descending: bool, count: int | None = None) -> Tensor:
    check_real(name, x)
    axis = axis_of(dim, x.ndim, name)
    if not x.ndim:
        return x.new_zeros((), dtype=dtypes.int64)
    op = ArgSort(axis, descending, x.shape[axis] if count is None else count)
    return record(op, x)


def _middle(name: str, x: Tensor, dim: int | None, keepdim: bool) -> Any:
    """`median` and `nanmedian`: the lower of the two middle elements."""
    if dim is None:
        if not x.numel():
            return x.new_full((), math.nan) if x.is_floating_point() else _middle(name, x, 0, False)
        value = _middle(name, x.detach().reshape(-1), 0, False).values
        if not x.requires_grad:
            return value
        others = (x != value) & ~(x.isnan() & value.isnan())
        return x.masked_fill(others, -math.inf).amax()  # equal elements share the gradient
    nonempty_axes(name, x, dim)
    axis = axis_of(dim, x.ndim, name)
    size, nans = _length(x, axis), x.isnan().sum(axis, True)
    if name == "nanmedian":
        rank = (size - 1 - nans).clamp(min=0) // 2
    else:  # the first NaN, if there is one
        rank = (size - nans).where(nans > 0, (size - 1) // 2)
    return picked(x, axis, _order(name, x, axis, False).gather(axis, rank), keepdim)


class Sorting(TensorBase):
    __slots__ = ()

    @numpy_keywords
    def sort(
        self: Tensor, dim: int = -1, descending: bool = False, *, stable: bool | None = False
    ) -> ValuesAndIndices:
        """Sort along `dim`. Equal elements always keep their order, and NaN is the greatest.

        >>> lucid.tensor([3, 1, 2]).sort().indices
        tensor([1, 2, 0])
        """
        return picked(self, dim, _order("sort", self, dim, descending), True)

    @numpy_keywords
    def argsort(
        self: Tensor, dim: int = -1, descending: bool = False, *, stable: bool | None = False
    ) -> Tensor:
        """Return the indices that `sort` gives."""
        return _order("argsort", self, dim, descending)

    def msort(self: Tensor) -> Tensor:
        """Return the values sorted along the first axis."""
        return self.sort(0).values

    @numpy_keywords
    def topk(
        self: Tensor, k: int, dim: int = -1, largest: bool = True, sorted: bool = True
    ) -> ValuesAndIndices:
        """Return the `k` greatest, or least, elements along `dim`, always in order.

        >>> lucid.tensor([1.0, 5.0, 3.0]).topk(2).values
        tensor([5., 3.])
        """
        k, size = integer(k, "topk"), _length(self, axis_of(dim, self.ndim, "topk"))
        if not 0 <= k <= size:
            raise RuntimeError(f"topk: k must be from 0 to the size {size}, got {k}")
        return picked(self, dim, _order("topk", self, dim, largest, k), True)

    @numpy_keywords
    def kthvalue(self: Tensor, k: int, dim: int = -1, keepdim: bool = False) -> ValuesAndIndices:
        """Return the `k`-th least element along `dim`, counting from 1."""
        axis = axis_of(dim, self.ndim, "kthvalue")
        k, size = integer(k, "kthvalue"), _length(self, axis)
        if not 1 <= k <= size:
            raise RuntimeError(f"kthvalue: k must be from 1 to the size {size}, got {k}")
        order = _order("kthvalue", self, axis, False, k)
        index = order.narrow(axis, k - 1, 1).clone() if self.ndim else order
        return picked(self, axis, index, keepdim)

    @numpy_keywords
    def median(self: Tensor, dim: int | None = None, keepdim: bool = False) -> Any:
        """Return the lower median, or `(values, indices)` along `dim`. A NaN makes it NaN."""
        return _middle("median", self, dim, keepdim)

    @numpy_keywords
    def nanmedian(self: Tensor, dim: int | None = None, keepdim: bool = False) -> Any:
        """Return `median` of the elements that are not NaN."""
        return _middle("nanmedian", self, dim, keepdim)

    @numpy_keywords
    def mode(self: Tensor, dim: int = -1, keepdim: bool = False) -> ValuesAndIndices:
        """Return the least of the most frequent elements along `dim`, and its last index."""
        nonempty_axes("mode", self, dim)
        axis = axis_of(dim, self.ndim, "mode")
        values, order = self.detach().sort(axis)
        if self.ndim:
            steps = counting(values, axis)
            run_starts = (steps * (values != values.roll(1, axis))).cummax(axis).values
            order = order.gather(axis, (steps - run_starts).argmax(axis, True))
        return picked(self, axis, order, keepdim)

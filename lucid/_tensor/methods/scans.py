"""Methods that run along an axis: running totals and differences."""

from __future__ import annotations

from lucid._backend import dtypes
from lucid._backend.dtypes import DType
from lucid._ops import scans as ops
from lucid._ops.joining import Concat
from lucid._tensor.arguments import axis_of
from lucid._tensor.base import Tensor, TensorBase
from lucid._tensor.keywords import numpy_keywords
from lucid._tensor.methods.comparison import check_real
from lucid._tensor.methods.elementwise import floating
from lucid._tensor.methods.reductions import ValuesAndIndices, picked, summable
from lucid._tensor.methods.shapes import along
from lucid._tensor.promotion import cast
from lucid._tensor.recording import record
from lucid._tensor.writes import update


def _scanned(name: str, op: type[ops.Scan], x: Tensor, dim: int) -> Tensor:
    axis = axis_of(dim, x.ndim, name)
    return cast(record(op(axis), x), x.dtype) if x.ndim and x.numel() else x.clone()


def reversed_order(x: Tensor) -> Tensor:
    """Return values whose order is the opposite of that of `x`."""
    return -x if x.is_floating_point() else ~x


def _running_extreme(name: str, x: Tensor, keys: Tensor, dim: int) -> ValuesAndIndices:
    axis = axis_of(dim, x.ndim, name)
    if not (x.ndim and x.numel()):
        return ValuesAndIndices(x.clone(), x.new_zeros(x.shape, dtype=dtypes.int64))
    return picked(x, axis, record(ops.RunningArgMax(axis), keys), True)


class Scans(TensorBase):
    __slots__ = ()

    @numpy_keywords
    def cumsum(self: Tensor, dim: int, *, dtype: DType | None = None) -> Tensor:
        """Return the running sums along `dim`."""
        return _scanned("cumsum", ops.CumulativeSum, summable(self, dtype), dim)

    @numpy_keywords
    def cumprod(self: Tensor, dim: int, *, dtype: DType | None = None) -> Tensor:
        """Return the running products along `dim`."""
        return _scanned("cumprod", ops.CumulativeProduct, summable(self, dtype), dim)

    @numpy_keywords
    def logcumsumexp(self: Tensor, dim: int) -> Tensor:
        """Return `log(exp(x).cumsum(dim))`, computed without overflow."""
        check_real("logcumsumexp", self)
        return _scanned("logcumsumexp", ops.LogCumSumExp, floating("logcumsumexp", self)[0], dim)

    @numpy_keywords
    def cummax(self: Tensor, dim: int) -> ValuesAndIndices:
        """Return the greatest element so far along `dim`, and its last index."""
        check_real("cummax", self)
        return _running_extreme("cummax", self, self, dim)

    @numpy_keywords
    def cummin(self: Tensor, dim: int) -> ValuesAndIndices:
        """Return the least element so far along `dim`, and its last index."""
        check_real("cummin", self)
        return _running_extreme("cummin", self, reversed_order(self.detach()), dim)

    @numpy_keywords
    def diff(
        self: Tensor,
        n: int = 1,
        dim: int = -1,
        prepend: Tensor | None = None,
        append: Tensor | None = None,
    ) -> Tensor:
        """Return the differences between neighbours along `dim`, taken `n` times."""
        axis = axis_of(dim, self.ndim, "diff", scalar_ok=False)
        if n < 0:
            raise RuntimeError(f"diff: the order cannot be negative, got {n}")
        if not n:
            return self.clone()
        parts = [part for part in (prepend, self, append) if part is not None]
        shapes = [part.shape for part in parts]
        if len({(len(shape), *shape[:axis], *shape[axis + 1 :]) for shape in shapes}) > 1:
            raise RuntimeError(f"diff: shapes {shapes} differ outside dimension {axis}")
        x = record(Concat(axis), *parts) if len(parts) > 1 else self
        for _ in range(min(n, x.shape[axis])):
            later, earlier = along(x, axis, slice(1, None)), along(x, axis, slice(-1))
            x = later ^ earlier if x.dtype is dtypes.bool else later - earlier
        return x

    @numpy_keywords
    def cumsum_(self: Tensor, dim: int) -> Tensor:
        """Do `cumsum` in place."""
        return update(self, "cumsum_", Scans.cumsum, dim)

    @numpy_keywords
    def cumprod_(self: Tensor, dim: int) -> Tensor:
        """Do `cumprod` in place."""
        return update(self, "cumprod_", Scans.cumprod, dim)

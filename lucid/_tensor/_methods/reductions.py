"""Methods that combine the elements along axes, at once or as running totals."""

from __future__ import annotations

import math
from typing import Any, NamedTuple

from lucid._backend import dtypes
from lucid._backend.dtypes import DType
from lucid._backend.types import Shape
from lucid._ops import reductions as ops
from lucid._ops.indexing import Gather
from lucid._ops.joining import Concat
from lucid._ops.views import Reshape
from lucid._tensor._methods.comparison import check_real
from lucid._tensor._methods.elementwise import floating
from lucid._tensor._methods.views import along
from lucid._tensor.arguments import Dims, axes_of, axis_of, fits, sizes
from lucid._tensor.base import Tensor, TensorBase
from lucid._tensor.keywords import numpy_keywords
from lucid._tensor.promotion import cast
from lucid._tensor.recording import record
from lucid._tensor.writes import update


class ValuesAndIndices(NamedTuple):
    values: Tensor
    indices: Tensor


class MinAndMax(NamedTuple):
    min: Tensor
    max: Tensor


def count_along(x: Tensor, axes: Shape) -> int:
    return math.prod([x._data.shape[axis] for axis in axes])


def summable(x: Tensor, dtype: DType | None) -> Tensor:
    return cast(x, dtype or (x.dtype if dtypes.is_inexact(x.dtype) else dtypes.int64))


def widened(name: str, x: Tensor) -> Tensor:
    """Return a floating-point tensor with at least 32 bits an element."""
    if not dtypes.is_inexact(x.dtype):
        raise RuntimeError(f"{name}: expected a floating-point tensor, got {x.dtype}; use .float()")
    return x.float() if x.dtype in dtypes.HALVES else x


def nonempty_axes(name: str, x: Tensor, dim: Dims) -> Shape:
    axes = axes_of(dim, x.ndim, name)
    if not count_along(x, axes):
        raise IndexError(f"{name}: a tensor of shape {x.shape} has no elements along {axes}")
    if x.is_complex():
        raise RuntimeError(f"{name}: complex numbers have no order")
    return axes


def _locate(name: str, x: Tensor, dim: int | None, keepdim: bool) -> Tensor:
    """Return the first index of the extreme that `name` ends with."""
    axes = nonempty_axes(name, x, dim)
    if dim is None or not x.ndim:
        place = _locate(name, x.reshape(-1), 0, False)
        return place.reshape((1,) * x.ndim) if keepdim else place
    if not x.numel():
        return x.new_zeros(x.shape, dtype=dtypes.int64).sum(axes, keepdim)
    return record((ops.ArgMin if name.endswith("min") else ops.ArgMax)(axes, keepdim), x)


def _extreme(name: str, x: Tensor, dim: Any, keepdim: bool, numpy: dict[str, Any]) -> Any:
    """`max` and `min`, whose arguments decide between four meanings."""
    greatest = name == "max"
    other = numpy.pop("other", dim if isinstance(dim, Tensor) else None)
    keepdim, axis = numpy.pop("keepdims", keepdim), numpy.pop("axis", None)
    if numpy or (axis is not None and dim is not None):
        raise TypeError(f"{name}: unexpected arguments {[*numpy] or ['dim', 'axis']}")
    if other is not None:
        return x.maximum(other) if greatest else x.minimum(other)
    if dim is None:
        op = (ops.Max if greatest else ops.Min)(nonempty_axes(name, x, axis), keepdim)
        return record(op, x)
    dim = axis_of(dim, x.ndim, name)
    return picked(x, dim, _locate(name, x, dim, True), keepdim)


def _truth(name: str, op: type[ops.Reduction], x: Tensor, dim: Dims, keepdim: bool) -> Tensor:
    """`any` and `all`, for which an empty list of dimensions reduces nothing."""
    axes = () if isinstance(dim, tuple | list) and not dim else axes_of(dim, x.ndim, name)
    truth = record(op(axes, keepdim), x.bool())
    return truth.byte() if x.dtype is dtypes.uint8 else truth


def picked(x: Tensor, axis: int, indices: Tensor, keepdim: bool) -> ValuesAndIndices:
    """Return the elements that one index for each line along `axis` names, and the indices."""
    if not x.ndim:
        return ValuesAndIndices(x.clone(), indices)
    axis %= x.ndim
    values = record(Gather((axis,)), x, indices)
    if not keepdim:
        shape = (*x._data.shape[:axis], *x._data.shape[axis + 1 :])
        values, indices = (record(Reshape(shape), part) for part in (values, indices))
    return ValuesAndIndices(values, indices)


def _scanned(name: str, op: type[ops.Scan], x: Tensor, dim: int) -> Tensor:
    axis = axis_of(dim, x.ndim, name)
    return cast(record(op(axis), x), x.dtype) if x.ndim and x.numel() else x.clone()


def _running_extreme(name: str, x: Tensor, dim: int) -> ValuesAndIndices:
    axis = axis_of(dim, x.ndim, name)
    if not (x.ndim and x.numel()):
        return ValuesAndIndices(x.clone(), x.new_zeros(x.shape, dtype=dtypes.int64))
    return picked(x, axis, record(ops.RunningArgMax(axis, name == "cummax"), x), True)


def _normalized(name: str, op: Any, x: Tensor, dim: int, dtype: DType | None) -> Tensor:
    x = x if dtype is None else x.to(dtype)
    if not x.dtype.is_floating_point:
        raise RuntimeError(f"{name}: input must have a floating-point dtype, not {x.dtype}")
    axis = axis_of(dim, x.ndim, name)
    out = record(op(axis), x) if x.ndim else record(op(0), x.reshape(1)).reshape(())
    return out if dtype is None else out.to(dtype)  # autocast may have widened it


class ReductionsMethods(TensorBase):
    __slots__ = ()

    @numpy_keywords
    def sum(
        self: Tensor, dim: Dims = None, keepdim: bool = False, *, dtype: DType | None = None
    ) -> Tensor:
        """Return the sum over `dim`, or over everything. Integers and bools sum in int64.

        >>> lucid.ones(2, 3).sum(1)
        tensor([3., 3.])
        """
        op = ops.Sum(axes_of(dim, self._data.ndim, "sum"), keepdim)
        return record(op, self) if dtype is None else cast(record(op, cast(self, dtype)), dtype)

    @numpy_keywords
    def mean(
        self: Tensor, dim: Dims = None, keepdim: bool = False, *, dtype: DType | None = None
    ) -> Tensor:
        """Return the mean over `dim`, or over everything."""
        axes = axes_of(dim, self._data.ndim, "mean")
        if dtype is None and self._data.dtype is dtypes.float32.numpy:
            return record(ops.Mean(axes, keepdim), self)
        x = cast(self, dtype or self.dtype)
        return cast(record(ops.Mean(axes, keepdim), widened("mean", x)), x.dtype)

    @numpy_keywords
    def softmax(self: Tensor, dim: int, dtype: DType | None = None) -> Tensor:
        """Return `exp(x) / exp(x).sum(dim, keepdim=True)`."""
        return _normalized("softmax", ops.Softmax, self, dim, dtype)

    @numpy_keywords
    def log_softmax(self: Tensor, dim: int, dtype: DType | None = None) -> Tensor:
        """Return the logarithm of `softmax`, computed without overflow."""
        return _normalized("log_softmax", ops.LogSoftmax, self, dim, dtype)

    @numpy_keywords
    def nansum(
        self: Tensor, dim: Dims = None, keepdim: bool = False, *, dtype: DType | None = None
    ) -> Tensor:
        """Return the sum of the elements that are not NaN."""
        if not dtypes.is_inexact(self.dtype):
            return self.sum(dim, keepdim, dtype=dtype)
        if dtype is not None:
            return self.masked_fill(self.isnan(), 0).sum(dim, keepdim, dtype=dtype)
        return record(ops.NanSum(axes_of(dim, self.ndim, "nansum"), keepdim), self)

    @numpy_keywords
    def nanmean(
        self: Tensor, dim: Dims = None, keepdim: bool = False, *, dtype: DType | None = None
    ) -> Tensor:
        """Return the mean of the elements that are not NaN."""
        x = cast(self, dtype or self.dtype)
        wide, absent = widened("nanmean", x), x.isnan()
        share = cast(~absent, wide.dtype.to_real()).mean(dim, keepdim)
        return cast(wide.masked_fill(absent, 0).mean(dim, keepdim) / share, x.dtype)

    def sum_to_size(self: Tensor, *size: Any) -> Tensor:
        """Undo broadcasting: sum down to a shape that expands to this tensor's."""
        shape = sizes(size, "sum_to_size")
        if not fits(shape, self.shape):
            raise RuntimeError(f"sum_to_size: shape {shape} does not expand to {self.shape}")
        padded = (None,) * (self.ndim - len(shape)) + shape
        axes = [axis for axis, size in enumerate(self.shape) if size != padded[axis]]
        return self.sum(axes).reshape(shape) if axes else summable(self, None)

    @numpy_keywords
    def count_nonzero(self: Tensor, dim: Dims = None) -> Tensor:
        """Count the elements along `dim` that are not zero."""
        return self.bool().sum(dim)

    @numpy_keywords
    def prod(
        self: Tensor, dim: Dims = None, keepdim: bool = False, *, dtype: DType | None = None
    ) -> Tensor:
        """Return the product over `dim`, or over everything."""
        x, axes = summable(self, dtype), axes_of(dim, self.ndim, "prod")
        if len(axes) != 1:
            for axis in reversed(axes):
                x = x.prod(axis, keepdim, dtype=dtype)
            return x if axes else x.clone()
        return cast(record(ops.Prod(axes, keepdim), x), x.dtype)

    @numpy_keywords
    def logsumexp(self: Tensor, dim: Dims, keepdim: bool = False) -> Tensor:
        """Return `log(exp(x).sum(dim))`, computed without overflow."""
        axes = axes_of(dim, self.ndim, "logsumexp")
        if not self.numel():
            return self.sum(axes, keepdim).log()
        if self.is_complex():
            shift = self.real.detach().amax(axes, keepdim=True).nan_to_num(0, 0, 0)
            result = (self - shift).exp().sum(axes, keepdim).log()
            return result + shift.reshape(result.shape)
        return record(ops.LogSumExp(axes, keepdim), self)

    @numpy_keywords
    def amax(self: Tensor, dim: Dims = None, keepdim: bool = False) -> Tensor:
        """Return the greatest elements along `dim`. Equal ones share the gradient."""
        return record(ops.Max(nonempty_axes("amax", self, dim), keepdim), self)

    @numpy_keywords
    def amin(self: Tensor, dim: Dims = None, keepdim: bool = False) -> Tensor:
        """Return the least elements along `dim`. Equal ones share the gradient."""
        return record(ops.Min(nonempty_axes("amin", self, dim), keepdim), self)

    @numpy_keywords
    def aminmax(self: Tensor, *, dim: int | None = None, keepdim: bool = False) -> MinAndMax:
        """Return both `amin` and `amax`."""
        return MinAndMax(self.amin(dim, keepdim), self.amax(dim, keepdim))

    def max(self: Tensor, dim: Any = None, keepdim: bool = False, **numpy: Any) -> Any:
        """Return the greatest element, or `(values, indices)` along `dim`.

        With `axis=` it returns the values alone, as in NumPy. With a tensor it is `maximum`.

        >>> values, indices = lucid.tensor([[1, 5], [7, 2]]).max(1)
        >>> values.tolist(), indices.tolist()
        ([5, 7], [1, 0])
        """
        return _extreme("max", self, dim, keepdim, numpy)

    def min(self: Tensor, dim: Any = None, keepdim: bool = False, **numpy: Any) -> Any:
        """Return the least element, in the forms of `max`."""
        return _extreme("min", self, dim, keepdim, numpy)

    @numpy_keywords
    def argmax(self: Tensor, dim: int | None = None, keepdim: bool = False) -> Tensor:
        """Return the index of the first greatest element, along `dim` or in the flat tensor."""
        return _locate("argmax", self, dim, keepdim)

    @numpy_keywords
    def argmin(self: Tensor, dim: int | None = None, keepdim: bool = False) -> Tensor:
        """Return the index of the first least element, along `dim` or in the flat tensor."""
        return _locate("argmin", self, dim, keepdim)

    @numpy_keywords
    def any(self: Tensor, dim: Dims = None, keepdim: bool = False) -> Tensor:
        """Tell whether any element along `dim` is true."""
        return _truth("any", ops.AnyOf, self, dim, keepdim)

    @numpy_keywords
    def all(self: Tensor, dim: Dims = None, keepdim: bool = False) -> Tensor:
        """Tell whether every element along `dim` is true."""
        return _truth("all", ops.AllOf, self, dim, keepdim)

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
        return _running_extreme("cummax", self, dim)

    @numpy_keywords
    def cummin(self: Tensor, dim: int) -> ValuesAndIndices:
        """Return the least element so far along `dim`, and its last index."""
        check_real("cummin", self)
        return _running_extreme("cummin", self, dim)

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
        return update(self, "cumsum_", ReductionsMethods.cumsum, dim)

    @numpy_keywords
    def cumprod_(self: Tensor, dim: int) -> Tensor:
        """Do `cumprod` in place."""
        return update(self, "cumprod_", ReductionsMethods.cumprod, dim)

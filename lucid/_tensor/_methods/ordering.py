"""Methods that sort, search and count."""

from __future__ import annotations

import math
from typing import Any, NamedTuple

import numpy as np

from lucid._backend import dtypes, numpy_xp
from lucid._backend.twins.ordering import count_between, count_each, count_evenly
from lucid._graph import Operation
from lucid._ops.ordering import ArgMiddle, ArgMode, ArgSort, Median, NonZero, Unique
from lucid._tensor._methods.comparison import check_real
from lucid._tensor._methods.reductions import ValuesAndIndices, nonempty_axes, picked
from lucid._tensor.arguments import axis_of, integer
from lucid._tensor.base import Tensor, TensorBase
from lucid._tensor.construction import placed
from lucid._tensor.keywords import numpy_keywords
from lucid._tensor.recording import record
from lucid._tensor.untracking import as_number, refuse_tracked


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
        check_real(name, x)
        return record(Median(name == "nanmedian"), x if x.ndim == 1 else x.reshape(-1))
    nonempty_axes(name, x, dim)
    return _chosen(name, ArgMiddle(name == "nanmedian"), x, axis_of(dim, x.ndim, name), keepdim)


def _chosen(name: str, op: Operation, x: Tensor, axis: int, keepdim: bool) -> ValuesAndIndices:
    """Return the element that `op` finds in each line along an axis."""
    check_real(name, x)
    if not x.ndim:
        return picked(x, axis, x.new_zeros((), dtype=dtypes.int64), keepdim)
    lines = x if axis == x.ndim - 1 else x.movedim(axis, -1)
    lines = lines.float() if x.dtype in dtypes.HALVES else lines
    places = record(op, lines)
    found = picked(x, axis, places.unsqueeze(axis), True)
    return found if keepdim else ValuesAndIndices(found.values.squeeze(axis), places)


class Histogram(NamedTuple):
    hist: Tensor
    bin_edges: Any


def _grouped(
    name: str, x: Tensor, dim: int | None, return_inverse: bool, return_counts: bool
) -> Any:
    check_real(name, x)
    axis = 0 if dim is None else axis_of(dim, x.ndim, name, scalar_ok=False)
    source = items = x.reshape(-1) if dim is None and x.ndim != 1 else x
    if source.ndim > 1:
        items = source.movedim(axis, 0).flatten(1)
    op = Unique(name != "unique", bool(return_inverse), bool(return_counts))
    if not (return_inverse or return_counts):
        return source.index_select(axis, record(op, items))
    firsts, *extras = record(op, items)
    if return_inverse and source is not x:
        extras[0] = extras[0].reshape(x.shape)
    return source.index_select(axis, firsts), *extras


def host_values(name: str, x: Tensor) -> np.ndarray:
    """Return a floating-point tensor's values for counting, which has no gradient."""
    if not x.is_floating_point():
        raise RuntimeError(f"{name}: expected a floating-point tensor, got {x.dtype}")
    return x._host(name).astype(dtypes.promote_types(x.dtype, dtypes.float32).numpy, copy=False)


def _extent(values: np.ndarray) -> tuple[float, float]:
    return numpy_xp.min(values).item(), numpy_xp.max(values).item()


def _span(name: str, bins: int, low: Any, high: Any) -> tuple[float, float]:
    low, high = as_number(low, name), as_number(high, name)
    if bins <= 0 or not (math.isfinite(high - low) and low <= high):
        raise RuntimeError(f"{name}: cannot make {bins} bins from {low} to {high}")
    return low, high


def bin_edges(name: str, values: np.ndarray, bins: Any, limits: Any) -> np.ndarray:
    """Return the edges that `bins` gives: as they are, or evenly spaced if it is a count."""
    if isinstance(bins, Tensor):
        if bins.ndim != 1 or len(bins) < 2 or limits is not None:
            raise RuntimeError(f"{name}: edges must be a vector of two or more, with no range")
        edges = host_values(name, bins)
        if not (edges[:-1] <= edges[1:]).all():
            raise RuntimeError(f"{name}: the edges must be in rising order, got {bins}")
        return edges
    if limits is None:
        limits = _extent(values) if values.size else (0, 1)
    low, high = _span(name, bins, *limits)
    margin = 0.5 * (low == high)
    low, high = low - margin, high + margin
    edges = np.arange(integer(bins, name) + 1.0) * ((high - low) / bins) + low
    edges[-1] = high
    return edges.astype(values.dtype)


def histogram_of(
    name: str, x: Tensor, points: np.ndarray, edges: list[np.ndarray], weight: Any, density: bool
) -> Histogram:
    """Count the rows of `points` in a grid of bins, with the dtype and device of `x`."""
    if weight is not None and weight.numel() != len(points):
        raise RuntimeError(f"{name}: got {weight.numel()} weights for {len(points)} points")
    refuse_tracked(weight, name)
    weights = None if weight is None else host_values(name, weight).ravel()
    if len(edges) == 1 and weights is None and not density:
        counts = count_between(points, edges[0])
    else:
        with np.errstate(all="ignore"):
            counts, _ = np.histogramdd(points, edges, density=density, weights=weights)
    hist, *sides = [placed(np.array(part), x.dtype, x.device) for part in (counts, *edges)]
    return Histogram(hist, tuple(sides))


class OrderingMethods(TensorBase):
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
        return _chosen("mode", ArgMode(), self, axis_of(dim, self.ndim, "mode"), keepdim)

    def nonzero(self: Tensor, *, as_tuple: bool = False) -> Any:
        """Return the coordinates of the elements that are not zero: one a row, or by axis.

        >>> lucid.tensor([[0, 7], [8, 0]]).nonzero().tolist()
        [[0, 1], [1, 0]]
        """
        if as_tuple:
            return (self if self.ndim else self.reshape(1)).nonzero().unbind(1)
        return record(NonZero(), self.bool())

    def argwhere(self: Tensor) -> Tensor:
        """Return `nonzero()`."""
        return self.nonzero()

    def nonzero_static(self: Tensor, *, size: int, fill_value: int = -1) -> Tensor:
        """Return `nonzero()`, cut or padded to `size` rows."""
        rows = self.new_full((size, self.ndim), fill_value, dtype=dtypes.int64)
        found = self.nonzero()[:size]
        return rows.slice_scatter(found, 0, 0, len(found))

    @numpy_keywords
    def unique(
        self: Tensor,
        sorted: bool = True,
        return_inverse: bool = False,
        return_counts: bool = False,
        dim: int | None = None,
    ) -> Any:
        """Return the distinct elements, or slices along `dim`, always in order.

        On request it adds each element's place among them, and how often each occurs.
        The gradient goes to each one's first occurrence.
        """
        return _grouped("unique", self, dim, return_inverse, return_counts)

    @numpy_keywords
    def unique_consecutive(
        self: Tensor,
        return_inverse: bool = False,
        return_counts: bool = False,
        dim: int | None = None,
    ) -> Any:
        """Return the first of each run of equal elements, in the forms of `unique`."""
        return _grouped("unique_consecutive", self, dim, return_inverse, return_counts)

    def bincount(self: Tensor, weights: Tensor | None = None, minlength: int = 0) -> Tensor:
        """Count each integer in a vector, or sum the `weights` of its occurrences."""
        if self.ndim != 1 or self.dtype._kind != dtypes.INTEGRAL:
            raise RuntimeError(
                f"bincount: expected a vector of integers, got {self.dtype} of shape {self.shape}"
            )
        counts = count_each(self._host("bincount"), minlength) if minlength >= 0 else None
        if counts is None:
            raise RuntimeError("bincount: neither the values nor minlength can be negative")
        if weights is None or not self.numel():
            return placed(counts, dtypes.int64, self.device)
        if weights.shape != self.shape:
            raise RuntimeError(f"bincount: got weights {weights.shape} for values {self.shape}")
        if weights.dtype is not dtypes.float32:
            weights = weights.double()
        return weights.new_zeros(len(counts)).index_add(0, self.long(), weights)

    def histc(self: Tensor, bins: int = 100, min: float = 0, max: float = 0) -> Tensor:
        """Count the elements in equal bins from `min` to `max`, or over their own range."""
        values = host_values("histc", self)
        low, high = _extent(values) if min == max and values.size else (min, max)
        low, high = (low - 1, high + 1) if low == high else (low, high)
        bins, (low, high) = integer(bins, "histc"), _span("histc", bins, low, high)
        if (abs(low) + abs(high)) * bins > float(
            np.finfo(values.dtype).max
        ):  # places would overflow
            shrink = 2.0 ** -(bins.bit_length() + 1)
            values, low, high = values.astype(np.float64) * shrink, low * shrink, high * shrink
        counts = count_evenly(values, bins, low, high)
        return placed(counts, self.dtype, self.device)

    def histogram(
        self: Tensor,
        bins: int | Tensor = 100,
        *,
        range: tuple[float, float] | None = None,
        weight: Tensor | None = None,
        density: bool = False,
    ) -> Histogram:
        """Return the counts in some bins, and their edges. `bins` is a number or the edges."""
        values = host_values("histogram", self).reshape(-1, 1)
        edges = [bin_edges("histogram", values, bins, range)]
        hist, (sides,) = histogram_of("histogram", self, values, edges, weight, density)
        return Histogram(hist, sides)

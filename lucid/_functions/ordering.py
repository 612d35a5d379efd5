"""The top-level functions that sort, search and count."""

import math
from collections.abc import Callable, Sequence
from typing import Any

from lucid._backend import dtypes
from lucid._functions._wrappers import function, takes_out
from lucid._ops.ordering import IsIn, SearchSorted
from lucid._tensor import Tensor
from lucid._tensor._methods.comparison import check_real, wide_enough
from lucid._tensor._methods.ordering import Histogram, bin_edges, histogram_of, host_values
from lucid._tensor.arguments import sizes
from lucid._tensor.operators import Operand
from lucid._tensor.promotion import common
from lucid._tensor.recording import record

__all__ = [
    "argsort", "argwhere", "bincount", "bucketize", "histc", "histogram", "histogramdd", "isin",
    "kthvalue", "median", "mode", "msort", "nanmedian", "nonzero", "nonzero_static", "searchsorted",
    "sort", "topk", "unique", "unique_consecutive", "unravel_index",
]  # fmt: skip


sort = function(Tensor.sort)
argsort = function(Tensor.argsort)
msort = function(Tensor.msort)
topk = function(Tensor.topk)
kthvalue = function(Tensor.kthvalue)
median: Callable[..., Any] = function(Tensor.median)
nanmedian: Callable[..., Any] = function(Tensor.nanmedian)
mode = function(Tensor.mode)
nonzero = function(Tensor.nonzero)
argwhere = function(Tensor.argwhere)
nonzero_static = function(Tensor.nonzero_static)
unique: Callable[..., Any] = function(Tensor.unique)
unique_consecutive: Callable[..., Any] = function(Tensor.unique_consecutive)
bincount = function(Tensor.bincount)
histc = function(Tensor.histc)
histogram = function(Tensor.histogram)


def _comparable(name: str, a: Any, b: Any) -> Any:
    return common(name, wide_enough(a, b), wide_enough(b, a))


@takes_out
def searchsorted(
    sorted_sequence: Tensor,
    input: Operand,
    *,
    out_int32: bool = False,
    right: bool | None = None,
    side: str | None = None,
    sorter: Tensor | None = None,
) -> Tensor:
    """Return where each value would go in a sorted vector, or in its own row of a tensor.

    It goes before its equals, unless `right` is true or `side` is "right". `sorter` holds the
    indices that put an unsorted sequence in order.

    >>> lucid.searchsorted(lucid.tensor([1, 3, 5]), lucid.tensor([3, 6]))
    tensor([1, 3])
    """
    if side not in (None, "left", "right") or (side == "left" and right):
        raise RuntimeError(f"searchsorted: cannot search on side={side!r} with right={right}")
    check_real("searchsorted", sorted_sequence, input)
    ordered, values = _comparable("searchsorted", sorted_sequence, input)
    batch = ordered.shape[:-1]
    if not ordered.ndim or (batch and values.shape[:-1] != batch):
        raise RuntimeError(
            f"searchsorted: expected a vector, or shapes that differ only in the last size, got "
            f"{ordered.shape} and {values.shape}"
        )
    if sorter is not None:
        if sorter.shape != ordered.shape or sorter.dtype is not dtypes.int64:
            raise RuntimeError(
                f"searchsorted: sorter must be int64 of shape {ordered.shape}, got "
                f"{sorter.dtype} of shape {sorter.shape}"
            )
        ordered = ordered.gather(-1, sorter)
    found = record(SearchSorted(bool(right) or side == "right"), ordered, values)
    return found.int() if out_int32 else found


@takes_out
def bucketize(
    input: Operand, boundaries: Tensor, *, out_int32: bool = False, right: bool = False
) -> Tensor:
    """Return the number of the bucket that holds each element: `searchsorted` in a vector."""
    if boundaries.ndim != 1:
        raise RuntimeError(f"bucketize: boundaries must be a vector, got shape {boundaries.shape}")
    return searchsorted(boundaries, input, out_int32=out_int32, right=right)


@takes_out
def isin(
    elements: Operand, test_elements: Operand, *, assume_unique: bool = False, invert: bool = False
) -> Tensor:
    """Tell which `elements` are among `test_elements` or, with `invert`, which are not."""
    values, members = _comparable("isin", elements, test_elements)
    if not members.numel():
        return values.new_full(values.shape, invert, dtype=dtypes.bool)
    check_real("isin", values)
    found = record(IsIn(), values, members)
    return ~found if invert else found


def unravel_index(indices: Tensor, shape: int | Sequence[int]) -> tuple[Tensor, ...]:
    """Return, axis by axis, the coordinates of positions in a flattened tensor of this shape.

    A position beyond the last wraps round.
    """
    if indices.dtype._kind != dtypes.INTEGRAL:
        raise TypeError(f"unravel_index: expected integer indices, got {indices.dtype}")
    lengths, flat = sizes((shape,), "unravel_index"), indices.long()
    if 0 in lengths:
        if flat.numel():
            raise RuntimeError(f"unravel_index: shape {lengths} has no positions")
        return tuple(flat.clone() for _ in lengths)
    return tuple(flat // math.prod(lengths[axis + 1 :]) % n for axis, n in enumerate(lengths))


def histogramdd(
    input: Tensor,
    bins: Any,
    *,
    range: Sequence[float] | None = None,
    weight: Tensor | None = None,
    density: bool = False,
) -> Histogram:
    """Count points, whose coordinates are the last axis, in a grid. Also return its edges.

    `bins` is a number, or a number or edges for each coordinate. `range` is low, high, low...
    """
    if input.ndim < 2:
        raise RuntimeError(f"histogramdd: expected at least 2 dimensions, got shape {input.shape}")
    rank = input.shape[-1]
    points = host_values("histogramdd", input).reshape(math.prod(input.shape[:-1]), rank)
    bins = bins if isinstance(bins, Sequence) else [bins] * rank
    if len(bins) != rank or (range is not None and len(range) != 2 * rank):
        raise RuntimeError(f"histogramdd: bins and range must cover {rank} coordinates")
    edges = [
        bin_edges("histogramdd", points[:, i], count, range and range[2 * i : 2 * i + 2])
        for i, count in enumerate(bins)
    ]
    return histogram_of("histogramdd", input, points, edges, weight, density)

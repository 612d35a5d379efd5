"""The top-level functions that sort, search and count."""

from lucid._functions._from_method import function
from lucid._tensor import Tensor

__all__ = [
    "argsort", "argwhere", "bincount", "histc", "histogram", "kthvalue", "median", "mode", "msort",
    "nanmedian", "nonzero", "nonzero_static", "sort", "topk", "unique", "unique_consecutive",
]  # fmt: skip

sort = function(Tensor.sort)
argsort = function(Tensor.argsort)
msort = function(Tensor.msort)
topk = function(Tensor.topk)
kthvalue = function(Tensor.kthvalue)
median = function(Tensor.median)
nanmedian = function(Tensor.nanmedian)
mode = function(Tensor.mode)
nonzero = function(Tensor.nonzero)
argwhere = function(Tensor.argwhere)
nonzero_static = function(Tensor.nonzero_static)
unique = function(Tensor.unique)
unique_consecutive = function(Tensor.unique_consecutive)
bincount = function(Tensor.bincount)
histc = function(Tensor.histc)
histogram = function(Tensor.histogram)

"""The top-level functions that write or add values at indices."""

from lucid._functions._wrappers import function
from lucid._tensor import Tensor

__all__ = [
    "index_add", "index_copy", "index_fill", "index_put", "index_reduce", "masked_scatter", "put",
    "scatter", "scatter_add", "scatter_reduce",
]  # fmt: skip


scatter = function(Tensor.scatter)
scatter_add = function(Tensor.scatter_add)
scatter_reduce = function(Tensor.scatter_reduce)
index_add = function(Tensor.index_add)
index_copy = function(Tensor.index_copy)
index_reduce = function(Tensor.index_reduce)
index_fill = function(Tensor.index_fill)
index_put = function(Tensor.index_put)
put = function(Tensor.put)
masked_scatter = function(Tensor.masked_scatter)

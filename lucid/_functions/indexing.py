"""The top-level functions that read or write elements by index."""

from lucid._functions._from_method import function
from lucid._tensor import Tensor

__all__ = [
    "as_strided_scatter", "diagonal_scatter", "gather", "index_add", "index_copy", "index_fill",
    "index_put", "index_reduce", "index_select", "masked_scatter", "masked_select", "put",
    "scatter", "scatter_add", "scatter_reduce", "select_scatter", "slice_scatter", "take",
    "take_along_dim",
]  # fmt: skip

gather = function(Tensor.gather)
index_select = function(Tensor.index_select)
take = function(Tensor.take)
take_along_dim = function(Tensor.take_along_dim)
masked_select = function(Tensor.masked_select)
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
select_scatter = function(Tensor.select_scatter)
slice_scatter = function(Tensor.slice_scatter)
diagonal_scatter = function(Tensor.diagonal_scatter)
as_strided_scatter = function(Tensor.as_strided_scatter)

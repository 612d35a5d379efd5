"""The top-level functions that read elements by index."""

from lucid._functions._wrappers import function
from lucid._tensor import Tensor

__all__ = [
    "gather", "index_select", "masked_select", "take", "take_along_dim",
]  # fmt: skip


gather = function(Tensor.gather)
index_select = function(Tensor.index_select)
take = function(Tensor.take)
take_along_dim = function(Tensor.take_along_dim)
masked_select = function(Tensor.masked_select)

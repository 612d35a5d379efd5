"""The top-level functions about strides and diagonals."""

from lucid._functions._wrappers import function
from lucid._tensor import Tensor

__all__ = [
    "as_strided", "as_strided_scatter", "diag", "diag_embed", "diagflat", "diagonal",
    "diagonal_scatter", "tril", "triu",
]  # fmt: skip


as_strided = function(Tensor.as_strided)
diagonal = function(Tensor.diagonal)
diag = function(Tensor.diag)
diag_embed = function(Tensor.diag_embed)
diagflat = function(Tensor.diagflat)
tril = function(Tensor.tril)
triu = function(Tensor.triu)
diagonal_scatter = function(Tensor.diagonal_scatter)
as_strided_scatter = function(Tensor.as_strided_scatter)

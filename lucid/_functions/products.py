"""The top-level matrix and vector products."""

from lucid._functions._from_method import function
from lucid._tensor import Tensor

__all__ = [
    "bmm", "dot", "matmul", "mm", "mv", "outer",
]  # fmt: skip

matmul = function(Tensor.matmul)
mm = function(Tensor.mm)
bmm = function(Tensor.bmm)
mv = function(Tensor.mv)
dot = function(Tensor.dot)
outer = function(Tensor.outer)

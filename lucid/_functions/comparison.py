"""The top-level comparisons and choices."""

from lucid._functions._from_method import function
from lucid._tensor import Tensor
from lucid._tensor.methods.comparison import where

__all__ = [
    "bitwise_and", "bitwise_not", "bitwise_or", "bitwise_xor", "clamp", "clip", "eq", "equal", "ge",
    "gt", "isfinite", "isinf", "isnan", "le", "lt", "masked_fill", "maximum", "minimum", "ne",
    "where",
]  # fmt: skip

eq = function(Tensor.eq)
ne = function(Tensor.ne)
lt = function(Tensor.lt)
le = function(Tensor.le)
gt = function(Tensor.gt)
ge = function(Tensor.ge)
bitwise_and = function(Tensor.bitwise_and)
bitwise_or = function(Tensor.bitwise_or)
bitwise_xor = function(Tensor.bitwise_xor)
bitwise_not = function(Tensor.bitwise_not)
isnan = function(Tensor.isnan)
isinf = function(Tensor.isinf)
isfinite = function(Tensor.isfinite)
equal = function(Tensor.equal)
maximum = function(Tensor.maximum)
minimum = function(Tensor.minimum)
clamp = function(Tensor.clamp)
clip = function(Tensor.clip)
masked_fill = function(Tensor.masked_fill)

"""The top-level reductions."""

from lucid._functions._from_method import function
from lucid._tensor import Tensor

__all__ = [
    "all", "amax", "amin", "any", "argmax", "argmin", "cumsum", "logsumexp", "max", "mean", "min",
    "norm", "prod", "std", "sum", "var",
]  # fmt: skip

sum = function(Tensor.sum)
mean = function(Tensor.mean)
prod = function(Tensor.prod)
cumsum = function(Tensor.cumsum)
var = function(Tensor.var)
std = function(Tensor.std)
norm = function(Tensor.norm)
logsumexp = function(Tensor.logsumexp)
amax = function(Tensor.amax)
amin = function(Tensor.amin)
max = function(Tensor.max)
min = function(Tensor.min)
argmax = function(Tensor.argmax)
argmin = function(Tensor.argmin)
any = function(Tensor.any)
all = function(Tensor.all)

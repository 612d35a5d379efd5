"""The top-level reductions, running totals and statistics."""

from lucid._functions._from_method import function
from lucid._tensor import Tensor
from lucid._tensor.methods.statistics import std_mean, var_mean

__all__ = [
    "all", "amax", "amin", "aminmax", "any", "argmax", "argmin", "count_nonzero", "cummax",
    "cummin", "cumprod", "cumsum", "diff", "logcumsumexp", "logsumexp", "max", "mean", "min",
    "nanmean", "nanquantile", "nansum", "prod", "quantile", "std", "std_mean", "sum", "var",
    "var_mean",
]  # fmt: skip

sum = function(Tensor.sum)
nansum = function(Tensor.nansum)
mean = function(Tensor.mean)
nanmean = function(Tensor.nanmean)
prod = function(Tensor.prod)
count_nonzero = function(Tensor.count_nonzero)
logsumexp = function(Tensor.logsumexp)
amax = function(Tensor.amax)
amin = function(Tensor.amin)
aminmax = function(Tensor.aminmax)
max = function(Tensor.max)
min = function(Tensor.min)
argmax = function(Tensor.argmax)
argmin = function(Tensor.argmin)
any = function(Tensor.any)
all = function(Tensor.all)
cumsum = function(Tensor.cumsum)
cumprod = function(Tensor.cumprod)
logcumsumexp = function(Tensor.logcumsumexp)
cummax = function(Tensor.cummax)
cummin = function(Tensor.cummin)
diff = function(Tensor.diff)
var = function(Tensor.var)
std = function(Tensor.std)
quantile = function(Tensor.quantile)
nanquantile = function(Tensor.nanquantile)

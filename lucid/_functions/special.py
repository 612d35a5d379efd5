"""The top-level special functions."""

from lucid._functions._wrappers import function
from lucid._tensor import Tensor

__all__ = [
    "digamma", "erf", "erfc", "erfinv", "i0", "igamma", "igammac", "lgamma", "mvlgamma",
]  # fmt: skip


erf = function(Tensor.erf)
erfc = function(Tensor.erfc)
erfinv = function(Tensor.erfinv)
lgamma = function(Tensor.lgamma)
digamma = function(Tensor.digamma)
mvlgamma = function(Tensor.mvlgamma)
i0 = function(Tensor.i0)
igamma = function(Tensor.igamma)
igammac = function(Tensor.igammac)

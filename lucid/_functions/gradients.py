"""None"""

from lucid._functions._wrappers import function
from lucid._tensor import Tensor

__all__ = [
    "detach",
]  # fmt: skip


detach = function(Tensor.detach)

"""The top-level functions that rearrange or index a tensor."""

from lucid._functions._from_method import function
from lucid._tensor import Tensor

__all__ = [
    "broadcast_to", "chunk", "clone", "detach", "flatten", "flip", "gather", "index_select",
    "is_complex", "is_floating_point", "moveaxis", "movedim", "narrow", "numel", "permute",
    "reshape", "select", "split", "squeeze", "t", "transpose", "tril", "triu", "unbind",
    "unflatten", "unsqueeze",
]  # fmt: skip

reshape = function(Tensor.reshape)
flatten = function(Tensor.flatten)
unflatten = function(Tensor.unflatten)
squeeze = function(Tensor.squeeze)
unsqueeze = function(Tensor.unsqueeze)
permute = function(Tensor.permute)
transpose = function(Tensor.transpose)
t = function(Tensor.t)
movedim = function(Tensor.movedim)
moveaxis = function(Tensor.moveaxis)
broadcast_to = function(Tensor.broadcast_to)
narrow = function(Tensor.narrow)
select = function(Tensor.select)
unbind = function(Tensor.unbind)
split = function(Tensor.split)
chunk = function(Tensor.chunk)
flip = function(Tensor.flip)
tril = function(Tensor.tril)
triu = function(Tensor.triu)
gather = function(Tensor.gather)
index_select = function(Tensor.index_select)
clone = function(Tensor.clone)
detach = function(Tensor.detach)
numel = function(Tensor.numel)
is_floating_point = function(Tensor.is_floating_point)
is_complex = function(Tensor.is_complex)

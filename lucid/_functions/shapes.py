"""The top-level functions that rearrange a tensor."""

from typing import Any

from lucid._functions._from_method import function
from lucid._tensor import Tensor
from lucid._tensor.methods.indexing import counting

__all__ = [
    "adjoint", "as_strided", "broadcast_to", "chunk", "clone", "detach", "diag", "diag_embed",
    "diagflat", "diagonal", "dsplit", "flatten", "flip", "fliplr", "flipud", "hsplit", "is_complex",
    "is_floating_point", "is_signed", "moveaxis", "movedim", "narrow", "narrow_copy", "numel",
    "permute", "ravel", "repeat_interleave", "reshape", "roll", "rot90", "select", "split",
    "split_with_sizes", "squeeze", "swapaxes", "swapdims", "t", "tensor_split", "tile", "transpose",
    "tril", "triu", "unbind", "unflatten", "unsqueeze", "vsplit",
]  # fmt: skip

reshape = function(Tensor.reshape)
flatten = function(Tensor.flatten)
ravel = function(Tensor.ravel)
unflatten = function(Tensor.unflatten)
squeeze = function(Tensor.squeeze)
unsqueeze = function(Tensor.unsqueeze)
permute = function(Tensor.permute)
transpose = function(Tensor.transpose)
swapaxes = function(Tensor.swapaxes)
swapdims = function(Tensor.swapdims)
t = function(Tensor.t)
adjoint = function(Tensor.adjoint)
movedim = function(Tensor.movedim)
moveaxis = function(Tensor.moveaxis)
broadcast_to = function(Tensor.broadcast_to)
narrow = function(Tensor.narrow)
narrow_copy = function(Tensor.narrow_copy)
select = function(Tensor.select)
as_strided = function(Tensor.as_strided)
unbind = function(Tensor.unbind)
split = function(Tensor.split)
split_with_sizes = function(Tensor.split_with_sizes)
chunk = function(Tensor.chunk)
tensor_split = function(Tensor.tensor_split)
hsplit = function(Tensor.hsplit)
vsplit = function(Tensor.vsplit)
dsplit = function(Tensor.dsplit)
flip = function(Tensor.flip)
fliplr = function(Tensor.fliplr)
flipud = function(Tensor.flipud)
rot90 = function(Tensor.rot90)
roll = function(Tensor.roll)
tile = function(Tensor.tile)
diagonal = function(Tensor.diagonal)
diag = function(Tensor.diag)
diag_embed = function(Tensor.diag_embed)
diagflat = function(Tensor.diagflat)
tril = function(Tensor.tril)
triu = function(Tensor.triu)
clone = function(Tensor.clone)
detach = function(Tensor.detach)
numel = function(Tensor.numel)
is_floating_point = function(Tensor.is_floating_point)
is_complex = function(Tensor.is_complex)
is_signed = function(Tensor.is_signed)


def repeat_interleave(input: Tensor, repeats: Any = None, *args: Any, **kwargs: Any) -> Tensor:
    """Return `input.repeat_interleave(...)`. Alone, a vector of counts repeats 0, 1, 2..."""
    if repeats is None:
        input, repeats = counting(input.reshape(-1), 0).to(input.dtype), input
    return input.repeat_interleave(repeats, *args, **kwargs)

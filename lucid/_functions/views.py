"""The top-level functions that reshape and broadcast."""

from collections.abc import Callable
from typing import Any

import numpy as np

from lucid._backend import dtypes
from lucid._backend.devices import DeviceMismatchError
from lucid._functions._wrappers import function
from lucid._ops.joining import Stack
from lucid._tensor import Tensor
from lucid._tensor._methods.indexing import counting
from lucid._tensor.arguments import broadcast, sizes
from lucid._tensor.base import Size
from lucid._tensor.construction import placed
from lucid._tensor.overriding import overridable
from lucid._tensor.recording import record

__all__ = [
    "atleast_1d", "atleast_2d", "atleast_3d", "broadcast_shapes", "broadcast_tensors",
    "broadcast_to", "cartesian_prod", "chunk", "combinations", "dsplit", "flatten", "hsplit",
    "is_complex", "is_floating_point", "is_signed", "meshgrid", "moveaxis", "movedim", "narrow",
    "narrow_copy", "numel", "permute", "ravel", "repeat_interleave", "reshape", "select", "split",
    "split_with_sizes", "squeeze", "swapaxes", "swapdims", "t", "tensor_split", "transpose",
    "unbind", "unflatten", "unsqueeze", "vsplit",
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
movedim = function(Tensor.movedim)
moveaxis = function(Tensor.moveaxis)
broadcast_to = function(Tensor.broadcast_to)
narrow = function(Tensor.narrow)
narrow_copy = function(Tensor.narrow_copy)
select = function(Tensor.select)
unbind = function(Tensor.unbind)
split = function(Tensor.split)
split_with_sizes = function(Tensor.split_with_sizes)
chunk = function(Tensor.chunk)
tensor_split = function(Tensor.tensor_split)
hsplit = function(Tensor.hsplit)
vsplit = function(Tensor.vsplit)
dsplit = function(Tensor.dsplit)
numel = function(Tensor.numel)
is_floating_point = function(Tensor.is_floating_point)
is_complex = function(Tensor.is_complex)
is_signed = function(Tensor.is_signed)


def _listed(name: str, given: tuple[Any, ...]) -> tuple[Tensor, ...]:
    """Read tensors given either one by one or as one list."""
    tensors = tuple(given[0]) if len(given) == 1 and isinstance(given[0], list | tuple) else given
    for tensor in tensors:
        if not isinstance(tensor, Tensor):
            raise TypeError(f"{name}: expected tensors, got {type(tensor).__name__}")
    return tensors


def _each(name: str, given: tuple[Any, ...], change: Callable[[Tensor], Tensor]) -> Any:
    results = tuple(map(change, _listed(name, given)))
    return results[0] if len(given) == 1 and isinstance(given[0], Tensor) else results


@overridable
def atleast_1d(*tensors: Any) -> Any:
    """Return a tensor, or each of several, with an axis added if it has none."""
    return _each("atleast_1d", tensors, lambda x: x if x.ndim else x[None])


@overridable
def atleast_2d(*tensors: Any) -> Any:
    """Return a tensor, or each of several, with leading axes added until it has two."""
    return _each("atleast_2d", tensors, lambda x: x if x.ndim > 1 else x[(None,) * (2 - x.ndim)])


@overridable
def atleast_3d(*tensors: Any) -> Any:
    """Return `atleast_2d`, with a last axis added to each matrix."""
    return _each("atleast_3d", tensors, lambda x: x if x.ndim > 2 else atleast_2d(x)[..., None])


def broadcast_shapes(*shapes: Any) -> Size:
    """Return the shape that tensors of these shapes broadcast to."""
    name = "broadcast_shapes"
    return Size(broadcast(name, *[sizes((shape,), name) for shape in shapes]))


@overridable
def broadcast_tensors(*tensors: Any) -> tuple[Tensor, ...]:
    """Return views of the tensors in their common shape."""
    tensors = _listed("broadcast_tensors", tensors)
    shape = broadcast("broadcast_tensors", *[x.shape for x in tensors])
    return tuple(x.expand(shape) for x in tensors)


@overridable
def meshgrid(*tensors: Any, indexing: str | None = None) -> tuple[Tensor, ...]:
    """Return each vector spread over a grid that has an axis for each.

    With `indexing="xy"`, in place of "ij", the first two axes are swapped.

    >>> [x.tolist() for x in lucid.meshgrid(lucid.arange(2), lucid.arange(3), indexing="ij")]
    [[[0, 0, 0], [1, 1, 1]], [[0, 1, 2], [0, 1, 2]]]
    """
    vectors = _listed("meshgrid", tensors)
    if indexing not in (None, "ij", "xy"):
        raise RuntimeError(f"meshgrid: indexing must be 'ij' or 'xy', got {indexing!r}")
    if len({x.dtype for x in vectors}) != 1 or any(x.ndim > 1 for x in vectors):
        found = [(x.dtype, tuple(x.shape)) for x in vectors]
        raise RuntimeError(f"meshgrid: expected vectors of one dtype, got {found}")
    if len({x.device for x in vectors}) > 1:
        raise DeviceMismatchError("meshgrid: got tensors on both 'cpu' and 'gpu'")
    shape = [x.numel() for x in vectors]
    grids = [
        x.reshape(x.numel(), *[1] * (len(shape) - axis - 1)).expand(shape)
        for axis, x in enumerate(vectors)
    ]
    return tuple(x.transpose(0, 1) if indexing == "xy" and x.ndim > 1 else x for x in grids)


@overridable
def cartesian_prod(*tensors: Tensor) -> Tensor:
    """Return, one a row, every way to take an element from each vector."""
    if not tensors or any(x.ndim != 1 for x in tensors):
        shapes = [tuple(x.shape) for x in tensors]
        raise RuntimeError(f"cartesian_prod: expected vectors, got shapes {shapes}")
    if len(tensors) == 1:
        return tensors[0]
    return record(Stack(len(tensors)), *meshgrid(*tensors)).flatten(0, -2)


def combinations(input: Tensor, r: int = 2, with_replacement: bool = False) -> Tensor:
    """Return, one a row, every choice of `r` elements of a vector."""
    if input.ndim != 1 or r < 0:
        raise RuntimeError(f"combinations: cannot choose {r} from a tensor of shape {input.shape}")
    if not r:
        return input[:0].clone()
    gap = 0 if with_replacement else 1
    spare = max(len(input) - gap * (r - 1), 0)
    columns = [np.arange(spare)]
    for _ in range(r - 1):  # a choice goes on with each place from its last one up
        counts = spare - columns[-1]
        last = np.arange(counts.sum()) + (spare - counts.cumsum()).repeat(counts)
        columns = [*[column.repeat(counts) for column in columns], last]
    places = np.stack([column + gap * i for i, column in enumerate(columns)], 1)
    return input[placed(places, dtypes.int64, input.device)]


@overridable
def repeat_interleave(input: Tensor, repeats: Any = None, *args: Any, **kwargs: Any) -> Tensor:
    """Return `input.repeat_interleave(...)`. Alone, a vector of counts repeats 0, 1, 2..."""
    if repeats is None:
        input, repeats = counting(input.reshape(-1), 0).to(input.dtype), input
    return input.repeat_interleave(repeats, *args, **kwargs)

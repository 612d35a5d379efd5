"""Functions that build one tensor out of several."""

import itertools
from collections.abc import Sequence

from lucid._functions._wrappers import function, written_to
from lucid._functions.views import atleast_1d, atleast_2d, atleast_3d
from lucid._ops.joining import Concat, Placed, Stack
from lucid._ops.views import Slice, View
from lucid._tensor import Tensor
from lucid._tensor.arguments import axis_of
from lucid._tensor.keywords import numpy_keywords
from lucid._tensor.overriding import overridable
from lucid._tensor.promotion import result_type, same_device
from lucid._tensor.recording import record

__all__ = [
    "block_diag", "cat", "column_stack", "concat", "concatenate", "dstack", "flip", "fliplr",
    "flipud", "hstack", "roll", "rot90", "row_stack", "select_scatter", "slice_scatter", "stack",
    "tile", "vstack",
]  # fmt: skip


flip = function(Tensor.flip)
fliplr = function(Tensor.fliplr)
flipud = function(Tensor.flipud)
rot90 = function(Tensor.rot90)
roll = function(Tensor.roll)
tile = function(Tensor.tile)
select_scatter = function(Tensor.select_scatter)
slice_scatter = function(Tensor.slice_scatter)


def _parts(name: str, tensors: Sequence[Tensor]) -> list[Tensor]:
    if isinstance(tensors, Tensor):
        raise TypeError(f"{name}: expected a list of tensors, got one tensor")
    parts = same_device(name, tuple(tensors))
    if not parts:
        raise ValueError(f"{name}: expected at least one tensor")
    for index, part in enumerate(parts):
        if not isinstance(part, Tensor):
            raise TypeError(f"{name}: item {index} is {type(part).__name__}, not a tensor")
    return parts


@numpy_keywords
def cat(tensors: Sequence[Tensor], dim: int = 0, *, out: Tensor | None = None) -> Tensor:
    """Join tensors along an existing axis. Those of shape `(0,)` are skipped.

    >>> lucid.cat([lucid.zeros(2, 1), lucid.ones(2, 2)], dim=1).tolist()
    [[0.0, 1.0, 1.0], [0.0, 1.0, 1.0]]
    """
    given = _parts("cat", tensors)
    parts = [part for part in given if part._data.shape != (0,)]
    axis = axis_of(dim if parts else 0, (parts or given)[0].ndim, "cat", scalar_ok=False)
    if len(parts) < len(given):
        parts = [part.to(result_type(*given)) for part in parts or given]
    shapes = [part._data.shape for part in parts]
    if len({(len(shape), *shape[:axis], *shape[axis + 1 :]) for shape in shapes}) > 1:
        raise RuntimeError(f"cat: shapes {shapes} differ outside dimension {axis}")
    return written_to(out, record(Concat(axis), *parts), "cat")


concat = concatenate = cat


@numpy_keywords
def stack(tensors: Sequence[Tensor], dim: int = 0, *, out: Tensor | None = None) -> Tensor:
    """Join tensors of one shape along a new axis.

    >>> lucid.stack([lucid.zeros(3), lucid.ones(3)]).shape
    lucid.Size([2, 3])
    """
    parts = _parts("stack", tensors)
    if len(shapes := list(dict.fromkeys(part._data.shape for part in parts))) > 1:
        raise RuntimeError(f"stack: expected one shape, got {shapes[0]} and {shapes[1]}")
    axis = axis_of(dim, parts[0].ndim + 1, "stack")
    return written_to(out, record(Stack(axis), *parts), "stack")


@overridable
def hstack(tensors: Sequence[Tensor], *, out: Tensor | None = None) -> Tensor:
    """Join along the second axis, or vectors end to end."""
    parts = atleast_1d(_parts("hstack", tensors))
    return cat(parts, int(parts[0].ndim > 1), out=out)


@overridable
def vstack(tensors: Sequence[Tensor], *, out: Tensor | None = None) -> Tensor:
    """Join along the first axis. A vector is one row."""
    return cat(atleast_2d(_parts("vstack", tensors)), 0, out=out)


row_stack = vstack


@overridable
def dstack(tensors: Sequence[Tensor], *, out: Tensor | None = None) -> Tensor:
    """Join along the third axis, after `atleast_3d`."""
    return cat(atleast_3d(_parts("dstack", tensors)), 2, out=out)


@overridable
def column_stack(tensors: Sequence[Tensor], *, out: Tensor | None = None) -> Tensor:
    """Join along the second axis. A vector is one column."""
    parts = _parts("column_stack", tensors)
    return cat([x if x.ndim > 1 else x.reshape(x.numel(), 1) for x in parts], 1, out=out)


@overridable
def block_diag(*tensors: Tensor) -> Tensor:
    """Return the matrix that has these matrices down its diagonal. A vector is one row."""
    if not tensors:
        return Tensor([[]])
    blocks = atleast_2d(_parts("block_diag", tensors))
    if shapes := [block.shape for block in blocks if block.ndim > 2]:
        raise RuntimeError(f"block_diag: expected at most 2 dimensions, got shape {shapes[0]}")
    edges = [[0, *itertools.accumulate(block.shape[axis] for block in blocks)] for axis in (0, 1)]
    spans = [itertools.starmap(slice, itertools.pairwise(each)) for each in edges]
    places: list[list[View]] = [[Slice(key)] for key in zip(*spans, strict=True)]
    return record(Placed((edges[0][-1], edges[1][-1]), places), *blocks)

"""Argument checks shared by convolution and pooling."""

import operator
from collections.abc import Sequence

from lucid._backend.types import Shape
from lucid._tensor import Tensor
from lucid.nn.functional._arguments import require_tensor

__all__ = ["Size", "is_batched", "per_axis", "spatial_size"]

Size = int | Sequence[int]

_LARGEST = 2**31 - 1  # of any size, stride, padding or dilation
_AXES = {1: "L", 2: "H, W", 3: "D, H, W"}


def per_axis(name: str, argument: str, value: Size, rank: int, least: int) -> Shape:
    """Expand one integer, or one for each spatial axis, to a tuple of `rank` of them."""
    try:
        values = tuple(map(operator.index, value if isinstance(value, Sequence) else (value,)))
    except TypeError:
        raise TypeError(
            f"{name}: {argument} must be an integer or a sequence of integers, but got {value!r}"
        ) from None
    if len(values) == 1:
        values *= rank
    if len(values) != rank:
        raise RuntimeError(
            f"{name}: {argument} must be one integer, or one for each of the {rank} spatial "
            f"dimensions, but got {value!r}"
        )
    if min(values) < least or max(values) > _LARGEST:
        raise RuntimeError(
            f"{name}: {argument} must be between {least} and {_LARGEST}, but got {value!r}"
        )
    return values


def spatial_size(name: str, output_size: Size, rank: int, ndim: int) -> Shape:
    """Read an `output_size` that lists the spatial axes alone, or a whole shape."""
    if not isinstance(output_size, Sequence) or len(output_size) not in (rank, ndim, rank + 2):
        raise ValueError(
            f"{name}: output_size must have {rank} or {ndim} elements, but got {output_size!r}"
        )
    return per_axis(name, "output_size", output_size[-rank:], rank, 1)


def is_batched(name: str, input: Tensor, rank: int) -> bool:
    """Tell (N, C, *) from (C, *), and refuse other ranks and empty spatial axes."""
    require_tensor(name, input)
    shape = input.shape
    if len(shape) - rank not in (1, 2):
        raise RuntimeError(
            f"{name}: input must have shape (N, C, {_AXES[rank]}) or (C, {_AXES[rank]}), "
            f"but got {tuple(shape)}"
        )
    if 0 in shape[-rank:]:
        raise RuntimeError(f"{name}: input of shape {tuple(shape)} has an empty spatial dimension")
    return len(shape) == rank + 2

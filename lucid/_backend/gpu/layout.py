"""Keeping images channels-last in memory from one convolution to the next.

MLX convolves (N, *, C), so layers hand on transposed views of such arrays. Its elementwise kernels
would write their results in C order, for the next convolution to copy back. A lazy array has no
strides to ask for, so these views are remembered, and elementwise work is done beneath them.
"""

import weakref
from collections.abc import Callable
from typing import Any

from lucid._backend.gpu.library import mx
from lucid._backend.types import Array

_views: weakref.WeakValueDictionary[int, Array] = weakref.WeakValueDictionary()


def channels_last(x: Array) -> Array:
    """View (N, C, *) as (N, *, C)."""
    return mx.moveaxis(x, 1, -1)


def channels_first(x: Array) -> Array:
    """View a fresh (N, *, C) as (N, C, *)."""
    if x.ndim < 3:
        return x
    view = mx.moveaxis(x, -1, 1)
    _views[id(view)] = view
    return view


def keeping_layout(function: Callable[..., Array]) -> Callable[..., Array]:
    """Make an elementwise function give a channels-last result if an operand is channels-last."""

    def call(*operands: Any) -> Array:
        ranks = [getattr(operand, "ndim", 0) for operand in operands]
        if max(ranks) < 3 or len({0, *ranks}) > 2 or not any(id(x) in _views for x in operands):
            return function(*operands)
        moved = [channels_last(x) if rank else x for x, rank in zip(operands, ranks, strict=True)]
        return channels_first(function(*moved))

    return call

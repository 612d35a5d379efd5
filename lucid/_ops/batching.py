"""What the `__batch__` rules share. A batched array has its examples along the first axis."""

from typing import Any

from lucid._backend.types import Array, Namespace

Flags = tuple[bool, ...]


def size_of(batched: Flags, arrays: Any) -> int:
    return arrays[batched.index(True)].shape[0]


def stacked(xp: Namespace, batched: Flags, arrays: Any) -> list[Any]:
    """Give every array the axis of examples."""
    size = size_of(batched, arrays)
    return [
        x if flag or x is None else xp.broadcast_to(x, (size, *x.shape))
        for flag, x in zip(batched, arrays, strict=True)
    ]


def with_rank(xp: Namespace, x: Array, rank: int) -> Array:
    """Give each example `rank` axes, by adding leading ones."""
    missing = rank + 1 - x.ndim
    return xp.reshape(x, (x.shape[0], *[1] * missing, *x.shape[1:])) if missing > 0 else x


def aligned(xp: Namespace, batched: Flags, arrays: Any) -> list[Any]:
    """Return arrays that broadcast together as their examples do."""
    rank, found = 0, list(arrays)
    for place, x in enumerate(arrays):
        if x is not None and x.ndim - batched[place] > rank:
            rank = x.ndim - batched[place]
    for place, x in enumerate(arrays):
        if batched[place] and x.ndim <= rank:
            found[place] = with_rank(xp, x, rank)
    return found

"""Extending an array with its own entries: by "reflect", "replicate" or "circular"."""

import numpy as np

from lucid._backend import numpy_xp
from lucid._backend.twins.dispatch import accelerated
from lucid._backend.types import Array, Namespace

#: For each axis, how many entries go before it and after it.
Widths = tuple[tuple[int, int], ...]


def _span(x: Array, axis: int, start: int, count: int) -> Array:
    return x[(*[slice(None)] * axis, slice(start, start + count))]


def _edges(size: int, before: int, after: int, mode: str) -> list[tuple[int, int]]:
    """Return the start and the length of what is copied before an axis, and after it."""
    if mode == "replicate":
        return [(0, min(before, 1)), (size - 1, min(after, 1))]
    if mode == "reflect":
        return [(1, before), (size - 1 - after, after)]
    return [(size - before, before), (0, after)]


def extended(xp: Namespace, x: Array, widths: Widths, mode: str) -> Array:
    for axis, pair in enumerate(widths):
        if not any(pair):
            continue
        ends = []
        for width, edge in zip(pair, _edges(x.shape[axis], *pair, mode), strict=True):
            end, shape = _span(x, axis, *edge), (*x.shape[:axis], width, *x.shape[axis + 1 :])
            ends.append(xp.flip(end, axis) if mode == "reflect" else xp.broadcast_to(end, shape))
        x = xp.concat([ends[0], x, ends[1]], axis)
    return x


def folded_back(xp: Namespace, grad: Array, widths: Widths, mode: str) -> Array:
    """The transpose of `extended`."""
    for axis, (before, after) in enumerate(widths):
        size = grad.shape[axis] - before - after
        ends = _span(grad, axis, 0, before), _span(grad, axis, before + size, after)
        grad = _span(grad, axis, before, size)
        for end, (start, count) in zip(ends, _edges(size, before, after, mode), strict=True):
            if not count:
                continue
            if mode != "circular":
                end = xp.flip(end, axis) if mode == "reflect" else xp.sum(end, axis, True)
            around = [
                (start, size - start - count) if d == axis else (0, 0) for d in range(end.ndim)
            ]
            grad = grad + xp.pad(end, around)
    return grad


@accelerated
def extend(x: np.ndarray, widths: Widths, mode: str) -> np.ndarray:
    return extended(numpy_xp, x, widths, mode)


@accelerated
def extend_backward(grad: np.ndarray, widths: Widths, mode: str) -> np.ndarray:
    return folded_back(numpy_xp, grad, widths, mode)

"""Padding and cropping."""

from __future__ import annotations

import operator
from collections.abc import Sequence

import lucid
from lucid._ops.joining import Pad
from lucid._tensor import Tensor
from lucid._tensor.untracking import refuse_tracked

__all__ = ["pad"]


def pad(
    input: Tensor, pad: Sequence[int], mode: str = "constant", value: float | None = None
) -> Tensor:
    """Extend the last `len(pad) // 2` dimensions, or crop them where a width is negative.

    `pad` holds (before, after) pairs, starting from the last dimension. The new entries are
    `value` ("constant"), a mirror image without the edge ("reflect"), copies of the edge
    ("replicate"), or the entries of the opposite side ("circular").

    >>> F.pad(lucid.tensor([[1, 2, 3]]), (2, -1), mode="reflect").tolist()
    [[3, 2, 1, 2]]
    """
    amounts = [operator.index(amount) for amount in pad]
    call = f"pad: cannot pad shape {tuple(input.shape)} by {tuple(amounts)} in mode {mode!r}"
    if mode not in ("constant", "reflect", "replicate", "circular"):
        raise ValueError(f"{call}; the modes are constant, reflect, replicate and circular")
    if len(amounts) % 2 or len(amounts) > 2 * input.ndim:
        raise RuntimeError(f"{call}; expected a pair of widths for each of the last dimensions")
    if mode != "constant" and value:
        raise RuntimeError(f"{call}; only the mode 'constant' takes a value, got {value}")
    widths = [(0, 0)] * (input.ndim - len(amounts) // 2)
    widths += reversed(list(zip(amounts[::2], amounts[1::2], strict=True)))
    if mode == "constant":
        return _pad_with_constant(call, input, widths, value or 0)
    output = input
    for dim, (before, after) in enumerate(widths):
        if before or after:
            output = _pad_with_own_entries(call, output, dim, before, after, mode)
    return input.clone() if output is input else output


def _pad_with_constant(call: str, x: Tensor, widths: list[tuple[int, int]], value: float) -> Tensor:
    for dim, (before, after) in enumerate(widths):
        start, stop = max(-before, 0), x.shape[dim] - max(-after, 0)
        if stop < start:
            raise RuntimeError(f"{call}; it crops more than dimension {dim} holds")
        if before < 0 or after < 0:
            x = x.narrow(dim, start, stop - start)
    refuse_tracked(value, call)
    growth = [(max(before, 0), max(after, 0)) for before, after in widths]
    return Pad(tuple(growth), value)(x) if any(map(any, growth)) else x.clone()


def _pad_with_own_entries(
    call: str, x: Tensor, dim: int, before: int, after: int, mode: str
) -> Tensor:
    size = x.shape[dim]
    if mode == "circular" and size + min(before, 0) + min(after, 0) >= 0:  # crops, then wraps
        size += min(before, 0) + min(after, 0)
        x = x.narrow(dim, max(-before, 0), size)
        before, after = max(before, 0), max(after, 0)
    if size + before + after < (mode != "circular"):
        raise RuntimeError(f"{call}; it leaves nothing of dimension {dim}")
    limit = {"reflect": size - 1, "circular": size}.get(mode, max(before, after) if size else 0)
    if max(before, after) > limit:
        raise RuntimeError(f"{call}; dimension {dim} can be extended by at most {limit}")

    def edge(width: int, at_start: bool) -> Tensor:
        if mode == "reflect":
            return x.narrow(dim, 1 if at_start else size - 1 - width, width).flip(dim)
        if mode == "circular":
            return x.narrow(dim, size - width if at_start else 0, width)
        shape = (*x.shape[:dim], width, *x.shape[dim + 1 :])
        return x.narrow(dim, 0 if at_start else size - 1, 1).expand(shape)

    head = [edge(before, True)] if before > 0 else []
    tail = [edge(after, False)] if after > 0 else []
    padded = lucid.cat([*head, x, *tail], dim)
    if before < 0 or after < 0:
        return padded.narrow(dim, max(-before, 0), size + before + after).clone()
    return padded

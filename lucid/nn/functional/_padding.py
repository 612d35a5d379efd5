"""Padding and cropping."""

from __future__ import annotations

import operator
from collections.abc import Sequence

from lucid._ops.joining import Pad
from lucid._ops.padding import Extend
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
    return _pad_with_own_entries(call, input, widths, mode)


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


def _pad_with_own_entries(call: str, x: Tensor, widths: list[tuple[int, int]], mode: str) -> Tensor:
    growth, crops = [], []
    for dim, (before, after) in enumerate(widths):
        size, start = x.shape[dim], max(-before, 0)
        growth.append((max(before, 0), max(after, 0)))
        if not (before or after):
            continue
        if size + before + after < (mode != "circular"):
            raise RuntimeError(f"{call}; it leaves nothing of dimension {dim}")
        kept = size + min(before, 0) + min(after, 0)
        if kept < size and mode == "circular" and kept >= 0:  # crops, then wraps
            x, size = x.narrow(dim, start, kept), kept
        elif kept < size:
            crops.append((dim, start, size + before + after))
        limit = {"reflect": size - 1, "circular": size}.get(mode, max(before, after) if size else 0)
        if max(before, after) > limit:
            raise RuntimeError(f"{call}; dimension {dim} can be extended by at most {limit}")
    grows = any(map(any, growth))
    x = Extend(tuple(growth), mode)(x) if grows else x
    for crop in crops:
        x = x.narrow(*crop)
    return x if grows and not crops else x.clone()

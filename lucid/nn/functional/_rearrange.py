"""Moving an image's entries between its pixels, channels and patches."""

from __future__ import annotations

import math
import operator

from lucid._backend.types import Shape
from lucid._tensor import Tensor
from lucid.nn._kernel.patches import Fold, Patches, Unfold
from lucid.nn._kernel.shuffle import Shuffle
from lucid.nn.functional._arguments import require_tensor
from lucid.nn.functional._padding import pad
from lucid.nn.functional._spatial import Size, per_axis

__all__ = ["channel_shuffle", "fold", "pixel_shuffle", "pixel_unshuffle", "unfold"]


def _rearranged(x: Tensor, split: Shape, order: Shape, shape: Shape) -> Tensor:
    """Return a copy of `x`, with its dimensions split, reordered and merged again."""
    return Shuffle(tuple(x.shape), split, order, tuple(shape))(x)


def pixel_shuffle(input: Tensor, upscale_factor: int) -> Tensor:
    """Spread channels over space: (*, C * r * r, H, W) becomes (*, C, H * r, W * r).

    >>> F.pixel_shuffle(lucid.arange(4).reshape(4, 1, 1), 2).tolist()
    [[[0, 1], [2, 3]]]
    """
    require_tensor("pixel_shuffle", input)
    r = operator.index(upscale_factor)
    if input.ndim < 3 or r < 1 or input.shape[-3] % (r * r):
        raise RuntimeError(
            "pixel_shuffle: needs a shape (*, C * r * r, H, W) and r > 0, "
            f"got {tuple(input.shape)} and r = {r}"
        )
    *batch, stacked, height, width = input.shape
    channels = stacked // (r * r)
    split = (math.prod(batch) * channels, r, r, height, width)
    return _rearranged(input, split, (0, 3, 1, 4, 2), (*batch, channels, height * r, width * r))


def pixel_unshuffle(input: Tensor, downscale_factor: int) -> Tensor:
    """Undo `pixel_shuffle`: (*, C, H * r, W * r) becomes (*, C * r * r, H, W)."""
    require_tensor("pixel_unshuffle", input)
    r = operator.index(downscale_factor)
    if input.ndim < 3 or r < 1 or input.shape[-2] % r or input.shape[-1] % r:
        raise RuntimeError(
            "pixel_unshuffle: needs a shape (*, C, H * r, W * r) and r > 0, "
            f"got {tuple(input.shape)} and r = {r}"
        )
    *batch, channels = input.shape[:-2]
    height, width = input.shape[-2] // r, input.shape[-1] // r
    split = (math.prod(batch) * channels, height, r, width, r)
    return _rearranged(input, split, (0, 2, 4, 1, 3), (*batch, channels * r * r, height, width))


def channel_shuffle(input: Tensor, groups: int) -> Tensor:
    """Split the channels of (N, C, *) into `groups` runs, and interleave those."""
    require_tensor("channel_shuffle", input)
    if input.ndim < 3 or operator.index(groups) < 1 or input.shape[1] % groups:
        raise RuntimeError(
            "channel_shuffle: needs a shape (N, C, *) whose C is a multiple of groups, "
            f"got {tuple(input.shape)} and {groups}"
        )
    split = (input.shape[0], groups, input.shape[1] // groups, math.prod(input.shape[2:]))
    return _rearranged(input, split, (0, 2, 1, 3), input.shape)


def _patches(
    name: str, size: Shape, kernel_size: Size, dilation: Size, padding: Size, stride: Size
) -> tuple[Patches, Shape]:
    """Return the patches of the padded image, and the padding in the order that `pad` takes."""
    top, left = per_axis(name, "padding", padding, 2, 0)
    patches = Patches(
        (size[0] + 2 * top, size[1] + 2 * left),
        per_axis(name, "kernel_size", kernel_size, 2, 1),
        per_axis(name, "dilation", dilation, 2, 1),
        per_axis(name, "stride", stride, 2, 1),
    )
    if min(patches.counts) < 1:
        raise RuntimeError(
            f"{name}: a patch of {patches.kernel} with dilation {patches.dilation} does not fit "
            f"in an image of {patches.size}, padding included"
        )
    return patches, (left, left, top, top)


def unfold(
    input: Tensor, kernel_size: Size, dilation: Size = 1, padding: Size = 0, stride: Size = 1
) -> Tensor:
    """Return the L patches of (N, C, H, W) as the columns of (N, C * kH * kW, L). N is optional."""
    require_tensor("unfold", input)
    if input.ndim not in (3, 4) or 0 in input.shape[-3:]:
        raise RuntimeError(
            f"unfold: needs (N, C, H, W) or (C, H, W), none empty but N, got {tuple(input.shape)}"
        )
    patches, widths = _patches("unfold", input.shape[-2:], kernel_size, dilation, padding, stride)
    columns = Unfold(patches)((pad(input, widths) if any(widths) else input).flatten(0, -3))
    return columns.reshape(*input.shape[:-3], input.shape[-3] * columns.shape[1], columns.shape[2])


def fold(
    input: Tensor,
    output_size: Size,
    kernel_size: Size,
    dilation: Size = 1,
    padding: Size = 0,
    stride: Size = 1,
) -> Tensor:
    """Add the L patches in (N, C * kH * kW, L) to an image (N, C, *output_size). N is optional."""
    require_tensor("fold", input)
    size = per_axis("fold", "output_size", output_size, 2, 1)
    patches, widths = _patches("fold", size, kernel_size, dilation, padding, stride)
    entries, count = math.prod(patches.kernel), math.prod(patches.counts)
    if input.ndim not in (2, 3) or input.shape[-2] % entries or input.shape[-1] != count:
        raise RuntimeError(
            f"fold: expected shape (N, C * {entries}, {count}), with or without N, "
            f"got {tuple(input.shape)}"
        )
    planes = (*input.shape[:-2], input.shape[-2] // entries)
    image = Fold(patches)(input.reshape(math.prod(planes), entries, count))
    image = pad(image, [-width for width in widths]) if any(widths) else image
    return image.reshape(*planes, *size)

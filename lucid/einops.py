"""The functions of the einops package, and its layers as modules. It needs the `einops` extra.

`import einops` gives the same functions: they work on tensors either way.

>>> lucid.einops.rearrange(lucid.ones(2, 3, 4), "b h w -> b (w h)").shape
lucid.Size([2, 12])
"""

from typing import Any

from lucid import Tensor, nn
from lucid._extras import require

__all__ = [
    "EinopsError", "Rearrange", "Reduce", "asnumpy", "einsum", "pack", "parse_shape", "rearrange",
    "reduce", "repeat", "unpack",
]  # fmt: skip

_einops = require("einops", extra="einops")

EinopsError = _einops.EinopsError
rearrange, reduce, repeat = _einops.rearrange, _einops.reduce, _einops.repeat
einsum, pack, unpack = _einops.einsum, _einops.pack, _einops.unpack
asnumpy, parse_shape = _einops.asnumpy, _einops.parse_shape


class Rearrange(nn.Module):
    """`rearrange` as a layer.

    >>> lucid.einops.Rearrange("b (h d) -> b h d", h=2)(lucid.ones(5, 6)).shape
    lucid.Size([5, 2, 3])
    """

    def __init__(self, pattern: str, **axes_lengths: int) -> None:
        super().__init__()
        self.pattern, self.axes_lengths = pattern, axes_lengths

    def forward(self, input: Tensor) -> Tensor:
        return rearrange(input, self.pattern, **self.axes_lengths)

    def extra_repr(self) -> str:
        return _arguments(self.pattern, **self.axes_lengths)


class Reduce(nn.Module):
    """`reduce` as a layer."""

    def __init__(self, pattern: str, reduction: str, **axes_lengths: int) -> None:
        super().__init__()
        self.pattern, self.reduction, self.axes_lengths = pattern, reduction, axes_lengths

    def forward(self, input: Tensor) -> Tensor:
        return reduce(input, self.pattern, self.reduction, **self.axes_lengths)

    def extra_repr(self) -> str:
        return _arguments(self.pattern, self.reduction, **self.axes_lengths)


def _arguments(*args: Any, **lengths: int) -> str:
    return ", ".join([*map(repr, args), *[f"{axis}={size}" for axis, size in lengths.items()]])

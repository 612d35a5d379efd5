"""Methods that overwrite a tensor."""

from __future__ import annotations

from typing import Any

from lucid._tensor import writes
from lucid._tensor.base import Tensor, TensorBase
from lucid._tensor.construction import copied, filled


def as_values(target: Tensor, value: Any, name: str) -> Tensor:
    """Return a tensor as it is, and a number, list or array in the dtype and device of `target`."""
    if isinstance(value, Tensor):
        return value
    if isinstance(value, int | float | complex):
        return filled(name, (), value, target.dtype, target.device)
    return copied(value, target.dtype, target.device)


class Writing(TensorBase):
    __slots__ = ()

    def copy_(self: Tensor, src: Any, non_blocking: bool = False) -> Tensor:
        """Overwrite the elements with those of `src`, which is broadcast and converted."""
        return writes.assign(self, as_values(self, src, "copy_"), "copy_")

    def fill_(self: Tensor, value: Any) -> Tensor:
        """Overwrite every element with one number."""
        values = as_values(self, value, "fill_")
        if values.ndim:
            raise RuntimeError(f"fill_: expected a number, got a tensor of shape {values.shape}")
        return writes.assign(self, values, "fill_")

    def zero_(self: Tensor) -> Tensor:
        """Overwrite every element with zero."""
        return writes.assign(self, as_values(self, 0, "zero_"), "zero_")

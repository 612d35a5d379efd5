"""Modules that pad the last one, two or three dimensions."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import ClassVar

from lucid._tensor import Tensor
from lucid.nn import functional as F
from lucid.nn._modules.module import Module

__all__ = [
    "CircularPad1d",
    "CircularPad2d",
    "CircularPad3d",
    "ConstantPad1d",
    "ConstantPad2d",
    "ConstantPad3d",
    "ReflectionPad1d",
    "ReflectionPad2d",
    "ReflectionPad3d",
    "ReplicationPad1d",
    "ReplicationPad2d",
    "ReplicationPad3d",
    "ZeroPad1d",
    "ZeroPad2d",
    "ZeroPad3d",
]


class _Pad(Module):
    """`padding` is one width for every side, or (before, after) pairs from the last dimension."""

    _dims: ClassVar[int]
    _mode: ClassVar[str] = "constant"
    value: float | None = None

    def __init__(self, padding: int | Sequence[int]) -> None:
        super().__init__()
        self.padding = (
            tuple(padding) if isinstance(padding, Iterable) else (padding,) * 2 * self._dims
        )

    def forward(self, input: Tensor) -> Tensor:
        if self._mode != "constant" and input.ndim - self._dims not in (1, 2):
            raise ValueError(
                f"{type(self).__name__}: expected {self._dims + 1} or {self._dims + 2} "
                f"dimensions, got shape {tuple(input.shape)}"
            )
        return F.pad(input, self.padding, self._mode, self.value)

    def extra_repr(self) -> str:
        return str(self.padding)


class _ConstantPad(_Pad):
    def __init__(self, padding: int | Sequence[int], value: float) -> None:
        super().__init__(padding)
        self.value = value

    def extra_repr(self) -> str:
        return f"padding={self.padding}, value={self.value}"


class ConstantPad1d(_ConstantPad):
    """Pads the last dimension with `value`; see `F.pad`."""

    _dims = 1


class ConstantPad2d(_ConstantPad):
    """Pads the last two dimensions with `value`; see `F.pad`."""

    _dims = 2


class ConstantPad3d(_ConstantPad):
    """Pads the last three dimensions with `value`; see `F.pad`."""

    _dims = 3


class ZeroPad1d(_Pad):
    """Pads the last dimension with zeros; see `F.pad`."""

    _dims = 1


class ZeroPad2d(_Pad):
    """Pads the last two dimensions with zeros; see `F.pad`."""

    _dims = 2


class ZeroPad3d(_Pad):
    """Pads the last three dimensions with zeros; see `F.pad`."""

    _dims = 3


class ReflectionPad1d(_Pad):
    """Pads the last dimension with a mirror image of the input; see `F.pad`."""

    _dims = 1
    _mode = "reflect"


class ReflectionPad2d(_Pad):
    """Pads the last two dimensions with a mirror image of the input; see `F.pad`."""

    _dims = 2
    _mode = "reflect"


class ReflectionPad3d(_Pad):
    """Pads the last three dimensions with a mirror image of the input; see `F.pad`."""

    _dims = 3
    _mode = "reflect"


class ReplicationPad1d(_Pad):
    """Pads the last dimension with copies of the edge; see `F.pad`."""

    _dims = 1
    _mode = "replicate"


class ReplicationPad2d(_Pad):
    """Pads the last two dimensions with copies of the edge; see `F.pad`."""

    _dims = 2
    _mode = "replicate"


class ReplicationPad3d(_Pad):
    """Pads the last three dimensions with copies of the edge; see `F.pad`."""

    _dims = 3
    _mode = "replicate"


class CircularPad1d(_Pad):
    """Pads the last dimension with the entries of the opposite side; see `F.pad`."""

    _dims = 1
    _mode = "circular"


class CircularPad2d(_Pad):
    """Pads the last two dimensions with the entries of the opposite side; see `F.pad`."""

    _dims = 2
    _mode = "circular"


class CircularPad3d(_Pad):
    """Pads the last three dimensions with the entries of the opposite side; see `F.pad`."""

    _dims = 3
    _mode = "circular"

"""PyTorch's names for layouts in memory. Lucid chooses layouts itself, so none changes a result."""

import enum
from typing import Any, TypedDict

from lucid._backend.devices import DeviceLike
from lucid._backend.dtypes import DType


class MemoryFormat(enum.Enum):
    """A value for `memory_format=`. Whichever is given, strides are reported as for C order."""

    contiguous_format = enum.auto()
    preserve_format = enum.auto()
    channels_last = enum.auto()
    channels_last_3d = enum.auto()

    def __repr__(self) -> str:
        return f"lucid.{self.name}"

    __str__ = __repr__


class Layout(enum.Enum):
    """A value for `layout=`. Every tensor is strided."""

    strided = enum.auto()

    def __repr__(self) -> str:
        return f"lucid.{self.name}"

    __str__ = __repr__


class Options(TypedDict, total=False):
    """The keywords of the functions that make a tensor."""

    dtype: DType | None
    device: DeviceLike | None
    requires_grad: bool
    out: Any
    layout: Any
    pin_memory: bool
    memory_format: Any


class DrawOptions(Options, total=False):
    generator: Any


def without_memory_options(name: str, options: dict[str, Any]) -> dict[str, Any]:
    """Check `layout=` and `memory_format=`, and drop them along with `pin_memory=`."""
    for key, kind in (("layout", Layout), ("memory_format", MemoryFormat)):
        if not isinstance(value := options.pop(key, None), kind | None):
            raise TypeError(f"{name}: {key} must be one of {list(kind)}, got {value!r}")
    options.pop("pin_memory", None)
    return options

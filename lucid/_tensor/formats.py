"""PyTorch's names for layouts in memory. Lucid chooses that of a dense tensor itself."""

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
    """A tensor's `layout`: strided, unless it is a sparse matrix."""

    strided = enum.auto()
    sparse_coo = enum.auto()
    sparse_csr = enum.auto()
    sparse_csc = enum.auto()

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
        if isinstance(value, Layout) and value is not Layout.strided:
            raise NotImplementedError(
                f"{name}: it makes only dense tensors, not {value}. Use lucid.{value.name}_tensor, "
                "or .to_sparse() and .to_dense()."
            )
    options.pop("pin_memory", None)
    return options

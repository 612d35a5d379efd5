"""PyTorch's names for layouts in memory. Lucid chooses layouts itself, so none changes a result."""

import enum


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


def check_layout(name: str, layout: Layout | None) -> None:
    if layout not in (None, Layout.strided):
        raise ValueError(f"{name}: the only layout is lucid.strided, got {layout!r}")

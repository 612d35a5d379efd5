"""The devices, and the one on which each thread makes new tensors."""

import threading
from typing import Any, Self, TypeAlias

from lucid._native import extension

__all__ = ["CPU", "GPU", "META", "Device", "DeviceLike", "DeviceMismatchError", "as_device"]

#: The device that each accepted name means. `lucid.torch` adds PyTorch's names.
NAMES = {"cpu": "cpu", "gpu": "gpu", "meta": "meta"}


class DeviceMismatchError(RuntimeError):
    """The tensors of one call are on different devices."""


class Device:
    """Where a tensor lives: `"cpu"` (NumPy), `"gpu"` (MLX) or `"meta"`, which holds no values.

    A device equals its name. In a `with` block it is the default for new tensors.

    >>> with lucid.device("meta"):
    ...     nn.Linear(100_000, 100_000).weight.shape
    lucid.Size([100000, 100000])
    """

    __slots__ = ("type",)
    index = None

    def __init__(self, type: "DeviceLike", index: int | None = None) -> None:
        if not isinstance(type, str | Device):
            raise TypeError(f"expected the device 'cpu', 'gpu' or 'meta', got {type!r}")
        name, _, number = str(type).partition(":")
        if name not in NAMES:
            raise RuntimeError(
                f"unknown device {type!r}: Lucid's devices are 'cpu', 'gpu' and 'meta'"
            )
        if number not in ("", "0") or index not in (None, 0):
            raise RuntimeError(
                f"there is one {name} device, so its index cannot be {number or index}"
            )
        self.type: str = NAMES[name]

    def __eq__(self, other: object) -> bool:
        if isinstance(other, Device):
            return self.type == other.type
        return isinstance(other, str) and NAMES.get(other.removesuffix(":0")) == self.type

    def __hash__(self) -> int:
        return hash(self.type)

    def __str__(self) -> str:
        return self.type

    def __repr__(self) -> str:
        return f"device(type={self.type!r})"

    def __reduce__(self) -> tuple[Any, ...]:
        return as_device, (self.type,)

    def __enter__(self) -> Self:
        defaults.note_use()
        defaults.blocks.append(as_device(self))
        return self

    def __exit__(self, *exception: object) -> None:
        defaults.blocks.pop()


DeviceLike: TypeAlias = Device | str
CPU, GPU, META = Device("cpu"), Device("gpu"), Device("meta")
_BY_TYPE = {device.type: device for device in (CPU, GPU, META)}


def as_device(spec: DeviceLike | None) -> Device:
    """Return `CPU`, `GPU` or `META` themselves, so that callers can compare with `is`."""
    if spec is None or spec is CPU:
        return CPU
    return GPU if spec is GPU else _BY_TYPE[Device(spec).type]


class _Defaults(threading.local):
    #: Whether any thread has ever had a default.
    is_used = False

    def __init__(self) -> None:
        #: What `set_default_device` was given, and then the device of each open `with` block.
        self.blocks: list[Device | None] = [None]

    def note_use(self) -> None:
        if not _Defaults.is_used and extension is not None:
            extension.forget_shortcuts()
        _Defaults.is_used = True


defaults = _Defaults()


def get_default_device() -> Device:
    """Return the device on which this thread makes tensors, where a call names none."""
    return defaults.blocks[-1] or CPU


def set_default_device(device: DeviceLike | None) -> None:
    """Choose that device, outside `with lucid.device(...)` blocks. None restores the CPU."""
    defaults.note_use()
    defaults.blocks[0] = None if device is None else as_device(device)

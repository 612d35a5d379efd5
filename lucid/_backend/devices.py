"""The two devices."""

from typing import Any, TypeAlias

__all__ = ["CPU", "GPU", "Device", "DeviceLike", "DeviceMismatchError", "as_device"]

#: The device that each accepted name means. `lucid.torch` adds PyTorch's names.
NAMES = {"cpu": "cpu", "gpu": "gpu"}


class DeviceMismatchError(RuntimeError):
    """The tensors of one call are on different devices."""


class Device:
    """Where a tensor lives: `"cpu"` (NumPy) or `"gpu"` (MLX). A device equals its name."""

    __slots__ = ("type",)
    index = None

    def __init__(self, type: "DeviceLike", index: int | None = None) -> None:
        if not isinstance(type, str | Device):
            raise TypeError(f"expected the device 'cpu' or 'gpu', got {type!r}")
        name, _, number = str(type).partition(":")
        if name not in NAMES:
            raise RuntimeError(f"unknown device {type!r}: Lucid's devices are 'cpu' and 'gpu'")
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


DeviceLike: TypeAlias = Device | str
CPU, GPU = Device("cpu"), Device("gpu")


def as_device(spec: DeviceLike | None) -> Device:
    """Return `CPU` or `GPU` themselves, so that callers can compare with `is`."""
    if spec is None or spec is CPU:
        return CPU
    return GPU if spec is GPU or Device(spec).type == "gpu" else CPU

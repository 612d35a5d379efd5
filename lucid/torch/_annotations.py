"""`torch.types` and `torch.nn.common_types`: aliases for annotations."""

import builtins
import os
from typing import IO, Any

import lucid
from lucid.torch._legacy import Tensor

Number = builtins.int | builtins.float | builtins.bool
Device = lucid.device | str | builtins.int | None
FileLike = str | os.PathLike[str] | IO[bytes]
Storage = lucid.UntypedStorage
_bool, _int, _float, _dtype, _device, _layout = (
    bool, int, float, lucid.dtype, lucid.device, lucid.layout,
)  # fmt: skip
_size = lucid.Size | list[int] | tuple[int, ...]

_ALIASES: dict[str, Any] = {
    f"_{name}_{count}_{optional}t": kind | tuple[kind, ...]  # type: ignore[valid-type]
    for name, kind in [("size", int), ("ratio", float)]
    for count in ("any", 1, 2, 3, 4, 5, 6)
    for optional in ("", "opt_")
}
globals().update(_ALIASES)

__all__ = [
    "Device", "FileLike", "Number", "Storage", "Tensor", "_bool", "_device", "_dtype", "_float",
    "_int", "_layout", "_size", *_ALIASES,
]  # fmt: skip

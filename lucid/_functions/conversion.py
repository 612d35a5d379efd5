"""Exchanging memory with other array libraries, through DLPack."""

from typing import Any

import numpy as np

from lucid._backend.devices import DeviceLike, as_device
from lucid._backend.kinds import is_array
from lucid._functions._wrappers import function
from lucid._functions.creation import from_numpy
from lucid._tensor import Tensor, dlpack

__all__ = [
    "clone", "from_dlpack", "to_dlpack",
]  # fmt: skip


clone = function(Tensor.clone)


def from_dlpack(
    ext_tensor: Any, *, device: DeviceLike | None = None, copy: bool | None = None
) -> Tensor:
    """Return a tensor that shares the memory of another library's CPU array, or of a capsule.

    An MLX array, or a `"gpu"` tensor, gives a `"gpu"` tensor with its values. Lucid cannot see a
    write made through the other library.

    >>> lucid.from_dlpack(np.arange(3))
    tensor([0, 1, 2])
    """
    if isinstance(ext_tensor, Tensor) and not ext_tensor.requires_grad:
        shared = ext_tensor.detach()
    elif is_array(ext_tensor) and not isinstance(ext_tensor, np.ndarray | np.generic):
        if copy is False:
            raise BufferError("from_dlpack: a tensor cannot share an MLX array, but copy=False")
        shared = Tensor(ext_tensor[...])
    else:
        shared = from_numpy(dlpack.consume(_capsule(ext_tensor)))
    target = shared.device if device is None else as_device(device)
    if copy is False and target is not shared.device:
        raise BufferError(f"from_dlpack: moving to '{target}' needs a copy, but copy=False")
    return shared.to(target, copy=bool(copy))


def _capsule(source: Any) -> Any:
    if isinstance(source, np.ndarray):
        return dlpack.export(source, max_version=(1, 0))
    if not hasattr(source, "__dlpack__"):
        return source
    try:
        return source.__dlpack__(max_version=(1, 0))
    except TypeError:  # it predates versions
        return source.__dlpack__()


def to_dlpack(tensor: Tensor) -> Any:
    """Return a DLPack capsule, for a library that does not take the tensor itself."""
    return tensor.__dlpack__()

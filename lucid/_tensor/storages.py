"""The memory behind a tensor and its views, as PyTorch's storages show it."""

from __future__ import annotations

import mmap
import os
import weakref
from typing import Any

import numpy as np

from lucid._backend import dtypes
from lucid._backend.devices import Device, DeviceLike
from lucid._backend.kinds import kind_of
from lucid._graph import write_log
from lucid._tensor import aliasing
from lucid._tensor.base import Tensor, TensorBase, wrap
from lucid._tensor.construction import copied, filled

_known: weakref.WeakValueDictionary[int, UntypedStorage] = weakref.WeakValueDictionary()


def shared(array: np.ndarray) -> Tensor:
    """Return a tensor on memory that code outside Lucid may also use."""
    tensor = wrap(array)
    aliasing.alias_of(tensor).storage.pinned = True
    write_log.share(array)
    return tensor


def storage_of(tensor: TensorBase) -> UntypedStorage:
    memory = aliasing.alias_of(tensor).storage
    if (storage := _known.get(id(memory))) is None:
        storage = _known[id(memory)] = object.__new__(UntypedStorage)
        storage._memory = memory
    return storage


class UntypedStorage:
    """The bytes that a tensor and its views share. A new one is made of a size, or of bytes.

    >>> x = lucid.zeros(2, 3)
    >>> x[1].untyped_storage() is x.untyped_storage(), x[1].untyped_storage().nbytes()
    (True, 24)
    """

    _memory: aliasing.Storage
    dtype = dtypes.uint8

    def __init__(self, data: Any = 0, *, device: DeviceLike | None = None) -> None:
        if isinstance(data, int):
            values = filled("UntypedStorage", (data,), 0, dtypes.uint8, device)
        else:
            values = copied(list(data), dtypes.uint8, device)
        self._memory = aliasing.alias_of(values).storage
        _known[id(self._memory)] = self

    @staticmethod
    def from_file(filename: str | os.PathLike[str], shared: bool = False, nbytes: int = 0) -> Any:
        """Map the first `nbytes` of a file. Writes reach the file only if `shared`."""
        with open(filename, "r+b" if shared else "rb") as file:
            if not 0 <= nbytes <= (size := os.fstat(file.fileno()).st_size):
                raise RuntimeError(f"from_file: cannot map {nbytes} of {size} bytes in {filename}")
            access = mmap.ACCESS_WRITE if shared else mmap.ACCESS_COPY
            mapped = mmap.mmap(file.fileno(), nbytes, access=access) if nbytes else bytearray()
        return _over(np.frombuffer(mapped, np.uint8))

    def _whole(self) -> Tensor:
        root = wrap(self._memory.array)
        root._alias = aliasing.Alias(self._memory, (), aliasing.History(None, ()))
        return root

    def _as(self, dtype: dtypes.DType) -> Tensor:
        """Return a vector that shares all of this memory."""
        if not (whole := self._whole()).is_contiguous():
            raise RuntimeError("this storage is a NumPy array with gaps, or not in C order")
        flat = whole.view(-1)
        if flat.dtype is dtype:
            return flat
        return flat.view(dtypes.uint8)[: flat.nbytes // dtype.itemsize * dtype.itemsize].view(dtype)

    @property
    def device(self) -> Device:
        """Where the bytes are."""
        return kind_of(self._memory.array).device

    @property
    def _cdata(self) -> int:
        return id(self._memory)

    def data_ptr(self) -> int:
        """Return the `data_ptr()` of a tensor that starts at the first byte."""
        return self._whole().data_ptr()

    def nbytes(self) -> int:
        """Return the number of bytes."""
        return self._memory.array.nbytes

    def element_size(self) -> int:
        """Return the bytes in one element."""
        return self.dtype.itemsize

    def size(self) -> int:
        """Return the number of elements."""
        return self.nbytes() // self.element_size()

    __len__ = size

    def is_shared(self) -> bool:
        """Return False: Lucid keeps no tensors in memory shared between processes."""
        return False

    def untyped(self) -> UntypedStorage:
        """Return the same memory as bytes."""
        return storage_of(self._whole())

    def tolist(self) -> list[Any]:
        """Return the elements."""
        return self._as(self.dtype).tolist()

    def __getitem__(self, key: int | slice) -> Any:
        part = self._as(self.dtype)[key]
        if not isinstance(key, slice):
            return part.item()
        if not (part.is_cpu and part.is_contiguous()):
            raise RuntimeError("a storage can be sliced only on the CPU, with a step of 1")
        return _over(part.numpy())

    def __repr__(self) -> str:
        return f"<{type(self).__name__} of {self.nbytes()} bytes on '{self.device}'>"


class TypedStorage(UntypedStorage):
    """An `UntypedStorage` that counts in elements of a dtype, as `Tensor.storage` gives it."""

    def __init__(self, *, wrap_storage: UntypedStorage, dtype: dtypes.DType) -> None:
        self._memory, self.dtype = wrap_storage._memory, dtype


def _over(array: np.ndarray) -> UntypedStorage:
    return storage_of(shared(array))

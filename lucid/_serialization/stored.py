"""The bytes of a tensor that is being saved, which another thread may be changing."""

from __future__ import annotations

import zlib
from collections.abc import Iterator

import numpy as np

from lucid._backend.gpu import to_host
from lucid._backend.meta import no_values
from lucid._tensor import Tensor

PIECE_BYTES = 2**20


class Stored:
    """A tensor or array as a file holds it: in C order, and in this machine's byte order."""

    def __init__(self, value: Tensor | np.ndarray) -> None:
        if isinstance(value, Tensor) and value.is_meta:
            raise no_values("save")
        self._value = value
        self.array = self._current()
        self.dtype = value.dtype.numpy if isinstance(value, Tensor) else _native(value.dtype)
        self.shape = tuple(self.array.shape)
        self._checksum: int | None = None

    def as_bytes(self) -> Stored:
        """Describe it as uint8, with one more dimension."""
        self.dtype, self.shape = np.dtype(np.uint8), (*self.shape, self.dtype.itemsize)
        return self

    def on_host(self) -> np.ndarray:
        return _on_host(self.array)

    def pieces(self) -> Iterator[memoryview]:
        """Yield the bytes as small private copies, after which `checksum` is theirs."""
        checksum = first_checksum(self.dtype, self.shape)
        for piece in _pieces(self.on_host(), copy=True):
            checksum = zlib.crc32(piece, checksum)
            yield piece
        self._checksum = checksum

    def checksum(self) -> int:
        if self._checksum is None:
            self._checksum = self._measure(self.array)
        return self._checksum

    def has_changed(self) -> bool:
        """Tell whether the values are no longer those that were read."""
        current = self._current()
        if current is self.array and not isinstance(current, np.ndarray):
            return False  # an MLX array is never written in place
        return self.checksum() != self._measure(current)

    def _current(self) -> np.ndarray:
        return self._value._array if isinstance(self._value, Tensor) else self._value

    def _measure(self, array: np.ndarray) -> int:
        checksum = first_checksum(self.dtype, self.shape)
        for piece in _pieces(_on_host(array), copy=False):
            checksum = zlib.crc32(piece, checksum)
        return checksum


def first_checksum(dtype: np.dtype, shape: tuple[int, ...]) -> int:
    """Return the checksum of an array's description, which that of its bytes continues."""
    return zlib.crc32(f"{dtype.name}[{','.join(map(str, shape))}]".encode())


def _native(dtype: np.dtype) -> np.dtype:
    return dtype if dtype.isnative else dtype.newbyteorder("=")


def _on_host(array: np.ndarray) -> np.ndarray:
    return np.asarray(array) if isinstance(array, np.ndarray | np.generic) else to_host(array)


def _pieces(array: np.ndarray, copy: bool) -> Iterator[memoryview]:
    if array.nbytes <= PIECE_BYTES or array.size == 1:
        piece = np.array(array, _native(array.dtype), copy=copy or None, order="C")
        yield piece.reshape(-1).view(np.uint8).data
    elif len(array) == 1:
        yield from _pieces(array[0], copy)
    else:
        rows = max(1, PIECE_BYTES * len(array) // array.nbytes)
        for start in range(0, len(array), rows):
            yield from _pieces(array[start : start + rows], copy)

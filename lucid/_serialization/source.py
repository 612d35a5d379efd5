"""An untrusted file, and the limits on what it may make us do."""

from __future__ import annotations

import io
import warnings
from typing import IO, Any

import numpy as np

from lucid._tensor.untracking import user_frame

MAX_DEPTH = 64
MAX_HEADER_BYTES = 100_000_000
# Compression, expanded tensors and repeated references let a small file describe a lot of data.
EXPANSION_FACTOR = 16
EXPANSION_ALLOWANCE = 256 * 2**20

_CHUNK_BYTES = 2**24


class LoadError(RuntimeError):
    """A file given to `lucid.load` is damaged, unsafe, or not a checkpoint."""

    __module__ = "lucid"


def check_depth(depth: int) -> None:
    if depth > MAX_DEPTH:
        raise LoadError(f"it nests containers more than {MAX_DEPTH} deep, or one contains itself")


def is_count(value: object) -> bool:
    return type(value) is int and 0 <= value < 2**63


def checked(value: Any, *kinds: type) -> Any:
    if not isinstance(value, kinds):
        raise TypeError(f"expected a {kinds[0].__name__}, found {brief(value)}")
    return value


def brief(value: object) -> str:
    """Quote a value from the file, whatever its size or depth."""
    if isinstance(value, str | bytes):
        return repr(value[:120]) + ("..." if len(value) > 120 else "")
    if value is None or isinstance(value, float) or (isinstance(value, int) and abs(value) < 2**64):
        return repr(value)
    return f"a {type(value).__name__}"


def read_buffer(file: Any, size: int) -> np.ndarray:
    """Read exactly `size` bytes into a fresh, aligned, writable array."""
    buffer = np.empty(size, np.uint8)
    view, done = buffer.data, 0
    while done < size:
        count = file.readinto(view[done : done + _CHUNK_BYTES])
        if not count:
            raise LoadError(f"it is truncated: {size - done} bytes of a tensor are missing")
        done += count
    return buffer


class Source:
    """A binary file from its current position to its end. It allocates only for what is there."""

    def __init__(self, file: IO[bytes]) -> None:
        self.file = file if _has_random_access(file) else io.BytesIO(file.read())
        self.start = self.file.tell()
        self.file.seek(0, io.SEEK_END)
        self.size = self.file.tell() - self.start
        self.file.seek(self.start)
        self._budget = EXPANSION_ALLOWANCE + EXPANSION_FACTOR * self.size

    @property
    def remaining(self) -> int:
        return self.start + self.size - self.file.tell()

    def peek(self, size: int) -> bytes:
        position = self.file.tell()
        data = self.file.read(size)
        self.file.seek(position)
        return data

    def read(self, size: int) -> bytes:
        if size > io.DEFAULT_BUFFER_SIZE:
            self._require(size)
        data = self.file.read(size)
        if len(data) < size:
            raise LoadError(f"it is truncated: it ends after {self.size} bytes, in mid-record")
        return data

    def readline(self) -> bytes:
        return self.file.readline()

    def read_buffer(self, size: int) -> np.ndarray:
        self._require(size)
        return read_buffer(self.file, size)

    def spend(self, size: int) -> None:
        """Account for `size` bytes that are about to be unpacked or copied."""
        self._budget -= size
        if self._budget < 0:
            raise LoadError(
                f"its {self.size} bytes would expand beyond the limit of {EXPANSION_FACTOR} times "
                f"a file's size plus {EXPANSION_ALLOWANCE // 2**20} MiB"
            )

    def _require(self, size: int) -> None:
        if size > self.remaining:
            raise LoadError(
                f"it is truncated or damaged: a record claims {size} bytes, "
                f"but only {self.remaining} are left"
            )


def _has_random_access(file: Any) -> bool:
    return hasattr(file, "readinto") and hasattr(file, "seekable") and file.seekable()


def warn_of_stand_ins(stand_ins: set[str]) -> None:
    if stand_ins:
        warnings.warn(
            f"load: Lucid runs no code from a file, so it gives {', '.join(sorted(stand_ins))}.",
            stacklevel=user_frame()[1],
        )

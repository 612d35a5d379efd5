"""How a batch travels from a worker: pickled, with large arrays beside it in shared memory.

Where the system has anonymous files (Linux), the worker writes those arrays to one and sends its
descriptor. The main process maps it privately, and so copies nothing. Such a file has no name to
clean up, and no limit but the memory's. Elsewhere, everything goes through the pipe.
"""

from __future__ import annotations

import contextlib
import io
import mmap
import os
import pickle
import socket
import weakref
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

import lucid
from lucid._tensor import Tensor

_LEAST_SHARED_BYTES = 1 << 18
_ALIGNMENT = 64
#: Each mapping holds a descriptor open. If the program keeps more batches, the rest are copied.
_MOST_MAPPINGS = 16
_mappings: weakref.WeakSet[mmap.mmap] = weakref.WeakSet()


class Parcel(NamedTuple):
    """A pickle, and the file that holds the buffers which it lacks, at these offsets and sizes."""

    pickled: bytes
    spans: tuple[tuple[int, int], ...] = ()
    file: io.FileIO | None = None

    @classmethod
    def of(cls, value: Any) -> Parcel:
        spans: list[tuple[int, int]] = []
        file = None

        def is_kept(buffer: pickle.PickleBuffer) -> bool:
            nonlocal file
            data = buffer.raw()
            if data.nbytes < _LEAST_SHARED_BYTES or not hasattr(os, "memfd_create"):
                return True
            start = -(-sum(spans[-1]) // _ALIGNMENT) * _ALIGNMENT if spans else 0
            try:
                file = file or io.FileIO(os.memfd_create("lucid-batch"), "r+")
                done = 0
                while done < data.nbytes:
                    done += os.pwrite(file.fileno(), data[done:], start + done)
            except OSError:  # a sandbox may forbid these files
                return True
            spans.append((start, data.nbytes))
            return False

        stream = io.BytesIO()
        _Pickler(stream, protocol=5, buffer_callback=is_kept).dump(value)
        return cls(stream.getvalue(), tuple(spans), file)

    def open(self) -> Any:
        if self.file is None:
            return pickle.loads(self.pickled)
        with self.file:
            shared = mmap.mmap(self.file.fileno(), 0, access=mmap.ACCESS_COPY)
        memory = memoryview(shared)
        buffers: list[Any] = [memory[start : start + size] for start, size in self.spans]
        if len(_mappings) < _MOST_MAPPINGS:
            _mappings.add(shared)
        else:
            buffers = [np.frombuffer(buffer, np.uint8).copy() for buffer in buffers]
        return pickle.loads(self.pickled, buffers=buffers)

    def discard(self) -> None:
        if self.file is not None:
            self.file.close()


class _Pickler(pickle.Pickler):
    def reducer_override(self, value: Any) -> Any:
        """Spare a large plain tensor the copy that unpickling makes."""
        if type(value) is not Tensor or value.requires_grad or vars(value):
            return NotImplemented
        if type(value._data) is not np.ndarray or value._data.nbytes < _LEAST_SHARED_BYTES:
            return NotImplemented
        array = np.require(value._array, requirements=["C", "W"])
        return _tensor_of, (array.reshape(-1).view(np.uint8), value.dtype, array.shape)


def _tensor_of(data: np.ndarray, dtype: lucid.dtype, shape: tuple[int, ...]) -> Tensor:
    return lucid.from_numpy(data.view(dtype.numpy).reshape(shape))


@contextlib.contextmanager
def _socket_of(connection: Any) -> Iterator[socket.socket]:
    """Borrow a connection's socket, which a default timeout must not make non-blocking."""
    # Told that it is non-blocking already, Python leaves the descriptor's mode alone.
    kind = socket.SOCK_STREAM | getattr(socket, "SOCK_NONBLOCK", 0)
    borrowed = socket.socket(socket.AF_UNIX, kind, 0, connection.fileno())
    try:
        yield borrowed
    finally:
        borrowed.detach()


def send(connection: Any, parcel: Parcel) -> None:
    """A pickle never begins with a zero, which here announces the spans and the file."""
    if parcel.spans and parcel.file:
        connection.send_bytes(b"\0" + pickle.dumps(parcel.spans))
        with _socket_of(connection) as channel:
            socket.send_fds(channel, [b"."], [parcel.file.fileno()])
    parcel.discard()
    connection.send_bytes(parcel.pickled)


def receive(connection: Any) -> Parcel:
    """Raise EOFError or OSError if the other end has closed."""
    message = connection.recv_bytes()
    if message[0]:
        return Parcel(message)
    with _socket_of(connection) as channel:
        mark, files, _, _ = socket.recv_fds(channel, 1, 1)
    if not mark:
        raise EOFError
    if not files:
        raise RuntimeError("DataLoader: this process has too many open files to receive a batch")
    os.set_inheritable(files[0], False)
    file = io.FileIO(files[0], "r+")
    return Parcel(connection.recv_bytes(), pickle.loads(message[1:]), file)

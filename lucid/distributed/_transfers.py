"""MPI's non-blocking collectives on flat NumPy arrays, as generators of requests."""

from __future__ import annotations

from collections.abc import Generator
from typing import Any, TypeVar

import numpy as np
from numpy import ndarray

_Result = TypeVar("_Result")
Steps = Generator[Any, None, _Result]


def as_bytes(array: ndarray) -> ndarray:
    """Return a copy of an array's elements, in C order, as bytes."""
    return np.array(array, order="C").reshape(-1).view(np.uint8)


def cut(array: ndarray, sizes: list[int]) -> list[ndarray]:
    return np.split(array, np.cumsum(sizes)[:-1])


class Transfers:
    """The traffic of one communicator. With none, there is one rank and nothing to send."""

    def __init__(self, mpi: Any = None, communicator: Any = None) -> None:
        self.mpi, self.communicator = mpi, communicator
        self.rank: int = 0 if communicator is None else communicator.rank
        self.size: int = 1 if communicator is None else communicator.size

    def nothing(self) -> Steps[None]:
        """Send no data, so that a collective only waits for every rank to call it."""
        yield from ()

    def all_reduce(self, values: ndarray, op: str) -> Steps[ndarray]:
        """Combine `values` in place, with the MPI operation of that name."""
        if self.size > 1:
            yield self.communicator.Iallreduce(self.mpi.IN_PLACE, values, getattr(self.mpi, op))
        return values

    def all_equal(self, number: int) -> Steps[bool]:
        extremes = yield from self.all_reduce(np.array([number, -number], np.int64), "MAX")
        return bool(extremes[0] == -extremes[1])

    def reduce(self, values: ndarray, op: str, root: int) -> Steps[ndarray]:
        if self.size > 1:
            ends = (self.mpi.IN_PLACE, values) if self.rank == root else (values, None)
            yield self.communicator.Ireduce(*ends, getattr(self.mpi, op), root)
        return values

    def reduce_scatter(self, parts: list[ndarray], op: str) -> Steps[ndarray]:
        if self.size == 1:
            return parts[0]
        values, own = np.concatenate(parts), np.empty_like(parts[self.rank])
        sizes = [part.size for part in parts]
        yield self.communicator.Ireduce_scatter(values, own, sizes, getattr(self.mpi, op))
        return own

    def broadcast(self, data: ndarray, root: int) -> Steps[ndarray]:
        if self.size > 1:
            yield self.communicator.Ibcast(data, root)
        return data

    def all_gather(self, data: ndarray, sizes: list[int]) -> Steps[list[ndarray]]:
        if self.size == 1:
            return [data]
        joined = np.empty(sum(sizes), data.dtype)
        yield self.communicator.Iallgatherv(data, (joined, sizes))
        return cut(joined, sizes)

    def all_gather_bytes(self, data: bytes) -> Steps[list[bytes]]:
        """Gather byte strings whose lengths the other ranks do not know."""
        sizes = yield from self.all_gather(np.array([len(data)], np.int64), [1] * self.size)
        parts = yield from self.all_gather(np.frombuffer(data, np.uint8), [s.item() for s in sizes])
        return [part.tobytes() for part in parts]

    def gather(self, data: ndarray, root: int) -> Steps[list[ndarray]]:
        if self.size == 1:
            return [data]
        rows = np.empty((self.size, data.size), data.dtype) if self.rank == root else None
        yield self.communicator.Igather(data, rows, root)
        return [] if rows is None else list(rows)

    def scatter(self, parts: list[ndarray], size: int, root: int) -> Steps[ndarray]:
        if self.size == 1:
            return parts[0]
        joined, own = np.concatenate(parts) if parts else None, np.empty(size, np.uint8)
        yield self.communicator.Iscatter(joined, own, root)
        return own

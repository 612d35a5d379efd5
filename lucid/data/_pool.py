"""The main process's side of a loader's workers: start them, feed them, notice if they die."""

from __future__ import annotations

import collections
import contextlib
import itertools
import multiprocessing
import multiprocessing.connection
import os
import signal
import time
import weakref
from collections.abc import Callable, Iterator
from typing import Any

from lucid.data._fetch import Exhausted, Fetcher
from lucid.data._transport import Parcel, receive
from lucid.data._worker import Failure, Task, run_worker

_SECONDS_TO_STOP = 0.5
_SECONDS_BETWEEN_CHECKS = 1.0


class Pool:
    """Worker processes, each with a pipe of its own on which it answers tasks in order."""

    def __init__(
        self,
        fetcher: Fetcher,
        size: int,
        init_fn: Callable[[int], None] | None,
        context: Any,
        timeout: float,
    ) -> None:
        if context is None or isinstance(context, str):
            context = multiprocessing.get_context(context)
        self.size = size
        self._timeout = timeout
        self._processes: list[Any] = []
        self._connections: list[Any] = []
        self._unanswered = [0] * size
        self.epoch = object()
        self.close = weakref.finalize(self, _stop, os.getpid(), self._processes, self._connections)
        for worker in range(size):
            ours, theirs = context.Pipe()
            arguments = (theirs, fetcher, worker, size, init_fn)
            process = context.Process(target=run_worker, args=arguments, daemon=True)
            with theirs:
                process.start()
            self._processes.append(process)
            self._connections.append(ours)

    def start_epoch(self) -> None:
        for worker in range(self.size):
            while self._unanswered[worker]:  # left from an epoch that was abandoned
                self.receive(worker).discard()
        self.epoch = object()

    def send(self, worker: int, task: Task) -> None:
        with contextlib.suppress(ConnectionError):  # `receive` says how the worker died
            self._connections[worker].send(task)
        self._unanswered[worker] += 1

    def receive(self, worker: int) -> Parcel:
        if not self.close.alive:
            raise RuntimeError("DataLoader: its workers have stopped. Start a new epoch.")
        try:
            message = self._wait_for(worker)
        except BaseException:  # a message may have been cut short, so the pipes are unusable
            self.close()
            raise
        self._unanswered[worker] -= 1
        return message

    def _wait_for(self, worker: int) -> Parcel:
        connection = self._connections[worker]
        sentinels = [process.sentinel for process in self._processes]
        deadline = time.monotonic() + (self._timeout or float("inf"))
        while (left := deadline - time.monotonic()) > 0:
            wait = min(left, _SECONDS_BETWEEN_CHECKS)
            if connection in multiprocessing.connection.wait([connection, *sentinels], wait):
                try:
                    return receive(connection)
                except (EOFError, OSError):
                    raise self._death(worker) from None
            for other, process in enumerate(self._processes):
                if not process.is_alive():
                    raise self._death(other)
        raise RuntimeError(
            f"DataLoader: timed out after {self._timeout} s, waiting for worker {worker}"
        )

    def _death(self, worker: int) -> RuntimeError:
        process = self._processes[worker]
        process.join(_SECONDS_BETWEEN_CHECKS)
        code = process.exitcode or 0
        how = f"exited with code {code}"
        if code < 0:
            how = f"was killed by signal {-code} ({signal.strsignal(-code)})"
        memory = " It may have run out of memory." if code == -9 else ""
        return RuntimeError(
            f"DataLoader: worker {worker} (pid {process.pid}) {how}.{memory} "
            "Try num_workers=0 to see the fault in this process."
        )


class PoolEpoch:
    """One pass over the data. Workers take turns, so the order does not depend on timing."""

    def __init__(
        self,
        pool: Pool,
        seed: int,
        keys: Iterator[Any],
        first: int,
        prefetch: int,
        consume: Callable[[Any], None],
    ) -> None:
        pool.start_epoch()
        self._consume = consume
        self._pool, self._epoch, self._seed = pool, pool.epoch, seed
        self._tasks = enumerate(keys, first)
        self._pending: collections.deque[tuple[int, Any]] = collections.deque()
        self._started: set[int] = set()
        for number in range(first, first + prefetch * pool.size):
            self._submit(number % pool.size)

    def next_batch(self) -> Any:
        """Return the next batch, or `Exhausted`, or raise what its worker raised."""
        if self._pool.epoch is not self._epoch:
            raise RuntimeError(
                "DataLoader: a newer iterator has taken over the persistent workers. To iterate "
                "twice at once, use two loaders, or persistent_workers=False."
            )
        while self._pending:
            worker, key = self._pending[0]
            message = self._pool.receive(worker)
            self._pending.popleft()
            try:
                batch = message.open()
            except Exception as error:
                batch = Failure.of(error)
            if batch is Exhausted:
                continue
            self._submit(worker)
            self._consume(key)
            if isinstance(batch, Failure):
                raise batch.rebuild(worker)
            return batch
        return Exhausted

    def _submit(self, worker: int) -> None:
        for number, key in itertools.islice(self._tasks, 1):
            self._pool.send(worker, Task(self._seed, number, key, worker not in self._started))
            self._started.add(worker)
            self._pending.append((worker, key))


def _stop(owner: int, processes: list[Any], connections: list[Any]) -> None:
    if os.getpid() != owner:  # a forked child has inherited the pool
        return
    for connection in connections:
        with contextlib.suppress(OSError), connection:
            if os.name == "posix":
                os.set_blocking(connection.fileno(), False)
            connection.send(None)
    deadline = time.monotonic() + _SECONDS_TO_STOP
    for process in processes:
        process.join(max(0, deadline - time.monotonic()))
        if process.is_alive():
            process.kill()
            process.join()

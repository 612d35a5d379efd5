"""What runs inside a loader's worker process."""

from __future__ import annotations

import os
import pickle
import random
import signal
import threading
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

import lucid
from lucid._tensor.generator import default_generator
from lucid.data._fetch import Fetcher
from lucid.data._transport import Parcel, send


@dataclass(frozen=True)
class WorkerInfo:
    id: int
    num_workers: int
    seed: int
    dataset: Any


class Task(NamedTuple):
    epoch_seed: int
    number: int  # of the batch within its epoch
    key: Any
    is_first: bool  # for this worker in this epoch


@dataclass
class Failure:
    """An exception on its way to the main process."""

    pickled: bytes | None
    summary: str
    trace: str

    @classmethod
    def of(cls, error: BaseException) -> Failure:
        import traceback

        try:
            pickled = pickle.dumps(error)
        except Exception:
            pickled = None
        trace = "".join(traceback.format_exception(error))
        return cls(pickled, f"{type(error).__name__}: {error}", trace)

    def rebuild(self, worker: int) -> Exception:
        try:
            error = pickle.loads(self.pickled or b"")
        except Exception:  # its constructor does not take what it passed to its base class
            error = RuntimeError(self.summary)
        error.add_note(f"Raised in DataLoader worker {worker}:\n{self.trace.rstrip()}")
        return error


_info: WorkerInfo | None = None


def get_worker_info() -> WorkerInfo | None:
    """In a worker, return its `id`, `num_workers`, `seed` and `dataset`. Otherwise return None."""
    return _info


def run_worker(
    connection: Any,
    fetcher: Fetcher,
    worker: int,
    num_workers: int,
    init_fn: Callable[[int], None] | None,
) -> None:
    """Answer each task with one message, in order, until told to stop."""
    global _info
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the main process deals with Ctrl-C
    threading.Thread(target=_exit_with_parent, daemon=True).start()
    lucid.set_num_threads(1)
    post = _start_sender(connection)
    salts: list[int] = []
    while (task := _receive(connection)) is not None:
        try:
            if task.is_first or not salts:  # or the last start failed
                salts = []
                _info = WorkerInfo(worker, num_workers, task.epoch_seed + worker, fetcher.dataset)
                _seed(*[_info.seed] * 3)
                if init_fn is not None:
                    init_fn(worker)
                init_fn = None
                fetcher.restart()
                salts = _draw_salts()
            # A batch's random numbers do not depend on the batches before it, so that a resumed
            # epoch can skip those.
            _seed(*(salt + task.number for salt in salts))
            post(Parcel.of(fetcher.fetch(task.key)))
        except Exception as error:
            post(Parcel.of(Failure.of(error)))


def _receive(connection: Any) -> Task | None:
    try:
        return connection.recv()
    except (EOFError, ConnectionError):
        return None


def _seed(for_lucid: int, for_python: int, for_numpy: int) -> None:
    default_generator.manual_seed(for_lucid)
    random.seed(for_python)
    np.random.seed([for_numpy % 2**32, for_numpy >> 32])


def _draw_salts() -> list[int]:
    """Draw from each generator, so that a `worker_init_fn` that seeds one has its effect."""
    for_numpy = int(np.random.randint(2**62, dtype=np.int64))
    return [default_generator.next_seed() >> 2, random.getrandbits(62), for_numpy]


def _start_sender(connection: Any) -> Callable[[Parcel], None]:
    """Send from a thread, so that the next batch is made while this one waits to be read."""
    import queue

    outbox: queue.SimpleQueue[Parcel] = queue.SimpleQueue()

    def send_all() -> None:
        try:
            while True:
                send(connection, outbox.get())
        except OSError:
            return  # the main process has closed its end

    threading.Thread(target=send_all, daemon=True).start()
    return outbox.put


def _exit_with_parent() -> None:
    import multiprocessing

    if parent := multiprocessing.parent_process():
        parent.join()
        os._exit(1)

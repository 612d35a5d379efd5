"""The queue of collectives of one group of ranks.

A collective is a generator that yields MPI requests. Only the oldest one runs, so that all ranks
post their requests in one order. No thread drives it: it moves whenever someone calls `advance`.
"""

from __future__ import annotations

import collections
import datetime
import hashlib
import threading
from collections.abc import Callable, Generator, Iterable
from typing import Any

from lucid.distributed._transfers import Steps, Transfers


class DistError(RuntimeError):
    """The ranks disagree about a call, or one of them has left or does not answer."""


def seconds_of(name: str, timeout: datetime.timedelta) -> float:
    if not isinstance(timeout, datetime.timedelta):
        raise TypeError(f"{name}: timeout must be a datetime.timedelta, got {timeout!r}")
    if timeout.total_seconds() <= 0:
        raise ValueError(f"{name}: timeout must be positive, got {timeout}")
    return min(timeout.total_seconds(), 1e9)


def name_ranks(ranks: Iterable[int]) -> str:
    first, *others = ranks
    return f"ranks {first}, {', '.join(map(str, others))}" if others else f"rank {first}"


def by_rank(texts: dict[int, str]) -> str:
    """List what each rank has, with one line for all the ranks that have the same."""
    holders = collections.defaultdict(list)
    for rank, text in sorted(texts.items()):
        holders[text].append(rank)
    return "".join(f"\n  {name_ranks(ranks)}: {text}" for text, ranks in holders.items())


class Work:
    """A collective that was started with `async_op=True`. Its outputs are ready after `wait()`.

    It moves only during `wait`, `is_completed` and later collectives.
    """

    def __init__(self, channel: Channel, call: str, steps: Steps[Any]) -> None:
        self._channel, self._call, self._number = channel, call, channel.started
        self._steps = self._after_agreeing(steps)
        self._request: Any = None
        self._all_arrived = self._done = False
        self._result: Any = None
        self._error: Exception | None = None

    def is_completed(self) -> bool:
        """Move the collective along without waiting, and tell whether it has ended."""
        self._channel.advance()
        if self._error is not None:
            raise self._error
        return self._done

    def wait(self, timeout: datetime.timedelta | None = None) -> bool:
        """Return True once the collective has ended. `timeout` replaces the group's."""
        self._channel.wait(self, seconds_of("wait", timeout) if timeout else self._channel.timeout)
        return self.is_completed()

    def _after_agreeing(self, steps: Steps[Any]) -> Generator[Any, None, None]:
        """Run `steps` if all ranks made the same call. MPI would hang, or mix up their bytes."""
        transfers = self._channel.transfers
        digest = int.from_bytes(hashlib.blake2b(self._call.encode(), digest_size=7).digest())
        if not (yield from transfers.all_equal(digest)):
            calls = yield from transfers.all_gather_bytes(self._call.encode())
            texts = dict(zip(self._channel.ranks, map(bytes.decode, calls), strict=True))
            raise DistError(f"every rank must make the same call, but they differ:{by_rank(texts)}")
        self._all_arrived = True
        self._result = yield from steps

    def _advance(self) -> bool:
        try:
            while self._request is None or self._request.Test():
                self._request = next(self._steps)
        except StopIteration:
            self._done = True
        except Exception as error:
            self._done, self._error = True, error
        return self._done


class Channel:
    """Runs the collectives of the world's `ranks` in turn. `wait` blocks until one has ended."""

    def __init__(
        self,
        transfers: Transfers,
        ranks: list[int],
        timeout: float,
        wait: Callable[[Work, float], None],
    ) -> None:
        self.transfers, self.ranks, self.timeout, self.wait = transfers, ranks, timeout, wait
        self.pending: collections.deque[Work] = collections.deque()
        self.started = 0
        #: Why no more collectives can start.
        self.closed: str | None = None
        self._lock = threading.RLock()

    def start(self, call: str, steps: Steps[Any]) -> Work:
        """Queue a collective. `call` describes it, in words that must be the same on all ranks."""
        if self.closed:
            raise DistError(f"{call}: {self.closed}")
        with self._lock:
            work = Work(self, call, steps)
            self.pending.append(work)
            self.started += 1
        self.advance()
        return work

    def run(self, call: str, steps: Steps[Any]) -> Any:
        """Do a collective, and return what `steps` returns."""
        work = self.start(call, steps)
        work.wait()
        return work._result

    def advance(self) -> None:
        with self._lock:
            while self.pending and self.pending[0]._advance():
                self.pending.popleft()

    def drain(self) -> None:
        while self.pending:
            self.pending[0].wait()

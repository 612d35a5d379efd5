"""This process's part in the job: waiting for the other ranks, and ending them all on a fault.

MPI alone hangs when a rank raises or exits. So an uncaught exception aborts the job, a rank that
exits tells the others how many collectives it made, and a wait that lasts too long asks who is
still there. Those messages have a communicator of their own.
"""

from __future__ import annotations

import atexit
import contextlib
import os
import platform
import sys
import time
from collections.abc import Iterator
from typing import Any, NoReturn

from lucid.distributed import _launch
from lucid.distributed._channel import Channel, DistError, Work, by_rank, name_ranks
from lucid.distributed._transfers import Transfers
from lucid.distributed._witness import Witness

_SECONDS_TO_ANSWER = 1.0
_SECONDS_TO_SPIN = 0.002
_give_way = getattr(os, "sched_yield", lambda: None)


def _ticks() -> Iterator[float]:
    """Yield the time since the first call, less any long spells that the process was suspended."""
    total, last = 0.0, time.monotonic()
    while True:
        yield total
        now = time.monotonic()
        total, last = total + min(now - last, 0.25), now


class Job:
    """The ranks that MPI has connected, or this process alone if `mpi` is None."""

    def __init__(self, mpi: Any, timeout: float) -> None:
        self.mpi = mpi
        #: One for each group that was made, or None where this rank is not in it.
        self.channels: list[Channel | None] = []
        self._failure: str | None = None
        self._process = os.getpid()
        #: The ranks that have exited, with the number of collectives they made on each channel.
        self._left: dict[int, list[int]] = {}
        self._answers: dict[int, str] = {}
        self._sends: list[Any] = []
        transfers = Transfers(mpi, mpi and mpi.COMM_WORLD.Dup())
        self.rank, self.size = transfers.rank, transfers.size
        self.world = self.add_channel(transfers, list(range(self.size)), timeout)
        self.local_rank, self.local_size = 0, 1
        if mpi is not None:
            self._watch_for_faults()
            self.local_rank, self.local_size = _launch.share_machine(mpi)

    def add_channel(self, transfers: Transfers, ranks: list[int], timeout: float) -> Channel:
        channel = Channel(transfers, ranks, timeout, self._wait)
        self.channels.append(channel)
        return channel

    def own_channels(self) -> list[Channel]:
        return [channel for channel in self.channels if channel is not None]

    def reopen(self, timeout: float) -> None:
        """Let the world make collectives again after its group was destroyed."""
        if self._failure:
            raise DistError(f"the job has failed: {self._failure}")
        self.world.closed, self.world.timeout = None, timeout

    # Waiting

    def _wait(self, work: Work, timeout: float) -> None:
        for waited in _ticks():
            if self._failure and not work._done:
                raise DistError(self._failure)
            for channel in self.own_channels():
                channel.advance()
            if work._done:
                return
            if waited > 0.01:
                self._check_on_others(work, waited > timeout, timeout)
            # Data moves only while it is polled. A wait for a slower rank leaves it the core.
            if waited < _SECONDS_TO_SPIN or work._channel.pending[0]._all_arrived:
                _give_way()
            else:
                time.sleep(min(waited / 50, 0.002))

    def _check_on_others(self, work: Work, late: bool, timeout: float) -> None:
        self._read_messages(work._call)
        index, ranks = self.channels.index(work._channel), work._channel.ranks
        gone = [r for r in ranks if r in self._left and self._left[r][index] <= work._number]
        if gone:
            self._fail(f"{work._call} cannot finish, because {name_ranks(gone)} exited early")
        elif late:
            self._fail(f"{work._call} timed out after {timeout:g} s{self._call_roll(work)}")

    def _call_roll(self, work: Work) -> str:
        """Find which ranks of a group are not waiting in any collective."""
        others = [r for r in work._channel.ranks if r != self.rank and r not in self._left]
        self._answers = {}
        self._tell(others, "ask", None)
        for waited in _ticks():
            self._read_messages(work._call)
            silent = [rank for rank in others if rank not in self._answers]
            # Stay for the whole time, to answer the ranks that time out just after this one.
            if waited > _SECONDS_TO_ANSWER:
                break
            time.sleep(0.002)
        if silent:
            return (
                f", waiting for {name_ranks(silent)}, which may be stuck or need a longer timeout"
            )
        return f". The others are waiting too:{by_rank(self._answers)}"

    def _fail(self, problem: str) -> None:
        self._failure = problem
        self._close(f"the job has failed: {problem}")

    def _close(self, reason: str) -> None:
        for channel in self.own_channels():
            channel.closed = reason

    def _tell(self, ranks: list[int], kind: str, content: Any) -> None:
        self._sends += [self._control.isend((self.rank, kind, content), rank) for rank in ranks]

    def _read_messages(self, waiting_in: str | None) -> None:
        while message := self._control.improbe():
            rank, kind, content = message.recv()
            if kind == "left":
                self._left[rank] = content
            elif kind == "answer":
                self._answers[rank] = content
            elif waiting_in is not None:
                self._tell([rank], "answer", waiting_in)

    # Ending

    def _watch_for_faults(self) -> None:
        self._control = self.mpi.COMM_WORLD.Dup()
        self._name = (
            f"lucid.distributed: rank {self.rank} of {self.size} "
            f"(process {self._process} on {platform.node()})"
        )
        self._witness = Witness(f"{self._name} was killed, or ended without warning.")
        self._report_exception, sys.excepthook = sys.excepthook, self._on_exception
        atexit.register(self._on_exit)
        if hasattr(os, "register_at_fork"):
            os.register_at_fork(after_in_child=self._on_fork)

    def _on_fork(self) -> None:
        self._fail("a process that a rank has forked cannot communicate")

    def _is_connected(self) -> bool:
        return os.getpid() == self._process and not self.mpi.Is_finalized()

    def _on_exception(self, kind: type[BaseException], error: BaseException, trace: Any) -> None:
        try:
            if isinstance(error, DistError) and self._is_connected():
                # Most ranks raise this at once, and a launcher would splice their tracebacks.
                # With a head start, rank 0 or 1 has usually ended the job before the rest speak.
                time.sleep(0.5 * min(self.rank, 2))
            self._report_exception(kind, error, trace)
        finally:
            if self._is_connected():
                self._abort(f"raised {kind.__name__}")

    def _on_exit(self) -> None:
        if self._is_connected():
            try:
                self._leave()
            except BaseException as error:
                self._abort(f"could not finish: {str(error) or type(error).__name__}")
        self._witness.dismiss()

    def _leave(self) -> None:
        if self._failure:
            raise DistError(self._failure)
        for channel in self.own_channels():
            channel.drain()
        self._close("this rank is exiting")
        others = [rank for rank in range(self.size) if rank != self.rank]
        self._tell(others, "left", [channel.started if channel else 0 for channel in self.channels])
        # MPI would wait here too, but with the core spinning. One rank may have work left.
        while len(self._left) < len(others):
            self._read_messages(None)
            time.sleep(0.005)
        self.mpi.Request.waitall(self._sends)
        _launch.disconnect(self.mpi)

    def _abort(self, event: str) -> NoReturn:
        with contextlib.suppress(Exception):  # the streams may be closed
            sys.stdout.flush()
        with contextlib.suppress(Exception):
            print(f"{self._name} {event}. Ending the job.\n", end="", file=sys.stderr, flush=True)
        self._witness.dismiss()
        time.sleep(0.2)  # a launcher drops the output that it has not passed on by then
        self.mpi.COMM_WORLD.Abort(1)
        os._exit(1)

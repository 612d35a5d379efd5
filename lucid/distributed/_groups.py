"""Process groups: making them, and asking about them."""

from __future__ import annotations

import datetime
import operator
import os
from collections.abc import Sequence
from typing import Any, ClassVar, Self

from lucid.distributed import _launch
from lucid.distributed._channel import Channel, seconds_of
from lucid.distributed._job import Job
from lucid.distributed._transfers import Transfers

_DEFAULT_TIMEOUT = datetime.timedelta(minutes=30)
_BACKENDS = ("mpi", "gloo", "nccl")

#: MPI starts once in a process, so the job outlives `destroy_process_group`.
_job: Job | None = None


class ProcessGroup:
    """A set of ranks that make collectives together. `new_group` returns one."""

    def __init__(self, channel: Channel | None) -> None:
        self._channel = channel

    def rank(self) -> int:
        """Return this process's position in the group, or -1 if it is not a member."""
        return -1 if self._channel is None else self._channel.transfers.rank

    def size(self) -> int:
        """Return the number of members, or -1 if this process is not one."""
        return -1 if self._channel is None else self._channel.transfers.size

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        return self


class group:
    """`group.WORLD` is the group of all ranks, or None before `init_process_group`."""

    WORLD: ClassVar[ProcessGroup | None] = None


_default = group  # most functions have an argument of that name


def resolve(name: str, group: ProcessGroup | None) -> ProcessGroup:
    if _default.WORLD is None:
        raise ValueError(f"{name}: there is no process group. Call init_process_group() first.")
    if not isinstance(group, ProcessGroup | None):
        raise TypeError(f"{name}: group must be a ProcessGroup or None, got {group!r}")
    return group or _default.WORLD


def channel_of(name: str, group: ProcessGroup | None) -> Channel:
    channel = resolve(name, group)._channel
    if channel is None:
        raise ValueError(f"{name}: rank {get_rank()} is not in the group, so it must not call this")
    return channel


def position_of(name: str, role: str, rank: int, channel: Channel) -> int:
    """Turn a rank of the world into one of a group."""
    if operator.index(rank) not in channel.ranks:
        raise ValueError(f"{name}: {role} is {rank}, but the group has the ranks {channel.ranks}")
    return channel.ranks.index(rank)


def _check_options(name: str, backend: str | None, **refused: Any) -> None:
    for choice in [] if backend is None else str(backend).lower().split(","):
        if choice.rpartition(":")[2].strip() not in _BACKENDS:
            raise ValueError(f"{name}: backend must be one of {_BACKENDS}, got {backend!r}")
    for option, value in refused.items():
        if value is not None:
            raise NotImplementedError(f"{name}: Lucid runs on MPI, which takes no {option}")


def init_process_group(
    backend: str | None = None,
    init_method: str | None = None,
    timeout: datetime.timedelta | None = None,
    world_size: int = -1,
    rank: int = -1,
    store: Any = None,
    group_name: str = "",
    pg_options: Any = None,
    device_id: Any = None,
) -> None:
    """Connect the processes that `mpiexec` started. With no launcher, make a world of one.

    No rank waits for another longer than `timeout`, by default 30 minutes. Every `backend` means
    MPI, and the launcher does the work of `init_method`. `world_size` and `rank`, if given, must
    be the launcher's. Ranks on one machine divide its cores, unless a thread count was chosen.
    `RANK`, `WORLD_SIZE`, `LOCAL_RANK` and `LOCAL_WORLD_SIZE` are set in the environment.
    """
    global _job
    name = "init_process_group"
    if group.WORLD is not None:
        raise ValueError(f"{name}: it was called already. Call destroy_process_group() first.")
    _check_options(name, backend, store=store, pg_options=pg_options)
    seconds = seconds_of(name, _DEFAULT_TIMEOUT if timeout is None else timeout)
    if _job is None:
        _job = Job(_launch.connect(seconds), seconds)
    if world_size not in (-1, _job.size) or rank not in (-1, _job.rank):
        raise ValueError(
            f"{name}: got {rank=} and {world_size=}, but this process is rank {_job.rank} of "
            f"{_job.size}. Leave them out, and start the script with `mpiexec -n N python ...`."
        )
    _job.reopen(seconds)
    os.environ.update(RANK=str(_job.rank), LOCAL_RANK=str(_job.local_rank))
    os.environ.update(WORLD_SIZE=str(_job.size), LOCAL_WORLD_SIZE=str(_job.local_size))
    group.WORLD = ProcessGroup(_job.world)


def new_group(
    ranks: Sequence[int] | None = None,
    timeout: datetime.timedelta | None = None,
    backend: str | None = None,
    pg_options: Any = None,
) -> ProcessGroup:
    """Return a group of some ranks, by default all. Every rank must call this, member or not."""
    world = channel_of("new_group", None)
    assert _job is not None
    _check_options("new_group", backend, pg_options=pg_options)
    seconds = world.timeout if timeout is None else seconds_of("new_group", timeout)
    members = world.ranks if ranks is None else sorted(map(operator.index, ranks))
    if not members or members != sorted({*members} & {*world.ranks}):
        raise ValueError(f"new_group: expected distinct ranks below {_job.size}, got {members}")
    world.run(f"new_group({members})", world.transfers.nothing())
    transfers, joins = Transfers(), _job.rank in members
    if _job.mpi:
        part = world.transfers.communicator.Split(0 if joins else _job.mpi.UNDEFINED)
        transfers = Transfers(_job.mpi, part if joins else None)
    if joins:
        return ProcessGroup(_job.add_channel(transfers, members, seconds))
    _job.channels.append(None)
    return ProcessGroup(None)


def destroy_process_group(group: ProcessGroup | None = None) -> None:
    """Finish the collectives under way in a group, by default in all, and refuse new ones."""
    target = resolve("destroy_process_group", group)
    assert _job is not None
    everything = target is _default.WORLD
    for channel in _job.own_channels():
        if (everything or channel is target._channel) and not channel.closed:
            channel.drain()
            channel.closed = "the process group has been destroyed"
    if everything:
        _default.WORLD = None


def is_available() -> bool:
    """Return True: a world of one needs nothing, and a larger one says what to install."""
    return True


def is_initialized() -> bool:
    """Tell whether `init_process_group` has been called."""
    return group.WORLD is not None


def get_rank(group: ProcessGroup | None = None) -> int:
    """Return this process's number in the group, from 0, or -1 if it is not a member."""
    return resolve("get_rank", group).rank()


def get_world_size(group: ProcessGroup | None = None) -> int:
    """Return the number of ranks in the group, or -1 if this process is not one of them."""
    return resolve("get_world_size", group).size()


def get_backend(group: ProcessGroup | None = None) -> str:
    """Return "mpi", whichever back end was asked for."""
    resolve("get_backend", group)
    return "mpi"

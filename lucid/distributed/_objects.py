"""The collectives on Python objects. They use pickle, so each rank trusts the others."""

from __future__ import annotations

import pickle
from typing import Any

import numpy as np

from lucid.distributed._groups import ProcessGroup, channel_of, position_of
from lucid.distributed._transfers import Steps


def all_gather_object(object_list: list[Any], obj: Any, group: ProcessGroup | None = None) -> None:
    """Set `object_list[i]` on every rank to a copy of the `obj` of rank `i`."""
    name = "all_gather_object"
    channel = channel_of(name, group)
    if not isinstance(object_list, list) or len(object_list) != len(channel.ranks):
        raise ValueError(f"{name}: object_list must be a list of {len(channel.ranks)} items")
    parts = channel.run(f"{name}()", channel.transfers.all_gather_bytes(pickle.dumps(obj)))
    object_list[:] = map(pickle.loads, parts)


def broadcast_object_list(
    object_list: list[Any], src: int = 0, group: ProcessGroup | None = None, device: Any = None
) -> None:
    """Replace the items of `object_list` with copies of those that the rank `src` has."""
    name = "broadcast_object_list"
    channel = channel_of(name, group)
    if not isinstance(object_list, list):
        raise TypeError(f"{name}: object_list must be a list, not {type(object_list).__name__}")
    transfers, root = channel.transfers, position_of(name, "src", src, channel)
    sends = transfers.rank == root
    own = np.frombuffer(bytearray(pickle.dumps(object_list) if sends else b""), np.uint8)

    def steps() -> Steps[np.ndarray]:
        size = yield from transfers.broadcast(np.array([own.size], np.int64), root)
        return (yield from transfers.broadcast(own if sends else np.empty(size, np.uint8), root))

    data = channel.run(f"{name}({len(object_list)} items, src={channel.ranks[root]})", steps())
    if not sends:
        object_list[:] = pickle.loads(data.tobytes())

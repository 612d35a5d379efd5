"""One clock for recorded operations and for writes, which tells what a write has spoiled.

A node notes the time at which it was recorded, and a write notes its own against the region that
it changed. Backward looks at a node's saved arrays only if some write is newer than the node.
"""

import functools
import itertools
import weakref
from typing import Any

import numpy as np

from lucid._backend.memory import owner
from lucid._backend.wrapped import Wrapped
from lucid._graph.regions import Region, WrittenParts

tick = itertools.count(1).__next__

#: The time of the newest write to any array.
latest = 0
#: Writes are matched by address in this many of the arrays that outside code may also own.
_MOST_SHARED = 1024


class _Log:
    """The writes to the memory of one array: the last to all of it, and later ones to parts."""

    __slots__ = ("forget", "name", "parts", "shared", "time", "whole")

    def __init__(self, root: np.ndarray) -> None:
        self.forget = weakref.ref(root, functools.partial(_logs.pop, id(root)))
        self.time = self.whole = 0
        self.name = ""
        self.parts: WrittenParts | None = None
        #: Where the memory is, if another array may own it too.
        self.shared: Region | None = None

    def write_to(self, array: np.ndarray, time: int) -> str | None:
        if self.whole > time:
            return self.name
        return self.parts.write_to(array, time) if self.parts and self.time > time else None


_logs: dict[int, _Log] = {}
#: The logs of shared memory, by address, with the most recently written last.
_shared: dict[Region, _Log] = {}


def _log_of(root: np.ndarray) -> _Log:
    return _logs.get(id(root)) or _logs.setdefault(id(root), _Log(root))


def share(array: np.ndarray) -> None:
    """Note that outside code has the memory of `array`, and may bring it back as its own."""
    root = owner(array)
    if (log := _log_of(root)).shared is None:
        log.shared = Region.of(root)


def log_write(array: np.ndarray, name: str) -> int:
    """Note that the call `name` changes `array` in place, and return the time."""
    global latest
    root = array if array.base is None else owner(array)
    log = _log_of(root)
    now = log.time = latest = tick()
    if array.nbytes == root.nbytes:
        log.whole, log.name, log.parts = now, name, None
    elif array.size:
        log.parts = log.parts or WrittenParts(Region.of(root))
        log.parts.add(Region.of(array), now, name)
    if log.shared is not None:
        _shared.pop(log.shared, None)
        _shared[log.shared] = log
        if len(_shared) > _MOST_SHARED:
            del _shared[next(iter(_shared))]
    return now


def write_since(value: Any, time: int) -> str | None:
    """Name a write after `time` that changed an array, or any array in a tuple."""
    if type(value) is tuple:
        return next(filter(None, map(write_since, value, itertools.repeat(time))), None)
    if type(value) is not np.ndarray:
        return write_since(value.parts, time) if isinstance(value, Wrapped) else None
    own = _logs.get(id(value if value.base is None else owner(value)))
    if own is None:
        return None
    name = own.write_to(value, time)
    if name is None and own.shared is not None:
        region = Region.of(value)
        for log in itertools.takewhile(lambda log: log.time > time, [*_shared.values()][::-1]):
            if log is not own and region.overlaps(log.shared):
                name = name or log.write_to(value, time)
    return name

"""One clock for recorded operations and for writes, which tells what a write has spoiled.

A node notes the time at which it was recorded, and a write notes its own against the NumPy
array that owns the memory. Backward looks at a node's saved arrays only if some write is
newer than the node. MLX arrays are never written in place, so they need no log.
"""

import itertools
import weakref
from dataclasses import dataclass

import numpy as np

tick = itertools.count(1).__next__

#: The time of the newest write to any array.
latest_write = 0


@dataclass(slots=True)
class _Write:
    time: int
    name: str
    forget: object  # a weak reference, whose callback drops this entry with the array


_writes: dict[int, _Write] = {}


def owner(array: np.ndarray) -> np.ndarray:
    """Return the array whose memory `array` views."""
    found, base = array, array.base
    while base is not None:
        if isinstance(base, np.ndarray):
            found = base
        base = getattr(base, "base", None)  # `as_strided` puts a plain object in the chain
    return found


def log_write(array: np.ndarray, name: str) -> int:
    """Note that the call `name` changes `array` in place, and return the time."""
    global latest_write
    root = array if array.base is None else owner(array)
    key = id(root)
    now = latest_write = tick()
    if entry := _writes.get(key):
        entry.time, entry.name = now, name
    else:
        drop = _writes.pop
        _writes[key] = _Write(now, name, weakref.ref(root, lambda _: drop(key, None)))
    return now


def write_since(value: object, time: int) -> str | None:
    """Name a write after `time` to an array, or to any array in a tuple."""
    if isinstance(value, np.ndarray):
        entry = _writes.get(id(value if value.base is None else owner(value)))
        return entry.name if entry and entry.time > time else None
    if isinstance(value, tuple | list):
        for item in value:
            if name := write_since(item, time):
                return name
    return None

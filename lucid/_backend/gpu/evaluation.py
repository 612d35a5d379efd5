"""Starting MLX's lazy work at the right moments, so that nobody has to call `eval`.

An array that is never evaluated keeps everything that it was made from. So each result is tracked
by a weak reference, and now and then those still alive are sent to the device. Nothing here waits:
MLX itself holds the host back if it runs far ahead.

CUDA caches each graph that it is sent, so every turn of a loop should be cut at the same places.
The count therefore restarts at the program's own landmarks: reads, optimizer steps and uploads.
"""

import threading
import weakref
from collections.abc import Callable
from typing import Any

from lucid._backend.gpu.library import attach, mx
from lucid._backend.types import Array

# Work is started once this many results, or this many bytes of them, have been made.
_MOST_RESULTS = 128
_MOST_BYTES = 64 << 20


class _Backlog(threading.local):
    def __init__(self) -> None:
        self.results: list[weakref.ref[Array]] = []
        self.bytes = 0
        self.overflowed = False  # whether the count began anywhere but at a landmark


_backlog = _Backlog()


def evaluate(*arrays: Array) -> None:
    """Start computing the arrays and this thread's tracked results, without waiting for them."""
    results, _backlog.results, _backlog.bytes = _backlog.results, [], 0
    _backlog.overflowed = False
    mx.async_eval(*arrays, *[array for result in results if (array := result()) is not None])


def track(array: Array) -> None:
    """See to it that `array` is evaluated before long, if it is still in use by then."""
    _backlog.results.append(weakref.ref(array))
    _backlog.bytes += array.nbytes
    if len(_backlog.results) >= _MOST_RESULTS or _backlog.bytes >= _MOST_BYTES:
        evaluate()
        _backlog.overflowed = True


def track_upload(array: Array) -> None:
    """Track an array from the host, whose bytes count since unevaluated results keep it alive."""
    if _backlog.overflowed:
        evaluate()
    track(array)


def launch(function: Callable[..., Any], *arguments: Any) -> Any:
    """Call a function of MLX arrays, and track its result or its tuple of results."""
    attach()
    out = function(*arguments)
    for array in out if type(out) is tuple else (out,):
        if type(array) is mx.array:
            track(array)
    return out

"""Range checks on values that live on the device, made without waiting for it.

The host remembers the extremes of the integers that it uploads, and checks those at once. For any
other array the device finds the extremes, and the next read raises the error.
"""

import weakref
from collections.abc import Callable
from typing import Any, NamedTuple

from lucid._backend.gpu.evaluation import track
from lucid._backend.gpu.library import lock, mx
from lucid._backend.types import Array


class _Known(NamedTuple):
    least: int
    greatest: int
    forget: object  # a weak reference, whose callback drops this entry with the array


class _Pending(NamedTuple):
    least: Array
    greatest: Array
    error: Callable[[Any], Exception]


_known: dict[int, _Known] = {}
#: The extremes seen since the last read in any thread, by call and allowed range.
_pending: dict[tuple[str, float, float], _Pending] = {}


def remember_extremes(array: Array, least: int, greatest: int) -> None:
    """Note the least and greatest element of an MLX array."""
    key, drop = id(array), _known.pop
    _known[key] = _Known(least, greatest, weakref.ref(array, lambda _: drop(key, None)))


def share_extremes(source: Array, result: Array) -> None:
    """Note that `result` holds the same values as `source`, in any arrangement."""
    if known := _known.get(id(source)):
        remember_extremes(result, known.least, known.greatest)


def check_later(
    name: str, values: Array, low: float, high: float, error: Callable[[Any], Exception]
) -> None:
    """Have the next read raise `error(value)` if one of `values` is outside [low, high]."""
    least, greatest = mx.min(values), mx.max(values)
    with lock:
        if before := _pending.get((name, low, high)):
            least, greatest = mx.minimum(least, before.least), mx.maximum(greatest, before.greatest)
        _pending[name, low, high] = _Pending(least, greatest, error)
    track(least)
    track(greatest)


def raise_deferred() -> None:
    """Wait for the checks that are pending, and raise the first that fails."""
    if not _pending:
        return
    with lock:
        checks = dict(_pending)
        _pending.clear()
        mx.eval([check[:2] for check in checks.values()])
        extremes = [(check.least.item(), check.greatest.item()) for check in checks.values()]
    for ((_, low, high), check), values in zip(checks.items(), extremes, strict=True):
        for value in values:
            if value < low or value > high:
                error = check.error(value)
                error.add_note("That call ran on 'gpu', where values are checked by the next read.")
                raise error


def out_of_range(name: str, index: int, size: int) -> IndexError:
    return IndexError(f"{name}: index {index} is out of range for a dimension of size {size}")


def checked_indices(
    indices: Array, size: int, name: str, *, wrap: bool = True, ignored: int | None = None
) -> Array:
    """Return int64 indices that are safe for MLX, which checks none itself.

    One that is out of range raises `IndexError`, now or at the next read. With `wrap`, negative
    indices count from the end. The index `ignored` is no error, and becomes any valid one.
    """
    if not indices.size:
        return indices
    if not size:
        raise IndexError(f"{name}: cannot index a dimension of size 0")
    low, known = -size if wrap else 0, _known.get(id(indices))
    outside = [i for i in (known.least, known.greatest) if not low <= i < size] if known else []
    for index in outside:
        if index != ignored:
            raise out_of_range(name, index, size)
    indices = indices.astype(mx.int64)
    if outside or not known:
        used = indices if ignored is None else mx.where(indices == ignored, 0, indices)
        check_later(name, used, low, size - 1, lambda index: out_of_range(name, index, size))
    return mx.clip(mx.where(indices < 0, indices + size, indices) if wrap else indices, 0, size - 1)

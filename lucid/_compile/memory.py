"""Arrays as places in buffers, so that a view needs no step.

Nothing here keeps an array alive, because in-place calls look at who else holds their memory.
"""

import functools
import weakref
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from lucid._backend.memory import owner
from lucid._backend.twins.copy import address_of
from lucid._graph import Operation


class Refused(Exception):
    """A call cannot be replayed. The arguments say why and, if it is known, at which line."""


@dataclass(slots=True, eq=False)
class Buffer:
    """Memory that a step makes, a constant, or the memory of some tensors from outside."""

    size: int
    #: A constant's bytes.
    values: bytes | None = None
    #: The number of the given array from whose first element offsets count.
    given: int | None = None
    #: Whether it outlives the call.
    escapes: bool = False


@dataclass(slots=True, frozen=True)
class Ref:
    """An array in a buffer. The offset and the strides count bytes."""

    buffer: Buffer
    offset: int
    dtype: np.dtype
    shape: tuple[int, ...]
    strides: tuple[int, ...]


def span(array: Any) -> tuple[int, int]:
    """Return how far the bytes of an array or a `Ref` reach, from its first element."""
    if 0 in array.shape:
        return 0, 0
    low, high = 0, array.dtype.itemsize
    for size, stride in zip(array.shape, array.strides, strict=True):
        if stride < 0:
            low += (size - 1) * stride
        else:
            high += (size - 1) * stride
    return low, high


class _Bytes:
    def __init__(self, array: np.ndarray) -> None:
        low, high = span(array)
        data = (address_of(array) + low, True)
        self.__array_interface__ = {"data": data, "shape": (high - low,), "typestr": "|u1"}


def bytes_of(array: np.ndarray) -> bytes:
    """Copy all the memory that an array spans."""
    return np.asarray(_Bytes(array)).tobytes() if array.size else b""


def read_only(array: np.ndarray) -> np.ndarray:
    view = array.view()
    view.flags.writeable = False
    return view


_PLAIN = frozenset({int, float, bool, str, type(None), slice})


def mapped(change: Callable[[Any], Any], value: Any) -> Any:
    """Copy containers and operations, with `change` applied to all else but plain values."""
    kind = type(value)
    if kind in _PLAIN:
        return value
    if kind is tuple or kind is list:
        return kind([x if type(x) in _PLAIN else mapped(change, x) for x in value])
    if kind is dict:
        return {key: x if type(x) in _PLAIN else mapped(change, x) for key, x in value.items()}
    if issubclass(kind, tuple) and hasattr(kind, "_make"):
        return value._make([mapped(change, x) for x in value])
    if issubclass(kind, Operation) and kind._builtin and not value._is_shared:
        twin = object.__new__(kind)
        twin.__dict__ = mapped(change, vars(value))
        return twin
    return change(value)


class Memory:
    """Tells which buffer an array lies in, by the array that owns its memory."""

    def __init__(self) -> None:
        #: For each owner, its stretches as (low, high, origin, buffer). A constant has none.
        self._known: dict[int, list[tuple[int, int, int, Buffer]]] = {}
        self._watchers: dict[int, weakref.ref[np.ndarray]] = {}
        self._constants: dict[bytes, Buffer] = {}
        #: One copy of each shape and strides, which thousands of steps may share.
        self._layouts: dict[Any, Any] = {}

    def _entry(self, root: np.ndarray) -> list[tuple[int, int, int, Buffer]]:
        if (key := id(root)) not in self._known:
            self._known[key] = []
            self._watchers[key] = weakref.ref(root, functools.partial(self._known.pop, key))
        return self._known[key]

    def add_given(self, arrays: list[np.ndarray]) -> list[int]:
        """Give buffers to the arrays from outside. Those whose spans overlap share one.

        Return for each the number of the array from which that buffer's offsets count.
        """
        starts = list(map(address_of, arrays))
        spans = sorted(
            (start + span(x)[0], start + span(x)[1], number)
            for number, (start, x) in enumerate(zip(starts, arrays, strict=True))
        )
        leaders, end, buffer = [0] * len(arrays), -1, Buffer(0)
        for low, high, number in spans:
            if low >= end:
                buffer = Buffer(0, given=number, escapes=True)
            assert buffer.given is not None
            leaders[number], end = buffer.given, max(end, high)
            self._entry(owner(arrays[number])).append((low, high, starts[buffer.given], buffer))
        return leaders

    def add(self, array: np.ndarray) -> Buffer:
        """Give a buffer to the owner of an array, whose values a step makes."""
        root = owner(array)
        (low, high), start = span(root), address_of(root)
        buffer = Buffer(high - low)
        self._entry(root)[:] = [(start + low, start + high, start + low, buffer)]
        return buffer

    def add_constant(self, array: np.ndarray) -> None:
        """Note that an array's owner holds values that are the same at every call."""
        self._entry(owner(array)).clear()

    def is_known(self, array: np.ndarray) -> bool:
        return id(owner(array)) in self._known

    def varies(self, array: np.ndarray) -> bool:
        return bool(self._known.get(id(owner(array))))

    def is_given(self, array: np.ndarray) -> bool:
        return any(x[-1].given is not None for x in self._known.get(id(owner(array)), ()))

    def ref(self, array: np.ndarray) -> Ref:
        """Return the place of an array, or of a copy of its values if it does not vary."""
        (low, high), form = span(array), (array.shape, array.strides)
        layout: Any = array.dtype, *self._layouts.setdefault(form, form)
        stretches = self._known.get(id(owner(array)))
        if not stretches or low == high:
            return Ref(self.constant(bytes_of(array)), -low, *layout)
        start = address_of(array)
        for least, most, origin, buffer in stretches:
            if least <= start + low and start + high <= most:
                return Ref(buffer, start - origin, *layout)
        raise Refused("it reaches beyond a view's own elements")

    def constant(self, values: bytes) -> Buffer:
        known = self._constants.get(values)
        return known or self._constants.setdefault(values, Buffer(len(values), values))

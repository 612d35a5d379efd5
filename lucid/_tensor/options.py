"""Remembering the options of a user's operation, as one call left them.

A rule gets each option itself if that has not changed since, and otherwise a copy with the old
contents. What a rule writes, as to a log or a counter, reaches the original and later rules.
"""

import copy
import operator
import weakref
from collections import deque
from collections.abc import Collection
from typing import Any

import numpy as np

from lucid import _tree
from lucid._backend.kinds import is_array, kind_of
from lucid._backend.memory import owner
from lucid._graph import write_log
from lucid._graph.spoiled import Spoiled
from lucid._tensor import records
from lucid._tensor.aliasing import last_write
from lucid._tensor.base import Tensor, wrap

_ATOMS = frozenset([type(None), bool, int, float, complex, str, bytes])
_SEQUENCES = (tuple, list, deque)
#: How deep options are followed: in all, and inside an object of an unknown kind.
_DEEPEST, _DEEPEST_IN_OBJECT = 32, 3
#: Inside such an object, larger containers and NumPy arrays are kept as they are.
_LARGEST_IN_OBJECT = 256


def _items(value: Any) -> dict[Any, Any]:
    """Return the parts of a container or a record by key."""
    if records.is_record(value) or not isinstance(value, (dict, set, *_SEQUENCES)):
        return records.attributes(value)
    if isinstance(value, set):
        return dict(zip(value, value, strict=True))
    return dict(value if isinstance(value, dict) else enumerate(value))


def _holding(like: Any, items: dict[Any, Any]) -> Any:
    if records.is_record(like) or not isinstance(like, (dict, set, *_SEQUENCES)):
        return records.with_attributes(like, items)
    if isinstance(like, deque):
        return deque(items.values(), like.maxlen)
    if not isinstance(like, dict):
        return _tree.rebuilt(like, items.values())
    twin = copy.copy(like)
    twin.clear()
    twin.update(items)
    return twin


def _put(container: Any, key: Any, item: Any, is_new: bool) -> None:
    if isinstance(container, set):
        container.add(item)
    elif isinstance(container, list | deque) and (is_new or key >= len(container)):
        container.append(item)
    elif isinstance(container, list | deque | dict):
        container[key] = item
    else:
        records.put(container, key, item)


def _are_same(a: dict[Any, Any], b: dict[Any, Any]) -> bool:
    return list(a) == list(b) and all(map(operator.is_, a.values(), b.values()))


class _Keys(set[Any]):
    """The parts of one option that rules have written."""


_by_rules: weakref.WeakValueDictionary[int, _Keys] = weakref.WeakValueDictionary()
#: The newest copy of each array, which calls share for as long as the array stays the same.
_copies: weakref.WeakValueDictionary[int, np.ndarray] = weakref.WeakValueDictionary()


class Memory:
    """One option that can change. `recall` gives it to a rule, and `settle` follows the rule."""

    #: Whether this call's `forward` made it, so that no other call's rule has a say in it.
    is_own = False

    def __init__(self, live: Any) -> None:
        self.live, self.time = live, write_log.tick()
        self.by_rules = _by_rules.setdefault(id(live), _Keys())

    def recall(self, loans: list[Any]) -> Any:
        raise NotImplementedError


class Values(Memory):
    """A tensor, or a NumPy array."""

    def __init__(self, live: Any) -> None:
        super().__init__(live)
        self.array = live._array if isinstance(live, Tensor) else live

    def freeze(self) -> None:
        """Take a copy of an array that NumPy itself may write to."""
        live = self.live
        if self.array is live and (live if self.is_own else owner(live)).flags.writeable:
            known: Any = _copies.get(id(live))
            fits = known is not None and known.dtype == live.dtype and np.array_equal(known, live)
            self.array = _copies[id(live)] = known if fits else live.copy()

    def _has_changed(self) -> bool:
        if isinstance(self.live, Tensor):
            return last_write(self.live) > self.time or self.live._array is not self.array
        return self.array is not self.live and not np.array_equal(self.array, self.live)

    def recall(self, loans: list[Any]) -> Any:
        if self.by_rules and not self.is_own:
            return self.live
        if write := write_log.write_since(self.array, self.time):
            return Spoiled(self.array, write)
        if self._has_changed():
            return wrap(self.array) if isinstance(self.live, Tensor) else self.array
        loans.append((self,))
        return self.live

    def settle(self) -> None:
        if self._has_changed():
            self.by_rules.add(None)


class Parts(Memory):
    """A container or a record. `inner` has the memories of those `items` that can change."""

    def __init__(self, live: Any, items: dict[Any, Any], inner: dict[Any, Memory]) -> None:
        super().__init__(live)
        self.items, self.inner = items, inner
        #: The keys that this call's `forward` set.
        self.own = {key for key, memory in inner.items() if memory.is_own}

    def contents(self, now: dict[Any, Any], loans: list[Any]) -> dict[Any, Any]:
        then = self.items | {key: memory.recall(loans) for key, memory in self.inner.items()}
        return then | {key: now[key] for key in self.by_rules - self.own if key in now}

    def recall(self, loans: list[Any]) -> Any:
        now = _items(self.live)
        then = self.contents(now, loans)
        given = self.live if _are_same(then, now) else _holding(self.live, then)
        loans.append((self, given, then))
        return given

    def settle(self, given: Any, before: dict[Any, Any]) -> None:
        after = _items(given)
        for key, item in () if _are_same(after, before) else after.items():
            is_new = key not in before
            if is_new or before[key] is not item:
                if not (is_new and isinstance(given, list | deque)):
                    self.by_rules.add(key)
                if given is not self.live:
                    _put(self.live, key, item, is_new)


class Survey:
    """One pass over some options. With `known`, the ids of their arrays before `forward` ran,
    it also remembers them.
    """

    def __init__(self, known: Collection[int] | None = None) -> None:
        self.known = known
        #: The tensors and arrays found so far, and those that are not inside an unknown object.
        self.values: list[Any] = []
        self.direct: list[Any] = []
        #: The memories of the arrays that `forward` made, which are not copied yet.
        self.made: list[Values] = []
        #: Whether `forward` could have put floats in one of them unnoticed.
        self.may_hide_floats = False
        self._inside: list[int] = []

    def visit(self, value: Any, depth_left: int = _DEEPEST, in_object: bool = False) -> Any:
        """Return a `Memory` of an option, or None if it cannot change or is out of reach."""
        if type(value) in _ATOMS:
            return None
        if isinstance(value, Tensor) or is_array(value):
            self.values.append(value)
            self.direct += [] if in_object else [value]
            return None if self.known is None else self._values(value, in_object)
        if isinstance(value, (dict, set, *_SEQUENCES)):
            if in_object and len(value) > _LARGEST_IN_OBJECT:
                return None
        elif not records.is_record(value):
            if not records.is_plain_object(value):
                return None
            depth_left, in_object = min(depth_left, _DEEPEST_IN_OBJECT), True
        if not depth_left or id(value) in self._inside:
            return None
        items, inner = _items(value), {}
        types = set(map(type, items.values()))
        self.may_hide_floats |= float in types and not isinstance(value, tuple)
        self._inside.append(id(value))
        for key, item in () if types <= _ATOMS else items.items():
            if memory := self.visit(item, depth_left - 1, in_object):
                inner[key] = memory
        self._inside.pop()
        is_fixed = self.known is None or (type(value) is tuple and not inner)
        return None if is_fixed else Parts(value, items, inner)

    def _values(self, value: Any, in_object: bool) -> Memory | None:
        if not isinstance(value, Tensor | np.ndarray):
            return None if isinstance(value, np.generic) else _Lazy(value)
        if isinstance(value, np.ndarray) and value.dtype.kind not in "biufcV":
            return None
        memory = Values(value)
        memory.is_own = id(value) not in (self.known or ())
        if memory.is_own:
            self.made.append(memory)
        elif memory.array is value and not (in_object and value.size > _LARGEST_IN_OBJECT):
            memory.freeze()
            self.may_hide_floats |= memory.array is not value and value.dtype.kind in "fcV"
        return memory


class _Lazy(Memory):
    """An array of a kind that has no writes, although `*=` changes its Python object."""

    def __init__(self, live: Any) -> None:
        self.array = kind_of(live).protected(live)

    def recall(self, loans: list[Any]) -> Any:
        return self.array


def settle(loans: list[Any]) -> None:
    for memory, *terms in loans:
        memory.settle(*terms)

"""Remembering the options of a user's operation, as one call left them.

A rule gets each option itself if that has not changed since, and otherwise a copy with the old
contents. What a rule writes, as to a log or a counter, reaches the original and later rules.
"""

import copy
import dataclasses
import weakref
from types import SimpleNamespace
from typing import Any

import numpy as np

from lucid import _tree
from lucid._backend.kinds import is_array, kind_of
from lucid._graph import Operation, write_log
from lucid._graph.spoiled import Spoiled
from lucid._tensor.aliasing import last_write
from lucid._tensor.base import Tensor, wrap


def attributes(value: Any) -> dict[str, Any]:
    """Return the attributes of an object, those in slots included."""
    state: Any = object.__getstate__(value)
    own, slots = state if type(state) is tuple else (state, None)
    return {**(own or {}), **(slots or {})}


def with_attributes(cls: type, values: dict[str, Any]) -> Any:
    made: Any = (SimpleNamespace if issubclass(cls, SimpleNamespace) else object).__new__(cls)
    for name, value in values.items():
        object.__setattr__(made, name, value)
    return made


def _items(value: Any) -> dict[Any, Any] | None:
    """Return the parts of a container or a record by key, or None for anything else."""
    if isinstance(value, dict):
        return dict(value)
    if isinstance(value, tuple | list | set):
        return {item: item for item in value} if isinstance(value, set) else dict(enumerate(value))
    is_record = isinstance(value, Operation | SimpleNamespace)
    return attributes(value) if is_record or dataclasses.is_dataclass(type(value)) else None


def _holding(like: Any, items: dict[Any, Any]) -> Any:
    if isinstance(like, tuple | list | set):
        return _tree.rebuilt(like, items.values())
    if not isinstance(like, dict):
        return with_attributes(type(like), items)
    twin = copy.copy(like)
    twin.clear()
    twin.update(items)
    return twin


def _put(container: Any, key: Any, item: Any, is_new: bool) -> None:
    if isinstance(container, set):
        container.add(item)
    elif isinstance(container, list) and (is_new or key >= len(container)):
        container.append(item)
    elif isinstance(container, list | dict):
        container[key] = item
    else:
        object.__setattr__(container, key, item)


class _Keys(set[Any]):
    """The parts of one option that rules have written."""


_by_rules: weakref.WeakValueDictionary[int, _Keys] = weakref.WeakValueDictionary()
#: The newest copy of each array, which calls share for as long as the array stays the same.
_copies: weakref.WeakValueDictionary[int, np.ndarray] = weakref.WeakValueDictionary()


class _Memory:
    """One option that can change. `recall` gives it to a rule, and `settle` follows the rule."""

    def __init__(self, live: Any) -> None:
        self.live, self.time = live, write_log.tick()
        self.by_rules = _by_rules.setdefault(id(live), _Keys())

    def recall(self, loans: list[Any]) -> Any:
        raise NotImplementedError


class _Values(_Memory):
    """A tensor, or a NumPy array. Only an array that NumPy itself may write to needs a copy."""

    def __init__(self, live: Any, steady: bool) -> None:
        super().__init__(live)
        self.array = live._array if isinstance(live, Tensor) else live
        if self.array is live and live.flags.writeable and not steady:
            known: Any = _copies.get(id(live))
            fits = known is not None and known.dtype == live.dtype and np.array_equal(known, live)
            self.array = _copies[id(live)] = known if fits else live.copy()

    def _has_changed(self) -> bool:
        if isinstance(self.live, Tensor):
            return last_write(self.live) > self.time
        return self.array is not self.live and not np.array_equal(self.array, self.live)

    def recall(self, loans: list[Any]) -> Any:
        if self.by_rules:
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


class _Parts(_Memory):
    """A container or a record."""

    def __init__(self, live: Any, parts: dict[Any, Any]) -> None:
        super().__init__(live)
        self.parts = parts

    def recall(self, loans: list[Any]) -> Any:
        now = _items(self.live) or {}
        then = {key: recalled(part, loans) for key, part in self.parts.items()}
        then |= {key: now[key] for key in self.by_rules if key in now}
        same = then.keys() == now.keys() and all(then[key] is now[key] for key in now)
        given = self.live if same else _holding(self.live, then)
        loans.append((self, given, then))
        return given

    def settle(self, given: Any, before: dict[Any, Any]) -> None:
        for key, item in (_items(given) or {}).items():
            is_new = key not in before
            if is_new or before[key] is not item:
                if not (is_new and isinstance(given, list)):
                    self.by_rules.add(key)
                if given is not self.live:
                    _put(self.live, key, item, is_new)


def remembered(value: Any, steady: bool = False, inside: tuple[int, ...] = ()) -> Any:
    """Return what `recalled` needs. `steady` says that only Lucid can write to its arrays."""
    if isinstance(value, Tensor) or (type(value) is np.ndarray and value.dtype.kind in "biufcV"):
        return _Values(value, steady)
    if is_array(value):
        return kind_of(value).protected(value)
    if id(value) in inside or (items := _items(value)) is None:
        return value
    inside = (*inside, id(value))
    return _Parts(value, {key: remembered(item, steady, inside) for key, item in items.items()})


def recalled(memory: Any, loans: list[Any]) -> Any:
    """Return an option for a rule. Pass `loans` to `settle` once the rule has run."""
    return memory.recall(loans) if isinstance(memory, _Memory) else memory


def settle(loans: list[Any]) -> None:
    for memory, *terms in loans:
        memory.settle(*terms)


def values_in(value: Any, inside: tuple[int, ...] = ()) -> list[Any]:
    """List the tensors and arrays in an option."""
    if isinstance(value, Tensor) or is_array(value):
        return [value]
    items = None if id(value) in inside else _items(value)
    parts = items.values() if items else ()
    return [found for part in parts for found in values_in(part, (*inside, id(value)))]

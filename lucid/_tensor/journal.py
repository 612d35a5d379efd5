"""What a function found outside itself, so that it can run again and leave no trace."""

import contextlib
import weakref
from collections.abc import Callable, Iterator
from typing import Any

from lucid import _tree
from lucid._backend.kinds import namespace_of
from lucid._backend.types import Array
from lucid._backend.wrapped import Wrapped
from lucid._graph import write_log
from lucid._graph.modes import Observer, state
from lucid._ops.creation import Draw
from lucid._ops.writes import Assign
from lucid._tensor.aliasing import Alias, History, Storage, alias_of, is_alone
from lucid._tensor.base import Tensor
from lucid._tensor.generator import Generator, default_generator

#: Stands for an attribute's value that the function did not use.
_UNREAD = object()


def _root(tensor: Tensor) -> Array:
    tensor = tensor._entries
    return tensor._data if tensor._alias is None else tensor._alias.storage.array


class _Found:
    """A tensor as a function first met it.

    Holding its array is enough, as it is for a saved value: most writes then take a new one.
    """

    def __init__(self, tensor: Tensor) -> None:
        self.tensor, self.node, self.time = tensor, tensor._history, write_log.tick()
        self.steps = tensor._alias.steps if tensor._alias else ()
        self.root = self.values = _root(tensor)

    def protect(self) -> None:
        """Take a copy, because the array is about to be overwritten."""
        if self.values is self.root:
            self.values = namespace_of(self.root).copy(self.root)

    def is_lost(self) -> bool:
        return self.values is self.root and bool(write_log.write_since(self.root, self.time))

    def has_changed(self) -> bool:
        tensor = self.tensor
        moved = _root(tensor) is not self.values or tensor._written > self.time
        return moved or tensor._history is not self.node

    def is_rebound(self) -> bool:
        """Tell whether the tensor has left its storage or its history, as by `.data = ...`."""
        tensor, alias = self.tensor, alias_of(self.tensor)
        now, then = alias.storage.array, self.root
        if tensor._written > max(self.time, alias.storage.written) or type(now) is not type(then):
            return True
        form = (alias.steps, now.shape, now.dtype) == (self.steps, then.shape, then.dtype)
        return not form or tensor._node is not self.node

    def lend(self, undo: contextlib.ExitStack) -> None:
        """Put the tensor, with its aliases, on a copy of these values until `undo` closes."""
        tensor, scratch = self.tensor, namespace_of(self.values).copy(self.values)
        shared = not (self.is_rebound() or is_alone(tensor))
        undo.callback(
            _put_back, tensor, tensor._array, tensor._node, tensor._alias, tensor._written
        )
        if shared:
            storage = alias_of(tensor).storage
            undo.callback(_exchange, storage, storage.array, storage.written)
            _exchange(storage, scratch, storage.written)
        else:
            history = History(self.node, self.steps)
            tensor._node, tensor._alias = self.node, Alias(Storage(scratch), self.steps, history)
            tensor._alias.refresh(tensor)


def _put_back(tensor: Tensor, *slots: Any) -> None:
    tensor._data, tensor._node, tensor._alias, tensor._written = slots


def _exchange(storage: Storage, array: Array, written: int) -> None:
    storage.array, storage.written = array, written
    storage.stamp += 1


class Journal(Observer):
    """Notes the tensors, attributes and generators that a function takes from outside."""

    def __init__(self) -> None:
        self.found: dict[int, _Found] = {}
        self.entries: dict[tuple[int, str], tuple[dict[str, Any], str, Any]] = {}
        self.streams: dict[Generator, Tensor] = {default_generator: default_generator.get_state()}
        #: The modules that have been noted.
        self.owners: set[Any] = set()
        #: The tensors that the function has made, and their arrays, by `id`.
        self.made: weakref.WeakValueDictionary[int, Any] = weakref.WeakValueDictionary()
        #: Whether the function assigned to something outside, as lazy initialization does.
        self.assigns = False

    def note(self, tensor: Tensor) -> _Found | None:
        """Remember a tensor's values, if they come from outside and are new."""
        tensor, root = tensor._entries, _root(tensor)
        if id(root) in self.made or isinstance(root, Wrapped):  # which ends with its `vmap`
            return None
        if id(tensor) in self.made:  # it has moved
            self.made[id(root)] = root
            return None
        return self.found.get(id(root)) or self.found.setdefault(id(root), _Found(tensor))

    def note_entry(self, table: dict[str, Any], key: str, value: Any) -> None:
        """Remember that the function found `value` as `table[key]`."""
        self.entries.setdefault((id(table), key), (table, key, value))

    def forward(self, op: Any, args: tuple[Any, ...], run: Callable[[], Any]) -> Any:
        for place, arg in enumerate(args):
            if isinstance(arg, Tensor) and (found := self.note(arg)) and place < op._targets:
                found.protect()
                self.assigns |= isinstance(op, Assign)
        if isinstance(op, Draw) and op.generator not in self.streams:
            self.streams[op.generator] = op.generator.get_state()
        result = run()
        for tensor in () if op._is_view else _tree.leaves(result, Tensor):
            if not isinstance(tensor._data, Wrapped):
                self.made[id(tensor)], self.made[id(tensor._data)] = tensor, tensor._data
        return result

    def close(self) -> None:
        """End the notes, once the function has returned."""
        self.assigns |= any(table.get(key) is not old for table, key, old in self.entries.values())
        self.assigns |= any(f.has_changed() and f.is_rebound() for f in self.found.values())
        for place, (table, key, old) in self.entries.items():
            if isinstance(old, Tensor) and not old.is_leaf and id(_root(old)) not in self.found:
                self.entries[place] = table, key, _UNREAD  # or each graph would hold the last
        self.made.clear()
        self.owners.clear()

    def has_effects(self) -> bool:
        """Tell whether the function changed anything outside, or drew random numbers."""
        draws = (not g.get_state().equal(position) for g, position in self.streams.items())
        return self.assigns or any(f.has_changed() for f in self.found.values()) or any(draws)

    def lost(self) -> Tensor | None:
        """Return a tensor whose values have been overwritten since, with no copy left."""
        return next((found.tensor for found in self.found.values() if found.is_lost()), None)

    @contextlib.contextmanager
    def rerun(self, *, as_found: bool, same_draws: bool = True) -> Iterator[None]:
        """Undo, at the end of a `with` block, whatever it does to the things that were noted.

        With `as_found`, they start as the function first found them, and otherwise as they are.
        """
        with contextlib.ExitStack() as undo:
            for generator, position in self.streams.items():
                undo.callback(generator.set_state, generator.get_state())
                if same_draws:
                    generator.set_state(position)
            for table, key, old in self.entries.values():
                if key in table:
                    undo.callback(table.__setitem__, key, table[key])
                    if as_found and old is not _UNREAD:
                        table[key] = old
            # A tensor that moved has several notes, of which the oldest must come last.
            for found in [f for f in reversed(self.found.values()) if f.has_changed()]:
                (found if as_found else _Found(found.tensor)).lend(undo)
            yield


def open_journals() -> list[Journal]:
    """List the journals that are watching this thread."""
    return [observer for observer in state.observers if isinstance(observer, Journal)]

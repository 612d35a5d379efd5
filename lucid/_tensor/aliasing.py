"""Tensors that share memory.

Every such tensor is a run of view operations applied to one `Storage`. Those that also share
a `History` see each other's tracked writes; `detach` starts a new one. A write bumps the
storage's stamp if it changed more than NumPy's own views would show, and a tensor with an older
stamp replays its operations when it is next used.
"""

import functools
import sys
from typing import Any

from lucid._backend import numpy_xp
from lucid._backend.kinds import NUMPY, kind_of, namespace_of
from lucid._backend.types import Array
from lucid._backend.wrapped import run
from lucid._graph import Node, link
from lucid._graph.modes import call_with, kernel_context, state
from lucid._ops.levels import Revalued
from lucid._ops.strided import shortened
from lucid._ops.views import View, replay
from lucid._tensor.base import TensorBase

Steps = tuple[View, ...]

#: A run of this many views is replaced by a short one that picks the same elements.
_LONG = 16


class Storage:
    """The array behind a set of aliases. They treat it as C-ordered, whatever its layout."""

    __slots__ = ("array", "pinned", "stamp", "written")

    def __init__(self, array: Array, written: int = 0) -> None:
        self.array, self.written = array, written
        self.stamp = 0
        #: Whether code outside Lucid may use the memory at any time, so that it cannot move.
        self.pinned = False

    def lay_out(self) -> None:
        """Move the values to fresh memory in C order."""
        self.array = kernel_context().run(numpy_xp.contiguous, self.array)
        self.stamp += 1

    def __deepcopy__(self, memo: dict[int, object]) -> "Storage":
        twin = Storage(namespace_of(self.array).copy(self.array))
        twin.pinned = self.pinned
        return twin


class History:
    """The node of the view `steps` of a storage, from which further views take theirs."""

    __slots__ = ("node", "steps")

    def __init__(self, node: Node | None, steps: Steps) -> None:
        self.node, self.steps = node, steps


class Alias:
    """One tensor's place: `steps` lead to it from a storage, and `path` from a history."""

    __slots__ = ("history", "origin", "path", "stamp", "steps", "storage", "untracked")

    def __init__(
        self,
        storage: Storage,
        steps: Steps,
        history: History,
        path: Steps = (),
        untracked: bool = False,
    ) -> None:
        self.storage, self.steps, self.history, self.path = storage, steps, history, path
        self.stamp, self.origin = storage.stamp, history.node
        #: Whether it was taken from a tracked tensor under `no_grad`, and so has no node.
        self.untracked = untracked

    def view(self, steps: Steps) -> Array:
        return _viewed(self.storage.array, steps)

    def refresh(self, tensor: TensorBase) -> None:
        """Bring the array and node of `tensor` up to date."""
        stamp, node = self.storage.stamp, self.history.node
        tensor._data = self.view(self.steps)
        if self.origin is not node and not self.untracked:
            array = self.view(self.history.steps)
            for step in self.path if node else ():
                source, array = array, _viewed(array, (step,))
                node = link(step, (node,), (source,), array)
            tensor._set_node(node)
        self.stamp, self.origin = stamp, self.history.node


def _viewed(array: Array, steps: Steps) -> Array:
    """Replay views. They keep their tangents whatever the grad mode is by now."""
    if kind_of(array).wraps:
        return call_with(lambda: functools.reduce(_wrapped_view, steps, array), in_rule=True)
    return replay(namespace_of(array), array, steps)


def _wrapped_view(array: Array, step: Any) -> Array:
    found = run(step, array)
    is_written = step._stops and step.written is not None
    return run(Revalued(), step.written, found) if is_written else found


def alias_of(tensor: TensorBase) -> Alias:
    """Return the current alias record of a tensor, making one if it has none."""
    alias, state.looked = tensor._alias, True
    if alias is None:
        alias = Alias(Storage(tensor._data, tensor._written), (), History(tensor._node, ()))
        alias = tensor._alias = tensor._alias or alias  # another thread may have been quicker
    elif alias.stamp != alias.storage.stamp:
        alias.refresh(tensor)
    return alias


def tie_view(view: TensorBase, source: TensorBase, step: View, array: Array) -> None:
    """Note that `view` is `step` applied to `source`, whose values were `array`."""
    base = alias_of(source)
    untracked = base.untracked or (source._node is not None and not state.recording)
    steps, path = (*base.steps, step), (*base.path, step)
    alias = view._alias = Alias(base.storage, steps, base.history, path, untracked)
    if source._data is not array:  # another thread has moved the memory since
        alias.stamp = -1
    if not (len(steps) % _LONG and len(path) % _LONG):
        _shorten(alias)


def _shorten(alias: Alias) -> None:
    storage, root = alias.storage, alias.storage.array
    if kind_of(root) is NUMPY and not root.flags.c_contiguous:
        if storage.pinned:
            return
        storage.lay_out()
    alias.steps = shortened(root.shape, alias.steps)
    alias.path = shortened(alias.view(alias.history.steps).shape, alias.path)


def tie_values(tensor: TensorBase, source: TensorBase) -> None:
    """Make `tensor` share the values of `source`, under a history of its own."""
    base = alias_of(source)
    tensor._data = source._data
    tensor._alias = Alias(base.storage, base.steps, History(tensor._node, base.steps))


def restart_history(tensor: TensorBase, node: Node | None, *, with_views: bool) -> None:
    """Give a tensor a new node, which its views follow if `with_views`."""
    tensor._node, state.looked = node, True
    if (alias := tensor._alias) is None:
        return
    if with_views and not alias.path:
        alias.history.node = alias.origin = node
        alias.storage.stamp += 1
    else:
        tie_values(tensor, tensor)


def is_alone(tensor: TensorBase) -> bool:
    """Tell whether no other tensor, and no array that was handed out, shares its memory."""
    alias, state.looked = tensor._alias, True
    return alias is None or (sys.getrefcount(alias.storage) == 2 and not alias.storage.pinned)


def untie(tensor: TensorBase) -> bool:
    """If a tensor is alone and all of its storage, drop its alias record and return True."""
    if (alias := tensor._alias) is not None:
        if alias.steps or alias.path or not is_alone(tensor):
            return False
        tensor._data, tensor._written, tensor._alias = tensor._array, last_write(tensor), None
    return True


def last_write(tensor: TensorBase) -> int:
    """Return the time at which Lucid last changed the values of a tensor."""
    return max(tensor._written, tensor._alias.storage.written if tensor._alias else 0)

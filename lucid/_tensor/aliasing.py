"""Tensors that share memory.

Every such tensor is a run of view operations applied to one `Storage`. Those that also share
a `History` see each other's tracked writes; `detach` starts a new one. A write bumps the
storage's stamp if it changed more than NumPy's own views would show, and a tensor with an older
stamp replays its operations when it is next used.
"""

from typing import TypeAlias

import numpy as np

from lucid._backend import numpy_xp
from lucid._backend.namespaces import namespace_of
from lucid._backend.types import Array, Shape
from lucid._graph import Node
from lucid._graph.modes import kernel_context, state
from lucid._ops.views import View, replay
from lucid._tensor.base import TensorBase

#: View operations as a linked list, `(earlier steps, last step)`, so that views share theirs.
Steps: TypeAlias = "tuple[Steps, View] | None"


def listed(steps: Steps, since: Steps = None) -> list[View]:
    """Return the steps that follow `since`, first to last."""
    found = []
    while steps is not None and steps is not since:
        steps, last = steps
        found.append(last)
    return found[::-1]


class Storage:
    """The array behind a set of aliases. They treat it as C-ordered, whatever its layout."""

    __slots__ = ("array", "pinned", "stamp", "written")

    def __init__(self, array: Array, written: int = 0) -> None:
        self.array, self.written = array, written
        self.stamp = 0
        #: Whether code outside Lucid shares the memory, which therefore cannot move.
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
    """One tensor's place in a storage and a history."""

    __slots__ = ("history", "origin", "stamp", "steps", "storage", "untracked")

    def __init__(
        self, storage: Storage, steps: Steps, history: History, untracked: bool = False
    ) -> None:
        self.storage, self.steps, self.history = storage, steps, history
        self.stamp, self.origin = storage.stamp, history.node
        #: Whether it was taken from a tracked tensor under `no_grad`, and so has no node.
        self.untracked = untracked

    def refresh(self, tensor: TensorBase) -> None:
        """Bring the array and node of `tensor` up to date."""
        history, xp = self.history, namespace_of(self.storage.array)
        array = replay(xp, self.storage.array, listed(history.steps))
        relink = self.origin is not history.node and not self.untracked
        node = history.node if relink else None
        for step in listed(self.steps, history.steps):
            op = step._copy()
            source, array = array, xp.apply(op, array)
            if node is not None:
                op.needs_input_grad = (True,)
                op._link((node,), (source,), array)
                node = op
        tensor._data = array
        if relink:
            tensor._set_node(node)
        self.stamp, self.origin = self.storage.stamp, history.node


def alias_of(tensor: TensorBase) -> Alias:
    """Return the current alias record of a tensor, making one if it has none."""
    alias = tensor._alias
    if alias is None:
        storage = Storage(tensor._data, tensor._written)
        alias = tensor._alias = Alias(storage, None, History(tensor._node, None))
    elif alias.stamp != alias.storage.stamp:
        alias.refresh(tensor)
    return alias


def tie_view(view: TensorBase, source: TensorBase, step: View) -> None:
    """Note that `view` is `step` applied to `source`."""
    base = alias_of(source)
    untracked = base.untracked or (source._node is not None and not state.recording)
    view._alias = Alias(base.storage, (base.steps, step), base.history, untracked)


def tie_values(tensor: TensorBase, source: TensorBase) -> None:
    """Make `tensor` share the values of `source`, under a history of its own."""
    base = alias_of(source)
    tensor._data = source._data
    tensor._alias = Alias(base.storage, base.steps, History(tensor._node, base.steps))


def restart_history(tensor: TensorBase, node: Node | None, *, with_views: bool) -> None:
    """Give a tensor a new node, which its views follow if `with_views`."""
    tensor._node = node
    if (alias := tensor._alias) is None:
        return
    if with_views and alias.steps is alias.history.steps:
        alias.history.node = alias.origin = node
        alias.storage.stamp += 1
    else:
        tie_values(tensor, tensor)


def last_write(tensor: TensorBase) -> int:
    """Return the time at which Lucid last changed the values of a tensor."""
    return max(tensor._written, tensor._alias.storage.written if tensor._alias else 0)


def layout(tensor: TensorBase) -> np.ndarray:
    """Return a NumPy array whose strides are those that the tensor reports."""
    alias = tensor._alias
    if alias is None:
        return np.empty(tensor._data.shape, np.uint8)
    root = alias.storage.array
    if type(root) is np.ndarray and (alias.storage.pinned or root.flags.c_contiguous):
        return tensor._array
    return replay(numpy_xp, np.empty(root.shape, np.uint8), listed(alias.steps))


def is_contiguous(tensor: TensorBase) -> bool:
    alias = tensor._alias
    if alias is None or (alias.steps is None and not alias.storage.pinned):
        return True
    return layout(tensor).flags.c_contiguous


def _reshapes_in_place(array: np.ndarray, shape: Shape) -> bool:
    if not array.flags.c_contiguous:
        try:
            array.reshape(shape, copy=False)
        except ValueError:
            return False
    return True


def prepare_reshape(tensor: TensorBase, shape: Shape) -> bool:
    """Tell whether a reshape can be a view. If so, make sure that the memory allows it."""
    if tensor._alias is not None and not _reshapes_in_place(layout(tensor), shape):
        return False
    array = tensor._array
    if type(array) is np.ndarray and not _reshapes_in_place(array, shape):
        alias_of(tensor).storage.lay_out()
    return True


def pin(tensor: TensorBase) -> np.ndarray:
    """Return the memory of a CPU tensor for outside code to share, and keep it in place."""
    storage = alias_of(tensor).storage
    if not (storage.pinned or storage.array.flags.c_contiguous):
        storage.lay_out()
    storage.pinned = True
    return tensor._array

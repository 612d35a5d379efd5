"""Changing the values of a tensor.

A tensor with no alias takes a new array, so whatever saved the old one keeps it. One with
aliases is written in place on the CPU, and the write is logged for backward to check.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from lucid._backend import numpy_xp
from lucid._backend.dtypes import can_cast, is_inexact
from lucid._backend.gpu import mx, track
from lucid._backend.namespaces import namespace_of
from lucid._backend.types import Array
from lucid._graph import Leaf, Node, clock
from lucid._graph.modes import kernel_context, state
from lucid._ops.views import Put, positions, replay
from lucid._tensor.aliasing import listed
from lucid._tensor.arguments import fits
from lucid._tensor.base import Tensor


def update(
    target: Tensor, name: str, method: Callable[..., Tensor], *args: Any, **kwargs: Any
) -> Tensor:
    """Do `target[...] = method(target, *args, **kwargs)`, for the in-place call `name`."""
    source, alone = target, target._alias is None
    if is_tracked_write(target, name, *args, *kwargs.values()) and not alone:
        # The operation may save its inputs, which the write is about to change.
        source = target.clone()
        args = tuple(_apart(arg, target) for arg in args)
        kwargs = {key: _apart(value, target) for key, value in kwargs.items()}
    result = _fitted(method(source, *args, **kwargs), target, name)
    if result is source:
        return target
    if not alone:
        return assign(target, result, name)
    target._alias = None  # any views that `method` took are gone
    borrowed = result._alias is not None or any(result is arg for arg in (*args, *kwargs.values()))
    if borrowed or (state.recording and result._node is None and target._node is not None):
        return assign(target, result, name)
    target._data, target._written = result._data, clock.tick()
    if result._node is not None:
        target._set_node(result._node)
    return target


def _fitted(result: Tensor, target: Tensor, name: str) -> Tensor:
    if result._data.shape != target._data.shape:
        raise RuntimeError(
            f"{name}: the result has shape {result.shape}, which does not fit in the "
            f"tensor's shape {target.shape}"
        )
    if result._data.dtype is target._data.dtype:
        return result
    if not can_cast(result.dtype, target.dtype):
        raise RuntimeError(
            f"{name}: the result is {result.dtype}, which cannot be stored in a "
            f"{target.dtype} tensor. Use the form of the call that returns a new tensor."
        )
    return result.to(target.device, target.dtype)


def _apart(operand: Any, target: Tensor) -> Any:
    """Return an operand, or a copy of it if it shares the storage of `target`."""
    if isinstance(operand, Tensor) and operand._alias and target._alias:
        return operand.clone() if operand._alias.storage is target._alias.storage else operand
    return operand


def is_tracked_write(target: Tensor, name: str, *operands: Any) -> bool:
    """Tell whether a write must be recorded, and refuse it if it cannot be."""
    if not state.recording:
        return False
    alias = target._alias
    base = target._node if alias is None else alias.history.node
    if isinstance(base, Leaf):
        what = "a leaf tensor" if base.variable is target else "a view of a leaf tensor"
        raise RuntimeError(
            f"{name}: cannot write to {what} that requires grad. Write inside "
            "`with lucid.no_grad():`, or to a .clone()."
        )
    tracked = base is not None or any(
        isinstance(operand, Tensor) and operand._history is not None for operand in operands
    )
    if tracked and alias is not None and alias.untracked:
        raise RuntimeError(
            f"{name}: this view of a tracked tensor was made under no_grad, so a write to it "
            "cannot be recorded. Take the view and write in the same grad mode."
        )
    return tracked


def assign(target: Tensor, value: Tensor, name: str) -> Tensor:
    """Do `target[...] = value`, with history."""
    if not fits(value._data.shape, target._data.shape):
        raise RuntimeError(
            f"{name}: a value of shape {value.shape} does not broadcast to {target.shape}"
        )
    tracked = is_tracked_write(target, name, value) and is_inexact(target.dtype)
    value = value.to(target.device, target.dtype)
    array, node = value._array, value._node
    store(target, array, name)
    if tracked:
        _record_write(target, array, node)
    return target


def _record_write(target: Tensor, value: Array, value_node: Node | None) -> None:
    """Make one `Put` the new node of the tensor that `target` views."""
    alias = target._alias
    if alias is None:
        put, base, base_node = Put([]), target._data, target._node
    else:
        history = alias.history
        put, base_node = Put(listed(alias.steps, history.steps)), history.node

        base = replay(namespace_of(value), alias.storage.array, listed(history.steps))
    put.needs_input_grad = (base_node is not None, value_node is not None)
    put._link((base_node, value_node), (base, value), base)
    if alias is None:
        target._set_node(put)
    else:
        put._keep = base_node is not None and base_node._keep  # the base may not be used again
        alias.history.node = put
        alias.storage.stamp += 1


def store(target: Tensor, array: Array, name: str) -> None:
    """Give a tensor the values of an array of its dtype and device, leaving its history alone."""
    alias, shape = target._alias, target._data.shape
    if type(target._data) is np.ndarray:
        if alias is not None:
            kernel_context().run(numpy_xp.assign, writable(target, name), array)
            return
        whole = array if array.shape == shape else np.broadcast_to(array, shape)
        target._data = kernel_context().run(numpy_xp.copy, whole)
    elif alias is None:
        target._data = array if array.shape == shape else mx.broadcast_to(array, shape)
        track(target._data)
    else:
        _refuse_overlap(target, name)
        storage = alias.storage
        storage.array = Put(listed(alias.steps)).gpu(storage.array, array)
        track(storage.array)
        storage.stamp += 1
        storage.written = clock.tick()
    target._written = clock.tick()


def writable(target: Tensor, name: str) -> np.ndarray:
    """Log a write to a CPU tensor, and return its memory for the caller to change."""
    alias, array = target._alias, target._array
    if alias is None:
        if not array.flags.writeable:
            array = target._data = numpy_xp.copy(array)
        target._written = clock.log_write(array, name)
        return array
    if alias.steps is not None or not array.flags.writeable:
        _refuse_overlap(target, name)
        array = _unlocked(target, name)
    alias.storage.written = clock.log_write(array, name)
    return array


def _unlocked(target: Tensor, name: str) -> np.ndarray:
    assert target._alias is not None
    storage = target._alias.storage
    if not storage.array.flags.writeable:
        if storage.pinned:
            raise RuntimeError(f"{name}: this tensor shares a read-only NumPy array; .clone() it")
        storage.lay_out()
    array = target._array
    if not array.flags.writeable:  # NumPy locks every view of a broadcast array
        array = array.view()
        array.flags.writeable = True
    return array


def _refuse_overlap(target: Tensor, name: str) -> None:
    assert target._alias is not None
    steps, base = listed(target._alias.steps), target._alias.storage.array.shape
    if any(step._may_overlap for step in steps):
        places = positions(base, steps)
        if places.size > np.prod(base) or np.unique(places).size < places.size:
            raise RuntimeError(
                f"{name}: cannot write to a view of shape {target.shape} of a tensor of shape "
                f"{tuple(base)}, because several of its elements share one location. "
                "Call .clone() first, or write to the original tensor."
            )

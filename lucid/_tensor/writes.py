"""In-place calls, and what they do to a tensor's history.

A call takes a new array if the graph is the only other holder of the memory, so that a saved value
survives. With a live alias it overwrites, and the write is logged for backward to check.
"""

from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from typing import Any

from lucid._backend.dtypes import can_cast, is_inexact
from lucid._graph import Leaf, link
from lucid._graph.modes import state
from lucid._ops.views import Put
from lucid._ops.writes import Assign, Replace
from lucid._tensor.aliasing import alias_of, untie
from lucid._tensor.arguments import fits
from lucid._tensor.base import Tensor
from lucid._tensor.overwriting import claim
from lucid._tensor.recording import record


def update(
    target: Tensor, name: str, method: Callable[..., Tensor], *args: Any, **kwargs: Any
) -> Tensor:
    """Do `target[...] = method(target, *args, **kwargs)`, for the in-place call `name`."""
    if not is_tracked_write(target, name, *args, *kwargs.values()):
        result = _fitted(method(target, *args, **kwargs), target, name)
        return target if result is target else assign(target, result, name)
    source = target
    if not untie(target):  # the operation may save its inputs, which the write is about to change
        source = target.clone()
        args = tuple(_apart(arg, target) for arg in args)
        kwargs = {key: _apart(value, target) for key, value in kwargs.items()}
    result = _fitted(method(source, *args, **kwargs), target, name)
    if result is source:
        return target
    borrowed = any(result is arg for arg in (*args, *kwargs.values())) or not untie(result)
    if borrowed or result._node is None or not untie(target):
        return assign(target, result, name)
    record(Replace(name), target, result)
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
    state.looked |= tracked
    return tracked


def assign(
    target: Tensor, value: Tensor, name: str, write: Callable[[], None] | None = None
) -> Tensor:
    """Do `target[...] = value`, with history. `write` gets there by changing fewer elements."""
    if not fits(value._data.shape, target._data.shape):
        raise RuntimeError(
            f"{name}: a value of shape {value.shape} does not broadcast to {target.shape}"
        )
    tracked = is_tracked_write(target, name, value) and is_inexact(target.dtype)
    value = value.to(target.device, target.dtype)
    value_node = value._history
    write() if write else store(target, value, name)
    if tracked:  # one `Put` becomes the node of the tensor that `target` views
        alias = alias_of(target)
        history, put = alias.history, Put(alias.path)
        old, base = history.node, alias.view(history.steps)
        put.needs_input_grad = (old is not None, value_node is not None)
        history.node = link(put, (old, value_node), (base, value._data), base)
        if old is not None and old.watch and old.watch.keep:  # the base may not be used again
            history.node.watched().keep = True
        alias.storage.stamp += 1
    return target


def claimed(target: Tensor, name: str, *operands: Any) -> AbstractContextManager[object]:
    """Prepare for a call that writes to some elements, with views of the tensor if it likes."""
    tracked, held = is_tracked_write(target, name, *operands), claim(target)
    return nullcontext(None if tracked else held)


def store(target: Tensor, value: Tensor, name: str) -> None:
    """Give a tensor the values of one of its dtype and device, leaving its history alone."""
    record(Assign(name), target, value)

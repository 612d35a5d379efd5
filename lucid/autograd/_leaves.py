"""Handing finished gradients to users: to hooks, and to `.grad`."""

import threading
from collections.abc import Callable
from typing import Any

import numpy as np

from lucid._backend.dtypes import BY_NATIVE
from lucid._backend.kinds import device_of_dtype
from lucid._backend.wrapped import Unbatchable, batch_levels, outermost
from lucid._graph import BackwardError, Leaf, Node
from lucid._graph.modes import state
from lucid._ops.writes import Accumulate
from lucid._tensor import Tensor
from lucid._tensor.construction import constant
from lucid._tensor.recording import record
from lucid.autograd._rules import with_zero_edge

#: Threads may share leaves, and adding to a `.grad` lets go of the interpreter's lock.
_accumulating = threading.RLock()


def hooked(hook: Callable[..., Any], grad: Tensor) -> Tensor:
    result = hook(grad)
    result = grad if result is None else result
    if not isinstance(result, Tensor):
        raise TypeError(f"a hook must return a tensor or None, got {type(result).__name__}")
    if (result.shape, result.dtype, result.device) != (grad.shape, grad.dtype, grad.device):
        raise RuntimeError(
            f"a hook changed a {grad.dtype} gradient of shape {grad.shape} on '{grad.device}' "
            f"to {result.dtype} of shape {result.shape} on '{result.device}'"
        )
    return result


def fills_its_memory(array: np.ndarray) -> bool:
    """Tell whether an array can serve as a `.grad` as it is."""
    base = array.base
    whole = base is None or (getattr(base, "nbytes", 0) == array.nbytes and 0 not in array.strides)
    return whole and array.flags.writeable


def add_to_grad(node: Node, grad: Tensor) -> None:
    if not isinstance(node, Leaf):
        with _accumulating:
            watch = node.watched()
            watch.grad = grad if watch.grad is None else watch.grad + grad
    elif (tensor := node.tensor()) is not None and tensor._node is not None:
        with _accumulating:
            _add_to_leaf(tensor, grad)
        for hook in list(node.watch.after.values()) if node.watch else ():
            hook(tensor)


def _add_to_leaf(tensor: Tensor, grad: Tensor) -> None:
    total = tensor._grad
    for level in batch_levels(grad._data):
        if level not in batch_levels(tensor._data) and tensor._node.tick < level.tick:  # type: ignore[union-attr]
            raise Unbatchable(
                "vmap: backward would write a whole batch into the .grad of a tensor from outside. "
                "Use autograd.grad or func.grad, or call backward on the result of vmap."
            )
    if grad._data.shape != tensor._data.shape:
        raise BackwardError(
            f"backward: a leaf had shape {grad.shape} when it was used, and now has {tensor.shape}"
        )
    if grad._data.dtype is not tensor._data.dtype:
        grad = grad.to(tensor)
    if total is None:
        tensor._grad = grad
    elif total._data.shape != grad._data.shape:
        raise BackwardError(
            f"backward: a leaf of shape {tensor.shape} still has a .grad of shape "
            f"{total.shape}. Set it to None after resizing the leaf."
        )
    elif state.recording or total._history is not None or outermost((total._data, grad._data)):
        tensor._grad = total + grad
    else:
        record(Accumulate("backward, adding to .grad"), total, grad)


def zeros_for(node: Node) -> Tensor:
    """Return a gradient of zeros, which under `create_graph` has further derivatives."""
    zeros = constant(0, BY_NATIVE[node.dtype], device_of_dtype(node.dtype), node.shape)
    return with_zero_edge(zeros, (node,)) if state.recording else zeros


def default_to_zeros(node: Node) -> None:
    holder = node.tensor() if isinstance(node, Leaf) else node.watched()
    if holder is not None and holder.grad is None:
        add_to_grad(node, zeros_for(node))

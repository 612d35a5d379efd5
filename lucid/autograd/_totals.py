"""Adding up the gradients that reach each node."""

import math
import operator
from collections.abc import Collection
from typing import Any

import numpy as np

from lucid._backend import numpy_xp
from lucid._backend.dtypes import BY_NATIVE, dtype_of
from lucid._backend.kinds import device_of_dtype, is_array, kind_of
from lucid._backend.types import Array, Namespace, Shape
from lucid._backend.wrapped import Level, Wrapped, levels_of, namespace_for
from lucid._graph import Node, Several
from lucid._graph.modes import is_closed
from lucid._graph.node import Parents
from lucid._native import extension
from lucid._ops.conversion import Cast
from lucid._ops.levels import Pack, Part, Unbatch
from lucid._tensor import Tensor
from lucid._tensor.arguments import fits
from lucid._tensor.base import TensorBase
from lucid.autograd._rules import namespace

_AGE = operator.attrgetter("number")


class Totals(dict[Node, Any]):
    """The gradient of each node so far: an array or a tensor or, for `Several`, a list of them."""

    def __init__(self, on_tensors: bool) -> None:
        self.on_tensors = bool(on_tensors)
        #: The nodes whose gradient is an array that was made here, and so may be added into.
        self.own: set[Node] = set()

    def add(self, parents: Parents, grads: Any) -> None:
        """Add what a rule returned to the totals of its inputs."""
        grads = grads if isinstance(grads, (tuple, list)) else (grads,)
        if len(grads) != len(parents):
            raise ValueError(f"its rule gave {len(grads)} gradients for {len(parents)} inputs")
        for parent, grad in zip(parents, grads, strict=False):
            if parent is not None and grad is not None:
                grad = self._conformed(parent, grad)
                self[parent] = self._sum(parent, grad) if parent in self else grad

    if extension is not None:  # its twin skips `_conformed` where that would change nothing
        add = extension.totals_adder(add, Node, TensorBase)

    def _sum(self, parent: Node, grad: Any) -> Any:
        total = self[parent]
        if type(grad) is np.ndarray and type(total) is np.ndarray:
            if parent in self.own:
                numpy_xp.add_into(total, grad)
                return total
            self.own.add(parent)
            return np.asarray(numpy_xp.add(total, grad))
        if type(parent) is Several:  # each of its values has a node, which runs once
            return [old if new is None else new for old, new in zip(total, grad, strict=True)]
        return (namespace(grad) if self.on_tensors else namespace_for(total, grad)).add(total, grad)

    def _conformed(self, parent: Node, grad: Any) -> Array:
        """Undo broadcasting, and give a gradient the dtype of the value that it belongs to."""
        is_plain = type(grad) is np.ndarray and type(parent.shape) is tuple
        if is_plain and grad.dtype is parent.dtype and not self.on_tensors:
            return np.asarray(_summed(numpy_xp, grad, parent.shape))
        if type(parent) is Several:
            return grad
        if isinstance(grad, Wrapped) and grad.dtype is parent.dtype and not self.on_tensors:
            levels: frozenset[Level] = getattr(parent.shape, "levels", frozenset())
            if grad.shape.levels != levels:
                grad = _across_levels(grad, levels)
            if grad.shape != parent.shape:
                grad = _summed(kind_of(grad).xp, grad, parent.shape)
            return np.asarray(grad) if isinstance(grad, np.generic) else grad
        array = grad._data if isinstance(grad, Tensor) else grad
        if not is_array(array):
            raise TypeError(f"its rule gave a gradient of type {type(grad).__name__}")
        if (array is not grad) != self.on_tensors:
            raise TypeError(
                "its rule must make gradients from its arguments, with xp and operators"
            )
        if kind_of(array).device is not device_of_dtype(parent.dtype):
            raise RuntimeError("its rule gave a gradient on the wrong device")
        if isinstance(array, Wrapped) or type(parent.shape) is not tuple:
            grad = _across_levels(grad, getattr(parent.shape, "levels", frozenset()))
        grad = _summed(namespace(grad), grad, parent.shape)
        if isinstance(grad, np.generic):
            grad = np.asarray(grad)
        dtype = BY_NATIVE[parent.dtype]
        return grad if dtype_of(array) is dtype else namespace(grad).apply(Cast(dtype), grad)

    def delivered(self, node: Node) -> Any:
        """Return a node's gradient as users know it, with a closed forward mode left out."""
        grad = self[node]
        if type(node.shape) is tuple:
            return grad
        return _across_levels(grad, {each for each in node.shape.levels if each.size is not None})

    def replace(self, node: Node, new: Any) -> None:
        """Change what `delivered` gives, and keep the gradients of the node's tangents."""
        own = getattr(node.shape, "levels", ())
        closed = [level for level in own if level.size is None and is_closed(level)]
        self[node] = _around(new, self.get(node), sorted(closed, key=_AGE, reverse=True))


def _around(new: Any, grad: Any, levels: list[Level]) -> Any:
    if not levels:
        return new
    level, xp = levels[0], namespace(grad)
    of_value = _around(new, xp.apply(Part(level, 1), grad), levels[1:])
    return xp.apply(Pack(level), xp.apply(Part(level, 0), grad), of_value)


def _across_levels(grad: Any, wanted: Collection[Level]) -> Any:
    """Take a gradient out of the closed levels that its value is not in, and into those it is."""
    own = levels_of(grad._data if isinstance(grad, Tensor) else grad)
    for level in sorted(
        filter(is_closed, own.symmetric_difference(wanted)), key=_AGE, reverse=True
    ):
        xp = namespace(grad)
        if level.size is None and level in own:
            grad = xp.apply(Part(level, 1), grad)
        elif level.size is None:
            grad = xp.apply(Pack(level), xp.zeros_like(grad), grad)
        elif level in own:
            grad = xp.apply(Unbatch(level), grad)
            grad = namespace(grad).sum(grad, 0)
    return grad


def _summed(xp: Namespace, grad: Any, wanted: Shape) -> Any:
    if (shape := grad.shape) == wanted:
        return grad
    extra = len(shape) - len(wanted)
    if extra > 0 and shape[extra:] == wanted:  # as for every bias
        if isinstance(grad, Wrapped) and math.prod(shape[:extra]) == 1:  # which needs no copy
            return xp.reshape(grad, wanted)
        return xp.sum(grad, tuple(range(extra)))
    if not fits(wanted, shape):
        raise ValueError(
            f"its rule gave a gradient of shape {shape} for an input of shape {wanted}"
        )
    axes = tuple(
        [axis for axis, size in enumerate((None,) * extra + wanted) if size != shape[axis]]
    )
    return xp.reshape(xp.sum(grad, axis=axes, keepdims=True), wanted)

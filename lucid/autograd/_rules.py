"""Running one node's gradient rule, on raw arrays or on tensors."""

import functools
from typing import Any, NoReturn

import numpy as np

from lucid._backend import numpy_xp
from lucid._backend.dtypes import BY_NATIVE, dtype_of, is_inexact
from lucid._backend.namespaces import is_array, namespace_of
from lucid._backend.types import Array, Namespace
from lucid._graph import Complex, Node, Operation
from lucid._graph.operation import arrays_in, protected
from lucid._ops.conversion import Cast
from lucid._tensor import Tensor
from lucid._tensor.arguments import fits
from lucid._tensor.promotion import cast
from lucid._tensor.tensor_xp import ON_CPU, ON_GPU

wrap = Tensor._wrap


def namespace(grad: Array) -> Namespace:
    if isinstance(grad, Tensor):
        return ON_CPU if type(grad._data) is np.ndarray else ON_GPU
    return namespace_of(grad)


def check_saved(node: Node) -> None:
    """Raise unless what a node saved is still as it was."""
    if node._saved is None:
        raise node._error(
            "the values that it saved were freed by an earlier backward. "
            "Pass retain_graph=True to that call to go through the graph again."
        )
    if write := node._spoiled_by():
        raise node._error(
            f"a value that it saved was changed afterwards by {write}. "
            "Write to a .clone(), or move the write after backward."
        )


def run_rule(node: Any, op: Operation, grad: Any) -> Any:
    """Return the gradients of a node's inputs. `op` is the node or its stand-in.

    `grad` is an array or a tensor or, for a node with several results, a list of those and None.
    """
    if op._saved is None and op._refill is not None:
        if node._refill is not None:
            node._refill()
        if op is not node:
            op._saved, op._refilled = node._saved, node._refilled
            op.save(**{name: getattr(node, name) for name in node._extras})
    check_saved(op)
    several = type(grad) is list
    xp = namespace(next(part for part in grad if part is not None) if several else grad)
    if several:
        grad = _zero_filled(xp, node, grad) if op._zero_fills else tuple(grad)
    saved = op._saved or ()
    if xp is numpy_xp:
        rule = op.__grad_cpu__
    elif xp is ON_CPU or xp is ON_GPU:
        rule = functools.partial((_without_intermediates(op) if op._extras else op).__grad__, xp)
        saved = _tracked(node) if saved else ()
    else:
        rule = op.__grad_gpu__
    if not op._builtin:
        grad, saved = protected((grad, saved))
    if node._plain or op._complex is Complex.OWN or not _is_complex(node):
        return rule(grad, *saved)
    if op._complex is Complex.REFUSE:
        raise NotImplementedError("it has no gradient for complex numbers")
    results = rule(tuple(map(xp.conj, grad)) if several else xp.conj(grad), *saved)
    return tuple(None if result is None else xp.conj(result) for result in results)


def _is_complex(node: Operation) -> bool:
    outputs = node._dtype if type(node._dtype) is tuple else (node._dtype,)
    inputs = [parent._dtype for parent in node._parents if parent is not None]
    return any(BY_NATIVE[dtype].is_complex for dtype in (*outputs, *inputs))


def _zero_filled(xp: Namespace, node: Node, grads: list[Any]) -> tuple[Any, ...]:
    on_tensors = xp is ON_CPU or xp is ON_GPU
    return tuple(
        xp.zeros(shape, BY_NATIVE[dtype] if on_tensors else dtype) if grad is None else grad
        for grad, shape, dtype in zip(grads, node._shape, node._dtype, strict=True)
    )


def _tracked(node: Operation) -> tuple[Any, ...]:
    """Return the saved arrays as tensors that have their old places in the graph."""
    saved = node._saved or ()
    tensors = []
    for key, value in zip(node.saves or range(len(saved)), saved, strict=True):
        if key != "out":
            is_tensor = type(value) is np.ndarray or (value is not None and is_array(value))
            tensors.append(wrap(value, node._parents[key]) if is_tensor else value)  # type: ignore[index]
        elif type(value) is tuple:
            nodes = [
                node._output(i) if is_inexact(dtype_of(a)) else None for i, a in enumerate(value)
            ]
            tensors.append(tuple(map(wrap, value, nodes)))
        else:
            tensors.append(wrap(value, node))
    return tuple(tensors)


def _without_intermediates(op: Operation) -> Operation:
    """Return `op`, or a copy on which reading a floating-point intermediate raises."""
    hidden = tuple(
        name
        for name in op._extras
        if any(is_inexact(dtype_of(array)) for array in arrays_in(getattr(op, name)))
    )
    if not (hidden and op._hides_intermediates):
        return op
    twin = op._copy()
    twin.__class__ = _hiding(type(op), hidden)  # type: ignore[arg-type]
    return twin


@functools.lru_cache(maxsize=256)
def _hiding(cls: type, names: tuple[str, ...]) -> type:
    def refuse(name: str, op: Operation) -> NoReturn:
        raise RuntimeError(
            f"its __grad__ reads the intermediate self.{name}, which create_graph=True would hold "
            "constant, giving a wrong second derivative. Recompute it from the inputs there, "
            "and use it in __grad_cpu__ or __grad_gpu__ instead."
        )

    members: dict[str, Any] = {name: property(functools.partial(refuse, name)) for name in names}
    return type(cls.__name__, (cls,), {**members, "__module__": cls.__module__})


def one_for_each_input(results: Any, op: Node) -> tuple[Any, ...]:
    """Check that a rule gave the right number of gradients."""
    results = tuple(results) if isinstance(results, tuple | list) else (results,)
    if len(results) != len(op._parents):
        raise ValueError(f"its rule gave {len(results)} gradients for {len(op._parents)} inputs")
    return results


def conformed(grad: Any, parent: Node, on_tensors: bool) -> Array:
    """Undo broadcasting, and give a gradient the dtype of the value that it belongs to."""
    if type(grad) is np.ndarray and grad.dtype is parent._dtype and not on_tensors:
        extra = grad.ndim - len(parent._shape)
        if extra > 0 and grad.shape[extra:] == parent._shape:  # as for every bias
            return np.asarray(numpy_xp.sum(grad, tuple(range(extra))))
    if is_array(grad) if on_tensors else isinstance(grad, Tensor):
        raise TypeError("its rule must make gradients from its arguments, with xp and operators")
    array = grad._data if on_tensors and isinstance(grad, Tensor) else grad
    if not is_array(array):
        raise TypeError(f"its rule gave a gradient of type {type(grad).__name__}")
    if isinstance(array, np.ndarray | np.generic) != isinstance(parent._dtype, np.dtype):
        raise RuntimeError("its rule gave a gradient on the wrong device")
    shape, wanted = array.shape, parent._shape
    if shape != wanted:
        if not fits(wanted, shape):
            raise ValueError(
                f"its rule gave a gradient of shape {shape} for an input of shape {wanted}"
            )
        xp, padded = namespace(grad), (None,) * (len(shape) - len(wanted)) + wanted
        axes = tuple([axis for axis, size in enumerate(padded) if size != shape[axis]])
        grad = xp.reshape(xp.sum(grad, axis=axes, keepdims=True), wanted)
    dtype = BY_NATIVE[parent._dtype]
    if on_tensors:
        return cast(grad, dtype)
    if isinstance(grad, np.generic):
        grad = np.asarray(grad)
    return grad if dtype_of(grad) is dtype else namespace(grad).apply(Cast(dtype), grad)

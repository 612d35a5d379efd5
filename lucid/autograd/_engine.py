"""The second pass of backward: each node runs once, after all its consumers."""

import contextvars
import functools
import sys
import threading
from collections.abc import Callable, Collection, Sequence
from typing import Any

import numpy as np
from numpy import ndarray

import lucid
from lucid._backend import numpy_xp
from lucid._backend.gpu import track
from lucid._backend.namespaces import mlx_xp
from lucid._backend.types import Array
from lucid._graph import BackwardError, Leaf, Node, Output, clock
from lucid._graph.modes import observed, prepare_context, set_grad_enabled, state
from lucid._tensor import Tensor
from lucid.autograd import _fusion, _plan
from lucid.autograd._rules import conformed, one_for_each_input, run_rule

wrap = Tensor._wrap


class _Running(threading.local):
    def __init__(self) -> None:
        self.walks: list[Walk] = []


_running = _Running()
#: Threads may share leaves, and adding to a `.grad` lets go of the interpreter's lock.
_accumulating = threading.RLock()


def current_backward() -> "Walk":
    """From inside a hook, return the backward pass under way: the outermost, if they nest."""
    return _running.walks[0]


def after_backward(callback: Callable[[], None]) -> None:
    """From inside a hook, ask for a call when that pass has ended."""
    current_backward().callbacks.append(callback)


class Walk:
    """One backward pass. Gradients are raw arrays, or tensors under `create_graph`.

    With `targets`, only the nodes that lead to those run. Their gradients go to `found`, or to
    `.grad` if `accumulate`. With none, they go to the `.grad` of every leaf.
    """

    def __init__(
        self,
        targets: Collection[Node] | None,
        *,
        accumulate: bool,
        create_graph: bool,
        retain_graph: bool,
        keep_all: bool = False,
    ) -> None:
        self.targets, self.accumulate, self.keep_all = targets, accumulate, keep_all
        self.create_graph, self.retain_graph = create_graph, retain_graph
        self.found: dict[Node, Tensor] = {}
        self.callbacks: list[Callable[[], None]] = []
        self.grads: dict[Node, Any] = {}

    def run(self, seeds: list[tuple[Node, Tensor]], required: Sequence[Node] = ()) -> None:
        """Walk back from the seeded nodes. If one of `required` is out of reach, do nothing."""
        _running.walks.append(self)
        try:
            with set_grad_enabled(self.create_graph):
                contextvars.copy_context().run(self._run, seeds, required)
        finally:
            _running.walks.pop()
        for callback in self.callbacks:
            callback()

    def _run(self, seeds: list[tuple[Node, Tensor]], required: Sequence[Node]) -> None:
        prepare_context()
        for root, seed in seeds:
            grad = seed if self.create_graph else seed._array
            if root in self.grads:
                grad = conformed(self.grads[root] + grad, root, self.create_graph)
            self.grads[root] = grad
        stand_ins: dict[Node, Any] = {}
        if self.targets is None:
            order = _plan.ancestors(self.grads)
        else:
            order, stand_ins = _plan.between(self.grads, self.targets)
            _check_reached(required, set(order))
        if lucid.ENABLE_FUSION and not (self.create_graph or self.keep_all or state.observers):
            _fusion.fuse(order, stand_ins, {*self.grads, *(self.targets or ())})
        if hooked := {n for n in order if type(n) is Leaf and (n._hooks or n._after)}:
            order = _plan.with_early_leaves(order, hooked)
        self._visit(order, stand_ins)

    def _visit(self, order: list[Node], stand_ins: dict[Node, Any]) -> None:
        grads, on_tensors, free = self.grads, self.create_graph, not self.retain_graph
        watched, keep_all = self.targets or (), self.keep_all
        direct = not (on_tensors or state.observers)
        sums: set[Node] = set()  # the nodes whose gradient is an array that this loop made
        for node in order:
            if type(node) is Leaf:
                if node in grads:
                    self._deliver(node)
                continue
            if node in grads:
                if node._hooks or node._keep or keep_all or node in watched:
                    self._deliver(node)
                grad = grads.pop(node)
                op: Any = stand_ins.pop(node, node) if stand_ins else node
                if op is None:
                    continue
                if type(node) is Output:
                    grads.setdefault(node.source, [None] * len(node.source._shape))[node.index] = (
                        grad
                    )
                    continue
                try:
                    saved = op._saved
                    if (
                        direct
                        and op._plain
                        and type(grad) is ndarray
                        and saved is not None
                        and (op._tick > clock.latest_write or not op._spoiled_by())
                    ):
                        if not op._skips_grad_cpu:
                            results = op.__grad_cpu__(grad, *saved)
                        elif saved:
                            results = op.__grad__(numpy_xp, grad, *saved)
                        else:
                            results = op.__grad__(numpy_xp, grad)
                    elif state.observers:
                        results = observed(
                            "backward", node, grad, functools.partial(run_rule, node, op, grad)
                        )
                    else:
                        results = run_rule(node, op, grad)
                    parents, place = op._parents, -1
                    if type(results) is not tuple or len(results) != len(parents):
                        results = one_for_each_input(results, op)
                    for grad in results:
                        place += 1  # cheaper than zip
                        if grad is None or (parent := parents[place]) is None:
                            continue
                        array = grad._data if on_tensors and type(grad) is Tensor else grad
                        if (
                            type(array) is not ndarray
                            or array.shape != parent._shape
                            or array.dtype is not parent._dtype
                            or (on_tensors and array is grad)
                        ):
                            grad = conformed(grad, parent, on_tensors)
                        if parent not in grads:
                            grads[parent] = grad
                        elif type(grad) is not ndarray:
                            total = grads[parent]
                            grads[parent] = (
                                total + grad if on_tensors else mlx_xp().add(total, grad)
                            )
                        elif parent in sums:
                            numpy_xp.add_into(grads[parent], grad)
                        else:
                            grads[parent] = np.asarray(numpy_xp.add(grads[parent], grad))
                            sums.add(parent)
                except BackwardError:
                    raise
                except Exception as error:
                    raise node._error(f"{type(error).__name__}: {error}") from error
                results = grad = array = saved = total = None
            elif stand_ins.pop(node, node) is None:
                continue
            if free and (node._saved or node._extras):
                node._free()

    def _deliver(self, node: Node) -> None:
        """Show a finished gradient to the node's hooks, and hand it to whoever asked for it."""
        is_leaf = type(node) is Leaf
        kept = node._keep or (self.keep_all and type(node._dtype) is not tuple)
        if self.targets is None:
            wanted = is_leaf or kept
        else:
            wanted = node in self.targets or (self.accumulate and kept)
        for hook in list(node._hooks.values()) if node._hooks else ():
            self.grads[node] = self._hooked(node, hook)
        if not wanted:
            return
        grad = self._private(node, last_use=is_leaf)
        if not self.accumulate:
            self.found[node] = grad
        elif not isinstance(node, Leaf):
            with _accumulating:
                node._grad = grad if node._grad is None else node._grad + grad
        elif (tensor := node.variable) is not None and tensor._node is not None:
            with _accumulating:
                self._add_to_grad(tensor, grad)
            for hook in list(node._after.values()) if node._after else ():
                hook(tensor)

    def _hooked(self, node: Node, hook: Callable[..., Any]) -> Any:
        grad = self._private(node, last_use=True)
        result = hook(grad)
        result = grad if result is None else result
        if not isinstance(result, Tensor):
            raise TypeError(f"a hook must return a tensor or None, got {type(result).__name__}")
        if (result.shape, result.dtype, result.device) != (grad.shape, grad.dtype, grad.device):
            raise RuntimeError(
                f"a hook changed a {grad.dtype} gradient of shape {grad.shape} on '{grad.device}' "
                f"to {result.dtype} of shape {result.shape} on '{result.device}'"
            )
        return result if self.create_graph else result._array

    def _private(self, node: Node, last_use: bool) -> Tensor:
        """Return a node's gradient as a tensor that shares memory with nothing."""
        if self.create_graph:
            return self.grads[node].clone()
        unshared = last_use and _is_unshared(self.grads, node)
        grad = self.grads.pop(node) if last_use else self.grads[node]
        if type(grad) is not ndarray:
            track(grad)
            return wrap(grad)
        return wrap(grad if unshared else numpy_xp.copy(grad))

    def _add_to_grad(self, tensor: Tensor, grad: Tensor) -> None:
        total = tensor._grad
        if grad._data.shape != tensor._data.shape:
            raise BackwardError(
                f"backward: a leaf had shape {grad.shape} when it was used, and now has "
                f"{tensor.shape}"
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
        elif self.create_graph or total._history is not None:
            tensor._grad = total + grad
        elif type(grad._data) is ndarray:
            numpy_xp.add_into(total._writable("backward, adding to .grad"), grad._data)
        else:
            total._store(total._array + grad._data, "backward, adding to .grad")


def _check_reached(inputs: Sequence[Node], reached: set[Node]) -> None:
    for index, node in enumerate(inputs):
        if node not in reached:
            raise RuntimeError(
                f"grad: the outputs do not depend on input {index} (shape {node._shape}). "
                "Pass allow_unused=True to get None for it."
            )


def _references(table: dict[Any, Array], key: Any) -> tuple[int, int]:
    """Count the references to an array in a table, and to the array that it views."""
    return sys.getrefcount(table[key]), sys.getrefcount(table[key].base)


_ALONE, _ALONE_BASE = _references({0: np.empty(1)[:]}, 0)


def _is_unshared(grads: dict[Node, Any], node: Node) -> bool:
    """Tell whether nothing but the table can reach a gradient's memory, so it needs no copy."""
    if type(grads[node]) is not ndarray:
        return False
    own, of_base = _references(grads, node)
    grad = grads[node]
    if own != _ALONE or not grad.flags.writeable:
        return False
    base = grad.base
    return base is None or (
        of_base == _ALONE_BASE
        and type(base) is ndarray
        and base.base is None
        and base.nbytes == grad.nbytes
        and 0 not in grad.strides
    )

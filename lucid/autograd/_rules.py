"""Running one node's gradient rule, on raw arrays or on tensors."""

from typing import Any

from lucid import _tree
from lucid._backend.dtypes import BY_NATIVE, dtype_of, is_inexact
from lucid._backend.kinds import KINDS, is_array
from lucid._backend.types import Array, Namespace
from lucid._backend.wrapped import innermost, run_gradient_rule
from lucid._graph import BackwardError, Complex, Node, Operation, link, write_log
from lucid._graph.node import Parents
from lucid._graph.spoiled import Refusal, Spoiled, guarded
from lucid._native import extension
from lucid._tensor import Tensor
from lucid._tensor.tensor_xp import ON_DEVICE

wrap = Tensor._wrap


def namespace(grad: Array) -> Namespace:
    return ON_DEVICE[grad.device] if isinstance(grad, Tensor) else KINDS[type(grad)].xp


def run_rule(node: Node, grad: Any, step: Node) -> Any:
    """Return the gradients of a node's inputs. `step` is the node, or what stands in for it."""
    op, saved = step.op, step.saved
    if type(saved) is not tuple or (saved and step.tick < write_log.latest):
        saved = _recalled(step)
    kind = KINDS[type(grad)]
    if kind is not None and not node.complex:
        return (kind.rule if type(node.shape) is tuple else run_gradient_rule)(op, grad, saved)
    return _run_with_care(node, op, grad, saved)


if extension is not None:  # its twin takes the plain case: real NumPy arrays, and no write since
    run_rule = extension.rule_runner(run_rule, write_log)


def _recalled(step: Node) -> tuple[Any, ...]:
    """Return the saved values, of which the rule must not read those that were overwritten."""
    if step.saved is None:
        raise Refusal(
            "the values that it saved were freed by an earlier backward. "
            "Pass retain_graph=True to that call to go through the graph again."
        )
    if type(step.saved) is tuple:
        return guarded(step.saved, step.tick)
    twin = step.saved()  # a checkpoint runs the call again
    step.op._take_intermediates(twin.op)
    return _recalled(twin)


def _run_with_care(node: Node, op: Operation, grad: Any, saved: tuple[Any, ...]) -> Any:
    """Run a rule for several values, for complex ones, or on tensors."""
    several = type(grad) is list
    sample = next(part for part in grad if part is not None) if several else grad
    xp, on_tensors = namespace(sample), isinstance(sample, Tensor)
    if several:
        plain = xp if on_tensors else namespace(innermost(sample))
        dtypes = [BY_NATIVE[dtype] for dtype in node.dtype] if on_tensors else node.dtype
        grad = tuple(
            plain.zeros(tuple(shape), dtype) if part is None and op._zero_fills else part
            for part, shape, dtype in zip(grad, node.shape, dtypes, strict=True)
        )
    conjugates = node.complex and op._complex is not Complex.OWN
    if conjugates and op._complex is Complex.REFUSE:
        raise NotImplementedError("it has no gradient for complex numbers")
    grad = _conjugated(grad) if conjugates else grad
    if not on_tensors:
        results = run_gradient_rule(op, grad, saved)
    else:
        results = op.__grad__(xp, grad, *_tracked(node, saved))
        if op._piecewise:
            results = _tree.mapped(lambda r: with_zero_edge(r, node.parents), results, Tensor)
    return _conjugated(results) if conjugates else results


def _conjugated(grads: Any) -> Any:
    return _tree.mapped(lambda grad: None if grad is None else namespace(grad).conj(grad), grads)


def _tracked(node: Any, saved: tuple[Any, ...]) -> list[Any]:
    """Return the saved arrays as tensors that have their old places in the graph."""

    def result(index: int, array: Array) -> Any:
        return _tensor(array, node.output(index) if is_inexact(dtype_of(array)) else None)

    tensors, keys = [], node.op.saves or range(len(saved))
    for place, value in enumerate(saved):
        key = keys[place]
        if key == "out" and type(value) is tuple:
            tensors.append(tuple(map(result, range(len(value)), value)))
        else:
            tensors.append(_tensor(value, node if key == "out" else node.parents[key]))
    return tensors


def _tensor(value: Any, node: Node | None) -> Any:
    return wrap(value, node) if is_array(value) else value


class ZeroEdge(Operation):
    """Passes on its first input, and depends on the others with a slope of zero."""

    saves = ()
    _complex = Complex.OWN

    def __grad__(self, xp: Namespace, grad: Array) -> tuple[Array | None, ...]:
        return (grad, *[None] * (len(self.needs_input_grad) - 1))


def with_zero_edge(value: Tensor, inputs: Parents) -> Tensor:
    """Return a gradient that stays connected to `inputs`, so that its derivative is 0 there."""
    op, parents = ZeroEdge(), (value._history, *inputs)
    op.needs_input_grad = tuple(map(bool, parents))
    return wrap(value._data, link(op, parents, (), value._data))


class BackwardMemoryError(BackwardError, MemoryError):
    """Backward ran out of memory."""


def failure(node: Node, step: Node, error: BaseException) -> BackwardError:
    """Describe what stopped a rule. A rule that lacked a saved value may fail in any way."""
    saved = guarded(step.saved, step.tick) if type(step.saved) is tuple else ()
    if not isinstance(error, Refusal) and (lost := _tree.leaves(saved, Spoiled)):
        error = Refusal.after(lost[0]._write)
    if isinstance(error, MemoryError):
        return BackwardMemoryError(*node.error(f"it ran out of memory: {error}").args)
    return node.error(
        str(error) if isinstance(error, Refusal) else f"{type(error).__name__}: {error}"
    )

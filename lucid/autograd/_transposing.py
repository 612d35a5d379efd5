"""The tangent of an operation that has only a gradient rule."""

import functools
from typing import Any

from lucid._backend.dtypes import dtype_of, is_inexact
from lucid._graph import BackwardError, Leaf, Node, link
from lucid._graph.modes import call_with, inner_observers, state
from lucid._graph.spoiled import Refusal
from lucid._tensor import Tensor
from lucid._tensor.base import wrap
from lucid._tensor.construction import constant
from lucid.autograd._engine import Walk
from lucid.autograd._jacobian import by_rows
from lucid.autograd._rules import run_rule
from lucid.autograd._totals import Totals


def transposed(op: Any, values: tuple[Any, ...], tangents: tuple[Any, ...], out: Any) -> Any:
    """Return the tangents of `out`, which `op` has made of `values`."""
    outs = out if type(out) is tuple else (out,)
    moving = {Leaf(op, x): wrap(t) for x, t in zip(values, tangents, strict=True) if t is not None}
    leaves = iter(moving)
    node = link(op, tuple([None if t is None else next(leaves) for t in tangents]), values, out)
    work = functools.partial(_slopes, node, moving, outs, type(out) is tuple)
    try:
        op._is_transposed = True
        found = call_with(work, recording=True, observers=inner_observers(), walk=None)
    finally:
        op._is_transposed = False
    slopes = tuple([None if slope is None else slope._array for slope in found])
    return slopes if type(out) is tuple else slopes[0]


def _slopes(node: Node, moving: dict[Any, Tensor], outs: Any, several: bool) -> list[Any]:
    exports = state.exports
    try:
        found = _by_second_pass(node, moving, outs, several)
        if state.exports == exports:
            return found
    except (Exception, Refusal) as error:
        if not (node.op._runs_users_code or isinstance(error, Refusal)):
            raise
    roots = [node.output(i) for i in range(len(outs))] if several else [node]  # type: ignore[attr-defined]
    return [
        _by_rows(wrap(y, root), moving) if is_inexact(dtype_of(y)) else None
        for y, root in zip(outs, roots, strict=True)
    ]


def _by_second_pass(node: Node, moving: dict[Any, Tensor], outs: Any, several: bool) -> list[Any]:
    """The rule is linear in its gradient, so its own gradient for that is its transpose."""

    def probed(value: int) -> tuple[list[Tensor | None], Totals]:
        probes, pulled = [_probe(wrap(y), value) for y in outs], Totals(True)
        pulled.add(node.parents, run_rule(node, probes if several else probes[0], node))
        return probes, pulled

    probes, pulled = probed(0)
    if node.op._runs_users_code and len(pulled) < len(moving):  # it may skip a gradient of zeros
        probes, pulled = max((probes, pulled), probed(1), key=lambda pair: len(pair[1]))
    seeds = [(x._history, moving[leaf]) for leaf, x in pulled.items() if x._history is not None]
    if node.op._runs_users_code and len(seeds) < len(pulled):
        raise BackwardError("the gradient was not recorded")
    targets = [None if probe is None else probe._node for probe in probes]
    walk = Walk({*filter(None, targets)}, accumulate=False, create_graph=False, retain_graph=True)
    walk.run(seeds)
    return [target and walk.found.get(target) for target in targets]


def _probe(y: Tensor, value: int) -> Tensor | None:
    return (
        constant(value, y.dtype, y.device, tuple(y.shape)).requires_grad_()
        if is_inexact(y.dtype)
        else None
    )


def _by_rows(y: Tensor, moving: dict[Any, Tensor]) -> Tensor:
    """Use nothing but first derivatives, at the cost of a backward pass for each element."""

    def products(seed: Tensor) -> list[Tensor]:
        walk = Walk(set(moving), accumulate=False, create_graph=False, retain_graph=True)
        walk.run([(y._node, seed)])  # type: ignore[list-item]
        terms = [(grad.conj() * moving[leaf]).sum().real for leaf, grad in walk.found.items()]
        return [sum(terms, zero)]

    if y.is_complex():
        raise RuntimeError(f"jvp: {y._node} has complex results and no rule for forward mode")
    zero = constant(0, y.dtype, y.device)
    return by_rows(y, [zero], products)[0]

"""The second pass of backward: each node runs once, after all its consumers."""

import functools
import operator
from collections.abc import Callable, Collection, Sequence
from typing import Any

import lucid
from lucid._backend.gpu import track
from lucid._backend.kinds import MLX, kind_of
from lucid._backend.memory import has_other_holders
from lucid._backend.wrapped import outermost
from lucid._graph import BackwardError, Leaf, Node, Several
from lucid._graph.modes import call_with, callers_context, observed, state
from lucid._graph.spoiled import Refusal
from lucid._ops.levels import Batch, Pack, Part, Unbatch
from lucid._tensor import Tensor
from lucid.autograd import _fusion, _leaves, _plan
from lucid.autograd._rules import ZeroEdge, failure, run_rule
from lucid.autograd._totals import Totals

_OPERATION = operator.attrgetter("op")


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
        self.grads = Totals(create_graph)
        self.found: dict[Node, Tensor] = {}
        #: What to call once the pass has ended.
        self.callbacks: list[Callable[[], None]] = []

    def run(self, seeds: list[tuple[Node, Tensor]], required: Sequence[Node] = ()) -> None:
        """Walk back from the seeded nodes. If one of `required` is out of reach, do nothing."""
        work = functools.partial(callers_context().run, self._run, seeds, required)
        settings = {"walk": state.walk or self, "in_rule": True, "undone": state.undone}
        call_with(work, recording=self.create_graph, **settings)
        for callback in self.callbacks:
            callback()

    def _run(self, seeds: list[tuple[Node, Tensor]], required: Sequence[Node]) -> None:
        order, stand_ins = _plan.steps([root for root, _ in seeds], self.targets, required)
        present = set(map(type, map(_OPERATION, order)))
        if Part in present:
            state.undone |= {node.op.level for node in order if type(node.op) is Part}
        for root, seed in seeds:
            self.grads.add((root,), (seed if self.create_graph else seed._array,))
        is_plain = not state.levels and present.isdisjoint((Batch, Unbatch, Pack, Part))
        is_plain = is_plain and not outermost([seed._data for _, seed in seeds])
        if (
            lucid.ENABLE_FUSION
            and is_plain
            and not (self.create_graph or self.keep_all)
            and all(observer.sees_arrays for observer in state.observers)
        ):
            _fusion.fuse(order, stand_ins, {*self.grads, *(self.targets or ())}, present)
        self._visit(_plan.with_early_leaves(order), stand_ins)
        if ZeroEdge in present:
            self._deliver_zeros(order)

    def _visit(self, order: list[Node], stand_ins: dict[Node, Node]) -> None:
        grads, targets = self.grads, self.targets or ()
        rule = _seen("backward", run_rule)
        add, deliver = _seen("collect", grads.add), _seen("collect", self._deliver)
        for node in filter(grads.__contains__, order):
            if node.op is None or node.watch or node in targets or self.keep_all:
                deliver(node)
            step = stand_ins.pop(node, node)
            if step.op is None:
                continue
            try:
                run = functools.partial(self._hooked, rule) if node.watch else rule
                add(step.parents, run(node, grads.pop(node), step))
            except BackwardError:
                raise
            except (Exception, Refusal) as error:
                raise failure(node, step, error) from error
            if not self.retain_graph:
                step.free()

    def _hooked(self, rule: Callable[..., Any], node: Any, grad: Any, step: Node) -> Any:
        """Run a rule, and show its results to the hooks of the node's `grad_fn`."""
        found = rule(node, grad, step)

        def copies(values: Any) -> tuple[Any, ...]:
            wrap = (lambda x: x) if self.create_graph else Tensor._wrap
            return tuple([None if x is None else wrap(x).clone() for x in values])

        for hook in list(node.watch.after.values()):
            pairs = zip(
                step.parents, found if isinstance(found, tuple | list) else [found], strict=True
            )
            inputs = [
                None if p is None or x is None else self.grads._conformed(p, x) for p, x in pairs
            ]
            new = hook(copies(inputs), copies(grad if type(grad) is list else [grad]))
            if new is not None:
                found = tuple([x if x is None or self.create_graph else x._array for x in new])
        return found

    def _deliver(self, node: Node) -> None:
        """Show a finished gradient to the node's hooks, and hand it to whoever asked for it."""
        is_leaf, watch = type(node) is Leaf, node.watch
        kept = (watch and watch.keep) or (self.keep_all and type(node) is not Several)
        if self.targets is None:
            wanted = is_leaf or kept
        else:
            wanted = node in self.targets or (self.accumulate and kept)
        for hook in list(watch.hooks.values()) if watch else ():
            grad = _leaves.hooked(hook, self._private(node, last_use=True))
            self.grads.replace(node, grad if self.create_graph else grad._array)
        if wanted and self.accumulate:
            _leaves.add_to_grad(node, self._private(node, last_use=is_leaf))
        elif wanted:
            self.found[node] = self._private(node, last_use=is_leaf)

    def _private(self, node: Node, last_use: bool) -> Tensor:
        """Return a node's gradient as a tensor that shares memory with nothing."""
        if self.create_graph:
            return self.grads.delivered(node).clone()
        kind = kind_of(self.grads[node])
        if kind.wraps:
            return _apart(self.grads.delivered(node))
        free = last_use and kind.mutable and not has_other_holders([self.grads[node]])
        grad = self.grads.pop(node) if last_use else self.grads[node]
        if kind is MLX:
            track(grad)
        elif not (free and _leaves.fills_its_memory(grad)):
            grad = kind.xp.copy(grad)
        return Tensor._wrap(grad)

    def _deliver_zeros(self, order: list[Node]) -> None:
        """Give zeros to what only a `ZeroEdge` led to, which no gradient passes."""
        edges = [node for node in order if type(node.op) is ZeroEdge]
        for node in _plan.ancestors(edges):
            if type(node) is Leaf if self.targets is None else node in self.targets:
                if self.accumulate:
                    _leaves.default_to_zeros(node)
                elif node not in self.found:
                    self.found[node] = _leaves.zeros_for(node)


def _apart(grad: Any) -> Tensor:
    """Only a plain array needs a copy, since a wrapped one never changes."""
    return Tensor._wrap(grad) if kind_of(grad).wraps else Tensor._wrap(grad).clone()


def after_backward(callback: Callable[[], None]) -> bool:
    """From inside a hook, ask for one call of `callback` when the backward pass has ended.

    Return whether this is the first time that the pass has been asked for it. If passes nest, the
    outermost counts. One that raises calls nothing.
    """
    if state.walk is None:
        raise RuntimeError("after_backward: no backward pass is running; call it from a hook")
    is_new = callback not in state.walk.callbacks
    state.walk.callbacks += [callback] * is_new
    return is_new


def _seen(stage: str, work: Callable[..., Any]) -> Callable[..., Any]:
    """Return `work` as a `stage` that the observers wrap."""
    if not state.observers:
        return work
    return lambda *args: observed(stage, functools.partial(work, *args), *args[:2])

"""Running one call under the tracer and the watcher, and noting what it does to outer tensors."""

import dataclasses
import sys
from collections.abc import Callable
from contextvars import ContextVar
from typing import Any

import numpy as np

from lucid._compile.memory import Refused, mapped
from lucid._compile.objects import extras
from lucid._compile.outputs import Outputs
from lucid._compile.reach import Reach
from lucid._compile.results import rebuilt, tensors_in
from lucid._compile.steps import Hole
from lucid._compile.tracer import Tracer
from lucid._compile.watching import Watcher, is_lucid
from lucid._graph import Leaf, Node, write_log
from lucid._graph.modes import Observer, state
from lucid._tensor import Tensor
from lucid._tensor.aliasing import is_alone
from lucid._tensor.overwriting import is_saved
from lucid.optim import Optimizer


@dataclasses.dataclass
class Commit:
    """A point at which tensors must be as eager leaves them: the end, or an optimizer's step."""

    outputs: Outputs
    #: The numbers of the known tensors that change `requires_grad`, get another `.grad`, or move.
    tracked: list[tuple[int, bool]]
    grads: list[tuple[int, int | None]]
    moves: list[tuple[int, Hole]]
    #: The optimizer and its step, which a replay calls afresh.
    optimizer: Any = None
    step: Callable[[], None] | None = None


class _Seen:
    """A known tensor as it was at the last commit. It must not keep the array alive."""

    def __init__(self, tensor: Tensor, tracer: Tracer) -> None:
        self.place = tracer.memory.ref(tensor._current)
        self.node, self.grad, self.extras = tensor._history, tensor._grad, extras(tensor)
        self.is_alone = is_alone(tensor)
        self.steps = tensor._alias.steps if tensor._alias else ()
        self.hooks = _hooks(tensor)


def _hooks(tensor: Tensor) -> Any:
    """Return what backward does for the user at a tensor, once it is tracked, or None."""
    node = tensor._history or tensor._frozen_leaf
    if not (node and (watch := node.watch) and (watch.hooks or watch.after or watch.keep)):
        return None
    return list(watch.hooks), list(watch.after), watch.keep, id(watch.grad)


def _options(optimizer: Optimizer) -> list[Any]:
    def mark(value: Any) -> Any:
        return id(value) if isinstance(value, Tensor | np.ndarray) else value

    return [mapped(mark, dict(group)) for group in getattr(optimizer, "param_groups", ())]


class Recorder(Observer):
    """Without a `reach`, it only finds out which code runs."""

    sees_arrays, _has_had_levels = True, False

    def __init__(self, reach: Reach | None) -> None:
        self.reach, self.watcher = reach, Watcher()
        self.tracer = self.watcher.tracer = Tracer(self.watcher.where)
        self.tracer.is_idle = reach is None
        self.start, self.walked = write_log.tick(), False
        #: The given tensors, their gradients, and then those that each commit has made.
        self.known = list(reach.guards.tensors) if reach else []
        self.with_grads = [n for n, t in enumerate(self.known) if t._grad is not None]
        self.known += [self.known[number]._grad for number in self.with_grads]  # type: ignore[misc]
        self.given = len(self.known)
        self.groups = self.tracer.memory.add_given([t._current for t in self.known])
        self._seen = [_Seen(tensor, self.tracer) for tensor in self.known]
        self.places = [seen.place for seen in self._seen]
        reached = reach.seen.values() if reach else ()
        self._options = {id(x): _options(x) for x in reached if issubclass(type(x), Optimizer)}
        #: The given gradients that are gone when backward begins, and the steps until then.
        self.dropped: tuple[list[int], int] = [], 0
        self._holders = list(map(sys.getrefcount, self.known))
        if len(set(map(id, self.known))) < self.given:
            self.tracer.refuse("it can reach a tensor both as a .grad and by another way")
        if any(extras(self.known[number]._grad) for number in self.with_grads):  # type: ignore[arg-type]
            self.tracer.refuse("it can reach a .grad that has attributes")

    def run(self, call: Callable[[], Any]) -> Any:
        def switch(on: bool) -> None:
            state.observers = (*[x for x in state.observers if x is not self], *[self] * on)
            self.tracer.switch(on)

        return self.watcher.run(call, switch)

    def forward(self, op: Any, args: tuple[Any, ...], run: Callable[[], Any]) -> Any:
        if state.levels:
            self.tracer.doubts_options = self._has_had_levels = True
        return run()

    def backward(self, node: Node, grad: Any, run: Callable[[], Any]) -> Any:
        """A rule that runs on tensors could read its operation's own arrays unseen."""
        if not (state.recording and self.tracer.holds_varying(node.op)):
            return run()
        self.tracer.doubts_options = True
        try:
            return run()
        finally:
            self.tracer.doubts_options = self._has_had_levels

    def collect(self, nodes: Any, grads: Any, run: Callable[[], Any]) -> Any:
        if not self.walked:
            self.walked = True
            self.dropped = self.tracer.aside(self._dropped), len(self.tracer.steps)
            given = self.known[: self.given]
            if any(map(_hooks, given)):
                self.tracer.refuse("its backward may meet the hook of an outer tensor")
            if any(t._node and type(t._node) is not Leaf for t in given):
                self.tracer.refuse("its backward may meet the graph of an outer tensor")
        return run()

    def _dropped(self) -> list[int]:
        if Commit in map(type, self.tracer.steps):
            return []
        holders, first = list(map(sys.getrefcount, self.known)), self.given - len(self.with_grads)
        return [
            number
            for number, owner in enumerate(self.with_grads, first)
            if self.known[owner]._grad is not self.known[number]
            and holders[number] < self._holders[number]
            and is_alone(self.known[number])
            and not is_saved(self.known[number])
        ]

    def aside(self, subject: Any, values: Any, run: Callable[[], Any]) -> Any:
        return self.tracer.aside(self._step, subject, run)

    def _step(self, optimizer: Any, run: Callable[[], None]) -> None:
        if self.reach and not self.tracer.refusal:
            try:
                if not is_lucid(type(optimizer).__module__) or id(optimizer) not in self.reach.seen:
                    raise Refused(
                        "it steps an optimizer of the user's own, or one that it has made"
                    )
                if _options(optimizer) != self._options[id(optimizer)]:
                    raise Refused("it changes an optimizer's options before a step")
                commit = self._commit([])
                commit.optimizer, commit.step = optimizer, run
                commit.outputs.close()
            except Refused as refusal:
                self.tracer.refuse(*refusal.args)
        run()

    def _commit(self, results: list[Tensor]) -> Commit:
        tracked, moved, regraded = [], [], []
        for number, (tensor, seen) in enumerate(zip(self.known, self._seen, strict=True)):
            array, node, alias = tensor._current, tensor._history, tensor._alias
            if type(array) is not np.ndarray or not self.tracer.memory.is_known(array):
                raise Refused("it gives an outer tensor other memory")
            leaf = node or seen.node
            is_switched = (node is None) != (seen.node is None) and type(leaf) is Leaf
            if is_switched and leaf.tensor() is tensor:  # type: ignore[union-attr]
                tracked.append((number, node is not None))
            elif node is not seen.node:
                raise Refused("it changes the history of an outer tensor")
            if _hooks(tensor) != seen.hooks:
                raise Refused("it changes the hooks of an outer tensor")
            own = extras(tensor)
            if own.keys() != seen.extras.keys() or any(
                own[k] is not x for k, x in seen.extras.items()
            ):
                raise Refused("it sets an attribute of an outer tensor")
            place = self.tracer.varying_ref(array)
            if place != seen.place or (alias.steps if alias else ()) != seen.steps:
                is_whole = not (
                    seen.steps or (alias and alias.steps) or place.buffer.given is not None
                )
                is_alike = (place.shape, place.dtype) == (seen.place.shape, seen.place.dtype)
                if not (is_whole and is_alike and seen.is_alone and is_alone(tensor)):
                    raise Refused("it makes an outer tensor share other memory")
                moved.append(number)
            if tensor._grad is not seen.grad:
                regraded.append(number)
        grads = [self.known[number]._grad for number in regraded]
        outputs = Outputs(
            self.tracer, self.known, [*results, *[g for g in grads if g is not None]], self.start
        )
        commit = Commit(
            outputs,
            tracked,
            [
                (n, None if g is None else outputs.number(g))
                for n, g in zip(regraded, grads, strict=True)
            ],
            [(number, outputs.hole(self.known[number]._current)) for number in moved],
        )
        self.known = self.known + outputs.made
        self._seen = [_Seen(tensor, self.tracer) for tensor in self.known]
        self.tracer.steps.append(commit)
        return commit

    def finish(self, result: Any, containers: list[Any]) -> Any:
        """Return the result with a `Hole` for each tensor, or raise `Refused`."""
        assert self.reach is not None
        if self.tracer.refusal:
            raise self.tracer.refusal
        if state.observers:
            raise Refused("it leaves a block open, such as that of autocast")
        if change := self.reach.guards.change(self.reach.guards.tensors):
            raise Refused(f"it changes {change[0]}", change[1])
        for lines in self.watcher.ran.users.values():
            if id(lines.code) not in self.reach.codes:
                raise Refused("it runs code whose variables cannot be guarded", lines.name())
        if any(
            id(type(call.model)) not in self.reach.seen for call in self.tracer.user_calls.values()
        ):
            raise Refused("it defines an operation's class")
        if self.tracer.user_calls and ContextVar in map(type, self.reach.seen.values()):
            raise Refused("it has a user's operation, which may read a context variable")
        self.kept = {key for key, x in self.reach.seen.items() if not isinstance(x, Tensor)}
        outputs = self._commit(tensors_in(result, self.kept, containers)).outputs
        form = rebuilt(lambda tensor: Hole(outputs.number(tensor)), self.kept, result)
        outputs.close()
        return form

"""The tensors that a call leaves behind, with their aliases and their graph, made anew.

The graph is made of the very operations that eager would record, so a later `backward` has all
its usual freedoms.
"""

import functools
import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from lucid._backend.wrapped import Level, Wrapped
from lucid._compile.custom import UserCall
from lucid._compile.memory import Ref, Refused, mapped
from lucid._compile.objects import extras
from lucid._compile.steps import Hole, filled
from lucid._compile.tracer import Tracer
from lucid._graph import Leaf, Node, Operation, Several, write_log
from lucid._graph.modes import call_with
from lucid._graph.node import Output
from lucid._tensor import Tensor
from lucid._tensor.aliasing import Alias, History, Storage
from lucid._tensor.base import wrap
from lucid._tensor.custom import Custom
from lucid._tensor.recording import record

#: Gives a node, from the arrays, the nodes so far and the new tensors.
_Maker = Callable[[Any, list[Any], list[Tensor]], Node]
_HISTORY = operator.attrgetter("_history")


class _Freed(Operation):
    """Stands for an operation that backward has passed."""

    def __init__(self, label: str) -> None:
        self.label = label

    def name(self) -> str:
        return self.label


def _freed(label: str, arrays: Any) -> _Freed:
    return _Freed(label)


class Outputs:
    """How to make `tensors` again. `known` are those that a replay has by then."""

    def __init__(
        self, tracer: Tracer, known: list[Tensor], tensors: list[Tensor], start: int
    ) -> None:
        self._tracer, self._known, self._start = tracer, known, start
        self._count = len(known)
        #: The arrays that a replay must supply.
        self.refs: list[Ref] = []
        self._holes: dict[Ref, Hole] = {}
        #: Those of them that are expanded, which NumPy must not write to.
        self._expanded: list[int] = []
        self._numbers = {id(tensor): number for number, tensor in enumerate(known)}
        #: The new tensors, which a replay appends to the known ones.
        self.made: list[Tensor] = []
        for tensor in tensors:
            self._note(tensor)
        self._graph: list[_Maker] = []
        self._spent: set[int] = set()
        self._nodes = {id(t._history): n for n, t in enumerate(known) if t._node is not None}
        self._tracked = tuple(self._nodes.values())
        self._storages = {id(t._alias.storage): t for t in known[::-1] if t._alias}
        self._views = [self._view(tensor) for tensor in self.made]
        own = [t for t, view in zip(self.made, self._views, strict=True) if view is None]
        histories = [t._alias.history.node for t in own if t._alias]
        self._add_nodes([*map(_HISTORY, self.made), *histories])
        self._rows = [view or self._row(t) for t, view in zip(self.made, self._views, strict=True)]
        #: The new tensors that have a node or an alias record of their own.
        self._tied = [
            (n, self._node(tensor._history), alias)
            for n, (tensor, row) in enumerate(zip(self.made, self._rows, strict=True))
            if (alias := None if self._views[n] else row[1]) or tensor._history is not None
        ]
        self._grads = [
            (self.number(t), self.number(t._grad)) for t in self.made if t._grad is not None
        ]

    def close(self) -> None:
        """Let go of the recorded call's own objects."""
        del self._tracer, self._known, self.made, self._numbers, self._storages, self._nodes

    def number(self, tensor: Tensor) -> int:
        return self._numbers[id(tensor)]

    def _note(self, tensor: Tensor) -> None:
        if id(tensor) not in self._numbers:
            if (
                type(tensor) is not Tensor
                or type(tensor._current) is not np.ndarray
                or extras(tensor)
            ):
                raise Refused("it returns a tensor that is not a plain one on the CPU")
            self._numbers[id(tensor)] = self._count + len(self.made)
            self.made.append(tensor)
            if tensor._grad is not None:
                self._note(tensor._grad)

    def hole(self, array: np.ndarray) -> Hole:
        ref = self._tracer.varying_ref(array)
        if ref not in self._holes:
            ref.buffer.escapes = True
            self._holes[ref] = Hole(len(self.refs))
            self._expanded += [len(self.refs)] * (0 in ref.strides and not array.flags.writeable)
            self.refs.append(ref)
        return self._holes[ref]

    def _view(self, tensor: Tensor) -> Any:
        """If a tensor shares the memory of a known one, return how to take it from that."""
        alias = tensor._alias
        if alias is None or id(alias.storage) not in self._storages:
            return None
        for source in self._known:
            base = source._alias
            if (
                base
                and base.storage is alias.storage
                and alias.steps[: len(base.steps)] == base.steps
            ):
                steps, is_tracked = alias.steps[len(base.steps) :], tensor._history is not None
                if alias.history is base.history and steps:
                    return self.number(source), False, steps, not alias.untracked
                if not is_tracked:
                    return self.number(source), True, steps, False
        raise Refused("it returns an alias of an outer tensor that cannot be taken again")

    def _row(self, tensor: Tensor) -> Any:
        array, alias = self.hole(tensor._current), tensor._alias
        if alias is None or not (alias.steps or self._is_shared(alias)):
            return array.number, None
        storage = id(alias.storage), self.hole(alias.storage.array).number
        history = id(alias.history), self._node(alias.history.node), alias.history.steps
        return array.number, (storage, alias.steps, history, alias.path, alias.untracked)

    def _is_shared(self, alias: Alias) -> bool:
        return (
            sum(t._alias is not None and t._alias.storage is alias.storage for t in self.made) > 1
        )

    def _node(self, node: Node | None) -> int:
        """Number a node. The last entry of a replay's list is None."""
        return -1 if node is None else self._nodes[id(node)]

    def _add_nodes(self, roots: list[Node | None]) -> None:
        tops = {id(node): node for node in roots if node is not None}
        found: dict[int, Node] = {}
        for top in tops.values():
            below = self._ancestors(top)
            is_spent = any(node.saved is None for node in below.values())
            ends = {
                id(x) for node in below.values() if node.saved is not None for x in node.parents
            }
            is_cut_off = ends.isdisjoint(tops) and ends.isdisjoint(self._nodes)
            if is_spent and is_cut_off and type(top.op) is not Output:
                self._spent.add(id(top))  # as a loss after backward, which cannot go through again
                below = {id(top): top}
            found |= below
        for node in sorted(found.values(), key=operator.attrgetter("tick")):
            if node.tick < self._start or node.watch or type(node.shape) is not tuple:
                raise Refused("its result has a graph with hooks, levels or parts from outside")
            self._graph.append(self._maker(node))
            self._nodes[id(node)] = self._count + len(self._graph) - 1

    def _ancestors(self, top: Node) -> dict[int, Node]:
        """Find the call's own nodes that lead to one, as far as backward could still go."""
        found: dict[int, Node] = {}
        pending: list[Node | None] = [top]
        while pending:
            node = pending.pop()
            if node is not None and id(node) not in self._nodes and id(node) not in found:
                found[id(node)] = node
                pending += node.parents if node.saved is not None else ()
        return found

    def _ends(self, top: Node) -> tuple[int, ...]:
        """Number the nearest nodes below a freed one that a replay has."""
        seen, pending = set[int](), list(top.parents)
        while pending:
            if (node := pending.pop()) is not None and id(node) not in seen:
                seen.add(id(node))
                pending += () if id(node) in self._nodes else node.parents
        return tuple(sorted(self._nodes[key] for key in seen & self._nodes.keys()))

    def _maker(self, node: Any) -> _Maker:
        op, kind, form = node.op, type(node), (node.shape, node.dtype, node.complex)
        if kind is Leaf and id(node.tensor()) in self._numbers:
            place = self.number(node.tensor()) - self._count
            if place < 0:
                raise Refused("its result has a graph through a tensor that it has frozen since")
            return lambda arrays, nodes, made: Leaf(made[place], made[place]._data)
        if type(op) is Output:
            call, index = self._node(op.call), op.index
            return lambda arrays, nodes, made: nodes[call].output(index)
        parents: tuple[int, ...]
        make_op: Callable[[Any], Any]
        if op is None:
            parents, saved, make_op = (), (), lambda arrays: None
        elif node.saved is None or id(node) in self._spent:
            parents, saved, make_op = self._ends(node), None, functools.partial(_freed, op.name())
        elif type(node.saved) is not tuple or write_log.write_since(node.saved, node.tick):
            raise Refused(f"its result needs a value that {op.name()} saved, and that is gone")
        else:
            parents, saved = tuple(map(self._node, node.parents)), mapped(self._option, node.saved)
            make_op = self._op_maker(op)
        is_flat = saved and all(type(x) is Hole or x is None for x in saved)
        places = [-1 if x is None else x.number for x in saved] if is_flat else None
        kind = Several if kind is Several else Node

        def make(arrays: Any, nodes: list[Any], made: list[Tensor]) -> Node:
            values = (
                tuple(map(arrays.__getitem__, places))
                if places
                else saved and filled(saved, arrays)
            )
            new = kind(make_op(arrays), tuple(map(nodes.__getitem__, parents)), values, *form)
            if isinstance(new, Several):
                new.outputs = {}
            return new

        return make

    def _op_maker(self, op: Any) -> Callable[[Any], Any]:
        if type(op) is Custom:
            call: UserCall = self._tracer.user_calls[id(op.memory)]
            return lambda arrays: call.current
        if op._is_transparent or op._is_shared:
            raise Refused(f"its result needs the gradient of {op.name()} later")
        count = len(self._holes)
        holes: list[Any] = []
        model = mapped(lambda x: holes.append(x) or self._option(x), op)  # type: ignore[func-returns-value]
        if len(self._holes) > count or np.ndarray in map(type, holes):
            return lambda arrays: filled(model, arrays)
        return lambda arrays: model._copy()

    def _option(self, value: Any) -> Any:
        if type(value) is np.ndarray:
            if not self._tracer.memory.is_known(value):
                self._tracer.memory.add_constant(value)
            return self.hole(value)
        if isinstance(value, Tensor | Node | Level | Wrapped) or self._tracer.hides_varying(value):
            raise Refused(f"its result has a graph that holds a {type(value).__name__}")
        return value

    def build(self, arrays: list[Any], known: list[Tensor]) -> None:
        """Append the new tensors to `known`. `arrays` are those of `refs`, and then None."""
        for number in self._expanded:
            arrays[number].flags.writeable = False
        made = [
            wrap(arrays[row[0]]) if len(row) == 2 else self._viewed(known, *row)
            for row in self._rows
        ]
        if self._tied:
            self._tie(arrays, known, made)
        known += made
        for number, grad in self._grads:
            known[number]._grad = known[grad]

    def _tie(self, arrays: list[Any], known: list[Tensor], made: list[Tensor]) -> None:
        nodes: list[Any] = [None] * (self._count + len(self._graph) + 1)
        for number in self._tracked:
            nodes[number] = known[number]._history
        for number, make in enumerate(self._graph, self._count):
            nodes[number] = make(arrays, nodes, made)
        shared: dict[int, Any] = {}
        for number, node, alias in self._tied:
            made[number]._node = nodes[node]
            if alias:
                (memory, array), steps, (past, node, since), *rest = alias
                storage = shared.setdefault(memory, Storage(arrays[array]))
                history = shared.setdefault(past, History(nodes[node], since))
                made[number]._alias = Alias(storage, steps, history, *rest)

    @staticmethod
    def _viewed(
        known: list[Tensor], number: int, detaches: bool, steps: Any, records: bool
    ) -> Tensor:
        def work() -> Tensor:
            tensor = known[number].detach() if detaches else known[number]
            for step in steps:
                tensor = record(step._fresh(), tensor)
            return tensor

        return call_with(work, recording=records)

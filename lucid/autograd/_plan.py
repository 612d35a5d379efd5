"""The first pass of backward: which nodes run, and in what order."""

import operator
from collections.abc import Collection, Iterable, Sequence
from typing import Any

from lucid._graph import Leaf, Node
from lucid._graph.node import Parents
from lucid._native import extension

_TICK, _WATCH = operator.attrgetter("tick"), operator.attrgetter("watch")


class StandIn(Node):
    """Runs in place of a node in one walk, and leaves the graph alone. It frees what it covers."""

    __slots__ = ("covers",)

    def __init__(self, node: Node, op: Any, parents: Parents, saved: Any, *covers: Node) -> None:
        self.op, self.parents, self.saved, self.covers = op, parents, saved, covers
        self.shape, self.dtype, self.complex = node.shape, node.dtype, node.complex
        self.tick, self.watch = node.tick, node.watch

    def free(self) -> None:
        pending = list(self.covers)
        for node in pending:
            if isinstance(node, StandIn):
                pending += node.covers
            else:
                node.free()


def _add_ancestors(nodes: list[Any], since: int) -> None:
    seen = {None, *nodes}
    for node in nodes:
        for parent in node.parents:
            if parent not in seen and parent.tick >= since:
                seen.add(parent)
                nodes.append(parent)


def ancestors(roots: Iterable[Node], since: int = 0) -> list[Node]:
    """List the nodes that the roots depend on, none older than `since`, consumers first."""
    nodes = list(dict.fromkeys(roots))
    (extension.add_ancestors if extension else _add_ancestors)(nodes, since)
    nodes.sort(key=_TICK, reverse=True)
    return nodes


def has_other_leaves(tensors: Iterable[Any], own: Collection[Any]) -> bool:
    """Tell whether some tensors depend on a leaf that is not among the nodes `own`."""
    roots = [node for tensor in tensors if (node := tensor._history)]
    return any(type(node) is Leaf and node not in own for node in ancestors(roots))


def steps(
    roots: Iterable[Node], targets: Collection[Node] | None, required: Sequence[Node] = ()
) -> tuple[list[Node], dict[Node, Node]]:
    """List the nodes on paths from the targets, or from any leaf, to the roots.

    A node with parents that lead to no target gets a stand-in that lacks those.
    """
    if targets is None:
        return ancestors(roots), {}
    needed: dict[Any, Any] = {}  # each node leads to itself
    stand_ins: dict[Node, Node] = {}
    for node in reversed(ancestors(roots, min(map(_TICK, targets), default=0))):
        parents = tuple(map(needed.get, node.parents))
        if any(parents):
            if parents != node.parents:
                op = node.op._copy()
                op.needs_input_grad = tuple(map(bool, parents))
                stand_ins[node] = StandIn(node, op, parents, node.saved, node)
        elif node in targets:
            stand_ins[node] = StandIn(node, None, (), ())
        else:
            continue
        needed[node] = node
    for index, node in enumerate(required):
        if node not in needed:
            raise RuntimeError(
                f"grad: the outputs do not depend on input {index} (shape {node.shape}). "
                "Pass allow_unused=True to get None for it."
            )
    return list(reversed(needed)), stand_ins


def with_early_leaves(order: list[Node]) -> list[Node]:
    """Move leaves with hooks to just after their last consumers, so that those run early."""
    leaves = {node for node in filter(_WATCH, order) if type(node) is Leaf}
    if not leaves:
        return order
    last: dict[Any, Node] = {
        parent: node for node in order for parent in node.parents if parent in leaves
    }
    result: list[Any] = []
    for node in order:
        if node not in last:
            result += [node, *dict.fromkeys(p for p in node.parents if last.get(p) is node)]
    return result

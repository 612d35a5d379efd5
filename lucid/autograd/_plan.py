"""The first pass of backward: which nodes run, and in what order."""

import operator
from collections.abc import Collection, Iterable

from lucid._graph import Leaf, Node

_TICK = operator.attrgetter("_tick")


def ancestors(roots: Iterable[Node], since: int = 0) -> list[Node]:
    """List the nodes that the roots depend on, none older than `since`, consumers first."""
    nodes = list(dict.fromkeys(roots))
    seen: set[Node | None] = {None, *nodes}
    for node in nodes:
        for parent in node._parents:
            if parent not in seen and parent._tick >= since:  # type: ignore[union-attr]
                seen.add(parent)
                nodes.append(parent)  # type: ignore[arg-type]
    nodes.sort(key=_TICK, reverse=True)
    return nodes


def between(
    roots: Iterable[Node], targets: Collection[Node]
) -> tuple[list[Node], dict[Node, Node | None]]:
    """List the nodes on paths from the targets to the roots, and give their stand-ins.

    A stand-in runs in place of a node. Here it is a copy that lacks the parents which lead to
    no target, or None if that leaves it nothing to do.
    """
    needed: dict[Node | None, None] = {}
    stand_ins: dict[Node, Node | None] = {}
    for node in reversed(ancestors(roots, min(map(_TICK, targets), default=0))):
        parents = tuple([parent if parent in needed else None for parent in node._parents])
        if any(parents):
            if parents != node._parents:
                twin = stand_ins[node] = node._copy()
                twin._parents = parents
                twin.needs_input_grad = tuple(map(bool, parents))  # type: ignore[attr-defined]
        elif node in targets:
            stand_ins[node] = None
        else:
            continue
        needed[node] = None
    return list(reversed(needed)), stand_ins  # type: ignore[arg-type]


def with_early_leaves(order: list[Node], leaves: Collection[Leaf]) -> list[Node]:
    """Move some leaves to just after their last consumers, so that their hooks run early."""
    last = {parent: node for node in order for parent in node._parents if parent in leaves}
    result = []
    for node in order:
        if node not in last:
            result.append(node)
            result += dict.fromkeys(p for p in node._parents if last.get(p) is node)  # type: ignore[misc]
    return result

"""Backward fusion on the CPU: stand-ins that do the work of several nodes at once.

A node is absorbed only if it has one consumer and nobody observes its gradient. The walk then
finds no gradient for it, and passes it by.
"""

import collections
import itertools
import math
import operator
from collections.abc import Collection
from typing import Any, ClassVar, NamedTuple

import numpy as np

from lucid._graph import Node, Operation, Several, write_log
from lucid._graph.operation import name_of
from lucid._ops.views import Slice
from lucid.autograd._plan import StandIn
from lucid.autograd._slice_buffers import IntoBuffer, gather_slices


class Pattern:
    """A way to fuse an operation with the one that made its first input.

    Defining a subclass enters it in the table, for the exact classes that it names.
    """

    name: ClassVar[str]
    outer: ClassVar[tuple[type[Operation], ...]]
    inner: ClassVar[tuple[type[Operation], ...]]
    #: The fewest elements in the inner value for which it pays; see `benchmarks/fusion.py`. It
    #: must be 0 if the pattern can give a finite gradient where the two rules give none.
    min_size: ClassVar[int]

    def __init_subclass__(cls) -> None:
        PATTERNS.update(dict.fromkeys(itertools.product(cls.outer, cls.inner), cls()))

    def fuse(self, outer: Node, inner: Node) -> Operation | None:
        """Return an operation whose rule maps the gradient of `outer` to those of the inputs of
        `inner`, or None to decline. Unless its `saves` is empty, it gets what both saved.
        """
        raise NotImplementedError


PATTERNS: dict[tuple[type, type], Pattern] = {}


class Fusion(NamedTuple):
    """Nodes whose backward steps run as one, and the patterns that joined them."""

    patterns: tuple[str, ...]
    nodes: tuple[Any, ...]

    def __repr__(self) -> str:
        return f"{', '.join(self.patterns)}: {' + '.join(map(name_of, self.nodes))}"


_PARENTS, _SHAPE = operator.attrgetter("parents"), operator.attrgetter("shape")


def _size(shape: Any) -> int:
    return 0 if shape and type(shape[0]) is tuple else math.prod(shape)


def _usable(node: Node) -> bool:
    """Tell whether a node is an ordinary CPU one, whose own rule would run without complaint."""
    plain = isinstance(node.dtype, np.dtype) and not node.complex and type(node) is not Several
    plain = plain and not (node.watch and node.watch.after)
    return plain and type(node.saved) is tuple and not write_log.write_since(node.saved, node.tick)


def _is_worth_a_search(order: list[Node], present: Collection[type]) -> bool:
    sizes = [x.min_size for (a, b), x in PATTERNS.items() if a in present and b in present]
    sizes += [IntoBuffer.min_size] * (Slice in present)
    return bool(sizes) and max(map(_size, set(map(_SHAPE, order)))) >= min(sizes)


def fuse(
    order: list[Node],
    stand_ins: dict[Node, Node],
    observed: Collection[Node],
    present: Collection[type],
) -> list[Fusion]:
    """Add fused stand-ins for a walk over `order`, whose operations have the types `present`."""
    if not _is_worth_a_search(order, present):
        return []
    uses: dict[Node | None, int] = {}  # counted only once a pair is worth fusing
    groups: dict[Node, tuple[dict[str, None], list[Node]]] = {}
    slices: dict[Node, list[Node]] = {}
    for node in reversed(order):
        outer = stand_ins.get(node, node)
        if not outer.parents or (source := outer.parents[0]) is None:
            continue
        if type(outer.op) is Slice and _size(source.shape) >= IntoBuffer.min_size and _usable(node):
            slices.setdefault(source, []).append(node)
        while source is not None:
            inner = stand_ins.get(source, source)
            pattern = PATTERNS.get((type(outer.op), type(inner.op)))
            if pattern is None or _size(source.shape) < pattern.min_size:
                break
            uses = uses or collections.Counter(itertools.chain.from_iterable(map(_PARENTS, order)))
            if (
                uses[source] != 1
                or any(outer.parents[1:])
                or (source.watch and (source.watch.hooks or source.watch.keep))
                or source in observed
                or not (_usable(outer) and _usable(inner))
                or (op := pattern.fuse(outer, inner)) is None
            ):
                break
            op.needs_input_grad = inner.op.needs_input_grad
            saved = () if op.saves == () else outer.saved + inner.saved
            outer = stand_ins[node] = StandIn(node, op, inner.parents, saved, outer, inner)
            stand_ins.pop(source, None)
            names, nodes = groups.pop(source, ({}, [source]))
            later_names, later_nodes = groups.get(node, ({}, [node]))
            nodes += later_nodes
            groups[node] = {**names, **later_names, pattern.name: None}, nodes
            source = outer.parents[0]
    found = [Fusion(tuple(names), tuple(nodes)) for names, nodes in groups.values()]
    gathered = gather_slices(slices, order, stand_ins)
    return found + [Fusion((IntoBuffer.name_of_pattern,), nodes) for nodes in gathered]

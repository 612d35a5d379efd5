"""Backward fusion on the CPU: stand-ins that do the work of several nodes at once.

The recorded graph is left alone. A node is absorbed only if it has one consumer and nobody
observes its gradient; the walk then finds no gradient for it, and just frees it.
"""

import collections
import itertools
import math
import operator
from collections.abc import Collection
from typing import Any, ClassVar, NamedTuple, cast

import numpy as np

from lucid._graph import Node, Operation, clock
from lucid._ops.views import Slice
from lucid.autograd._slice_buffers import Buffer, IntoBuffer


class Pattern:
    """A way to fuse an operation with the one that made its first input.

    Defining a subclass enters it in the table, for the exact classes that it names.
    """

    name: ClassVar[str]
    outer: ClassVar[tuple[type[Operation], ...]]
    inner: ClassVar[tuple[type[Operation], ...]]
    #: The fewest elements in the inner value for which it pays; see `benchmarks/fusion.py`.
    min_size: ClassVar[int]

    def __init_subclass__(cls) -> None:
        PATTERNS.update(dict.fromkeys(itertools.product(cls.outer, cls.inner), cls()))

    def fuse(self, outer: Any, inner: Any) -> Operation | None:
        """Return an operation whose rule maps the gradient of `outer` to those of the inputs of
        `inner`, or None to decline. It reads the two nodes' saved arrays from its own `_saved`.
        """
        raise NotImplementedError


PATTERNS: dict[tuple[type, type], Pattern] = {}


class Fusion(NamedTuple):
    """Nodes whose backward steps run as one, and the patterns that joined them."""

    patterns: tuple[str, ...]
    nodes: tuple[Node, ...]

    def __repr__(self) -> str:
        return f"{', '.join(self.patterns)}: {' + '.join(node.name() for node in self.nodes)}"


_MIN_SIZE, _PARENTS = operator.attrgetter("min_size"), operator.attrgetter("_parents")
#: Up to this many nodes, searching a graph is quicker than asking whether it is worth a search.
_SHORT = 32


def _size(shape: Any) -> int:
    return 0 if shape and type(shape[0]) is tuple else math.prod(shape)


def _usable(node: Node) -> bool:
    """Tell whether a node is an ordinary CPU one, whose own rule would run without complaint."""
    on_cpu = isinstance(node._dtype, np.dtype)
    return on_cpu and node._plain and node._saved is not None and not node._spoiled_by()


def _has_large_values(order: list[Node]) -> bool:
    least = min(IntoBuffer.min_size, *map(_MIN_SIZE, Pattern.__subclasses__()))
    # Large values come in runs, so in a long graph every second node is enough to look at.
    sample = order if len(order) < 128 else order[::2]
    return max(map(_size, {node._shape for node in sample})) >= least


def fuse(order: list[Node], stand_ins: dict[Node, Any], observed: Collection[Node]) -> list[Fusion]:
    """Add fused stand-ins for a walk over `order`, and return what was fused."""
    if len(order) > _SHORT and not _has_large_values(order):
        return []
    uses: dict[Node | None, int] = {}  # counted only once a pair is worth fusing
    groups: dict[Node, tuple[dict[str, None], list[Node]]] = {}
    slices: dict[Node, list[Node]] = {}
    for node in reversed(order):
        outer = stand_ins.get(node, node)
        if outer is None or not outer._parents or (source := outer._parents[0]) is None:
            continue
        if type(outer) is Slice and _size(source._shape) >= IntoBuffer.min_size and _usable(node):
            slices.setdefault(source, []).append(node)
        while source is not None:
            inner = stand_ins.get(source, source)
            pattern = PATTERNS.get((type(outer), type(inner)))
            if pattern is None or _size(source._shape) < pattern.min_size:
                break
            uses = uses or collections.Counter(itertools.chain.from_iterable(map(_PARENTS, order)))
            if (
                uses[source] != 1
                or any(outer._parents[1:])
                or source._hooks
                or source._keep
                or source in observed
                or not (_usable(outer) and _usable(inner))
                or (fused := pattern.fuse(outer, inner)) is None
            ):
                break
            fused._parents, fused.needs_input_grad = inner._parents, inner.needs_input_grad
            fused._shape, fused._dtype, fused._tick = node._shape, node._dtype, clock.tick()
            names, nodes = groups.pop(source, ({}, [source]))
            later_names, later_nodes = groups.get(node, ({}, [node]))
            nodes += later_nodes
            groups[node] = {**names, **later_names, pattern.name: None}, nodes
            outer = stand_ins[node] = fused
            source = outer._parents[0]
    if not (groups or slices):
        return []
    found = [Fusion(tuple(names), tuple(nodes)) for names, nodes in groups.values()]
    return found + _gather_slices(slices, order, stand_ins)


def _gather_slices(
    slices: dict[Node, list[Node]], order: list[Node], stand_ins: dict[Node, Any]
) -> list[Fusion]:
    found, buffers = [], {}
    for base, nodes in slices.items():
        if len(nodes) > 1:
            keys = [cast(Slice, node).key for node in nodes]
            buffer = buffers[nodes[0]] = Buffer(base, keys)  # the oldest slice runs last
            stand_ins.update((node, IntoBuffer(buffer, i)) for i, node in enumerate(nodes))
            found.append(Fusion((IntoBuffer.name_of_pattern,), tuple(nodes)))
    if buffers:
        order[:] = [step for node in order for step in (node, buffers.get(node)) if step]
    return found

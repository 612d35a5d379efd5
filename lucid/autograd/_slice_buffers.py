"""Stand-ins that gather the gradients of several slices of one base in a single array."""

from typing import Any

import numpy as np

from lucid._backend import numpy_xp
from lucid._graph import Node, Operation
from lucid.autograd._plan import StandIn


class IntoBuffer(Operation):
    """Stands in for one of several slices of a base: adds its gradient to a shared buffer."""

    name_of_pattern = "slices of one base"
    min_size = 65536
    _is_shared = True
    saves = ()

    def __init__(self, buffer: "Buffer", index: int) -> None:
        self.buffer, self.index = buffer, index

    def __grad_cpu__(self, grad: np.ndarray) -> tuple[np.ndarray | None]:
        buffer, first = self.buffer, self.buffer.array is None
        if first:
            buffer.array = np.empty_like(grad, shape=buffer.shape, order="C")
            if not buffer.tiled:
                numpy_xp.assign(buffer.array, np.zeros((), grad.dtype))
        write = numpy_xp.assign if first or buffer.tiled else numpy_xp.add_into
        write(buffer.array[(*buffer.pending.pop(self.index), ...)], grad)
        return (buffer.array if first else None,)


class Buffer(Operation):
    """Hands the shared buffer on to the base, once every slice has added to it."""

    _is_shared = True

    def __init__(self, shape: Any, keys: list[Any]) -> None:
        self.shape, self.pending = shape, dict(enumerate(keys))
        self.tiled = _tile_one_axis(keys, shape)  # then the buffer needs no zeros first
        self.array: Any = None

    def __grad_cpu__(self, grad: np.ndarray) -> tuple[np.ndarray]:
        for key in self.pending.values() if self.tiled else ():  # these got no gradient
            grad[key] = 0
        self.array = None
        return (grad,)


def gather_slices(
    slices: dict[Node, list[Node]], order: list[Node], stand_ins: dict[Node, Node]
) -> list[tuple[Node, ...]]:
    """Give each base with several slices a buffer in `order`, and return those slices."""
    found, buffers = [], {}
    for base, nodes in slices.items():
        if len(nodes) > 1:
            op = Buffer(base.shape, [node.op.key for node in nodes])
            buffer = buffers[nodes[0]] = StandIn(base, op, (base,), ())  # the oldest runs last
            buffer.watch = None
            for index, node in enumerate(nodes):
                stand_ins[node] = StandIn(node, IntoBuffer(op, index), (buffer,), ())
            found.append(tuple(nodes))
    if buffers:
        order[:] = [step for node in order for step in (node, buffers.get(node)) if step]
    return found


def _tile_one_axis(keys: list[Any], shape: Any) -> bool:
    """Tell whether basic indices select every element once, as those of `split` do."""
    before = (slice(None),) * (len(keys[0]) - 1)
    if any(not key or key[:-1] != before or key[-1] is None for key in keys):
        return False
    size, items = shape[len(before)], [key[-1] for key in keys]
    spans = sorted(i.indices(size) if type(i) is slice else (i, i + 1, 1) for i in items)
    starts, stops, steps = zip(*spans, strict=True)
    return (*starts, size) == (0, *stops) and set(steps) == {1}

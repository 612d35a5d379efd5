"""Stand-ins that gather the gradients of several slices of one base in a single array."""

from typing import Any

import numpy as np

from lucid._backend import numpy_xp
from lucid._graph import Node, Operation, clock


class IntoBuffer(Operation):
    """Stands in for one of several slices of a base: adds its gradient to a shared buffer."""

    name_of_pattern = "slices of one base"
    min_size = 65536
    saves = ()

    def __init__(self, buffer: "Buffer", index: int) -> None:
        self._parents, self._tick, self.buffer, self.index = (buffer,), buffer._tick, buffer, index

    def __grad_cpu__(self, grad: np.ndarray) -> tuple[np.ndarray | None]:
        buffer, first = self.buffer, self.buffer.array is None
        if first:
            buffer.array = (np.empty if buffer.tiled else np.zeros)(buffer._shape, grad.dtype)
        write = numpy_xp.assign if first or buffer.tiled else numpy_xp.add_into
        write(buffer.array[(*buffer.pending.pop(self.index), ...)], grad)
        return (buffer.array if first else None,)


class Buffer(Operation):
    """Hands the shared buffer on to the base, once every slice has added to it."""

    def __init__(self, base: Node, keys: list[Any]) -> None:
        self._parents, self._shape, self._dtype = (base,), base._shape, base._dtype
        self._tick, self.pending = clock.tick(), dict(enumerate(keys))
        self.tiled = _tile_one_axis(keys, base._shape)  # then the buffer needs no zeros first
        self.array: Any = None

    def __grad_cpu__(self, grad: np.ndarray) -> tuple[np.ndarray]:
        for key in self.pending.values() if self.tiled else ():  # these got no gradient
            grad[key] = 0
        self.array = None
        return (grad,)


def _tile_one_axis(keys: list[Any], shape: Any) -> bool:
    """Tell whether basic indices select every element once, as those of `split` do."""
    before = (slice(None),) * (len(keys[0]) - 1)
    if any(not key or key[:-1] != before or key[-1] is None for key in keys):
        return False
    size, items = shape[len(before)], [key[-1] for key in keys]
    spans = sorted(i.indices(size) if type(i) is slice else (i, i + 1, 1) for i in items)
    starts, stops, steps = zip(*spans, strict=True)
    return (*starts, size) == (0, *stops) and set(steps) == {1}

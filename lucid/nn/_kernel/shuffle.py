"""Moving the entries of an array between its axes."""

from lucid._backend import numpy_xp
from lucid._backend.types import Array, Namespace, Shape
from lucid._graph import Complex, Operation
from lucid._ops.batching import Flags


class Shuffle(Operation):
    """Copy an array of shape `start`, with its axes `split`, put in `order` and merged to `end`."""

    saves, _linear = (), (0,)
    _complex = Complex.OWN

    def __init__(self, start: Shape, split: Shape, order: Shape, end: Shape) -> None:
        self.start, self.split, self.order, self.end = start, split, order, end

    def forward(self, xp: Namespace, x: Array) -> Array:
        moved = xp.permute_dims(xp.reshape(x, self.split), self.order)
        return xp.reshape(numpy_xp.contiguous(moved) if xp is numpy_xp else moved, self.end)

    def __batch__(self, xp: Namespace, batched: Flags, x: Array) -> Array:
        start, split, end = ((x.shape[0], *shape) for shape in (self.start, self.split, self.end))
        return xp.apply(Shuffle(start, split, (0, *[axis + 1 for axis in self.order]), end), x)

    def __grad__(self, xp: Namespace, grad: Array) -> tuple[Array]:
        moved = tuple([self.split[axis] for axis in self.order])
        back = tuple(map(self.order.index, range(len(moved))))
        return (xp.apply(Shuffle(self.end, moved, back, self.start), grad),)

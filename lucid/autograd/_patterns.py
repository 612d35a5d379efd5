"""The fusion patterns of the primitive operations. `nn/_kernel` adds those of its own."""

from typing import Any

import numpy as np

from lucid._backend import numpy_xp
from lucid._backend.types import Shape
from lucid._graph import Node, Operation
from lucid._ops.arithmetic import DivideBy, Negate, Scale, Shift, SubtractFrom
from lucid._ops.elementwise import Exp, Log
from lucid._ops.views import Permute, Reshape, ReshapeCopy
from lucid.autograd._fusion import Pattern

_AFFINE = (Scale, Shift, Negate, DivideBy, SubtractFrom)


class Inverses(Pattern):
    name = "log and exp"
    outer = inner = (Log, Exp)
    min_size = 0

    def fuse(self, outer: Node, inner: Node) -> Operation | None:
        return Scale(1.0) if type(outer.op) is not type(inner.op) else None


class Scalars(Pattern):
    """This covers double negation, whose slope is 1."""

    name = "scalar arithmetic"
    outer = inner = _AFFINE
    min_size = 262144

    def fuse(self, outer: Node, inner: Node) -> Operation | None:
        first, second = outer.op.slope, inner.op.slope
        if abs(first) > 1 > abs(second):  # unfused, a gradient could overflow between the two
            return None
        slope = first * second
        # Two factors may each be fine in float32 although their product is out of its range.
        return Scale(slope) if 1e-30 < abs(slope) < 1e30 else None


class _Rearrange(Operation):
    """Undoes a run of views by `moves`: shapes to take, and orders to put the axes in."""

    saves = ()

    def __init__(self, moves: list[tuple[str, Shape]]) -> None:
        self.moves = moves

    def __grad_cpu__(self, grad: np.ndarray) -> tuple[np.ndarray]:
        for kind, argument in self.moves:
            grad = numpy_xp.reshape(grad, argument) if kind == "shape" else grad.transpose(argument)
        return (grad,)


def _moves(op: Any) -> list[tuple[str, Shape]]:
    if isinstance(op, _Rearrange):
        return op.moves
    if isinstance(op, Reshape):
        return [("shape", op.source)]
    return [("order", tuple(map(op.axes.index, range(len(op.axes)))))]


class Views(Pattern):
    """Reshaping a transposed gradient copies it, which merging the run can make needless."""

    name = "reshapes and transposes"
    outer = inner = (Reshape, ReshapeCopy, Permute, _Rearrange)
    min_size = 262144
    _LONGEST = 8

    def fuse(self, outer: Node, inner: Node) -> Operation | None:
        moves: list[tuple[str, Shape]] = []
        for kind, argument in (*_moves(outer.op), *_moves(inner.op)):
            if moves and moves[-1][0] == kind:
                earlier = moves.pop()[1]
                argument = argument if kind == "shape" else tuple(earlier[a] for a in argument)
            if kind == "shape" or argument != tuple(range(len(argument))):
                moves.append((kind, argument))
        return _Rearrange(moves) if len(moves) <= self._LONGEST else None

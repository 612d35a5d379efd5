"""Rotary positions as one operation."""

from typing import Any

from lucid._backend.twins import rotary
from lucid._backend.types import Array, Namespace
from lucid._graph import Dtypes, Operation
from lucid._ops.halves import BITS, Direct
from lucid._tensor import Tensor
from lucid._tensor.shortcuts import shortcut


def _swapped(xp: Namespace, x: Array) -> Array:
    half = x.shape[-1] // 2
    return xp.concat([x[..., half:], x[..., :half]], axis=-1)


class Rotate(Operation):
    """`x * cos + swapped * sin`, where `swapped` has the halves of each row of `x` exchanged."""

    _dtypes = Dtypes.PROMOTE
    _per_example, _takes_stacks = (0,), True
    saves = (1, 2)

    def forward(self, xp: Namespace, x: Array, cos: Array, sin: Array) -> Array:
        return x * cos + _swapped(xp, x) * sin

    def cpu(self, x: Array, cos: Array, sin: Array) -> Array:
        return rotary.rotate(x, cos, sin)

    def __grad__(self, xp: Namespace, grad: Array, cos: Array, sin: Array) -> Any:
        return xp.apply(Rotate(), grad, cos, _swapped(xp, sin)), None, None

    def __flops__(self, x: Array, cos: Array, sin: Array) -> int:
        return int(3 * x.size)


@Direct.form_of(Rotate)
class _RotateInHalves(Direct):
    def cpu(self, x: Array, cos: Array, sin: Array) -> Array:
        if x.dtype is not self.half:
            return super().cpu(x, cos, sin)
        out = rotary.rotate_halves(x.view(BITS), cos.view(BITS), sin.view(BITS), self.bfloat)
        return out.view(self.half)


@shortcut
def rotate(x: Tensor, cos: Tensor, sin: Tensor) -> Tensor:
    """Turn features i and i + E / 2 of (..., T, E) by angles that need no gradient.

    `cos` and `sin` are (T, E), and the first half of `sin` is negated.
    """
    return Rotate()(x, cos, sin)

"""Padding an array with its own entries."""

from lucid._backend.twins.padding import Widths, extend, extend_backward, extended, folded_back
from lucid._backend.types import Array, Namespace
from lucid._graph import Complex, Operation
from lucid._ops.arithmetic import Grads
from lucid._ops.batching import Flags


class Extend(Operation):
    """Put `(before, after)` entries around each axis, by "reflect", "replicate" or "circular".

    None wraps or reflects more than once.
    """

    saves, _linear = (), (0,)
    _complex = Complex.OWN

    def __init__(self, widths: Widths, mode: str) -> None:
        self.widths, self.mode = widths, mode

    def forward(self, xp: Namespace, x: Array) -> Array:
        return extended(xp, x, self.widths, self.mode)

    def cpu(self, x: Array) -> Array:
        return extend(x, self.widths, self.mode)

    def __batch__(self, xp: Namespace, batched: Flags, x: Array) -> Array:
        return xp.apply(self._with(widths=((0, 0), *self.widths)), x)

    def __grad__(self, xp: Namespace, grad: Array) -> Grads:
        return (folded_back(xp, grad, self.widths, self.mode),)

    def __grad_cpu__(self, grad: Array) -> Grads:
        return (extend_backward(grad, self.widths, self.mode),)

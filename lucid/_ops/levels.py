"""Operations that put arrays into a level of `vmap` or of forward mode, and take them out."""

from typing import Any

from lucid._backend.types import Array, Namespace
from lucid._backend.wrapped import Batched, Dual, Level, Wrapped, namespace_for
from lucid._graph import Complex, Operation
from lucid._graph.modes import is_closed
from lucid._ops.arithmetic import Grads
from lucid._ops.batching import stacked
from lucid._ops.views import View


class Boundary(Operation):
    """`cpu` runs once no newer level than its own is left around the inputs, on any device."""

    saves = ()
    _complex = Complex.OWN
    _linear: tuple[int, ...] = (0,)
    _is_transparent = True

    def __init__(self, level: Level) -> None:
        self.level = level

    def gpu(self, *arrays: Any) -> Array:
        return self.cpu(*arrays)

    _outline: Any = None  # `cpu` works on meta arrays as they are

    def is_reached(self, top: Wrapped) -> bool:
        """Tell whether its level is not inside that of `top`."""
        return self.level.number >= top.level.number

    def _owns(self, x: Array) -> bool:
        return isinstance(x, Wrapped) and x.level is self.level


class Batch(Boundary):
    """Make the first axis the examples."""

    _rule_only_applies = True

    def cpu(self, x: Array) -> Array:
        return Batched(self.level, x)

    def __batch__(self, xp: Namespace, batched: tuple[bool, ...], x: Array) -> Array:
        return xp.apply(self._fresh(), xp.moveaxis(x, 1, 0))

    def __grad__(self, xp: Namespace, grad: Array) -> Grads:
        return (xp.apply(Unbatch(self.level), grad),)


class Unbatch(Boundary):
    """Make the examples the first axis. What is the same for all of them is repeated."""

    _rule_only_applies = True

    def cpu(self, x: Array) -> Array:
        if self._owns(x):
            return x.parts[0]
        return namespace_for(x).broadcast_to(x, (self.level.size, *x.shape))

    def __batch__(self, xp: Namespace, batched: tuple[bool, ...], x: Array) -> Array:
        both = xp.apply(self._fresh(), x)
        return namespace_for(both).moveaxis(both, 0, 1)

    def __grad__(self, xp: Namespace, grad: Array) -> Grads:
        return (xp.apply(Batch(self.level), grad),)


# Backward through a closed level of forward mode is itself run in forward mode, on a `Dual` whose
# places are swapped: its value is the gradient of the tangent, and its tangent that of the value.


class Pack(Boundary):
    """Join a value and its tangent, or None."""

    _linear = (0, 1)

    def cpu(self, x: Array, tangent: Array | None) -> Array:
        return Dual(self.level, x, tangent)

    def __batch__(self, xp: Namespace, batched: tuple[bool, ...], *arrays: Array) -> Array:
        return xp.apply(self._fresh(), *stacked(xp, batched, arrays))

    def __grad__(self, xp: Namespace, grad: Array) -> Grads:
        wanted = self.needs_input_grad[1] and is_closed(self.level)
        return grad, xp.apply(Part(self.level, 0), grad) if wanted else None


class Part(Boundary):
    """Take the value, at place 0, or the tangent."""

    def __init__(self, level: Level, place: int) -> None:
        self.level, self.place = level, place

    def cpu(self, x: Array) -> Array:
        parts = x.parts if self._owns(x) else (x, None)
        part = parts[self.place]
        return namespace_for(parts[0]).zeros_like(parts[0]) if part is None else part

    def __batch__(self, xp: Namespace, batched: tuple[bool, ...], x: Array) -> Array:
        return xp.apply(self._fresh(), x)

    def __grad__(self, xp: Namespace, grad: Array) -> Grads:
        places = (grad, None) if self.place else (xp.zeros_like(grad), grad)
        return (xp.apply(Pack(self.level), *places),)


class WithoutTangents(View):
    """The same values, as `detach` sees them."""

    _stops = True
    #: An array with the tangents that have been written to the detached tensor since.
    written: Array = None

    def forward(self, xp: Namespace, x: Array) -> Array:
        return x

    def __grad__(self, xp: Namespace, grad: Array) -> Grads:
        return (grad,)


class Revalued(Operation):
    """The values of the second input, with the tangents of the first."""

    saves = ()

    def forward(self, xp: Namespace, old: Array, new: Array) -> Array:
        return new

    def __batch__(self, xp: Namespace, batched: tuple[bool, ...], *arrays: Array) -> Array:
        return xp.apply(Revalued(), *stacked(xp, batched, arrays))

    def __jvp__(self, xp: Namespace, tangents: Grads, *arrays: Array) -> Array:
        return tangents[0]

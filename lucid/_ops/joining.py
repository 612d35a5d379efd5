"""Building one array out of several."""

import itertools

import numpy as np

from lucid._backend import numpy_xp
from lucid._backend.meta import blank
from lucid._backend.types import Array, Namespace, Shape
from lucid._graph import Complex, Dtypes, Operation
from lucid._ops.arithmetic import Grads
from lucid._ops.batching import Flags, size_of, stacked
from lucid._ops.views import Put, View, replay


class Concat(Operation):
    saves, _linear = (), ...
    _dtypes = Dtypes.COMMON
    _complex = Complex.OWN

    def __init__(self, axis: int) -> None:
        self.axis = axis

    def forward(self, xp: Namespace, *parts: Array) -> Array:
        self.edges = edges = [0]
        for part in parts:
            edges.append(edges[-1] + part.shape[self.axis])
        return xp.concat(parts, self.axis)

    def __batch__(self, xp: Namespace, batched: Flags, *parts: Array) -> Array:
        twin = self._with(axis=self.axis + 1)
        out = xp.apply(twin, *stacked(xp, batched, parts))
        self.edges = getattr(twin, "edges", [])
        return out

    def __grad__(self, xp: Namespace, grad: Array) -> Grads:
        before = (slice(None),) * self.axis
        spans = zip(self.needs_input_grad, itertools.pairwise(self.edges), strict=True)
        return tuple([grad[(*before, slice(*span))] if need else None for need, span in spans])


class Stack(Concat):
    def forward(self, xp: Namespace, *parts: Array) -> Array:
        return xp.stack(parts, self.axis)

    def __grad__(self, xp: Namespace, grad: Array) -> Grads:
        before = (slice(None),) * self.axis
        needs = enumerate(self.needs_input_grad)
        return tuple([grad[(*before, index)] if need else None for index, need in needs])


class Placed(Operation):
    """Zeros of a shape, in which each input fills the direct view that its steps make."""

    saves, _linear = (), ...
    _dtypes = Dtypes.COMMON
    _complex = Complex.OWN

    def __init__(self, shape: Shape, places: list[list[View]]) -> None:
        self.shape, self.places = shape, places

    def forward(self, xp: Namespace, *parts: Array) -> Array:
        out = xp.zeros(self.shape, parts[0].dtype)
        for steps, part in zip(self.places, parts, strict=True):
            out = xp.apply(Put(steps), out, part)
        return out

    def cpu(self, *parts: np.ndarray) -> Array:
        out = np.zeros(self.shape, parts[0].dtype)
        for steps, part in zip(self.places, parts, strict=True):
            numpy_xp.assign(replay(numpy_xp, out, steps), part)
        return out

    def _outline(self, *parts: np.ndarray) -> Array:
        return blank(self.shape, parts[0].dtype)

    def __batch__(self, xp: Namespace, batched: Flags, *parts: Array) -> Array:
        size = size_of(batched, parts)
        places = [[step._behind(size) for step in steps] for steps in self.places]
        return xp.apply(Placed((size, *self.shape), places), *stacked(xp, batched, parts))

    def __grad__(self, xp: Namespace, grad: Array) -> Grads:
        needs = zip(self.needs_input_grad, self.places, strict=True)
        return tuple([replay(xp, grad, steps) if need else None for need, steps in needs])


class Unstack(Operation):
    """Copy each entry along the first axis to a result of its own."""

    saves, _linear = (), (0,)
    _complex = Complex.OWN

    def forward(self, xp: Namespace, x: Array) -> tuple[Array, ...]:
        return tuple([xp.copy(x[index, ...]) for index in range(x.shape[0])])

    def __grad__(self, xp: Namespace, grads: tuple[Array, ...]) -> Grads:
        return (xp.stack(grads),)


class Pad(Operation):
    """Put `(before, after)` copies of a number around each axis."""

    saves = ()
    _complex = Complex.OWN

    def __init__(self, widths: tuple[tuple[int, int], ...], value: float = 0) -> None:
        self.widths, self.value = widths, value

    def forward(self, xp: Namespace, x: Array) -> Array:
        return xp.pad(x, self.widths, self.value)

    def __batch__(self, xp: Namespace, batched: Flags, x: Array) -> Array:
        return xp.apply(self._with(widths=((0, 0), *self.widths)), x)

    def __jvp__(self, xp: Namespace, tangents: Grads, *arrays: Array) -> Array:
        return xp.apply(Pad(self.widths), tangents[0])

    def __grad__(self, xp: Namespace, grad: Array) -> Grads:
        sides = zip(grad.shape, self.widths, strict=True)
        return (grad[tuple(slice(before, size - after) for size, (before, after) in sides)],)

"""Views that slices and permutations cannot express: windows, diagonals, and other dtypes."""

import math

import numpy as np
from numpy.lib.array_utils import byte_bounds
from numpy.lib.stride_tricks import as_strided

from lucid._backend import numpy_xp
from lucid._backend.gpu import mx
from lucid._backend.memory import owner
from lucid._backend.twins.linalg import triangle_of
from lucid._backend.types import Array, Namespace, Shape
from lucid._graph import Complex, Operation
from lucid._ops.arithmetic import Grads
from lucid._ops.indexing import IndexPut
from lucid._ops.joining import Placed
from lucid._ops.views import Reshape, Slice, View, replay


def extent(shape: Shape, strides: Shape) -> int:
    """Count the elements from the first to the last of a strided view."""
    reach = sum((size - 1) * abs(stride) for size, stride in zip(shape, strides, strict=True))
    return 1 + reach if math.prod(shape) else 0


def _places(xp: Namespace, shape: Shape, strides: Shape) -> Array:
    """Return the distance of each element of a strided view from the first."""
    places = xp.zeros((), xp.int64)
    for size, stride in zip(shape, strides, strict=True):
        places = places[..., None] + xp.arange(size) * stride
    return places


class Restride(View):
    """Replace the last axis by axes of any `shape`, which step along it by `strides`.

    The caller makes sure that their `extent` fits in that axis.
    """

    _may_overlap = True

    def __init__(self, shape: Shape, strides: Shape) -> None:
        self.shape, self.strides = shape, strides

    def cpu(self, x: np.ndarray) -> Array:
        self.source = x.shape
        strides = (*x.strides[:-1], *[stride * x.strides[-1] for stride in self.strides])
        if x.dtype.kind == "V":  # NumPy's array interface has no name for bfloat16
            return self.cpu(x.view(np.uint16)).view(x.dtype)
        return as_strided(x, (*x.shape[:-1], *self.shape), strides)

    def gpu(self, x: Array) -> Array:
        self.source = x.shape
        shape = (*x.shape[:-1], *self.shape)
        if not math.prod(shape):
            return mx.zeros(shape, x.dtype)
        leading = [math.prod(x.shape[axis + 1 :]) for axis in range(x.ndim - 1)]
        return mx.as_strided(x, shape, (*leading, *self.strides))

    def __grad__(self, xp: Namespace, grad: Array) -> Grads:
        spread = IndexPut((len(self.source) - 1,), accumulate=True)
        places = _places(xp, self.shape, self.strides)
        return (xp.apply(spread, xp.zeros(self.source, grad.dtype), grad, places),)


def shortened(shape: Shape, steps: tuple[View, ...]) -> tuple[View, ...]:
    """Return at most four views of a C-ordered array that pick what `steps` do, or `steps`."""
    if len(steps) <= 4 or any(step._retypes or step._stops for step in steps):
        return steps
    root = np.empty(shape, np.uint8)
    view = replay(numpy_xp, root, steps)
    if owner(view) is not root:
        return steps
    forwards = Restride(view.shape, tuple(map(abs, view.strides)))
    forwards._may_overlap = any(step._may_overlap for step in steps)
    start = byte_bounds(view)[0] - byte_bounds(root)[0] if view.size else 0
    span = slice(start, start + extent(view.shape, view.strides))
    directions = tuple(slice(None, None, -1 if stride < 0 else None) for stride in view.strides)
    return Reshape((root.size,)), Slice((span,)), forwards, Slice(directions)


class Diagonal(View):
    """Replace the last two axes, which are equally long, by their diagonal."""

    _is_direct = True

    def cpu(self, x: np.ndarray) -> Array:
        self.source = x.shape
        view = x.diagonal(0, -2, -1)
        if x.flags.writeable:
            view.flags.writeable = True
        return view

    def gpu(self, x: Array) -> Array:
        self.source = x.shape
        return x.reshape(*x.shape[:-2], x.shape[-1] ** 2)[..., :: x.shape[-1] + 1]

    def __grad_cpu__(self, grad: np.ndarray) -> Grads:
        whole = numpy_xp.zeros(self.source, grad.dtype)
        numpy_xp.assign(self.cpu(whole), grad)
        return (whole,)

    def __grad__(self, xp: Namespace, grad: Array) -> Grads:
        steps = xp.arange(self.source[-1])
        return (xp.where(steps[:, None] == steps, grad[..., None], xp.zeros((), grad.dtype)),)


class Trace(Operation):
    """The sum of the diagonal of each square matrix."""

    saves, _linear = (), (0,)
    _complex = Complex.OWN
    _per_example, _takes_stacks = (0,), True

    def forward(self, xp: Namespace, x: Array) -> Array:
        self.source = x.shape
        return xp.sum(x.diagonal(0, -2, -1) if xp is numpy_xp else Diagonal().gpu(x), -1)

    def __grad__(self, xp: Namespace, grad: Array) -> Grads:
        line = xp.broadcast_to(grad[..., None], tuple(self.source[:-1]))
        return (xp.apply(Placed(tuple(self.source), [[Diagonal()]]), line),)


class Triangle(Operation):
    """Keep the elements of each matrix that are on a diagonal or on one side of it."""

    saves, _linear = (), (0,)
    _complex = Complex.OWN
    _per_example, _takes_stacks = (0,), True

    def __init__(self, upper: bool, diagonal: int) -> None:
        self.upper, self.diagonal = upper, diagonal

    def cpu(self, x: np.ndarray) -> Array:
        return triangle_of(x, self.upper, self.diagonal)

    def gpu(self, x: Array) -> Array:
        offsets = mx.arange(x.shape[-1]) - mx.arange(x.shape[-2])[:, None]
        kept = offsets >= self.diagonal if self.upper else offsets <= self.diagonal
        return mx.where(kept, x, mx.zeros((), x.dtype))

    def __grad__(self, xp: Namespace, grad: Array) -> Grads:
        return (xp.apply(Triangle(self.upper, self.diagonal), grad),)

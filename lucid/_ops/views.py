"""Operations whose result shares its input's memory, and the write that goes through them."""

import math
from collections.abc import Sequence
from typing import Any, ClassVar

import numpy as np

from lucid._backend import numpy_xp
from lucid._backend.gpu import mx, to_device
from lucid._backend.types import Array, Namespace, Shape
from lucid._graph import Complex, Operation
from lucid._ops.arithmetic import Grads
from lucid._ops.batching import Flags, stacked, with_rank
from lucid._ops.indexing import put_flat


class View(Operation):
    """A choice of elements that depends on the input's shape alone.

    `forward` must give a NumPy view for any dtype, because layouts and written positions are
    found by replaying it on stand-in arrays.
    """

    saves = ()
    _is_view: ClassVar[bool] = True
    _complex = Complex.OWN
    #: Whether two elements of the result may be one element of the input.
    _may_overlap = False
    #: Whether it reads the bytes as another dtype. Such a view has a method `put_through`.
    _retypes = False
    #: Whether the rule of `_behind` needs nothing from a forward call but `source`.
    _rule_goes_behind = False
    #: Whether it picks distinct elements with no copy, whatever the strides.
    _is_direct = False
    _linear = (0,)

    def _behind(self, size: int) -> "View":
        """Return the same view of each of `size` examples. This default is for the last axes."""
        return self._with()

    def __batch__(self, xp: Namespace, batched: Flags, x: Array) -> Array:
        return xp.apply(self._behind(x.shape[0]), x)


class Reshape(View):
    _rule_only_applies = _rule_goes_behind = True

    def __init__(self, shape: Shape) -> None:
        self.shape = shape

    def forward(self, xp: Namespace, x: Array) -> Array:
        self.source = x.shape
        return xp.reshape(x, self.shape)

    def _behind(self, size: int) -> View:
        return Reshape((size, *self.shape))

    def __grad__(self, xp: Namespace, grad: Array) -> Grads:
        return (xp.reshape(grad, self.source),)


class ReshapeCopy(Reshape):
    """A reshape that no strides can express."""

    _is_view = False

    def cpu(self, x: np.ndarray) -> Array:
        return self.forward(numpy_xp, numpy_xp.contiguous(x))

    def _outline(self, x: np.ndarray) -> Array:
        return self.forward(numpy_xp, x)


class Permute(View):
    _is_direct = _rule_only_applies = _rule_goes_behind = True

    def __init__(self, axes: Shape) -> None:
        self.axes = axes

    def forward(self, xp: Namespace, x: Array) -> Array:
        return xp.permute_dims(x, self.axes)

    def _behind(self, size: int) -> View:
        return Permute((0, *[axis + 1 for axis in self.axes]))

    def __grad__(self, xp: Namespace, grad: Array) -> Grads:
        return (xp.permute_dims(grad, tuple(map(self.axes.index, range(len(self.axes))))),)


class Expand(View):
    _may_overlap = _rule_only_applies = True

    def __init__(self, shape: Shape) -> None:
        self.shape = shape

    def forward(self, xp: Namespace, x: Array) -> Array:
        return xp.broadcast_to(x, self.shape)

    def __batch__(self, xp: Namespace, batched: Flags, x: Array) -> Array:
        return xp.broadcast_to(with_rank(xp, x, len(self.shape)), (x.shape[0], *self.shape))

    def __grad__(self, xp: Namespace, grad: Array) -> Grads:
        return (grad,)  # the engine undoes broadcasting


class Slice(View):
    """Basic indexing. `key` holds None, integers in range, and slices with bounds in range."""

    _is_direct = _rule_goes_behind = True

    def __init__(self, key: tuple[Any, ...]) -> None:
        self.key = key

    def forward(self, xp: Namespace, x: Array) -> Array:
        self.source = x.shape
        return x[(*self.key, ...)] if self.key or xp is numpy_xp else x

    def _behind(self, size: int) -> View:
        return Slice((slice(None), *self.key))

    def __grad__(self, xp: Namespace, grad: Array) -> Grads:
        return (xp.apply(Put([Slice(self.key)]), xp.zeros(self.source, grad.dtype), grad),)

    def __grad_cpu__(self, grad: np.ndarray) -> Grads:
        spread = np.zeros(self.source, grad.dtype)
        numpy_xp.assign(spread[(*self.key, ...)], grad)
        return (spread,)


def replay(xp: Namespace, x: Array, steps: Sequence[View]) -> Array:
    """Apply a run of view operations."""
    for step in steps:
        x = xp.apply(step, x)
    return x


def positions(shape: Shape, steps: Sequence[View]) -> np.ndarray:
    """Return, for each element of a view, its index in the flattened base."""
    return replay(numpy_xp, np.arange(math.prod(shape)).reshape(shape), steps)


class Put(Operation):
    """A copy of `base` in which `value`, broadcast, replaces the view that `steps` make."""

    saves, _linear = (), (0, 1)
    _complex = Complex.OWN

    def __init__(self, steps: Sequence[View]) -> None:
        self.steps = steps

    def __batch__(self, xp: Namespace, batched: Flags, base: Array, value: Array) -> Any:
        if any(type(step) is Expand for step in self.steps):
            return NotImplemented
        base = stacked(xp, batched, (base, value))[0]
        steps = [step._behind(base.shape[0]) for step in self.steps]
        if batched[1]:
            value = with_rank(xp, value, replay(xp, base, steps).ndim - 1)
        return xp.apply(Put(steps), base, value)

    def __jvp__(self, xp: Namespace, tangents: Grads, *arrays: Array) -> Any:
        return tangents[0] if any(step._stops for step in self.steps) else NotImplemented

    def _retyping(self) -> Any:
        return next((step for step in self.steps if step._retypes), None)

    def cpu(self, base: np.ndarray, value: np.ndarray) -> Array:
        if retype := self._retyping():
            return retype.put_through(self.steps, numpy_xp.contiguous(base), value)
        out = numpy_xp.contiguous(base)
        if all(step._is_direct for step in self.steps):
            numpy_xp.assign(replay(numpy_xp, out, self.steps), value)
        else:
            out.reshape(-1)[positions(base.shape, self.steps)] = value
        return out

    def _outline(self, base: np.ndarray, value: np.ndarray) -> Array:
        return base

    def gpu(self, base: Array, value: Array) -> Array:
        if retype := self._retyping():
            return retype.put_through(self.steps, base, value)
        target = replay(numpy_xp, np.empty(base.shape, np.uint8), self.steps)
        if not target.size:
            return base
        value = mx.broadcast_to(value, target.shape)
        if all(type(step) is Reshape for step in self.steps):
            return value.reshape(base.shape)
        if len(self.steps) == 1 and isinstance(step := self.steps[0], Slice):
            return _update_slice(base, step.key, value)
        where = to_device(positions(base.shape, self.steps).reshape(-1))
        return put_flat(base.reshape(-1), where, value.reshape(-1)).reshape(base.shape)

    def __grad__(self, xp: Namespace, grad: Array) -> Grads:
        need_base, need_value = self.needs_input_grad
        return (
            xp.apply(Put(self.steps), grad, xp.zeros((), grad.dtype)) if need_base else None,
            replay(xp, grad, self.steps) if need_value else None,
        )


def _update_slice(base: Array, key: tuple[Any, ...], value: Array) -> Array:
    """Assign through slices alone, which MLX does without a scatter."""
    slices = [slice(k, k + 1) if isinstance(k, int) else k for k in key if k is not None]
    if not slices:
        return value.reshape(base.shape)
    out = mx.array(base)
    out[tuple(slices)] = value.reshape(base[tuple(slices)].shape)
    return out

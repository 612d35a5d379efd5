"""Arrays that stand for more than their values: a batch of examples, or a value with a tangent.

Each call of `vmap` or `jvp` opens a `Level`. Wrappers nest with the newest level outermost.
"""

import functools
import itertools
import math
from collections.abc import Iterable
from typing import Any, Self

import numpy as np

from lucid._backend.kinds import KINDS, NUMPY, Kind
from lucid._backend.types import Array, Namespace
from lucid._native import extension

_numbers = itertools.count(1)
_new = object.__new__
_SEQUENCES = (tuple, list)
#: The subclasses of `Wrapped`. Looking a type up here is quicker than `isinstance`.
_WRAPPERS: set[type] = set()


class Unbatchable(RuntimeError):
    """Something was asked of a batch that only a single example could answer."""


class Level:
    """One call of `vmap`, over `size` examples, or of forward mode, for which `size` is None."""

    def __init__(self, size: int | None, randomness: str = "same", stops: bool = False) -> None:
        self.number, self.size, self.randomness = next(_numbers), size, randomness
        #: Whether `no_grad` stops tangents, as it does gradients.
        self.stops = stops
        #: Whether the call is still running, and the time at which it began.
        self.is_open, self.tick = True, 0
        #: The generators that have been drawn from inside it, each with its state before that.
        self.streams: dict[Any, Any] = {}


class Layered(tuple[int, ...]):
    """The shape of a wrapped array, through which its node knows its `levels`."""

    levels: frozenset[Level]


@functools.lru_cache(256)
def _layered(level: Level, whole: tuple[int, ...]) -> Layered:
    shape = Layered(whole if level.size is None else whole[1:])
    shape.levels = frozenset((level,))
    return shape


class Wrapped:
    """It reports the shape of one example, or of the value. It is never changed."""

    __slots__ = ("dtype", "level", "ndim", "parts", "shape")
    #: The subclass for each type of device, since a kind of array has one.
    on_device: dict[str, type[Self]]
    __array_ufunc__ = None

    def __new__(cls, level: Level, first: Array, *rest: Array) -> Self:
        self = _new(cls.on_device[KINDS[type(first)].device.type])
        shape = _layered(level, first.shape)
        self.parts = (first, *rest)
        for part in self.parts:
            if type(part) in _WRAPPERS and not part.shape.levels <= shape.levels:
                levels, shape = shape.levels | part.shape.levels, Layered(shape)
                shape.levels = levels
        self.level, self.shape, self.dtype, self.ndim = level, shape, first.dtype, len(shape)
        return self

    def __init_subclass__(cls) -> None:
        _WRAPPERS.add(cls)

    level: Level
    parts: tuple[Array, ...]
    shape: Layered
    dtype: Any
    ndim: int

    @property
    def itemsize(self) -> int:
        return self.parts[0].itemsize

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def nbytes(self) -> int:
        return self.size * self.itemsize

    def __array__(self, *args: Any, **kwargs: Any) -> Any:
        return np.asarray(values_of(self, "a conversion to NumPy"), *args, **kwargs)


class Batched(Wrapped):
    """`Batched(level, array)` has its examples along the first axis of `array`."""

    __slots__ = ()


class Dual(Wrapped):
    """`Dual(level, value, tangent)`, where a tangent of None stands for zeros."""

    __slots__ = ()


def levels_of(value: Any) -> frozenset[Level]:
    return value.shape.levels if type(value) in _WRAPPERS else frozenset()


def batch_levels(value: Any) -> list[Level]:
    """List the levels along which the values differ, the newest first. Tangents do not count."""
    found = []
    while isinstance(value, Wrapped):
        found += [value.level] * isinstance(value, Batched)
        value = value.parts[0]
    return found


def tangent_levels(value: Any) -> list[Level]:
    """List the levels at which the values have a tangent."""
    found = []
    while isinstance(value, Wrapped):
        found += [value.level] * (isinstance(value, Dual) and value.parts[1] is not None)
        value = value.parts[0]
    return found


def innermost(value: Any) -> Array:
    """Return the plain array of the values of all examples."""
    while isinstance(value, Wrapped):
        value = value.parts[0]
    return value


def values_of(value: Any, call: str) -> Array:
    """Return the plain array of the values, of which there must be just one example."""
    if batch_levels(value):
        raise Unbatchable(
            f"vmap: {call} needs the values of a single tensor, but gets a whole batch. Use tensor "
            "operations such as lucid.where instead, or do it outside vmap."
        )
    return innermost(value)


def outermost(values: Iterable[Any]) -> Wrapped | None:
    """Return one of the arrays that have the newest level, or None if all are plain."""
    top = None
    for value in values:
        if type(value) in _SEQUENCES:
            value = outermost(value)
        if type(value) in _WRAPPERS and (top is None or value.level.number > top.level.number):
            top = value
    return top


def kind_for(values: Iterable[Any]) -> Kind:
    """Return the kind that is in charge of an operation on these arrays."""
    for value in values:
        if type(value) is not np.ndarray and value is not None:
            top = outermost(values)
            return KINDS[type(top)] if top is not None else _plain_kind(values) or NUMPY
    return NUMPY


def _plain_kind(values: Iterable[Any]) -> Kind | None:
    for value in values:
        if kind := _plain_kind(value) if type(value) in _SEQUENCES else KINDS[type(value)]:
            return kind
    return None


def namespace_for(*values: Any) -> Namespace:
    return kind_for(values).xp


def taken_apart(level: Level, arrays: tuple[Any, ...]) -> tuple[tuple[bool, ...], Any, Kind]:
    """Tell which arrays are batches of a level, and return all without it, and then their kind."""
    flags = tuple([isinstance(x, Wrapped) and x.level is level for x in arrays])
    parts = tuple([x.parts[0] if flag else x for x, flag in zip(arrays, flags, strict=True)])
    return flags, parts, kind_for(parts)


def run(op: Any, *arrays: Any) -> Any:
    """Run an operation on arrays of any kinds."""
    if (top := outermost(arrays)) is None:
        return (op._kind or kind_for(arrays)).forward(op, arrays)
    kind: Any = KINDS[type(top)]
    return kind.forward_at(top, op, arrays)


def run_gradient_rule(op: Any, grad: Any, saved: tuple[Any, ...]) -> Any:
    """Run an operation's gradient rule on arrays of any kinds."""
    if (top := outermost((grad, *saved))) is None:
        return kind_for((grad, *saved)).rule(op, grad, saved)
    kind: Any = KINDS[type(top)]
    return kind.rule_at(top, op, grad, saved)


if extension is not None:  # the twins hand what is not their common case to the functions above
    _make, outermost, taken_apart, run, run_gradient_rule = extension.wrapped_twins(
        Wrapped, KINDS, NUMPY, kind_for, _layered, Wrapped.__new__, run, run_gradient_rule
    )
    Wrapped.__new__ = _make  # type: ignore[method-assign]

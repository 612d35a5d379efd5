"""Arrays that stand for more than their values: a batch of examples, or a value with a tangent.

Each call of `vmap` or `jvp` opens a `Level`. Wrappers nest with the newest level outermost.
"""

import itertools
import math
from collections.abc import Iterable
from typing import Any, Self

import numpy as np

from lucid._backend.kinds import KINDS, NUMPY, Kind
from lucid._backend.types import Array, Namespace

_numbers = itertools.count(1)
_SEQUENCES = (tuple, list)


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


class Wrapped:
    """It reports the shape of one example, or of the value. It is never changed."""

    __slots__ = ("dtype", "itemsize", "level", "ndim", "parts", "shape")
    #: The subclass for each type of device, since a kind of array has one.
    on_device: dict[str, type[Self]]
    __array_ufunc__ = None

    def __new__(cls, level: Level, *parts: Array) -> Self:
        first, levels = parts[0], frozenset((level,))
        self = object.__new__(cls.on_device[KINDS[type(first)].device.type])
        for part in parts:
            if isinstance(part, Wrapped):
                levels |= part.shape.levels
        self.shape = shape = Layered(first.shape[level.size is not None :])
        self.level, self.parts, shape.levels = level, parts, levels
        self.dtype, self.itemsize, self.ndim = first.dtype, first.itemsize, len(shape)
        return self

    level: Level
    parts: tuple[Array, ...]
    shape: Layered
    dtype: Any
    itemsize: int
    ndim: int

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
    return value.shape.levels if isinstance(value, Wrapped) else frozenset()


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


def has_tangent(value: Any) -> bool:
    return isinstance(value, Wrapped) and any(level.is_open for level in tangent_levels(value))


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
        if type(value) is np.ndarray or value is None:
            continue
        value = outermost(value) if type(value) in _SEQUENCES else value
        if isinstance(value, Wrapped) and (top is None or value.level.number > top.level.number):
            top = value
    return top


def kind_for(values: Iterable[Any]) -> Kind:
    """Return the kind that is in charge of an operation on these arrays."""
    top = outermost(values)
    return KINDS[type(top)] if top is not None else _plain_kind(values) or NUMPY


def _plain_kind(values: Iterable[Any]) -> Kind | None:
    for value in values:
        if kind := _plain_kind(value) if type(value) in _SEQUENCES else KINDS[type(value)]:
            return kind
    return None


def namespace_for(*values: Any) -> Namespace:
    return kind_for(values).xp


def run(op: Any, *arrays: Any) -> Any:
    """Run an operation on arrays of any kinds."""
    kind = kind_for(arrays)
    return (op._kind if op._kind and not kind.wraps else kind).forward(op, arrays)

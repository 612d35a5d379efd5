"""Checks on the dimensions and sizes that users pass."""

import operator
from collections.abc import Sequence
from typing import Any, TypeAlias

import numpy as np

from lucid._backend.types import Shape

Dims: TypeAlias = int | Sequence[int] | None


def integer(value: Any, name: str) -> int:
    try:
        return operator.index(value)
    except TypeError:
        raise TypeError(f"{name}: expected an integer, got {value!r}") from None


def axis_of(dim: Any, ndim: int, name: str, *, scalar_ok: bool = True) -> int:
    """Return `dim` counted from the front. A 0-d tensor accepts 0 and -1 if `scalar_ok`."""
    axis = dim if type(dim) is int else integer(dim, name)
    rank = ndim or int(scalar_ok)
    if not -rank <= axis < rank:
        raise IndexError(f"{name}: dimension {axis} is out of range for a {ndim}-d tensor")
    return axis % rank


def axes_of(dims: Dims, ndim: int, name: str) -> Shape:
    """Return the sorted axes that a reduction covers: all of them for None or an empty list."""
    if dims is None:
        return tuple(range(ndim))
    if type(dims) is int and -ndim <= dims < ndim:
        return (dims % ndim,)
    if not isinstance(dims, Sequence):
        dims = (dims,)
    axes = sorted([axis_of(dim, ndim, name) for dim in dims])
    if len(set(axes)) != len(axes):
        raise RuntimeError(f"{name}: dimensions {tuple(dims)} name one axis twice")
    return tuple(axes) if axes and ndim else tuple(range(ndim))


def integers(values: tuple[Any, ...], name: str) -> Shape:
    """Read integers given either one by one or as one sequence."""
    if len(values) == 1 and type(first := values[0]) is not int:
        values = first if isinstance(first, tuple | list) or np.ndim(first) == 1 else values
    try:
        return tuple(map(operator.index, values))
    except TypeError:
        raise TypeError(f"{name}: expected integers, got {values}") from None


def sizes(values: tuple[Any, ...], name: str) -> Shape:
    """Read the shape of a new tensor."""
    shape = integers(values, name)
    if shape and min(shape) < 0:
        raise RuntimeError(f"{name}: a size cannot be negative, got {shape}")
    return shape


def broadcast(name: str, *shapes: Shape) -> Shape:
    if len(set(shapes)) == 1:
        return tuple(shapes[0])
    try:
        return np.broadcast_shapes(*shapes)
    except ValueError:
        listed = " and ".join(str(tuple(shape)) for shape in shapes)
        raise RuntimeError(f"{name}: shapes {listed} do not broadcast together") from None


def fits(shape: Shape, target: Shape) -> bool:
    """Tell whether one shape broadcasts to another."""
    pairs = zip(reversed(shape), reversed(target), strict=False)
    return len(shape) <= len(target) and all(size in (1, wanted) for size, wanted in pairs)

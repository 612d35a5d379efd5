"""What a recording is made of: calls of kernels, and of Python."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from lucid._backend.twins.copy import address_of
from lucid._compile.memory import Ref, mapped
from lucid._graph import Operation


@dataclass(slots=True, eq=False)
class Step:
    #: A kernel's name, or a function that returns False if the call has gone another way.
    what: Any
    #: With a `Ref` for each array. A function gets the places of its results here too.
    args: tuple[Any, ...]
    reads: list[Ref]
    #: What it changes in place, and what it makes.
    writes: list[Ref]
    makes: list[Ref]
    #: Whether it can neither fail nor have any other effect.
    is_pure: bool
    #: For a step in Python, what `explain` calls it.
    label: str = ""
    #: Whether other values can make it fail, or go another way.
    may_miss: bool = False


@dataclass(slots=True, frozen=True)
class Hole:
    """Stands for one of a list of arrays."""

    number: int


def filled(template: Any, arrays: Any) -> Any:
    return mapped(lambda x: arrays[x.number] if type(x) is Hole else x, template)


def outline(value: Any, arrays: list[np.ndarray]) -> Any:
    """Move the arrays in a result to a list. Return the rest, in a form that can be compared."""
    if isinstance(value, np.ndarray | np.generic):
        arrays.append(array := np.asarray(value))
        return Hole, array.dtype, array.shape, array.strides if array.size else None
    if isinstance(value, tuple | list):
        return [outline(item, arrays) for item in value]
    if isinstance(value, dict):
        return {key: outline(item, arrays) for key, item in value.items()}
    return (type(value), outline(vars(value), arrays)) if isinstance(value, Operation) else value


def with_news(work: Callable[..., Any], op: Any, args: Any) -> tuple[Any, dict[str, Any]]:
    """Return `work(op, *args)`, and the attributes that it has given to an operation."""
    if not isinstance(op, Operation):
        return work(op, *args), {}
    before = dict(vars(op))
    out = work(op, *args)
    return out, {name: x for name, x in vars(op).items() if before.get(name, before) is not x}


@dataclass(slots=True)
class Callback:
    """Runs `work` on new arrays, and puts its results in their places, which follow those."""

    work: Callable[..., Any]
    #: The operation and the arguments, with a `Hole` for each of `count` arrays.
    template: Any
    count: int
    expected: Any
    #: For each result, whether it has memory of its own, and is no view of an input.
    fresh: list[bool]

    def __call__(self, *arrays: np.ndarray) -> bool:
        results: list[np.ndarray] = []
        if outline(with_news(self.work, *filled(self.template, arrays)), results) != self.expected:
            return False
        for result, place, is_fresh in zip(results, arrays[self.count :], self.fresh, strict=True):
            if is_fresh:
                place[...] = result
            elif result.size and address_of(result) != address_of(place):
                return False
        return True


@dataclass(slots=True)
class SameValues:
    """The guard on values that Python has read."""

    values: bytes

    def __call__(self, array: np.ndarray) -> bool:
        return array.tobytes() == self.values

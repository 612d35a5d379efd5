"""What a row of the op table is made of."""

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

import lucid


@dataclass(frozen=True)
class Input:
    """A tensor argument, drawn evenly from `[low, high)`. Real ones take the test's dtype."""

    kind: str
    shape: tuple
    low: float
    high: float
    change: Any = None

    def draw(self, rng):
        if self.kind == "real":
            values = np.asarray(rng.uniform(self.low, self.high, self.shape))
        else:
            values = np.asarray(rng.integers(self.low, self.high, self.shape)).astype(self.kind)
        return values if self.change is None else self.change(values)


def real(*shape, low=-2.0, high=2.0, change=None):
    return Input("real", shape, low, high, change)


def whole(*shape, low=-9, high=10, change=None):
    return Input("int64", shape, low, high, change)


def index(size, *shape):
    return whole(*shape, low=0, high=size)


def mask(*shape):
    return Input("bool", shape, 0, 2)


@dataclass
class Row:
    """`lucid.name(*args, **kwargs)`, or that method, against `reference` of the inputs' values."""

    name: str
    reference: Any
    args: tuple
    kwargs: dict
    flags: frozenset = field(default_factory=frozenset)

    def marked(self, *flags):
        """Flags: "complex" also runs complex inputs, "wide" no 16-bit ones, "flat" no gradients."""
        return replace(self, flags=self.flags | {*flags})

    @property
    def inputs(self):
        found = []
        _filled((self.args, self.kwargs), found.append)
        return found

    @property
    def function(self):
        owner, _, name = self.name.rpartition(".")
        if owner == "special":
            return getattr(lucid.special, name)
        if not owner and hasattr(lucid, name):
            return getattr(lucid, name)
        member = getattr(lucid.Tensor, name)
        return member.fget if isinstance(member, property) else member

    def call(self, *tensors, function=None):
        """Return the results, as a tuple."""
        waiting = iter(tensors)
        args, kwargs = _filled((self.args, self.kwargs), lambda _: next(waiting))
        return as_tuple((function or self.function)(*args, **kwargs))

    def __str__(self):
        return f"{self.name}{''.join(str(list(x.shape)) for x in self.inputs)}".replace(" ", "")


def row(name, reference, /, *args, **kwargs):
    return Row(name, reference, args, kwargs)


def marked(flags, *rows):
    return [one.marked(*flags.split()) for one in rows]


def as_tuple(results):
    return tuple(results) if isinstance(results, tuple | list) else (results,)


def _filled(value, fill):
    if isinstance(value, dict):
        return {key: _filled(item, fill) for key, item in value.items()}
    if isinstance(value, tuple | list):
        return type(value)(_filled(item, fill) for item in value)
    return fill(value) if isinstance(value, Input) else value

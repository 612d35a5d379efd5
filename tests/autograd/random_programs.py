"""Random programs of arithmetic, broadcasting, views and writes.

A program is a list of steps over a list of values. The same steps run on tensors and on NumPy
arrays, whose views and writes behave as Lucid's should, so NumPy gives the expected values.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

import lucid

SHAPES = [(2, 3), (3,), (2, 1), ()]


class Step(NamedTuple):
    function: Callable
    #: Which values are its arguments.
    places: list[int]
    computes: bool = False


def _library(x):
    return lucid if isinstance(x, lucid.Tensor) else np


def _copy(x):
    return x.clone() if isinstance(x, lucid.Tensor) else x.copy()


def _permuted(x, axes):
    return x.permute(axes) if isinstance(x, lucid.Tensor) else x.transpose(axes)


def _expanded(x, shape):
    return x.expand(shape) if isinstance(x, lucid.Tensor) else np.broadcast_to(x, shape)


def _fresh(value):
    """NumPy gives scalars for 0-d results and keeps odd layouts; Lucid acts as if in C order."""
    return value if isinstance(value, lucid.Tensor) else np.array(value, order="C")


UNARY = [
    lambda x: _library(x).sin(x),
    lambda x: _library(x).tanh(x),
    lambda x: _library(x).log(_library(x).exp(_library(x).sin(x))),
    lambda x: _library(x).exp(_library(x).log(x * x + 1)) / 3,
    lambda x: -(-x),  # noqa: B002
    lambda x: 1 - (x * 0.5 + 2) / 4,
    lambda x: x**2 / 2,
    lambda x: x.sum() / 4,
    _copy,
]
BINARY = [lambda a, b: a + b, lambda a, b: a - b, lambda a, b: a * b, lambda a, b: a / (b * b + 1)]


def _assign(a, b):
    a[...] = b


def _add(a, b):
    a += b


def _multiply(a, b):
    a *= b


def _broadcasts(*shapes):
    try:
        return np.broadcast_shapes(*shapes)
    except ValueError:
        return None


def _random_slice(rng, size):
    if rng.random() < 0.25:
        return int(rng.integers(-size, size))
    start = int(rng.integers(size))
    return slice(start, None, int(rng.choice([1, 1, 2, -1])))


def _view_step(rng, x):
    kind = rng.integers(5)
    if kind == 0:
        axes = tuple(map(int, rng.permutation(x.ndim)))
        return lambda x: _permuted(x, axes)
    if kind == 1:
        shape = [(-1,), (1, -1), x.shape[::-1]][rng.integers(3)]
        return lambda x: x.reshape(shape)
    if kind == 2 and x.ndim < 3:
        shape = (2, *x.shape)
        return lambda x: _expanded(x, shape)
    key = (*(_random_slice(rng, size) for size in x.shape[: rng.integers(x.ndim + 1)]), ...)
    return lambda x: x[key]


def _random_step(rng, values):
    """Return a `Step`, or None if this try does not fit."""
    i = len(values) - 1 if rng.random() < 0.5 else int(rng.integers(len(values)))
    j = int(rng.integers(len(values)))
    a, b, kind = values[i], values[j], rng.random()
    if kind < 0.15:
        unary = UNARY[rng.integers(len(UNARY))]
        return Step(lambda x: _fresh(unary(x)), [i], computes=True)
    if kind < 0.35:
        binary = BINARY[rng.integers(len(BINARY))]
        fits = _broadcasts(a.shape, b.shape) is not None
        return Step(lambda a, b: _fresh(binary(a, b)), [i, j], computes=True) if fits else None
    if kind < 0.4 and a.ndim:
        rows = rng.integers(len(a), size=3).tolist()
        return Step(lambda x: _fresh(x[rows]), [i])
    if kind < 0.7:
        return Step(_view_step(rng, a), [i])
    if not a.flags.writeable or _broadcasts(a.shape, b.shape) != a.shape:
        return None
    if kind < 0.75 and a.ndim:
        mask = rng.random(a.shape) < 0.5
        return Step(lambda x: x.__setitem__(mask, 0.5), [i])
    return Step([_assign, _add, _multiply][rng.integers(3)], [i, j])


def _apply(values, step, careful=False):
    args = [values[place] for place in step.places]
    if careful and step.computes:
        values.append(_copy(step.function(*map(_copy, args))))
    elif careful and step.function is _multiply:
        _multiply(args[0], _copy(args[1]))
    elif (result := step.function(*args)) is not None:
        values.append(result)


def random_program(rng, length=14):
    """Return a scalar function of arrays or tensors of `SHAPES`.

    With `careful=True` it copies whatever backward may need, so that no write can spoil it.
    """
    values, steps = [np.ones(shape) for shape in SHAPES], []
    while len(steps) < length:
        if step := _random_step(rng, values):
            _apply(values, step)
            steps.append(step)
    used = [*np.flatnonzero(rng.random(len(values)) < 0.4), len(values) - 1]
    weights = {place: rng.uniform(-1, 1, values[place].shape) for place in used}

    def program(*inputs, careful=False):
        values = [_copy(x) for x in inputs]
        for step in steps:
            _apply(values, step, careful)
        total = sum(x.sum() ** 2 for x in inputs) / 8
        for place, weight in weights.items():
            x = values[place]
            weight = x.new_tensor(weight) if isinstance(x, lucid.Tensor) else weight
            total = total + (_library(x).sin(x) * weight).sum()
        return total

    return program

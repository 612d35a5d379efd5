"""Elementwise functions that take several steps over an array namespace, and one pass in C++.

Each takes its arrays, which share a dtype and broadcast, and then its numbers.
"""

import math
from collections.abc import Callable

import numpy as np

from lucid._backend import numpy_xp
from lucid._backend.twins.dispatch import accelerated
from lucid._backend.types import Array, Namespace


def _truncated(xp: Namespace, x: Array) -> Array:
    return xp.where(x < 0, -xp.floor(-x), xp.floor(x))


def frac(xp: Namespace, x: Array) -> Array:
    return x - _truncated(xp, x)


def round_after_point(xp: Namespace, x: Array, scale: float) -> Array:
    rounded = (x * scale).round() / scale
    return xp.where(xp.isfinite(rounded), rounded, x)


def round_before_point(xp: Namespace, x: Array, scale: float) -> Array:
    rounded = (x / scale).round() * scale
    return xp.where(xp.isfinite(rounded), rounded, x)


def angle(xp: Namespace, x: Array) -> Array:
    return xp.where(xp.isnan(x), x, xp.astype(x < 0, x.dtype) * math.pi)


def nan_to_num(xp: Namespace, x: Array, nan: float, posinf: float, neginf: float) -> Array:
    bounded = xp.where(x == math.inf, posinf, xp.where(x == -math.inf, neginf, x))
    return xp.where(xp.isnan(x), nan, bounded)


def sinc(xp: Namespace, x: Array, rate: float) -> Array:
    turn = x * rate
    return xp.where(xp.real(xp.abs(turn)) < 1e-9, 1, xp.sin(turn) / turn)


def logit(xp: Namespace, x: Array) -> Array:
    return xp.log(x / (1 - x))


def entr(xp: Namespace, x: Array) -> Array:
    return xp.where(x < 0, -math.inf, xp.where(x == 0, 0, -x * xp.log(x)))


def xlogy(xp: Namespace, x: Array, y: Array) -> Array:
    return xp.where((x == 0) & (y == y), 0, x * xp.log(y))


def xlog1py(xp: Namespace, x: Array, y: Array) -> Array:
    return xp.where((x == 0) & (y == y), 0, x * xp.log1p(y))


def ldexp(xp: Namespace, x: Array, power: Array) -> Array:
    """`2**power` alone may be out of range, but three factors take any `x` to 0 or infinity."""
    reach = 1022.0 if x.itemsize == 8 else 126.0
    last = xp.where(xp.isfinite(power), xp.clip(power, -reach, reach), 0)
    second = xp.where(xp.isfinite(power), xp.clip(power - last, -reach, reach), power)
    first = xp.where(xp.isfinite(power), xp.clip(power - last - second, -reach, reach), 0)
    return x * 2.0**first * 2.0**second * 2.0**last


def mantissa(xp: Namespace, x: np.ndarray) -> np.ndarray:
    return np.frexp(x)[0]


def exponent(xp: Namespace, x: np.ndarray) -> np.ndarray:
    return np.where(np.isfinite(x), np.frexp(x)[1], 0).astype(x.dtype)


def copysign(xp: Namespace, x: np.ndarray, signs: np.ndarray) -> np.ndarray:
    return np.copysign(x, signs)


def fmax(xp: Namespace, a: Array, b: Array) -> Array:
    return xp.where((a >= b) | (b != b), a, b)


def fmin(xp: Namespace, a: Array, b: Array) -> Array:
    return xp.where((a <= b) | (b != b), a, b)


def heaviside(xp: Namespace, x: Array, at_zero: Array) -> Array:
    return xp.where(x == 0, at_zero, xp.astype(x > 0, x.dtype))


_ALL: list[Callable[..., Array]] = [
    angle, copysign, entr, exponent, fmax, fmin, frac, heaviside, ldexp, logit, mantissa,
    nan_to_num, round_after_point, round_before_point, sinc, xlog1py, xlogy,
]  # fmt: skip
FORMULAS = {formula.__name__: formula for formula in _ALL}


@accelerated
def apply_formula(
    name: str, arrays: tuple[np.ndarray, ...], numbers: tuple[float, ...]
) -> np.ndarray:
    return np.asarray(FORMULAS[name](numpy_xp, *arrays, *numbers))

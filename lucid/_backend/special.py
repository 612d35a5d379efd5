"""Special functions of real float64 NumPy arrays, so that the common ones need no SciPy.

Call them with NumPy's floating-point warnings off: both sides of each `where` are computed.
"""

import math
from collections.abc import Callable

import numpy as np

_ROOT_PI, _ROOT_TWO = math.sqrt(math.pi), math.sqrt(2)
#: The Bernoulli numbers B2, B4, ..., B16.
_BERNOULLI = (1 / 6, -1 / 30, 1 / 42, -1 / 30, 5 / 66, -691 / 2730, 7 / 6, -3617 / 510)
#: How far the gamma family moves its argument up before an asymptotic series takes over.
_SHIFT = 12
#: Where the asymptotic series of `erfcx` and of the Bessel functions become exact.
_FAR = 25.0


def _each(function: Callable[[float], float], x: np.ndarray) -> np.ndarray:
    return np.fromiter(map(function, x.ravel().tolist()), np.float64, x.size).reshape(x.shape)


def _is_pole(x: np.ndarray) -> np.ndarray:
    return (x <= 0) & (x == np.floor(x))


def erfc(x: np.ndarray) -> np.ndarray:
    return _each(math.erfc, x)


def erfcx(x: np.ndarray) -> np.ndarray:
    series, step = np.ones_like(x), -0.5 / (x * x)
    for odd in range(15, 0, -2):
        series = 1 + odd * step * series
    return np.where(x > _FAR, series / (x * _ROOT_PI), np.exp(x * x) * erfc(x))


def log_ndtr(x: np.ndarray) -> np.ndarray:
    t = np.abs(x) / _ROOT_TWO
    half = erfcx(t) / 2
    return np.where(x < 0, np.log(half) - t * t, np.log1p(-half * np.exp(-t * t)))


def _erf_root(value: np.ndarray, rest: np.ndarray) -> np.ndarray:
    """Solve `erf(x) = value >= 0`. Near 1, the digits are in `rest`, which is `1 - value`."""
    central = value < 0.5
    reach = -np.log(rest * (1 + value))
    x = np.where(central, value * _ROOT_PI / 2, np.sqrt(reach - np.log(reach + 1) / 3))
    tail, middle = ~central, value[central]
    near, far, goal = x[central], x[tail], np.log(rest[tail])
    for _ in range(3):  # Halley's method: on erf in the middle, and on log(erfc) in the tail
        step = (_each(math.erf, near) - middle) * np.exp(near * near) * (_ROOT_PI / 2)
        near = near - step / (1 + near * step)
        scaled = erfcx(far)
        slope = -2 / (_ROOT_PI * scaled)
        step = (np.log(scaled) - far * far - goal) / slope
        far = far - step / (1 + step * (far + slope / 2))
    x[central], x[tail] = near, far
    return np.where(rest == 0, np.inf, x)


def erfinv(y: np.ndarray) -> np.ndarray:
    return np.copysign(_erf_root(np.abs(y), 1 - np.abs(y)), y)


def ndtri(p: np.ndarray) -> np.ndarray:
    root = _erf_root(np.abs(2 * p - 1), 2 * np.minimum(p, 1 - p))
    return np.copysign(root * _ROOT_TWO, p - 0.5)


def lgamma(x: np.ndarray) -> np.ndarray:
    infinite = _is_pole(x) | (x > 2.5e305)  # where `math` would raise
    return np.where(infinite, np.inf, _each(math.lgamma, np.where(infinite, 1, x)))


def digamma(x: np.ndarray) -> np.ndarray:
    positive = np.where(x < 0, 1 - x, x)
    far = positive + _SHIFT
    series, step = np.zeros_like(x), 1 / (far * far)
    for j in reversed(range(len(_BERNOULLI))):
        series = (series + _BERNOULLI[j] / (2 * j + 2)) * step
    value = np.log(far) - 0.5 / far - series
    for k in reversed(range(_SHIFT)):
        value -= 1 / (positive + k)
    reflected = np.where(_is_pole(x), np.nan, value - np.pi / np.tan(np.pi * (x - np.round(x))))
    return np.where(x == 0, -1 / x, np.where(x < 0, reflected, value))


def _zeta_of_positive(s: np.ndarray, q: np.ndarray) -> np.ndarray:
    """Add the first terms one by one, and the rest by the Euler-Maclaurin formula."""
    far = q + _SHIFT
    total = far ** (1 - s) / (s - 1) + far**-s / 2
    term = s * far ** (-s - 1) / 2
    for j, bernoulli in enumerate(_BERNOULLI, 1):
        total += bernoulli * term
        term = term * (s + 2 * j - 1) * (s + 2 * j) / ((2 * j + 1) * (2 * j + 2) * far * far)
    for k in reversed(range(_SHIFT)):
        total += (q + k) ** -s
    return total


def zeta(s: np.ndarray, q: np.ndarray) -> np.ndarray:
    """Hurwitz's zeta function: the sum of `(q + k)**-s` over k from 0."""
    negative, fraction = q < 0, q - np.floor(q)
    value = _zeta_of_positive(s, np.where(negative, fraction, q))
    if negative.any():  # the terms below zero are the difference of two such sums
        below = _zeta_of_positive(s, 1 - fraction) - _zeta_of_positive(s, 1 - q)
        value = np.where(negative, value + (-1.0) ** s * below, value)
    return np.where(s < 1, np.nan, np.where((s == 1) | _is_pole(q), np.inf, value))


def polygamma(order: int, x: np.ndarray) -> np.ndarray:
    if not order:
        return digamma(x)
    factorial = np.arange(1.0, min(order, 171) + 1).prod()  # from 171 on, it is infinite
    return (-1) ** (order + 1) * factorial * zeta(np.asarray(order + 1.0), x)


def scaled_bessel_i(order: int, x: np.ndarray) -> np.ndarray:
    """The modified Bessel function of the first kind, of a small order, over `exp(abs(x))`."""
    size, order = np.abs(x), abs(order)
    is_far = size > _FAR
    near, far = size[~is_far], size[is_far]
    power_series, asymptotic, step = np.ones_like(near), np.ones_like(far), near * near / 4
    for k in range(45, 0, -1):
        power_series = 1 + power_series * step / (k * (k + order))
    for k in range(20, 0, -1):
        asymptotic = 1 + asymptotic * (((2 * k - 1) ** 2 - 4 * order**2) / (8 * k)) / far
    size[~is_far] = power_series * (near / 2) ** order / math.factorial(order) * np.exp(-near)
    size[is_far] = asymptotic / np.sqrt(2 * np.pi * far)
    return np.copysign(size, x) if order % 2 else size

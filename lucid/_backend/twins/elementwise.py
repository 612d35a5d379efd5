"""Arithmetic and elementary functions. Results keep the memory layout of their inputs."""

import math
from typing import Any

import numpy as np

from lucid._backend.twins.dispatch import accelerated

Operand = np.ndarray | float


@accelerated
def elementwise_add(a: Operand, b: Operand) -> np.ndarray:
    return np.add(a, b)


@accelerated
def elementwise_subtract(a: Operand, b: Operand) -> np.ndarray:
    return np.subtract(a, b)


@accelerated
def elementwise_multiply(a: Operand, b: Operand) -> np.ndarray:
    return np.multiply(a, b)


@accelerated
def elementwise_divide(a: Operand, b: Operand) -> np.ndarray:
    return np.divide(a, b)


@accelerated
def elementwise_maximum(a: Operand, b: Operand) -> np.ndarray:
    return np.maximum(a, b)


@accelerated
def elementwise_minimum(a: Operand, b: Operand) -> np.ndarray:
    return np.minimum(a, b)


@accelerated
def elementwise_negative(x: np.ndarray) -> np.ndarray:
    return np.negative(x)


@accelerated
def elementwise_abs(x: np.ndarray) -> np.ndarray:
    return np.abs(x)


@accelerated
def elementwise_sqrt(x: np.ndarray) -> np.ndarray:
    return np.sqrt(x)


@accelerated
def elementwise_rsqrt(x: np.ndarray) -> np.ndarray:
    return 1 / np.sqrt(x)


@accelerated
def elementwise_exp(x: np.ndarray) -> np.ndarray:
    return np.exp(x)


@accelerated
def elementwise_expm1(x: np.ndarray) -> np.ndarray:
    return np.expm1(x)


@accelerated
def elementwise_log(x: np.ndarray) -> np.ndarray:
    return np.log(x)


@accelerated
def elementwise_log1p(x: np.ndarray) -> np.ndarray:
    return np.log1p(x)


@accelerated
def elementwise_sin(x: np.ndarray) -> np.ndarray:
    return np.sin(x)


@accelerated
def elementwise_cos(x: np.ndarray) -> np.ndarray:
    return np.cos(x)


@accelerated
def elementwise_tanh(x: np.ndarray) -> np.ndarray:
    return np.tanh(x)


@accelerated
def elementwise_sigmoid(x: np.ndarray) -> np.ndarray:
    return 1 / (1 + np.exp(-x))


@accelerated
def elementwise_erf(x: np.ndarray) -> np.ndarray:
    return np.fromiter(map(math.erf, x.ravel().tolist()), x.dtype, x.size).reshape(x.shape)


@accelerated
def elementary(name: str, x: np.ndarray) -> np.ndarray:
    """Apply NumPy's function of this name, such as "log2", "tan" or "arcsinh"."""
    return getattr(np, name)(x)


@accelerated
def elementary_pair(name: str, a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """Apply NumPy's "arctan2", "hypot", "nextafter", "power", or a "logaddexp"."""
    return getattr(np, name)(a, b)


@accelerated
def integer_pair(name: str, a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """Apply "gcd", "lcm", "truncated_divide", or one of NumPy's shifts and divisions."""
    if name == "truncated_divide":
        return (a - np.fmod(a, b)) // b
    return np.abs(np.lcm(a, b)) if name == "lcm" else getattr(np, name)(a, b)


@accelerated
def predicate(name: str, a: np.ndarray, b: Operand) -> np.ndarray:
    """Apply one of NumPy's six comparisons, or its "logical_and", "logical_or" or "logical_xor"."""
    return getattr(np, name)(a, b)


@accelerated
def elementwise_round(x: np.ndarray) -> np.ndarray:
    return np.round(x)


@accelerated
def elementwise_floor(x: np.ndarray) -> np.ndarray:
    return np.floor(x)


@accelerated
def elementwise_ceil(x: np.ndarray) -> np.ndarray:
    return np.ceil(x)


@accelerated
def elementwise_trunc(x: np.ndarray) -> np.ndarray:
    return np.trunc(x)


@accelerated
def elementwise_sign(x: np.ndarray) -> np.ndarray:
    return np.sign(x)


@accelerated
def sign_or_zero(x: np.ndarray) -> np.ndarray:
    """Return the sign of each element, with 0 for NaN."""
    return (x > 0).astype(x.dtype) - (x < 0).astype(x.dtype)


@accelerated
def elementwise_clip(x: np.ndarray, low: Operand, high: Operand) -> np.ndarray:
    return np.minimum(np.maximum(x, low), high)


@accelerated
def elementwise_where(mask: np.ndarray, a: Operand, b: Operand) -> np.ndarray:
    return np.where(mask, a, b)


@accelerated
def tanh_slope(scale: np.ndarray, y: np.ndarray) -> np.ndarray:
    """Return `scale` times the derivative of tanh, given its value `y`."""
    return scale * (1 - y * y)


@accelerated
def scaled_product(a: np.ndarray, b: np.ndarray, c: np.ndarray, factor: float) -> np.ndarray:
    """Return the product of all four."""
    return a * b * (c * factor)


@accelerated
def combine_into(function: str, x: np.ndarray, other: np.ndarray, scale: float) -> None:
    """Do `x = function(x, scale * other)` in place, for one of NumPy's binary ufuncs.

    `other` is `x` itself, or shares no memory with it.
    """
    flags: Any = ["external_loop", "buffered", "zerosize_ok"]
    with np.nditer([x, other], flags, [["readwrite"], ["readonly"]], buffersize=1 << 16) as blocks:
        for a, b in blocks:
            getattr(np, function)(a, b if scale == 1 else scale * b, out=a)


@accelerated
def add_into(total: np.ndarray, x: np.ndarray) -> None:
    """Add `x` to `total` in place."""
    np.add(total, x, out=total)

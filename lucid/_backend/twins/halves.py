"""Kernels that take and give the uint16 bits of 16-bit floats, and work in float32.

`bfloat` tells bfloat16 from float16. Each rounds once, at its end.
"""

from typing import Any

import numpy as np

from lucid._backend.twins.activation import activate, activate_backward
from lucid._backend.twins.attention import attention
from lucid._backend.twins.cast import narrow_to_bits, widen_bits
from lucid._backend.twins.dispatch import accelerated
from lucid._backend.twins.matmul import linear
from lucid._backend.twins.normalization import layer_norm
from lucid._backend.twins.rotary import rotate

_SIGNS = {"+": np.add, "-": np.subtract, "*": np.multiply, "/": np.divide}


def _widened(bfloat: bool, *arrays: np.ndarray | None) -> list[Any]:
    return [x if x is None else widen_bits(x, bfloat) for x in arrays]


@accelerated
def linear_halves(
    x: np.ndarray, weight: np.ndarray, bias: np.ndarray | None, bfloat: bool
) -> np.ndarray:
    """Return `x @ weight.T + bias`, for shapes (..., in), (out, in) and (out,)."""
    return narrow_to_bits(linear(*_widened(bfloat, x, weight, bias)), bfloat)


@accelerated
def combine_halves(sign: str, a: np.ndarray, b: np.ndarray | float, bfloat: bool) -> np.ndarray:
    """Add, subtract, multiply or divide. `b` may instead be a number, or float32."""
    is_bits = isinstance(b, np.ndarray) and b.dtype == np.uint16
    other = widen_bits(np.asarray(b), bfloat) if is_bits else np.asarray(b, np.float32)
    return narrow_to_bits(np.asarray(_SIGNS[sign](widen_bits(a, bfloat), other)), bfloat)


@accelerated
def activate_halves(
    name: str, x: np.ndarray, options: tuple[float, ...], bfloat: bool
) -> np.ndarray:
    return narrow_to_bits(activate(name, widen_bits(x, bfloat), options), bfloat)


@accelerated
def activate_halves_backward(
    name: str, grad: np.ndarray, x: np.ndarray, options: tuple[float, ...], bfloat: bool
) -> np.ndarray:
    slope = activate_backward(name, widen_bits(grad, bfloat), widen_bits(x, bfloat), options)
    return narrow_to_bits(slope, bfloat)


@accelerated
def layer_norm_halves(
    x: np.ndarray,
    width: int,
    weight: np.ndarray | None,
    bias: np.ndarray | None,
    eps: float,
    center: bool,
    bfloat: bool,
) -> tuple[np.ndarray, np.ndarray]:
    """As `layer_norm`, on the runs of `width` elements in an array of any shape."""
    rows, w, b = _widened(bfloat, x.reshape(-1, width), weight, bias)
    out, statistics = layer_norm(rows, w, b, eps, center)
    return narrow_to_bits(out, bfloat).reshape(x.shape), statistics


@accelerated
def attend_once_halves(
    query: np.ndarray, key: np.ndarray, value: np.ndarray, scale: float, bfloat: bool
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """As `attention`, for one query a head and no mask."""
    q, k, v = _widened(bfloat, query, key, value)
    out, shift, norm = attention(q, k, v, None, scale, False, 0.0, 0)
    return narrow_to_bits(out, bfloat), shift, norm


@accelerated
def rotate_halves(x: np.ndarray, cos: np.ndarray, sin: np.ndarray, bfloat: bool) -> np.ndarray:
    return narrow_to_bits(rotate(*_widened(bfloat, x, cos, sin)), bfloat)

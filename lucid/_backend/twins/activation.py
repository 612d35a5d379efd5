"""The activations, each as a value and a gradient formula over any array namespace.

The same formulas are the NumPy twins of the C++ kernels, the source of the compiled MLX kernels,
and the rules for derivatives of higher order.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from lucid._backend import numpy_xp
from lucid._backend.twins.cast import narrow_to_bits, widen_bits
from lucid._backend.twins.dispatch import accelerated
from lucid._backend.types import Array, Namespace

__all__ = [
    "FORMULAS",
    "Formula",
    "activate",
    "activate_backward",
    "activate_halves",
    "activate_halves_backward",
]

# Every exponential gate is exactly 0 or 1 this far out, even in float64. Clipping to it keeps an
# infinite input from meeting a zero and giving NaN.
FAR = 1e3
# The same for the gate of `dish`, which closes slowly. Its square still fits in float32.
VERY_FAR = 1e18

SQRT_HALF = math.sqrt(0.5)
SQRT_2_OVER_PI = math.sqrt(2 / math.pi)
GELU_CUBIC = 0.044715


class Formula(NamedTuple):
    """`value(xp, x, *options)` and `gradient(xp, grad, x, *options)`."""

    value: Callable[..., Array]
    gradient: Callable[..., Array]


def relu(xp: Namespace, x: Array) -> Array:
    return xp.maximum(x, 0)


def relu_gradient(xp: Namespace, grad: Array, x: Array) -> Array:
    return xp.where(x <= 0, 0, grad)


def leaky_relu(xp: Namespace, x: Array, slope: float) -> Array:
    return xp.where(x > 0, x, x * slope)


def leaky_relu_gradient(xp: Namespace, grad: Array, x: Array, slope: float) -> Array:
    return xp.where(x > 0, grad, grad * slope)


def elu(xp: Namespace, x: Array, depth: float, gain: float, rate: float) -> Array:
    return xp.where(x > 0, gain * x, depth * xp.expm1(rate * x))


def elu_gradient(
    xp: Namespace, grad: Array, x: Array, depth: float, gain: float, rate: float
) -> Array:
    positive = x > 0
    return grad * xp.where(positive, gain, depth * rate * xp.exp(rate * xp.where(positive, 0, x)))


def softplus(xp: Namespace, x: Array, beta: float, threshold: float) -> Array:
    z = x * beta
    return xp.where(z > threshold, x, (xp.maximum(z, 0) + xp.log1p(xp.exp(-xp.abs(z)))) / beta)


def softplus_gradient(xp: Namespace, grad: Array, x: Array, beta: float, threshold: float) -> Array:
    z = x * beta
    return xp.where(z > threshold, grad, grad * xp.sigmoid(z))


def gelu(xp: Namespace, x: Array) -> Array:
    x = xp.maximum(x, -FAR)
    return x * (0.5 + 0.5 * xp.erf(x * SQRT_HALF))


def gelu_gradient(xp: Namespace, grad: Array, x: Array) -> Array:
    x = xp.clip(x, -FAR, FAR)
    density = 0.5 * SQRT_2_OVER_PI * xp.exp(-0.5 * x * x)
    return grad * (0.5 + 0.5 * xp.erf(x * SQRT_HALF) + x * density)


def gelu_tanh(xp: Namespace, x: Array) -> Array:
    x = xp.maximum(x, -FAR)
    return x * xp.sigmoid(2 * SQRT_2_OVER_PI * x * (1 + GELU_CUBIC * x * x))


def gelu_tanh_gradient(xp: Namespace, grad: Array, x: Array) -> Array:
    x = xp.clip(x, -FAR, FAR)
    scaled, cubic = 2 * SQRT_2_OVER_PI * x, GELU_CUBIC * x * x
    gate = xp.sigmoid(scaled * (1 + cubic))
    return grad * gate * (1 + (1 - gate) * scaled * (1 + 3 * cubic))


def silu(xp: Namespace, x: Array) -> Array:
    return xp.maximum(x, -FAR) * xp.sigmoid(x)


def silu_gradient(xp: Namespace, grad: Array, x: Array) -> Array:
    gate = xp.sigmoid(x)
    return grad * gate * (1 + xp.clip(x, -FAR, FAR) * (1 - gate))


def _mish_terms(xp: Namespace, x: Array) -> tuple[Array, Array]:
    """Return e = exp(x) and n = e(e + 2), for which tanh(softplus(x)) = n / (n + 2)."""
    e = xp.exp(xp.minimum(x, 30.0))
    return e, e * (e + 2)


def mish(xp: Namespace, x: Array) -> Array:
    _, n = _mish_terms(xp, x)
    return xp.maximum(x, -FAR) * (n / (n + 2))


def mish_gradient(xp: Namespace, grad: Array, x: Array) -> Array:
    e, n = _mish_terms(xp, x)
    r = 1 / (n + 2)
    return grad * (n * r + 4 * xp.clip(x, -FAR, FAR) * (e * r) * ((e + 1) * r))


def _dish_terms(xp: Namespace, x: Array) -> tuple[Array, Array]:
    """Return the gate (1 + x/r) / 2, without its cancellation below zero, and r = √(1 + x²)."""
    negative = x < 0
    r = xp.sqrt(1 + x * x)
    tail = 0.5 / (r * (r + xp.where(negative, -x, x)))
    return xp.where(negative, tail, 1 - tail), r


def dish(xp: Namespace, x: Array) -> Array:
    x = xp.maximum(x, -VERY_FAR)
    return x * _dish_terms(xp, x)[0]


def dish_gradient(xp: Namespace, grad: Array, x: Array) -> Array:
    x = xp.clip(x, -VERY_FAR, VERY_FAR)
    gate, r = _dish_terms(xp, x)
    return grad * (gate + 0.5 * (x / r) / (r * r))


def clipped_linear(
    xp: Namespace, x: Array, slope: float, offset: float, low: float, high: float
) -> Array:
    return xp.clip(x * slope + offset, low, high)


def clipped_linear_gradient(
    xp: Namespace, grad: Array, x: Array, slope: float, offset: float, low: float, high: float
) -> Array:
    line = x * slope + offset
    return xp.where((line <= low) | (line >= high), 0, grad * slope)


def ramp(xp: Namespace, x: Array, edge: float) -> Array:
    """A straight rise from 0 at `-edge` to 1 at `edge`."""
    return (xp.clip(x, -edge, edge) + edge) / (2 * edge)


def ramp_gradient(xp: Namespace, grad: Array, x: Array, edge: float) -> Array:
    return xp.where(xp.abs(x) >= edge, 0, grad / (2 * edge))


def ramp_swish(xp: Namespace, x: Array, edge: float) -> Array:
    return xp.maximum(x, -edge) * ramp(xp, x, edge)


def ramp_swish_gradient(xp: Namespace, grad: Array, x: Array, edge: float) -> Array:
    rising = grad * (xp.clip(x, -edge, edge) / edge + 0.5)
    return xp.where(x <= -edge, 0, xp.where(x >= edge, grad, rising))


def threshold(xp: Namespace, x: Array, edge: float, fill: float) -> Array:
    return xp.where(x <= edge, fill, x)


def threshold_gradient(xp: Namespace, grad: Array, x: Array, edge: float, fill: float) -> Array:
    return xp.where(x <= edge, 0, grad)


def shrink(xp: Namespace, x: Array, edge: float, pull: float) -> Array:
    """0 as far out as `edge`. Beyond it, `x` moved toward 0 by `pull`."""
    return xp.where(xp.abs(x) <= edge, 0, xp.where(x < 0, x + pull, x - pull))


def shrink_gradient(xp: Namespace, grad: Array, x: Array, edge: float, pull: float) -> Array:
    return xp.where(xp.abs(x) <= edge, 0, grad)


def huber(xp: Namespace, x: Array, delta: float, scale: float) -> Array:
    clipped = xp.clip(x, -delta, delta)
    return (x - clipped * 0.5) * (clipped * scale)


def huber_gradient(xp: Namespace, grad: Array, x: Array, delta: float, scale: float) -> Array:
    return grad * (xp.clip(x, -delta, delta) * scale)


FORMULAS = {
    "relu": Formula(relu, relu_gradient),
    "leaky_relu": Formula(leaky_relu, leaky_relu_gradient),
    "elu": Formula(elu, elu_gradient),
    "softplus": Formula(softplus, softplus_gradient),
    "gelu": Formula(gelu, gelu_gradient),
    "gelu_tanh": Formula(gelu_tanh, gelu_tanh_gradient),
    "silu": Formula(silu, silu_gradient),
    "mish": Formula(mish, mish_gradient),
    "dish": Formula(dish, dish_gradient),
    "clipped_linear": Formula(clipped_linear, clipped_linear_gradient),
    "ramp": Formula(ramp, ramp_gradient),
    "ramp_swish": Formula(ramp_swish, ramp_swish_gradient),
    "threshold": Formula(threshold, threshold_gradient),
    "shrink": Formula(shrink, shrink_gradient),
    "huber": Formula(huber, huber_gradient),
}


@accelerated
def activate(name: str, x: np.ndarray, options: tuple[float, ...]) -> np.ndarray:
    """Apply the activation `name` to each element, keeping the memory layout of `x`."""
    return np.asarray(FORMULAS[name].value(numpy_xp, x, *options))


@accelerated
def activate_backward(
    name: str, grad: np.ndarray, x: np.ndarray, options: tuple[float, ...]
) -> np.ndarray:
    """Multiply `grad` by the slope of the activation `name` at `x`."""
    return np.asarray(FORMULAS[name].gradient(numpy_xp, grad, x, *options))


@accelerated
def prelu(x: np.ndarray, slopes: np.ndarray) -> np.ndarray:
    """Multiply the elements that are not positive by `slopes`, which broadcast to `x`."""
    return np.where(x > 0, x, x * slopes)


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

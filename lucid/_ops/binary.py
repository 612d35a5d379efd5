"""Functions of two elements, beyond plain arithmetic."""

import math

import numpy as np

from lucid._backend.gpu import mx
from lucid._backend.kernels.compound import division_remainder
from lucid._backend.types import Array, Namespace
from lucid._graph import Complex, Dtypes, HostOperation
from lucid._ops.arithmetic import Elementwise, Grads
from lucid._ops.unary import Borrowed, Smooth, Stepwise


class RealSmooth(Smooth):
    _complex = Complex.REFUSE


class Atan2(Borrowed, RealSmooth):
    function = "arctan2"

    def __grad__(self, xp: Namespace, grad: Array, y: Array, x: Array) -> Grads:
        radius = xp.apply(Hypot(), y, x)
        radius = xp.where(radius == 0, 1, radius)
        return grad * (x / radius) / radius, -grad * (y / radius) / radius


class Hypot(RealSmooth):
    saves = (0, 1, "out")

    def cpu(self, a: np.ndarray, b: np.ndarray) -> Array:
        return np.hypot(a, b)

    def gpu(self, a: Array, b: Array) -> Array:
        long, short = mx.maximum(mx.abs(a), mx.abs(b)), mx.minimum(mx.abs(a), mx.abs(b))
        ratio = short / mx.where(long == 0, 1, long)
        return mx.where(mx.isinf(a) | mx.isinf(b), math.inf, long * mx.sqrt(1 + ratio * ratio))

    def __grad__(self, xp: Namespace, grad: Array, a: Array, b: Array, out: Array) -> Grads:
        length = xp.where(out == 0, 1, out)
        return grad * (a / length), grad * (b / length)


class LogAddExp(Borrowed, RealSmooth):
    function = "logaddexp"

    def __grad__(self, xp: Namespace, grad: Array, a: Array, b: Array) -> Grads:
        lead = xp.where(xp.isinf(a) & (a == b), 0, a - b)
        return grad * xp.sigmoid(lead), grad * xp.sigmoid(-lead)


class Fmod(Elementwise):
    """The remainder that has the sign of the dividend."""

    _piecewise = True
    saves = (0, 1, "out")
    _complex = Complex.REFUSE

    def cpu(self, a: np.ndarray, b: np.ndarray) -> Array:
        return division_remainder(a, b, False)

    def gpu(self, a: Array, b: Array) -> Array:
        size = mx.remainder(mx.abs(a), mx.abs(b))
        return mx.where(a < 0, -size, size)

    def __grad__(self, xp: Namespace, grad: Array, a: Array, b: Array, out: Array) -> Grads:
        if not self.needs_input_grad[1]:
            return grad, None
        quotient = xp.stop_gradient(xp.floor((a - out) / b + 0.5))
        return grad, -grad * quotient


class Remainder(Fmod):
    """The remainder that has the sign of the divisor."""

    def cpu(self, a: np.ndarray, b: np.ndarray) -> Array:
        return division_remainder(a, b, True)

    def gpu(self, a: Array, b: Array) -> Array:
        return mx.remainder(a, b)


class FloorDivide(Stepwise):
    def cpu(self, a: np.ndarray, b: np.ndarray) -> Array:
        return np.floor_divide(a, b)

    def gpu(self, a: Array, b: Array) -> Array:
        # The floor of `a / b` is one too high where that rounds up to an integer.
        left = Fmod().gpu(a, b)
        below = ((left != 0) & ((left < 0) != (b < 0))).astype(a.dtype)
        if not mx.issubdtype(a.dtype, mx.floating):
            return (a - left) // b - below
        return mx.where(b == 0, a / b, mx.round((a - left) / b) - below)


class Gcd(HostOperation, Elementwise):
    def cpu(self, a: np.ndarray, b: np.ndarray) -> Array:
        return np.gcd(a, b)


class NextAfter(HostOperation, Elementwise):
    saves = ()
    _dtypes = Dtypes.COMMON
    _complex = Complex.REFUSE

    def cpu(self, start: np.ndarray, towards: np.ndarray) -> Array:
        return np.nextafter(start, towards)

    def __grad__(self, xp: Namespace, grad: Array) -> Grads:
        return grad, None


class BinaryExponent(HostOperation, Elementwise):
    """The `e` for which `abs(x) / 2**e` is in `[0.5, 1)`."""

    def cpu(self, x: np.ndarray) -> Array:
        return np.frexp(x.astype(np.float64))[1].astype(np.int32)

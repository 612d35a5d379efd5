"""Special functions of real elements. They are computed on the host."""

import math
from functools import partial
from typing import Any

import numpy as np

from lucid._backend import by_scipy
from lucid._backend.twins import special as kernels
from lucid._backend.types import Array, Namespace
from lucid._graph import Complex, HostOperation
from lucid._ops.arithmetic import Grads
from lucid._ops.elementwise import Smooth, gaussian_slope

_ROOT_PI, _ROOT_TWO = math.sqrt(math.pi), math.sqrt(2)


class SpecialFunction(HostOperation, Smooth):
    """By default, the kernel `special_function` knows it as `function`."""

    _complex = Complex.REFUSE
    function: str

    def values(self, *args: Any) -> np.ndarray:
        return kernels.special_function(self.function, *args)

    def cpu(self, *args: np.ndarray) -> Array:
        if args[0].dtype.kind == "c":
            raise RuntimeError(f"{self.name()}: not defined for complex numbers")
        return self.values(*args)


class Erfc(SpecialFunction):
    function = "erfc"

    def __grad__(self, xp: Namespace, grad: Array, x: Array) -> Grads:
        return (gaussian_slope(xp, grad, x, -1.0, -2 / _ROOT_PI),)


class Erfcx(SpecialFunction):
    saves = (0, "out")
    function = "erfcx"

    def __grad__(self, xp: Namespace, grad: Array, x: Array, out: Array) -> Grads:
        far = x > (8 if x.itemsize < 8 else 60)  # where the exact form cancels
        t = 1 / xp.where(far, x, 1) ** 2
        series = t * (t * (1.5 + t * (t * (13.125 - 59.0625 * t) - 3.75)) - 1) / _ROOT_PI
        return (grad * xp.where(far, series, 2 * x * out - 2 / _ROOT_PI),)


class Erfinv(SpecialFunction):
    saves = ("out",)
    function = "erfinv"

    def __grad__(self, xp: Namespace, grad: Array, out: Array) -> Grads:
        return (gaussian_slope(xp, grad, out, 1.0, _ROOT_PI / 2),)


class Ndtri(SpecialFunction):
    saves = ("out",)
    function = "ndtri"

    def __grad__(self, xp: Namespace, grad: Array, out: Array) -> Grads:
        return (gaussian_slope(xp, grad, out, 0.5, _ROOT_PI * _ROOT_TWO),)


class LogNdtr(SpecialFunction):
    saves = (0, "out")
    function = "log_ndtr"

    def __grad__(self, xp: Namespace, grad: Array, x: Array, out: Array) -> Grads:
        # The density over the distribution. Each form overflows on the other's side.
        left = x < 0
        on_left = 2 / xp.apply(Erfcx(), xp.where(left, -x / _ROOT_TWO, 0))
        on_right = xp.exp(xp.where(left, 0, -x * x / 2 - out))
        return (grad * xp.where(left, on_left, on_right) / (_ROOT_PI * _ROOT_TWO),)


class Lgamma(SpecialFunction):
    function = "lgamma"

    def __grad__(self, xp: Namespace, grad: Array, x: Array) -> Grads:
        return (xp.multiply(grad, xp.apply(Polygamma(0), x)),)


class Polygamma(SpecialFunction):
    def __init__(self, order: int) -> None:
        self.order = order

    def values(self, x: np.ndarray) -> np.ndarray:
        return kernels.polygamma(self.order, x)

    def __grad__(self, xp: Namespace, grad: Array, x: Array) -> Grads:
        return (xp.multiply(grad, xp.apply(Polygamma(self.order + 1), x)),)


class _BySecondOnly(SpecialFunction):
    """A function of two elements whose derivative by the first has no closed form."""

    def slope(self, xp: Namespace, first: Array, second: Array) -> Array:
        raise NotImplementedError

    def __grad__(self, xp: Namespace, grad: Array, first: Array, second: Array) -> Grads:
        if self.needs_input_grad[0]:
            raise NotImplementedError(f"{self.name()} has no gradient for its first argument")
        return None, grad * self.slope(xp, first, second)


class Zeta(_BySecondOnly):
    def values(self, s: np.ndarray, q: np.ndarray) -> np.ndarray:
        return kernels.hurwitz_zeta(s, q)

    def slope(self, xp: Namespace, first: Array, second: Array) -> Array:
        return -first * xp.apply(Zeta(), first + 1, second)


class IncompleteGamma(_BySecondOnly):
    """The share of the gamma integral below a point or, if `upper`, above it."""

    def __init__(self, upper: bool) -> None:
        self.upper = upper

    def values(self, a: np.ndarray, x: np.ndarray) -> np.ndarray:
        function = by_scipy.upper_gamma if self.upper else partial(by_scipy.call, "gammainc")
        return by_scipy.in_double(function, a, x)

    def slope(self, xp: Namespace, first: Array, second: Array) -> Array:
        power = (first - 1) * xp.log(xp.where((first == 1) & (second == 0), 1, second))
        density = xp.exp(power - second - xp.apply(Lgamma(), first))
        return -density if self.upper else density


class Bessel(SpecialFunction):
    """A Bessel function of kind "j", "y", "i" or "k". "ie" and "ke" lack the exponential factor."""

    saves = (0, "out")
    #: A derivative is half the sum of the orders below and above, with these signs.
    _SIGNS = (("j", 1, -1), ("y", 1, -1), ("i", 1, 1), ("k", -1, -1))

    def __init__(self, kind: str, order: int) -> None:
        self.kind, self.order = kind, order

    def values(self, x: np.ndarray) -> np.ndarray:
        family, scaled = self.kind[0], self.kind[1:]
        if family == "i":
            return kernels.bessel_i(abs(self.order), bool(scaled), x)
        if self.order in (0, 1):  # which have far quicker routines
            return by_scipy.in_double(partial(by_scipy.call, f"{family}{self.order}{scaled}"), x)
        order = np.asarray(float(self.order))
        return by_scipy.in_double(partial(by_scipy.call, f"{family}v{scaled}"), order, x)

    def __grad__(self, xp: Namespace, grad: Array, x: Array, out: Array) -> Grads:
        below, above = (xp.apply(Bessel(self.kind, self.order + step), x) for step in (-1, 1))
        a, b = next(signs for kind, *signs in self._SIGNS if kind == self.kind[0])
        slope = (a * below + b * above) / 2
        if self.kind.endswith("e"):
            slope = slope - xp.sign(x) * out if self.kind == "ie" else slope + out
            far = xp.abs(x) > (30 if x.itemsize < 8 else 1000)  # where that cancels
            slope = xp.where(far, out * self._far_rate(xp, xp.where(far, x, 1)), slope)
        return (grad * slope,)

    def _far_rate(self, xp: Namespace, x: Array) -> Array:
        """The derivative of the logarithm of a scaled function, from its asymptotic series."""
        m, t = 4 * self.order**2 - 1, (1 if self.kind == "ie" else -1) / xp.abs(x)
        return (m / 8 * t * (1 + t - (m - 24) / 16 * t * t) - 0.5) / x


class Airy(SpecialFunction):
    """Airy's function Ai, or its derivative."""

    def __init__(self, derivative: bool = False) -> None:
        self.derivative = derivative

    def values(self, x: np.ndarray) -> np.ndarray:
        return by_scipy.in_double(lambda wide: by_scipy.call("airy", wide)[self.derivative], x)

    def __grad__(self, xp: Namespace, grad: Array, x: Array) -> Grads:
        other = xp.apply(Airy(not self.derivative), x)
        return (grad * (x * other if self.derivative else other),)

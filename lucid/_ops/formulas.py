"""Elementwise functions that would be several operations, as one."""

import math
from typing import Any

import numpy as np

from lucid._backend.gpu import mx
from lucid._backend.twins.dispatch import without_wrapper
from lucid._backend.twins.formulas import FORMULAS, apply_formula
from lucid._backend.types import Array, Namespace
from lucid._graph import Complex, Dtypes, HostOperation
from lucid._ops.arithmetic import Elementwise, Grads, Stepwise
from lucid._ops.comparison import SignBit

_apply_formula = without_wrapper(apply_formula)


class Formula(Elementwise):
    """The function of `FORMULAS` that is called `formula`, with the numbers that shape it."""

    formula: str
    _dtypes, _totals = Dtypes.FLOAT, True

    def __init__(self, *numbers: float) -> None:
        self.numbers = numbers

    def forward(self, xp: Namespace, *arrays: Array) -> Array:
        return FORMULAS[self.formula](xp, *arrays, *self.numbers)

    def cpu(self, *arrays: np.ndarray) -> Array:
        return _apply_formula(self.formula, arrays, self.numbers)


class Frac(Formula):
    formula, saves, _piecewise = "frac", (), True

    def __grad__(self, xp: Namespace, grad: Array) -> Grads:
        return (grad,)


class RoundDecimals(Formula, Stepwise):
    def __init__(self, decimals: int) -> None:
        super().__init__(10.0 ** abs(decimals))
        self.formula = "round_after_point" if decimals > 0 else "round_before_point"


class Angle(Formula, Stepwise):
    """The argument of a real number."""

    formula = "angle"


class NanToNum(Formula):
    formula, _piecewise = "nan_to_num", True

    def __grad__(self, xp: Namespace, grad: Array, x: Array) -> Grads:
        return (xp.where(xp.isfinite(x), grad, 0),)


class Sinc(Formula):
    """`sin(rate * x) / (rate * x)`."""

    formula = "sinc"

    def __grad__(self, xp: Namespace, grad: Array, x: Array) -> Grads:
        (rate,) = self.numbers
        turn = xp.multiply(x, rate)
        is_small = xp.real(xp.abs(turn)) < 0.5  # where only the series gives accurate derivatives
        small, large = xp.where(is_small, turn, 0), xp.where(is_small, 1, turn)
        square, series = xp.multiply(small, small), 1.0
        for n in range(14, 0, -2):
            series = xp.add(xp.multiply(xp.multiply(square, series), -1 / (n * (n + 3))), 1.0)
        exact = (xp.cos(large) - xp.sin(large) / large) / large
        return (grad * xp.where(is_small, small * series / -3, exact) * rate,)


class Logit(Formula):
    formula = "logit"

    def __grad__(self, xp: Namespace, grad: Array, x: Array) -> Grads:
        return (xp.divide(grad, xp.multiply(x, xp.subtract(1.0, x))),)


class Entr(Formula):
    formula = "entr"

    def __grad__(self, xp: Namespace, grad: Array, x: Array) -> Grads:
        is_flat = x == 0
        slope = xp.subtract(-1.0, xp.log(xp.where(is_flat, 1, x)))
        return (xp.where(is_flat, 0, xp.multiply(grad, slope)),)


class XLogY(Formula):
    """`x * log(shift + y)`, where zero times an infinite or undefined logarithm is zero."""

    formula, shift = "xlogy", 0

    def __grad__(self, xp: Namespace, grad: Array, x: Array, y: Array) -> Grads:
        need_x, need_y = self.needs_input_grad
        vanishes = (x == 0) & ((y <= -self.shift) | (y == math.inf))
        y, grad = xp.where(vanishes, 1, y), xp.where(vanishes, 0, grad)
        log = xp.log1p if self.shift else xp.log
        return (
            xp.multiply(grad, log(y)) if need_x else None,
            xp.divide(xp.multiply(grad, x), y + 1 if self.shift else y) if need_y else None,
        )


class XLog1pY(XLogY):
    formula, shift = "xlog1py", 1


class Ldexp(Formula):
    formula, saves, _serves = "ldexp", (1, "out"), (0, 1)

    def __grad__(self, xp: Namespace, grad: Array, power: Array, out: Array) -> Grads:
        need_x, need_power = self.needs_input_grad
        return (
            xp.apply(Ldexp(), grad, power) if need_x else None,
            xp.multiply(xp.multiply(grad, out), math.log(2)) if need_power else None,
        )


class BinaryExponent(HostOperation, Formula, Stepwise):
    """The `e` for which `abs(x) / 2**e` is in `[0.5, 1)`, in the dtype of `x`."""

    formula = "exponent"


class Mantissa(HostOperation, Formula):
    formula, _piecewise = "mantissa", True

    def __grad__(self, xp: Namespace, grad: Array, x: Array) -> Grads:
        power = xp.negative(xp.apply(BinaryExponent(), xp.stop_gradient(x)))
        return (xp.apply(Ldexp(), grad, power),)


class CopySign(Formula):
    formula, _complex, _piecewise = "copysign", Complex.REFUSE, True

    def gpu(self, x: Array, signs: Array) -> Array:
        return mx.where(SignBit().gpu(signs), -mx.abs(x), mx.abs(x))

    def __grad__(self, xp: Namespace, grad: Array, x: Array, signs: Array) -> Grads:
        sign = xp.sign(xp.stop_gradient(x))
        slope = xp.multiply(sign, xp.apply(CopySign(), sign, xp.stop_gradient(signs)))
        return xp.multiply(grad, slope), xp.zeros_like(grad) if self.needs_input_grad[1] else None


class Choice(Formula):
    """A formula of two inputs, which may be integers, that only chooses among values."""

    _dtypes, _complex, _piecewise = Dtypes.PROMOTE, Complex.REFUSE, True


class Fmax(Choice):
    formula = "fmax"

    def keeps_first(self, a: Array, b: Array) -> Any:
        return (a >= b) | (b != b)

    def __grad__(self, xp: Namespace, grad: Array, a: Array, b: Array) -> Grads:
        first = self.keeps_first(a, b)
        return xp.where(first, grad, 0), xp.where(first, 0, grad)


class Fmin(Fmax):
    formula = "fmin"

    def keeps_first(self, a: Array, b: Array) -> Any:
        return (a <= b) | (b != b)


class Heaviside(Choice):
    formula, saves = "heaviside", (0,)

    def __grad__(self, xp: Namespace, grad: Array, x: Array) -> Grads:
        return None, xp.where(x == 0, grad, 0)

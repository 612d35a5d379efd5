"""Methods that apply a function to each element."""

from __future__ import annotations

import math
from typing import Any, NamedTuple

from lucid._backend import dtypes
from lucid._graph import Operation
from lucid._ops import elementwise as ops
from lucid._ops import formulas
from lucid._ops.comparison import SignBit
from lucid._ops.elementwise import Atan2, Hypot, LogAddExp, NextAfter
from lucid._tensor._methods.comparison import check_real
from lucid._tensor.arguments import integer
from lucid._tensor.base import Tensor, TensorBase
from lucid._tensor.blockwise import combine, update_each
from lucid._tensor.operators import Operand
from lucid._tensor.promotion import cast, common
from lucid._tensor.recording import record
from lucid._tensor.untracking import fixed


def floating(name: str, *operands: Any) -> list[Tensor]:
    """Return tensors and numbers as tensors of one dtype, which is the default for integers."""
    tensors = common(name, *operands)
    if dtypes.is_inexact(tensors[0].dtype):
        return tensors
    return [cast(tensor, dtypes.get_default_dtype()) for tensor in tensors]


def rectifier(x: Tensor) -> ops.Relu:
    if x.dtype.numpy.kind in "bc":
        raise RuntimeError(f"relu: input must hold real numbers, not {x.dtype}")
    return ops.Relu()


class MantissaAndExponent(NamedTuple):
    mantissa: Tensor
    exponent: Tensor


def _rounded(name: str, op: Operation, x: Tensor) -> Tensor:
    check_real(name, x)
    return record(op, x) if x.is_floating_point() else x.clone()


class ElementwiseMethods(TensorBase):
    __slots__ = ()

    def exp(self: Tensor) -> Tensor:
        """Return e to the power of each element."""
        return record(ops.Exp(), self)

    def expm1(self: Tensor) -> Tensor:
        """Return `exp(x) - 1`, exact near 0, for each element."""
        return record(ops.Expm1(), self)

    def log(self: Tensor) -> Tensor:
        """Return the natural logarithm of each element."""
        return record(ops.Log(), self)

    def log1p(self: Tensor) -> Tensor:
        """Return `log(1 + x)`, exact near 0, for each element."""
        return record(ops.Log1p(), self)

    def exp2(self: Tensor) -> Tensor:
        """Return 2 to the power of each element."""
        return record(ops.Exp2(), self)

    def log2(self: Tensor) -> Tensor:
        """Return the base-2 logarithm of each element."""
        return record(ops.Log2(), self)

    def log10(self: Tensor) -> Tensor:
        """Return the base-10 logarithm of each element."""
        return record(ops.Log10(), self)

    def logaddexp(self: Tensor, other: Operand) -> Tensor:
        """Return `log(exp(self) + exp(other))`, computed without overflow."""
        check_real("logaddexp", self, other)
        return record(LogAddExp(), self, other)

    def logaddexp2(self: Tensor, other: Operand) -> Tensor:
        """Return `log2(2**self + 2**other)`, computed without overflow."""
        check_real("logaddexp2", self, other)
        return record(ops.LogAddExp2(), self, other)

    def xlogy(self: Tensor, other: Operand) -> Tensor:
        """Return `self * log(other)`, which is 0 wherever `self` is."""
        check_real("xlogy", self, other)
        return record(formulas.XLogY(), self, other)

    def logit(self: Tensor, eps: float | None = None) -> Tensor:
        """Return `log(x / (1 - x))`, after limiting `x` to `[eps, 1 - eps]` if `eps` is given."""
        (x,) = floating("logit", self)
        if eps is not None:
            x = x.clamp(eps, 1 - eps)
        return record(formulas.Logit(), x)

    def sqrt(self: Tensor) -> Tensor:
        """Return the square root of each element."""
        return record(ops.Sqrt(), self)

    def rsqrt(self: Tensor) -> Tensor:
        """Return `1 / sqrt(x)` for each element."""
        return record(ops.Rsqrt(), self)

    def sigmoid(self: Tensor) -> Tensor:
        """Return `1 / (1 + exp(-x))` for each element."""
        return record(ops.Sigmoid(), self)

    def abs(self: Tensor) -> Tensor:
        """Return the absolute value of each element."""
        return self.clone() if self.dtype is dtypes.bool else record(ops.Abs(), self)

    def relu(self: Tensor) -> Tensor:
        """Return `max(x, 0)` for each element."""
        return record(rectifier(self), self)

    def exp_(self: Tensor) -> Tensor:
        """Do `exp` in place."""
        return update_each(self, "exp_", ElementwiseMethods.exp)

    def expm1_(self: Tensor) -> Tensor:
        """Do `expm1` in place."""
        return update_each(self, "expm1_", ElementwiseMethods.expm1)

    def log_(self: Tensor) -> Tensor:
        """Do `log` in place."""
        return update_each(self, "log_", ElementwiseMethods.log)

    def log1p_(self: Tensor) -> Tensor:
        """Do `log1p` in place."""
        return update_each(self, "log1p_", ElementwiseMethods.log1p)

    def exp2_(self: Tensor) -> Tensor:
        """Do `exp2` in place."""
        return update_each(self, "exp2_", ElementwiseMethods.exp2)

    def log2_(self: Tensor) -> Tensor:
        """Do `log2` in place."""
        return update_each(self, "log2_", ElementwiseMethods.log2)

    def log10_(self: Tensor) -> Tensor:
        """Do `log10` in place."""
        return update_each(self, "log10_", ElementwiseMethods.log10)

    def xlogy_(self: Tensor, other: Operand) -> Tensor:
        """Do `xlogy` in place."""
        return update_each(self, "xlogy_", ElementwiseMethods.xlogy, other)

    def logit_(self: Tensor, eps: float | None = None) -> Tensor:
        """Do `logit` in place."""
        return update_each(self, "logit_", ElementwiseMethods.logit, eps)

    def sqrt_(self: Tensor) -> Tensor:
        """Do `sqrt` in place."""
        return update_each(self, "sqrt_", ElementwiseMethods.sqrt)

    def rsqrt_(self: Tensor) -> Tensor:
        """Do `rsqrt` in place."""
        return update_each(self, "rsqrt_", ElementwiseMethods.rsqrt)

    def sigmoid_(self: Tensor) -> Tensor:
        """Do `sigmoid` in place."""
        return update_each(self, "sigmoid_", ElementwiseMethods.sigmoid)

    def abs_(self: Tensor) -> Tensor:
        """Do `abs` in place."""
        return update_each(self, "abs_", ElementwiseMethods.abs)

    def relu_(self: Tensor) -> Tensor:
        """Do `relu` in place."""
        if combine(self, "relu_", "maximum", 0.0):
            return self
        return update_each(self, "relu_", ElementwiseMethods.relu)

    __abs__ = absolute = abs
    absolute_ = abs_

    def sin(self: Tensor) -> Tensor:
        """Return the sine of each element."""
        return record(ops.Sin(), self)

    def cos(self: Tensor) -> Tensor:
        """Return the cosine of each element."""
        return record(ops.Cos(), self)

    def tan(self: Tensor) -> Tensor:
        """Return the tangent of each element."""
        return record(ops.Tan(), self)

    def asin(self: Tensor) -> Tensor:
        """Return the inverse sine of each element."""
        return record(ops.Asin(), self)

    def acos(self: Tensor) -> Tensor:
        """Return the inverse cosine of each element."""
        return record(ops.Acos(), self)

    def atan(self: Tensor) -> Tensor:
        """Return the inverse tangent of each element."""
        return record(ops.Atan(), self)

    def sinh(self: Tensor) -> Tensor:
        """Return the hyperbolic sine of each element."""
        return record(ops.Sinh(), self)

    def cosh(self: Tensor) -> Tensor:
        """Return the hyperbolic cosine of each element."""
        return record(ops.Cosh(), self)

    def tanh(self: Tensor) -> Tensor:
        """Return the hyperbolic tangent of each element."""
        return record(ops.Tanh(), self)

    def asinh(self: Tensor) -> Tensor:
        """Return the inverse hyperbolic sine of each element."""
        return record(ops.Asinh(), self)

    def acosh(self: Tensor) -> Tensor:
        """Return the inverse hyperbolic cosine of each element."""
        return record(ops.Acosh(), self)

    def atanh(self: Tensor) -> Tensor:
        """Return the inverse hyperbolic tangent of each element."""
        return record(ops.Atanh(), self)

    def deg2rad(self: Tensor) -> Tensor:
        """Convert degrees to radians."""
        return self * (math.pi / 180)

    def rad2deg(self: Tensor) -> Tensor:
        """Convert radians to degrees."""
        return self * (180 / math.pi)

    def atan2(self: Tensor, other: Operand) -> Tensor:
        """Return the angle of each point `(other, self)`, from `-pi` to `pi`."""
        check_real("atan2", self, other)
        return record(Atan2(), self, other)

    def hypot(self: Tensor, other: Operand) -> Tensor:
        """Return `sqrt(self**2 + other**2)`, computed without overflow."""
        check_real("hypot", self, other)
        return record(Hypot(), self, other)

    def sinc(self: Tensor) -> Tensor:
        """Return `sin(pi * x) / (pi * x)` for each element, which is 1 at 0."""
        return record(formulas.Sinc(math.pi), self)

    def sin_(self: Tensor) -> Tensor:
        """Do `sin` in place."""
        return update_each(self, "sin_", ElementwiseMethods.sin)

    def cos_(self: Tensor) -> Tensor:
        """Do `cos` in place."""
        return update_each(self, "cos_", ElementwiseMethods.cos)

    def tan_(self: Tensor) -> Tensor:
        """Do `tan` in place."""
        return update_each(self, "tan_", ElementwiseMethods.tan)

    def asin_(self: Tensor) -> Tensor:
        """Do `asin` in place."""
        return update_each(self, "asin_", ElementwiseMethods.asin)

    def acos_(self: Tensor) -> Tensor:
        """Do `acos` in place."""
        return update_each(self, "acos_", ElementwiseMethods.acos)

    def atan_(self: Tensor) -> Tensor:
        """Do `atan` in place."""
        return update_each(self, "atan_", ElementwiseMethods.atan)

    def sinh_(self: Tensor) -> Tensor:
        """Do `sinh` in place."""
        return update_each(self, "sinh_", ElementwiseMethods.sinh)

    def cosh_(self: Tensor) -> Tensor:
        """Do `cosh` in place."""
        return update_each(self, "cosh_", ElementwiseMethods.cosh)

    def tanh_(self: Tensor) -> Tensor:
        """Do `tanh` in place."""
        return update_each(self, "tanh_", ElementwiseMethods.tanh)

    def asinh_(self: Tensor) -> Tensor:
        """Do `asinh` in place."""
        return update_each(self, "asinh_", ElementwiseMethods.asinh)

    def acosh_(self: Tensor) -> Tensor:
        """Do `acosh` in place."""
        return update_each(self, "acosh_", ElementwiseMethods.acosh)

    def atanh_(self: Tensor) -> Tensor:
        """Do `atanh` in place."""
        return update_each(self, "atanh_", ElementwiseMethods.atanh)

    def deg2rad_(self: Tensor) -> Tensor:
        """Do `deg2rad` in place."""
        return update_each(self, "deg2rad_", ElementwiseMethods.deg2rad)

    def rad2deg_(self: Tensor) -> Tensor:
        """Do `rad2deg` in place."""
        return update_each(self, "rad2deg_", ElementwiseMethods.rad2deg)

    def sinc_(self: Tensor) -> Tensor:
        """Do `sinc` in place."""
        return update_each(self, "sinc_", ElementwiseMethods.sinc)

    def atan2_(self: Tensor, other: Operand) -> Tensor:
        """Do `atan2` in place."""
        return update_each(self, "atan2_", ElementwiseMethods.atan2, other)

    def hypot_(self: Tensor, other: Operand) -> Tensor:
        """Do `hypot` in place."""
        return update_each(self, "hypot_", ElementwiseMethods.hypot, other)

    arcsin, arccos, arctan, arctan2 = asin, acos, atan, atan2
    arcsinh, arccosh, arctanh = asinh, acosh, atanh

    def floor(self: Tensor) -> Tensor:
        """Return the greatest integer not above each element."""
        return _rounded("floor", ops.Floor(), self)

    def ceil(self: Tensor) -> Tensor:
        """Return the least integer not below each element."""
        return _rounded("ceil", ops.Ceil(), self)

    def trunc(self: Tensor) -> Tensor:
        """Round each element towards zero."""
        return _rounded("trunc", ops.Trunc(), self)

    def frac(self: Tensor) -> Tensor:
        """Return what `trunc` takes away from each element."""
        return record(formulas.Frac(), self) if self.is_floating_point() else self - self.trunc()

    def round(self: Tensor, *, decimals: int = 0) -> Tensor:
        """Round each element to a number of decimals. A tie goes to the even neighbour.

        >>> lucid.tensor([0.5, 1.5, 2.6]).round()
        tensor([0., 2., 3.])
        """
        if not decimals or (decimals > 0 and not self.is_floating_point()):
            return _rounded("round", ops.Round(), self)
        if not self.is_floating_point():
            raise RuntimeError(f"round: negative decimals need floating point, got {self.dtype}")
        return record(formulas.RoundDecimals(integer(decimals, "round")), self)

    def sign(self: Tensor) -> Tensor:
        """Return -1, 0 or 1 for each element."""
        check_real("sign", self)
        return self.clone() if self.dtype is dtypes.bool else record(ops.Sign(), self)

    def sgn(self: Tensor) -> Tensor:
        """Return `x / abs(x)` for each element, which is 0 at 0."""
        if not self.is_complex():
            return self.sign()
        safe = self.masked_fill(self == 0, 1)
        return (safe / safe.abs()).masked_fill(self == 0, 0)

    def signbit(self: Tensor) -> Tensor:
        """Tell which elements are negative, counting -0.0."""
        return record(SignBit(), self) if self.is_floating_point() else self < 0

    def frexp(self: Tensor) -> MantissaAndExponent:
        """Split each element into `mantissa * 2**exponent`, with `0.5 <= abs(mantissa) < 1`."""
        if not self.is_floating_point():
            raise RuntimeError(f"frexp: expected a floating-point tensor, got {self.dtype}")
        exponent = cast(record(formulas.BinaryExponent(), self), dtypes.int32)
        return MantissaAndExponent(record(formulas.Mantissa(), self), exponent)

    def ldexp(self: Tensor, other: Operand) -> Tensor:
        """Return `self * 2**other`."""
        x, power = floating("ldexp", self, other)
        return x * power.exp2() if x.is_complex() else record(formulas.Ldexp(), x, power)

    def copysign(self: Tensor, other: Operand) -> Tensor:
        """Return the size of `self` with the sign of `other`."""
        check_real("copysign", self, other)
        return record(formulas.CopySign(), self, other)

    def nextafter(self: Tensor, other: Operand) -> Tensor:
        """Return the next representable number after `self` in the direction of `other`."""
        return record(NextAfter(), *floating("nextafter", self, other))

    def heaviside(self: Tensor, values: Operand) -> Tensor:
        """Return 0 for negative elements, `values` for zeros, and 1 for positive elements."""
        check_real("heaviside", self, values)
        x, at_zero = common("heaviside", self, values)
        return record(formulas.Heaviside(), fixed(x), at_zero)

    def floor_(self: Tensor) -> Tensor:
        """Do `floor` in place."""
        return update_each(self, "floor_", ElementwiseMethods.floor)

    def ceil_(self: Tensor) -> Tensor:
        """Do `ceil` in place."""
        return update_each(self, "ceil_", ElementwiseMethods.ceil)

    def trunc_(self: Tensor) -> Tensor:
        """Do `trunc` in place."""
        return update_each(self, "trunc_", ElementwiseMethods.trunc)

    def frac_(self: Tensor) -> Tensor:
        """Do `frac` in place."""
        return update_each(self, "frac_", ElementwiseMethods.frac)

    def sign_(self: Tensor) -> Tensor:
        """Do `sign` in place."""
        return update_each(self, "sign_", ElementwiseMethods.sign)

    def sgn_(self: Tensor) -> Tensor:
        """Do `sgn` in place."""
        return update_each(self, "sgn_", ElementwiseMethods.sgn)

    def round_(self: Tensor, *, decimals: int = 0) -> Tensor:
        """Do `round` in place."""
        return update_each(self, "round_", ElementwiseMethods.round, decimals=decimals)

    def ldexp_(self: Tensor, other: Operand) -> Tensor:
        """Do `ldexp` in place."""
        return update_each(self, "ldexp_", ElementwiseMethods.ldexp, other)

    def copysign_(self: Tensor, other: Operand) -> Tensor:
        """Do `copysign` in place."""
        return update_each(self, "copysign_", ElementwiseMethods.copysign, other)

    def nextafter_(self: Tensor, other: Operand) -> Tensor:
        """Do `nextafter` in place."""
        return update_each(self, "nextafter_", ElementwiseMethods.nextafter, other)

    def heaviside_(self: Tensor, values: Operand) -> Tensor:
        """Do `heaviside` in place."""
        return update_each(self, "heaviside_", ElementwiseMethods.heaviside, values)

    def __round__(self: Tensor, ndigits: int | None = None) -> Tensor:
        return self.round(decimals=ndigits or 0)

    fix, fix_ = trunc, trunc_

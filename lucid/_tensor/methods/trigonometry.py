"""The circular and hyperbolic functions of each element."""

from __future__ import annotations

import math

from lucid._ops import unary as ops
from lucid._ops.binary import Atan2, Hypot
from lucid._tensor.base import Tensor, TensorBase
from lucid._tensor.blockwise import update_each
from lucid._tensor.methods.arithmetic import Operand
from lucid._tensor.methods.comparison import check_real
from lucid._tensor.promotion import in_float32
from lucid._tensor.recording import record


class Trigonometry(TensorBase):
    __slots__ = ()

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

    @in_float32
    def sinc(self: Tensor) -> Tensor:
        """Return `sin(pi * x) / (pi * x)` for each element, which is 1 at 0."""
        angle = self * math.pi
        small = angle.abs() < 0.5  # where only the series gives accurate derivatives
        square, series = angle.where(small, 0).square(), angle.new_ones(())
        for n in range(16, 0, -2):
            series = 1 - series * square / (n * (n + 1))
        large = angle.masked_fill(small, 1)
        return series.where(small, large.sin() / large)

    def sin_(self: Tensor) -> Tensor:
        """Do `sin` in place."""
        return update_each(self, "sin_", Trigonometry.sin)

    def cos_(self: Tensor) -> Tensor:
        """Do `cos` in place."""
        return update_each(self, "cos_", Trigonometry.cos)

    def tan_(self: Tensor) -> Tensor:
        """Do `tan` in place."""
        return update_each(self, "tan_", Trigonometry.tan)

    def asin_(self: Tensor) -> Tensor:
        """Do `asin` in place."""
        return update_each(self, "asin_", Trigonometry.asin)

    def acos_(self: Tensor) -> Tensor:
        """Do `acos` in place."""
        return update_each(self, "acos_", Trigonometry.acos)

    def atan_(self: Tensor) -> Tensor:
        """Do `atan` in place."""
        return update_each(self, "atan_", Trigonometry.atan)

    def sinh_(self: Tensor) -> Tensor:
        """Do `sinh` in place."""
        return update_each(self, "sinh_", Trigonometry.sinh)

    def cosh_(self: Tensor) -> Tensor:
        """Do `cosh` in place."""
        return update_each(self, "cosh_", Trigonometry.cosh)

    def tanh_(self: Tensor) -> Tensor:
        """Do `tanh` in place."""
        return update_each(self, "tanh_", Trigonometry.tanh)

    def asinh_(self: Tensor) -> Tensor:
        """Do `asinh` in place."""
        return update_each(self, "asinh_", Trigonometry.asinh)

    def acosh_(self: Tensor) -> Tensor:
        """Do `acosh` in place."""
        return update_each(self, "acosh_", Trigonometry.acosh)

    def atanh_(self: Tensor) -> Tensor:
        """Do `atanh` in place."""
        return update_each(self, "atanh_", Trigonometry.atanh)

    def deg2rad_(self: Tensor) -> Tensor:
        """Do `deg2rad` in place."""
        return update_each(self, "deg2rad_", Trigonometry.deg2rad)

    def rad2deg_(self: Tensor) -> Tensor:
        """Do `rad2deg` in place."""
        return update_each(self, "rad2deg_", Trigonometry.rad2deg)

    def sinc_(self: Tensor) -> Tensor:
        """Do `sinc` in place."""
        return update_each(self, "sinc_", Trigonometry.sinc)

    def atan2_(self: Tensor, other: Operand) -> Tensor:
        """Do `atan2` in place."""
        return update_each(self, "atan2_", Trigonometry.atan2, other)

    def hypot_(self: Tensor, other: Operand) -> Tensor:
        """Do `hypot` in place."""
        return update_each(self, "hypot_", Trigonometry.hypot, other)

    arcsin, arccos, arctan, arctan2 = asin, acos, atan, atan2
    arcsinh, arccosh, arctanh = asinh, acosh, atanh

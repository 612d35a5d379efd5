"""Methods that round elements, or work on their signs and exponents."""

from __future__ import annotations

from typing import NamedTuple

from lucid._backend import dtypes
from lucid._graph import Operation
from lucid._ops import unary as ops
from lucid._ops.binary import BinaryExponent, NextAfter
from lucid._ops.selection import SignBit
from lucid._tensor.base import Tensor, TensorBase
from lucid._tensor.blockwise import update_each
from lucid._tensor.methods.arithmetic import Operand
from lucid._tensor.methods.comparison import check_real
from lucid._tensor.methods.elementwise import floating
from lucid._tensor.promotion import cast, common
from lucid._tensor.recording import record


class MantissaAndExponent(NamedTuple):
    mantissa: Tensor
    exponent: Tensor


def _rounded(name: str, op: Operation, x: Tensor) -> Tensor:
    check_real(name, x)
    return record(op, x) if x.is_floating_point() else x.clone()


class Rounding(TensorBase):
    __slots__ = ()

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
        return self - self.trunc()

    def round(self: Tensor, *, decimals: int = 0) -> Tensor:
        """Round each element to a number of decimals. A tie goes to the even neighbour.

        >>> lucid.tensor([0.5, 1.5, 2.6]).round()
        tensor([0., 2., 3.])
        """
        if not decimals or (decimals > 0 and not self.is_floating_point()):
            return _rounded("round", ops.Round(), self)
        if not self.is_floating_point():
            raise RuntimeError(f"round: negative decimals need floating point, got {self.dtype}")
        x, scale = self.float() if self.dtype in dtypes.HALVES else self, 10.0 ** abs(decimals)
        rounded = (x * scale).round() / scale if decimals > 0 else (x / scale).round() * scale
        return cast(rounded.where(rounded.isfinite(), x.detach()), self.dtype)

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
        exponent = record(BinaryExponent(), self)
        return MantissaAndExponent(self.ldexp(-exponent), exponent)

    def ldexp(self: Tensor, other: Operand) -> Tensor:
        """Return `self * 2**other`."""
        x, power = floating("ldexp", self, other)
        half = (power.detach() / 2).trunc().nan_to_num(0, 0, 0) if not x.is_complex() else 0
        return x * 2.0**half * 2.0 ** (power - half)  # `2**power` alone may be out of range

    def copysign(self: Tensor, other: Operand) -> Tensor:
        """Return the size of `self` with the sign of `other`."""
        x, signs = floating("copysign", self, other)
        size = x.abs()
        return (-size).where(signs.signbit(), size)

    def nextafter(self: Tensor, other: Operand) -> Tensor:
        """Return the next representable number after `self` in the direction of `other`."""
        return record(NextAfter(), *floating("nextafter", self, other))

    def heaviside(self: Tensor, values: Operand) -> Tensor:
        """Return 0 for negative elements, `values` for zeros, and 1 for positive elements."""
        x, at_zero = common("heaviside", self, values)
        return at_zero.where(x == 0, cast(x > 0, x.dtype))

    def floor_(self: Tensor) -> Tensor:
        """Do `floor` in place."""
        return update_each(self, "floor_", Rounding.floor)

    def ceil_(self: Tensor) -> Tensor:
        """Do `ceil` in place."""
        return update_each(self, "ceil_", Rounding.ceil)

    def trunc_(self: Tensor) -> Tensor:
        """Do `trunc` in place."""
        return update_each(self, "trunc_", Rounding.trunc)

    def frac_(self: Tensor) -> Tensor:
        """Do `frac` in place."""
        return update_each(self, "frac_", Rounding.frac)

    def sign_(self: Tensor) -> Tensor:
        """Do `sign` in place."""
        return update_each(self, "sign_", Rounding.sign)

    def sgn_(self: Tensor) -> Tensor:
        """Do `sgn` in place."""
        return update_each(self, "sgn_", Rounding.sgn)

    def round_(self: Tensor, *, decimals: int = 0) -> Tensor:
        """Do `round` in place."""
        return update_each(self, "round_", Rounding.round, decimals=decimals)

    def ldexp_(self: Tensor, other: Operand) -> Tensor:
        """Do `ldexp` in place."""
        return update_each(self, "ldexp_", Rounding.ldexp, other)

    def copysign_(self: Tensor, other: Operand) -> Tensor:
        """Do `copysign` in place."""
        return update_each(self, "copysign_", Rounding.copysign, other)

    def nextafter_(self: Tensor, other: Operand) -> Tensor:
        """Do `nextafter` in place."""
        return update_each(self, "nextafter_", Rounding.nextafter, other)

    def heaviside_(self: Tensor, values: Operand) -> Tensor:
        """Do `heaviside` in place."""
        return update_each(self, "heaviside_", Rounding.heaviside, values)

    def __round__(self: Tensor, ndigits: int | None = None) -> Tensor:
        return self.round(decimals=ndigits or 0)

    fix, fix_ = trunc, trunc_

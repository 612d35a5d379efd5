"""Arithmetic methods and their operators."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, TypeGuard

import numpy as np

from lucid._backend import dtypes
from lucid._backend.types import Number
from lucid._ops import arithmetic as ops
from lucid._ops.arithmetic import FloorDivide, Fmod, Gcd, Remainder
from lucid._tensor.base import Tensor, TensorBase
from lucid._tensor.blockwise import combine, is_in_memory, update_each
from lucid._tensor.operators import OPERANDS, Operand, is_one, operator_for
from lucid._tensor.overriding import declined
from lucid._tensor.promotion import result_type, unboxed
from lucid._tensor.recording import record
from lucid._tensor.writes import update

_REALS = (float, int)

FLOAT32 = dtypes.float32.numpy

_WIDE = (dtypes.float32, dtypes.float64)


def _is_option(other: Any, x: Tensor) -> TypeGuard[float]:
    """Tell whether `other` is a real number that an operation on `x` can keep as an option."""
    return type(other) in _REALS and (x._data.dtype is FLOAT32 or x.dtype in _WIDE)


def scaled(name: str, x: Any, other: Any, alpha: Any) -> Any:
    """Return `alpha * other`, which is about to be added to `x` or taken from it."""
    dtype = result_type(x, other)
    if isinstance(alpha, float) and not dtypes.is_inexact(dtype):
        raise RuntimeError(f"{name}: alpha must be an integer for integer tensors, got {alpha}")
    if isinstance(other, Tensor) and dtype.itemsize > other.itemsize:
        other = other.to(dtype)  # or the product would round, or wrap, too early
    return other * (bool(alpha) if dtype is dtypes.bool else alpha)


def _refuse_bool(name: str, *operands: Any) -> None:
    for operand in operands:
        if isinstance(operand, Tensor) and operand.dtype is dtypes.bool:
            raise RuntimeError(f"{name}: not defined for bool tensors; use ~ or ^ instead")


def _divided(name: str, op: ops.WholeDivision, dividend: Any, divisor: Any) -> Tensor:
    dtype = result_type(dividend, divisor)
    if dtype.is_complex or dtype is dtypes.bool:
        raise RuntimeError(f"{name}: not defined for {dtype} tensors")
    if not dtype.is_floating_point:
        # Promotion comes first, since it may wrap a number such as 256 to 0.
        if not isinstance(divisor, Tensor):
            ops.refuse_zero(name, np.asarray(divisor).astype(dtype.numpy))
        elif is_in_memory(dividend, divisor):
            op.caller = name
        else:
            ops.refuse_zero(name, divisor._everything().astype(dtype.numpy, copy=False))
    return record(op, dividend, divisor)


def _of_integers(op: Gcd, x: Tensor, other: Any) -> Tensor:
    if (dtype := result_type(x, other))._kind != dtypes.INTEGRAL:
        raise RuntimeError(f"{op.function}: expected integer tensors, got {dtype}")
    return record(op, x, other)


def _dividing(x: Tensor) -> Callable[..., Tensor]:
    """Integers go in one piece, because a zero divisor must raise before anything is written."""
    return update_each if x.is_floating_point() else update


class ArithmeticMethods(TensorBase):
    __slots__ = ()

    def __add__(self: Tensor, other: Any) -> Tensor:
        if isinstance(other, Tensor):
            return record(ops.Add(), self, other)
        if _is_option(other, self):
            return record(ops.Shift(other), self)
        if not isinstance(other, OPERANDS):
            return declined(ArithmeticMethods.add, self, other)
        return record(ops.Add(), self, other)

    def __sub__(self: Tensor, other: Any) -> Tensor:
        if _is_option(other, self):
            return record(ops.Shift(-other), self)
        if not isinstance(other, OPERANDS):
            return declined(ArithmeticMethods.sub, self, other)
        if self._data.dtype is not FLOAT32:
            _refuse_bool("sub", self, other)
        return record(ops.Subtract(), self, other)

    def __rsub__(self: Tensor, other: Any) -> Tensor:
        if _is_option(other, self):
            return record(ops.SubtractFrom(other), self)
        _refuse_bool("sub", self, other)
        return record(ops.Subtract(), other, self)

    def __mul__(self: Tensor, other: Any) -> Tensor:
        if isinstance(other, Tensor):
            return record(ops.Multiply(), self, other)
        if _is_option(other, self):
            return record(ops.Scale(other), self)
        if not isinstance(other, OPERANDS):
            return declined(ArithmeticMethods.mul, self, other)
        return record(ops.Multiply(), self, other)

    def __truediv__(self: Tensor, other: Any) -> Tensor:
        if _is_option(other, self) and other:
            return record(ops.DivideBy(other), self)
        if not isinstance(other, OPERANDS):
            return declined(ArithmeticMethods.div, self, other)
        return record(ops.Divide(), self, other)

    def __rtruediv__(self: Tensor, other: Any) -> Tensor:
        return record(ops.Divide(), other, self)

    def __rpow__(self: Tensor, other: Any) -> Tensor:
        return record(ops.Power(), other, self)

    def positive(self: Tensor) -> Tensor:
        """Return `+self`, which is this tensor."""
        _refuse_bool("positive", self)
        return self

    def add(self: Tensor, other: Operand, *, alpha: Number = 1) -> Tensor:
        """Return `self + alpha * other`."""
        if is_one(alpha):
            return self + other
        if isinstance(other, Tensor) and _is_option(alpha, self):
            return record(ops.AddScaled(alpha), self, other)
        return self + scaled("add", self, other, alpha)

    def sub(self: Tensor, other: Operand, *, alpha: Number = 1) -> Tensor:
        """Return `self - alpha * other`."""
        if is_one(alpha):
            return self - other
        if isinstance(other, Tensor) and _is_option(alpha, self):
            return record(ops.AddScaled(-alpha), self, other)
        return self - scaled("sub", self, other, alpha)

    def mul(self: Tensor, other: Operand) -> Tensor:
        """Return `self * other`."""
        return self * other

    def div(self: Tensor, other: Operand, *, rounding_mode: str | None = None) -> Tensor:
        """Return `self / other`, rounded down for "floor" and towards zero for "trunc"."""
        if rounding_mode is None:
            return self / other
        if rounding_mode == "floor":
            return self.floor_divide(other)
        if rounding_mode != "trunc":
            raise RuntimeError(
                f"div: rounding_mode must be None, 'floor' or 'trunc', got {rounding_mode!r}"
            )
        if dtypes.is_inexact(result_type(self, other)):
            return (self / other).trunc()
        return _divided("div", ops.TruncDivide(), self, other)

    def true_divide(self: Tensor, other: Operand) -> Tensor:
        """Return `self / other`."""
        return self / other

    def neg(self: Tensor) -> Tensor:
        """Return `-self`."""
        if self._data.dtype is not FLOAT32:
            _refuse_bool("neg", self)
        return record(ops.Negate(), self)

    def pow(self: Tensor, exponent: Operand) -> Tensor:
        """Return `self ** exponent`."""
        exponent = unboxed(exponent)
        if isinstance(exponent, _REALS):
            if self.dtype.is_floating_point or (exponent in (2, 3) and self.is_complex()):
                return record(ops.FixedPower(float(exponent)), self)
            if exponent < 0 and not dtypes.is_inexact(result_type(self, exponent)):
                raise RuntimeError(f"pow: an integer tensor has no negative power, got {exponent}")
        return record(ops.Power(), self, exponent)

    def float_power(self: Tensor, exponent: Operand) -> Tensor:
        """Return `self ** exponent`, computed in float64 or complex128."""
        dtype = dtypes.promote_types(result_type(self, exponent), dtypes.float64)
        return self.to(dtype).pow(exponent.to(dtype) if isinstance(exponent, Tensor) else exponent)

    def square(self: Tensor) -> Tensor:
        """Return `self ** 2`."""
        return self.pow(2)

    def reciprocal(self: Tensor) -> Tensor:
        """Return `1 / self`."""
        return 1 / self

    def addcmul(self: Tensor, tensor1: Tensor, tensor2: Tensor, *, value: Number = 1) -> Tensor:
        """Return `self + value * tensor1 * tensor2`."""
        if _is_option(value, self):
            return record(ops.AddProduct(value), self, tensor1, tensor2)
        return self.add(tensor1 * tensor2, alpha=value)

    def addcdiv(self: Tensor, tensor1: Tensor, tensor2: Tensor, *, value: Number = 1) -> Tensor:
        """Return `self + value * tensor1 / tensor2`."""
        if not dtypes.is_inexact(result_type(tensor1, tensor2)):
            raise RuntimeError("addcdiv: expected a floating-point tensor1 or tensor2")
        return self.add(tensor1 / tensor2, alpha=value)

    def lerp(self: Tensor, end: Tensor, weight: Operand) -> Tensor:
        """Return `self + weight * (end - self)`."""
        if isinstance(weight := unboxed(weight), _REALS):
            return record(ops.Lerp(weight), self, end)
        return record(ops.LerpEach(), self, end, weight)

    def add_(self: Tensor, other: Operand, *, alpha: Number = 1) -> Tensor:
        """Do `add` in place."""
        if combine(self, "add_", "add", other, alpha):
            return self
        return update_each(self, "add_", ArithmeticMethods.add, other, alpha=alpha)

    def sub_(self: Tensor, other: Operand, *, alpha: Number = 1) -> Tensor:
        """Do `sub` in place."""
        if combine(self, "sub_", "add", other, -alpha):
            return self
        return update_each(self, "sub_", ArithmeticMethods.sub, other, alpha=alpha)

    def mul_(self: Tensor, other: Operand) -> Tensor:
        """Do `mul` in place."""
        if combine(self, "mul_", "multiply", other):
            return self
        return update_each(self, "mul_", ArithmeticMethods.mul, other)

    def div_(self: Tensor, other: Operand, *, rounding_mode: str | None = None) -> Tensor:
        """Do `div` in place."""
        if rounding_mode is not None:  # which may raise halfway, for an integer 0
            return update(self, "div_", ArithmeticMethods.div, other, rounding_mode=rounding_mode)
        if combine(self, "div_", "divide", other):
            return self
        return update_each(self, "div_", ArithmeticMethods.div, other)

    def true_divide_(self: Tensor, other: Operand) -> Tensor:
        """Do `true_divide` in place."""
        return update_each(self, "true_divide_", ArithmeticMethods.true_divide, other)

    def square_(self: Tensor) -> Tensor:
        """Do `square` in place."""
        return update_each(self, "square_", ArithmeticMethods.square)

    def reciprocal_(self: Tensor) -> Tensor:
        """Do `reciprocal` in place."""
        return update_each(self, "reciprocal_", ArithmeticMethods.reciprocal)

    def neg_(self: Tensor) -> Tensor:
        """Do `neg` in place."""
        return update_each(self, "neg_", ArithmeticMethods.neg)

    def pow_(self: Tensor, exponent: Operand) -> Tensor:
        """Do `pow` in place."""
        return update_each(self, "pow_", ArithmeticMethods.pow, exponent)

    def addcmul_(self: Tensor, tensor1: Tensor, tensor2: Tensor, *, value: Number = 1) -> Tensor:
        """Do `addcmul` in place."""
        return update_each(
            self, "addcmul_", ArithmeticMethods.addcmul, tensor1, tensor2, value=value
        )

    def addcdiv_(self: Tensor, tensor1: Tensor, tensor2: Tensor, *, value: Number = 1) -> Tensor:
        """Do `addcdiv` in place."""
        return update_each(
            self, "addcdiv_", ArithmeticMethods.addcdiv, tensor1, tensor2, value=value
        )

    def lerp_(self: Tensor, end: Tensor, weight: Operand) -> Tensor:
        """Do `lerp` in place."""
        return update_each(self, "lerp_", ArithmeticMethods.lerp, end, weight)

    subtract, multiply, divide, negative = sub, mul, div, neg
    subtract_, multiply_, divide_, negative_ = sub_, mul_, div_, neg_
    __pos__ = positive
    __radd__, __rmul__, __neg__, __pow__ = __add__, __mul__, neg, operator_for(pow)
    __iadd__, __isub__, __imul__ = operator_for(add_), operator_for(sub_), operator_for(mul_)
    __itruediv__, __ipow__ = operator_for(div_), operator_for(pow_)

    def floor_divide(self: Tensor, other: Operand) -> Tensor:
        """Return `self // other`: the quotient, rounded down."""
        return _divided("floor_divide", FloorDivide(), self, other)

    def remainder(self: Tensor, other: Operand) -> Tensor:
        """Return `self % other`, which has the sign of `other`."""
        return _divided("remainder", Remainder(), self, other)

    def fmod(self: Tensor, other: Operand) -> Tensor:
        """Return the remainder that has the sign of `self`, as in C."""
        return _divided("fmod", Fmod(), self, other)

    def gcd(self: Tensor, other: Operand) -> Tensor:
        """Return the greatest common divisor of each pair of integers."""
        return _of_integers(Gcd(), self, other)

    def lcm(self: Tensor, other: Operand) -> Tensor:
        """Return the least common multiple of each pair of integers."""
        return _of_integers(ops.Lcm(), self, other)

    def floor_divide_(self: Tensor, other: Operand) -> Tensor:
        """Do `floor_divide` in place."""
        return _dividing(self)(self, "floor_divide_", ArithmeticMethods.floor_divide, other)

    def remainder_(self: Tensor, other: Operand) -> Tensor:
        """Do `remainder` in place."""
        return _dividing(self)(self, "remainder_", ArithmeticMethods.remainder, other)

    def fmod_(self: Tensor, other: Operand) -> Tensor:
        """Do `fmod` in place."""
        return _dividing(self)(self, "fmod_", ArithmeticMethods.fmod, other)

    def gcd_(self: Tensor, other: Operand) -> Tensor:
        """Do `gcd` in place."""
        return update(self, "gcd_", ArithmeticMethods.gcd, other)

    def lcm_(self: Tensor, other: Operand) -> Tensor:
        """Do `lcm` in place."""
        return update(self, "lcm_", ArithmeticMethods.lcm, other)

    def __rfloordiv__(self: Tensor, other: Any) -> Tensor:
        return _divided("floor_divide", FloorDivide(), other, self)

    def __rmod__(self: Tensor, other: Any) -> Tensor:
        return _divided("remainder", Remainder(), other, self)

    __floordiv__, __ifloordiv__ = operator_for(floor_divide), operator_for(floor_divide_)
    __mod__, __imod__ = operator_for(remainder), operator_for(remainder_)

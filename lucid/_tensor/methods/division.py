"""Methods that divide with a remainder."""

from __future__ import annotations

from typing import Any

import numpy as np

from lucid._backend import dtypes
from lucid._graph import Operation
from lucid._ops import binary as ops
from lucid._tensor.base import Tensor, TensorBase
from lucid._tensor.methods.arithmetic import Operand
from lucid._tensor.operators import operator_for
from lucid._tensor.promotion import result_type
from lucid._tensor.recording import record
from lucid._tensor.writes import update


def _divided(name: str, op: Operation, dividend: Any, divisor: Any) -> Tensor:
    dtype = result_type(dividend, divisor)
    if dtype.is_complex or dtype is dtypes.bool:
        raise RuntimeError(f"{name}: not defined for {dtype} tensors")
    if not dtype.is_floating_point:
        values = divisor._host() if isinstance(divisor, Tensor) else divisor
        if not np.all(values):
            raise RuntimeError(f"{name}: ZeroDivisionError: an integer cannot be divided by zero")
    return record(op, dividend, divisor)


class Division(TensorBase):
    __slots__ = ()

    def floor_divide(self: Tensor, other: Operand) -> Tensor:
        """Return `self // other`: the quotient, rounded down."""
        return _divided("floor_divide", ops.FloorDivide(), self, other)

    def remainder(self: Tensor, other: Operand) -> Tensor:
        """Return `self % other`, which has the sign of `other`."""
        return _divided("remainder", ops.Remainder(), self, other)

    def fmod(self: Tensor, other: Operand) -> Tensor:
        """Return the remainder that has the sign of `self`, as in C."""
        return _divided("fmod", ops.Fmod(), self, other)

    def gcd(self: Tensor, other: Operand) -> Tensor:
        """Return the greatest common divisor of each pair of integers."""
        if (dtype := result_type(self, other))._kind != dtypes.INTEGRAL:
            raise RuntimeError(f"gcd: expected integer tensors, got {dtype}")
        return record(ops.Gcd(), self, other)

    def lcm(self: Tensor, other: Operand) -> Tensor:
        """Return the least common multiple of each pair of integers."""
        return (self // self.gcd(other).clamp(min=1) * other).abs()

    def floor_divide_(self: Tensor, other: Operand) -> Tensor:
        """Do `floor_divide` in place."""
        return update(self, "floor_divide_", Division.floor_divide, other)

    def remainder_(self: Tensor, other: Operand) -> Tensor:
        """Do `remainder` in place."""
        return update(self, "remainder_", Division.remainder, other)

    def fmod_(self: Tensor, other: Operand) -> Tensor:
        """Do `fmod` in place."""
        return update(self, "fmod_", Division.fmod, other)

    def gcd_(self: Tensor, other: Operand) -> Tensor:
        """Do `gcd` in place."""
        return update(self, "gcd_", Division.gcd, other)

    def lcm_(self: Tensor, other: Operand) -> Tensor:
        """Do `lcm` in place."""
        return update(self, "lcm_", Division.lcm, other)

    def __rfloordiv__(self: Tensor, other: Any) -> Tensor:
        return _divided("floor_divide", ops.FloorDivide(), other, self)

    def __rmod__(self: Tensor, other: Any) -> Tensor:
        return _divided("remainder", ops.Remainder(), other, self)

    __floordiv__, __ifloordiv__ = operator_for(floor_divide), operator_for(floor_divide_)
    __mod__, __imod__ = operator_for(remainder), operator_for(remainder_)

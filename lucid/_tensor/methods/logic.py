"""Methods that combine truth values or bits."""

from __future__ import annotations

from typing import Any

from lucid._backend import dtypes
from lucid._ops.selection import Discrete
from lucid._tensor.base import Tensor, TensorBase
from lucid._tensor.blockwise import update_each
from lucid._tensor.methods.arithmetic import Operand
from lucid._tensor.operators import operator_for
from lucid._tensor.promotion import common, result_type
from lucid._tensor.recording import record


def _bitwise(function: str, *operands: Any) -> Tensor:
    if dtypes.is_inexact(dtype := result_type(*operands)):
        raise RuntimeError(f"{function}: expected integer or bool tensors, got {dtype}")
    return record(Discrete(function), *operands)


def _logical(function: str, x: Tensor, other: Any) -> Tensor:
    return record(Discrete(function), x.bool(), other != 0)


def _shifted(function: str, x: Any, count: Any) -> Tensor:
    """Shift bits. A count beyond the width, which hardware would wrap, shifts them all out."""
    x, count = common(function, x, count)
    if x.dtype._kind != dtypes.INTEGRAL:
        raise RuntimeError(f"{function}: expected integer tensors, got {x.dtype}")
    last = 8 * x.itemsize - 1
    beyond = (count < 0) | (count > last)
    shifted = _bitwise(function, x, count.masked_fill(beyond, last))
    return (
        shifted if function == "right_shift" and x.is_signed() else shifted.masked_fill(beyond, 0)
    )


class Logic(TensorBase):
    __slots__ = ()

    def logical_and(self: Tensor, other: Operand) -> Tensor:
        """Tell where both elements are not zero."""
        return _logical("logical_and", self, other)

    def logical_or(self: Tensor, other: Operand) -> Tensor:
        """Tell where at least one of the elements is not zero."""
        return _logical("logical_or", self, other)

    def logical_xor(self: Tensor, other: Operand) -> Tensor:
        """Tell where exactly one of the elements is not zero."""
        return _logical("not_equal", self, other)

    def bitwise_and(self: Tensor, other: Operand) -> Tensor:
        """Return `self & other`."""
        return _bitwise("bitwise_and", self, other)

    def bitwise_or(self: Tensor, other: Operand) -> Tensor:
        """Return `self | other`."""
        return _bitwise("bitwise_or", self, other)

    def bitwise_xor(self: Tensor, other: Operand) -> Tensor:
        """Return `self ^ other`."""
        return _bitwise("bitwise_xor", self, other)

    def bitwise_left_shift(self: Tensor, other: Operand) -> Tensor:
        """Return `self << other`."""
        return _shifted("left_shift", self, other)

    def bitwise_right_shift(self: Tensor, other: Operand) -> Tensor:
        """Return `self >> other`."""
        return _shifted("right_shift", self, other)

    def logical_not(self: Tensor) -> Tensor:
        """Tell which elements are zero."""
        return ~self.bool()

    def bitwise_not(self: Tensor) -> Tensor:
        """Return `~self`."""
        return _bitwise("logical_not" if self.dtype is dtypes.bool else "bitwise_invert", self)

    def logical_and_(self: Tensor, other: Operand) -> Tensor:
        """Do `logical_and` in place."""
        return update_each(self, "logical_and_", Logic.logical_and, other)

    def logical_or_(self: Tensor, other: Operand) -> Tensor:
        """Do `logical_or` in place."""
        return update_each(self, "logical_or_", Logic.logical_or, other)

    def logical_xor_(self: Tensor, other: Operand) -> Tensor:
        """Do `logical_xor` in place."""
        return update_each(self, "logical_xor_", Logic.logical_xor, other)

    def bitwise_and_(self: Tensor, other: Operand) -> Tensor:
        """Do `bitwise_and` in place."""
        return update_each(self, "bitwise_and_", Logic.bitwise_and, other)

    def bitwise_or_(self: Tensor, other: Operand) -> Tensor:
        """Do `bitwise_or` in place."""
        return update_each(self, "bitwise_or_", Logic.bitwise_or, other)

    def bitwise_xor_(self: Tensor, other: Operand) -> Tensor:
        """Do `bitwise_xor` in place."""
        return update_each(self, "bitwise_xor_", Logic.bitwise_xor, other)

    def bitwise_left_shift_(self: Tensor, other: Operand) -> Tensor:
        """Do `bitwise_left_shift` in place."""
        return update_each(self, "bitwise_left_shift_", Logic.bitwise_left_shift, other)

    def bitwise_right_shift_(self: Tensor, other: Operand) -> Tensor:
        """Do `bitwise_right_shift` in place."""
        return update_each(self, "bitwise_right_shift_", Logic.bitwise_right_shift, other)

    def logical_not_(self: Tensor) -> Tensor:
        """Do `logical_not` in place."""
        return update_each(self, "logical_not_", Logic.logical_not)

    def bitwise_not_(self: Tensor) -> Tensor:
        """Do `bitwise_not` in place."""
        return update_each(self, "bitwise_not_", Logic.bitwise_not)

    def __rlshift__(self: Tensor, other: Any) -> Tensor:
        return _shifted("left_shift", other, self)

    def __rrshift__(self: Tensor, other: Any) -> Tensor:
        return _shifted("right_shift", other, self)

    __and__ = __rand__ = operator_for(bitwise_and)
    __or__ = __ror__ = operator_for(bitwise_or)
    __xor__ = __rxor__ = operator_for(bitwise_xor)
    __iand__, __ior__, __ixor__ = (
        operator_for(bitwise_and_),
        operator_for(bitwise_or_),
        operator_for(bitwise_xor_),
    )
    __lshift__, __ilshift__ = operator_for(bitwise_left_shift), operator_for(bitwise_left_shift_)
    __rshift__, __irshift__ = operator_for(bitwise_right_shift), operator_for(bitwise_right_shift_)
    __invert__ = bitwise_not

"""Methods that compare elements, combine truth values, and choose by them."""

from __future__ import annotations

import math
from typing import Any

from lucid._backend import dtypes
from lucid._ops import selection as ops
from lucid._tensor.arguments import broadcast
from lucid._tensor.base import Tensor, TensorBase
from lucid._tensor.construction import checked_number
from lucid._tensor.methods.arithmetic import OPERANDS, Operand
from lucid._tensor.promotion import common, result_type, same_device
from lucid._tensor.recording import record, record2
from lucid._tensor.writes import update


def _compare(function: str, x: Tensor, other: Any) -> Tensor:
    if isinstance(other, int) and not 0 <= other < 128 and not dtypes.is_inexact(x.dtype):
        x = x if x.itemsize == 8 else x.long()  # the number may be out of a small dtype's range
    if function not in ("equal", "not_equal") and result_type(x, other).is_complex:
        raise RuntimeError(f"{function}: complex numbers have no order")
    return record(ops.Discrete(function), (x, other))


def _bitwise(function: str, *operands: Any) -> Tensor:
    if dtypes.is_inexact(dtype := result_type(*operands)):
        raise RuntimeError(f"{function}: expected integer or bool tensors, got {dtype}")
    return record(ops.Discrete(function), operands)


def where(condition: Any, input: Any, other: Any) -> Tensor:
    """Return `input` where `condition` is true, and `other` elsewhere."""
    mask, *choices = same_device("where", (condition, input, other), lists=True)
    if not isinstance(mask, Tensor) or mask.dtype is not dtypes.bool:
        raise RuntimeError(f"where: the condition must be a bool tensor, got {condition!r:.80}")
    _, *choices = common("where", mask.new_zeros(()), *choices)
    return record(ops.Where(), (mask, *choices))


class Comparison(TensorBase):
    __slots__ = ()

    def eq(self: Tensor, other: Operand) -> Tensor:
        """Return `self == other`, element by element."""
        return _compare("equal", self, other)

    def ne(self: Tensor, other: Operand) -> Tensor:
        """Return `self != other`, element by element."""
        return _compare("not_equal", self, other)

    def lt(self: Tensor, other: Operand) -> Tensor:
        """Return `self < other`, element by element."""
        return _compare("less", self, other)

    def le(self: Tensor, other: Operand) -> Tensor:
        """Return `self <= other`, element by element."""
        return _compare("less_equal", self, other)

    def gt(self: Tensor, other: Operand) -> Tensor:
        """Return `self > other`, element by element."""
        return _compare("greater", self, other)

    def ge(self: Tensor, other: Operand) -> Tensor:
        """Return `self >= other`, element by element."""
        return _compare("greater_equal", self, other)

    def bitwise_and(self: Tensor, other: Operand) -> Tensor:
        """Return `self & other`."""
        return _bitwise("bitwise_and", self, other)

    def bitwise_or(self: Tensor, other: Operand) -> Tensor:
        """Return `self | other`."""
        return _bitwise("bitwise_or", self, other)

    def bitwise_xor(self: Tensor, other: Operand) -> Tensor:
        """Return `self ^ other`."""
        return _bitwise("bitwise_xor", self, other)

    def bitwise_not(self: Tensor) -> Tensor:
        """Return `~self`."""
        return _bitwise("logical_not" if self.dtype is dtypes.bool else "bitwise_invert", self)

    def isnan(self: Tensor) -> Tensor:
        """Tell which elements are NaN."""
        return self != self

    def isinf(self: Tensor) -> Tensor:
        """Tell which elements are infinite."""
        return self.detach().abs() == math.inf

    def isfinite(self: Tensor) -> Tensor:
        """Tell which elements are neither NaN nor infinite."""
        return self.detach().abs() < math.inf

    def equal(self: Tensor, other: Tensor) -> bool:
        """Tell whether two tensors have the same shape and elements."""
        return self.shape == other.shape and bool((self == other).all())

    def maximum(self: Tensor, other: Operand) -> Tensor:
        """Return the greater of each pair of elements. Equal ones share the gradient."""
        return record2(ops.Maximum(), self, other)

    def minimum(self: Tensor, other: Operand) -> Tensor:
        """Return the lesser of each pair of elements. Equal ones share the gradient."""
        return record2(ops.Minimum(), self, other)

    def clamp(self: Tensor, min: Operand | None = None, max: Operand | None = None) -> Tensor:
        """Limit each element to the range from `min` to `max`."""
        if min is None and max is None:
            raise RuntimeError("clamp: give at least one of min and max")
        return record(ops.Clamp(), (self, min, max))

    def clamp_(self: Tensor, min: Operand | None = None, max: Operand | None = None) -> Tensor:
        return update(self, "clamp_", Comparison.clamp, min, max)

    def where(self: Tensor, condition: Tensor, other: Operand) -> Tensor:
        """Return this tensor where `condition` is true, and `other` elsewhere."""
        return where(condition, self, other)

    def masked_fill(self: Tensor, mask: Tensor, value: Operand) -> Tensor:
        """Return a copy that holds the number `value` where `mask` is true."""
        if not isinstance(value, Tensor):
            value = self.new_full((), checked_number("masked_fill", value, self.dtype))
        elif value.ndim:
            raise RuntimeError(f"masked_fill: value must be 0-d, got shape {value.shape}")
        broadcast("masked_fill", self.shape, mask.shape)
        return where(mask, value.to(self.device, self.dtype), self)

    def masked_fill_(self: Tensor, mask: Tensor, value: Operand) -> Tensor:
        return update(self, "masked_fill_", Comparison.masked_fill, mask, value)

    def __eq__(self: Tensor, other: Any) -> Tensor:  # type: ignore[override]
        return self.eq(other) if isinstance(other, OPERANDS) else NotImplemented

    def __ne__(self: Tensor, other: Any) -> Tensor:  # type: ignore[override]
        return self.ne(other) if isinstance(other, OPERANDS) else NotImplemented

    __lt__, __le__, __gt__, __ge__ = lt, le, gt, ge
    __and__ = __rand__ = bitwise_and
    __or__ = __ror__ = bitwise_or
    __xor__ = __rxor__ = bitwise_xor
    __invert__ = bitwise_not
    clip, clip_ = clamp, clamp_

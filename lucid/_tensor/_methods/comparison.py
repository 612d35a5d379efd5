"""Methods that compare elements, choose between them, and combine their bits."""

from __future__ import annotations

import math
from typing import Any

from lucid._backend import dtypes, numpy_xp
from lucid._ops import comparison as ops
from lucid._ops import formulas
from lucid._ops.reductions import AllEqual
from lucid._tensor._methods.complex_numbers import view_as_complex, view_as_real
from lucid._tensor.base import Tensor, TensorBase
from lucid._tensor.blockwise import fill_where, update_each
from lucid._tensor.construction import checked_number
from lucid._tensor.operators import OPERANDS, Operand, operator_for
from lucid._tensor.promotion import common, plain_operands, result_type, same_device
from lucid._tensor.recording import record
from lucid._tensor.untracking import fixed


def wide_enough(x: Any, other: Any) -> Any:
    """Return `x` in a dtype that holds `other`, a number to compare it with."""
    if isinstance(other, int) and not 0 <= other < 128 and isinstance(x, Tensor):
        return x if x.itemsize == 8 or dtypes.is_inexact(x.dtype) else x.long()
    return x


def _compare(function: str, x: Tensor, other: Any) -> Tensor:
    if function not in ("equal", "not_equal"):
        check_real(function, x, other)
    return record(ops.Predicate(function), wide_enough(x, other), other)


def check_real(name: str, *operands: Any) -> None:
    for operand in operands:
        if isinstance(operand, complex) or (isinstance(operand, Tensor) and operand.is_complex()):
            raise RuntimeError(f"{name}: not defined for complex numbers")


def where(condition: Any, input: Any, other: Any, name: str = "where") -> Tensor:
    """Return `input` where `condition` is true, and `other` elsewhere."""
    if input is None or other is None:
        raise TypeError(f"{name}: expected a tensor or a number on each side, got None")
    if isinstance(condition, Tensor) and condition._data.dtype is numpy_xp.bool:
        plain = plain_operands((input, other))
        if plain is not None:
            return record(ops.Where(), condition, *plain)
    mask, *choices = same_device(name, (condition, input, other), lists=True)
    if not isinstance(mask, Tensor) or mask.dtype is not dtypes.bool:
        raise RuntimeError(f"{name}: the mask must be a bool tensor, got {condition!r:.80}")
    _, *choices = common(name, mask.new_zeros(()), *choices)
    return record(ops.Where(), mask, *choices)


def _bitwise(function: str, *operands: Any) -> Tensor:
    if dtypes.is_inexact(dtype := result_type(*operands)):
        raise RuntimeError(f"{function}: expected integer or bool tensors, got {dtype}")
    if dtype is dtypes.bool:
        return record(ops.Predicate(function.replace("bitwise", "logical")), *operands)
    return record(ops.Discrete(function), *operands)


def _logical(function: str, x: Tensor, other: Any) -> Tensor:
    if not isinstance(other, Tensor) or other.dtype is not x.dtype or x.is_complex():
        x, other = x.bool(), other != 0  # promotion could round a small number to 0
    return record(ops.Predicate(function), x, other)


def _shifted(function: str, x: Any, count: Any) -> Tensor:
    x, count = common(function, x, count)
    if x.dtype._kind != dtypes.INTEGRAL:
        raise RuntimeError(f"{function}: expected integer tensors, got {x.dtype}")
    return record(ops.ShiftBits(function), x, count)


class ComparisonMethods(TensorBase):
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

    def isnan(self: Tensor) -> Tensor:
        """Tell which elements are NaN."""
        return self != self

    def isinf(self: Tensor) -> Tensor:
        """Tell which elements are infinite."""
        x = fixed(self)
        if not dtypes.is_inexact(x.dtype):
            return x.new_zeros(x.shape, dtype=dtypes.bool)
        return view_as_real(x).isinf().any(-1) if x.is_complex() else x.abs() == math.inf

    def isfinite(self: Tensor) -> Tensor:
        """Tell which elements are neither NaN nor infinite."""
        if not dtypes.is_inexact(self.dtype):
            return self.new_ones(self.shape, dtype=dtypes.bool)
        x = fixed(self)
        return ~(x.isnan() | x.isinf()) if x.is_complex() else abs(x) < math.inf

    def isposinf(self: Tensor) -> Tensor:
        """Tell which elements are positive infinity."""
        return self == math.inf if dtypes.is_inexact(self.dtype) else self.isinf()

    def isneginf(self: Tensor) -> Tensor:
        """Tell which elements are negative infinity."""
        return self == -math.inf if dtypes.is_inexact(self.dtype) else self.isinf()

    def isclose(
        self: Tensor,
        other: Operand,
        rtol: float = 1e-5,
        atol: float = 1e-8,
        equal_nan: bool = False,
    ) -> Tensor:
        """Tell where `abs(self - other) <= atol + rtol * abs(other)`."""
        if rtol < 0 or atol < 0:
            raise RuntimeError(f"isclose: rtol and atol cannot be negative, got {rtol} and {atol}")
        a, b = map(fixed, common("isclose", self, other))
        close = (a == b) | (a.isnan() & b.isnan()) if equal_nan else a == b
        if not dtypes.is_inexact(a.dtype):  # subtract first, and in an order that cannot wrap
            a, b = a.long(), b.long()
            return close | ((a.maximum(b) - a.minimum(b)).abs() <= atol + rtol * b.abs())
        distance = (a - b).abs()
        return close | ((distance < math.inf) & (distance <= atol + rtol * b.abs()))

    def allclose(
        self: Tensor,
        other: Operand,
        rtol: float = 1e-5,
        atol: float = 1e-8,
        equal_nan: bool = False,
    ) -> bool:
        """Tell whether `isclose` holds for every element."""
        return bool(self.isclose(other, rtol, atol, equal_nan).all())

    def equal(self: Tensor, other: Tensor) -> bool:
        """Tell whether two tensors have the same shape and elements."""
        if not isinstance(other, Tensor) or self._data.dtype is not other._data.dtype:
            return self.shape == other.shape and bool((self == other).all())
        return self._data.shape == other._data.shape and bool(record(AllEqual(), self, other))

    def is_nonzero(self: Tensor) -> bool:
        """Tell whether the one element is not zero."""
        return bool(self)

    def maximum(self: Tensor, other: Operand) -> Tensor:
        """Return the greater of each pair of elements. Equal ones share the gradient."""
        check_real("maximum", self, other)
        return record(ops.Maximum(), self, other)

    def minimum(self: Tensor, other: Operand) -> Tensor:
        """Return the lesser of each pair of elements. Equal ones share the gradient."""
        check_real("minimum", self, other)
        return record(ops.Minimum(), self, other)

    def fmax(self: Tensor, other: Operand) -> Tensor:
        """Return the greater of each pair of elements, passing over a NaN."""
        check_real("fmax", self, other)
        return record(formulas.Fmax(), self, other)

    def fmin(self: Tensor, other: Operand) -> Tensor:
        """Return the lesser of each pair of elements, passing over a NaN."""
        check_real("fmin", self, other)
        return record(formulas.Fmin(), self, other)

    def clamp(self: Tensor, min: Operand | None = None, max: Operand | None = None) -> Tensor:
        """Limit each element to the range from `min` to `max`.

        >>> lucid.arange(4).clamp(1, 2)
        tensor([1, 1, 2, 2])
        """
        if min is None and max is None:
            raise RuntimeError("clamp: give at least one of min and max")
        check_real("clamp", self, min, max)
        return record(ops.Clamp(), self, min, max)

    def clamp_(self: Tensor, min: Operand | None = None, max: Operand | None = None) -> Tensor:
        """Do `clamp` in place."""
        return update_each(self, "clamp_", ComparisonMethods.clamp, min, max)

    def clamp_min(self: Tensor, min: Operand) -> Tensor:
        """Return `self.clamp(min=min)`."""
        return self.clamp(min=min)

    def clamp_max(self: Tensor, max: Operand) -> Tensor:
        """Return `self.clamp(max=max)`."""
        return self.clamp(max=max)

    def clamp_min_(self: Tensor, min: Operand) -> Tensor:
        """Do `clamp_min` in place."""
        return update_each(self, "clamp_min_", ComparisonMethods.clamp_min, min)

    def clamp_max_(self: Tensor, max: Operand) -> Tensor:
        """Do `clamp_max` in place."""
        return update_each(self, "clamp_max_", ComparisonMethods.clamp_max, max)

    def nan_to_num(
        self: Tensor,
        nan: float | None = 0.0,
        posinf: float | None = None,
        neginf: float | None = None,
    ) -> Tensor:
        """Replace NaN and the infinities, by default with 0 and the dtype's limits."""
        if self.is_complex():
            return view_as_complex(view_as_real(self).nan_to_num(nan, posinf, neginf))
        if not self.is_floating_point():
            return self.clone()
        top = dtypes.finfo(self.dtype).max
        pairs = (nan, 0.0), (posinf, top), (neginf, -top)
        fills: list[Any] = [default if given is None else given for given, default in pairs]
        if any(isinstance(fill, Tensor) for fill in fills):  # which may need a gradient
            x = self.masked_fill(self.isposinf(), fills[1]).masked_fill(self.isneginf(), fills[2])
            return x.masked_fill(self.isnan(), fills[0])
        numbers = [float(checked_number("nan_to_num", fill, self.dtype)) for fill in fills]
        return record(formulas.NanToNum(*numbers), self)

    def nan_to_num_(
        self: Tensor,
        nan: float | None = 0.0,
        posinf: float | None = None,
        neginf: float | None = None,
    ) -> Tensor:
        """Do `nan_to_num` in place."""
        return update_each(self, "nan_to_num_", ComparisonMethods.nan_to_num, nan, posinf, neginf)

    def where(self: Tensor, condition: Tensor, other: Operand) -> Tensor:
        """Return this tensor where `condition` is true, and `other` elsewhere."""
        return where(condition, self, other)

    def masked_fill(self: Tensor, mask: Tensor, value: Operand) -> Tensor:
        """Return a copy that holds the number `value` where `mask` is true.

        >>> lucid.ones(2).masked_fill(lucid.tensor([False, True]), -lucid.inf)
        tensor([  1., -inf])
        """
        if not isinstance(value, Tensor):
            number = checked_number("masked_fill", value, self.dtype)
            filling = (
                number if self._data.dtype is dtypes.float32.numpy else self.new_full((), number)
            )
        elif value.ndim or (value.is_complex() and not self.is_complex()):
            raise RuntimeError(
                f"masked_fill: expected one value for a {self.dtype} tensor, got {value.dtype} of "
                f"shape {value.shape}"
            )
        else:
            filling = value.to(self.device, self.dtype)
        return where(mask, filling, self, "masked_fill")

    def masked_fill_(self: Tensor, mask: Tensor, value: Operand) -> Tensor:
        """Do `masked_fill` in place."""
        return fill_where(self, "masked_fill_", mask, value)

    def eq_(self: Tensor, other: Operand) -> Tensor:
        """Do `eq` in place."""
        return update_each(self, "eq_", ComparisonMethods.eq, other)

    def ne_(self: Tensor, other: Operand) -> Tensor:
        """Do `ne` in place."""
        return update_each(self, "ne_", ComparisonMethods.ne, other)

    def lt_(self: Tensor, other: Operand) -> Tensor:
        """Do `lt` in place."""
        return update_each(self, "lt_", ComparisonMethods.lt, other)

    def le_(self: Tensor, other: Operand) -> Tensor:
        """Do `le` in place."""
        return update_each(self, "le_", ComparisonMethods.le, other)

    def gt_(self: Tensor, other: Operand) -> Tensor:
        """Do `gt` in place."""
        return update_each(self, "gt_", ComparisonMethods.gt, other)

    def ge_(self: Tensor, other: Operand) -> Tensor:
        """Do `ge` in place."""
        return update_each(self, "ge_", ComparisonMethods.ge, other)

    def __eq__(self: Tensor, other: Any) -> Tensor:  # type: ignore[override]
        return self.eq(other) if isinstance(other, OPERANDS) else NotImplemented

    def __ne__(self: Tensor, other: Any) -> Tensor:  # type: ignore[override]
        return self.ne(other) if isinstance(other, OPERANDS) else NotImplemented

    __lt__, __le__ = operator_for(lt), operator_for(le)
    __gt__, __ge__ = operator_for(gt), operator_for(ge)
    less, less_equal, greater, greater_equal, not_equal = lt, le, gt, ge, ne
    clip, clip_ = clamp, clamp_

    def logical_and(self: Tensor, other: Operand) -> Tensor:
        """Tell where both elements are not zero."""
        return _logical("logical_and", self, other)

    def logical_or(self: Tensor, other: Operand) -> Tensor:
        """Tell where at least one of the elements is not zero."""
        return _logical("logical_or", self, other)

    def logical_xor(self: Tensor, other: Operand) -> Tensor:
        """Tell where exactly one of the elements is not zero."""
        return _logical("logical_xor", self, other)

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
        return record(ops.Predicate("equal"), self, False)

    def bitwise_not(self: Tensor) -> Tensor:
        """Return `~self`."""
        return self.logical_not() if self.dtype is dtypes.bool else _bitwise("bitwise_invert", self)

    def logical_and_(self: Tensor, other: Operand) -> Tensor:
        """Do `logical_and` in place."""
        return update_each(self, "logical_and_", ComparisonMethods.logical_and, other)

    def logical_or_(self: Tensor, other: Operand) -> Tensor:
        """Do `logical_or` in place."""
        return update_each(self, "logical_or_", ComparisonMethods.logical_or, other)

    def logical_xor_(self: Tensor, other: Operand) -> Tensor:
        """Do `logical_xor` in place."""
        return update_each(self, "logical_xor_", ComparisonMethods.logical_xor, other)

    def bitwise_and_(self: Tensor, other: Operand) -> Tensor:
        """Do `bitwise_and` in place."""
        return update_each(self, "bitwise_and_", ComparisonMethods.bitwise_and, other)

    def bitwise_or_(self: Tensor, other: Operand) -> Tensor:
        """Do `bitwise_or` in place."""
        return update_each(self, "bitwise_or_", ComparisonMethods.bitwise_or, other)

    def bitwise_xor_(self: Tensor, other: Operand) -> Tensor:
        """Do `bitwise_xor` in place."""
        return update_each(self, "bitwise_xor_", ComparisonMethods.bitwise_xor, other)

    def bitwise_left_shift_(self: Tensor, other: Operand) -> Tensor:
        """Do `bitwise_left_shift` in place."""
        return update_each(self, "bitwise_left_shift_", ComparisonMethods.bitwise_left_shift, other)

    def bitwise_right_shift_(self: Tensor, other: Operand) -> Tensor:
        """Do `bitwise_right_shift` in place."""
        return update_each(
            self, "bitwise_right_shift_", ComparisonMethods.bitwise_right_shift, other
        )

    def logical_not_(self: Tensor) -> Tensor:
        """Do `logical_not` in place."""
        return update_each(self, "logical_not_", ComparisonMethods.logical_not)

    def bitwise_not_(self: Tensor) -> Tensor:
        """Do `bitwise_not` in place."""
        return update_each(self, "bitwise_not_", ComparisonMethods.bitwise_not)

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

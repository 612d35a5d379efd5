"""Methods that compare elements, and choose between them."""

from __future__ import annotations

import math
from typing import Any

from lucid._backend import dtypes, numpy_xp
from lucid._ops import selection as ops
from lucid._tensor.base import Tensor, TensorBase
from lucid._tensor.blockwise import update_each
from lucid._tensor.construction import checked_number
from lucid._tensor.methods.complex_numbers import view_as_complex, view_as_real
from lucid._tensor.operators import OPERANDS, Operand, operator_for
from lucid._tensor.promotion import common, plain_operands, same_device
from lucid._tensor.recording import record


def _compare(function: str, x: Tensor, other: Any) -> Tensor:
    if isinstance(other, int) and not 0 <= other < 128 and not dtypes.is_inexact(x.dtype):
        x = x if x.itemsize == 8 else x.long()  # the number may be out of a small dtype's range
    if function not in ("equal", "not_equal"):
        check_real(function, x, other)
    return record(ops.Discrete(function), x, other)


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

    def isnan(self: Tensor) -> Tensor:
        """Tell which elements are NaN."""
        return self != self

    def isinf(self: Tensor) -> Tensor:
        """Tell which elements are infinite."""
        x = self.detach()
        return view_as_real(x).isinf().any(-1) if x.is_complex() else x.abs() == math.inf

    def isfinite(self: Tensor) -> Tensor:
        """Tell which elements are neither NaN nor infinite."""
        return (
            ~(self.isnan() | self.isinf()) if self.is_complex() else abs(self.detach()) < math.inf
        )

    def isposinf(self: Tensor) -> Tensor:
        """Tell which elements are positive infinity."""
        return self == math.inf

    def isneginf(self: Tensor) -> Tensor:
        """Tell which elements are negative infinity."""
        return self == -math.inf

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
        a, b = (x.detach() for x in common("isclose", self, other))
        close = (a == b) | (a.isnan() & b.isnan()) if equal_nan else a == b
        if not dtypes.is_inexact(a.dtype):  # subtract first, and in an order that cannot wrap
            a, b = a.long(), b.long()
            return close | ((a.maximum(b) - a.minimum(b)).abs() <= atol + rtol * b.abs())
        distance = (a - b).abs()
        return close | (distance.isfinite() & (distance <= atol + rtol * b.abs()))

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
        return self.shape == other.shape and bool((self == other).all())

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
        a, b = common("fmax", self, other)
        return where((a >= b) | b.isnan(), a, b)

    def fmin(self: Tensor, other: Operand) -> Tensor:
        """Return the lesser of each pair of elements, passing over a NaN."""
        a, b = common("fmin", self, other)
        return where((a <= b) | b.isnan(), a, b)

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
        return update_each(self, "clamp_", Comparison.clamp, min, max)

    def clamp_min(self: Tensor, min: Operand) -> Tensor:
        """Return `self.clamp(min=min)`."""
        return self.clamp(min=min)

    def clamp_max(self: Tensor, max: Operand) -> Tensor:
        """Return `self.clamp(max=max)`."""
        return self.clamp(max=max)

    def clamp_min_(self: Tensor, min: Operand) -> Tensor:
        """Do `clamp_min` in place."""
        return update_each(self, "clamp_min_", Comparison.clamp_min, min)

    def clamp_max_(self: Tensor, max: Operand) -> Tensor:
        """Do `clamp_max` in place."""
        return update_each(self, "clamp_max_", Comparison.clamp_max, max)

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
        limits = dtypes.finfo(self.dtype)
        x = self.masked_fill(self.isposinf(), limits.max if posinf is None else posinf)
        x = x.masked_fill(self.isneginf(), limits.min if neginf is None else neginf)
        return x.masked_fill(self.isnan(), 0.0 if nan is None else nan)

    def nan_to_num_(
        self: Tensor,
        nan: float | None = 0.0,
        posinf: float | None = None,
        neginf: float | None = None,
    ) -> Tensor:
        """Do `nan_to_num` in place."""
        return update_each(self, "nan_to_num_", Comparison.nan_to_num, nan, posinf, neginf)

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
        return update_each(self, "masked_fill_", Comparison.masked_fill, mask, value)

    def eq_(self: Tensor, other: Operand) -> Tensor:
        """Do `eq` in place."""
        return update_each(self, "eq_", Comparison.eq, other)

    def ne_(self: Tensor, other: Operand) -> Tensor:
        """Do `ne` in place."""
        return update_each(self, "ne_", Comparison.ne, other)

    def lt_(self: Tensor, other: Operand) -> Tensor:
        """Do `lt` in place."""
        return update_each(self, "lt_", Comparison.lt, other)

    def le_(self: Tensor, other: Operand) -> Tensor:
        """Do `le` in place."""
        return update_each(self, "le_", Comparison.le, other)

    def gt_(self: Tensor, other: Operand) -> Tensor:
        """Do `gt` in place."""
        return update_each(self, "gt_", Comparison.gt, other)

    def ge_(self: Tensor, other: Operand) -> Tensor:
        """Do `ge` in place."""
        return update_each(self, "ge_", Comparison.ge, other)

    def __eq__(self: Tensor, other: Any) -> Tensor:  # type: ignore[override]
        return self.eq(other) if isinstance(other, OPERANDS) else NotImplemented

    def __ne__(self: Tensor, other: Any) -> Tensor:  # type: ignore[override]
        return self.ne(other) if isinstance(other, OPERANDS) else NotImplemented

    __lt__, __le__ = operator_for(lt), operator_for(le)
    __gt__, __ge__ = operator_for(gt), operator_for(ge)
    less, less_equal, greater, greater_equal, not_equal = lt, le, gt, ge, ne
    clip, clip_ = clamp, clamp_

"""Methods that take exponentials, logarithms and roots."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

from lucid._backend import dtypes
from lucid._backend.dtypes import DType
from lucid._ops import unary as ops
from lucid._ops.binary import LogAddExp
from lucid._tensor.base import Tensor, TensorBase
from lucid._tensor.blockwise import combine, update_each
from lucid._tensor.keywords import numpy_keywords
from lucid._tensor.methods.arithmetic import Operand
from lucid._tensor.methods.comparison import check_real
from lucid._tensor.promotion import cast, common
from lucid._tensor.recording import record


def floating(name: str, *operands: Any) -> list[Tensor]:
    """Return tensors and numbers as tensors of one dtype, which is the default for integers."""
    tensors = common(name, *operands)
    if dtypes.is_inexact(tensors[0].dtype):
        return tensors
    return [cast(tensor, dtypes.get_default_dtype()) for tensor in tensors]


def times_logarithm(name: str, x: Tensor, other: Operand, log: Callable[..., Tensor]) -> Tensor:
    """Return `x * log(other)`, taking zero times an infinite or undefined logarithm as zero."""
    check_real(name, x, other)
    x, y = floating(name, x, other)
    vanishes = (x == 0) & ~(y.isnan() | log(y.detach()).isfinite())
    return x.masked_fill(vanishes, 0) * log(y.masked_fill(vanishes, 1))


class Elementwise(TensorBase):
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
        return 2.0**self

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
        return (self * math.log(2)).logaddexp(other * math.log(2)) / math.log(2)

    def xlogy(self: Tensor, other: Operand) -> Tensor:
        """Return `self * log(other)`, which is 0 wherever `self` is."""
        return times_logarithm("xlogy", self, other, Elementwise.log)

    def logit(self: Tensor, eps: float | None = None) -> Tensor:
        """Return `log(x / (1 - x))`, after limiting `x` to `[eps, 1 - eps]` if `eps` is given."""
        (x,) = floating("logit", self)
        if eps is not None:
            x = x.clamp(eps, 1 - eps)
        return (x / (1 - x)).log()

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
        from lucid.nn import functional

        return functional.relu(self)

    @numpy_keywords
    def softmax(self: Tensor, dim: int, dtype: DType | None = None) -> Tensor:
        """Return `exp(x) / exp(x).sum(dim, keepdim=True)`."""
        from lucid.nn import functional

        return functional.softmax(self, dim, dtype=dtype)

    @numpy_keywords
    def log_softmax(self: Tensor, dim: int, dtype: DType | None = None) -> Tensor:
        """Return the logarithm of `softmax`, computed without overflow."""
        from lucid.nn import functional

        return functional.log_softmax(self, dim, dtype=dtype)

    def exp_(self: Tensor) -> Tensor:
        """Do `exp` in place."""
        return update_each(self, "exp_", Elementwise.exp)

    def expm1_(self: Tensor) -> Tensor:
        """Do `expm1` in place."""
        return update_each(self, "expm1_", Elementwise.expm1)

    def log_(self: Tensor) -> Tensor:
        """Do `log` in place."""
        return update_each(self, "log_", Elementwise.log)

    def log1p_(self: Tensor) -> Tensor:
        """Do `log1p` in place."""
        return update_each(self, "log1p_", Elementwise.log1p)

    def exp2_(self: Tensor) -> Tensor:
        """Do `exp2` in place."""
        return update_each(self, "exp2_", Elementwise.exp2)

    def log2_(self: Tensor) -> Tensor:
        """Do `log2` in place."""
        return update_each(self, "log2_", Elementwise.log2)

    def log10_(self: Tensor) -> Tensor:
        """Do `log10` in place."""
        return update_each(self, "log10_", Elementwise.log10)

    def xlogy_(self: Tensor, other: Operand) -> Tensor:
        """Do `xlogy` in place."""
        return update_each(self, "xlogy_", Elementwise.xlogy, other)

    def logit_(self: Tensor, eps: float | None = None) -> Tensor:
        """Do `logit` in place."""
        return update_each(self, "logit_", Elementwise.logit, eps)

    def sqrt_(self: Tensor) -> Tensor:
        """Do `sqrt` in place."""
        return update_each(self, "sqrt_", Elementwise.sqrt)

    def rsqrt_(self: Tensor) -> Tensor:
        """Do `rsqrt` in place."""
        return update_each(self, "rsqrt_", Elementwise.rsqrt)

    def sigmoid_(self: Tensor) -> Tensor:
        """Do `sigmoid` in place."""
        return update_each(self, "sigmoid_", Elementwise.sigmoid)

    def abs_(self: Tensor) -> Tensor:
        """Do `abs` in place."""
        return update_each(self, "abs_", Elementwise.abs)

    def relu_(self: Tensor) -> Tensor:
        """Do `relu` in place."""
        if combine(self, "relu_", "maximum", 0.0):
            return self
        return update_each(self, "relu_", Elementwise.relu)

    __abs__ = absolute = abs
    absolute_ = abs_

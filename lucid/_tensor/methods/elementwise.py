"""Methods that apply a function to each element."""

from __future__ import annotations

from lucid._backend.dtypes import DType
from lucid._ops import unary as ops
from lucid._tensor.base import Tensor, TensorBase
from lucid._tensor.keywords import numpy_keywords
from lucid._tensor.recording import record1
from lucid._tensor.writes import update


class Elementwise(TensorBase):
    __slots__ = ()

    def exp(self: Tensor) -> Tensor:
        """Return e to the power of each element."""
        return record1(ops.Exp(), self)

    def expm1(self: Tensor) -> Tensor:
        """Return `exp(x) - 1`, exact near 0, for each element."""
        return record1(ops.Expm1(), self)

    def log(self: Tensor) -> Tensor:
        """Return the natural logarithm of each element."""
        return record1(ops.Log(), self)

    def log1p(self: Tensor) -> Tensor:
        """Return `log(1 + x)`, exact near 0, for each element."""
        return record1(ops.Log1p(), self)

    def sqrt(self: Tensor) -> Tensor:
        """Return the square root of each element."""
        return record1(ops.Sqrt(), self)

    def rsqrt(self: Tensor) -> Tensor:
        """Return `1 / sqrt(x)` for each element."""
        return record1(ops.Rsqrt(), self)

    def sin(self: Tensor) -> Tensor:
        """Return the sine of each element."""
        return record1(ops.Sin(), self)

    def cos(self: Tensor) -> Tensor:
        """Return the cosine of each element."""
        return record1(ops.Cos(), self)

    def tan(self: Tensor) -> Tensor:
        """Return the tangent of each element."""
        return record1(ops.Tan(), self)

    def sinh(self: Tensor) -> Tensor:
        """Return the hyperbolic sine of each element."""
        return record1(ops.Sinh(), self)

    def cosh(self: Tensor) -> Tensor:
        """Return the hyperbolic cosine of each element."""
        return record1(ops.Cosh(), self)

    def tanh(self: Tensor) -> Tensor:
        """Return the hyperbolic tangent of each element."""
        return record1(ops.Tanh(), self)

    def sigmoid(self: Tensor) -> Tensor:
        """Return `1 / (1 + exp(-x))` for each element."""
        return record1(ops.Sigmoid(), self)

    def erf(self: Tensor) -> Tensor:
        """Return the error function of each element."""
        return record1(ops.Erf(), self)

    def abs(self: Tensor) -> Tensor:
        """Return the absolute value of each element."""
        return record1(ops.Abs(), self)

    def sign(self: Tensor) -> Tensor:
        """Return -1, 0 or 1 for each element."""
        return record1(ops.Sign(), self)

    def floor(self: Tensor) -> Tensor:
        """Return the greatest integer not above each element."""
        return record1(ops.Floor(), self)

    def conj(self: Tensor) -> Tensor:
        """Return the complex conjugate of each element."""
        return record1(ops.Conj(), self) if self.is_complex() else self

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
        return update(self, "exp_", Elementwise.exp)

    def expm1_(self: Tensor) -> Tensor:
        return update(self, "expm1_", Elementwise.expm1)

    def log_(self: Tensor) -> Tensor:
        return update(self, "log_", Elementwise.log)

    def log1p_(self: Tensor) -> Tensor:
        return update(self, "log1p_", Elementwise.log1p)

    def sqrt_(self: Tensor) -> Tensor:
        return update(self, "sqrt_", Elementwise.sqrt)

    def rsqrt_(self: Tensor) -> Tensor:
        return update(self, "rsqrt_", Elementwise.rsqrt)

    def sin_(self: Tensor) -> Tensor:
        return update(self, "sin_", Elementwise.sin)

    def cos_(self: Tensor) -> Tensor:
        return update(self, "cos_", Elementwise.cos)

    def tan_(self: Tensor) -> Tensor:
        return update(self, "tan_", Elementwise.tan)

    def sinh_(self: Tensor) -> Tensor:
        return update(self, "sinh_", Elementwise.sinh)

    def cosh_(self: Tensor) -> Tensor:
        return update(self, "cosh_", Elementwise.cosh)

    def tanh_(self: Tensor) -> Tensor:
        return update(self, "tanh_", Elementwise.tanh)

    def sigmoid_(self: Tensor) -> Tensor:
        return update(self, "sigmoid_", Elementwise.sigmoid)

    def erf_(self: Tensor) -> Tensor:
        return update(self, "erf_", Elementwise.erf)

    def abs_(self: Tensor) -> Tensor:
        return update(self, "abs_", Elementwise.abs)

    def sign_(self: Tensor) -> Tensor:
        return update(self, "sign_", Elementwise.sign)

    def floor_(self: Tensor) -> Tensor:
        return update(self, "floor_", Elementwise.floor)

    def relu_(self: Tensor) -> Tensor:
        return update(self, "relu_", Elementwise.relu)

    __abs__ = abs

"""Comparing elements, and choosing between them."""

import numpy as np

from lucid._backend.gpu import mx
from lucid._backend.twins.dispatch import without_wrapper
from lucid._backend.twins.elementwise import elementwise_clip, integer_pair, predicate
from lucid._backend.types import Array, Namespace
from lucid._graph import Complex, Dtypes
from lucid._ops.arithmetic import Elementwise, Grads
from lucid._ops.elementwise import Borrowed

_predicate = without_wrapper(predicate)


class Discrete(Borrowed):
    """A function that NumPy and MLX share, whose bool or integer result has no gradient."""

    _dtypes = Dtypes.COMMON

    def __init__(self, function: str) -> None:
        self.function = function

    def name(self) -> str:
        return self.function


class Predicate(Discrete):
    """A comparison of two inputs, or a logical function of them."""

    def cpu(self, a: np.ndarray, b: np.ndarray) -> Array:
        return _predicate(self.function, a, b)

    def gpu(self, a: Array, b: Array) -> Array:
        return (a != 0) != (b != 0) if self.function == "logical_xor" else super().gpu(a, b)


class ShiftBits(Discrete):
    """A count beyond the width, which hardware would wrap, shifts all the bits out."""

    def cpu(self, x: np.ndarray, count: np.ndarray) -> Array:
        return integer_pair(self.function, x, count)

    def gpu(self, x: Array, count: Array) -> Array:
        last = 8 * x.itemsize - 1
        beyond = (count < 0) | (count > last)
        shifted = super().gpu(x, mx.where(beyond, last, count))
        keeps_sign = self.function == "right_shift" and mx.issubdtype(x.dtype, mx.signedinteger)
        return shifted if keeps_sign else mx.where(beyond, 0, shifted)


class SignBit(Elementwise):
    def cpu(self, x: np.ndarray) -> Array:
        return np.signbit(x)

    def gpu(self, x: Array) -> Array:
        return x.astype(mx.float32).view(mx.int32) < 0


class Where(Elementwise):
    _piecewise = True
    saves = (0,)
    _dtypes = Dtypes.AS_GIVEN
    _complex = Complex.OWN

    def forward(self, xp: Namespace, condition: Array, a: Array, b: Array) -> Array:
        return xp.where(condition, a, b)

    def __grad__(self, xp: Namespace, grad: Array, condition: Array) -> Grads:
        _, need_a, need_b = self.needs_input_grad
        zero = xp.zeros((), grad.dtype)
        return (
            None,
            xp.where(condition, grad, zero) if need_a else None,
            xp.where(condition, zero, grad) if need_b else None,
        )


def _split_between(xp: Namespace, grad: Array, a_loses: Array, b_loses: Array) -> Grads:
    """Give the gradient to the operand that was chosen, or half to each of two equals."""
    shared = xp.where(a_loses | b_loses, grad, grad / 2)
    return xp.where(a_loses, 0, shared), xp.where(b_loses, 0, shared)


class Maximum(Elementwise):
    _piecewise = True
    _complex = Complex.REFUSE

    def forward(self, xp: Namespace, a: Array, b: Array) -> Array:
        return xp.maximum(a, b)

    def __grad__(self, xp: Namespace, grad: Array, a: Array, b: Array) -> Grads:
        return _split_between(xp, grad, a < b, b < a)


class Minimum(Elementwise):
    _piecewise = True
    _complex = Complex.REFUSE

    def forward(self, xp: Namespace, a: Array, b: Array) -> Array:
        return xp.minimum(a, b)

    def __grad__(self, xp: Namespace, grad: Array, a: Array, b: Array) -> Grads:
        return _split_between(xp, grad, a > b, b > a)


class Clamp(Elementwise):
    """Limit to `[low, high]`. On a bound itself the gradient goes to `x`."""

    _piecewise = True
    _complex = Complex.REFUSE

    def forward(self, xp: Namespace, x: Array, low: Array | None, high: Array | None) -> Array:
        raised = x if low is None else xp.maximum(x, low)
        return raised if high is None else xp.minimum(raised, high)

    def cpu(self, x: Array, low: Array | None, high: Array | None) -> Array:
        if low is None or high is None or x.dtype.kind not in "fi":
            return super().cpu(x, low, high)
        return elementwise_clip(x, low, high)

    def __grad__(self, xp: Namespace, grad: Array, x: Array, low: Array, high: Array) -> Grads:
        by_low = by_high = None
        if high is not None:
            capped = (x > high) if low is None else (x > high) | (low > high)
            by_high = xp.where(capped, grad, 0) if self.needs_input_grad[2] else None
            grad = xp.where(capped, 0, grad)
        if low is not None:
            by_low = xp.where(x < low, grad, 0) if self.needs_input_grad[1] else None
            grad = xp.where(x < low, 0, grad)
        return grad, by_low, by_high

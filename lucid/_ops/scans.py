"""Running totals along an axis."""

import math

import numpy as np

from lucid._backend.gpu import mx
from lucid._backend.types import Array, Namespace
from lucid._graph import Complex, Dtypes, Operation
from lucid._ops.arithmetic import Grads


class Scan(Operation):
    _dtypes = Dtypes.PROMOTE

    def __init__(self, axis: int) -> None:
        self.axis = axis

    def __flops__(self, x: Array) -> int:
        return math.prod(x.shape)


class CumulativeSum(Scan):
    saves = ()
    _complex = Complex.OWN

    def forward(self, xp: Namespace, x: Array) -> Array:
        return xp.cumulative_sum(x, axis=self.axis)

    def __grad__(self, xp: Namespace, grad: Array) -> Grads:
        backwards = xp.cumulative_sum(xp.flip(grad, self.axis), axis=self.axis)
        return (xp.flip(backwards, self.axis),)


def _discounted_tails(xp: Namespace, terms: Array, factors: Array) -> Array:
    """Solve `s[i] = terms[i] + factors[i] * s[i + 1]` along axis 0, doubling the reach each step.

    `factors` has one row fewer than `terms`. Nothing is divided, so zeros need no care.
    """
    reach = 1
    while reach < terms.shape[0]:
        terms = xp.concat([terms[:-reach] + factors * terms[reach:], terms[-reach:]])
        factors = factors[:-reach] * factors[reach:]
        reach *= 2
    return terms


class CumulativeProduct(Scan):
    saves = (0, "out")
    _complex = Complex.HOLOMORPHIC

    def cpu(self, x: np.ndarray) -> Array:
        return np.cumprod(x, self.axis, x.dtype)

    def gpu(self, x: Array) -> Array:
        return mx.cumprod(x, self.axis)

    def __grad__(self, xp: Namespace, grad: Array, x: Array, out: Array) -> Grads:
        grad, x, out = (xp.moveaxis(array, self.axis, 0) for array in (grad, x, out))
        before = xp.concat([xp.ones_like(out[:1]), out[:-1]])
        return (xp.moveaxis(before * _discounted_tails(xp, grad, x[1:]), 0, self.axis),)


class LogCumSumExp(Scan):
    saves = (0, "out")
    _dtypes = Dtypes.FLOAT
    _totals = True

    def cpu(self, x: np.ndarray) -> Array:
        return np.logaddexp.accumulate(x, self.axis, np.float64).astype(x.dtype)

    def gpu(self, x: Array) -> Array:
        return mx.logcumsumexp(x, self.axis)

    def __grad__(self, xp: Namespace, grad: Array, x: Array, out: Array) -> Grads:
        grad, x, out = (xp.moveaxis(array, self.axis, 0) for array in (grad, x, out))
        total = xp.where(out == -math.inf, 0, out)
        tails = _discounted_tails(xp, grad, xp.exp(out[:-1] - total[1:]))
        return (xp.moveaxis(xp.exp(x - total) * tails, 0, self.axis),)


class RunningArgMax(Scan):
    """The index of the last greatest element so far. A NaN counts as the greatest."""

    def cpu(self, x: np.ndarray) -> Array:
        leads = (x == np.maximum.accumulate(x, self.axis)) | (x != x)
        steps = np.arange(x.shape[self.axis]).reshape(-1, *[1] * (x.ndim - self.axis - 1))
        return np.maximum.accumulate(leads * steps, self.axis)

    def gpu(self, x: Array) -> Array:
        nans = x != x
        leads = ((x == mx.cummax(x, self.axis)) & ~mx.cummax(nans, self.axis)) | nans
        steps = mx.arange(x.shape[self.axis]).reshape(-1, *[1] * (x.ndim - self.axis - 1))
        return mx.cummax(leads * steps, self.axis).astype(mx.int64)

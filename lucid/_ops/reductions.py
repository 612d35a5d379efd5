"""Operations that combine the elements along axes, at once or as running totals."""

import math

import numpy as np

from lucid._backend import numpy_xp
from lucid._backend.dtypes import dtype_of
from lucid._backend.gpu import compiled, mx
from lucid._backend.slopes import discounted_tails, product_slopes, running_product_slopes
from lucid._backend.twins.reduce import (
    all_equal,
    first_extreme,
    running_leader,
    running_log_sum,
    running_product,
    running_product_backward,
    sum_of_numbers,
)
from lucid._backend.twins.softmax import softmax, softmax_backward
from lucid._backend.types import Array, Namespace, Shape
from lucid._backend.wrapped import kind_for
from lucid._graph import Complex, Dtypes, Operation
from lucid._ops.arithmetic import Grads
from lucid._ops.batching import Flags


class Reduction(Operation):
    """`axes` are sorted and not negative."""

    def __init__(self, axes: Shape, keepdims: bool) -> None:
        self.axes, self.keepdims = axes, keepdims

    def __batch__(self, xp: Namespace, batched: Flags, x: Array) -> Array:
        return xp.apply(self._with(axes=tuple([axis + 1 for axis in self.axes])), x)

    def _unreduced(self, xp: Namespace, reduced: Array) -> Array:
        """Put the reduced axes back, with size 1, so that the result broadcasts to the input."""
        if self.keepdims or not self.axes or self.axes[-1] == len(self.axes) - 1:
            return reduced
        shape = list(reduced.shape)
        for axis in self.axes:
            shape.insert(axis, 1)
        return xp.reshape(reduced, tuple(shape))

    def __flops__(self, x: Array) -> int:
        return math.prod(x.shape)


class Sum(Reduction):
    saves: tuple[int, ...] = ()
    _linear: tuple[int, ...] = (0,)
    _complex = Complex.OWN
    _rule_only_applies = True

    def forward(self, xp: Namespace, x: Array) -> Array:
        self.source = x.shape
        return xp.sum(x, axis=self.axes, keepdims=self.keepdims)

    def __grad__(self, xp: Namespace, grad: Array) -> Grads:
        return (xp.broadcast_to(self._unreduced(xp, grad), self.source),)


class Mean(Sum):
    _rule_only_applies = False

    def forward(self, xp: Namespace, x: Array) -> Array:
        self.source = x.shape
        return xp.mean(x, axis=self.axes, keepdims=self.keepdims)

    def __grad__(self, xp: Namespace, grad: Array) -> Grads:
        count = math.prod([self.source[axis] for axis in self.axes])
        return super().__grad__(xp, xp.divide(grad, max(count, 1)))


class NanSum(Sum):
    """The sum of the elements that are not NaN."""

    saves, _linear = (0,), ()
    _piecewise, _rule_only_applies = True, False

    def forward(self, xp: Namespace, x: Array) -> Array:
        return super().forward(xp, xp.where(xp.isnan(x), xp.zeros((), x.dtype), x))

    def cpu(self, x: np.ndarray) -> Array:
        return sum_of_numbers(x, self.axes, self.keepdims)

    def __grad__(self, xp: Namespace, grad: Array, *saved: Array) -> Grads:
        return (xp.where(xp.isnan(*saved), xp.zeros((), grad.dtype), self._unreduced(xp, grad)),)


class Max(Reduction):
    """The greatest element. Equal ones share the gradient."""

    _piecewise = True
    saves = (0, "out")

    def forward(self, xp: Namespace, x: Array) -> Array:
        return xp.max(x, axis=self.axes, keepdims=self.keepdims)

    def _chosen(self, xp: Namespace, x: Array, out: Array) -> Array:
        return (x == out) | xp.isnan(x)

    def __grad__(self, xp: Namespace, grad: Array, x: Array, out: Array) -> Grads:
        chosen = self._chosen(xp, x, self._unreduced(xp, out))
        ties = xp.sum(chosen, axis=self.axes, keepdims=True)
        wide = grad.dtype if grad.itemsize > 2 else xp.float32  # float16 cannot count far
        share = xp.astype(self._unreduced(xp, grad), wide) / xp.astype(ties, wide)
        return (xp.where(chosen, xp.astype(share, grad.dtype), 0),)


class Min(Max):
    def forward(self, xp: Namespace, x: Array) -> Array:
        return xp.min(x, axis=self.axes, keepdims=self.keepdims)


class LogSumExp(Reduction):
    """The logarithm of a sum of exponentials. Where that is `-inf`, the gradient is 0."""

    _dtypes = Dtypes.FLOAT
    _totals = True

    def _terms(self, xp: Namespace, x: Array) -> tuple[Array, Array]:
        """Return the exponentials over a factor that keeps them in range, and its logarithm."""
        peak = xp.max(xp.stop_gradient(x), axis=self.axes, keepdims=True)
        peak = xp.where(xp.isinf(peak), 0, peak)
        return xp.exp(xp.subtract(x, peak)), peak

    def forward(self, xp: Namespace, x: Array) -> Array:
        terms, peak = self._terms(xp, x)
        total = xp.log(xp.sum(terms, axis=self.axes, keepdims=True)) + peak
        return total if self.keepdims else xp.squeeze(total, self.axes)

    def __grad__(self, xp: Namespace, grad: Array, x: Array) -> Grads:
        terms, _ = self._terms(xp, x)
        total = xp.sum(terms, axis=self.axes, keepdims=True)
        return (xp.multiply(terms, self._unreduced(xp, grad) / xp.where(total == 0, 1, total)),)


class AnyOf(Reduction):
    def forward(self, xp: Namespace, x: Array) -> Array:
        return xp.any(x, axis=self.axes, keepdims=self.keepdims)


class AllOf(Reduction):
    def forward(self, xp: Namespace, x: Array) -> Array:
        return xp.all(x, axis=self.axes, keepdims=self.keepdims)


class AllEqual(Operation):
    """Whether two inputs of one shape and dtype have the same elements."""

    def forward(self, xp: Namespace, a: Array, b: Array) -> Array:
        return xp.all(a == b)

    def cpu(self, a: np.ndarray, b: np.ndarray) -> Array:
        return all_equal(a, b)


class ArgMax(Reduction):
    """The index of the first greatest element along one axis."""

    greatest = True

    def forward(self, xp: Namespace, x: Array) -> Array:
        if not self.greatest:
            x = xp.negative(x) if dtype_of(x).is_floating_point else ~x
        return xp.argmax(x, axis=self.axes[0], keepdims=self.keepdims)

    def cpu(self, x: np.ndarray) -> Array:
        if x.itemsize < 4 and x.shape[self.axes[0]] > 16:  # which the kernel does not take
            return super().cpu(x)
        return first_extreme(x, self.axes[0], self.keepdims, self.greatest)


class ArgMin(ArgMax):
    greatest = False


class Prod(Reduction):
    """The product along one axis."""

    _dtypes = Dtypes.PROMOTE
    _totals = True
    _complex = Complex.HOLOMORPHIC

    def forward(self, xp: Namespace, x: Array) -> Array:
        return xp.prod(x, axis=self.axes, keepdims=self.keepdims)

    def __grad__(self, xp: Namespace, grad: Array, x: Array) -> Grads:
        return (xp.multiply(product_slopes(xp, x, self.axes[0]), self._unreduced(xp, grad)),)

    def __grad_cpu__(self, grad: np.ndarray, x: np.ndarray) -> Grads:
        others = running_product_backward(None, x, self.axes[0])
        return (numpy_xp.multiply(others, self._unreduced(numpy_xp, grad)),)


class Scan(Operation):
    _dtypes = Dtypes.PROMOTE

    def __init__(self, axis: int) -> None:
        self.axis = axis

    def __batch__(self, xp: Namespace, batched: Flags, x: Array) -> Array:
        return xp.apply(self._with(axis=self.axis + 1), x)

    def __flops__(self, x: Array) -> int:
        return math.prod(x.shape)


class CumulativeSum(Scan):
    saves, _linear = (), (0,)
    _complex = Complex.OWN

    def forward(self, xp: Namespace, x: Array) -> Array:
        return xp.cumulative_sum(x, axis=self.axis)

    def __grad__(self, xp: Namespace, grad: Array) -> Grads:
        backwards = xp.cumulative_sum(xp.flip(grad, self.axis), axis=self.axis)
        return (xp.flip(backwards, self.axis),)


class CumulativeProduct(Scan):
    saves = (0, "out")
    _complex = Complex.HOLOMORPHIC

    def cpu(self, x: np.ndarray) -> Array:
        return running_product(x, self.axis)

    def gpu(self, x: Array) -> Array:
        return mx.cumprod(x, self.axis)

    def __grad__(self, xp: Namespace, grad: Array, x: Array, out: Array) -> Grads:
        return (running_product_slopes(xp, grad, x, out, self.axis),)

    def __grad_cpu__(self, grad: np.ndarray, x: np.ndarray, out: np.ndarray) -> Grads:
        return (running_product_backward(grad, x, self.axis),)


class LogCumSumExp(Scan):
    saves = (0, "out")
    _dtypes = Dtypes.FLOAT
    _totals = True

    def cpu(self, x: np.ndarray) -> Array:
        return running_log_sum(x, self.axis)

    def gpu(self, x: Array) -> Array:
        return mx.logcumsumexp(x, self.axis)

    def __grad__(self, xp: Namespace, grad: Array, x: Array, out: Array) -> Grads:
        grad, x, out = (xp.moveaxis(array, self.axis, 0) for array in (grad, x, out))
        total = xp.where(out == -math.inf, 0, out)
        tails = discounted_tails(xp, grad, xp.exp(out[:-1] - total[1:]))
        return (xp.moveaxis(xp.exp(x - total) * tails, 0, self.axis),)


class RunningArgMax(Scan):
    """The index of the last greatest, or least, element so far. A NaN beats any number."""

    def __init__(self, axis: int, greatest: bool) -> None:
        self.axis, self.greatest = axis, greatest

    def cpu(self, x: np.ndarray) -> Array:
        return running_leader(x, self.axis, self.greatest)

    def gpu(self, x: Array) -> Array:
        if not self.greatest:
            x = -x if dtype_of(x).is_floating_point else ~x
        nans = x != x
        leads = ((x == mx.cummax(x, self.axis)) & ~mx.cummax(nans, self.axis)) | nans
        steps = mx.arange(x.shape[self.axis]).reshape(-1, *[1] * (x.ndim - self.axis - 1))
        return mx.cummax(leads * steps, self.axis).astype(mx.int64)


@compiled
def _log_softmax_on_gpu(x: Array, axis: int) -> Array:
    # Subtracting the maximum first keeps the digits that `x - logsumexp(x)` loses for large x.
    shifted = x.astype(mx.float32) - x.max(axis, keepdims=True)
    return (shifted - mx.logsumexp(shifted, axis, keepdims=True)).astype(x.dtype)


class _AlongAxis(Operation):
    """What the two share. `axis` is not negative, and the input has at least one axis."""

    saves = ("out",)
    _dtypes = Dtypes.FLOAT
    log: bool

    def __init__(self, axis: int) -> None:
        self.axis = axis

    def __batch__(self, xp: Namespace, batched: Flags, x: Array) -> Array:
        return xp.apply(self._with(axis=self.axis + 1), x)

    def cpu(self, x: Array) -> Array:
        return softmax(x, self.axis, self.log) if x.size else x.copy()

    def __grad_cpu__(self, grad: Array, out: Array) -> tuple[Array]:
        return (softmax_backward(grad, out, self.axis, self.log),)

    def __flops__(self, x: Array) -> int:
        return int(5 * x.size)


class Softmax(_AlongAxis):
    log = False

    def gpu(self, x: Array) -> Array:
        return mx.softmax(x, self.axis, precise=True) if x.size else mx.zeros_like(x)

    def __grad__(self, xp: Namespace, grad: Array, out: Array) -> tuple[Array]:
        return (out * (grad - xp.sum(grad * out, axis=self.axis, keepdims=True)),)

    def __jvp__(self, xp: Namespace, tangents: Grads, out: Array, x: Array) -> Array:
        return kind_for((*tangents, out)).rule(self, tangents[0], (out,))[0]  # it is symmetric


class LogSoftmax(_AlongAxis):
    log = True

    def gpu(self, x: Array) -> Array:
        return _log_softmax_on_gpu(x, self.axis) if x.size else mx.zeros_like(x)

    def __grad__(self, xp: Namespace, grad: Array, out: Array) -> tuple[Array]:
        return (grad - xp.exp(out) * xp.sum(grad, axis=self.axis, keepdims=True),)

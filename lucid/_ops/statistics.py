"""Norms, spreads and distances, none of which squares a value that could overflow."""

import math

import numpy as np

from lucid._backend import numpy_xp
from lucid._backend.ranges import centered, sum_of_squares
from lucid._backend.twins.distances import row_distances, row_distances_backward
from lucid._backend.twins.reduce import squares_over
from lucid._backend.types import Array, Namespace, Shape
from lucid._graph import Complex, Dtypes, Operation
from lucid._ops.arithmetic import FixedPower, Grads
from lucid._ops.reductions import Reduction


class Norm(Reduction):
    """The norm of finite order `p` of real elements. Where it has a corner, its gradient is 0."""

    saves = (0, "out")
    _dtypes = Dtypes.FLOAT
    _complex = Complex.REFUSE

    def __init__(self, p: float, axes: Shape, keepdims: bool) -> None:
        self.p, self.axes, self.keepdims = p, axes, keepdims

    def forward(self, xp: Namespace, x: Array) -> Array:
        p = self.p
        if p == 2:
            return sum_of_squares(xp, x, self.axes, self.keepdims, False, 1, True)
        sizes = xp.astype(x != 0, x.dtype) if p == 0 else xp.abs(x)
        if p in (0, 1) or not math.prod(x.shape):
            return xp.sum(sizes, axis=self.axes, keepdims=self.keepdims)
        # The dominant element is divided out, or high powers would overflow and underflow.
        unit = (xp.max if p > 0 else xp.min)(sizes, axis=self.axes, keepdims=True)
        unit = xp.where(xp.isfinite(unit) & (unit != 0), unit, 1)
        sizes = xp.divide(sizes, unit)
        total = xp.sum(xp.apply(FixedPower(p), sizes), axis=self.axes, keepdims=True)
        norm = unit * total ** (1 / p)
        return norm if self.keepdims else xp.squeeze(norm, self.axes)

    def cpu(self, x: np.ndarray) -> Array:
        if self.p == 2:
            return squares_over(x, self.axes, self.keepdims, False, 1, True)
        return self.forward(numpy_xp, x)

    def __grad__(self, xp: Namespace, grad: Array, x: Array, out: Array) -> Grads:
        p, grad, norm = self.p, self._unreduced(xp, grad), self._unreduced(xp, out)
        if p in (0, 1):
            return (grad * xp.sign(x) if p else xp.zeros_like(x),)
        vanishes = norm == 0
        norm, grad = xp.where(vanishes, 1, norm), xp.where(vanishes, 0, grad)
        if p == 2:
            return (xp.multiply(xp.divide(x, norm), grad),)
        shares = xp.where((x == 0) | vanishes, 1, xp.divide(xp.abs(x), norm))
        shares = xp.apply(FixedPower(p - 1), shares)
        return (xp.multiply(xp.multiply(grad, xp.sign(x)), shares),)

    def __flops__(self, x: Array) -> int:
        return 2 * math.prod(x.shape)


class Spread(Reduction):
    """The summed squares about the mean over `divisor` or, with `root`, the root of that."""

    _dtypes = Dtypes.FLOAT
    _totals = True

    def __init__(self, axes: Shape, keepdims: bool, divisor: float, root: bool) -> None:
        self.axes, self.keepdims, self.divisor, self.root = axes, keepdims, divisor, root
        self.saves = (0, "out") if root else (0,)

    def forward(self, xp: Namespace, x: Array) -> Array:
        return sum_of_squares(xp, x, self.axes, self.keepdims, True, self.divisor, self.root)

    def cpu(self, x: np.ndarray) -> Array:
        return squares_over(x, self.axes, self.keepdims, True, self.divisor, self.root)

    def __grad__(self, xp: Namespace, grad: Array, x: Array, out: Array = None) -> Grads:
        spread, share = centered(xp, x, self.axes), self._unreduced(xp, grad) / self.divisor
        if not self.root:
            return (xp.multiply(spread, share * 2),)
        deviation = self._unreduced(xp, xp.where(out == 0, math.inf, out))
        return (xp.multiply(xp.divide(spread, deviation), share),)

    def __flops__(self, x: Array) -> int:
        return 4 * math.prod(x.shape)


class Distances(Operation):
    """The distances of order 1 or 2 between all rows of (B, P, M) and (B, R, M)."""

    saves, _per_example = (0, 1, "out"), (0, 1)
    _dtypes = Dtypes.FLOAT

    def __init__(self, order: int) -> None:
        self.order = order

    def forward(self, xp: Namespace, a: Array, b: Array) -> Array:
        return xp.apply(Norm(self.order, (3,), False), a[:, :, None] - b[:, None])

    def cpu(self, a: np.ndarray, b: np.ndarray) -> Array:
        return row_distances(a, b, self.order)

    def __grad__(self, xp: Namespace, grad: Array, a: Array, b: Array, out: Array) -> Grads:
        norm = Norm(self.order, (3,), False)
        (pulls,) = norm.__grad__(xp, grad, a[:, :, None] - b[:, None], out)
        return xp.sum(pulls, axis=2), -xp.sum(pulls, axis=1)

    def __grad_cpu__(self, grad: Array, a: Array, b: Array, out: Array) -> Grads:
        sides = zip(
            self.needs_input_grad, ((grad, out, a, b), (grad.mT, out.mT, b, a)), strict=True
        )
        return tuple(row_distances_backward(*s, self.order) if need else None for need, s in sides)

    def __flops__(self, a: Array, b: Array) -> int:
        return 3 * math.prod(a.shape) * b.shape[1]

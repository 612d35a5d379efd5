"""The p-norm."""

import math

from lucid._backend.types import Array, Namespace, Shape
from lucid._graph import Complex, Dtypes
from lucid._ops.arithmetic import Grads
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
            return xp.sqrt(xp.sum(xp.multiply(x, x), axis=self.axes, keepdims=self.keepdims))
        sizes = xp.astype(x != 0, x.dtype) if p == 0 else xp.abs(x)
        if p in (0, 1) or not math.prod(x.shape):
            return xp.sum(sizes, axis=self.axes, keepdims=self.keepdims)
        # The dominant element is divided out, or high powers would overflow and underflow.
        unit = (xp.max if p > 0 else xp.min)(sizes, axis=self.axes, keepdims=True)
        unit = xp.where(xp.isfinite(unit) & (unit != 0), unit, 1)
        norm = unit * xp.sum((sizes / unit) ** p, axis=self.axes, keepdims=True) ** (1 / p)
        return norm if self.keepdims else xp.squeeze(norm, self.axes)

    def __grad__(self, xp: Namespace, grad: Array, x: Array, out: Array) -> Grads:
        p, grad, norm = self.p, self._unreduced(xp, grad), self._unreduced(xp, out)
        if p in (0, 1):
            return (grad * xp.sign(x) if p else xp.zeros_like(x),)
        vanishes = norm == 0
        norm, grad = xp.where(vanishes, 1, norm), xp.where(vanishes, 0, grad)
        if p == 2:
            return (xp.multiply(x, grad / norm),)
        shares = xp.where((x == 0) | vanishes, 1, xp.abs(x) / norm)
        return (grad * xp.sign(x) * shares ** (p - 1),)

    def __flops__(self, x: Array) -> int:
        return 2 * math.prod(x.shape)

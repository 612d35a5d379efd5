"""Products of matrices and of vectors."""

import math

import numpy as np

from lucid._backend.meta import blank
from lucid._backend.types import Array, Namespace
from lucid._graph import Complex, Dtypes
from lucid._ops.arithmetic import Bilinear, Grads
from lucid._ops.batching import Flags, aligned


class Matmul(Bilinear):
    """The product of two stacks of matrices, each first transposed if its flag says so.

    The flags make each gradient one more `Matmul`, with no nodes for transposes.
    """

    _dtypes = Dtypes.MATCH
    _complex = Complex.HOLOMORPHIC
    _per_example = (0,)
    _rule_only_applies = True

    def __init__(self, flip_a: bool = False, flip_b: bool = False) -> None:
        self.flip_a, self.flip_b = flip_a, flip_b

    def forward(self, xp: Namespace, a: Array, b: Array) -> Array:
        return xp.matmul(
            xp.matrix_transpose(a) if self.flip_a else a,
            xp.matrix_transpose(b) if self.flip_b else b,
        )

    def _outline(self, a: np.ndarray, b: np.ndarray) -> Array:
        sides = a.shape[-1 if self.flip_a else -2], b.shape[-2 if self.flip_b else -1]
        return blank((*np.broadcast_shapes(a.shape[:-2], b.shape[:-2]), *sides), a.dtype)

    def _can_fold(self, a: Array, b: Array) -> bool:
        return a.ndim == b.ndim == 2 and not self.flip_a

    def __batch__(self, xp: Namespace, batched: Flags, a: Array, b: Array) -> Array:
        return xp.apply(self._fresh(), *aligned(xp, batched, (a, b)))

    def __grad__(self, xp: Namespace, grad: Array, a: Array, b: Array) -> Grads:
        need_a, need_b = self.needs_input_grad
        by_a = by_b = None
        if need_a and self.flip_a:
            by_a = xp.apply(Matmul(self.flip_b, True), b, grad)
        elif need_a:
            by_a = xp.apply(Matmul(False, not self.flip_b), grad, b)
        if need_b and self.flip_b:
            by_b = xp.apply(Matmul(True, self.flip_a), grad, a)
        elif need_b:
            by_b = xp.apply(Matmul(not self.flip_a, False), a, grad)
        return by_a, by_b

    def __flops__(self, a: Array, b: Array) -> int:
        matrices = math.prod(np.broadcast_shapes(a.shape[:-2], b.shape[:-2]))
        return 2 * matrices * a.shape[-2] * a.shape[-1] * b.shape[-2 if self.flip_b else -1]


class Dot(Bilinear):
    """The product of two vectors. Under `vmap`, of two stacks of them."""

    _dtypes = Dtypes.MATCH
    _complex = Complex.HOLOMORPHIC
    __batch__ = Matmul.__batch__

    def forward(self, xp: Namespace, a: Array, b: Array) -> Array:
        return xp.matmul(a[..., None, :], b[..., None])[..., 0, 0]

    def __grad__(self, xp: Namespace, grad: Array, a: Array, b: Array) -> Grads:
        sides = zip(self.needs_input_grad, (b, a), strict=True)
        return tuple([xp.multiply(grad[..., None], x) if need else None for need, x in sides])

    def __flops__(self, a: Array, b: Array) -> int:
        return 2 * math.prod(np.broadcast_shapes(a.shape, b.shape))


class Cross(Bilinear):
    """The cross products along an axis, which is counted from the end."""

    _dtypes = Dtypes.PROMOTE
    _complex = Complex.HOLOMORPHIC
    __batch__ = Matmul.__batch__

    def __init__(self, axis: int) -> None:
        self.axis = axis

    def forward(self, xp: Namespace, a: Array, b: Array) -> Array:
        after = (slice(None),) * (-1 - self.axis)
        x, y, z, u, v, w = [part[(..., i, *after)] for part in (a, b) for i in range(3)]
        times = xp.multiply
        pairs = (y, w, z, v), (z, u, x, w), (x, v, y, u)
        return xp.stack([xp.subtract(times(p, q), times(r, s)) for p, q, r, s in pairs], self.axis)

    def __grad__(self, xp: Namespace, grad: Array, a: Array, b: Array) -> Grads:
        sides = zip(self.needs_input_grad, ((b, grad), (grad, a)), strict=True)
        return tuple([xp.apply(Cross(self.axis), *pair) if need else None for need, pair in sides])

    def __flops__(self, a: Array, b: Array) -> int:
        return 3 * math.prod(np.broadcast_shapes(a.shape, b.shape))

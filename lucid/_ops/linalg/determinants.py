"""Determinants, whose derivatives hold at singular matrices too."""

import math

import numpy as np

from lucid._backend.twins.linalg import determinants
from lucid._backend.types import Array, Namespace
from lucid._graph import Complex
from lucid._ops.arithmetic import Grads
from lucid._ops.linalg import routines
from lucid._ops.linalg.base import MatrixOperation, adjoint, conj, is_complex
from lucid._ops.linalg.solving import Inverse


class Det(MatrixOperation):
    _complex = Complex.HOLOMORPHIC

    def cpu(self, a: np.ndarray) -> Array:
        if a.shape[-1] == 1:
            return a[..., 0, 0].copy()
        if a.shape[-1] == 2:  # elimination divides, which spoils exact results
            wide = a.astype(np.promote_types(a.dtype, np.float64))
            det = wide[..., 0, 0] * wide[..., 1, 1] - wide[..., 0, 1] * wide[..., 1, 0]
            return det.astype(a.dtype)
        return determinants(a)[0]

    def __grad__(self, xp: Namespace, grad: Array, a: Array) -> Grads:
        return (grad[..., None, None] * xp.apply(Cofactors(), a),)


class Cofactors(MatrixOperation):
    """The derivative of the determinant.

    Its own derivative is a formula in the inverse, which cancels badly near a singular matrix.
    But along a shift of rank `k` that derivative is a polynomial of degree `k`, so it is
    interpolated exactly from matrices that the shift has made regular.
    """

    _complex = Complex.HOLOMORPHIC

    def cpu(self, a: np.ndarray) -> np.ndarray:
        return routines.cofactors(a)

    def __grad__(self, xp: Namespace, grad: Array, a: Array) -> Grads:
        if a.shape[-1] < 2:
            return (xp.zeros_like(a),)
        finder = RegularShift()
        shift, total = xp.apply(finder, xp.stop_gradient(a)), 0
        for node, weight in _interpolation(finder.rank):
            moved = a + node * shift
            flipped = xp.matrix_transpose(xp.apply(Inverse(), moved))
            trace = xp.sum(flipped * grad, axis=(-2, -1), keepdims=True)
            change = trace * flipped - flipped @ xp.matrix_transpose(grad) @ flipped
            total = total + weight * xp.apply(Det(), moved)[..., None, None] * change
        return (total,)


def _interpolation(degree: int) -> list[tuple[float, float]]:
    """Return Chebyshev nodes other than 0, and the weights that give a polynomial's value at 0."""
    count = degree + 1 + (degree + 1) % 2
    nodes = [math.cos((i + 0.5) * math.pi / count) for i in range(count)]
    return [(t, math.prod([u / (u - t) for u in nodes if u != t])) for t in nodes]


class RegularShift(MatrixOperation):
    """Matrices of at most rank `rank`, multiples of which lift the least singular values."""

    def cpu(self, a: np.ndarray) -> np.ndarray:
        a = np.where(np.isfinite(a), a, 0)
        u, values, vh = np.linalg.svd(a)
        size = a.shape[-1]
        lifted = np.broadcast_to(np.arange(size) == size - 1, values.shape)
        shift = _lift(u, values, vh, lifted)
        stuck = values[..., -2] == 0
        for node, _ in _interpolation(1):
            stuck = stuck | (determinants(a + node * shift)[1] == 0)
        negligible = values <= values[..., :1] * size * np.finfo(a.dtype).eps
        lifted = lifted | (stuck[..., None] & negligible)
        self.rank = int(lifted.sum(-1).max(initial=1))
        return _lift(u, values, vh, lifted)


def _lift(u: np.ndarray, values: np.ndarray, vh: np.ndarray, lifted: np.ndarray) -> np.ndarray:
    next_up = np.where(lifted, np.inf, values).min(-1, keepdims=True)
    heights = np.where(lifted, np.where(np.isinf(next_up), 1, 3 * next_up), 0)
    return (u * heights[..., None, :]) @ vh


class SignAndLogDet(MatrixOperation):
    saves = (0, "out")
    _repeats = True

    def cpu(self, a: np.ndarray) -> tuple[Array, Array]:
        return determinants(a)[1:]

    def __grad__(self, xp: Namespace, grads: Grads, a: Array, out: tuple[Array, Array]) -> Grads:
        by_sign, by_log = grads
        scale = xp.zeros_like(out[1]) if by_log is None else by_log
        if by_sign is not None and is_complex(a):
            scale = scale + 1j * xp.imag(by_sign * conj(xp, out[0]))
        return (scale[..., None, None] * adjoint(xp, xp.apply(Inverse(), a)),)

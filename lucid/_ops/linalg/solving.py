"""Linear systems, inverses and the matrix exponential."""

import math

import numpy as np

from lucid._backend import numpy_xp
from lucid._backend.ranges import unit_of
from lucid._backend.twins import linalg as kernels
from lucid._backend.types import Array, Namespace
from lucid._ops.arithmetic import Grads
from lucid._ops.linalg import routines
from lucid._ops.linalg.base import (
    Fallible,
    Iterative,
    LinAlgError,
    MatrixOperation,
    adjoint,
    tril,
    triu,
)


class Solve(Fallible):
    """The `x` of `a @ x = b`."""

    saves = (0, "out")

    def cpu(self, a: np.ndarray, b: np.ndarray) -> np.ndarray:
        return routines.in_one_system(self._solved, a, b)

    def _solved(self, a: np.ndarray, b: np.ndarray) -> np.ndarray:
        x, info = kernels.solve(a, b)
        self.report(info)
        return x

    def __grad__(self, xp: Namespace, grad: Array, a: Array, x: Array) -> Grads:
        by_b = xp.apply(Solve(), adjoint(xp, a), grad)
        return _by_matrix(xp, a, by_b, x) if self.needs_input_grad[0] else None, by_b

    def __flops__(self, a: Array, b: Array) -> int:
        return 2 * a.shape[-1] * (math.prod(a.shape) // 3 + math.prod(b.shape))


def _by_matrix(xp: Namespace, a: Array, by_b: Array, x: Array) -> Array:
    """Return `-by_b @ xᴴ`, with no stack of products to sum if `a` is one matrix."""
    if a.ndim == 2 and x.ndim > 2:
        shape = (a.shape[0], math.prod(x.shape[:-2]) * x.shape[-1])
        by_b, x = (xp.reshape(xp.moveaxis(part, -2, 0), shape) for part in (by_b, x))
    return xp.matmul(xp.negative(by_b), adjoint(xp, x))


class SolveTriangular(MatrixOperation):
    """`Solve`, reading one triangle of `a`. With `unit`, its diagonal counts as ones."""

    saves = (0, "out")
    _repeats = True

    def __init__(self, upper: bool, unit: bool = False) -> None:
        self.upper, self.unit = upper, unit

    def cpu(self, a: np.ndarray, b: np.ndarray) -> np.ndarray:
        return routines.in_one_system(self._solved, a, b)

    def _solved(self, a: np.ndarray, b: np.ndarray) -> np.ndarray:
        return kernels.solve_triangular(a, b, self.upper, self.unit)

    def __grad__(self, xp: Namespace, grad: Array, a: Array, x: Array) -> Grads:
        by_b = xp.apply(SolveTriangular(not self.upper, self.unit), adjoint(xp, a), grad)
        if not self.needs_input_grad[0]:
            return None, by_b
        full, skipped = _by_matrix(xp, a, by_b, x), int(self.unit)
        return triu(xp, full, skipped) if self.upper else tril(xp, full, -skipped), by_b

    def __flops__(self, a: Array, b: Array) -> int:
        return a.shape[-1] * math.prod(b.shape)


def over_adjoint(xp: Namespace, b: Array, upper: Array) -> Array:
    """Return `b @ inv(upperᴴ)` for an upper triangle."""
    return adjoint(xp, xp.apply(SolveTriangular(True), upper, adjoint(xp, b)))


class Inverse(Fallible):
    saves = ("out",)

    def cpu(self, a: np.ndarray) -> np.ndarray:
        inverse, info = kernels.solve(a, None)
        self.report(info)
        return inverse

    def __grad__(self, xp: Namespace, grad: Array, inverse: Array) -> Grads:
        flipped = adjoint(xp, inverse)
        return (xp.negative(xp.matmul(xp.matmul(flipped, grad), flipped)),)

    def __flops__(self, a: Array) -> int:
        return 2 * a.shape[-1] * math.prod(a.shape)


class InverseOfFactor(MatrixOperation):
    """The inverse of a lower triangle, for `cholesky_inverse`."""

    saves = ("out",)
    _repeats = True

    def cpu(self, a: np.ndarray) -> np.ndarray:
        if not a.diagonal(0, -2, -1).all():
            raise LinAlgError("cholesky_inverse: the factor has a zero on its diagonal")
        return kernels.solve_triangular(a, np.eye(a.shape[-1], dtype=a.dtype), False, False)

    def _outline(self, a: np.ndarray) -> Array:
        return a

    def __grad__(self, xp: Namespace, grad: Array, inverse: Array) -> Grads:
        flipped = adjoint(xp, inverse)
        return (tril(xp, xp.negative(xp.matmul(xp.matmul(flipped, grad), flipped))),)


class PseudoInverse(Iterative):
    """The Moore-Penrose inverse, without the singular values up to a cut-off.

    Afterwards `values` holds all singular values, and `rank` how many were kept.
    """

    saves = (0, "out")

    def __init__(self, caller: str, atol: np.ndarray, rtol: np.ndarray) -> None:
        self.caller, self.atol, self.rtol = caller, atol, rtol

    def iterate(self, a: np.ndarray) -> np.ndarray:
        wide = np.promote_types(a.dtype, np.float64)
        u, values, vh = routines.reduced_svd(numpy_xp.astype(a, wide))
        kept = values > np.maximum(self.atol[..., None], self.rtol[..., None] * values[..., :1])
        self.values, self.rank = values, kept.sum(-1)
        scaled = routines.adjoint(vh) * np.where(kept, 1 / values, 0)[..., None, :]
        return numpy_xp.astype(numpy_xp.matmul(scaled, routines.adjoint(u)), a.dtype)

    def __grad__(self, xp: Namespace, grad: Array, a: Array, inverse: Array) -> Grads:
        if a.shape[-2] >= a.shape[-1]:
            return (_tall_pseudo_inverse_grad(xp, grad, a, inverse),)
        flipped = [adjoint(xp, part) for part in (grad, a, inverse)]
        return (adjoint(xp, _tall_pseudo_inverse_grad(xp, *flipped)),)


def _tall_pseudo_inverse_grad(xp: Namespace, grad: Array, a: Array, inverse: Array) -> Array:
    """Golub and Pereyra's formula for a constant rank, with products of the short size only."""
    unit = unit_of(xp, inverse, (-2, -1))
    a, inverse = a * unit, inverse / unit
    inverse_h, grad_h = adjoint(xp, inverse), adjoint(xp, grad)
    mixed = inverse @ grad_h
    columns = (grad_h - a @ mixed) @ (inverse @ inverse_h)
    return (
        (columns + inverse_h @ (mixed - mixed @ (inverse @ a) - adjoint(xp, mixed))) * unit * unit
    )


class MatrixExp(MatrixOperation):
    def cpu(self, a: np.ndarray) -> np.ndarray:
        return routines.matrix_exp(a)

    def __grad__(self, xp: Namespace, grad: Array, a: Array) -> Grads:
        size = a.shape[-1]
        if not size:
            return (grad,)
        # The derivative is a corner of a larger exponential, whose scale `grad` must not set.
        unit = xp.max(xp.real(xp.abs(xp.stop_gradient(grad))), axis=(-2, -1), keepdims=True)
        unit, flipped = xp.where(unit == 0, 1, unit), adjoint(xp, a)
        top = xp.concat([flipped, grad / unit], -1)
        bottom = xp.concat([xp.zeros_like(flipped), flipped], -1)
        whole = xp.apply(MatrixExp(), xp.concat([top, bottom], -2))
        return (whole[..., :size, size:] * unit,)

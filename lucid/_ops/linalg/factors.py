"""The Cholesky, LU and QR factorizations."""

import math

import numpy as np

from lucid._backend import numpy_xp
from lucid._backend.meta import blank
from lucid._backend.twins import linalg as kernels
from lucid._backend.types import Array, Namespace
from lucid._backend.wrapped import innermost
from lucid._ops.arithmetic import Grads
from lucid._ops.linalg.base import (
    Fallible,
    MatrixOperation,
    adjoint,
    hermitian_from_lower,
    is_complex,
    offsets,
    tril,
    triu,
)
from lucid._ops.linalg.solving import SolveTriangular, over_adjoint


class Cholesky(Fallible):
    """The lower factor."""

    saves = ("out",)
    problem = "is not positive definite: its leading minor of order {} is not positive"

    def cpu(self, a: np.ndarray) -> np.ndarray:
        factor, info = kernels.cholesky(a)
        self.report(info)
        return factor

    def __grad_cpu__(self, grad: Array, factor: Array) -> Grads:
        if is_complex(factor):
            return super().__grad_cpu__(grad, factor)
        return (kernels.cholesky_backward(grad, factor),)

    def __grad__(self, xp: Namespace, grad: Array, factor: Array) -> Grads:
        upper = adjoint(xp, factor)
        middle = 0.5 * hermitian_from_lower(xp, upper @ tril(xp, grad))
        return (over_adjoint(xp, xp.apply(SolveTriangular(True), upper, middle), upper),)

    def __flops__(self, a: Array) -> int:
        return a.shape[-1] * math.prod(a.shape) // 3


class Lu(Fallible):
    """`L` and `U` packed in one matrix, the pivots, and `info`."""

    saves = ("out",)
    _repeats = True

    def __init__(self, pivot: bool, caller: str | None) -> None:
        self.pivot, self.caller = pivot, caller

    def cpu(self, a: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        packed, pivots, info = kernels.lu_factor(a, self.pivot)
        if self.caller is not None:
            self.report(info)
        return packed, pivots, info

    def __grad__(self, xp: Namespace, grads: tuple[Array, ...], out: tuple[Array, ...]) -> Grads:
        grad, packed, pivots = grads[0], out[0], out[1]
        rows, columns = packed.shape[-2:]
        k = min(rows, columns)
        square, by_square = packed[..., :k, :k], grad[..., :k, :k]
        lower_h = adjoint(xp, xp.where(offsets(xp, k, k) == 0, 1, tril(xp, square)))
        upper, under_lower = triu(xp, square), SolveTriangular(True, unit=True)
        by_lower, by_upper = tril(xp, by_square, -1), triu(xp, by_square)
        # What lies outside the leading square comes from one triangular solve with its factors.
        if columns > k:
            rest = xp.apply(under_lower._fresh(), lower_h, grad[..., k:])
            by_lower = by_lower - tril(xp, rest @ adjoint(xp, packed[..., k:]), -1)
        elif rows > k:
            rest = over_adjoint(xp, grad[..., k:, :], upper)
            by_upper = by_upper - triu(xp, adjoint(xp, packed[..., k:, :]) @ rest)
        middle = tril(xp, xp.matmul(lower_h, by_lower), -1) + triu(
            xp, xp.matmul(by_upper, adjoint(xp, upper))
        )
        result = over_adjoint(xp, xp.apply(under_lower, lower_h, middle), upper)
        if rows != columns:
            result = xp.concat([result, rest], -1 if columns > k else -2)
        places = xp.apply(RowOrder(rows, inverse=True), pivots)
        return (xp.take_along_axis(result, places[..., None], -2),)


class RowOrder(MatrixOperation):
    """The rows in the order that LAPACK's swaps leave them in or, if `inverse`, where each goes."""

    _repeats = True

    def __init__(self, rows: int, inverse: bool = False) -> None:
        self.rows, self.inverse = rows, inverse

    def cpu(self, pivots: np.ndarray) -> np.ndarray:
        return kernels.row_order(pivots, self.rows, self.inverse)

    def _outline(self, pivots: np.ndarray) -> Array:
        return blank((*pivots.shape[:-1], self.rows), np.int64)


class Triangles(MatrixOperation):
    """The `L` and the `U` that are packed in one matrix."""

    saves, _repeats, _zero_fills = (), True, True

    def cpu(self, packed: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        k = min(packed.shape[-2:])
        lower = kernels.triangle_of(packed[..., :k], False, -1)
        ones = np.eye(*lower.shape[-2:], dtype=packed.dtype)
        return numpy_xp.add(lower, ones), kernels.triangle_of(packed[..., :k, :], True, 0)

    def __grad__(self, xp: Namespace, grads: tuple[Array, Array]) -> Grads:
        by_lower, by_upper = tril(xp, grads[0], -1), triu(xp, grads[1])
        (*stack, rows, k), columns = by_lower.shape, by_upper.shape[-1]
        front = [(0, 0)] * len(stack)
        by_lower = xp.pad(by_lower, [*front, (0, 0), (0, columns - k)])
        return (by_lower + xp.pad(by_upper, [*front, (0, rows - k), (0, 0)]),)


class Qr(MatrixOperation):
    saves = ("out",)
    _repeats = True

    def __init__(self, complete: bool) -> None:
        self.complete = complete

    def cpu(self, a: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return kernels.qr(a, self.complete)

    def __grad__(self, xp: Namespace, grads: Grads, out: tuple[Array, Array]) -> Grads:
        q, r = out
        by_q = xp.zeros_like(q) if grads[0] is None else grads[0]
        by_r = xp.zeros_like(r) if grads[1] is None else triu(xp, grads[1])
        rows, columns = q.shape[-2], r.shape[-1]
        if columns > rows:  # the further columns of `r` are `qᴴ @ a`
            by_q = by_q + xp.matmul(q, xp.matmul(r[..., rows:], adjoint(xp, by_r[..., rows:])))
            first = _tall_qr_grad(xp, q, r[..., :rows], by_q, by_r[..., :rows])
            return (xp.concat([first, xp.matmul(q, by_r[..., rows:])], -1),)
        q, by_q = leading_columns(xp, "qr", q, by_q, columns)
        return (_tall_qr_grad(xp, q, r[..., :columns, :], by_q, by_r[..., :columns, :]),)


def _tall_qr_grad(xp: Namespace, q: Array, r: Array, by_q: Array, by_r: Array) -> Array:
    middle = hermitian_from_lower(
        xp, xp.subtract(xp.matmul(r, adjoint(xp, by_r)), xp.matmul(adjoint(xp, by_q), q))
    )
    # Dependent columns leave zeros on the diagonal, which do no harm after the last column in use.
    used = xp.any(by_q != 0, axis=-2) | xp.any(by_r != 0, axis=-2)
    idle = xp.flip(xp.cumulative_sum(xp.flip(xp.astype(used, xp.int64), -1), axis=-1), -1) == 0
    on_diagonal = offsets(xp, *r.shape[-2:]) == 0
    r = xp.where(on_diagonal & idle[..., None, :] & (r == 0), 1, r)
    return over_adjoint(xp, xp.add(by_q, xp.matmul(q, middle)), r)


def leading_columns(
    xp: Namespace, name: str, basis: Array, grad: Array, count: int
) -> tuple[Array, Array]:
    """Return the first columns of a unitary matrix, and their gradient.

    The other columns span the complement, so their gradient passes to the first ones.
    """
    if basis.shape[-1] == count:
        return basis, grad
    first, rest, by_rest = basis[..., :count], basis[..., count:], grad[..., count:]
    turn = adjoint(xp, rest) @ by_rest
    require_invariance(
        xp,
        turn - adjoint(xp, turn),
        by_rest,
        f"{name}: the result depends on which basis completes the {count} leading vectors, "
        "and that choice is arbitrary. Use only those vectors, or the space that the rest span.",
    )
    return first, grad[..., :count] - rest @ (adjoint(xp, by_rest) @ first)


def require_invariance(xp: Namespace, change: Array, grad: Array, message: str) -> None:
    """Raise if `change`, the derivative along a free choice, is more than rounding error."""
    if math.prod(change.shape) and math.prod(grad.shape):
        sizes = [xp.max(xp.real(xp.abs(xp.stop_gradient(part)))) for part in (change, grad)]
        fails = sizes[0] > 1e-2 * sizes[1] + 1e-6
        if innermost(getattr(fails, "_array", fails)).any():
            raise RuntimeError(message)


class Reflectors(MatrixOperation):
    """LAPACK's `geqrf`: `R`, with the Householder vectors of `Q` below it, and their scales."""

    def cpu(self, a: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        packed, scales = np.linalg.qr(a, "raw")
        return packed.mT, scales

    def __grad__(self, xp: Namespace, grads: Grads, a: Array) -> Grads:
        raise NotImplementedError("geqrf has no gradient; use linalg.qr")

"""Linear systems, inverses and determinants."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from lucid._backend import dtypes
from lucid._backend.wrapped import innermost
from lucid._functions._wrappers import takes_out
from lucid._functions.creation import eye
from lucid._ops.linalg.determinants import Det, SignAndLogDet
from lucid._ops.linalg.factors import Qr
from lucid._ops.linalg.solving import Inverse, PseudoInverse, Solve, SolveTriangular
from lucid._tensor import Tensor
from lucid._tensor.construction import placed
from lucid._tensor.shortcuts import shortcut
from lucid._tensor.untracking import fixed
from lucid.linalg import _checks as checks
from lucid.linalg._spectra import svd, svdvals

__all__ = [
    "det", "inv", "inv_ex", "lstsq", "pinv", "slogdet", "solve", "solve_ex", "solve_triangular",
    "tensorinv", "tensorsolve",
]  # fmt: skip


class SolveResult(NamedTuple):
    result: Tensor
    info: Tensor


class InverseResult(NamedTuple):
    inverse: Tensor
    info: Tensor


class SlogdetResult(NamedTuple):
    sign: Tensor
    logabsdet: Tensor


class LstsqResult(NamedTuple):
    solution: Tensor
    residuals: Tensor
    rank: Tensor
    singular_values: Tensor


def holds_vectors(a: Tensor, b: Tensor) -> bool:
    """Tell whether the right side `b` is one vector, or one for each matrix of `a`."""
    return isinstance(b, Tensor) and (b.ndim == 1 or b.shape == a.shape[:-1])


def _solve(name: str, op: Solve, a: Tensor, b: Tensor, left: bool) -> Tensor:
    vectors = holds_vectors(checks.matrices(name, a, square=True), b)
    if vectors:
        b = b.unsqueeze(-1 if left else -2)
    checks.system(name, a, b, left)
    x = op(a, b) if left else op(a.mT, b.mT).mT
    return x.squeeze(-1 if left else -2) if vectors else x


@takes_out
def solve(A: Tensor, B: Tensor, *, left: bool = True) -> Tensor:
    """Return the `X` of `A @ X = B`, or with `left=False` of `X @ A = B`.

    `A` is `(*, n, n)`. `B` is `(*, n, k)`, or holds vectors as `(n,)` or `A.shape[:-1]`.
    A singular matrix raises `LinAlgError`.

    >>> lucid.linalg.solve(lucid.tensor([[2.0, 0.0], [1.0, 1.0]]), lucid.tensor([2.0, 3.0]))
    tensor([1., 2.])
    """
    return _solve("linalg.solve", Solve("linalg.solve"), A, B, left)


@takes_out
def solve_ex(A: Tensor, B: Tensor, *, left: bool = True, check_errors: bool = False) -> SolveResult:
    """Return `solve`, and an `info` that is not 0 for each singular matrix, whose result is NaN."""
    name = "linalg.solve_ex"
    op = Solve(name if check_errors else None)
    return SolveResult(_solve(name, op, A, B, left), checks.status(op, A))


@takes_out
def solve_triangular(
    A: Tensor, B: Tensor, *, upper: bool, left: bool = True, unitriangular: bool = False
) -> Tensor:
    """Return `solve` for matrices `B`, reading only one triangle of `A`.

    With `unitriangular`, the diagonal of `A` counts as ones.
    """
    name = "linalg.solve_triangular"
    checks.system(name, checks.matrices(name, A, square=True), B, left)
    if left:
        return SolveTriangular(upper, unitriangular)(A, B)
    return SolveTriangular(not upper, unitriangular)(A.mT, B.mT).mT


def _inverse(name: str, a: Tensor) -> Tensor:
    return Inverse(name)(checks.matrices(name, a, square=True))


@takes_out
def inv(A: Tensor) -> Tensor:
    """Return the inverse of each matrix. A singular one raises `LinAlgError`."""
    return _inverse("linalg.inv", A)


@takes_out
def inv_ex(A: Tensor, *, check_errors: bool = False) -> InverseResult:
    """Return `inv`, and an `info` that is not 0 for each singular matrix, whose result is NaN."""
    name = "linalg.inv_ex"
    op = Inverse(name if check_errors else None)
    return InverseResult(op(checks.matrices(name, A, square=True)), checks.status(op, A))


@takes_out
def det(A: Tensor) -> Tensor:
    """Return the determinant of each matrix. Its derivatives hold at singular matrices too.

    >>> lucid.linalg.det(lucid.tensor([[1.0, 2.0], [3.0, 4.0]])).item()
    -2.0
    """
    return Det()(checks.matrices("linalg.det", A, square=True))


@takes_out
def slogdet(A: Tensor) -> SlogdetResult:
    """Return the sign of each determinant, and the logarithm of its absolute value."""
    return SlogdetResult(*SignAndLogDet()(checks.matrices("linalg.slogdet", A, square=True)))


@takes_out
def pinv(
    A: Tensor,
    rcond: float | Tensor | None = None,
    hermitian: bool = False,
    *,
    atol: float | Tensor | None = None,
    rtol: float | Tensor | None = None,
) -> Tensor:
    """Return the Moore-Penrose inverse `(*, n, m)` of matrices `(*, m, n)`.

    Singular values up to `max(atol, rtol * greatest)` count as 0. By default `rtol` is
    `eps * max(m, n)`; `rcond` is its other name. With `hermitian`, only the lower triangle is read.
    """
    name = "linalg.pinv"
    if rcond is not None and rtol is not None:
        raise TypeError(f"{name}: got both rcond and rtol")
    checks.matrices(name, A, square=hermitian)
    op = PseudoInverse(name, *checks.cutoffs(name, A, atol, rtol if rcond is None else rcond))
    return _pseudo_inverse(op, checks.hermitian(A) if hermitian else A)


def _pseudo_inverse(op: PseudoInverse, a: Tensor) -> Tensor:
    """The rule of `op` takes the values that it cuts to be 0. If they are not, use the SVD's."""
    inverse = op(a)
    if not inverse._varies:
        return inverse
    rank, found = innermost(op.rank), innermost(op.values)
    eps, kept = dtypes.finfo(a.dtype).eps, np.arange(min(a.shape[-2:])) < rank[..., None]
    least = np.where(kept, found, np.inf).min(-1, keepdims=True, initial=np.inf)
    negligible = np.maximum(least * eps**0.5, found[..., :1] * eps * max(a.shape[-2:]))
    if (kept | (found <= negligible)).all():
        return inverse
    u, values, vh = svd(a, False)
    places = placed(np.arange(values.shape[-1]), dtypes.int64, a.device)
    cut = places >= placed(op.rank, dtypes.int64, a.device).unsqueeze(-1)
    return (vh.mH * values.masked_fill(cut, math.inf).reciprocal().unsqueeze(-2)) @ u.mH


@shortcut
def _by_qr(a: Tensor, b: Tensor, rtol: float) -> tuple[Tensor, Tensor]:
    """Return `pinv(a) @ b`, and where a bound on the condition number shows it to be that."""
    tall = a.shape[-2] >= a.shape[-1]
    q, r = Qr(False)(a if tall else a.mH)
    plain = fixed(r)
    inverse = SolveTriangular(True)(plain, eye(r.shape[-1], dtype=a.dtype, device=a.device))
    condition = plain.norm(dim=(-2, -1)) * inverse.norm(dim=(-2, -1))
    x = SolveTriangular(True)(r, q.mH @ b) if tall else q @ SolveTriangular(False)(r.mH, b)
    return x, condition * max(rtol, 1e-14) < 0.5


@takes_out
def lstsq(
    A: Tensor, B: Tensor, rcond: float | None = None, *, driver: str | None = None
) -> LstsqResult:
    """Return the shortest `X` that minimises the norm of `A @ X - B`, for `A` of `(*, m, n)`.

    Any rank will do. The driver only decides which further results are filled in:
    `"gelsy"`, the default, gives the rank, `"gels"` the squared residuals, and `"gelsd"` and
    `"gelss"` both and the singular values. Residuals need `m > n` and full rank.
    """
    name, driver = "linalg.lstsq", (driver or "gelsy").lower()
    if driver not in ("gels", "gelsy", "gelsd", "gelss"):
        raise RuntimeError(f"{name}: driver must be gels, gelsy, gelsd or gelss, got {driver!r}")
    vectors = holds_vectors(checks.matrices(name, A), B)
    b = B.unsqueeze(-1) if vectors else B
    checks.system(name, A, b)
    if b.ndim != A.ndim:
        raise RuntimeError(f"{name}: shapes {A.shape} and {B.shape} differ in their batch axes")
    if (rcond is None and driver == "gels") or (rcond is not None and rcond < 0):
        rcond = dtypes.finfo(A.dtype).eps
    op = PseudoInverse(name, *checks.cutoffs(name, A, None, rcond))
    # The gradient's error grows as the square of the condition number.
    wide = dtypes.promote_types(A.dtype, dtypes.float64)
    matrix, targets = A.cpu().to(wide), b.cpu().to(wide)
    ranks = np.asarray(min(A.shape[-2:]))
    tries_qr = driver in ("gels", "gelsy") and A.numel() > 0
    if tries_qr:
        solution, is_sound = _by_qr(matrix, targets, float(op.rtol.max()))
    if not (tries_qr and is_sound._is_all_true()):
        solution = _pseudo_inverse(op, matrix) @ targets
        ranks = op.rank
    solution = solution.to(A)
    real, batch, (rows, columns) = A.dtype.to_real(), solution.shape[:-2], A.shape[-2:]
    residuals, values = A.new_empty(0, dtype=real), A.new_empty(0, dtype=real)
    if (
        driver != "gelsy"
        and rows > columns
        and (driver == "gels" or (innermost(ranks) == columns).all())
    ):
        errors = A @ solution - b
        residuals = (errors * errors.conj()).real.sum(-2)
    if driver in ("gelsd", "gelss"):
        values = svdvals(A) if A._varies else placed(op.values, real, A.device)
        values = values.expand(*batch, min(rows, columns)).contiguous()
    rank = placed(np.empty(0) if driver == "gels" else ranks, dtypes.int64, A.device)
    rank = rank if driver == "gels" else rank.expand(batch).clone()
    return LstsqResult(solution.squeeze(-1) if vectors else solution, residuals, rank, values)


@takes_out
def tensorinv(A: Tensor, ind: int = 2) -> Tensor:
    """Return the inverse of `A` as a matrix whose rows are its first `ind` axes."""
    size = math.prod(A.shape[:ind])
    if ind <= 0 or size != math.prod(A.shape[ind:]):
        raise RuntimeError(f"linalg.tensorinv: shape {A.shape} is not square for ind={ind}")
    inverse = _inverse("linalg.tensorinv", A.reshape(size, size))
    return inverse.reshape(A.shape[ind:] + A.shape[:ind])


@takes_out
def tensorsolve(A: Tensor, B: Tensor, dims: Sequence[int] | None = None) -> Tensor:
    """Return the `X` of `tensordot(A, X, X.ndim) = B`, with the axes `dims` of `A` moved last."""
    if dims:
        A = A.movedim(list(dims), list(range(-len(dims), 0)))
    size, shape = B.numel(), A.shape[B.ndim :]
    if not size == math.prod(shape) == math.prod(A.shape[: B.ndim]):
        raise RuntimeError(f"linalg.tensorsolve: shape {A.shape} is not square for {B.shape}")
    name = "linalg.tensorsolve"
    return _solve(name, Solve(name), A.reshape(size, size), B.reshape(size), True).reshape(shape)

"""The Cholesky, LU and QR factorizations, and the systems solved with them."""

from typing import NamedTuple

from lucid._functions._wrappers import takes_out
from lucid._functions.creation import eye
from lucid._ops.creation import Count
from lucid._ops.linalg.factors import Cholesky, Lu, Qr, Reflectors, RowOrder, Triangles
from lucid._ops.linalg.solving import InverseOfFactor, SolveTriangular
from lucid._tensor import Tensor
from lucid._tensor.arguments import broadcast
from lucid._tensor.promotion import dtypes_clash
from lucid._tensor.recording import record
from lucid.linalg import _checks as checks
from lucid.linalg._solving import solve_triangular

__all__ = [
    "cholesky", "cholesky_ex", "householder_product", "lu", "lu_factor", "lu_factor_ex",
    "lu_solve", "qr",
]  # fmt: skip


class CholeskyResult(NamedTuple):
    L: Tensor
    info: Tensor


class LuResult(NamedTuple):
    P: Tensor
    L: Tensor
    U: Tensor


class LuFactors(NamedTuple):
    LU: Tensor
    pivots: Tensor


class LuFactorsAndInfo(NamedTuple):
    LU: Tensor
    pivots: Tensor
    info: Tensor


class QrResult(NamedTuple):
    Q: Tensor
    R: Tensor


class GeqrfResult(NamedTuple):
    a: Tensor
    tau: Tensor


def _identity(rows: int, columns: int, like: Tensor) -> Tensor:
    return eye(rows, columns, dtype=like.dtype, device=like.device)


def _cholesky(name: str, op: Cholesky, a: Tensor, upper: bool) -> Tensor:
    checks.matrices(name, a, square=True)
    return op(a.mT).mT if upper else op(a)


@takes_out
def cholesky(A: Tensor, *, upper: bool = False) -> Tensor:
    """Return the lower triangle `L` with `L @ L.mH = A`, or with `upper` its adjoint.

    It reads that one triangle, and its gradient is Hermitian. A matrix that is not positive
    definite raises `LinAlgError`.

    >>> lucid.linalg.cholesky(lucid.tensor([[4.0, 2.0], [2.0, 10.0]])).tolist()
    [[2.0, 0.0], [1.0, 3.0]]
    """
    return _cholesky("linalg.cholesky", Cholesky("linalg.cholesky"), A, upper)


@takes_out
def cholesky_ex(A: Tensor, *, upper: bool = False, check_errors: bool = False) -> CholeskyResult:
    """Return `cholesky`, and an `info` with the order of each first minor that is not positive."""
    name = "linalg.cholesky_ex"
    op = Cholesky(name if check_errors else None)
    return CholeskyResult(_cholesky(name, op, A, upper), checks.status(op, A))


def cholesky_solve(b: Tensor, factor: Tensor, upper: bool) -> Tensor:
    checks.system("cholesky_solve", checks.matrices("cholesky_solve", factor, square=True), b)
    lower = factor.mH if upper else factor
    return SolveTriangular(True)(lower.mH, SolveTriangular(False)(lower, b))


def cholesky_inverse(factor: Tensor, upper: bool) -> Tensor:
    checks.matrices("cholesky_inverse", factor, square=True)
    half = InverseOfFactor()(factor.mH if upper else factor)
    return half.mH @ half


def _lu_factor(name: str, a: Tensor, pivot: bool, check: bool) -> LuFactorsAndInfo:
    return LuFactorsAndInfo(*Lu(pivot, name if check else None)(checks.matrices(name, a)))


@takes_out
def lu_factor(A: Tensor, *, pivot: bool = True) -> LuFactors:
    """Return the factors of `lu` packed in one matrix, and LAPACK's row swaps, counted from 1."""
    return LuFactors(*_lu_factor("linalg.lu_factor", A, pivot, True)[:2])


@takes_out
def lu_factor_ex(A: Tensor, *, pivot: bool = True, check_errors: bool = False) -> LuFactorsAndInfo:
    """Return `lu_factor`, and an `info` with the position of each first zero pivot."""
    return _lu_factor("linalg.lu_factor_ex", A, pivot, check_errors)


def _order(name: str, packed: Tensor, pivots: Tensor) -> Tensor:
    rows, swaps = packed.shape[-2], pivots._everything()
    shape = (*packed.shape[:-2], min(packed.shape[-2:]))
    if pivots.shape != shape or swaps.dtype.kind != "i" or ((swaps < 1) | (swaps > rows)).any():
        raise RuntimeError(
            f"{name}: expected pivots of shape {shape} with integers from 1 to {rows}, got {pivots}"
        )
    return RowOrder(rows)(pivots).to(packed.device)


def _unpacked(packed: Tensor, order: Tensor | None, factors: bool) -> LuResult:
    lower, upper = Triangles()(packed) if factors else (packed.new_empty(0), packed.new_empty(0))
    if order is None:
        return LuResult(packed.new_empty(0), lower, upper)
    places = record(Count((packed.shape[-2], 1), packed.device))
    return LuResult((places == order.unsqueeze(-2)).to(packed.dtype), lower, upper)


def lu_unpack(packed: Tensor, pivots: Tensor, factors: bool, permutation: bool) -> LuResult:
    checks.matrices("lu_unpack", packed)
    return _unpacked(packed, _order("lu_unpack", packed, pivots) if permutation else None, factors)


@takes_out
def lu(A: Tensor, *, pivot: bool = True) -> LuResult:
    """Return a permutation, a unit lower and an upper triangle with `P @ L @ U = A`.

    Without `pivot`, `P` is empty.
    """
    packed, pivots, _ = _lu_factor("linalg.lu", A, pivot, False)
    return _unpacked(packed, RowOrder(A.shape[-2])(pivots) if pivot else None, True)


@takes_out
def lu_solve(
    LU: Tensor, pivots: Tensor, B: Tensor, *, left: bool = True, adjoint: bool = False
) -> Tensor:
    """Return `solve(A, B, left=left)` from `lu_factor(A)`; with `adjoint`, for `A.mH`."""
    name = "linalg.lu_solve"
    checks.system(name, checks.matrices(name, LU, square=True), B, left)
    if not left:
        return lu_solve(LU, pivots, B.mH, adjoint=not adjoint).mH
    order = _order(name, LU, pivots)
    if adjoint:
        half = SolveTriangular(False)(LU.mH, B)
        return _rows(SolveTriangular(True, unit=True)(LU.mH, half), order.argsort(-1))
    return SolveTriangular(True)(LU, SolveTriangular(False, unit=True)(LU, _rows(B, order)))


def _rows(x: Tensor, order: Tensor) -> Tensor:
    index = order.unsqueeze(-1)
    shape = broadcast("linalg.lu_solve", x.shape, index.shape)
    return x.expand(shape).gather(-2, index.expand(shape))


@takes_out
def qr(A: Tensor, mode: str = "reduced") -> QrResult:
    """Return orthonormal columns `Q` and an upper triangle `R` with `Q @ R = A`.

    For `(*, m, n)`, `Q` has `min(m, n)` columns, all `m` in mode `"complete"`, and is empty in
    mode `"r"`. The gradient needs the first `min(m, n)` columns of `A` to be independent.
    """
    if mode not in ("reduced", "complete", "r"):
        raise RuntimeError(f"linalg.qr: mode must be 'reduced', 'complete' or 'r', got {mode!r}")
    q, r = Qr(mode == "complete")(checks.matrices("linalg.qr", A))
    return QrResult(A.new_empty(0) if mode == "r" else q, r)


def geqrf(a: Tensor) -> GeqrfResult:
    return GeqrfResult(*Reflectors()(checks.matrices("geqrf", a)))


def _reflections(name: str, packed: Tensor, tau: Tensor) -> tuple[Tensor, Tensor]:
    """Return `V` and `W` such that the product of the reflections is `I - V @ W`."""
    rows, columns = checks.matrices(name, packed).shape[-2:]
    if not tau.ndim or tau.shape[:-1] != packed.shape[:-2] or tau.shape[-1] > min(rows, columns):
        raise RuntimeError(f"{name}: tau of shape {tau.shape} does not fit vectors {packed.shape}")
    if dtypes_clash(tau.dtype, packed.dtype):
        raise RuntimeError(f"{name}: expected one dtype, got {packed.dtype} and {tau.dtype}")
    vectors = packed[..., : tau.shape[-1]].tril(-1) + _identity(rows, tau.shape[-1], packed)
    scaled = tau.unsqueeze(-1) * vectors.mH
    return vectors, solve_triangular(scaled @ vectors, scaled, upper=True, unitriangular=True)


@takes_out
def householder_product(A: Tensor, tau: Tensor) -> Tensor:
    """Return the first `n` columns of the `Q` that `geqrf` describes, for `A` of `(*, m, n)`."""
    name = "linalg.householder_product"
    vectors, weights = _reflections(name, A, tau)
    rows, columns = A.shape[-2:]
    if rows < columns:
        raise RuntimeError(f"{name}: expected no more columns than rows, got shape {A.shape}")
    return _identity(rows, columns, A) - vectors @ weights[..., :columns]


def ormqr(packed: Tensor, tau: Tensor, other: Tensor, left: bool, transpose: bool) -> Tensor:
    first, second = _reflections("ormqr", packed, tau)
    checks.system("ormqr", first if left else second, other, left)
    if transpose:
        first, second = second.mH, first.mH
    return other - (first @ (second @ other) if left else other @ first @ second)

"""The Bunch-Kaufman factorization of symmetric matrices. It needs SciPy, and has no gradient."""

from typing import NamedTuple

from lucid._functions._wrappers import takes_out
from lucid._ops.linalg.indefinite import LdlFactor, LdlSolve
from lucid._tensor import Tensor
from lucid.linalg import _checks as checks

__all__ = [
    "ldl_factor", "ldl_factor_ex", "ldl_solve",
]  # fmt: skip


class LdlFactors(NamedTuple):
    LD: Tensor
    pivots: Tensor


class LdlFactorsAndInfo(NamedTuple):
    LD: Tensor
    pivots: Tensor
    info: Tensor


def _factor(name: str, a: Tensor, hermitian: bool, check: bool) -> LdlFactorsAndInfo:
    op = LdlFactor(hermitian, name if check else None)
    packed, pivots = op(checks.matrices(name, a, square=True))
    return LdlFactorsAndInfo(packed, pivots, checks.status(op, a))


@takes_out
def ldl_factor(A: Tensor, *, hermitian: bool = False) -> LdlFactors:
    """Return LAPACK's packed factors of `A = L @ D @ L.mT`, from the lower triangle of `A`."""
    return LdlFactors(*_factor("linalg.ldl_factor", A, hermitian, True)[:2])


@takes_out
def ldl_factor_ex(
    A: Tensor, *, hermitian: bool = False, check_errors: bool = False
) -> LdlFactorsAndInfo:
    """Return `ldl_factor`, and an `info` with the position of each first zero in `D`."""
    return _factor("linalg.ldl_factor_ex", A, hermitian, check_errors)


@takes_out
def ldl_solve(LD: Tensor, pivots: Tensor, B: Tensor, *, hermitian: bool = False) -> Tensor:
    """Return the `X` of `A @ X = B` from `ldl_factor(A)`."""
    name = "linalg.ldl_solve"
    checks.system(name, checks.matrices(name, LD, square=True), B)
    if pivots.shape != LD.shape[:-1] or pivots.dtype.numpy.kind != "i":
        raise RuntimeError(
            f"{name}: expected integer pivots of shape {LD.shape[:-1]}, got {pivots.dtype} "
            f"{pivots.shape}"
        )
    return LdlSolve(hermitian)(LD, pivots, B)

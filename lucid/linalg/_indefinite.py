"""The Bunch-Kaufman factorization of symmetric matrices. It needs SciPy, and has no gradient."""

from typing import Any, NamedTuple

import numpy as np

from lucid._backend.types import Namespace
from lucid._extras import require
from lucid._functions._out import takes_out
from lucid._tensor import Tensor
from lucid.linalg import _checks as checks
from lucid.linalg._kernel.base import MatrixOperation

__all__ = ["ldl_factor", "ldl_factor_ex", "ldl_solve"]


class LdlFactors(NamedTuple):
    LD: Tensor
    pivots: Tensor


class LdlFactorsAndInfo(NamedTuple):
    LD: Tensor
    pivots: Tensor
    info: Tensor


class _Indefinite(MatrixOperation):
    saves = ()

    def __init__(self, hermitian: bool) -> None:
        self.hermitian = hermitian

    def routine(self, step: str, a: np.ndarray) -> Any:
        family = "he" if self.hermitian and a.dtype.kind == "c" else "sy"
        return require("scipy.linalg", extra="special").get_lapack_funcs(family + step, (a,))

    def __grad__(self, xp: Namespace, grad: Any) -> Any:
        raise NotImplementedError("the LDL factorization has no gradient; use linalg.solve")


class LdlFactor(_Indefinite):
    def cpu(self, a: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        packed, pivots = np.zeros_like(a), np.zeros(a.shape[:-1], np.int32)
        self.info, factor = np.zeros(a.shape[:-2], np.int32), self.routine("trf", a)
        for i in np.ndindex(a.shape[:-2] if a.size else (0,)):
            packed[i], pivots[i], self.info[i] = factor(np.tril(a[i]), lower=1)
        return packed, pivots


class LdlSolve(_Indefinite):
    def cpu(self, packed: np.ndarray, pivots: np.ndarray, b: np.ndarray) -> np.ndarray:
        batch = np.broadcast_shapes(packed.shape[:-2], b.shape[:-2])
        packed, pivots, b = (
            np.broadcast_to(part, batch + part.shape[-rank:])
            for part, rank in ((packed, 2), (pivots, 1), (b, 2))
        )
        x, solve = np.zeros(b.shape, b.dtype), self.routine("trs", packed)
        for i in np.ndindex(batch if x.size else (0,)):
            _require_valid(pivots[i].tolist())
            x[i] = solve(packed[i], pivots[i].astype(np.int32), b[i], lower=1)[0]
        return x


def _require_valid(pivots: list[int]) -> None:
    """LAPACK trusts pivots: each must name a row, and negative ones must come in pairs."""
    remaining = iter(pivots)
    for pivot in remaining:
        if not 1 <= abs(pivot) <= len(pivots) or (pivot < 0 and next(remaining, 0) != pivot):
            raise RuntimeError(f"linalg.ldl_solve: {pivots} are not pivots that ldl_factor gives")


def _factor(name: str, a: Tensor, hermitian: bool, check: bool) -> LdlFactorsAndInfo:
    op = LdlFactor(hermitian)
    packed, pivots = op(checks.matrices(name, a, square=True))
    info = checks.status(name, op.info, "is singular: its pivot {} is zero", check, a)
    return LdlFactorsAndInfo(packed, pivots, info)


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

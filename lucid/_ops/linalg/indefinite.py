"""The Bunch-Kaufman factorization, through SciPy. It has no gradient."""

from typing import Any

import numpy as np

from lucid._backend.types import Namespace
from lucid._extras import require
from lucid._ops.linalg.base import Fallible


class _Indefinite(Fallible):
    saves = ()

    def __init__(self, hermitian: bool, caller: str | None = None) -> None:
        self.hermitian, self.caller = hermitian, caller

    def routine(self, step: str, a: np.ndarray) -> Any:
        family = "he" if self.hermitian and a.dtype.kind == "c" else "sy"
        return require("scipy.linalg", extra="special").get_lapack_funcs(family + step, (a,))

    def __grad__(self, xp: Namespace, grad: Any) -> Any:
        raise NotImplementedError("the LDL factorization has no gradient; use linalg.solve")


class LdlFactor(_Indefinite):
    def cpu(self, a: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        packed, pivots = np.zeros_like(a), np.zeros(a.shape[:-1], np.int32)
        info, factor = np.zeros(a.shape[:-2], np.int32), self.routine("trf", a)
        for i in np.ndindex(a.shape[:-2] if a.size else (0,)):
            packed[i], pivots[i], info[i] = factor(np.tril(a[i]), lower=1)
        self.report(info)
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

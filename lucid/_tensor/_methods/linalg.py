"""Methods that stand for functions of `lucid.linalg`, which is imported on first use."""

from __future__ import annotations

import math
from typing import Any, NamedTuple

from lucid._tensor.base import Tensor, TensorBase


class SingularValuesAndVectors(NamedTuple):
    U: Tensor
    S: Tensor
    V: Tensor


class SolutionAndMatrix(NamedTuple):
    solution: Tensor
    cloned_coefficient: Tensor


def _linalg() -> Any:
    from lucid import linalg

    return linalg


class LinalgMethods(TensorBase):
    __slots__ = ()

    def det(self: Tensor) -> Tensor:
        """Return the determinant of each matrix."""
        return _linalg().det(self)

    def slogdet(self: Tensor) -> Any:
        """Return the sign of each determinant, and the logarithm of its absolute value."""
        return _linalg().slogdet(self)

    def logdet(self: Tensor) -> Tensor:
        """Return the logarithm of each determinant, which is NaN for a negative one."""
        sign, log = self.slogdet()
        return log + sign.log() if self.is_complex() else log.masked_fill(sign < 0, math.nan)

    def inverse(self: Tensor) -> Tensor:
        """Return the inverse of each matrix."""
        return _linalg().inv(self)

    def pinverse(self: Tensor, rcond: float = 1e-15) -> Tensor:
        """Return `linalg.pinv(self, rtol=rcond)`."""
        return _linalg().pinv(self, rtol=rcond)

    def matrix_power(self: Tensor, n: int) -> Tensor:
        """Return the product of `n` copies of each matrix, or for negative `n` of its inverse."""
        return _linalg().matrix_power(self, n)

    def matrix_exp(self: Tensor) -> Tensor:
        """Return the exponential of each square matrix."""
        return _linalg().matrix_exp(self)

    def cholesky(self: Tensor, upper: bool = False) -> Tensor:
        """Return `linalg.cholesky(self, upper=upper)`."""
        return _linalg().cholesky(self, upper=upper)

    def cholesky_solve(self: Tensor, input2: Tensor, upper: bool = False) -> Tensor:
        """Return the `X` of `A @ X = self`, given the Cholesky factor `input2` of `A`."""
        return _linalg()._factors.cholesky_solve(self, input2, upper)

    def cholesky_inverse(self: Tensor, upper: bool = False) -> Tensor:
        """Return the inverse of the matrices whose Cholesky factors these are."""
        return _linalg()._factors.cholesky_inverse(self, upper)

    def svd(self: Tensor, some: bool = True, compute_uv: bool = True) -> SingularValuesAndVectors:
        """Return `linalg.svd(self, not some)`, but with `V` in place of its adjoint.

        Without `compute_uv`, `U` and `V` are square and zero.
        """
        if compute_uv:
            u, values, vh = _linalg().svd(self, not some)
            return SingularValuesAndVectors(u, values, vh.mH)
        values = _linalg().svdvals(self)
        u, v = (self.new_zeros(*self.shape[:-2], size, size) for size in self.shape[-2:])
        return SingularValuesAndVectors(u, values, v)

    def geqrf(self: Tensor) -> Any:
        """Return `R` with the Householder vectors of `Q` below it, and their scales `tau`."""
        return _linalg()._factors.geqrf(self)

    def ormqr(
        self: Tensor, input2: Tensor, input3: Tensor, left: bool = True, transpose: bool = False
    ) -> Tensor:
        """Multiply `input3` by the `Q` of the `geqrf` result `(self, input2)`, or its adjoint."""
        return _linalg()._factors.ormqr(self, input2, input3, left, transpose)

    def lu(self: Tensor, pivot: bool = True, get_infos: bool = False) -> Any:
        """Return `linalg.lu_factor`, and with `get_infos` the `info` of `lu_factor_ex`."""
        return tuple(_linalg().lu_factor_ex(self, pivot=pivot))[: 2 + bool(get_infos)]

    def lu_solve(self: Tensor, LU_data: Tensor, LU_pivots: Tensor) -> Tensor:
        """Return `linalg.lu_solve(LU_data, LU_pivots, self)`."""
        return _linalg().lu_solve(LU_data, LU_pivots, self)

    def qr(self: Tensor, some: bool = True) -> Any:
        """Return `linalg.qr`, in mode `"reduced"` if `some` and otherwise `"complete"`."""
        return _linalg().qr(self, "reduced" if some else "complete")

    def triangular_solve(
        self: Tensor, A: Tensor, upper: bool = True, transpose: bool = False,
        unitriangular: bool = False,
    ) -> SolutionAndMatrix:  # fmt: skip
        """Return the `X` of `A @ X = self`, or of `A.mT @ X = self`, and a copy of `A`."""
        solution = _linalg().solve_triangular(
            A.mT if transpose else A, self, upper=upper != transpose, unitriangular=unitriangular
        )
        return SolutionAndMatrix(solution, A.expand(*solution.shape[:-2], -1, -1).clone())

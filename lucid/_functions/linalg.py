"""The top-level forms of linear algebra."""

from typing import Any

from lucid._functions._wrappers import function, takes_out
from lucid._tensor import Tensor

__all__ = [
    "cholesky", "cholesky_inverse", "cholesky_solve", "det", "geqrf", "inverse", "logdet",
    "lu", "lu_solve", "lu_unpack", "matrix_exp", "matrix_power", "ormqr", "pca_lowrank", "pinverse",
    "qr", "slogdet", "svd", "svd_lowrank", "triangular_solve", "vander",
]  # fmt: skip


det = function(Tensor.det)
logdet = function(Tensor.logdet)
slogdet = function(Tensor.slogdet)
inverse = function(Tensor.inverse)
pinverse = function(Tensor.pinverse)
matrix_power = function(Tensor.matrix_power)
matrix_exp = function(Tensor.matrix_exp)
cholesky = function(Tensor.cholesky)
cholesky_solve = function(Tensor.cholesky_solve)
cholesky_inverse = function(Tensor.cholesky_inverse)
svd = function(Tensor.svd)
geqrf = function(Tensor.geqrf)
ormqr = function(Tensor.ormqr)
lu = function(Tensor.lu)
lu_solve = function(Tensor.lu_solve)
qr = function(Tensor.qr)
triangular_solve = function(Tensor.triangular_solve)


def svd_lowrank(
    A: Tensor, q: int | None = 6, niter: int | None = 2, M: Tensor | None = None
) -> tuple[Tensor, Tensor, Tensor]:
    """Estimate the first `q` singular vectors and values of `A - M`, as `U`, `S` and `V`.

    It projects on random directions, and refines them `niter` times.

    >>> lucid.svd_lowrank(lucid.ones(4, 9), q=1)[1].round()
    tensor([6.])
    """
    matrix = A if M is None else A - M
    is_wide = matrix.shape[-2] < matrix.shape[-1]
    tall = matrix.mH if is_wide else matrix
    directions = tall.new_empty(tall.shape[-1], 6 if q is None else q).normal_()
    basis = (tall @ directions).qr()[0]
    for _ in range(2 if niter is None else niter):
        basis = (tall @ (tall.mH @ basis).qr()[0]).qr()[0]
    left, values, right = (basis.mH @ tall).svd()
    return (right, values, basis @ left) if is_wide else (basis @ left, values, right)


def pca_lowrank(
    A: Tensor, q: int | None = None, center: bool = True, niter: int = 2
) -> tuple[Tensor, Tensor, Tensor]:
    """Return `svd_lowrank` of rows less their mean. The columns of `V` are the principal axes."""
    most = min(A.shape[-2:])
    if q is not None and not 0 <= q <= most:
        raise ValueError(f"pca_lowrank: q must be from 0 to {most}, got {q}")
    mean = A.mean(-2, keepdim=True) if center else None
    return svd_lowrank(A, min(6, most) if q is None else q, niter, mean)


@takes_out
def lu_unpack(
    LU_data: Tensor, LU_pivots: Tensor, unpack_data: bool = True, unpack_pivots: bool = True
) -> Any:
    """Return the `P`, `L` and `U` in a result of `linalg.lu_factor`. Unwanted ones are empty."""
    from lucid import linalg

    return linalg._factors.lu_unpack(LU_data, LU_pivots, unpack_data, unpack_pivots)


def vander(x: Tensor, N: int | None = None, increasing: bool = False) -> Tensor:
    """Return a row of the powers from `N - 1` down to 0 for each element of a vector."""
    from lucid import linalg

    if x.ndim != 1:
        raise RuntimeError(f"vander: expected a vector, got shape {x.shape}")
    count = len(x) if N is None else N
    powers = linalg.vander(x, count or 1)[:, :count]
    return powers if increasing else powers.flip(1)

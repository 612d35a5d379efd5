"""The top-level forms of linear algebra."""

from typing import Any

from lucid._functions._wrappers import function, takes_out
from lucid._tensor import Tensor

__all__ = [
    "cholesky", "cholesky_inverse", "cholesky_solve", "det", "geqrf", "inverse", "logdet",
    "lu_unpack", "matrix_exp", "matrix_power", "ormqr", "pinverse", "slogdet", "svd", "vander",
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

"""Eigenvalues, singular values and rank."""

from typing import NamedTuple

from lucid._functions._wrappers import takes_out
from lucid._ops.linalg.spectra import Eig, Eigh, Svd
from lucid._tensor import Tensor
from lucid._tensor.construction import placed
from lucid._tensor.untracking import fixed
from lucid.linalg import _checks as checks

__all__ = ["eig", "eigh", "eigvals", "eigvalsh", "matrix_rank", "svd", "svdvals"]


class EigResult(NamedTuple):
    eigenvalues: Tensor
    eigenvectors: Tensor


class SvdResult(NamedTuple):
    U: Tensor
    S: Tensor
    Vh: Tensor


def _tracked(a: Tensor) -> bool:
    """The gradient of the values needs the vectors."""
    return a._varies


def _eigh(name: str, a: Tensor, triangle: str, vectors: bool) -> tuple[Tensor, ...]:
    checks.matrices(name, a, square=True)
    if triangle.upper() not in ("L", "U"):
        raise RuntimeError(f"{name}: UPLO must be 'L' or 'U', got {triangle!r}")
    lower = a if triangle.upper() == "L" else a.mH
    return Eigh(name, vectors or _tracked(a))(lower)


@takes_out
def eigh(A: Tensor, UPLO: str = "L") -> EigResult:
    """Return the ascending eigenvalues of Hermitian matrices, and their vectors as columns.

    It reads the triangle `UPLO`, and its gradient is Hermitian. The gradient through the
    vectors is not finite where two eigenvalues are equal.

    >>> lucid.linalg.eigh(lucid.tensor([[2.0, 1.0], [1.0, 2.0]])).eigenvalues
    tensor([1., 3.])
    """
    return EigResult(*_eigh("linalg.eigh", A, UPLO, True))


@takes_out
def eigvalsh(A: Tensor, UPLO: str = "L") -> Tensor:
    """Return the eigenvalues of `eigh`. Their first derivative is always finite."""
    return _eigh("linalg.eigvalsh", A, UPLO, False)[0]


@takes_out
def eig(A: Tensor) -> EigResult:
    """Return the complex eigenvalues of square matrices, and their unit vectors as columns."""
    checks.matrices("linalg.eig", A, square=True)
    return EigResult(*Eig("linalg.eig")(A))


@takes_out
def eigvals(A: Tensor) -> Tensor:
    """Return the eigenvalues of `eig`."""
    checks.matrices("linalg.eigvals", A, square=True)
    return Eig("linalg.eigvals", _tracked(A))(A)[0]


def _svd(name: str, a: Tensor, driver: str | None, vectors: bool, full: bool) -> tuple[Tensor, ...]:
    if driver is not None:
        raise RuntimeError(f"{name}: driver={driver!r} names a cuSOLVER method; leave it as None")
    checks.matrices(name, a)
    return Svd(name, vectors or _tracked(a), full)(a)


@takes_out
def svd(A: Tensor, full_matrices: bool = True, *, driver: str | None = None) -> SvdResult:
    """Return unitary `U` and `Vh` and descending `S` with `U @ diag(S) @ Vh = A`.

    Without `full_matrices`, both keep only `min(m, n)` vectors. The gradient through the vectors
    is not finite where two singular values are equal, and raises if the result depends on a
    free choice: a complex phase, or the basis of the further vectors.
    """
    values, u, v = _svd("linalg.svd", A, driver, True, full_matrices)
    return SvdResult(u, values, v.mH)


@takes_out
def svdvals(A: Tensor, *, driver: str | None = None) -> Tensor:
    """Return the singular values of `svd`. Their first derivative is always finite."""
    return _svd("linalg.svdvals", A, driver, False, False)[0]


@takes_out
def matrix_rank(
    A: Tensor,
    tol: float | Tensor | None = None,
    hermitian: bool = False,
    *,
    atol: float | Tensor | None = None,
    rtol: float | Tensor | None = None,
) -> Tensor:
    """Count the singular values above the cut-off of `pinv`. `tol` is an `atol` with no `rtol`."""
    name = "linalg.matrix_rank"
    if tol is not None:
        if atol is not None or rtol is not None:
            raise TypeError(f"{name}: got tol together with atol or rtol")
        atol, rtol = tol, 0
    a = fixed(checks.matrices(name, A, square=hermitian))
    values = _svd(name, checks.hermitian(a) if hermitian else a, None, False, False)[0]
    absolute, relative = (
        placed(limit[..., None], values.dtype, a.device) if limit.ndim else float(limit)
        for limit in checks.cutoffs(name, a, atol, rtol)
    )
    return (values > (values[..., :1] * relative).clamp(min=absolute)).sum(-1)

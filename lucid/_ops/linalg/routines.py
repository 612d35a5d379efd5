"""Routines for stacks of NumPy matrices, built on the kernels and on NumPy's LAPACK."""

import math
from collections.abc import Callable

import numpy as np

from lucid._backend import numpy_xp
from lucid._backend.twins.linalg import determinants, qr, solve

# The largest 1-norm for which the Padé approximant of degree 13 is exact in float64 (Higham 2005).
_PADE_NORM = 5.371920351148152
_PADE = [math.comb(13, k) / math.perm(26, k) for k in range(14)]


def adjoint(a: np.ndarray) -> np.ndarray:
    return a.mT.conj()


def in_one_system(
    solver: Callable[[np.ndarray, np.ndarray], np.ndarray], a: np.ndarray, b: np.ndarray
) -> np.ndarray:
    """Return `solver(a, b)`. If one matrix serves a whole stack, it takes all columns at once."""
    if a.ndim > 2 or b.ndim == 2:
        return solver(a, b)
    stacked = np.moveaxis(b, -2, 0)
    x = solver(a, numpy_xp.reshape(stacked, (len(a), math.prod(stacked.shape[1:]))))
    return np.moveaxis(numpy_xp.reshape(x, stacked.shape), 0, -2)


def _is_long(a: np.ndarray) -> bool:
    """Tell whether LAPACK would start an SVD with a QR factorization, at which ours is faster."""
    short, long = sorted(a.shape[-2:])
    return a.dtype.kind == "f" and long >= 2 * short and long * short >= 2048


def singular_values(a: np.ndarray) -> np.ndarray:
    if not _is_long(a):
        return np.linalg.svd(a, compute_uv=False)
    tall = numpy_xp.astype(a if a.shape[-2] > a.shape[-1] else a.mT, np.float64)
    return np.linalg.svd(qr(tall, False)[1], compute_uv=False).astype(a.dtype)


def reduced_svd(a: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return `U`, `S` and `Vh`. Like NumPy, it works in double precision."""
    if not _is_long(a):
        return np.linalg.svd(a, False)
    is_tall = a.shape[-2] > a.shape[-1]
    q, r = qr(numpy_xp.astype(a if is_tall else a.mT, np.float64), False)
    u, values, vh = np.linalg.svd(r if is_tall else r.mT)
    u, vh = (numpy_xp.matmul(q, u), vh) if is_tall else (u, numpy_xp.matmul(vh, q.mT))
    return numpy_xp.astype(u, a.dtype), values.astype(a.dtype), numpy_xp.astype(vh, a.dtype)


def cofactors(a: np.ndarray) -> np.ndarray:
    """Return the derivative of the determinant by each element, also for singular matrices."""
    result = determinants(a)[0][..., None, None] * solve(a, None)[0].mT
    doubtful = ~(np.isfinite(result).all((-2, -1)) & result.any((-2, -1)))
    doubtful &= np.isfinite(a).all((-2, -1))
    if a.size and doubtful.any():
        u, values, vh = np.linalg.svd(a[doubtful])
        others = np.where(np.eye(a.shape[-1], dtype=bool), 1, values[:, None, :]).prod(-1)
        phase = np.linalg.det(u @ vh)[:, None, None]
        result[doubtful] = phase * ((u * others[:, None, :]) @ vh).conj()
    return result


def matrix_exp(a: np.ndarray) -> np.ndarray:
    """Scale each matrix down, take a Padé approximant in double precision, and square back."""
    if a.shape[-1] <= 1:
        return np.exp(a)
    x = a.astype(np.promote_types(a.dtype, np.float64))
    norms = abs(x).sum(-2, keepdims=True).max(-1, keepdims=True)
    finite = np.isfinite(norms)
    halvings = np.ceil(np.log2(np.where(finite & (norms > _PADE_NORM), norms / _PADE_NORM, 1)))
    x = np.where(finite, x, 0) / 2**halvings
    square = x @ x
    fourth = square @ square
    powers = [np.eye(a.shape[-1]), square, fourth, fourth @ square]

    def in_even_powers(c: list[float]) -> np.ndarray:
        high = c[4] * powers[1] + c[5] * powers[2] + c[6] * powers[3]
        return powers[3] @ high + sum(k * power for k, power in zip(c, powers, strict=False))

    even, odd = in_even_powers(_PADE[::2]), x @ in_even_powers(_PADE[1::2])
    result = solve(even - odd, even + odd)[0]
    for done in range(int(halvings.max(initial=0))):
        result = np.where(halvings > done, result @ result, result)
    return np.where(finite, result, np.nan).astype(a.dtype)

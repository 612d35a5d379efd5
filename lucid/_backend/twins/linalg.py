"""Factorizations and linear systems, for stacks of matrices.

An `info` is LAPACK's: for each matrix, the position from 1 of the first pivot that failed, or 0.
"""

import math

import numpy as np

from lucid._backend.twins.dispatch import accelerated

# Below this size a loop or one LAPACK call beats splitting the matrix further.
_SOLVE_BLOCK = 48
_LU_BLOCK = 8


@accelerated
def require_success(info: np.ndarray) -> None:
    """Raise `ValueError` unless every element is 0."""
    if info.any():
        raise ValueError("require_success: a factorization failed")


@accelerated
def triangle_of(a: np.ndarray, upper: bool, diagonal: int) -> np.ndarray:
    """Keep the elements on a diagonal and on one side of it, and zero the others."""
    return np.triu(a, diagonal) if upper else np.tril(a, diagonal)


def _first_true(flags: np.ndarray) -> np.ndarray:
    padded = np.concatenate([np.zeros((*flags.shape[:-1], 1), bool), flags], -1)
    return np.asarray(padded.argmax(-1), np.int32)


@accelerated
def solve_triangular(a: np.ndarray, b: np.ndarray, upper: bool, unit: bool) -> np.ndarray:
    """Solve `a @ x = b`, reading one triangle of `a`. With `unit`, its diagonal counts as ones."""
    batch = np.broadcast_shapes(a.shape[:-2], b.shape[:-2])
    order = slice(None, None, 1 if upper else -1)  # a lower triangle, reversed, is an upper one
    a = np.triu(a[..., order, order])
    if unit:
        np.einsum("...ii->...i", a)[...] = 1
    x = np.array(np.broadcast_to(b[..., order, :], batch + b.shape[-2:]), order="C")
    _back_substitute(a, x)
    return np.ascontiguousarray(x[..., order, :])


def _back_substitute(a: np.ndarray, x: np.ndarray) -> None:
    size = a.shape[-1]
    few_columns = x.shape[-1] <= 4 * _SOLVE_BLOCK
    if size == 1:
        x /= a
    elif size <= _SOLVE_BLOCK and few_columns and a.diagonal(0, -2, -1).all():
        x[...] = np.linalg.solve(a, x)  # an upper triangle is its own LU factor
    elif size:
        half = size // 2
        _back_substitute(a[..., half:, half:], x[..., half:, :])
        x[..., :half, :] -= a[..., :half, half:] @ x[..., half:, :]
        _back_substitute(a[..., :half, :half], x[..., :half, :])


@accelerated
def lu_factor(a: np.ndarray, pivot: bool) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return `L` and `U` packed in one matrix, the row swaps counted from 1, and `info`."""
    *batch, rows, columns = a.shape
    steps = min(rows, columns)
    work = np.array(a, order="C").reshape(math.prod(batch), rows, columns)
    swaps = np.tile(np.arange(steps, dtype=np.int32), (len(work), 1))
    _eliminate(work, swaps if pivot else None, 0, steps)
    if columns > steps:
        work[..., steps:] = solve_triangular.twin(work[..., :steps], work[..., steps:], False, True)
    packed = work.reshape(a.shape)
    return packed, swaps.reshape(*batch, steps) + 1, _first_true(packed.diagonal(0, -2, -1) == 0)


def _eliminate(work: np.ndarray, swaps: np.ndarray | None, start: int, stop: int) -> None:
    """Factor the columns from `start` to `stop` in place, by halves so that products dominate."""
    if stop - start > _LU_BLOCK:
        middle = (start + stop) // 2
        left, right = slice(start, middle), slice(middle, stop)
        _eliminate(work, swaps, start, middle)
        top = solve_triangular.twin(work[:, left, left], work[:, left, right], False, True)
        work[:, left, right] = top
        work[:, middle:, right] -= work[:, middle:, left] @ top
        _eliminate(work, swaps, middle, stop)
        return
    each = np.arange(len(work))
    for j in range(start, stop):
        if swaps is not None:
            column = work[:, j:, j]
            sizes = abs(column.real) + abs(column.imag) if work.dtype.kind == "c" else abs(column)
            best = swaps[:, j] = j + sizes.argmax(1)
            work[:, j], work[each, best] = work[each, best], work[:, j].copy()
        head, below = work[:, j, j, None], work[:, j + 1 :, j]
        np.divide(below, head, out=below, where=below != 0)
        work[:, j + 1 :, j + 1 : stop] -= below[:, :, None] * work[:, j, None, j + 1 : stop]


@accelerated
def row_order(pivots: np.ndarray, rows: int, inverse: bool) -> np.ndarray:
    """Return the rows in the order that LAPACK's swaps leave them in, or where each one goes."""
    swaps = pivots.reshape(math.prod(pivots.shape[:-1]), pivots.shape[-1]) - 1
    order, each = np.tile(np.arange(rows), (len(swaps), 1)), np.arange(len(swaps))
    for j, other in enumerate(swaps.T):
        order[:, j], order[each, other] = order[each, other], order[:, j].copy()
    return (order.argsort(-1) if inverse else order).reshape(*pivots.shape[:-1], rows)


@accelerated
def solve(a: np.ndarray, b: np.ndarray | None) -> tuple[np.ndarray, np.ndarray]:
    """Return the `x` of `a @ x = b`, or the inverse for None, and `info`.

    A singular matrix gives NaNs, and leaves the rest of its stack alone.
    """
    try:
        x = np.linalg.inv(a) if b is None else np.linalg.solve(a, b)
        return x, np.zeros(a.shape[:-2], np.int32)
    except np.linalg.LinAlgError:
        singular = np.linalg.slogdet(a).sign == 0
    identity = np.eye(a.shape[-1], dtype=a.dtype)
    flagged = singular[..., None, None]
    x = np.linalg.solve(np.where(flagged, identity, a), identity if b is None else b)
    # Other roundings may leave a pivot that is only tiny, and then the last one is to blame.
    zero_pivot = lu_factor.twin(a, True)[2]
    info = np.where(singular, np.where(zero_pivot, zero_pivot, a.shape[-1]), 0)
    return np.where(flagged, np.nan, x), info.astype(np.int32)


@accelerated
def cholesky(a: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the lower factor and `info`. Columns from a failed one on are NaN."""
    try:
        factor = np.linalg.cholesky(a)
    except np.linalg.LinAlgError:
        factor = np.zeros_like(a)
        for j in range(a.shape[-1]):
            column = a[..., j:, j] - (factor[..., j:, :j] @ factor[..., j, :j, None].conj())[..., 0]
            head = column[..., :1].real
            factor[..., j:, j] = column / np.sqrt(np.where(head > 0, head, np.nan))
    return factor, _first_true(np.isnan(factor.diagonal(0, -2, -1)))


@accelerated
def cholesky_backward(grad: np.ndarray, factor: np.ndarray) -> np.ndarray:
    """Return the symmetric gradient of real matrices, given that of their lower factors."""
    product = np.tril(factor.mT @ np.tril(grad))
    middle = (product + np.tril(product, -1).mT) / 2
    half = solve_triangular.twin(factor.mT, middle, True, False)
    return solve_triangular.twin(factor.mT, half.mT, True, False)


@accelerated
def determinants(a: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return each determinant, its sign, and the logarithm of its size."""
    sign, log = np.linalg.slogdet(a.astype(np.promote_types(a.dtype, np.float64)))
    real = a.real.dtype
    return np.asarray(sign * np.exp(log), a.dtype), np.asarray(sign, a.dtype), np.asarray(log, real)


@accelerated
def qr(a: np.ndarray, complete: bool) -> tuple[np.ndarray, np.ndarray]:
    q, r = np.linalg.qr(a, "complete" if complete else "reduced")
    return q, r

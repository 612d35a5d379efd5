"""The LAPACK routines that NumPy does not expose, for stacks of NumPy matrices."""

import math

import numpy as np

# Below this size a loop or one LAPACK call beats splitting the matrix further.
_SOLVE_BLOCK = 48
_LU_BLOCK = 8
# The largest 1-norm for which the Padé approximant of degree 13 is exact in float64 (Higham 2005).
_PADE_NORM = 5.371920351148152
_PADE = [math.comb(13, k) / math.perm(26, k) for k in range(14)]


def adjoint(a: np.ndarray) -> np.ndarray:
    return a.mT.conj()


def first_true(flags: np.ndarray) -> np.ndarray:
    """Return LAPACK's `info`: the position from 1 of the first true flag in each row, or 0."""
    padded = np.concatenate([np.zeros((*flags.shape[:-1], 1), bool), flags], -1)
    return np.asarray(padded.argmax(-1), np.int32)


def solve_triangular(a: np.ndarray, b: np.ndarray, upper: bool, unit: bool = False) -> np.ndarray:
    """Solve `a @ x = b`, reading one triangle of `a`. With `unit`, its diagonal counts as ones."""
    if a.ndim == 2 and b.ndim > 2:  # one matrix for the whole stack: take all columns at once
        stacked = np.moveaxis(b, -2, 0)
        columns = stacked.reshape(len(a), math.prod(stacked.shape[1:]))
        return np.moveaxis(solve_triangular(a, columns, upper, unit).reshape(stacked.shape), 0, -2)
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


def lu_factor(a: np.ndarray, pivot: bool = True) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return `L` and `U` packed in one matrix, the row swaps counted from 1, and `info`."""
    *batch, rows, columns = a.shape
    steps = min(rows, columns)
    work = np.array(a, order="C").reshape(math.prod(batch), rows, columns)
    swaps = np.tile(np.arange(steps, dtype=np.int32), (len(work), 1))
    _eliminate(work, swaps if pivot else None, 0, steps)
    if columns > steps:
        work[..., steps:] = solve_triangular(work[..., :steps], work[..., steps:], False, True)
    packed = work.reshape(a.shape)
    return packed, swaps.reshape(*batch, steps) + 1, first_true(packed.diagonal(0, -2, -1) == 0)


def _eliminate(work: np.ndarray, swaps: np.ndarray | None, start: int, stop: int) -> None:
    """Factor the columns from `start` to `stop` in place, by halves so that products dominate."""
    if stop - start > _LU_BLOCK:
        middle = (start + stop) // 2
        left, right = slice(start, middle), slice(middle, stop)
        _eliminate(work, swaps, start, middle)
        top = solve_triangular(work[:, left, left], work[:, left, right], False, True)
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


def row_order(pivots: np.ndarray, rows: int) -> np.ndarray:
    """Return the rows of a matrix in the order that LAPACK's swaps leave them in."""
    swaps = pivots.reshape(math.prod(pivots.shape[:-1]), pivots.shape[-1]) - 1
    order, each = np.tile(np.arange(rows), (len(swaps), 1)), np.arange(len(swaps))
    for j, other in enumerate(swaps.T):
        order[:, j], order[each, other] = order[each, other], order[:, j].copy()
    return order.reshape(*pivots.shape[:-1], rows)


def solve(a: np.ndarray, b: np.ndarray | None) -> tuple[np.ndarray, np.ndarray]:
    """Return the `x` of `a @ x = b`, or the inverse for None, and `info`.

    A singular matrix gives infinities or NaNs, and leaves the rest of its stack alone.
    """
    if b is not None and a.ndim == 2 and b.ndim > 2:
        stacked = np.moveaxis(b, -2, 0)
        x, info = solve(a, stacked.reshape(len(a), math.prod(stacked.shape[1:])))
        return np.moveaxis(x.reshape(stacked.shape), 0, -2), info
    try:
        x = np.linalg.inv(a) if b is None else np.linalg.solve(a, b)
        return x, np.zeros(a.shape[:-2], np.int32)
    except np.linalg.LinAlgError:
        singular = np.linalg.slogdet(a).sign == 0
    identity = np.eye(a.shape[-1], dtype=a.dtype)
    flagged = singular[..., None, None]
    x = np.linalg.solve(np.where(flagged, identity, a), identity if b is None else b)
    # Other roundings may leave a pivot that is only tiny, and then the last one is to blame.
    zero_pivot = lu_factor(a)[2]
    info = np.where(singular, np.where(zero_pivot, zero_pivot, a.shape[-1]), 0)
    return np.where(flagged, np.nan, x), info.astype(np.int32)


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
    return factor, first_true(np.isnan(factor.diagonal(0, -2, -1)))


def cofactors(a: np.ndarray) -> np.ndarray:
    """Return the derivative of the determinant by each element, also for singular matrices."""
    result = np.linalg.det(a)[..., None, None] * solve(a, None)[0].mT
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
    result = np.linalg.solve(even - odd, even + odd)
    for done in range(int(halvings.max(initial=0))):
        result = np.where(halvings > done, result @ result, result)
    return np.where(finite, result, np.nan).astype(a.dtype)

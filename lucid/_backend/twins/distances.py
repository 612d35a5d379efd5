"""The distances of order 1 or 2 between all rows of (B, P, M) and (B, R, M)."""

from collections.abc import Iterator

import numpy as np

from lucid._backend.twins.dispatch import accelerated
from lucid._backend.twins.reduce import squares_over


def _differences(a: np.ndarray, b: np.ndarray) -> Iterator[tuple[slice, np.ndarray]]:
    step = max((1 << 20) // max(b.size, 1), 1)
    for start in range(0, a.shape[1], step):
        rows = slice(start, start + step)
        yield rows, a[:, rows, None] - b[:, None]


@accelerated
def row_distances(a: np.ndarray, b: np.ndarray, order: int) -> np.ndarray:
    out = np.empty((*a.shape[:2], b.shape[1]), a.dtype)
    for rows, gaps in _differences(a, b):
        out[:, rows] = (
            abs(gaps).sum(3) if order == 1 else squares_over(gaps, (3,), False, False, 1, True)
        )
    return out


@accelerated
def pair_distances(x: np.ndarray, order: int) -> np.ndarray:
    """Return the distances of each row of one matrix to the rows after it."""
    parts = [row_distances.twin(x[None, i : i + 1], x[None, i + 1 :], order) for i in range(len(x))]
    return np.concatenate([np.empty(0, x.dtype), *parts], None)


@accelerated
def row_distances_backward(
    grad: np.ndarray, distances: np.ndarray, a: np.ndarray, b: np.ndarray, order: int
) -> np.ndarray:
    """Return the gradient of `a`."""
    out = np.empty(a.shape, a.dtype)
    weights = grad if order == 1 else grad / np.where(distances == 0, np.inf, distances)
    for rows, gaps in _differences(a, b):
        out[:, rows] = (weights[:, rows, None] @ (np.sign(gaps) if order == 1 else gaps))[:, :, 0]
    return out

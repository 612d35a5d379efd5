"""The distances between all pairs of rows of one matrix."""

import numpy as np

from lucid._backend.twins.distances import pair_distances, row_distances_backward
from lucid._backend.types import Array, Namespace
from lucid._graph import Dtypes, Operation
from lucid._ops.statistics import Norm
from lucid.nn._kernel.rows import SumRows


def _symmetric(pairs: np.ndarray, above: np.ndarray) -> np.ndarray:
    """Put the value of each pair on both sides of a diagonal of zeros."""
    square = np.zeros(above.shape, pairs.dtype)
    square[above] = square.T[above] = pairs
    return square


class PairDistances(Operation):
    """Those of order 1 or 2, on the CPU: (0, 1), (0, 2), ..., (1, 2), and so on."""

    saves = (0, "out")
    _dtypes = Dtypes.FLOAT

    def __init__(self, order: int) -> None:
        self.order = order

    def cpu(self, x: np.ndarray) -> Array:
        return pair_distances(x, self.order)

    def __grad_cpu__(self, grad: Array, x: Array, out: Array) -> tuple[Array]:
        rows = np.arange(len(x))
        above = rows[:, None] < rows
        squares = [_symmetric(pairs, above)[None] for pairs in (grad, out)]
        return (row_distances_backward(squares[0], squares[1], x[None], x[None], self.order)[0],)

    def __grad__(self, xp: Namespace, grad: Array, x: Array, out: Array) -> tuple[Array]:
        first, second = map(xp.asarray, np.triu_indices(x.shape[0], 1))
        gaps = xp.take(x, first) - xp.take(x, second)
        (pulls,) = Norm(self.order, (1,), False).__grad__(xp, grad, gaps, out)
        sums = [xp.apply(SumRows(x.shape[0]), pulls, None, rows, None) for rows in (first, second)]
        return (sums[0] - sums[1],)

    def __flops__(self, x: Array) -> int:
        return 3 * x.size * max(x.shape[0] - 1, 0) // 2

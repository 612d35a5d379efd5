"""Looking rows up in a table, and finding the bag that each looked-up row belongs to."""

import numpy as np

from lucid._backend import numpy_xp
from lucid._backend.gpu import checked_indices, mx
from lucid._backend.kinds import mlx_xp
from lucid._backend.twins.rows import check_range, embedding, sum_rows
from lucid._backend.types import Array, Namespace
from lucid._graph import Operation
from lucid.nn._kernel.rows import SumRows

__all__ = ["BagOfEach", "Embedding"]


class Embedding(Operation):
    """`table[indices]` for int64 indices of any shape, with a scatter-add as its gradient.

    The row `padding_idx` gets no gradient. With `by_frequency`, a row's gradient is divided by
    the number of times that it was looked up. With `sparse` there is no gradient, only an error.
    """

    saves, _linear = (1,), (0,)
    _per_example, _takes_stacks = (1,), True

    def __init__(self, padding_idx: int | None, by_frequency: bool, sparse: bool) -> None:
        self.padding_idx = padding_idx
        self.by_frequency = by_frequency
        self.sparse = sparse

    def _can_fold(self, *arrays: Array) -> bool:
        return not self.by_frequency

    def cpu(self, table: Array, indices: Array) -> Array:
        self.count, self.width = table.shape
        return embedding(table, indices.reshape(-1)).reshape(*indices.shape, self.width)

    def gpu(self, table: Array, indices: Array) -> Array:
        self.count, self.width = table.shape
        safe = checked_indices(indices, self.count, "embedding", wrap=False)
        if not (table.size and indices.size):
            return mx.zeros((*indices.shape, self.width), table.dtype)
        return mx.take(table, safe, 0)

    def __grad__(self, xp: Namespace, grad: Array, indices: Array) -> tuple[Array, None]:
        if self.sparse:
            raise NotImplementedError(
                "embedding: sparse=True asks for a sparse gradient, and Lucid has no sparse "
                "tensors. Pass sparse=False."
            )
        # On the GPU, backward may run before an index that is out of range has been reported.
        target = xp.minimum(xp.reshape(indices, (-1,)), self.count - 1)
        if self.padding_idx is not None:
            target = xp.where(target == self.padding_idx, -1, target)
        rows = xp.reshape(grad, (target.shape[0], self.width))
        total = xp.apply(SumRows(self.count), rows, None, target, None)
        if self.by_frequency:
            ones = xp.ones((target.shape[0], 1), dtype=xp.float32)
            total = total / xp.maximum(xp.apply(SumRows(self.count), ones, None, target, None), 1)
        return total, None

    def __grad_cpu__(self, grad: Array, indices: Array) -> tuple[Array, None]:
        if self.sparse or self.by_frequency or self.padding_idx is not None:
            return self.__grad__(numpy_xp, grad, indices)
        rows = grad.reshape(indices.size, self.width)
        return sum_rows(rows, None, indices.reshape(-1), None, self.count), None


class BagOfEach(Operation):
    """For each of `size` positions, the bag that holds it, given where each bag starts.

    With `closed`, the last offset ends the last bag, and positions from there on get -1.
    """

    saves = ()

    def __init__(self, size: int, closed: bool) -> None:
        self.size = size
        self.closed = closed

    def _limits(self, xp: Namespace, offsets: Array) -> list[tuple[str, Array, int]]:
        sizes = xp.concat([offsets[1:], xp.full((1,), self.size, dtype=xp.int64)]) - offsets
        return [
            ("embedding_bag: offsets must start at 0", offsets[:1], 1),
            ("embedding_bag: offsets must not fall or pass the input's end", sizes, self.size + 1),
        ]

    def _bags(self, xp: Namespace, started: Array, offsets: Array) -> Array:
        bags = xp.astype(started, xp.int64) - 1
        return xp.where(bags == offsets.shape[0] - 1, -1, bags) if self.closed else bags

    def cpu(self, offsets: Array) -> Array:
        for name, values, size in self._limits(numpy_xp, offsets):
            check_range(name, values, size)
        return self._bags(numpy_xp, offsets.searchsorted(np.arange(self.size), "right"), offsets)

    def gpu(self, offsets: Array) -> Array:
        xp = mlx_xp()
        for name, values, size in self._limits(xp, offsets):
            checked_indices(values, size, name, wrap=False)
        return self._bags(xp, mx.searchsorted(offsets, xp.arange(self.size), side="right"), offsets)

"""Operations that move whole rows of a matrix by int64 index. Each one's gradient is another.

Indices are vectors that have been checked already, and a negative one stands for no row.
"""

from lucid._backend.gpu import add_at, checked_indices, mx
from lucid._backend.twins.rows import check_range, max_rows, one_hot, sum_rows, take_rows
from lucid._backend.types import Array, Namespace
from lucid._graph import Dtypes, Operation

__all__ = ["CheckedIndices", "MaxRows", "SumRows", "TakeRows"]


class CheckedIndices(Operation):
    """Passes indices on if they are in [0, size). On the GPU a bad one raises at the next read."""

    saves = ()

    def __init__(self, caller: str, size: int) -> None:
        self.caller = caller
        self.size = size

    def cpu(self, indices: Array) -> Array:
        check_range(self.caller, indices, self.size)
        return indices.copy()

    def gpu(self, indices: Array) -> Array:
        return mx.array(checked_indices(indices, self.size, self.caller, wrap=False))


class OneHot(Operation):
    """Adds an axis of `size` zeros with a 1 at each index, which is checked as above."""

    _per_example, _takes_stacks = (0,), True

    def __init__(self, size: int) -> None:
        self.size = size

    def cpu(self, indices: Array) -> Array:
        return one_hot(indices, self.size)

    def gpu(self, indices: Array) -> Array:
        indices = checked_indices(indices, self.size, "one_hot", wrap=False)
        return (indices[..., None] == mx.arange(self.size)).astype(mx.int64)


class TakeRows(Operation):
    """`table[indices]`, with zeros for negative indices."""

    saves = (1,)

    def cpu(self, table: Array, indices: Array) -> Array:
        self.count = table.shape[0]
        return take_rows(table, indices)

    def gpu(self, table: Array, indices: Array) -> Array:
        self.count = table.shape[0]
        if not table.size:
            return mx.zeros((indices.size, table.shape[1]), table.dtype)
        rows = mx.take(table, mx.maximum(indices, 0), 0)
        return mx.where(indices[:, None] >= 0, rows, mx.zeros((), table.dtype))

    def __grad__(self, xp: Namespace, grad: Array, indices: Array) -> tuple[Array, None]:
        return xp.apply(SumRows(self.count), grad, None, indices, None), None


class SumRows(Operation):
    """Adds `scale[i] * table[source[i]]` to row `target[i]` of `count` rows of zeros.

    It takes `(table, source, target, scale)`. A `source` of None is 0, 1, 2, ... and a `scale`
    of None is all ones.
    """

    _dtypes = Dtypes.MATCH

    def __init__(self, count: int) -> None:
        self.count = count

    def _note(self, table: Array, scale: Array) -> None:
        self.table_rows = table.shape[0]
        self.saves = (1, 2) if scale is None else (1, 2, 0, 3)

    def cpu(self, table: Array, source: Array, target: Array, scale: Array) -> Array:
        self._note(table, scale)
        return sum_rows(table, source, target, scale, self.count)

    def gpu(self, table: Array, source: Array, target: Array, scale: Array) -> Array:
        self._note(table, scale)
        out = mx.zeros((self.count, table.shape[1]), mx.float32)
        if out.size and target.size:
            rows = (table if source is None else TakeRows().gpu(table, source)).astype(mx.float32)
            if scale is not None:
                rows = rows * scale[:, None]
            present = target >= 0 if source is None else (target >= 0) & (source >= 0)
            out = add_at(out, mx.maximum(target, 0), mx.where(present[:, None], rows, 0))
        return out.astype(table.dtype)

    def __grad__(
        self,
        xp: Namespace,
        grad: Array,
        source: Array,
        target: Array,
        table: Array = None,
        scale: Array = None,
    ) -> tuple[Array, None, None, Array]:
        table_grad = scale_grad = None
        if self.needs_input_grad[0]:
            if source is None and scale is None:
                table_grad = xp.apply(TakeRows(), grad, target)
            else:
                origin = xp.arange(self.table_rows) if source is None else source
                table_grad = xp.apply(SumRows(self.table_rows), grad, target, origin, scale)
        if self.needs_input_grad[3]:
            rows = table if source is None else xp.apply(TakeRows(), table, source)
            scale_grad = xp.sum(rows * xp.apply(TakeRows(), grad, target), axis=1)
        return table_grad, None, None, scale_grad

    def __flops__(self, table: Array, source: Array, target: Array, scale: Array) -> int:
        return int(target.size * table.shape[1] * (1 if scale is None else 2))


class MaxRows(Operation):
    """The maximum of the rows that share a target, for `count` targets; zeros if there are none.

    It takes `(rows, target)`. The first row to hold a maximum gets all of its gradient.
    """

    _piecewise = True
    saves = (1,)
    _dtypes = Dtypes.MATCH
    winners: Array

    def __init__(self, count: int) -> None:
        self.count = count

    def cpu(self, rows: Array, target: Array) -> Array:
        out, winners = max_rows(rows, target, self.count)
        self.save(winners=winners)
        return out

    def gpu(self, rows: Array, target: Array) -> Array:
        size, shape = rows.shape[0], (self.count, rows.shape[1])
        if not (rows.size and self.count):
            self.save(winners=mx.full(shape, -1))
            return mx.zeros(shape, rows.dtype)
        # Rows with no target go to a spare one. Ranks are int32, which a GPU can scatter,
        # and those of NaNs are lowered by `size` so that they win.
        slot, spare = mx.where(target >= 0, target, self.count), (self.count + 1, shape[1])
        best = mx.full(spare, -float("inf"), rows.dtype).at[slot].maximum(rows)
        position = mx.arange(size)[:, None]
        rank = mx.where(rows == best[slot], position, size)
        rank = mx.where(mx.isnan(rows), position - size, rank)
        first = mx.full(spare, size).at[slot].minimum(rank)[: self.count]
        self.save(winners=mx.where(first < size, first % size, -1))
        return mx.where(first < size, mx.take_along_axis(rows, first % size, 0), 0)

    def __grad__(self, xp: Namespace, grad: Array, target: Array) -> tuple[Array, None]:
        winners = xp.apply(TakeRows(), xp.asarray(self.winners), target)
        won = winners == xp.expand_dims(xp.arange(target.shape[0]), 1)
        return xp.where(won, xp.apply(TakeRows(), grad, target), 0), None

    def __flops__(self, rows: Array, target: Array) -> int:
        return int(rows.size)

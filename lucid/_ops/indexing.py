"""Reading and writing elements by arrays of indices."""

import math
from typing import Any

import numpy as np

from lucid._backend import numpy_xp
from lucid._backend.dtypes import HALVES, dtype_of
from lucid._backend.gpu import add_at, checked_indices, mx
from lucid._backend.kinds import namespace_of
from lucid._backend.twins.indexing import (
    assign_in_order,
    check_host_indices,
    gather_along,
    scatter_along,
    scatter_backward,
)
from lucid._backend.types import Array, Namespace, Shape
from lucid._backend.wrapped import innermost
from lucid._graph import Complex, Operation
from lucid._ops.arithmetic import Grads
from lucid._ops.batching import Flags, aligned, stacked, with_rank


def put_flat(base: Array, where: Array, values: Array, accumulate: bool = False) -> Array:
    """Set, or add to, the rows `where` of an MLX array, in ways that every GPU allows."""
    if not accumulate:
        # A GPU lets any of several writes to one row win, and scatters no 64-bit values. The
        # greatest of their numbers has neither problem.
        numbers = mx.arange(where.size, dtype=mx.int32)
        source = mx.full(base.shape[:1], -1, mx.int32).at[where].maximum(numbers)
        written = (source >= 0).reshape(-1, *[1] * (base.ndim - 1))
        return mx.where(written, values[mx.maximum(source, 0)], base)
    if base.dtype in (mx.int64, mx.uint64):  # add them a byte at a time, in 32 bits
        shifts = mx.arange(0, 64, 8).astype(mx.uint64)
        digits = ((values.astype(mx.uint64)[..., None] >> shifts) & 255).astype(mx.uint32)
        totals = mx.zeros((*base.shape, 8), mx.uint32).at[where].add(digits)
        return base + (totals.astype(mx.uint64) << shifts).sum(-1).astype(base.dtype)
    if base.dtype in (mx.float16, mx.bfloat16):
        wide = add_at(base.astype(mx.float32), where, values.astype(mx.float32))
        return wide.astype(base.dtype)
    return add_at(base, where, values)


class _ByIndices(Operation):
    """Advanced indexing: one integer array for each of `axes`, all broadcast together.

    The indices' shape stands in place of `axes` if those are adjacent, and first otherwise.
    `call` is the name that errors give, and `wrap` lets negative indices count from the end.
    """

    _complex = Complex.OWN

    def __init__(self, axes: Shape, call: str = "index", wrap: bool = True) -> None:
        self.axes, self.call, self.wrap = axes, call, wrap

    def _reader(self) -> "Index":
        return Index(self.axes, self.call, self.wrap)

    def _writer(self, accumulate: bool = False) -> "IndexPut":
        return IndexPut(self.axes, self.call, accumulate=accumulate)

    def _telling(self, shape: Shape) -> Shape:
        """Return `shape`, with 1 for each axis along which all elements have the same index."""
        return tuple(size if axis in self.axes else 1 for axis, size in enumerate(shape))

    def _host_key(self, shape: Shape, indices: tuple[np.ndarray, ...]) -> tuple[Any, ...]:
        key: list[Any] = [slice(None)] * (self.axes[-1] + 1)
        for axis, index in zip(self.axes, indices, strict=True):
            check_host_indices(index, shape[axis], self.call, self.wrap)
            key[axis] = index
        return (*key, ...)

    def _picked_shape(self, shape: Shape, index: Array) -> Shape:
        """The shape that one array of indices selects."""
        return (*shape[: self.axes[0]], *index.shape, *shape[self.axes[0] + 1 :])

    def groups(self, shape: Shape, *indices: np.ndarray) -> np.ndarray:
        """Number the elements that indices in range pick, alike where they are one element."""
        sizes, ranks = list(shape), []
        for axis, index in zip(self.axes, indices, strict=True):
            used, rank = np.unique(index % max(shape[axis], 1), return_inverse=True)
            sizes[axis] = len(used)
            ranks.append(rank.reshape(index.shape))
        places: Any = 0
        for axis, along in enumerate(np.indices(sizes, sparse=True)):
            places = places * sizes[axis] + self._reader().cpu(
                np.broadcast_to(along, sizes), *ranks
            )
        return np.unique(places, return_inverse=True)[1].ravel()

    def _device_rows(self, x: Array, indices: tuple[Array, ...]) -> tuple[Array, Array, list[int]]:
        """Merge the indexed axes into a leading one; give that array, its indices and the order."""
        order = [*self.axes, *(axis for axis in range(x.ndim) if axis not in self.axes)]
        sizes = [x.shape[axis] for axis in order]
        where: Array = 0
        for size, index in zip(sizes, indices, strict=False):
            where = where * size + checked_indices(index, size, self.call, wrap=self.wrap)
        count = len(self.axes)
        return x.transpose(order).reshape(math.prod(sizes[:count]), *sizes[count:]), where, order

    def _leading(self, xp: Namespace, x: Array, batched: Flags, indices: Any, size: int) -> Any:
        """Return batched `x` with its indexed axes first, two orders of axes, and full indices."""
        rank = max(index.ndim - flag for flag, index in zip(batched, indices, strict=True))
        order = [
            0,
            *[a + 1 for a in self.axes],
            *[a for a in range(1, x.ndim) if a - 1 not in self.axes],
        ]
        examples = namespace_of(innermost(x)).arange(size).reshape(size, *[1] * rank)
        indices = [
            with_rank(xp, i, rank) if flag else i for flag, i in zip(batched, indices, strict=True)
        ]
        placing = [0, *[a + 1 for a in self._result_order(rank, x.ndim - 1 - len(self.axes))]]
        return xp.permute_dims(x, order), order, placing, [examples, *indices]

    def _result_order(self, index_rank: int, other_rank: int) -> list[int]:
        """The permutation from indices-first to the order of the result."""
        adjacent = self.axes[-1] - self.axes[0] == len(self.axes) - 1
        before = self.axes[0] if adjacent else 0
        others = list(range(index_rank, index_rank + other_rank))
        return [*others[:before], *range(index_rank), *others[before:]]


class Index(_ByIndices):
    """`Index(axes)(x, *indices)` reads the elements at the indices."""

    _linear, _takes_stacks = (0,), True
    _per_example: tuple[int, ...] = (1,)

    def __init__(self, axes: Shape, call: str = "index", wrap: bool = True) -> None:
        super().__init__(axes, call, wrap)
        self.saves = tuple(range(1, len(axes) + 1))

    def _can_fold(self, x: Array, *indices: Array) -> bool:
        return self.axes == (0,)

    def __batch__(self, xp: Namespace, batched: Flags, x: Array, *indices: Array) -> Array:
        if len(indices) == 1 and not batched[1]:
            return xp.apply(self._with(axes=(self.axes[0] + 1,)), x, *indices)
        x = stacked(xp, batched, (x, *indices))[0]
        x, _, placing, where = self._leading(xp, x, batched[1:], indices, x.shape[0])
        picked = xp.apply(Index(tuple(range(len(where))), self.call, self.wrap), x, *where)
        return xp.permute_dims(picked, placing)

    def cpu(self, x: np.ndarray, *indices: np.ndarray) -> Array:
        self.source = x.shape
        if len(indices) > 1:
            return x[self._host_key(x.shape, indices)]
        (index,) = indices
        if index.ndim == 1 or x.ndim == 1:
            return gather_along(x, self.axes[0], index, self.wrap, self.call)
        picked = gather_along(x, self.axes[0], index.ravel(), self.wrap, self.call)
        return picked.reshape(self._picked_shape(x.shape, index))

    def gpu(self, x: Array, *indices: Array) -> Array:
        self.source = x.shape
        rows, where, _ = self._device_rows(x, indices)
        shape = (*where.shape, *rows.shape[1:])
        picked = mx.take(rows, where, 0) if math.prod(shape) else mx.zeros(shape, x.dtype)
        return picked.transpose(self._result_order(where.ndim, rows.ndim - 1))

    def __grad__(self, xp: Namespace, grad: Array, *indices: Array) -> Grads:
        spread = self._writer(accumulate=True)
        total = xp.apply(spread, xp.zeros(self.source, grad.dtype), grad, *indices)
        return (total, *[None] * len(indices))


class IndexPut(_ByIndices):
    """`IndexPut(axes)(x, values, *indices)` sets, or adds to, those elements in a copy of `x`.

    `values` has the dtype of `x` and broadcasts to the shape that `Index` would give.
    """

    _linear = (0, 1)

    def __init__(
        self, axes: Shape, call: str = "index_put", wrap: bool = True, accumulate: bool = False
    ) -> None:
        super().__init__(axes, call, wrap)
        self.accumulate = accumulate
        self.saves = tuple(range(2, len(axes) + 2))

    def __batch__(self, xp: Namespace, batched: Flags, *arrays: Array) -> Array:
        x, values = stacked(xp, batched, arrays)[:2]
        if len(arrays) == 3 and not batched[2]:
            values = with_rank(xp, values, x.ndim - 2 + arrays[2].ndim)
            return xp.apply(self._with(axes=(self.axes[0] + 1,)), x, values, arrays[2])
        x, order, placing, where = self._leading(xp, x, batched[2:], arrays[2:], x.shape[0])
        values = xp.permute_dims(with_rank(xp, values, len(placing) - 1), _inverse(placing))
        put = IndexPut(tuple(range(len(where))), self.call, self.wrap, self.accumulate)
        return xp.permute_dims(xp.apply(put, x, values, *where), _inverse(order))

    def cpu(self, x: np.ndarray, values: np.ndarray, *indices: np.ndarray) -> Array:
        if self.accumulate and dtype_of(x) in HALVES:
            wide = self.cpu(x.astype(np.float32), values.astype(np.float32), *indices)
            return wide.astype(x.dtype)
        out = numpy_xp.contiguous(x)
        self.write(out, values, *indices)
        return out

    def _fold_name(self) -> str:
        return "add" if self.accumulate else "set"

    def totals(self, x: np.ndarray, values: np.ndarray, *indices: np.ndarray) -> np.ndarray:
        """Return what adding `values` would leave at the indices, summed in double precision."""
        old = self._reader().cpu(x, *indices)
        groups = self.groups(x.shape, *indices)
        sums = np.bincount(groups, np.broadcast_to(values, old.shape).astype(np.float64).ravel())
        return (old + sums[groups].reshape(old.shape)).astype(x.dtype)

    def write(self, out: np.ndarray, values: np.ndarray, *indices: np.ndarray) -> None:
        """Do the work of `cpu` in place."""
        if len(indices) == 1:
            axis, (index,) = self.axes[0], indices
            if index.ndim != 1:
                values = numpy_xp.broadcast_to(values, self._picked_shape(out.shape, index))
                index = index.ravel()
                values = values.reshape(self._picked_shape(out.shape, index))
            scatter_along(out, axis, index, values, self._fold_name(), self.wrap, self.call)
            return
        key = self._host_key(out.shape, indices)
        if not self.accumulate:
            assign_in_order(out, key, values)
        elif out.ndim == len(indices) and out.size and out.flags.c_contiguous:
            flat = np.ravel_multi_index(indices, out.shape, "wrap")  # vectors have faster loops
            IndexPut((0,), accumulate=True).write(out.reshape(-1), values, np.asarray(flat))
        else:
            np.add.at(out, key[:-1], values)

    def gpu(self, x: Array, values: Array, *indices: Array) -> Array:
        rows, where, order = self._device_rows(x, indices)
        shape = (*where.shape, *rows.shape[1:])
        placing = self._result_order(where.ndim, rows.ndim - 1)
        values = mx.broadcast_to(values, [shape[axis] for axis in placing])
        if not values.size:
            return x
        values = values.transpose(_inverse(placing)).reshape(where.size, *rows.shape[1:])
        rows = put_flat(rows, where.reshape(-1), values, self.accumulate)
        return rows.reshape([x.shape[axis] for axis in order]).transpose(_inverse(order))

    def __grad__(self, xp: Namespace, grad: Array, *indices: Array) -> Grads:
        def read(source: Array) -> Array:
            return xp.apply(self._reader(), source, *indices)

        def write(target: Array, values: Array) -> Array:
            return xp.apply(self._writer(), target, values, *indices)

        need_x, need_values = self.needs_input_grad[:2]
        by_x, by_values = grad, read(grad) if need_values else None
        if need_x and not self.accumulate:
            by_x = write(grad, xp.zeros((), grad.dtype))
        if by_values is not None and not self.accumulate:
            # Of several values with one index, only the one that was written has any effect.
            places = xp.zeros(self._telling(tuple(grad.shape)), xp.int64)
            shape = tuple(read(places).shape)
            tags = xp.reshape(xp.arange(math.prod(shape)), shape)
            survivors = read(write(places, tags)) == tags
            by_values = xp.where(survivors, by_values, 0)
        return (by_x, by_values, *[None] * len(indices))

    def __grad_cpu__(self, grad: np.ndarray, *indices: np.ndarray) -> Grads:
        need_x, need_values = self.needs_input_grad[:2]
        is_by_slices = len(indices) == 1 and indices[0].ndim == 1 and need_x
        if need_values and not self.accumulate and (is_by_slices or isinstance(self, Scatter)):
            return (*scatter_backward(grad, self.axes[0], indices[0]), None)
        return self.__grad__(numpy_xp, grad, *indices)


class _AlongAxis(_ByIndices):
    """One index of full rank for the one axis in `axes`. Each other axis follows the position."""

    _per_example: tuple[int, ...] = ()

    def __batch__(self, xp: Namespace, batched: Flags, *arrays: Array) -> Array:
        twin = self._with(axes=(self.axes[0] + 1,))
        return xp.apply(twin, *aligned(xp, (True,) * len(arrays), stacked(xp, batched, arrays)))

    def _telling(self, shape: Shape) -> Shape:
        return shape

    def _reader(self) -> Index:
        return Gather(self.axes, self.call, self.wrap)

    def _writer(self, accumulate: bool = False) -> IndexPut:
        return Scatter(self.axes, self.call, accumulate=accumulate)


class Gather(_AlongAxis, Index):
    _piecewise = True

    def cpu(self, x: np.ndarray, *indices: np.ndarray) -> Array:
        self.source = x.shape
        return gather_along(x, self.axes[0], indices[0], self.wrap, self.call)

    def gpu(self, x: Array, *indices: Array) -> Array:
        (axis,), (index,), self.source = self.axes, indices, x.shape
        index = checked_indices(index, x.shape[axis], self.call, wrap=self.wrap)
        if not index.size:
            return mx.zeros(index.shape, x.dtype)
        reach = [slice(None if other == axis else n) for other, n in enumerate(index.shape)]
        return mx.take_along_axis(x[tuple(reach)], index, axis)


class Scatter(_AlongAxis, IndexPut):
    def write(self, out: np.ndarray, values: np.ndarray, *indices: np.ndarray) -> None:
        scatter_along(
            out, self.axes[0], indices[0], values, self._fold_name(), self.wrap, self.call
        )

    def gpu(self, x: Array, values: Array, *indices: Array) -> Array:
        (axis,), (index,) = self.axes, indices
        grid = [mx.arange(n).reshape(n, *[1] * (x.ndim - a - 1)) for a, n in enumerate(index.shape)]
        grid[axis] = index
        everywhere = IndexPut(tuple(range(x.ndim)), self.call, self.wrap, self.accumulate)
        return everywhere.gpu(x, values, *grid)


def _inverse(order: list[int]) -> list[int]:
    return [order.index(axis) for axis in range(len(order))]

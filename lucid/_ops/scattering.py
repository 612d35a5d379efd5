"""Operations that fold values into an array at indices, or write them there in place."""

import math
from typing import Any

import numpy as np

from lucid._backend import numpy_xp
from lucid._backend.dtypes import HALVES, dtype_of
from lucid._backend.gpu import mx, on_host
from lucid._backend.twins.indexing import scatter_along
from lucid._backend.types import Array, Namespace, Shape
from lucid._graph import Operation
from lucid._ops.arithmetic import Grads
from lucid._ops.indexing import IndexPut, _ByIndices
from lucid._ops.writes import Write


class Groups(Operation):
    """`groups` of an operation on an array of `shape`, for indices on the CPU."""

    _repeats = False

    def __init__(self, op: _ByIndices, shape: Shape) -> None:
        self.op, self.shape = op, shape

    def cpu(self, *indices: np.ndarray) -> Array:
        return self.op.groups(self.shape, *indices)


class ExtremeAt(Operation):
    """`ExtremeAt(op, function)(x, values, index)` folds values in where `op` would write them.

    `function` is "maximum" or "minimum". Ties share the gradient.
    """

    _piecewise = True
    saves = (0, 1, 2, "out")

    def __init__(self, op: IndexPut, function: str) -> None:
        self.op, self.function = op, function

    def cpu(self, x: np.ndarray, values: np.ndarray, index: np.ndarray) -> Array:
        op, out = self.op, numpy_xp.contiguous(x)
        scatter_along(out, op.axes[0], index, values, self.function, op.wrap, op.call)
        return out

    def gpu(self, x: Array, values: Array, index: Array) -> Array:
        if x.itemsize == 8:  # GPUs scatter no 64-bit values
            return on_host(self.cpu, x, values, index)
        where = self.op._reader().gpu(mx.arange(x.size).reshape(x.shape), index).reshape(-1)
        flat, values = x.reshape(-1), values.reshape(-1)
        out = getattr(flat.at[where], self.function)(values)
        if mx.issubdtype(x.dtype, mx.floating):
            nans = mx.isnan(flat).astype(mx.int32).at[where].add(mx.isnan(values).astype(mx.int32))
            out = mx.where(nans > 0, math.nan, out)
        return out.reshape(x.shape)

    def __grad__(
        self, xp: Namespace, grad: Array, x: Array, values: Array, index: Array, out: Array
    ) -> Grads:
        kept = (x == out) | xp.isnan(x)
        chosen = (values == xp.apply(self.op._reader(), out, index)) | xp.isnan(values)
        counts = xp.astype(kept, xp.float32), xp.astype(chosen, xp.float32)
        share = grad / xp.apply(self.op._writer(accumulate=True), *counts, index)
        by_values = xp.where(chosen, xp.apply(self.op._reader(), share, index), 0)
        return xp.where(kept, share, 0), by_values, None


#: Up to this many indices, a write is logged slice by slice. Beyond it, from the least to the most.
_FEW_INDICES = 8


class PutAt(Write):
    """An `IndexPut` in place, which costs only what it writes."""

    _passes_tangents = True

    def __init__(self, put: IndexPut, claims: bool = False) -> None:
        self.call, self.put, self.claims = put.call, put, claims

    def forward(self, xp: Namespace, *arrays: Array) -> tuple[Array]:
        return (xp.apply(self.put._fresh(), *arrays),)

    def overwrite(self, target: np.ndarray, *sources: np.ndarray) -> None:
        apart = [a.copy() if np.may_share_memory(a, target) else a for a in sources]
        if self.put.accumulate and dtype_of(target) in HALVES:  # each total is rounded once
            totals = self.put.totals(target, *apart)
            self.put._writer().write(target, totals, *apart[1:])
        else:
            self.put.write(target, *apart)

    def regions(self, target: np.ndarray, values: np.ndarray, *indices: np.ndarray) -> Any:
        axis, index = self.put.axes[0], indices[0]
        if not (index.size and (size := target.shape[axis])):
            return ()
        if index.size <= _FEW_INDICES:
            spans = {(i % size, i % size) for i in index.ravel().tolist()}
        else:
            least, most = int(index.min()), int(index.max())
            spans = {(least, most) if least >= 0 else (0, size)}
        return [target[(*[slice(None)] * axis, slice(first, last + 1))] for first, last in spans]

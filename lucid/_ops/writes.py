"""Operations that change their first inputs."""

from typing import Any

import numpy as np

from lucid._backend import numpy_xp
from lucid._backend.dtypes import HALVES, dtype_of
from lucid._backend.kernels.elementwise import combine_into
from lucid._backend.types import Array, Namespace
from lucid._graph import Operation
from lucid._ops.indexing import IndexPut

#: Up to this many indices, a write is logged slice by slice. Beyond it, from the least to the most.
_FEW_INDICES = 8


class Write(Operation):
    """A change to the values of its first `_targets` inputs, which leaves their history alone.

    `forward` returns their new values as a tuple, and `overwrite` puts those in place on the CPU.
    `call` is the name that errors give. The caller has brought the inputs to one device.
    """

    _targets = 1
    #: Whether `overwrite` is used, where the kind of array allows it.
    in_place = True

    def __init__(self, call: str) -> None:
        self.call = call

    def overwrite(self, *arrays: Any) -> None:
        for target, values in zip(arrays, self.forward(numpy_xp, *arrays), strict=False):
            numpy_xp.assign(target, values)

    def regions(self, *arrays: Any) -> Any:
        """Return views of all the memory that `overwrite` may change."""
        return arrays[: self._targets]


class Assign(Write):
    """`target[...] = value`, for a value of the same dtype."""

    def forward(self, xp: Namespace, target: Array, value: Array) -> tuple[Array]:
        return (value if value.shape == target.shape else xp.broadcast_to(value, target.shape),)

    def overwrite(self, target: np.ndarray, value: np.ndarray) -> None:
        numpy_xp.assign(target, value)


class Replace(Assign):
    """`Assign` that takes over the array of the value, so that the old one stays as it was."""

    in_place = False


class Accumulate(Write):
    """`target += value`, as bookkeeping does it: to a gradient, or to a count."""

    def forward(self, xp: Namespace, target: Array, value: Array) -> tuple[Array]:
        return (target + value,)

    def overwrite(self, target: np.ndarray, value: np.ndarray) -> None:
        numpy_xp.add_into(target, value)


class Combine(Write):
    """`target = function(target, scale * other)` on the CPU, for one of NumPy's binary ufuncs."""

    def __init__(self, call: str, function: str, scale: float) -> None:
        self.call, self.function, self.scale = call, function, scale

    def overwrite(self, target: np.ndarray, other: np.ndarray) -> None:
        combine_into(self.function, target, other, self.scale)

    def __flops__(self, target: Array, other: Array) -> int:
        return int(target.size)


class PutAt(Write):
    """An `IndexPut` in place, which costs only what it writes."""

    def __init__(self, put: IndexPut) -> None:
        self.call, self.put = put.call, put

    def gpu(self, *arrays: Array) -> tuple[Array]:
        return (self.put.gpu(*arrays),)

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

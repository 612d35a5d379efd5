"""The norm of many gradients, and scaling them to a limit, as one operation each."""

import math

import numpy as np

from lucid._backend.dtypes import DType
from lucid._backend.gpu import mx
from lucid._backend.twins.optim import scale_in_place, sum_of_squares
from lucid._backend.types import Array
from lucid._graph import Operation
from lucid._ops.writes import Write


class TotalNorm(Operation):
    """The Euclidean norm of all its untracked inputs together, on the CPU."""

    def __init__(self, dtype: DType) -> None:
        self.dtype = dtype

    def cpu(self, *arrays: np.ndarray) -> Array:
        return np.array(math.sqrt(sum_of_squares(arrays)), self.dtype.numpy)


class ClipToNorm(Write):
    """Scales `count` gradients down, from the norm that follows them to at most `limit`."""

    def __init__(self, call: str, limit: float, count: int) -> None:
        self.call, self.limit, self._targets = call, limit, count

    def _factor(self, norm: np.ndarray) -> float:
        return self.limit / (norm.item() + 1e-6)

    def regions(self, *arrays: np.ndarray) -> tuple[np.ndarray, ...]:
        return () if self._factor(arrays[-1]) >= 1 else arrays[:-1]

    def overwrite(self, *arrays: np.ndarray) -> None:
        if grads := self.regions(*arrays):
            scale_in_place(grads, self._factor(arrays[-1]))

    def gpu(self, *arrays: Array) -> tuple[Array, ...]:
        share = mx.minimum(self.limit / (arrays[-1].astype(mx.float32) + 1e-6), 1)
        return tuple((grad * share).astype(grad.dtype) for grad in arrays[:-1])

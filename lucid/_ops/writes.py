"""Operations that change their first inputs."""

from typing import Any

import numpy as np

from lucid._backend import numpy_xp
from lucid._backend.twins.elementwise import combine_into
from lucid._backend.types import Array, Namespace
from lucid._graph import Operation


class Write(Operation):
    """A change to the values of its first `_targets` inputs, which leaves their history alone.

    `forward` returns their new values as a tuple, and `overwrite` puts those in place on the CPU.
    `call` is the name that errors give. The caller has brought the inputs to one device.
    """

    _targets = 1
    #: Whether `overwrite` is used, where the kind of array allows it.
    in_place = True
    #: Whether a target first moves off memory that only the graph shares.
    claims = False
    #: Whether `forward` also works on tensors, which `vmap` and forward mode need.
    _passes_tangents = False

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

    claims = _passes_tangents = True

    def forward(self, xp: Namespace, target: Array, value: Array) -> tuple[Array]:
        return (value if value.shape == target.shape else xp.broadcast_to(value, target.shape),)

    def overwrite(self, target: np.ndarray, value: np.ndarray) -> None:
        numpy_xp.assign(target, value)


class Replace(Assign):
    """`Assign` that takes over the array of the value, so that the old one stays as it was."""

    in_place = claims = False


class AssignWhere(Write):
    """`target[mask] = value` on the CPU, for one value and a mask that broadcasts."""

    claims = True

    def overwrite(self, target: np.ndarray, value: np.ndarray, mask: np.ndarray) -> None:
        np.copyto(target, value, where=mask)


class Accumulate(Write):
    """`target += value`, as bookkeeping does it: to a gradient, or to a count."""

    _passes_tangents = True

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

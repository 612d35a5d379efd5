"""The special functions that are also methods."""

from __future__ import annotations

from lucid._ops.unary import Erf
from lucid._tensor.base import Tensor, TensorBase
from lucid._tensor.recording import record1
from lucid._tensor.writes import update


class Special(TensorBase):
    __slots__ = ()

    def erf(self: Tensor) -> Tensor:
        """Return the error function of each element."""
        return record1(Erf(), self)

    def erf_(self: Tensor) -> Tensor:
        return update(self, "erf_", Special.erf)

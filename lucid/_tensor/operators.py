"""What Python's binary operators take, and how they give way to other types."""

from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np

from lucid._backend.types import Number
from lucid._tensor.base import Tensor, TensorBase
from lucid._tensor.overriding import declined

Operand: TypeAlias = "Tensor | Number | np.ndarray"

OPERANDS: Any = (TensorBase, int, float, complex, np.ndarray, np.generic, list, tuple)


def is_one(scale: Any) -> bool:
    """Tell whether a factor can be left out. A tensor cannot, because it may need a gradient."""
    return not isinstance(scale, Tensor) and scale == 1


def operator_for(method: Callable[[Tensor, Any], Tensor]) -> Callable[[Tensor, Any], Tensor]:
    """Return a method as an operator, which leaves an unknown operand to its reflected one."""

    def operator(self: Tensor, other: Any) -> Tensor:
        return method(self, other) if isinstance(other, OPERANDS) else declined(method, self, other)

    operator.__name__ = method.__name__
    return operator

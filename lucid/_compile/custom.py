"""Users' operations, which each replay calls again."""

import functools
from typing import Any

import numpy as np

from lucid._backend.dtypes import DType
from lucid._compile.memory import Refused, mapped
from lucid._tensor import records
from lucid._tensor.custom import Custom


class UserCall:
    """One call of a user's operation in a recording."""

    def __init__(self, op: Custom) -> None:
        def refuse(value: Any) -> Any:
            if not isinstance(value, DType | np.dtype | complex):
                raise Refused(f"{op.name()} has an option of type {type(value).__name__}")
            return value

        self.model = records.with_attributes(op.own, mapped(refuse, records.attributes(op.own)))
        self.needs = op.needs_input_grad
        #: The call of the run under way, and whether its forward is still to come.
        self.current: Any = op
        self.is_new = True

    def forward(self, *arrays: Any) -> Any:
        if not self.is_new:
            self.current = Custom(
                records.with_attributes(self.model, records.attributes(self.model))
            )
            self.current.needs_input_grad = self.needs
        self.is_new = False
        return self.current.cpu(*_copies(arrays))

    def rule_for(self, op: Custom) -> Any:
        return functools.partial(self._rule, op.needs_input_grad)

    def _rule(self, needs: tuple[bool, ...], *arrays: Any) -> Any:
        twin = self.current._copy()
        twin.needs_input_grad = needs
        return twin.__grad_cpu__(*_copies(arrays))


def _copies(arrays: tuple[Any, ...]) -> Any:
    """The user's code may keep what it gets, and a replay's memory is soon used again."""
    return mapped(lambda x: np.array(x) if type(x) is np.ndarray else x, arrays)

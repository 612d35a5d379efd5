"""What the backward walk knows about each vertex of the graph."""

import weakref
from typing import Any, Self

from lucid._backend.types import Array
from lucid._graph import clock
from lucid._hook_table import HookTable


class BackwardError(RuntimeError):
    """Backward could not pass an operation. The message names it, and its output's shape."""


class Node:
    """The place of one value in the graph. It never holds that value's tensor strongly."""

    #: The nodes of the inputs, with None for each input that needs no gradient.
    _parents: tuple["Node | None", ...] = ()
    #: The arrays for the gradient rule, or None once they are freed.
    _saved: tuple[Any, ...] | None = ()
    #: The names of the attributes that hold saved intermediates.
    _extras: tuple[str, ...] = ()
    #: When it was recorded. Parents are always older.
    _tick = 0
    #: When checkpointing brought its saved values back, if it has.
    _refilled = 0
    #: The user's source line, under `detect_anomaly`.
    _origin: str | None = None
    #: The shape and the back end's dtype of its value, or a tuple of each for several values.
    _shape: Any = None
    _dtype: Any = None
    #: False if backward must do more than call the rule on the saved arrays.
    _plain = True
    #: Functions that see, and may replace, its gradient.
    _hooks: HookTable | None = None
    #: Whether to keep its gradient, and the tensor that holds it. Leaves use their tensor's.
    _keep = False
    _grad: Any = None

    def name(self) -> str:
        return type(self).__name__

    @property
    def next_functions(self) -> tuple[tuple["Node | None", int], ...]:
        """The nodes of the inputs, in PyTorch's form."""
        return tuple((parent, 0) for parent in self._parents)

    def __repr__(self) -> str:
        return f"<{self.name()}>"

    def _copy(self) -> Self:
        twin = object.__new__(type(self))
        twin.__dict__.update(self.__dict__)
        return twin

    def _free(self) -> None:
        self._saved = None
        for name in self._extras:
            setattr(self, name, None)

    def _spoiled_by(self) -> str | None:
        """Name a write that has changed something saved here."""
        if self._tick > clock.latest_write:
            return None
        extras = [getattr(self, name) for name in self._extras]
        return clock.write_since((self._saved, extras), self._refilled or self._tick)

    def _error(self, problem: str) -> BackwardError:
        where = f"\nThe forward call was at {self._origin}" if self._origin else ""
        return BackwardError(
            f"backward of {self.name()} (output shape {self._shape}): {problem}{where}"
        )


class Leaf(Node):
    """The node of a tensor that was made with `requires_grad=True`."""

    #: Functions that are called with the tensor once its `.grad` is complete.
    _after: HookTable | None = None

    def __init__(self, tensor: Any, array: Array) -> None:
        self._tensor = weakref.ref(tensor)
        self._shape, self._dtype = array.shape, array.dtype
        self._tick = clock.tick()

    @property
    def variable(self) -> Any:
        """The tensor, or None if it is gone."""
        return self._tensor()


class Output(Node):
    """One of the values of an operation that returns several."""

    _plain = False

    def __init__(self, source: Node, index: int) -> None:
        self.source, self.index = source, index
        self._parents = (source,)
        self._shape, self._dtype = source._shape[index], source._dtype[index]
        self._tick = clock.tick()

    def name(self) -> str:
        return f"{self.source.name()}[{self.index}]"

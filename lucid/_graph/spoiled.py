"""Saved values that a write has changed. A rule may run without them, but must not read them."""

from typing import Any, NoReturn

import numpy as np

from lucid._graph.write_log import write_since


class Refusal(BaseException):
    """Stops a rule, past any `except Exception` in it. The walk makes a `BackwardError` of it."""

    @classmethod
    def after(cls, write: str) -> "Refusal":
        return cls(
            f"a value that it saved was changed afterwards by {write}. "
            "Write to a .clone(), or move the write after backward."
        )


class Spoiled:
    """Passes for an array, and has its shape and dtype. Any use of its values raises."""

    __class__ = np.ndarray  # type: ignore[assignment]

    def __init__(self, array: np.ndarray, write: str) -> None:
        self.shape, self.ndim, self.size = array.shape, array.ndim, array.size
        self.dtype, self.itemsize, self._write = array.dtype, array.itemsize, write

    def __len__(self) -> int:
        return self.shape[0]

    def _refuse(self, *args: Any, **kwargs: Any) -> NoReturn:
        raise Refusal.after(self._write)

    __getattr__ = __getitem__ = __iter__ = __bool__ = __float__ = __int__ = __index__ = _refuse
    __eq__ = __ne__ = __lt__ = __le__ = __gt__ = __ge__ = _refuse
    __neg__ = __pos__ = __abs__ = __invert__ = __array_ufunc__ = __array_function__ = _refuse
    __add__ = __sub__ = __mul__ = __truediv__ = __floordiv__ = __mod__ = __pow__ = _refuse
    __radd__ = __rsub__ = __rmul__ = __rtruediv__ = __rfloordiv__ = __rmod__ = __rpow__ = _refuse
    __matmul__ = __rmatmul__ = __and__ = __rand__ = __or__ = __ror__ = __xor__ = __rxor__ = _refuse


def guarded(value: Any, time: int) -> Any:
    """Return saved values, with a `Spoiled` for each array that was written after `time`."""
    if type(value) is tuple:
        return tuple([guarded(item, time) for item in value])
    write = write_since(value, time)
    return value if write is None else Spoiled(value, write)

"""The arrays of the `"meta"` device, which have a shape and a dtype but no values."""

import math
from collections.abc import Callable
from typing import Any, NoReturn

import numpy as np

from lucid import _tree
from lucid._backend import numpy_xp
from lucid._backend.dtypes import DType, dtype_of
from lucid._backend.types import Shape


class Meta:
    """Its `dtype` is Lucid's own, so that no shortcut takes it for a NumPy array."""

    __slots__ = ("dtype", "shape")
    __array_ufunc__ = None

    def __init__(self, shape: Shape, dtype: DType) -> None:
        self.shape, self.dtype = tuple(shape), dtype

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def itemsize(self) -> int:
        return self.dtype.itemsize

    @property
    def nbytes(self) -> int:
        return self.size * self.itemsize

    def __array__(self, *args: Any, **kwargs: Any) -> NoReturn:
        raise no_values("a conversion to NumPy")


def no_values(call: str) -> NotImplementedError:
    return NotImplementedError(
        f"{call} needs the values of a tensor on 'meta', which has none. Give a module values "
        "with load_state_dict(state, assign=True), or with to_empty(device=...) and then an init."
    )


def blank(shape: Shape, dtype: Any) -> np.ndarray:
    """Return zeros that take up no memory."""
    return np.broadcast_to(np.zeros((), dtype), shape)


def corner(array: Any) -> Any:
    """Return at most the first element along each axis of an array."""
    return array[(slice(1),) * array.ndim] if getattr(array, "ndim", 0) else array


def _for_numpy(value: Meta | DType) -> Any:
    return blank(value.shape, value.dtype.numpy) if isinstance(value, Meta) else value.numpy


def on_blanks(function: Callable[..., Any], *args: Any, **options: Any) -> Any:
    """Call a NumPy function with zeros for the meta arrays, and keep only its results' outlines."""
    args, options = _tree.mapped(_for_numpy, (args, options), Meta | DType)
    results = function(*args, **options)
    return _tree.mapped(lambda x: Meta(x.shape, dtype_of(x)), results, np.ndarray | np.generic)


class _Namespace:
    """The `xp` of meta arrays."""

    def __getattr__(self, name: str) -> Any:
        member = getattr(numpy_xp, name)
        return (lambda *a, **k: on_blanks(member, *a, **k)) if callable(member) else member

    def apply(self, op: Any, *arrays: Any) -> Any:
        if op._outline is None:
            return op.cpu(*arrays)
        return arrays[: op._targets] or on_blanks(op._outline, *arrays)

    def copy(self, x: Meta) -> Meta:
        return Meta(x.shape, x.dtype)


meta_xp = _Namespace()

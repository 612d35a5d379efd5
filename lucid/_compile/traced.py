"""An array that hides its values, so that all that is computed from them can be seen."""

import operator
from typing import Any, NoReturn

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin

from lucid._backend.kinds import KINDS, NUMPY
from lucid._backend.memory import owner


class Escape(BaseException):
    """The values are needed, so the whole operation must run in Python at each replay."""


_LAYOUT = frozenset({"dtype", "flags", "itemsize", "nbytes", "ndim", "shape", "size", "strides"})
_VIEW_ATTRIBUTES = frozenset({"T", "mT"})
#: These give views, or read only the layout.
_FREE = frozenset([
    np.ndarray.diagonal, np.ndarray.squeeze, np.ndarray.swapaxes, np.ndarray.transpose,
    np.ndarray.view, np.broadcast_to, np.diagonal, np.expand_dims, np.flip, np.moveaxis,
    np.squeeze, np.swapaxes, np.transpose, np.iscomplexobj, np.ndim, np.result_type, np.shape,
    np.size, np.may_share_memory, np.full_like, np.ones_like, np.zeros_like,
])  # fmt: skip
_COPIES = frozenset({np.ndarray.copy, np.ndarray.flatten, np.ndarray.ravel, np.ndarray.reshape})
_SAME_IF_IT_CAN = frozenset({np.ndarray.astype, np.ndarray.conj, np.real})
_FOLDS = {
    np.ndarray.all: np.logical_and, np.ndarray.any: np.logical_or,
    np.ndarray.max: np.maximum, np.ndarray.min: np.minimum,
}  # fmt: skip


def plain(value: Any) -> Any:
    return value._real if type(value) is Traced else value


def _is_basic(key: Any) -> bool:
    items = key if type(key) is tuple else (key,)
    return all(x is None or x is ... or type(x) in (int, slice) for x in items)


class Traced(NDArrayOperatorsMixin):
    """Passes for an array. A view of it is free, and any other call becomes a step."""

    __slots__ = ("_attempt", "_real")
    __class__ = np.ndarray  # type: ignore[assignment]

    def __init__(self, real: np.ndarray, attempt: Any) -> None:
        self._real, self._attempt = real, attempt

    def _like(self, found: Any) -> Any:
        is_view = type(found) is np.ndarray and owner(found) is owner(self._real)
        return Traced(found, self._attempt) if is_view else found

    def __getattr__(self, name: str) -> Any:
        if name in _LAYOUT:
            return getattr(self._real, name)
        if name in _VIEW_ATTRIBUTES or name in ("real", "imag"):
            return self._like(getattr(self._real, name))
        if name.startswith("_") or not callable(method := getattr(np.ndarray, name)):
            raise Escape
        return lambda *args, **kwargs: self._call(method, (self, *args), kwargs)

    def __len__(self) -> int:
        return len(self._real)

    def __iter__(self) -> Any:
        return map(self.__getitem__, range(len(self)))

    def _escape(self, *args: Any, **kwargs: Any) -> NoReturn:
        raise Escape

    __array__ = __bool__ = __complex__ = __contains__ = __float__ = __index__ = __int__ = _escape

    def __getitem__(self, key: Any) -> Any:
        if _is_basic(key) and type(view := self._real[key]) is np.ndarray:
            return Traced(view, self._attempt)
        return self._attempt.call(operator.getitem, (self, key), {})

    def __setitem__(self, key: Any, value: Any) -> None:
        if not _is_basic(key):
            raise Escape
        items = key if type(key) is tuple else (key,)
        source = np.asarray(value, self.dtype) if type(value) in (int, float) else value
        self._attempt.assign(self[items if ... in items else (*items, ...)], source)

    def __array_ufunc__(self, ufunc: Any, method: str, *inputs: Any, **kwargs: Any) -> Any:
        out = kwargs.pop("out", None)
        if method == "at" or (out and (kwargs or ufunc.nout > 1 or type(out[0]) is not Traced)):
            raise Escape
        if method != "__call__" or kwargs or ufunc.nout > 1 or ufunc.signature:
            result = self._attempt.call(getattr(ufunc, method), inputs, kwargs)
        else:
            result = self._attempt.ufunc(ufunc, inputs)
        if out:
            self._attempt.assign(out[0], result)
        return out[0] if out else result

    def __array_function__(self, func: Any, types: Any, args: Any, kwargs: Any) -> Any:
        return self._call(func, args, kwargs)

    def _call(self, function: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        if function is np.may_share_memory:
            return function(*map(plain, args), **kwargs)
        is_alone = (
            args and args[0] is self and Traced not in map(type, (*args[1:], *kwargs.values()))
        )
        if is_alone and function in _FREE:
            return self._like(function(self._real, *args[1:], **kwargs))
        if is_alone and function is np.empty_like:
            return self._attempt.unset(function(self._real, *args[1:], **kwargs))
        if is_alone and function in _COPIES and not _names_an_order(args[1:], kwargs):
            found = self._like(function(self._real, *args[1:], **kwargs))
            if type(found) is not Traced:
                found = self._attempt.unset(found)
                self._attempt.assign(found.reshape(self.shape), self)
            return found
        if is_alone and function in _SAME_IF_IT_CAN:
            found = self._like(function(self._real, *args[1:], **kwargs))
            return found if type(found) is Traced else self._attempt.call(function, args, kwargs)
        if (
            is_alone
            and function in _FOLDS
            and len(args) < 3
            and kwargs.keys() <= {"axis", "keepdims"}
        ):
            axis = args[1] if len(args) > 1 else kwargs.get("axis")
            return self._attempt.fold(
                _FOLDS[function], self._real, axis, kwargs.get("keepdims", False)
            )
        if function in (np.concatenate, np.stack) and len(args) == 2 and not kwargs:
            return self._joined(function, *args)
        return self._attempt.call(function, args, kwargs)

    def _joined(self, function: Any, parts: Any, axis: int) -> Any:
        out = self._attempt.unset(function(list(map(plain, parts)), axis))
        before, start = (slice(None),) * (axis % out.ndim), 0
        for part in parts:
            stop = start + (1 if function is np.stack else part.shape[axis])
            out[(*before, start if function is np.stack else slice(start, stop))] = part
            start = stop
        return out


def _names_an_order(args: tuple[Any, ...], kwargs: dict[str, Any]) -> bool:
    return "order" in kwargs or str in map(type, args)


KINDS[Traced] = NUMPY

"""Registering handlers, and converting their operands by NumPy's rules."""

import inspect
from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np

from lucid._backend import dtypes
from lucid._backend.devices import CPU, GPU, Device
from lucid._backend.dtypes import DType
from lucid._functions.joining import stack
from lucid._tensor import Tensor
from lucid._tensor.numpy_dispatch import HANDLERS
from lucid._tensor.promotion import result_type, same_device
from lucid._tree import leaves, mapped

_Handler = TypeVar("_Handler", bound=Callable[..., Any])
_ON_GPU = {dtypes.float64: dtypes.float32, dtypes.complex128: dtypes.complex64}

#: Python's own numbers, which take the precision of the arrays that they meet.
WEAK = (int, float, complex)


class Unsupported(Exception):
    """A handler cannot honour its arguments, so NumPy gets the values."""


def handles(*keys: Any) -> Callable[[_Handler], _Handler]:
    """Register a handler. Arguments that its signature lacks count as `Unsupported`."""

    def register(handler: _Handler) -> _Handler:
        def call(*args: Any, **kwargs: Any) -> Any:
            kwargs = {name: value for name, value in kwargs.items() if value is not np._NoValue}
            try:
                return handler(*args, **kwargs)
            except Unsupported:
                return NotImplemented
            except TypeError:
                if _accepts(handler, args, kwargs):
                    raise
                return NotImplemented

        HANDLERS.update(dict.fromkeys(keys, call))
        return handler

    return register


def _accepts(handler: Callable[..., Any], args: tuple[Any, ...], kwargs: dict[str, Any]) -> bool:
    try:
        inspect.signature(handler).bind(*args, **kwargs)
    except TypeError:
        return False
    return True


def only_if(condition: Any) -> None:
    if not condition:
        raise Unsupported


def constant(value: Any) -> Any:
    """Return an option with its tensors as arrays. No gradient can reach those."""
    only_if(not any(x._varies for x in leaves(value, Tensor)))
    return mapped(Tensor._host, value, Tensor)


def held(dtype: Any, device: Device) -> DType:
    """Return the dtype that stands for one of NumPy's on a device."""
    found = dtype if isinstance(dtype, DType) else dtypes.BY_NATIVE.get(np.dtype(dtype))
    if found is None:
        raise Unsupported
    return _ON_GPU.get(found, found) if device is GPU else found


def cast(x: Tensor, dtype: Any) -> Tensor:
    return x if dtype is None else x.to(held(dtype, x.device))


def numpy_dtype(dtype: Any) -> Any:
    return dtype.numpy if isinstance(dtype, DType) else dtype


def floating(x: Tensor) -> Tensor:
    return x if dtypes.is_inexact(x.dtype) else cast(x, np.float64)


def device_of(*values: Any) -> Device:
    return GPU if any(isinstance(x, Tensor) and x.is_gpu for x in leaves(values)) else CPU


def operand(value: Any, device: Device | None = None) -> Tensor:
    """Return a number, an array or a list as a tensor. Tensors in a list keep their history."""
    if isinstance(value, Tensor):
        if device is GPU and value.is_cpu:
            return same_device("numpy", (value, Tensor(0, device=GPU)))[0]
        return value
    device = device or device_of(value)
    if isinstance(value, list | tuple) and any(isinstance(x, Tensor) for x in leaves(value)):
        return stack(promoted(*[operand(item, device) for item in value]))
    only_if(not isinstance(value, np.ma.MaskedArray | np.matrix))
    array = np.asarray(value)
    return Tensor(array, dtype=held(array.dtype, device), device=device)


def operands(*values: Any) -> list[Tensor]:
    device = device_of(*values)
    return [operand(value, device) for value in values]


def promoted(*values: Any) -> list[Tensor]:
    """Return operands as tensors of the dtype that NumPy would combine them in."""
    tensors = operands(*values)
    kinds = [v if type(v) in WEAK else x.dtype.numpy for v, x in zip(values, tensors, strict=True)]
    if has_bfloat16(tensors):
        dtype: Any = result_type(
            *[v if type(v) in WEAK else x for v, x in zip(values, tensors, strict=True)]
        )
    else:
        dtype = np.result_type(*kinds)
    return [cast(x, dtype) for x in tensors]


def has_bfloat16(values: Any) -> bool:
    """NumPy has no promotion rules of its own for bfloat16, so Lucid's apply."""
    return any(isinstance(x, Tensor) and x.dtype is dtypes.bfloat16 for x in values)


def outline(x: Tensor) -> np.ndarray:
    """Return an array with the shape and dtype of a tensor, and no memory to speak of."""
    return np.broadcast_to(np.zeros((), x.dtype.numpy), x.shape)

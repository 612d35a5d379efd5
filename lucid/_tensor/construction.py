"""Turning users' data into arrays on a device."""

from typing import Any

import numpy as np

from lucid._backend import dtypes, numpy_xp
from lucid._backend.devices import GPU, DeviceLike, as_device
from lucid._backend.dtypes import DType
from lucid._backend.gpu import mlx_dtype, mx, to_device, to_host
from lucid._backend.namespaces import is_array
from lucid._backend.types import Array, Shape
from lucid._graph.modes import kernel_context, state
from lucid._ops.conversion import Cast
from lucid._tensor.base import Tensor, wrap
from lucid._tensor.untracking import refuse_tracked, warn_if_tracked


def array_from(
    data: Any, dtype: DType | None, device: DeviceLike | None, tracked: bool = False
) -> Array:
    """Copy numbers, nested lists, an array or a tensor into a fresh array."""
    source = data._array if isinstance(data, Tensor) else data
    on_gpu = is_array(source) and not isinstance(source, np.ndarray | np.generic)
    to_gpu = on_gpu if device is None else as_device(device) is GPU
    if on_gpu and to_gpu:
        return source if dtype is None else Cast(dtypes.as_dtype(dtype)).gpu(source)
    host = to_host(source) if on_gpu else _read(source)
    target = _own_dtype(source, host, tracked) if dtype is None else dtypes.as_dtype(dtype)
    if dtypes.dtype_of(host).is_complex and not target.is_complex and not is_array(source):
        raise TypeError(f"tensor: complex numbers do not fit in {target}")
    host = kernel_context().run(_convert, host, target)
    return to_device(host) if to_gpu else host


def _convert(host: np.ndarray, dtype: DType) -> np.ndarray:
    return np.asarray(Cast(dtype).cpu(host), order="C")


def _read(data: Any) -> np.ndarray:
    exports = state.exports
    try:
        host = np.asarray(data)
    except ValueError as error:
        raise ValueError(f"tensor: the nested lists differ in length or depth ({error})") from None
    if state.exports != exports:  # so lists of plain numbers are not searched
        warn_if_tracked(data)
    if not host.dtype.isnative:
        host = host.astype(host.dtype.newbyteorder("="))
    if not dtypes.is_supported(host.dtype):
        shown = type(_first(data)).__name__ if host.dtype == object else host.dtype
        raise TypeError(f"tensor: expected numbers that fit in 64 bits, got data of type {shown}")
    return host


def _first(data: Any) -> Any:
    while isinstance(data, list | tuple | range) and len(data):
        data = data[0]
    return data


def _own_dtype(data: Any, host: np.ndarray, tracked: bool) -> DType:
    """Arrays keep their dtype. Python floats, and integers that are tracked, take the default."""
    found = dtypes.dtype_of(host)
    if hasattr(_first(data), "__array__") or is_array(data):
        return found
    if found.is_complex:
        return dtypes.get_default_dtype().to_complex()
    return dtypes.get_default_dtype() if found.is_floating_point or tracked else found


def constant(value: Any, dtype: DType, on_gpu: bool, shape: Shape = ()) -> Tensor:
    """Make a tensor filled with a number. An integer that is too large for `dtype` wraps."""
    host = kernel_context().run(_convert, _read_number(value), dtype)
    if on_gpu:
        return wrap(mx.broadcast_to(to_device(host), shape) if shape else to_device(host))
    return wrap(kernel_context().run(numpy_xp.full, shape, host, host.dtype) if shape else host)


def _read_number(value: Any) -> np.ndarray:
    too_long = isinstance(value, int) and not -(2**63) <= value < 2**64
    return np.asarray(float(value) if too_long else value)


def filled(name: str, shape: Shape, value: Any, dtype: DType, device: DeviceLike | None) -> Tensor:
    """Make a tensor filled with a number that the user gave, which must fit `dtype`."""
    on_gpu = as_device(device) is GPU
    if on_gpu:
        mlx_dtype(dtype)
    return constant(checked_number(name, value, dtype), dtype, on_gpu, shape)


def checked_number(name: str, value: Any, dtype: DType) -> Any:
    if isinstance(value, Tensor | np.ndarray | np.generic) and not value.ndim:
        refuse_tracked(value)
        value = value.item()
    if not isinstance(value, int | float | complex):
        raise TypeError(f"{name}: expected a number, got {value!r}")
    if isinstance(value, complex) and not dtype.is_complex:
        raise RuntimeError(f"{name}: {value} does not fit in {dtype}")
    if dtype._kind == dtypes.INTEGRAL:
        limits = np.iinfo(dtype.numpy)
        if not (limits.min or -limits.max) <= value.real <= limits.max:
            raise RuntimeError(f"{name}: {value} does not fit in {dtype}")
    return value

"""Making tensors of users' data, and of numbers."""

import functools
import itertools
from collections import deque
from typing import Any

import numpy as np

from lucid._backend import dtypes
from lucid._backend.devices import CPU, META, Device, DeviceLike, as_device
from lucid._backend.dtypes import DType
from lucid._backend.gpu import mx, to_host
from lucid._backend.kinds import MLX, is_array, kind_of
from lucid._backend.meta import Meta
from lucid._backend.types import Shape
from lucid._backend.wrapped import Wrapped
from lucid._graph.modes import state
from lucid._ops.creation import Full, Given, Progression
from lucid._tensor.base import Tensor, TensorBase
from lucid._tensor.untracking import refuse_tracked, warn_if_tracked

_LISTS = (list, tuple, deque)
_NUMBERS = frozenset({bool, int, float, complex})


def copied(
    data: Any, dtype: DType | None = None, device: DeviceLike | None = None, tracked: bool = False
) -> Tensor:
    """Copy numbers, nested lists, an array or the values of a tensor into a new tensor."""
    source = data._array if isinstance(data, Tensor) else data
    if isinstance(source, Wrapped | Meta):
        return data.detach().to(device or data.device, dtype or data.dtype).clone()
    on_gpu = kind_of(source) is MLX
    place = (MLX.device if on_gpu else CPU) if device is None else as_device(device)
    values = _read(source) if not on_gpu else source if place is MLX.device else to_host(source)
    found = dtypes.dtype_of(values)
    target = _own_dtype(source, found, tracked) if dtype is None else dtypes.as_dtype(dtype)
    if found.is_complex and not target.is_complex and not is_array(source):
        raise TypeError(f"tensor: complex numbers do not fit in {target}")
    is_read = found is dtypes.bool and place is not META
    return TensorBase._record(Given(canonical(values) if is_read else values, target, place))


def canonical(booleans: Any) -> Any:
    """Make each true the byte 1. Pillow's is 255, which casts and sorts would take for a number."""
    is_host = isinstance(booleans, np.ndarray)
    return np.asarray(booleans.view(np.uint8) != 0) if is_host else booleans.view(mx.uint8) != 0


def placed(values: Any, dtype: DType, device: DeviceLike | None) -> Tensor:
    """Make a tensor of fresh NumPy values."""
    if isinstance(values, Wrapped):
        return TensorBase._wrap(values).to(as_device(device), dtype)
    return TensorBase._record(Given(np.asarray(values), dtype, as_device(device), fresh=True))


def _read(data: Any) -> np.ndarray:
    exports = state.exports
    try:
        host = np.asarray(data)
    except ValueError as error:
        raise ValueError(f"tensor: the nested lists differ in length or depth ({error})") from None
    if state.exports != exports:  # so lists of plain numbers are not searched
        warn_if_tracked(data)
    if host.dtype.hasobject and isinstance(data, _LISTS):
        host = _with_bfloat16(data, host)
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


def _with_bfloat16(data: Any, host: np.ndarray) -> np.ndarray:
    """NumPy finds no common dtype for bfloat16 and most others, and gives objects."""
    found = {np.asarray(item).dtype for item in _samples(data)}
    if not (all(map(dtypes.is_supported, found)) and any(d.name == "bfloat16" for d in found)):
        return host
    return np.asarray(data, complex if any(dtype.kind == "c" for dtype in found) else float)


def _samples(data: Any) -> list[Any]:
    """Return the arrays in nested lists, and one of each type of Python number there."""
    found: list[Any] = []
    level = data
    while level:
        kinds = set(map(type, level))
        found += [kind() for kind in kinds & _NUMBERS]
        if kinds <= _NUMBERS:
            break
        if not kinds.issubset(_LISTS):
            found += [x for x in level if type(x) not in _NUMBERS and not isinstance(x, _LISTS)]
            level = [x for x in level if isinstance(x, _LISTS)]
        level = list(itertools.chain.from_iterable(level))
    return found


def _own_dtype(data: Any, found: DType, tracked: bool) -> DType:
    """Arrays keep their dtype. Python floats, and integers that are tracked, take the default.

    A list takes the dtype to which all its items promote, whatever their order.
    """
    if not isinstance(data, _LISTS):
        if hasattr(data, "__array__") or is_array(data):
            return found
    # NumPy promotes integers as we do, and a flat list of numbers needs no closer look.
    elif (found._kind > dtypes.INTEGRAL or tracked) and not _NUMBERS.issuperset(map(type, data)):
        items = _samples(data)
        if not _NUMBERS.issuperset(map(type, items)):
            return functools.reduce(dtypes.promote_types, _dtypes_of(items, tracked))
    if found.is_complex:
        return dtypes.get_default_dtype().to_complex()
    return dtypes.get_default_dtype() if found.is_floating_point or tracked else found


def _dtypes_of(items: list[Any], tracked: bool) -> list[DType]:
    kinds = {(type(x), getattr(x, "dtype", None)): x for x in items}.values()
    found = [
        x.dtype if isinstance(x, Tensor) else _own_dtype(x, dtypes.dtype_of(_read(x)), False)
        for x in kinds
    ]
    is_exact = not any(dtype.is_floating_point or dtype.is_complex for dtype in found)
    if tracked and is_exact and not _NUMBERS.isdisjoint(map(type, kinds)):
        found.append(dtypes.get_default_dtype())
    return found


def constant(value: Any, dtype: DType, device: Device, shape: Shape = ()) -> Tensor:
    """Make a tensor filled with a number. An integer that is too large for `dtype` wraps."""
    return TensorBase._record(Full(shape, value, dtype, device))


def progression(
    count: int,
    start: Any,
    step: Any,
    dtype: DType,
    device: DeviceLike | None,
    last: Any = None,
    base: Any = None,
) -> Tensor:
    """Make a vector of `start + step * i` that ends in any `last`, or of `base` to those powers."""
    return TensorBase._record(
        Progression(count, (start, step, last, base), dtype, as_device(device))
    )


def filled(name: str, shape: Shape, value: Any, dtype: DType, device: DeviceLike | None) -> Tensor:
    """Make a tensor filled with a number that the user gave, which must fit `dtype`."""
    return constant(checked_number(name, value, dtype), dtype, as_device(device), shape)


def checked_number(name: str, value: Any, dtype: DType) -> Any:
    if isinstance(value, Tensor | np.ndarray | np.generic) and not value.ndim:
        refuse_tracked(value, name)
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

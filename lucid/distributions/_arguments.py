"""Reading the parameters and shapes that distributions are given."""

import operator
from collections.abc import Sequence
from typing import Any

import numpy as np

import lucid
from lucid import Size, Tensor

Form = tuple[lucid.dtype, lucid.device]


def operand(value: Any) -> Tensor | float:
    """Return a tensor or a number as it is, and a list or an array as a tensor."""
    if isinstance(value, Tensor | int | float):
        return value
    return value.item() if isinstance(value, np.generic) else lucid.tensor(value)


def common_form(values: Sequence[Any]) -> Form:
    """Return the floating-point dtype, and the device, that tensors and numbers have together."""
    tensors = [x for x in values if isinstance(x, Tensor)]
    if not tensors:
        return lucid.get_default_dtype(), lucid.device("cpu")
    dtype, device = tensors[0].dtype, tensors[0].device
    for x in tensors[1:]:
        if x.dtype is not dtype or x.device is not device:
            dtype, device = lucid.result_type(*tensors), common_device(tensors)
            break
    return dtype if dtype.is_floating_point else lucid.get_default_dtype(), device


def common_device(tensors: Sequence[Tensor]) -> lucid.device:
    """Return the device of the tensors, which those that are one number on the CPU follow."""
    devices = {x.device for x in tensors if x.ndim or not x.is_cpu}
    if len(devices) > 1:
        raise lucid.DeviceMismatchError(
            "the parameters and values of a distribution must be on one device"
        )
    return devices.pop() if devices else tensors[0].device


def converted(x: Tensor, dtype: lucid.dtype, device: lucid.device) -> Tensor:
    return x if x.dtype is dtype and x.device is device else x.to(device, dtype)


def broadcast(name: str, *shapes: Sequence[int]) -> Size:
    distinct = {Size(shape) for shape in shapes if shape}
    if len(distinct) < 2:
        return distinct.pop() if distinct else Size()
    try:
        return lucid.broadcast_shapes(*distinct)
    except RuntimeError:
        listed = " and ".join(str(tuple(shape)) for shape in shapes)
        raise RuntimeError(f"{name}: shapes {listed} do not broadcast together") from None


def as_size(name: str, shape: Any) -> Size:
    size = Size(map(operator.index, [shape] if isinstance(shape, int) else shape))
    if min(size, default=0) < 0:
        raise RuntimeError(f"{name}: a size cannot be negative, got {size}")
    return size


def only_one(owner: object, **options: Any) -> str:
    """Return the name of the one option that is not None."""
    given = [key for key, value in options.items() if value is not None]
    if len(given) != 1:
        raise ValueError(
            f"{type(owner).__name__}: expected exactly one of {', '.join(options)}, got {given}"
        )
    return given[0]


def all_true(mask: Tensor) -> bool:
    """Tell whether a mask is true throughout, and under `vmap` for every example."""
    return mask._is_all_true()

"""Reading the parameters and shapes that distributions are given."""

import operator
from typing import Any

import numpy as np

import lucid
from lucid import Size, Tensor


def _read(value: Any) -> Any:
    return value.item() if isinstance(value, np.generic) else lucid.tensor(value)


def common(*values: Any) -> list[Tensor]:
    """Return tensors, numbers, lists and arrays as tensors of one dtype and device."""
    given = [x if isinstance(x, Tensor | int | float) else _read(x) for x in values]
    tensors = [x for x in values if isinstance(x, Tensor)]
    device = "gpu" if any(x.is_gpu for x in tensors) else "cpu"
    if any(x.ndim and x.device != device for x in tensors):
        raise lucid.DeviceMismatchError("the parameters of a distribution must be on one device")
    dtype = lucid.result_type(*given)
    return [lucid.as_tensor(x, dtype, device) for x in given]


def broadcast(name: str, *shapes: tuple[int, ...]) -> Size:
    try:
        return lucid.broadcast_shapes(*shapes)
    except RuntimeError:
        listed = " and ".join(str(tuple(shape)) for shape in shapes)
        raise RuntimeError(f"{name}: shapes {listed} do not broadcast together") from None


def as_size(name: str, shape: Any) -> Size:
    size = Size(map(operator.index, [shape] if isinstance(shape, int) else shape))
    if min(size, default=0) < 0:
        raise RuntimeError(f"{name}: a size cannot be negative, got {size}")
    return size

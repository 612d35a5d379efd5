"""Functions that make tensors."""

import math
from typing import Any

import numpy as np

from lucid._backend import dtypes
from lucid._backend.devices import CPU, DeviceLike, as_device
from lucid._backend.dtypes import DType, as_dtype, get_default_dtype
from lucid._backend.types import Number
from lucid._tensor import Tensor, aliasing
from lucid._tensor.arguments import sizes
from lucid._tensor.construction import filled
from lucid._tensor.promotion import as_number, result_type
from lucid._tensor.sampling import placed

__all__ = [
    "arange", "as_tensor", "empty", "empty_like", "eye", "from_numpy", "full", "full_like",
    "is_tensor", "linspace", "ones", "ones_like", "tensor", "zeros", "zeros_like",
]  # fmt: skip


def is_tensor(obj: Any) -> bool:
    """Tell whether an object is a tensor."""
    return isinstance(obj, Tensor)


def tensor(
    data: Any,
    *,
    dtype: DType | None = None,
    device: DeviceLike | None = None,
    requires_grad: bool = False,
    pin_memory: bool = False,
) -> Tensor:
    """Copy numbers, nested lists, an array or a tensor's values into a new tensor.

    Arrays keep their dtype, and Python floats take the default one.

    >>> lucid.tensor([[1.5, 2]])
    tensor([[1.5000, 2.0000]])
    """
    return Tensor(data, requires_grad, dtype, device)


def from_numpy(ndarray: np.ndarray) -> Tensor:
    """Return a CPU tensor that shares an array's memory.

    Lucid cannot see a write through the array, so make none while backward needs the tensor.
    """
    if not isinstance(ndarray, np.ndarray):
        raise TypeError(f"from_numpy: expected a NumPy array, got {type(ndarray).__name__}")
    shared = Tensor._wrap(np.asarray(ndarray).view(dtypes.dtype_of(ndarray).numpy))
    aliasing.alias_of(shared).storage.pinned = True
    return shared


def as_tensor(data: Any, dtype: DType | None = None, device: DeviceLike | None = None) -> Tensor:
    """Return `data` as a tensor, sharing its memory and history where possible."""
    if (
        isinstance(data, np.ndarray)
        and dtypes.is_supported(data.dtype)
        and as_device(device) is CPU
    ):
        data = from_numpy(data)
    return (
        data.to(device, dtype) if isinstance(data, Tensor) else Tensor(data, False, dtype, device)
    )


def full(
    size: Any,
    fill_value: Number,
    *,
    dtype: DType | None = None,
    device: DeviceLike | None = None,
    requires_grad: bool = False,
    pin_memory: bool = False,
) -> Tensor:
    """Return a tensor filled with a number, whose type gives the dtype by default."""
    value = fill_value.item() if isinstance(fill_value, Tensor) else as_number(fill_value)
    dtype = dtypes.dtype_of_number(value) if dtype is None else as_dtype(dtype)
    return filled("full", sizes((size,), "full"), value, dtype, device).requires_grad_(
        requires_grad
    )


def zeros(*shape: Any, size: Any = None, **options: Any) -> Tensor:
    """Return zeros, with the options of `full`."""
    return full(sizes(shape or (size,), "zeros"), 0.0, **options)


def ones(*shape: Any, size: Any = None, **options: Any) -> Tensor:
    """Return ones, with the options of `full`."""
    return full(sizes(shape or (size,), "ones"), 1.0, **options)


def empty(*shape: Any, size: Any = None, **options: Any) -> Tensor:
    """Return a tensor whose values are not promised, with the options of `full`."""
    return full(sizes(shape or (size,), "empty"), 0.0, **options)


def full_like(input: Tensor, fill_value: Number, **options: Any) -> Tensor:
    """Return a tensor like `input`, filled with a number. The options are those of `new_full`."""
    return input.new_full(input.shape, fill_value, **options)


def zeros_like(input: Tensor, **options: Any) -> Tensor:
    """Return zeros with the shape, dtype and device of `input`."""
    return full_like(input, 0, **options)


def ones_like(input: Tensor, **options: Any) -> Tensor:
    """Return ones with the shape, dtype and device of `input`."""
    return full_like(input, 1, **options)


def empty_like(input: Tensor, **options: Any) -> Tensor:
    """Return a tensor like `input` whose values are not promised."""
    return full_like(input, 0, **options)


def arange(
    start: Any = 0,
    end: Any = None,
    step: Any = 1,
    *,
    dtype: DType | None = None,
    device: DeviceLike | None = None,
    requires_grad: bool = False,
) -> Tensor:
    """Return the numbers from `start` up to but not including `end`, `step` apart."""
    bounds = (0, start, step) if end is None else (start, end, step)
    start, end, step = (b.item() if isinstance(b, Tensor) else as_number(b) for b in bounds)
    if not step or not math.isfinite(span := (end - start) / step) or span < 0:
        raise RuntimeError(f"arange: cannot go from {start} to {end} in steps of {step}")
    dtype = result_type(0, start, end, step) if dtype is None else as_dtype(dtype)
    values = start + step * np.arange(math.ceil(span))
    return placed(values, dtype, device).requires_grad_(requires_grad)


def linspace(
    start: Any,
    end: Any,
    steps: int,
    *,
    dtype: DType | None = None,
    device: DeviceLike | None = None,
    requires_grad: bool = False,
) -> Tensor:
    """Return `steps` evenly spaced numbers from `start` to `end`, both included."""
    start, end = (b.item() if isinstance(b, Tensor) else as_number(b) for b in (start, end))
    dtype = result_type(0.0, start, end) if dtype is None else as_dtype(dtype)
    values = np.linspace(start, end, *sizes((steps,), "linspace"))
    return placed(values, dtype, device).requires_grad_(requires_grad)


def eye(
    n: int,
    m: int | None = None,
    *,
    dtype: DType | None = None,
    device: DeviceLike | None = None,
    requires_grad: bool = False,
) -> Tensor:
    """Return an `n` by `m` matrix with ones on its diagonal."""
    dtype = as_dtype(dtype or get_default_dtype())
    rows, columns = sizes((n, n if m is None else m), "eye")
    return placed(np.eye(rows, columns, dtype=bool), dtype, device).requires_grad_(requires_grad)

"""Functions that make tensors."""

import math
from typing import Any, Unpack

import numpy as np

from lucid._backend import dtypes
from lucid._backend.devices import CPU, DeviceLike, as_device
from lucid._backend.dtypes import DType, as_dtype, get_default_dtype
from lucid._backend.types import Number
from lucid._functions._wrappers import default_device, makes_tensor
from lucid._ops.creation import Eye
from lucid._tensor import Tensor, storages
from lucid._tensor.arguments import sizes
from lucid._tensor.construction import filled, placed, progression
from lucid._tensor.formats import Options
from lucid._tensor.overriding import handled, overriders
from lucid._tensor.promotion import result_type, unboxed
from lucid._tensor.recording import record
from lucid._tensor.untracking import refuse_tracked

__all__ = [
    "arange", "as_tensor", "asarray", "empty", "empty_like", "eye", "from_numpy", "frombuffer",
    "full", "full_like", "is_tensor", "linspace", "logspace", "ones", "ones_like", "scalar_tensor",
    "tensor", "tril_indices", "triu_indices", "zeros", "zeros_like",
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
    return Tensor(data, requires_grad, dtype, default_device() if device is None else device)


def from_numpy(ndarray: np.ndarray) -> Tensor:
    """Return a CPU tensor that shares an array's memory.

    Lucid cannot see a write through the array, so make none while backward needs the tensor.
    """
    if not isinstance(ndarray, np.ndarray):
        raise TypeError(f"from_numpy: expected a NumPy array, got {type(ndarray).__name__}")
    return storages.shared(np.asarray(ndarray).view(dtypes.dtype_of(ndarray).numpy))


def as_tensor(data: Any, dtype: DType | None = None, device: DeviceLike | None = None) -> Tensor:
    """Return `data` as a tensor, sharing its memory and history where possible."""
    device = default_device() if device is None else device
    if (
        isinstance(data, np.ndarray)
        and dtypes.is_supported(data.dtype)
        and as_device(device) is CPU
    ):
        data = from_numpy(data)
    return (
        data.to(device, dtype) if isinstance(data, Tensor) else Tensor(data, False, dtype, device)
    )


def asarray(
    obj: Any,
    *,
    dtype: DType | None = None,
    device: DeviceLike | None = None,
    copy: bool | None = None,
    requires_grad: bool | None = None,
) -> Tensor:
    """Return `as_tensor(obj)`, which `copy` can force, or forbid, to have memory of its own."""
    if isinstance(obj, storages.UntypedStorage):
        obj = obj._as(as_dtype(dtype or get_default_dtype()))
    shareable = isinstance(obj, Tensor) or (
        isinstance(obj, np.ndarray) and obj.dtype in dtypes.BY_NATIVE
    )
    source = None if not shareable else obj if isinstance(obj, Tensor) else from_numpy(obj)
    made = as_tensor(obj if source is None else source, dtype, device)
    if copy is False and made is not source:
        raise ValueError(f"asarray: this {type(obj).__name__} cannot be converted without a copy")
    if copy and made is source:
        made = made.clone()
    if requires_grad is None or requires_grad == made.requires_grad:
        return made
    return made.requires_grad_() if requires_grad else made.detach()


def frombuffer(
    buffer: Any, *, dtype: DType, count: int = -1, offset: int = 0, requires_grad: bool = False
) -> Tensor:
    """Return a vector that shares the memory of a buffer, from the byte `offset` on."""
    shared = from_numpy(np.frombuffer(buffer, as_dtype(dtype).numpy, count, offset))
    return shared.requires_grad_(requires_grad)


@makes_tensor
def full(
    size: Any,
    fill_value: Number,
    *,
    dtype: DType | None = None,
    device: DeviceLike | None = None,
    requires_grad: bool = False,
) -> Tensor:
    """Return a tensor filled with a number, whose type gives the dtype by default."""
    refuse_tracked(fill_value, "full")
    value = fill_value.item() if isinstance(fill_value, Tensor) else unboxed(fill_value)
    dtype = dtypes.dtype_of_number(value) if dtype is None else as_dtype(dtype)
    return filled("full", sizes((size,), "full"), value, dtype, device).requires_grad_(
        requires_grad
    )


def scalar_tensor(s: Number, *, dtype: DType | None = None, **options: Any) -> Tensor:
    """Return a number as a 0-d tensor, of the default floating-point dtype unless one is given."""
    return full((), s, dtype=dtype or get_default_dtype(), **options)


def zeros(*shape: Any, size: Any = None, **options: Unpack[Options]) -> Tensor:
    """Return zeros, with the options of `full`.

    >>> lucid.zeros(1, 2, dtype=lucid.int32)
    tensor([[0, 0]], dtype=lucid.int32)
    """
    return full(sizes(shape or (size,), "zeros"), 0.0, **options)


def ones(*shape: Any, size: Any = None, **options: Unpack[Options]) -> Tensor:
    """Return ones, with the options of `full`."""
    return full(sizes(shape or (size,), "ones"), 1.0, **options)


def empty(*shape: Any, size: Any = None, **options: Unpack[Options]) -> Tensor:
    """Return a tensor whose values are not promised, with the options of `full`."""
    return full(sizes(shape or (size,), "empty"), 0.0, **options)


@makes_tensor
def full_like(input: Tensor, fill_value: Number, **options: Any) -> Tensor:
    """Return a tensor like `input`, filled with a number. The options are those of `new_full`."""
    return input.new_full(input.shape, fill_value, **options)


def _like(func: Any, input: Tensor, value: Number, options: Any) -> Tensor:
    if isinstance(input, Tensor) or not (operands := overriders((input,))):
        return full_like(input, value, **options)
    return handled(func, operands, (input,), options)


def zeros_like(input: Tensor, **options: Unpack[Options]) -> Tensor:
    """Return zeros with the shape, dtype and device of `input`."""
    return _like(zeros_like, input, 0, options)


def ones_like(input: Tensor, **options: Unpack[Options]) -> Tensor:
    """Return ones with the shape, dtype and device of `input`."""
    return _like(ones_like, input, 1, options)


def empty_like(input: Tensor, **options: Unpack[Options]) -> Tensor:
    """Return a tensor like `input` whose values are not promised."""
    return _like(empty_like, input, 0, options)


@makes_tensor
def arange(
    start: Any = 0,
    end: Any = None,
    step: Any = 1,
    *,
    dtype: DType | None = None,
    device: DeviceLike | None = None,
    requires_grad: bool = False,
) -> Tensor:
    """Return the numbers from `start` up to but not including `end`, `step` apart.

    >>> lucid.arange(1, 7, 2)
    tensor([1, 3, 5])
    """
    bounds = (0, start, step) if end is None else (start, end, step)
    start, end, step = (_number("arange", bound) for bound in bounds)
    if not step or not math.isfinite(span := (end - start) / step) or not 0 <= span < 2**63:
        raise RuntimeError(f"arange: cannot go from {start} to {end} in steps of {step}")
    natural = result_type(0, start, end, step)
    dtype = natural if dtype is None else as_dtype(dtype)
    if natural is dtypes.int64:
        count = len(range(start, end, step))
    elif dtype is dtypes.int64:  # PyTorch truncates the bounds for this dtype alone
        if not int(step):
            raise RuntimeError(f"arange: a step of {step} is 0 in {dtype}")
        start, step = int(start), int(step)
        count = len(range(start, int(end), step))
    else:
        count, start, step = math.ceil(span), float(start), float(step)
    if (
        type(start) is int
        and count
        and not all(-(2**63) <= start + i * step < 2**63 for i in (0, count - 1))
    ):
        if not dtypes.is_inexact(dtype):
            raise RuntimeError(f"arange: the numbers from {start} to {end} do not fit in {dtype}")
        start, step = float(start), float(step)
    return progression(count, start, step, dtype, device).requires_grad_(requires_grad)


def _number(name: str, value: Any) -> Any:
    if isinstance(value, Tensor) and value.ndim:
        raise RuntimeError(f"{name}: a bound must be a number or 0-d, got shape {value.shape}")
    refuse_tracked(value, name)
    return value.item() if isinstance(value, Tensor) else unboxed(value)


def _evenly(
    name: str, start: Any, end: Any, steps: int, base: Any, dtype: DType | None, device: Any
) -> Tensor:
    start, end = _number(name, start), _number(name, end)
    natural = result_type(0.0, start, end)
    dtype = natural if dtype is None else as_dtype(dtype)
    if not dtypes.can_cast(natural, dtype) and natural.is_complex:
        raise RuntimeError(f"{name}: complex bounds do not fit in {dtype}")
    if not dtypes.is_inexact(dtype):
        start, end = math.trunc(start), math.trunc(end)
    (count,) = sizes((steps,), name)
    start, end = start * 1.0, end * 1.0
    step, last = ((end - start) / (count - 1), end) if count > 1 else (0.0, None)
    return progression(count, start, step, dtype, device, last, base)


@makes_tensor
def linspace(
    start: Any,
    end: Any,
    steps: int,
    *,
    dtype: DType | None = None,
    device: DeviceLike | None = None,
    requires_grad: bool = False,
) -> Tensor:
    """Return `steps` evenly spaced numbers from `start` to `end`, both included.

    >>> lucid.linspace(0, 1, 3)
    tensor([0.0000, 0.5000, 1.0000])
    """
    return _evenly("linspace", start, end, steps, None, dtype, device).requires_grad_(requires_grad)


@makes_tensor
def logspace(
    start: Any,
    end: Any,
    steps: int,
    base: float = 10.0,
    *,
    dtype: DType | None = None,
    device: DeviceLike | None = None,
    requires_grad: bool = False,
) -> Tensor:
    """Return `base ** linspace(start, end, steps)`."""
    values = _evenly("logspace", start, end, steps, _number("logspace", base), dtype, device)
    return values.requires_grad_(requires_grad)


@makes_tensor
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
    shape = sizes((n, n if m is None else m), "eye")
    return record(Eye(shape, dtype, as_device(device))).requires_grad_(requires_grad)


def _triangle(
    name: str, row: int, col: int, offset: int, dtype: DType | None, device: DeviceLike | None
) -> Tensor:
    rows, columns = sizes((row, col), name)
    edge = np.arange(rows) + offset
    starts = np.zeros(rows, np.int64) if name == "tril_indices" else edge.clip(0, columns)
    counts = (edge + 1).clip(0, columns) if name == "tril_indices" else columns - starts
    across = np.arange(counts.sum()) + np.repeat(starts + counts - counts.cumsum(), counts)
    return placed([np.repeat(np.arange(rows), counts), across], dtype or dtypes.int64, device)


@makes_tensor
def tril_indices(
    row: int,
    col: int,
    offset: int = 0,
    *,
    dtype: DType | None = None,
    device: DeviceLike | None = None,
) -> Tensor:
    """Return the rows, and below them the columns, of the elements that `tril` keeps."""
    return _triangle("tril_indices", row, col, offset, dtype, device)


@makes_tensor
def triu_indices(
    row: int,
    col: int,
    offset: int = 0,
    *,
    dtype: DType | None = None,
    device: DeviceLike | None = None,
) -> Tensor:
    """Return the rows, and below them the columns, of the elements that `triu` keeps."""
    return _triangle("triu_indices", row, col, offset, dtype, device)

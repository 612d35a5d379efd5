"""Bringing the inputs of an operation to one device and the right dtypes."""

import functools
import typing
from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np

from lucid import _tree
from lucid._backend import dtypes
from lucid._backend.devices import CPU, META, Device, DeviceMismatchError
from lucid._backend.dtypes import HALVES, DType
from lucid._graph import Dtypes, Operation
from lucid._graph.modes import state
from lucid._ops.conversion import Cast, ToMeta, Transfer
from lucid._ops.halves import can_take_halves, take_halves
from lucid._tensor.base import Tensor, wrap
from lucid._tensor.construction import constant, copied

_Function = TypeVar("_Function", bound=Callable[..., Any])

NUMBERS = (bool, int, float, complex)
#: The numbers, and their greatest size, that a dtype takes in with no promotion or overflow.
_PLAIN_NUMBERS: dict[Any, tuple[tuple[type, ...], float]] = {
    dtypes.float32.numpy: ((float, int, bool), 3.4e38),
    dtypes.float64.numpy: ((float, int, bool), 1.7e308),
    dtypes.int64.numpy: ((int, bool), 2**63),
}
_INFINITE = (np.inf, -np.inf)
_ALIKE = (Dtypes.COMMON, Dtypes.PROMOTE)


def result_type(*operands: Any) -> DType:
    """Return the dtype of arithmetic on these tensors and numbers.

    Tensors with dimensions outrank 0-d tensors, which outrank numbers, unless the weaker
    operand is of a higher kind.

    >>> lucid.result_type(lucid.ones(2, dtype=lucid.float16), lucid.tensor(1.0))
    lucid.float16
    """
    ranks: list[DType | None] = [None, None, None]
    for operand in operands:
        if isinstance(operand, Tensor):
            rank, dtype = (0 if operand.ndim else 1), operand.dtype
        elif isinstance(operand, np.ndarray):
            rank, dtype = (0 if operand.ndim else 1), dtypes.dtype_of(operand)
        else:
            rank, dtype = 2, dtypes.dtype_of_number(unboxed(operand))
        ranks[rank] = dtypes.promote_types(ranks[rank] or dtype, dtype)
    common = dtypes.outrank(ranks[0], dtypes.outrank(ranks[1], ranks[2]))
    if common is None:
        raise TypeError("result_type: expected at least one tensor or number")
    return common


def unboxed(value: Any) -> Any:
    """NumPy scalars act as Python numbers."""
    return value.item() if isinstance(value, np.generic) else value


def cast(tensor: Tensor, dtype: DType) -> Tensor:
    return tensor if tensor.dtype is dtype else tensor._record(Cast(dtype), tensor)


def dtypes_clash(*found: DType) -> bool:
    """Tell whether tensors that must share a dtype do not, with nothing there to settle it.

    Autocast and the gradient checker choose among floating-point dtypes as each operation runs.
    """
    if len(set(found)) < 2:
        return False
    settled = any(observer.changes_results for observer in state.observers)
    return not (settled and all(map(dtypes.is_inexact, found)))


def moved_to(tensor: Tensor, device: Device) -> Tensor:
    """Return a copy of a tensor on another device."""
    return tensor._record(ToMeta() if device is META else Transfer(), tensor)


def _can_join(tensor: Tensor, device: Device) -> bool:
    return tensor.device is device or (tensor.device is CPU and not tensor.ndim)


def same_device(name: str, args: tuple[Any, ...], lists: bool = False) -> list[Any]:
    """Turn NumPy arrays into tensors, and move those and 0-d CPU tensors to a device in use."""
    device = next((x.device for x in args if isinstance(x, Tensor) and not x.is_cpu), None)
    moved = []
    for arg in map(unboxed, args):
        if isinstance(arg, np.ndarray) or (lists and isinstance(arg, list | tuple)):
            arg = copied(arg)
        elif device and isinstance(arg, Tensor) and not _can_join(arg, device):
            raise DeviceMismatchError(
                f"{name}: got a tensor on '{device}' and one of shape {arg.shape} on "
                f"'{arg.device}'. Move one of them with .to(device)."
            )
        if device and isinstance(arg, Tensor) and arg.is_cpu:
            narrow = {dtypes.float64: dtypes.float32, dtypes.complex128: dtypes.complex64}
            arg = arg if device is META else cast(arg, narrow.get(arg.dtype, arg.dtype))
            arg = moved_to(arg, device)
        moved.append(arg)
    return moved


def common(name: str, *operands: Any) -> list[Tensor]:
    """Return tensors and numbers as tensors of their common device and dtype."""
    moved = same_device(name, operands, lists=True)
    return _converted(moved, _common_dtype(name, moved))


def plain_operands(operands: tuple[Any, ...]) -> tuple[Any, ...] | None:
    """Do `common` quickly for CPU tensors of one wide dtype and plain numbers, or give None."""
    dtype = None
    for operand in operands:
        if isinstance(operand, Tensor):
            if dtype is not None and operand._data.dtype is not dtype:
                return None
            dtype = operand._data.dtype
    if not isinstance(dtype, np.dtype) or dtype not in _PLAIN_NUMBERS:
        return None
    (kinds, limit), plain = _PLAIN_NUMBERS[dtype], []
    for operand in operands:
        if type(operand) in kinds and (-limit < operand < limit or operand in _INFINITE):
            operand = _fixed(np.array(operand, dtype))
        elif not (operand is None or isinstance(operand, Tensor)):
            return None
        plain.append(operand)
    return tuple(plain)


def _fixed(number: np.ndarray) -> Tensor:
    """Being read-only marks a 0-d array as a constant, which may be used again."""
    number.flags.writeable = False
    return wrap(number)


def _common_dtype(name: str, operands: list[Any]) -> DType:
    for operand in operands:
        if not (operand is None or isinstance(operand, (Tensor, *NUMBERS))):
            raise TypeError(f"{name}: expected a tensor or a number, got {type(operand).__name__}")
    return result_type(*[operand for operand in operands if operand is not None])


def _converted(operands: list[Any], dtype: DType) -> list[Any]:
    device = next((x.device for x in operands if isinstance(x, Tensor)), CPU)
    return [
        cast(x, dtype) if isinstance(x, Tensor) else x if x is None else constant(x, dtype, device)
        for x in operands
    ]


def _is_plain(op: Operation, args: tuple[Any, ...]) -> bool:
    """Tell, quickly, whether `conform` would change nothing."""
    floats = None
    for arg in args:
        if not isinstance(arg, Tensor):
            if arg is not None:
                return False
        elif not isinstance(arg._data.dtype, np.dtype):  # it is not on the CPU
            return False
        elif op._dtypes is not Dtypes.AS_GIVEN:
            if (dtype := arg._data.dtype).char in "fd" and (floats is None or dtype == floats):
                floats = dtype
            elif not (dtype.kind in "bi" and op._dtypes is Dtypes.MATCH):
                return False
    return True


def conform(op: Operation, args: tuple[Any, ...]) -> tuple[tuple[Any, ...], DType | None]:
    """Return the arguments that `op` should run on, and a 16-bit dtype to give its result.

    On NumPy's 16-bit floats, most operations are instead made to take and give those themselves.
    """
    if _is_plain(op, args):
        return args, None
    policy = op._dtypes
    if policy in _ALIKE and (plain := plain_operands(args)):
        return plain, None
    if policy is Dtypes.FLOAT and (plain := plain_operands(args)) and _is_plain(op, plain):
        return plain, None
    name = op.name()
    operands = same_device(name, args, lists=policy not in (Dtypes.AS_GIVEN, Dtypes.MATCH))
    if policy is Dtypes.AS_GIVEN:
        return tuple(operands), None
    tensors = [operand for operand in operands if isinstance(operand, Tensor)]
    if policy is Dtypes.MATCH:
        found = list(dict.fromkeys(t.dtype for t in tensors if dtypes.is_inexact(t.dtype)))
        if len(found) > 1:
            raise RuntimeError(
                f"{name}: expected tensors of one floating-point dtype, got {found[0]} and "
                f"{found[1]}. Convert one of them with .to(dtype)."
            )
        if not (found and found[0] in HALVES and not tensors[0].is_gpu):
            return tuple(operands), None
        if _are_numpy(tensors) and can_take_halves(op):
            return _in_halves(op, found[0], operands), None
        return tuple(_widened(operand) for operand in operands), found[0]
    dtype = _common_dtype(name, operands)
    if policy is Dtypes.FLOAT and not dtypes.is_inexact(dtype):
        dtype = dtypes.get_default_dtype()
    if dtype in HALVES and policy is not Dtypes.COMMON:
        is_given = any(tensor.dtype is dtype for tensor in tensors)
        if is_given and _are_numpy(tensors) and can_take_halves(op):
            return _in_halves(op, dtype, [_half_or_float32(x, dtype) for x in operands]), None
        # On the GPU only a total or a number calls for float32: it may be out of the 16-bit range.
        unbounded = op._totals or any(isinstance(operand, NUMBERS) for operand in operands)
        if unbounded or not tensors[0].is_gpu:
            return tuple(_converted(operands, dtypes.float32)), dtype
    return tuple(_converted(operands, dtype)), None


def _are_numpy(tensors: list[Tensor]) -> bool:
    return all(type(tensor._data) is np.ndarray for tensor in tensors)


def _in_halves(op: Operation, half: DType, operands: list[Any]) -> tuple[Any, ...]:
    take_halves(op, half.numpy, [x._data if isinstance(x, Tensor) else None for x in operands])
    return tuple(operands)


def _half_or_float32(operand: Any, half: DType) -> Any:
    if isinstance(operand, Tensor):
        return operand if operand.dtype is half else cast(operand, dtypes.float32)
    if operand is None:
        return None
    with np.errstate(over="ignore"):
        return _fixed(np.array(operand, np.float32))


def _widened(operand: Any) -> Any:
    is_half = isinstance(operand, Tensor) and operand.dtype in HALVES
    return cast(operand, dtypes.float32) if is_half else operand


def narrowed(result: Any, dtype: DType) -> Any:
    """Give the float32 results of a 16-bit operation their dtype back."""
    return _tree.mapped(lambda x: cast(x, dtype) if x.dtype is dtypes.float32 else x, result)


def in_float32(function: _Function) -> _Function:
    """Make a composed function round 16-bit floats once, at its end, as an operation does."""

    @functools.wraps(function)
    def call(*args: Any, **kwargs: Any) -> Any:
        found = {arg.dtype for arg in (*args, *kwargs.values()) if isinstance(arg, Tensor)}
        floats = list(filter(dtypes.is_inexact, found))
        if len(floats) != 1 or floats[0] not in HALVES:
            return function(*args, **kwargs)
        options = {name: _widened(value) for name, value in kwargs.items()}
        return narrowed(function(*map(_widened, args), **options), floats[0])

    return typing.cast(_Function, call)

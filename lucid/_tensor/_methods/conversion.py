"""Methods that change a tensor's dtype or device, or take its values out of Lucid."""

from __future__ import annotations

import builtins
import copy
from collections.abc import Iterator
from typing import Any

import numpy as np

from lucid._backend import dtypes
from lucid._backend.devices import CPU, GPU, Device, DeviceLike, as_device
from lucid._backend.dtypes import DType
from lucid._backend.gpu import to_host
from lucid._backend.kinds import namespace_of
from lucid._backend.memory import lent
from lucid._backend.meta import Meta, blank, no_values
from lucid._backend.wrapped import Wrapped, batch_levels, innermost, tangent_levels, values_of
from lucid._graph import Leaf
from lucid._graph.modes import state
from lucid._ops.conversion import Copy
from lucid._tensor import aliasing, dlpack, layout, overriding, printing
from lucid._tensor.base import Tensor, TensorBase
from lucid._tensor.construction import copied
from lucid._tensor.formats import MemoryFormat
from lucid._tensor.numpy_dispatch import dispatch
from lucid._tensor.promotion import cast, moved_to
from lucid._tensor.untracking import running_call

_LOCAL = ("_written", "_frozen_leaf")


def _one_example(array: Wrapped, call: str) -> Any:
    """Return the plain values. If `vmap` must refuse, it names the call that the user made."""
    if batch_levels(array) and (outer := running_call())[0] != "_" and outer not in call:
        call = outer if call == "this call" else f"{outer}, through {call.rstrip(',')},"
    return values_of(array, call)


class NotOneElement(RuntimeError, ValueError):
    """PyTorch's `item()` raises the first, and its `float()` the second, which matplotlib needs."""


def rebuild(cls: type[Tensor], values: Any, device: str, tracked: bool) -> Tensor:
    """Unpickle a tensor. On "meta", its shape and dtype stand for the values."""
    values = blank(values[0], values[1].numpy) if device == "meta" else values
    if overriding.is_defined_by(cls):
        overriding.notice(cls)
    return _adopt(cls, copied(values, None, device)._data, tracked)


def _adopt(cls: type[Tensor], array: Any, tracked: bool) -> Tensor:
    tensor = object.__new__(cls)
    tensor._data, tensor._alias = array, None
    tensor._node = Leaf(tensor, array) if tracked else None
    return tensor


# NumPy turns `array + tensor` into a ufunc call. These methods make it mean `tensor + array`.
_REFLECTED = {
    np.add: "__radd__", np.subtract: "__rsub__", np.multiply: "__rmul__",
    np.divide: "__rtruediv__", np.floor_divide: "__rfloordiv__", np.remainder: "__rmod__",
    np.power: "__rpow__", np.matmul: "__rmatmul__", np.bitwise_and: "__rand__",
    np.bitwise_or: "__ror__", np.bitwise_xor: "__rxor__", np.left_shift: "__rlshift__",
    np.right_shift: "__rrshift__", np.equal: "__eq__", np.not_equal: "__ne__",
    np.less: "__gt__", np.less_equal: "__ge__", np.greater: "__lt__", np.greater_equal: "__le__",
}  # fmt: skip


class ConversionMethods(TensorBase):
    __slots__ = ()

    # NumPy's operators give way to the tensor's own.
    __array_priority__ = 1000
    #: Whether a deep copy takes `.grad` along.
    _copies_grad = True

    def to(
        self: Tensor,
        *args: Any,
        device: DeviceLike | builtins.int | None = None,
        dtype: DType | None = None,
        non_blocking: builtins.bool = False,
        copy: builtins.bool = False,
        memory_format: MemoryFormat | None = None,
    ) -> Tensor:
        """Return this tensor with a device, a dtype or those of another tensor.

        It is copied only if something changes, or if `copy` is true. Device 0 is the GPU.

        >>> lucid.ones(1).to("cpu", lucid.float16)
        tensor([1.], dtype=lucid.float16)
        """
        flags = [arg for arg in args if isinstance(arg, builtins.bool)]  # non_blocking, copy
        for arg in args:
            if isinstance(arg, Tensor):
                device, dtype = arg.device, arg.dtype
            elif isinstance(arg, str | Device) or type(arg) is builtins.int:
                device = arg
            elif arg is not None and not isinstance(arg, builtins.bool):
                dtype = arg
        if isinstance(device, builtins.int):
            device = Device("gpu", device)
        result = self
        wanted = self.dtype if dtype is None else dtypes.as_dtype(dtype)
        if device is not None and (place := as_device(device)) is not self.device:
            result = moved_to(cast(self, wanted) if place is GPU else self, place)
        result = cast(result, wanted)
        return self.clone() if result is self and (copy or flags[1:] == [True]) else result

    def cpu(self: Tensor) -> Tensor:
        """Return this tensor on the CPU."""
        return self.to(CPU)

    def gpu(self: Tensor, device: Any = None, non_blocking: builtins.bool = False) -> Tensor:
        """Return this tensor on the GPU."""
        return self.to(device=GPU if device is None else device)

    cuda = gpu

    def pin_memory(self: Tensor) -> Tensor:
        """Return this tensor: neither device has pinned memory."""
        return self

    def is_pinned(self: Tensor) -> builtins.bool:
        """Return False: neither device has pinned memory."""
        return False

    def get_device(self: Tensor) -> builtins.int:
        """Return 0 on the GPU, and -1 on the CPU."""
        return 0 if self.is_gpu else -1

    def type(self: Tensor, dtype: Any = None, non_blocking: builtins.bool = False) -> Any:
        """Convert to a dtype, or with no argument name the tensor's type as PyTorch does."""
        if dtype is None:
            return f"torch.{'cuda.' * self.is_gpu}{_TYPE_NAMES[self.dtype]}Tensor"
        if isinstance(dtype, builtins.type) and issubclass(dtype, TensorBase):
            return self.to(CPU, dtypes.get_default_dtype())
        if isinstance(dtype, str) and dtype.endswith("Tensor"):
            wanted = _TYPES.get(dtype.rpartition(".")[2].removesuffix("Tensor"), dtype)
            return self.to(GPU if ".cuda." in dtype else CPU, dtypes.as_dtype(wanted))
        if isinstance(getattr(dtype, "dtype", None), DType):  # a class such as FloatTensor
            return self.to(getattr(dtype, "device", CPU), dtype.dtype)
        return cast(self, dtypes.as_dtype(dtype))

    def type_as(self: Tensor, other: Tensor) -> Tensor:
        """Return this tensor with the dtype and device of another."""
        return self.to(other)

    def astype(self: Tensor, dtype: Any) -> Tensor:
        """Return this tensor with a dtype, which may be given in NumPy's way."""
        return cast(self, dtypes.as_dtype(dtype))

    def double(self: Tensor) -> Tensor:
        """Return this tensor as float64."""
        return cast(self, dtypes.float64)

    def float(self: Tensor) -> Tensor:
        """Return this tensor as float32."""
        return cast(self, dtypes.float32)

    def half(self: Tensor) -> Tensor:
        """Return this tensor as float16."""
        return cast(self, dtypes.float16)

    def bfloat16(self: Tensor) -> Tensor:
        """Return this tensor as bfloat16."""
        return cast(self, dtypes.bfloat16)

    def long(self: Tensor) -> Tensor:
        """Return this tensor as int64."""
        return cast(self, dtypes.int64)

    def int(self: Tensor) -> Tensor:
        """Return this tensor as int32."""
        return cast(self, dtypes.int32)

    def short(self: Tensor) -> Tensor:
        """Return this tensor as int16."""
        return cast(self, dtypes.int16)

    def char(self: Tensor) -> Tensor:
        """Return this tensor as int8."""
        return cast(self, dtypes.int8)

    def byte(self: Tensor) -> Tensor:
        """Return this tensor as uint8."""
        return cast(self, dtypes.uint8)

    def bool(self: Tensor) -> Tensor:
        """Return this tensor as bool."""
        return cast(self, dtypes.bool)

    def cfloat(self: Tensor) -> Tensor:
        """Return this tensor as complex64."""
        return cast(self, dtypes.complex64)

    def cdouble(self: Tensor) -> Tensor:
        """Return this tensor as complex128."""
        return cast(self, dtypes.complex128)

    def clone(self: Tensor, *, memory_format: MemoryFormat | None = None) -> Tensor:
        """Return a contiguous copy, through which gradients flow."""
        return self._record(Copy(), self)

    def _host(self: Tensor, call: str = "this call") -> np.ndarray:
        array = self._array
        if isinstance(array, Wrapped):
            state.exports += bool(tangent_levels(array))
            array = _one_example(array, call)
        if isinstance(array, np.ndarray):
            return array
        if type(array) is Meta:
            raise no_values(call)
        return to_host(array)

    def _everything(self: Tensor) -> np.ndarray:
        """Return the values to check: under `vmap` those of all examples, and on "meta" none."""
        array = innermost(self._array)
        if type(array) is Meta:
            return np.empty(0, array.dtype.numpy)
        return array if isinstance(array, np.ndarray) else to_host(array)

    def _is_all_true(self: Tensor) -> builtins.bool:
        return all(self.all()._everything().flat)

    def _is_any_true(self: Tensor) -> builtins.bool:
        return any(self.any()._everything().flat)

    def numpy(self: Tensor, *, force: builtins.bool = False) -> np.ndarray:
        """Return the values as a NumPy array, which is read-only if the tensor is tracked.

        An untracked CPU tensor shares its memory. Lucid cannot see a write through the array.
        """
        state.exports += dtypes.is_inexact(self.dtype)
        if isinstance(self._array, Wrapped):
            return self._host("numpy()").copy()
        if self._history is None:
            return layout.lend(self) if self.is_cpu else self._host("numpy()")
        values, alias = self._host().view(), self._alias
        values.flags.writeable = False
        return lent(values, alias.storage) if alias and self.is_cpu else values

    def __array__(self: Tensor, dtype: Any = None, copy: builtins.bool | None = None) -> np.ndarray:
        state.exports += dtypes.is_inexact(self.dtype)
        return np.array(self._host("numpy()") if copy else self.numpy(), dtype, copy=copy)

    def item(self: Tensor) -> Any:
        """Return the one element as a Python number."""
        if self._data.size != 1:
            raise NotOneElement(f"item: expected one element, got a tensor of shape {self.shape}")
        if self._node is not None:
            state.exports += 1
        return self._host("item()").item()

    def tolist(self: Tensor) -> Any:
        """Return the elements as nested lists of Python numbers."""
        if self._node is not None:
            state.exports += 1
        return self._host("tolist()").tolist()

    def __bool__(self: Tensor) -> builtins.bool:
        if self._data.size != 1:
            raise RuntimeError(
                f"the truth value of a tensor of shape {self.shape} is ambiguous; "
                "use .any() or .all()"
            )
        if isinstance(self._data, Wrapped):
            return bool(_one_example(self._array, "a branch on a value, or bool(),").item())
        return bool(self.item())

    def __float__(self: Tensor) -> builtins.float:
        return float(self.item())

    def __int__(self: Tensor) -> builtins.int:
        return int(self.item())

    def __complex__(self: Tensor) -> complex:
        return complex(self.item())

    def __index__(self: Tensor) -> builtins.int:
        if dtypes.is_inexact(self.dtype) or self._data.size != 1:
            raise TypeError(f"a {self.dtype} tensor of shape {self.shape} is not an index")
        return int(self.item())

    def __iter__(self: Tensor) -> Iterator[Tensor]:
        if not self.ndim:
            raise TypeError("cannot iterate over a 0-d tensor")
        return map(self.__getitem__, range(len(self)))

    def __contains__(self: Tensor, value: Any) -> builtins.bool:
        return bool((self == value).any())

    def __repr__(self: Tensor) -> str:
        return printing.describe(self)

    def __format__(self: Tensor, spec: str) -> str:
        return format(self.item(), spec) if not self.ndim else format(repr(self), spec)

    def _attributes(self: Tensor) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name not in _LOCAL}

    def __reduce_ex__(self: Tensor, protocol: Any) -> tuple[Any, ...]:
        values = (tuple(self.shape), self.dtype) if self.is_meta else self._host()
        arguments = type(self), values, self.device.type, self.requires_grad
        attributes = self._attributes()
        attributes.pop("_grad", None)
        return rebuild, arguments, attributes or None

    def __copy__(self: Tensor) -> Tensor:
        twin = _adopt(type(self), self._array, self.requires_grad)
        aliasing.tie_values(twin, self)
        vars(twin).update(self._attributes())
        return twin

    def __deepcopy__(self: Tensor, memo: dict[builtins.int, Any]) -> Tensor:
        if not self.is_leaf:
            raise RuntimeError(
                f"deepcopy: this tensor is the result of {self.grad_fn}, and its history cannot "
                "be copied. Copy its .detach(), or use .clone() to keep the history."
            )
        twin = memo[id(self)] = _adopt(type(self), self._array, self.requires_grad)
        if (alias := self._alias) is None:
            twin._data = namespace_of(self._data).copy(self._data)
        else:  # the copies of tensors that share memory share theirs
            storage = copy.deepcopy(alias.storage, memo)
            history = aliasing.History(twin._node, alias.steps)
            twin._alias = aliasing.Alias(storage, alias.steps, history)
            twin._alias.refresh(twin)
        attributes = self._attributes()
        if not self._copies_grad:
            attributes.pop("_grad", None)
        vars(twin).update(copy.deepcopy(attributes, memo))
        return twin

    def __array_ufunc__(self: Tensor, ufunc: Any, method: str, *inputs: Any, **kwargs: Any) -> Any:
        if method == "__call__" and not kwargs and ufunc in _REFLECTED:
            first = inputs[0]
            if isinstance(first, np.generic):
                return getattr(self, _REFLECTED[ufunc])(first.item())
            if type(first) is np.ndarray:
                if first.dtype is self._data.dtype:  # nothing to promote or to move
                    first = self._wrap(first.copy())
                return getattr(self, _REFLECTED[ufunc])(first)
        for operand in inputs:
            if hasattr(operand, "__array_ufunc__") and not isinstance(operand, Tensor | np.ndarray):
                return NotImplemented
        return dispatch((ufunc, method), inputs, kwargs)

    def __array_function__(
        self: Tensor, func: Any, types: Any, args: tuple[Any, ...], kwargs: dict[str, Any]
    ) -> Any:
        if not all(issubclass(kind, Tensor | np.ndarray) for kind in types):
            return NotImplemented
        return dispatch(func, args, kwargs)

    def __dlpack_device__(self: Tensor) -> tuple[builtins.int, builtins.int]:
        return dlpack.HOST

    def __dlpack__(self: Tensor, *, copy: builtins.bool | None = None, **options: Any) -> Any:
        """Share a CPU tensor's memory with another library. A `"gpu"` tensor gives a host copy."""
        if self.requires_grad:
            raise BufferError(
                "__dlpack__: another library cannot pass a gradient back; export tensor.detach()"
            )
        values = self.numpy()
        backward = min(values.strides, default=0) < 0  # which PyTorch and MLX cannot take
        if copy is False and self.is_gpu:
            raise BufferError("__dlpack__: a 'gpu' tensor is exported as a copy, but copy=False")
        if backward and copy is None:
            values = values.copy()
        return dlpack.export(values, copy=copy, **options)


_TYPES = {
    "Double": dtypes.float64, "Float": dtypes.float32, "Half": dtypes.float16,
    "BFloat16": dtypes.bfloat16, "Long": dtypes.int64, "Int": dtypes.int32, "Short": dtypes.int16,
    "Char": dtypes.int8, "Byte": dtypes.uint8, "Bool": dtypes.bool, "UInt16": dtypes.uint16,
    "UInt32": dtypes.uint32, "UInt64": dtypes.uint64, "ComplexFloat": dtypes.complex64,
    "ComplexDouble": dtypes.complex128,
}  # fmt: skip

_TYPE_NAMES = {dtype: name for name, dtype in _TYPES.items()}

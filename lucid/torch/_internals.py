"""The private helpers of `torch` and `torch._C` that packages call."""

from __future__ import annotations

import builtins
from collections.abc import Callable
from typing import Any

import lucid
from lucid import Generator, TypedStorage, UntypedStorage
from lucid.torch._version import Version as TorchVersion

OutOfMemoryError = MemoryError
_Message = Callable[[], str] | None

#: Those whose modules `import lucid.torch` would not otherwise load.
_DEFERRED: dict[str, Callable[[], Any]] = {
    "DisableTorchFunction": lambda: lucid.overrides.DisableTorchFunction,
    "DisableTorchFunctionSubclass": lambda: lucid.overrides.DisableTorchFunctionSubclass,
    "_LinAlgError": lambda: lucid.linalg.LinAlgError,
    "_disabled_torch_function_impl": lambda: lucid.nn.Parameter.__torch_function__,
    "ops": lambda: lucid.torch.library._operations,
}


__all__ = [
    "Generator", "OutOfMemoryError", "TorchVersion", "TypedStorage", "UntypedStorage", "_assert",
    "_assert_async", "_check", "_check_tensor_all", "_check_tensor_all_with", "_check_with",
    "_element_size", "_get_accelerator", "_get_privateuse1_backend_name", "_parse_to",
    "_softmax_backward_data", "is_storage", "typename", *_DEFERRED,
]  # fmt: skip


def __getattr__(name: str) -> Any:
    if name not in _DEFERRED:
        raise AttributeError(name)
    return _DEFERRED[name]()


def _assert(condition: Any, message: str) -> None:
    if not condition:
        raise AssertionError(message)


def _assert_async(condition: Any, message: str = "the condition does not hold") -> None:
    _check(builtins.bool(condition), lambda: message)


def _check_with(error_type: type[Exception], cond: Any, message: _Message) -> None:
    if not cond:
        raise error_type(message() if callable(message) else "Expected cond to be True")


def _check(cond: Any, message: _Message = None) -> None:
    _check_with(RuntimeError, cond, message)


def _check_tensor_all_with(
    error_type: type[Exception], cond: Any, message: _Message = None
) -> None:
    _check_with(error_type, cond.all(), message)


def _check_tensor_all(cond: Any, message: _Message = None) -> None:
    _check(cond.all(), message)


def _element_size(dtype: lucid.dtype) -> int:
    return dtype.itemsize


def _get_accelerator() -> lucid.device:
    return lucid.device("gpu" if lucid.gpu.is_available() else "cpu")


def _get_privateuse1_backend_name() -> str:
    return "privateuseone"


def _parse_to(*args: Any, **kwargs: Any) -> tuple[Any, Any, bool, Any]:
    """Sort the arguments of `to` into a device, a dtype, `non_blocking` and a memory format."""
    found = {"device": None, "dtype": None, "non_blocking": False, "memory_format": None} | kwargs
    for argument in (*args, found.pop("tensor", None)):
        if isinstance(argument, lucid.Tensor):
            found.update(device=argument.device, dtype=argument.dtype)
        elif isinstance(argument, lucid.dtype):
            found["dtype"] = argument
        elif argument is not None:
            found["non_blocking" if isinstance(argument, bool) else "device"] = argument
    device: Any = found["device"]
    device = None if device is None else lucid.device(device)
    return device, found["dtype"], bool(found["non_blocking"]), found["memory_format"]


def _softmax_backward_data(grad_output: Any, output: Any, dim: int, input_dtype: Any) -> Any:
    weighted = grad_output * output
    return (weighted - output * weighted.sum(dim, keepdim=True)).to(input_dtype)


def is_storage(obj: Any) -> bool:
    """Tell whether a value is a storage."""
    return isinstance(obj, UntypedStorage)


def typename(obj: Any) -> str:
    """Return the full name of a value's class, or for a tensor that of its `type()`."""
    if isinstance(obj, lucid.Tensor):
        return obj.type()
    named = obj if hasattr(obj, "__qualname__") else type(obj)
    return f"{named.__module__}.{named.__qualname__}".removeprefix("builtins.")

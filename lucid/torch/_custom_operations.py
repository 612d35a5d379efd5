"""`torch.library` and `torch.ops`: operations that a program defines in Python."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable
from typing import Any

import lucid
from lucid import _tree
from lucid.torch._placeholders import lacking, unchanged
from lucid.torch._sources import lacks

__all__ = ["CustomOpDef", "_operations", "custom_op", "register_autograd", "register_fake"]

_defined: dict[str, CustomOpDef] = {}


class CustomOpDef:
    """A function that autograd does not look into. Its gradient is the one that is registered."""

    def __init__(self, name: str, function: Callable[..., Any], mutates: Any, devices: Any) -> None:
        functools.update_wrapper(self, function)
        self._name, self._mutates, self._signature = name, mutates, inspect.signature(function)
        self._kernels: dict[Any, Callable[..., Any]] = {}
        self._backward = self._setup_context = None
        self.default = self
        self.register_kernel(devices, function)

    def register_kernel(self, device_types: Any, fn: Any = None, /) -> Any:
        """Use `fn` on some kinds of device, or with None on all."""
        if fn is None:
            return functools.partial(self.register_kernel, device_types)
        kinds = device_types if isinstance(device_types, list | tuple) else [device_types]
        self._kernels.update({"gpu" if kind == "cuda" else kind: fn for kind in kinds})
        return fn

    def register_fake(self, fn: Any, /) -> Any:
        """Use `fn` on the meta device."""
        return self.register_kernel("meta", fn)

    def register_autograd(self, backward: Any, /, *, setup_context: Any = None) -> None:
        """Set `backward(ctx, *grads)`, and `setup_context(ctx, inputs, output)` to go before it."""
        self._backward, self._setup_context = backward, setup_context

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        call = self._signature.bind(*args, **kwargs)
        call.apply_defaults()
        tensors = _tree.leaves(call.args, lucid.Tensor)
        device = tensors[0].device.type if tensors else None
        if (kernel := self._kernels.get(device) or self._kernels.get(None)) is None:
            raise NotImplementedError(f"{self._name} has no kernel for {device!r}")
        if not (lucid.is_grad_enabled() and any(tensor.requires_grad for tensor in tensors)):
            return kernel(*call.args, **call.kwargs)
        if self._mutates or sum(isinstance(x, lucid.Tensor) for x in call.args) < len(tensors):
            what = "changes its arguments" if self._mutates else "takes a list of tensors"
            raise NotImplementedError(lacks(f"gradients for {self._name}, which {what}"))
        return _Call.apply(self, kernel, call.kwargs, *call.args)


class _Call(lucid.autograd.Function):
    @staticmethod
    def forward(ctx: Any, op: Any, kernel: Any, options: Any, *inputs: Any) -> Any:
        ctx._operation, output = op, kernel(*inputs, **options)
        if op._setup_context is not None:
            needs, ctx.needs_input_grad = ctx.needs_input_grad, ctx.needs_input_grad[3:]
            extra = {"keyword_only_inputs": options} if options else {}
            op._setup_context(ctx=ctx, inputs=inputs, output=output, **extra)
            ctx.needs_input_grad = needs
        return output

    @staticmethod
    def backward(ctx: Any, *grads: Any) -> Any:
        op, ctx.needs_input_grad = ctx._operation, ctx.needs_input_grad[3:]
        if op._backward is None:
            raise RuntimeError(f"{op._name} has no gradient. Give it one with register_autograd.")
        found = op._backward(ctx, *grads)
        return (None, None, None, *(found if isinstance(found, tuple) else (found,)))


def custom_op(
    name: str,
    fn: Any = None,
    /,
    *,
    mutates_args: Any,
    device_types: Any = None,
    schema: str | None = None,
    tags: Any = None,
) -> Any:
    """Define an operation named "namespace::name", which `torch.ops` then holds."""

    def define(function: Callable[..., Any]) -> CustomOpDef:
        _defined[name] = CustomOpDef(name, function, mutates_args, device_types)
        return _defined[name]

    return define if fn is None else define(fn)


def _named(op: Any) -> CustomOpDef | None:
    """Return None for an operation that is not defined in Python, and so can never be called."""
    return op if isinstance(op, CustomOpDef) else _defined.get(op)


def register_fake(op: Any, func: Any = None, /, **options: Any) -> Any:
    """Say what an operation gives on the meta device."""
    register = found.register_fake if (found := _named(op)) else unchanged
    return register if func is None else register(func)


def register_autograd(
    op: Any, backward: Any, /, *, setup_context: Any = None, lib: Any = None
) -> None:
    """Give an operation its gradient."""
    if found := _named(op):
        found.register_autograd(backward, setup_context=setup_context)


class _Namespace:
    def __init__(self, name: str) -> None:
        self._name = name

    def __getattr__(self, name: str) -> Any:
        if found := _defined.get(f"{self._name}::{name}"):
            return found
        if self._name != "aten" or name.startswith("__"):
            raise AttributeError(lacks(f"torch.ops.{self._name}.{name}"))
        return lacking(f"torch.ops.aten.{name}")  # packages use these as keys


class _Operations:
    """`torch.ops`."""

    def __getattr__(self, name: str) -> _Namespace:
        if name.startswith("__"):
            raise AttributeError(name)
        return _Namespace(name)

    def load_library(self, path: Any) -> None:
        """Raise, as for a library that cannot be linked, which is what packages are ready for."""
        raise OSError(lacks(f"PyTorch's C++ interface, which {path} needs"))


_operations = _Operations()

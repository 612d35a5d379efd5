"""`__torch_function__`: subclasses and other types that take over Lucid's functions.

>>> class Scalar:
...     @classmethod
...     def __torch_function__(cls, func, types, args=(), kwargs=None):
...         return func.__name__
>>> lucid.matmul(lucid.eye(2), Scalar())
'matmul'
"""

from collections.abc import Iterable
from typing import Any, Self

from lucid._publishing import publish as _publish
from lucid._tensor import Tensor, overriding

__all__ = [
    "DisableTorchFunction", "DisableTorchFunctionSubclass", "TorchFunctionMode",
    "handle_torch_function", "has_torch_function", "has_torch_function_unary",
    "has_torch_function_variadic", "is_tensor_like", "override_everywhere",
]  # fmt: skip


def has_torch_function(relevant_args: Iterable[Any]) -> bool:
    """Tell whether one of these values, or a mode, would take over a call."""
    in_mode = overriding.state.anything and overriding.state.modes
    return bool(in_mode or overriding.overriders(relevant_args))


def has_torch_function_variadic(*args: Any) -> bool:
    """Return `has_torch_function(args)`."""
    return has_torch_function(args)


has_torch_function_unary = has_torch_function_variadic


def handle_torch_function(
    public_api: Any, relevant_args: Iterable[Any], *args: Any, **kwargs: Any
) -> Any:
    """Hand the call `public_api(*args, **kwargs)` to a mode, or to one of `relevant_args`."""
    return overriding.handled(public_api, overriding.overriders(relevant_args), args, kwargs)


def is_tensor_like(inp: Any) -> bool:
    """Tell whether a value is a tensor, or has a `__torch_function__`."""
    return isinstance(inp, Tensor) or hasattr(type(inp), "__torch_function__")


def override_everywhere() -> None:
    """Let operands that are not tensors take over all methods and `nn.functional` too.

    Every call then checks its operands, as it does once a subclass or a mode is in use.
    """
    overriding.intercept()


class TorchFunctionMode:
    """In a `with` block, the `__torch_function__` of a subclass gets this thread's calls."""

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        raise NotImplementedError(f"{type(self).__name__} does not define __torch_function__")

    def __enter__(self) -> Self:
        overriding.intercept()
        overriding.state.modes += (self,)
        return self

    def __exit__(self, *exception: object) -> None:
        overriding.state.modes = overriding.state.modes[:-1]


class DisableTorchFunctionSubclass(overriding.Without):
    """In a `with` block, subclasses of `Tensor` act as plain tensors."""

    def __init__(self) -> None:
        super().__init__("subclasses")


class DisableTorchFunction(overriding.Without):
    """In a `with` block, no `__torch_function__` is called."""

    def __init__(self) -> None:
        super().__init__("anything")


_publish(__name__)

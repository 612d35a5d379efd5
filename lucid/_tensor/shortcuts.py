"""Sparing a function its checks and promotion, for arguments like those that it has seen.

The extension notes the operations that a call records, and runs just those when the same plain
values and the same shapes, strides, dtypes and grad mode come again. The function stays the
definition. Code that depends on anything else, such as an element's value or who shares a tensor's
memory, sets `state.looked`, and then nothing is noted. So does anything with an effect of its own.
While a user has patched a method of `Tensor`, which any function may call, no shortcut is taken.
"""

import collections
import functools
from collections.abc import Callable
from types import FunctionType
from typing import Any, TypeVar, cast

from lucid._backend.dtypes import DType
from lucid._native import extension
from lucid._tensor import recording as _recording  # noqa: F401  (it sets up the extension)
from lucid._tensor.base import Size

_Function = TypeVar("_Function", bound=Callable[..., Any])
_PROTOCOLS = ("__array", "__copy", "__deepcopy", "__dlpack", "__iter", "__reduce", "item", "tolist")
_OF_EVERY_CLASS = ("__hash__", "__init__", "__init_subclass__")


def shortcut(function: _Function) -> _Function:
    """Return the one shortcut of a function."""
    if extension is None or type(function) is not FunctionType:
        return function
    return cast(_Function, _made(function))


@functools.cache
def _made(function: Any) -> Any:
    return functools.update_wrapper(extension.shortcut(function, Size, DType), function)


def _gives_tensors(function: Any) -> bool:
    result = str(getattr(function, "__annotations__", {}).get("return"))
    return type(function) is FunctionType and any(
        word in result for word in ("Tensor", "Values", "Any")
    )


def _has_patches(cls: type) -> bool:
    inherited = collections.ChainMap(*[dict(vars(base)) for base in cls.__mro__[1:-1]])
    return any(
        inherited.get(name, member) is not member
        for name, member in dict(vars(cls)).items()
        if name not in _OF_EVERY_CLASS and (callable(member) or hasattr(member, "__get__"))
    )


def watch_patches(cls: type) -> None:
    """Have shortcuts give way to patches of a class whose own methods are in its bases."""
    if extension is not None:
        extension.watch_patches(cls, _has_patches)


def add_shortcuts(family: type) -> None:
    """Give one to each public method or property of a class that gives tensors, or assigns."""
    for name, member in list(vars(family).items()):
        function: Any = member.fget if type(member) is property and not member.fset else member
        is_other = name.startswith(_PROTOCOLS) or (name[0] == "_" and name[1] != "_")
        if (_gives_tensors(function) and not is_other) or name == "__setitem__":
            setattr(
                family,
                name,
                shortcut(function) if function is member else property(shortcut(function)),
            )


def add_function_shortcuts(names: dict[str, Any], public: list[str]) -> None:
    """Give one to each public function of a module that gives tensors."""
    names.update({name: shortcut(names[name]) for name in public if _gives_tensors(names[name])})

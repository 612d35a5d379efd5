"""What is known of Python's objects: which are pure, and where each kind keeps its state."""

import collections
import enum
import functools
import gc
import operator
import re
import types
from collections.abc import Callable
from typing import Any

import numpy as np

from lucid._backend.devices import Device
from lucid._backend.dtypes import DType
from lucid._compile.watching import (
    BY_NAME,
)
from lucid._tensor import Tensor
from lucid._tensor.generator import Generator

#: These never change. A `Generator` does, but each draw is a step.
VALUES = (
    bool, int, float, complex, str, bytes, range, slice, type(None), type(...),
    type(NotImplemented), np.generic, np.dtype, DType, Device, enum.Enum, re.Pattern,
)  # fmt: skip
INERT = (
    *VALUES, Generator, np.ufunc, np.finfo, np.iinfo, type(np.sum),
    types.CodeType, types.GenericAlias, types.UnionType, types.GetSetDescriptorType,
    types.MemberDescriptorType, types.MethodDescriptorType, types.WrapperDescriptorType,
    types.ClassMethodDescriptorType, type(vars(collections.namedtuple("_", "x"))["x"]),
    operator.itemgetter,
)  # fmt: skip
CONTAINERS: tuple[Any, ...] = (dict, list, tuple, set, frozenset, collections.deque)
OPEN_BASES = {
    object,
    *CONTAINERS,
    collections.OrderedDict,
    collections.defaultdict,
    types.SimpleNamespace,
}
PURE_MODULES = {"builtins", "_operator", "_functools", "_abc"}
#: The members of pure libraries that are not pure, and attributes that lead anywhere.
IMPURE = frozenset([
    "__import__", "breakpoint", "eval", "exec", "globals", "input", "locals", "open", "print",
    "DataSource", "fromfile", "genfromtxt", "load", "loadtxt", "memmap", "open_memmap", "save",
    "savetxt", "savez", "savez_compressed", "set_printoptions", "seterr", "currentframe", "stack",
])  # fmt: skip
IMPURE_ATTRIBUTES = frozenset([
    "__closure__", "__globals__", "__subclasses__", "cache_clear", "cache_info", "ctypes",
    "f_back", "f_globals", "gi_frame", "tb_frame", "tofile",
])  # fmt: skip
#: With these, code can read any attribute without naming it.
READING_ALL = frozenset([
    "__delattr__", "__dict__", "__getattribute__", "__getstate__", "__setattr__", "attrgetter",
    "deepcopy", "dir", "format", "format_map", "getmembers", "methodcaller", "vars",
])  # fmt: skip
OWN_TO_TENSORS = frozenset({"_frozen_leaf", "_grad", "_written"})
ABSENT, CACHED = object(), type(functools.cache(len))


def extras(tensor: Tensor) -> dict[str, Any]:
    """Return the attributes that a user has given to a tensor."""
    return {name: x for name, x in vars(tensor).items() if name not in OWN_TO_TENSORS}


@functools.cache
def is_native(cls: type) -> bool:
    """Tell whether a class is written in C, and so may have state that is no attribute."""
    natives = (types.MethodDescriptorType, types.WrapperDescriptorType)
    members = vars(cls)
    is_own_new = getattr(members.get("__new__"), "__self__", None) is cls
    return is_own_new or any(type(x) in natives and x.__objclass__ is cls for x in members.values())


def nested_codes(code: types.CodeType) -> list[types.CodeType]:
    inner = [x for x in code.co_consts if type(x) is types.CodeType]
    return [code, *[each for x in inner for each in nested_codes(x)]]


def wrapped_parts(value: Any) -> list[Any] | None:
    """List what a wrapper that never changes holds."""
    kind = type(value)
    if kind is types.MethodType:
        return [value.__func__, value.__self__]
    if kind is functools.partial:
        return [value.func, *value.args, value.keywords]
    if issubclass(kind, property):
        return [value.fget, value.fset, value.fdel]
    if kind in (staticmethod, classmethod):
        return [value.__func__]
    if kind is slice:
        return [value.start, value.stop, value.step]
    if kind is types.MappingProxyType:
        return gc.get_referents(value)
    if kind is functools.cached_property:
        return [value.func]
    return (
        [value.__wrapped__]
        if kind.__module__ == "lucid._compile.function" and kind.__name__ == "Compiled"
        else None
    )


def own_table(value: Any) -> dict[str, Any] | None:
    try:
        return object.__getattribute__(value, "__dict__")
    except AttributeError:
        return None


def cell_reader(cell: types.CellType) -> Callable[[], Any]:
    if cell == types.CellType():  # it is empty, so reading it would raise
        return functools.partial(operator.eq, cell, types.CellType())
    return functools.partial(BY_NAME["getattr"], cell, "cell_contents")


def slot_value(member: Any, value: Any) -> Any:
    try:
        return member.__get__(value)
    except AttributeError:
        return ABSENT

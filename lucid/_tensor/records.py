"""Reading, writing and copying the attributes of users' objects, with none of their code run."""

import dataclasses
import functools
import sys
from types import MemberDescriptorType, SimpleNamespace
from typing import Any

from lucid._graph import Operation


def is_record(value: Any) -> bool:
    return isinstance(value, Operation | SimpleNamespace) or dataclasses.is_dataclass(type(value))


def is_plain_object(value: Any) -> bool:
    """Tell whether an object's attributes are all that there is to it."""
    cls: Any = type(value)
    is_system = cls.__module__.partition(".")[0] in sys.stdlib_module_names
    is_simple = cls.__new__ is object.__new__ and not hasattr(cls, "__del__")
    return is_simple and (not is_system or cls.__module__ == "argparse")


def attributes(value: Any) -> dict[str, Any]:
    """Return the attributes of an object, those in slots included."""
    own = dict(getattr(value, "__dict__", ()))
    for slot in _slots(type(value)):  # type: ignore[arg-type]
        if hasattr(value, slot):
            own[slot] = getattr(value, slot)
    return own


def class_attributes(cls: type) -> dict[str, Any]:
    """Return the plain values that the user's own classes give to an operation."""
    return {
        name: value
        for base in reversed(cls.__mro__)
        if base.__module__ != "builtins" and not base.__module__.startswith("lucid")
        for name, value in vars(base).items()
        if name[:2] != "__" and not hasattr(type(value), "__get__")
    }


@functools.lru_cache(maxsize=256)
def _slots(cls: type) -> frozenset[str]:
    members = [item for base in cls.__mro__ for item in vars(base).items()]
    return frozenset(n for n, m in members if type(m) is MemberDescriptorType and n[:2] != "__")


def put(record: Any, name: str, value: Any) -> None:
    if name in _slots(type(record)):  # type: ignore[arg-type]
        object.__setattr__(record, name, value)
    else:
        vars(record)[name] = value


def remove(record: Any, name: str) -> None:
    if name not in _slots(type(record)):  # type: ignore[arg-type]
        vars(record).pop(name, None)
    elif hasattr(record, name):
        object.__delattr__(record, name)


def with_attributes(like: Any, values: dict[str, Any]) -> Any:
    """Return an object of the class of `like`, whose end closes nothing that the original holds."""
    cls: Any = type(like)
    cls = _without_finalizer(cls) if hasattr(cls, "__del__") else cls
    if isinstance(like, tuple):
        made: Any = tuple.__new__(cls, like)
    else:
        made = (SimpleNamespace if isinstance(like, SimpleNamespace) else object).__new__(cls)
    for name, value in values.items():
        put(made, name, value)
    return made


@functools.lru_cache(maxsize=256)
def _without_finalizer(cls: type) -> type:
    members = {"__del__": lambda self: None, "__slots__": (), "__module__": cls.__module__}
    return type(cls.__name__, (cls,), members)

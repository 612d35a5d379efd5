"""Members for the classes whose `__getattr__` is written for PyTorch.

There, members are not in the instance's `__dict__`, so a subclass's `__getattr__` sees every read
of one, and fetches it with `super().__getattr__`. `Module` has no such method, which would slow
every attribute of every module. A class that calls it gets `Lookup` as a further base.
"""

from __future__ import annotations

import inspect
import weakref
from typing import Any

from lucid.nn._modules.members import Members, MemberView

TABLES = ("_parameters", "_buffers", "_modules")
_plain = object.__getattribute__


class _WeakView(MemberView):
    """One of `TABLES` as an entry of `__dict__`, which must not keep its own module alive."""

    __slots__ = ("_owner", "_table")

    def __init__(self, owner: Any, table: str) -> None:
        self._owner, self._table = weakref.ref(owner), table

    def __getattr__(self, name: str) -> Any:
        return getattr(_plain(self._owner(), self._table), name)


class Lookup:
    __slots__ = ()

    def __getattribute__(self, name: str) -> Any:
        attributes = _plain(self, "__dict__")
        if name == "__dict__":
            view = attributes.get("_modules")
            if "_module_names" in attributes and (view is None or view._owner() is not self):
                attributes.update({table: _WeakView(self, table) for table in TABLES})
            return attributes
        if name in attributes and _is_member(attributes, name):
            raise AttributeError(name)
        return _plain(self, name)

    def __getattr__(self, name: str) -> Any:
        if _is_member(attributes := _plain(self, "__dict__"), name):
            return attributes[name]
        raise AttributeError(f"{type(self).__name__!r} object has no attribute {name!r}")


def _is_member(attributes: dict[str, Any], name: str) -> bool:
    tables = ("_parameter_names", "_buffer_names", "_module_names")
    return any(name in attributes.get(table, ()) for table in tables)


def provide_for(cls: type[Members]) -> None:
    """Add `Lookup` to the bases of a new class, if its `__getattr__` calls the inherited one."""
    if (method := getattr(cls, "__getattr__", None)) is None or issubclass(cls, Lookup):
        return
    code = getattr(inspect.unwrap(method), "__code__", None)
    if {"super", "__getattr__"} <= {*getattr(code, "co_names", ())}:
        cls.__bases__ += (Lookup,)

"""Looking at the classes that a file names, without importing them or running their code."""

from __future__ import annotations

import enum
import inspect
import sys
from typing import Any


def imported(module: str, name: str) -> Any:
    """Return what has this name in a module that the program has imported, or None."""
    found: Any = sys.modules.get(module)
    for part in name.split("."):
        found = None if found is None else inspect.getattr_static(found, part, None)
    return found


def is_subclass(found: Any, base: type) -> bool:
    return issubclass(type(found), type) and type.__subclasscheck__(base, found)


def member_named(found: Any, name: str) -> enum.Enum | None:
    return found._member_map_.get(name) if is_subclass(found, enum.Enum) else None


def member_with(found: Any, value: Any) -> enum.Enum | None:
    """Find an enum's member. Calling the class could run its `_missing_`."""
    members = found._member_map_.values() if is_subclass(found, enum.Enum) else ()
    return next((m for m in members if type(m._value_) is type(value) and m._value_ == value), None)

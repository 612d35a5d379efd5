"""Enums and option objects in a pickle, whose classes are never imported or called.

A member of an enum that the program has imported is looked up. Anything else is given as the data
that the pickle holds for it, with a warning.
"""

from __future__ import annotations

import enum
import sys
import types
from dataclasses import dataclass, field
from typing import Any

from lucid._serialization.classes import imported, is_subclass, member_named, member_with
from lucid._serialization.source import LoadError, brief

#: What these hold is code or a whole model, unless the table of names says otherwise.
_NOT_DATA = sys.stdlib_module_names - {"__main__"} | {"torch", "numpy", "lucid"}
_SCALARS = (types.NoneType, bool, int, float, str, bytes)


def refusal(dotted: str) -> LoadError:
    return LoadError(
        f"it refers to {brief(dotted)}, and Lucid never runs code from a file. If you trust it, "
        "open it with the library that wrote it, and save only tensors and plain values, such as "
        "a model's .state_dict()"
    )


@dataclass(eq=False)
class ForeignClass:
    """A name that is in no table, and may be that of an enum or of a class of options."""

    module: str
    name: str
    #: It is an attribute of a class that is not imported, so it may be a member of an enum.
    may_be_member: bool = False

    def __post_init__(self) -> None:
        self.dotted, self.found = f"{self.module}.{self.name}", imported(self.module, self.name)
        if self.found is None:
            is_class = self.may_be_member or self.name.rpartition(".")[2].lstrip("_")[:1].isupper()
        else:
            is_class = is_subclass(self.found, object)
        is_data = is_class and self.module.partition(".")[0] not in _NOT_DATA
        if not (is_data or is_subclass(self.found, enum.Enum)):
            raise refusal(self.dotted)

    def attribute(self, name: str) -> Any:
        """Return an enum's member or a nested class, which pickles fetch with `getattr`."""
        member = member_named(self.found, name)
        return (
            ForeignClass(self.module, f"{self.name}.{name}", self.found is None)
            if member is None
            else member
        )

    def as_data(self) -> tuple[Any, str]:
        if not self.may_be_member:
            raise refusal(self.dotted)
        owner, _, name = self.dotted.rpartition(".")
        return name, f"{owner} as its name"

    def called(self, arguments: tuple[Any, ...]) -> Any:
        """Stand in for a call of the class, by which pickles give a member of an enum."""
        if not arguments and (self.found is None or is_subclass(self.found, dict)):
            return ForeignObject(self)
        may_be_enum = self.found is None or is_subclass(self.found, enum.Enum)
        if not (may_be_enum and len(arguments) == 1 and _is_constant(arguments[0])):
            raise refusal(self.dotted)
        member = member_with(self.found, arguments[0])
        return ForeignObject(self, arguments, "its value") if member is None else member

    def created(self, arguments: tuple[Any, ...]) -> ForeignObject:
        """Stand in for the class's `__new__`."""
        if not arguments:
            return ForeignObject(self)
        if not (is_subclass(self.found, tuple) or (self.found is None and len(arguments) > 1)):
            raise refusal(self.dotted)
        return ForeignObject(self, (arguments,), "a tuple")


@dataclass(eq=False)
class ForeignObject:
    """What a pickle says of an instance: one value, or items, or attributes."""

    kind: ForeignClass
    value: tuple[Any, ...] = ()
    description: str = ""
    items: dict[Any, Any] = field(default_factory=dict)
    attributes: dict[str, Any] = field(default_factory=dict)

    def set_state(self, state: Any) -> None:
        has_own_state = imported(self.kind.module, f"{self.kind.name}.__setstate__") is not None
        for part in state if type(state) is tuple else [state]:  # a pair if it has slots
            is_plain = part is None or (type(part) is dict and set(map(type, part)) <= {str})
            if has_own_state or not is_plain or "_modules" in (part or ()):
                raise refusal(self.kind.dotted)
            self.attributes.update(part or {})

    def as_data(self) -> tuple[Any, str]:
        """Return the plain data, and say what it stands for."""
        if self.value:
            return self.value[0], f"{self.kind.dotted} as {self.description}"
        if self.items or is_subclass(self.kind.found, dict):
            return self.items, f"{self.kind.dotted} as a dict"
        return types.SimpleNamespace(**self.attributes), f"{self.kind.dotted} as a SimpleNamespace"


def _is_constant(value: Any) -> bool:
    parts = value if type(value) in (tuple, list) and len(value) <= 64 else [value]
    return all(type(part) in _SCALARS for part in parts)

"""Serving the private modules that pickles of release 0.1.0 name, and that have since moved."""

import importlib
import re
import sys
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

from lucid._publishing import PICKLED

_GONE = re.compile(
    r"lucid\.(_tensor\.methods(\.\w+)?|_backend\.generator|_functions\."
    r"(broadcasting|calculus|exchange|matrices|norms|searching|shapes|windows))"
)


def _find(name: str) -> Any:
    """Return what `name` meant there. Any other class was a family of the methods of `Tensor`."""
    lucid, pickled = map(importlib.import_module, ("lucid", "lucid.pickled"))
    if name in lucid.__all__:
        return getattr(lucid, name)
    if name == "_rebuild" or name in PICKLED:
        return getattr(pickled, "tensor" if name == "_rebuild" else name)
    if name[0].isupper():
        return lucid.Tensor
    raise AttributeError(name)


class _Finder:
    @classmethod
    def find_spec(cls, name: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
        return ModuleSpec(name, cls, is_package=True) if _GONE.fullmatch(name) else None  # type: ignore[arg-type]

    @staticmethod
    def create_module(spec: ModuleSpec) -> None:
        return None

    @staticmethod
    def exec_module(module: ModuleType) -> None:
        vars(module)["__getattr__"] = _find


def register() -> None:
    sys.meta_path.append(_Finder)

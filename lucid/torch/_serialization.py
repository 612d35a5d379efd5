"""`torch.save`, `torch.load` and `torch.serialization`."""

from __future__ import annotations

import contextlib
import dataclasses
import warnings
from types import SimpleNamespace
from typing import Any

import lucid
from lucid import load

__all__ = ["add_safe_globals", "load", "safe_globals", "save"]


def save(
    obj: Any, f: Any, *, pickle_protocol: int = 2, _use_new_zipfile_serialization: bool = True
) -> None:
    """As `lucid.save`. The options choose among PyTorch's containers, which load alike.

    A script may first save after hours of training, so a whole model and the like, which
    `lucid.save` refuses, are saved as plain data with a warning.
    """
    try:
        return lucid.save(obj, f)
    except TypeError:
        changes: set[str] = set()
        plain = _as_data(obj, changes)
        if not changes:
            raise
    lucid.save(plain, f)
    warnings.warn(
        f"save: Lucid's files hold no code, so it saved {', '.join(sorted(changes))}. "
        "That is what load will return.",
        stacklevel=2,
    )


def _as_data(value: Any, changes: set[str]) -> Any:
    kind = type(value)
    if hasattr(kind, "state_dict"):
        changes.add(f"{kind.__name__} as its state_dict()")
        return _as_data(value.state_dict(), changes)
    if dataclasses.is_dataclass(kind):
        changes.add(f"{kind.__name__} as a SimpleNamespace")
        fields = {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
        return SimpleNamespace(**_as_data(fields, changes))
    if isinstance(value, tuple) and hasattr(kind, "_fields"):
        changes.add(f"{kind.__name__} as a tuple")
        return _as_data(tuple(value), changes)
    if kind in (list, tuple):
        return kind(_as_data(item, changes) for item in value)
    if isinstance(value, dict):
        items = {key: _as_data(item, changes) for key, item in value.items()}
        if kind.__module__ == "collections":
            result = value.copy()
            for key, item in items.items():
                result[key] = item
            return result
        if kind is not dict:
            changes.add(f"{kind.__name__} as a dict")
        return items
    return value


def add_safe_globals(safe_globals: list[Any]) -> None:
    """Allow nothing more: `load` names any class that it cannot rebuild as plain data."""


def safe_globals(safe_globals: list[Any]) -> contextlib.AbstractContextManager[None]:
    """As `add_safe_globals`, for a `with` block."""
    return contextlib.nullcontext()

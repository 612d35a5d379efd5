"""`torch.save`, `torch.load` and `torch.serialization`."""

from __future__ import annotations

import contextlib
from typing import Any

import lucid
import lucid.models  # `load` imports nothing, and a script expects torchvision to bring its classes
from lucid import load

__all__ = [
    "add_safe_globals",
    "clear_safe_globals",
    "get_safe_globals",
    "load",
    "safe_globals",
    "save",
]


def save(
    obj: Any, f: Any, *, pickle_protocol: int = 2, _use_new_zipfile_serialization: bool = True
) -> None:
    """As `lucid.save`. The options choose among PyTorch's containers, which load alike.

    A whole model is saved so that `load(f, weights_only=False)` can rebuild it. What else
    `lucid.save` refuses, such as an optimizer or a dataclass, becomes plain data with a warning.
    """
    lucid.save(obj, f, _lenient=True)


def add_safe_globals(safe_globals: list[Any]) -> None:
    """Allow nothing more: `load` names any class that it cannot rebuild as plain data."""


def safe_globals(safe_globals: list[Any]) -> contextlib.AbstractContextManager[None]:
    """As `add_safe_globals`, for a `with` block."""
    return contextlib.nullcontext()


def get_safe_globals() -> list[Any]:
    """Return no classes, since `add_safe_globals` allows nothing more."""
    return []


def clear_safe_globals() -> None:
    """Do nothing, since `add_safe_globals` allows nothing more."""

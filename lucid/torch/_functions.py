"""The top-level functions whose PyTorch form differs from Lucid's."""

from __future__ import annotations

from collections.abc import Callable
from types import SimpleNamespace
from typing import Any

import lucid
from lucid.torch._serialization import load, save

__all__ = ["compile", "load", "max", "min", "save"]


def compile(model: Callable[..., Any] | None = None, **options: Any) -> Any:
    """Return `model` itself. With only options, return a decorator that does so."""
    return compile if model is None else model


compiler = SimpleNamespace(compile=compile, disable=compile, is_compiling=lambda: False)


def max(*args: Any, **kwargs: Any) -> Any:
    """As `lucid.max`, but `axis=` gives values and indices, as `dim=` does."""
    return lucid.max(*args, **_without_axis(kwargs))


def min(*args: Any, **kwargs: Any) -> Any:
    """As `lucid.min`, but `axis=` gives values and indices, as `dim=` does."""
    return lucid.min(*args, **_without_axis(kwargs))


def _without_axis(kwargs: dict[str, Any]) -> dict[str, Any]:
    if "axis" in kwargs and "dim" not in kwargs:
        kwargs["dim"] = kwargs.pop("axis")
    return kwargs

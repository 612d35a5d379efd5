"""What `torch.save` makes of the objects that `lucid.save` refuses.

A script may first save after hours of training, so they become plain data with a warning.
"""

from __future__ import annotations

import dataclasses
from types import SimpleNamespace
from typing import Any

from lucid._serialization.whole_models import WholeModel
from lucid.nn import Module


def as_data(value: Any, changes: set[str], keep_models: bool) -> Any:
    """Return what can be saved of `value`, and note in `changes` what will load differently."""

    def convert(value: Any) -> Any:
        kind = type(value)
        if keep_models and isinstance(value, Module):
            return WholeModel(value, as_data(value.state_dict(), changes, keep_models=False))
        if hasattr(kind, "state_dict"):
            changes.add(f"{kind.__name__} as its state_dict()")
            return convert(value.state_dict())
        if dataclasses.is_dataclass(kind):
            changes.add(f"{kind.__name__} as a SimpleNamespace")
            fields = {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
            return SimpleNamespace(**convert(fields))
        if isinstance(value, tuple) and hasattr(kind, "_fields"):
            changes.add(f"{kind.__name__} as a tuple")
            return convert(tuple(value))
        if kind in (list, tuple):
            return kind(map(convert, value))
        if isinstance(value, dict):
            items = {key: convert(item) for key, item in value.items()}
            if kind.__module__ == "collections":
                result = value.copy()
                for key, item in items.items():
                    result[key] = item
                return result
            if kind is not dict:
                changes.add(f"{kind.__name__} as a dict")
            return items
        return value

    return convert(value)

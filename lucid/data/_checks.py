"""Argument checks shared by the samplers and the loader."""

import numbers
from typing import Any


def checked_count(call: str, name: str, value: Any, least: int = 1) -> int:
    if isinstance(value, bool) or not isinstance(value, numbers.Integral) or int(value) < least:
        raise ValueError(f"{call}: {name} must be an integer of at least {least}, got {value!r}")
    return int(value)

"""Backward fusion."""

from typing import Any


def fuse(order: Any, stand_ins: Any, observed: Any) -> None:
    return None

"""Importing the optional dependencies."""

import importlib
from typing import Any


def require(module: str, extra: str) -> Any:
    """Import a module, or say which of Lucid's extras brings it."""
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise ImportError(
            f"this needs the {module.partition('.')[0]} package. Install Lucid with its "
            f"'{extra}' extra, as in: pip install '.[{extra}]'"
        ) from error

"""`torch.cuda.amp`: the older spellings of `lucid.amp`, which leave out the device."""

from __future__ import annotations

import importlib
from typing import Any

import lucid

__all__ = ["GradScaler", "autocast"]


def autocast(enabled: bool = True, dtype: Any = lucid.float16, cache_enabled: bool = True) -> Any:
    enabled = enabled and lucid.gpu.is_available()
    return importlib.import_module("lucid.amp").autocast("gpu", dtype, enabled, cache_enabled)


def GradScaler(*args: Any, **kwargs: Any) -> Any:
    return importlib.import_module("lucid.amp").GradScaler("gpu", *args, **kwargs)

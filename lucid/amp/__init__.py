"""Automatic mixed precision: `autocast` picks dtypes, and `GradScaler` protects small gradients."""

from lucid.amp._autocast import autocast, get_autocast_dtype, is_autocast_enabled
from lucid.amp._scaler import GradScaler

__all__ = ["GradScaler", "autocast", "get_autocast_dtype", "is_autocast_enabled"]

"""Automatic mixed precision: `autocast` picks dtypes, and `GradScaler` protects small gradients."""

from lucid._publishing import publish as _publish
from lucid.amp._autocast import autocast, get_autocast_dtype, is_autocast_enabled
from lucid.amp._custom import custom_bwd, custom_fwd
from lucid.amp._scaler import GradScaler

__all__ = [
    "GradScaler",
    "autocast",
    "custom_bwd",
    "custom_fwd",
    "get_autocast_dtype",
    "is_autocast_enabled",
]

_publish(__name__)

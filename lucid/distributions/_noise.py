"""The noise that samples are made of, and the limits that keep them inside their support."""

import lucid
from lucid import Size, Tensor


def normal(shape: Size, like: Tensor) -> Tensor:
    return lucid.randn(shape, dtype=like.dtype, device=like.device)


def least(dtype: lucid.dtype) -> float:
    """Return the least positive number that every device keeps in a dtype."""
    info = lucid.finfo(dtype)
    return info.tiny * info.eps if dtype is lucid.float16 else info.tiny


def finite(x: Tensor, dtype: lucid.dtype) -> Tensor:
    """Keep numbers from overflowing when they are rounded to a dtype."""
    return x if x.dtype is dtype else x.clamp(lucid.finfo(dtype).min, lucid.finfo(dtype).max)

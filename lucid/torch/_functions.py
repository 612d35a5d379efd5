"""The top-level functions whose PyTorch form or place differs from Lucid's."""

from __future__ import annotations

from collections.abc import Callable
from types import SimpleNamespace
from typing import Any

import lucid
from lucid.nn.functional import (
    conv1d,
    conv2d,
    conv3d,
    conv_transpose1d,
    conv_transpose2d,
    conv_transpose3d,
    cosine_similarity,
    pairwise_distance,
    pdist,
    pixel_shuffle,
)
from lucid.torch._serialization import load, save

__all__ = [
    "compile", "conv1d", "conv2d", "conv3d", "conv_transpose1d", "conv_transpose2d",
    "conv_transpose3d", "cosine_similarity", "load", "max", "min", "pairwise_distance", "pdist",
    "pixel_shuffle", "save",
]  # fmt: skip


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

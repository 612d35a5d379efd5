"""The top-level functions whose PyTorch form differs from Lucid's, or that Lucid has no use for."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import lucid
from lucid.torch._serialization import load, save

__all__ = [
    "compile",
    "load",
    "max",
    "min",
    "save",
    "set_default_tensor_type",
    "set_float32_matmul_precision",
    "set_num_interop_threads",
    "use_deterministic_algorithms",
]


def compile(model: Callable[..., Any] | None = None, **options: Any) -> Any:
    """Return `model` itself. With only options, return a decorator that does so."""
    return compile if model is None else model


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


def set_default_tensor_type(t: Any) -> None:
    """Set the default dtype from a type such as `torch.DoubleTensor`, or from its name."""
    example = lucid.zeros(0).type(t)
    if example.is_gpu:
        raise NotImplementedError(
            "set_default_tensor_type: Lucid has no default device. Pass device= or call .cuda()."
        )
    lucid.set_default_dtype(example.dtype)


def set_float32_matmul_precision(precision: str) -> None:
    """Permit less precision, which Lucid does not take up."""
    if precision not in ("highest", "high", "medium"):
        raise ValueError(
            f"set_float32_matmul_precision: expected highest, high or medium, got {precision!r}"
        )


def set_num_interop_threads(count: int) -> None:
    """Do nothing: Lucid runs one operation at a time."""


def use_deterministic_algorithms(mode: bool, *, warn_only: bool = False) -> None:
    """Do nothing: the CPU always gives the same bits, and MLX has no such switch."""

"""Process-wide settings that Lucid lacks. Those that would change a result are refused."""

from __future__ import annotations

from typing import Any

import lucid
from lucid import (  # noqa: F401  (older pickles name these here)
    get_default_device,
    set_default_device,
    use_deterministic_algorithms,
)

__all__ = [
    "get_autocast_cpu_dtype",
    "get_autocast_gpu_dtype",
    "get_float32_matmul_precision",
    "is_autocast_cpu_enabled",
    "is_inference_mode_enabled",
    "set_default_tensor_type",
    "set_float32_matmul_precision",
    "set_num_interop_threads",
]


def set_default_tensor_type(t: Any) -> None:
    """Set the default dtype from a type such as `torch.DoubleTensor`, or from its name."""
    example = lucid.zeros(0).type(t)
    lucid.set_default_device(example.device if example.is_gpu else None)
    lucid.set_default_dtype(example.dtype)


def get_float32_matmul_precision() -> str:
    return "highest"


def set_float32_matmul_precision(precision: str) -> None:
    """Permit less precision, which Lucid does not take up."""
    if precision not in ("highest", "high", "medium"):
        raise ValueError(
            f"set_float32_matmul_precision: expected highest, high or medium, got {precision!r}"
        )


def set_num_interop_threads(count: int) -> None:
    """Do nothing: Lucid runs one operation at a time."""


def get_autocast_cpu_dtype() -> lucid.dtype:
    return lucid.get_autocast_dtype("cpu")


def get_autocast_gpu_dtype() -> lucid.dtype:
    return lucid.get_autocast_dtype("gpu")


def is_autocast_cpu_enabled() -> bool:
    return lucid.is_autocast_enabled("cpu")


def is_inference_mode_enabled() -> bool:
    """Return False: `inference_mode` is `no_grad` here, and its tensors have no limits."""
    return False

"""`torch.cuda`, `torch.mps` and `torch.accelerator`, beyond what `lucid.gpu` has."""

from __future__ import annotations

import contextlib
from typing import Any

import lucid
from lucid import gpu, manual_seed
from lucid.torch._legacy import tensor_type

__all__ = [
    "BoolTensor",
    "ByteTensor",
    "FloatTensor",
    "HalfTensor",
    "IntTensor",
    "LongTensor",
    "current_accelerator",
    "current_allocated_memory",
    "current_device",
    "current_device_index",
    "device",
    "device_count",
    "get_device_capability",
    "get_device_name",
    "get_rng_state",
    "get_rng_state_all",
    "is_available",
    "is_bf16_supported",
    "manual_seed",
    "manual_seed_all",
    "reset_max_memory_allocated",
    "set_device",
    "set_device_index",
    "set_rng_state",
    "set_rng_state_all",
]

BoolTensor = tensor_type("BoolTensor", lucid.bool, "gpu")
ByteTensor = tensor_type("ByteTensor", lucid.uint8, "gpu")
FloatTensor = tensor_type("FloatTensor", lucid.float32, "gpu")
HalfTensor = tensor_type("HalfTensor", lucid.float16, "gpu")
IntTensor = tensor_type("IntTensor", lucid.int32, "gpu")
LongTensor = tensor_type("LongTensor", lucid.int64, "gpu")

is_available = gpu.is_available
manual_seed_all = manual_seed  # one generator serves both devices


def get_rng_state(device: Any = None) -> lucid.Tensor:
    return lucid.get_rng_state()


def set_rng_state(new_state: lucid.Tensor, device: Any = None) -> None:
    lucid.set_rng_state(new_state)


def get_rng_state_all() -> list[lucid.Tensor]:
    return [get_rng_state()] * device_count()


def set_rng_state_all(new_states: list[lucid.Tensor]) -> None:
    for state in new_states[:1]:
        set_rng_state(state)


def is_bf16_supported(including_emulation: bool = True) -> bool:
    return is_available()


def device_count() -> int:
    return int(is_available())


def current_device() -> int:
    return 0


def current_accelerator(check_available: bool = False) -> lucid.device | None:
    return lucid.device("gpu") if is_available() else None


def get_device_name(device: Any = None) -> str:
    return "Lucid gpu (MLX)"


def set_device(device: Any) -> None:
    """Check that `device` is the one GPU. A negative index does nothing, as in PyTorch."""
    lucid.device("gpu", max(device, 0)) if isinstance(device, int) else lucid.device(device)


set_device_index = set_device
current_device_index = current_device
current_allocated_memory = gpu.memory_allocated
reset_max_memory_allocated = gpu.reset_peak_memory_stats


def device(device: Any) -> contextlib.AbstractContextManager[None]:
    """A block in which `device` is the current GPU, which the one GPU always is."""
    if device is not None:
        set_device(device)
    return contextlib.nullcontext()


def get_device_capability(device: Any = None) -> tuple[int, int]:
    """Return (0, 0), since no CUDA kernel of another package can run on Lucid's GPU."""
    return 0, 0

"""The `"gpu"` device: whether there is one, waiting for it, and its memory.

The statistics are those of MLX's allocator for the whole process, in bytes. They cover work that
has run, so call `synchronize` first for a settled figure. With no GPU they are 0.
"""

from lucid._backend import gpu as _gpu
from lucid._backend.devices import GPU as _GPU
from lucid._backend.devices import Device as _Device
from lucid._backend.gpu import is_available
from lucid._publishing import publish as _publish

__all__ = [
    "empty_cache",
    "is_available",
    "max_memory_allocated",
    "memory_allocated",
    "memory_reserved",
    "reset_peak_memory_stats",
    "synchronize",
]

_Which = _Device | str | int | None


def _is_present(call: str, device: _Which) -> bool:
    if isinstance(device, int):
        device = _Device("gpu", device)
    if device is not None and _Device(device) != _GPU:
        raise ValueError(f"gpu.{call}: expected the device 'gpu', got {str(device)!r}")
    return is_available()


def synchronize(device: _Which = None) -> None:
    """Wait for the work that this thread has asked of the GPU, as a timer must.

    Like any read, it raises the `IndexError` of an earlier index that was out of range.
    """
    if _is_present("synchronize", device):
        _gpu.synchronize()


def memory_allocated(device: _Which = None) -> int:
    """Return the memory that tensors and saved values hold."""
    return int(_gpu.mx.get_active_memory()) if _is_present("memory_allocated", device) else 0


def max_memory_allocated(device: _Which = None) -> int:
    """Return the peak of `memory_allocated` since the start, or since the last reset."""
    if not _is_present("max_memory_allocated", device):
        return 0
    return max(int(_gpu.mx.get_peak_memory()), memory_allocated())


def memory_reserved(device: _Which = None) -> int:
    """Return `memory_allocated` plus the freed memory that is kept for reuse."""
    if not _is_present("memory_reserved", device):
        return 0
    return memory_allocated() + int(_gpu.mx.get_cache_memory())


def reset_peak_memory_stats(device: _Which = None) -> None:
    """Start `max_memory_allocated` afresh."""
    if _is_present("reset_peak_memory_stats", device):
        _gpu.mx.reset_peak_memory()


def empty_cache() -> None:
    """Give the freed memory that is kept for reuse back to the system."""
    if is_available():
        _gpu.mx.clear_cache()


_publish(__name__)

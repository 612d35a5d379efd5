"""MLX, loaded on first use, and the traffic between it and the host."""

import functools
import os
import threading
from collections.abc import Callable
from typing import Any, TypeVar, cast

import numpy as np

from lucid._backend import dtypes
from lucid._backend.types import Array

_Function = TypeVar("_Function", bound=Callable[..., Any])
_TOO_WIDE = {dtypes.float64: "float32", dtypes.complex128: "complex64"}
_MLX_DTYPES: dict[dtypes.DType, Any] = {}
_forked = False


@functools.cache
def load() -> Any:
    """Import MLX and choose its device, or say why there is no GPU."""
    if _forked:
        raise RuntimeError(
            "the 'gpu' device cannot be used in a forked process: keep data sets on the CPU, "
            "or pass multiprocessing_context='spawn'"
        )
    os.environ.setdefault("MLX_ENABLE_TF32", "0")
    try:
        import mlx.core as core
    except ImportError as error:
        raise RuntimeError(
            "the 'gpu' device needs MLX, which is not installed. Install Lucid with its "
            "'mlx-cuda' extra on Linux; on Apple silicon MLX comes with Lucid."
        ) from error
    choice = os.environ.get("LUCID_MLX_DEVICE", "gpu")
    if choice not in ("cpu", "gpu"):
        raise RuntimeError(f"LUCID_MLX_DEVICE must be 'cpu' or 'gpu', got {choice!r}")
    if choice == "gpu" and not core.is_available(core.Device(core.gpu)):
        raise RuntimeError(
            "the 'gpu' device was asked for, but MLX finds no GPU. Use 'cpu', or set "
            "LUCID_MLX_DEVICE=cpu to run the GPU code on MLX's CPU back end."
        )
    core.set_default_device(core.Device(getattr(core, choice)))
    if hasattr(os, "register_at_fork"):
        os.register_at_fork(after_in_child=_disable)
    for dtype in dtypes.BY_NAME.values():
        if dtype not in _TOO_WIDE:
            _MLX_DTYPES[dtype] = getattr(core, "bool_" if dtype is dtypes.bool else dtype.name)
            dtypes.BY_NATIVE[_MLX_DTYPES[dtype]] = dtype
    return core


def _disable() -> None:
    """In a forked child MLX would hang, so make every use of it raise instead."""
    global _forked
    _forked = True
    load.cache_clear()
    vars(mx).clear()


class _LazyMlx:
    def __getattr__(self, name: str) -> Any:
        if name.startswith("__"):
            raise AttributeError(name)
        value = getattr(load(), name)
        setattr(self, name, value)
        return value


mx: Any = _LazyMlx()


def is_available() -> bool:
    """Tell whether tensors can be put on the `"gpu"` device."""
    try:
        load()
    except RuntimeError:
        return False
    return True


def mlx_dtype(dtype: dtypes.DType) -> Any:
    """Return MLX's name for a dtype, refusing those that no GPU has."""
    load()
    if dtype in _TOO_WIDE:
        raise TypeError(
            f"the 'gpu' device has no {dtype.name}. Convert with .to(lucid.{_TOO_WIDE[dtype]}) "
            "first, or keep this tensor on the 'cpu' device."
        )
    return _MLX_DTYPES[dtype]


def to_device(array: Array) -> Array:
    """Copy a NumPy array to the GPU."""
    dtype = mlx_dtype(dtypes.dtype_of(array))
    return mx.array(np.asarray(array, order="C"), dtype=dtype)


def to_host(array: Array) -> np.ndarray:
    """Wait for an MLX array and copy it. Every read of a GPU value goes through here."""
    load()
    _report_bad_indices()
    if array.dtype == mx.bfloat16:
        return np.array(array.view(mx.uint16)).view(dtypes.bfloat16.numpy)
    return np.array(array)


def evaluate(*arrays: Array) -> None:
    """Start computing the arrays, without waiting for them."""
    mx.async_eval(*arrays)


def compiled(function: _Function) -> _Function:
    """Fuse a function of MLX arrays with `mx.compile`, when it is first called."""
    build = functools.cache(lambda: mx.compile(function))

    @functools.wraps(function)
    def call(*args: Any, **kwargs: Any) -> Any:
        return build()(*args, **kwargs)

    return cast(_Function, call)


class _Unchecked(threading.local):
    def __init__(self) -> None:
        #: The least and greatest index used since the last read, by call and valid range.
        self.extremes: dict[tuple[str, int, int], tuple[Array, Array]] = {}


_unchecked = _Unchecked()


def out_of_range(name: str, index: int, size: int) -> IndexError:
    return IndexError(f"{name}: index {index} is out of range for a dimension of size {size}")


def checked_indices(indices: Array, size: int, name: str, *, wrap: bool = True) -> Array:
    """Return indices that are safe for MLX, which checks none itself.

    One that is out of range raises `IndexError` at the next read, so that nothing waits for
    the device here. With `wrap`, negative indices count from the end.
    """
    if not indices.size:
        return indices
    if not size:
        raise IndexError(f"{name}: cannot index a dimension of size 0")
    indices = indices.astype(mx.int64)
    key = (name, -size if wrap else 0, size)
    least, greatest = indices.min(), indices.max()
    if before := _unchecked.extremes.get(key):
        least, greatest = mx.minimum(least, before[0]), mx.maximum(greatest, before[1])
        evaluate(*before)
    _unchecked.extremes[key] = least, greatest
    return mx.clip(mx.where(indices < 0, indices + size, indices), 0, size - 1)


def _report_bad_indices() -> None:
    extremes, _unchecked.extremes = _unchecked.extremes, {}
    if extremes:
        mx.eval(list(extremes.values()))
    for (name, low, size), pair in extremes.items():
        for index in (extreme.item() for extreme in pair):
            if not low <= index < size:
                raise out_of_range(name, index, size)

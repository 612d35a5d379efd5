"""MLX, loaded on first use, and shared between threads.

MLX gives each thread a stream of its own, and refuses to evaluate one thread's arrays in another.
So every thread is put on one common stream, and whatever walks a lazy graph or releases the GIL
holds `lock`.
"""

import atexit
import functools
import os
import threading
from collections.abc import Callable
from typing import Any, TypeVar, cast

from lucid._backend import dtypes

_Function = TypeVar("_Function", bound=Callable[..., Any])
_TOO_WIDE = {dtypes.float64: "float32", dtypes.complex128: "complex64"}
_MLX_DTYPES: dict[dtypes.DType, Any] = {}
_forked = False
_stream: Any = None

lock = threading.RLock()


@functools.cache
def load() -> Any:
    """Import MLX and choose its device, or say why there is no GPU."""
    global _stream
    if _forked:
        raise RuntimeError(
            "the 'gpu' device cannot be used in a forked process: keep data sets on the CPU, "
            "or pass multiprocessing_context='spawn'"
        )
    os.environ.setdefault("MLX_ENABLE_TF32", "0")
    # CUDA's caches of plans would raise once they had met a few hundred shapes.
    os.environ.setdefault("MLX_ENABLE_CACHE_THRASHING_CHECK", "0")
    try:
        import mlx.core as core
    except ImportError as error:
        raise RuntimeError(
            "the 'gpu' device needs MLX, which is not installed. Install Lucid with its "
            "'mlx-cuda' extra on Linux. On Apple silicon MLX comes with Lucid, from macOS 14 on."
        ) from error
    choice = os.environ.get("LUCID_MLX_DEVICE", "gpu")
    if choice not in ("cpu", "gpu"):
        raise RuntimeError(f"LUCID_MLX_DEVICE must be 'cpu' or 'gpu', got {choice!r}")
    if choice == "gpu" and not core.is_available(core.Device(core.gpu)):
        raise RuntimeError(
            "the 'gpu' device was asked for, but MLX finds no GPU. Use 'cpu', or set "
            "LUCID_MLX_DEVICE=cpu to run the GPU code on MLX's CPU back end."
        )
    device = core.Device(getattr(core, choice))
    core.set_default_device(device)
    with lock:
        if _stream is None:
            _stream = core.new_thread_unsafe_stream(device)
    atexit.register(_LockAtExit())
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


class _LockAtExit:
    """Takes `lock` for good, since MLX aborts if Python ends a daemon thread that is inside it.

    `atexit` drops its handlers once all have run, so the others can still wait for such a thread.
    """

    exiting = False

    def __call__(self) -> None:
        self.exiting = not _forked

    def __del__(self) -> None:
        if self.exiting:
            lock.acquire()


def _locked(function: _Function) -> _Function:
    def call(*args: Any, **kwargs: Any) -> Any:
        with lock:
            return function(*args, **kwargs)

    return cast(_Function, call)


class _LazyMlx(threading.local):
    """`mlx.core`. Its first use in a thread puts that thread on the common stream."""

    def __getattr__(self, name: str) -> Any:
        if name.startswith("__"):
            raise AttributeError(name)
        core = load()
        core.set_default_stream(_stream)
        value = getattr(core, name)
        value = _locked(value) if name in ("async_eval", "eval", "synchronize", "vjp") else value
        setattr(self, name, value)
        return value


mx: Any = _LazyMlx()


def attach() -> None:
    """Get this thread ready for code that may use MLX through operators alone."""
    mx.array  # noqa: B018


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


def compiled(function: _Function) -> _Function:
    """Fuse a function of MLX arrays with `mx.compile`, when it is first called."""
    build = functools.cache(lambda: mx.compile(function))

    @functools.wraps(function)
    def call(*args: Any, **kwargs: Any) -> Any:
        attach()
        with lock:
            return build()(*args, **kwargs)

    return cast(_Function, call)

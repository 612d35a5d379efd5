"""The traffic between MLX and the host. Every wait for the device is here."""

from collections.abc import Callable
from typing import Any

import numpy as np

from lucid._backend import dtypes
from lucid._backend.gpu.checks import raise_deferred, remember_extremes
from lucid._backend.gpu.evaluation import evaluate, track_upload
from lucid._backend.gpu.library import lock, mlx_dtype, mx
from lucid._backend.types import Array


def to_device(array: Array) -> Array:
    """Copy a NumPy array to the GPU."""
    dtype, host = mlx_dtype(dtypes.dtype_of(array)), np.asarray(array, order="C")
    if host.dtype == np.bool_:  # any byte but 0 is true to NumPy, and only 1 is to MLX
        host = np.asarray(host.view(np.uint8) != 0)
    # An axis of size 1 may keep a negative stride in C order, and MLX refuses those.
    result = mx.array(host.copy() if min(host.strides, default=0) < 0 else host, dtype=dtype)
    if host.dtype.kind in "iu" and host.size:
        remember_extremes(result, int(host.min()), int(host.max()))
    if host.ndim:
        track_upload(result)
    return result


def to_host(array: Array) -> np.ndarray:
    """Wait for an MLX array and copy it. Every read of a GPU value goes through here."""
    is_bfloat16 = array.dtype == mx.bfloat16
    readable = array.view(mx.uint16) if is_bfloat16 else array
    mx.eval(readable)
    raise_deferred()
    evaluate()
    with lock:
        host = np.array(readable)
    return host.view(dtypes.bfloat16.numpy) if is_bfloat16 else host


def on_host(function: Callable[..., Any], *arguments: Any) -> Any:
    """Run a NumPy function on MLX arrays: the route of whatever a GPU cannot compute."""
    out = function(*[to_host(arg) if type(arg) is mx.array else arg for arg in arguments])
    if type(out) is tuple:
        return tuple(to_device(np.asarray(array)) for array in out)
    return to_device(np.asarray(out))


def synchronize() -> None:
    """Wait until the device has done this thread's work, and raise any deferred error."""
    evaluate()
    mx.synchronize()
    raise_deferred()

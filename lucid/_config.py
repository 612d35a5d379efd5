"""The size of the thread pool, and a report of what Lucid is running on."""

import operator
import os
import platform

import numpy as np

from lucid._native import extension
from lucid._native.cores import default_thread_count

__all__ = ["get_num_threads", "set_num_threads", "show_config"]

_MOST_THREADS = 256

# The NumPy path has no pool, but still reports the count it was given.
_threads_without_pool = default_thread_count() if extension is None else 1


def get_num_threads() -> int:
    """Return how many threads, the caller included, share the work of a CPU kernel."""
    return _threads_without_pool if extension is None else extension.get_num_threads()


def set_num_threads(count: int, /) -> None:
    """Set how many threads, the caller included, share the work of a CPU kernel.

    The default is `LUCID_NUM_THREADS`, else `OMP_NUM_THREADS`, else the number of physical cores
    that the process's affinity and CPU quota allow. Results are the same from run to run at any
    one count. NumPy's BLAS has threads of its own, which this leaves alone.
    """
    global _threads_without_pool
    if isinstance(count, bool) or not hasattr(count, "__index__"):
        raise TypeError(f"set_num_threads: expected an integer, but got {count!r}")
    count = operator.index(count)
    if not 1 <= count <= _MOST_THREADS:
        raise RuntimeError(f"set_num_threads: expected 1 to {_MOST_THREADS}, but got {count}")
    if extension is None:
        _threads_without_pool = count
    else:
        extension.set_num_threads(count)


def _cpu_kernels() -> str:
    if extension is not None:
        return f"native ({extension.selected()}), {get_num_threads()} threads"
    if os.environ.get("LUCID_NATIVE") == "0":
        return "NumPy only, because LUCID_NATIVE=0"
    return "NumPy only, because the C++ extension did not load"


def _version_of(distribution: str) -> str:
    import importlib.metadata

    try:
        return importlib.metadata.version(distribution)
    except importlib.metadata.PackageNotFoundError:
        return "not installed"


def show_config() -> None:
    """Print which CPU kernels are active, and the versions that a bug report needs."""
    mlx = _version_of("mlx")
    if os.environ.get("LUCID_MLX_DEVICE") == "cpu":
        mlx += ", on its CPU back end because LUCID_MLX_DEVICE=cpu"
    rows = {
        "Lucid": _version_of("lucid-autograd"),
        "CPU kernels": _cpu_kernels(),
        "MLX": mlx,
        "NumPy": np.__version__,
        "Python": f"{platform.python_version()} on {platform.system()} {platform.machine()}",
    }
    print("\n".join(f"{name + ':':13}{value}" for name, value in rows.items()))

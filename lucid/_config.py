"""The size of the thread pool, determinism, and a report of what Lucid is running on."""

import operator
import os
import platform

import numpy as np

from lucid._backend.gpu import Determinism
from lucid._native import extension
from lucid._native.cores import default_thread_count
from lucid._version import __version__

__all__ = [
    "are_deterministic_algorithms_enabled",
    "get_num_threads",
    "is_deterministic_algorithms_warn_only_enabled",
    "set_num_threads",
    "show_config",
    "use_deterministic_algorithms",
]

_MOST_THREADS = 256

# The NumPy path has no pool, but still reports the count it was given.
_threads_without_pool = default_thread_count() if extension is None else 1


def get_num_threads() -> int:
    """Return how many threads, the caller included, share the work of a CPU kernel."""
    return _threads_without_pool if extension is None else extension.get_num_threads()


def set_num_threads(count: int, /) -> None:
    """Set how many threads, the caller included, share the work of a CPU kernel.

    The default is `LUCID_NUM_THREADS`, else `OMP_NUM_THREADS`, else the number of physical cores
    that the process's affinity and CPU quota allow; on a Mac, its performance cores. Results are
    the same from run to run at any one count. NumPy's BLAS has threads of its own, which this
    leaves alone.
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


def use_deterministic_algorithms(mode: bool, *, warn_only: bool = False) -> None:
    """Make sums by index on `"gpu"` give the same bits in every run, at some cost in speed.

    Those are `index_add`, `scatter_add` and their kin, and the gradients of indexing, embeddings
    and max pooling. The CPU always gives the same bits. No call is refused in this mode, so
    `warn_only` has nothing to soften.
    """
    Determinism.enabled, Determinism.warn_only = bool(mode), bool(warn_only)


def are_deterministic_algorithms_enabled() -> bool:
    """Return the `mode` that `use_deterministic_algorithms` was last given."""
    return Determinism.enabled


def is_deterministic_algorithms_warn_only_enabled() -> bool:
    """Return the `warn_only` that `use_deterministic_algorithms` was last given."""
    return Determinism.warn_only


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
        "Lucid": __version__,
        "CPU kernels": _cpu_kernels(),
        "MLX": mlx,
        "NumPy": np.__version__,
        "Python": f"{platform.python_version()} on {platform.system()} {platform.machine()}",
    }
    print("\n".join(f"{name + ':':13}{value}" for name, value in rows.items()))

"""The C++ extension, if it was built and is wanted. Its sources are under `src/`."""

import importlib
import os
import sys
import warnings
from typing import Any

from lucid._native.control_groups import memory_limits
from lucid._native.cores import default_thread_count

__all__ = ["extension", "use_allocator"]


def _say_slower(error: ImportError) -> None:
    import multiprocessing

    if multiprocessing.current_process().name == "MainProcess":  # not again in each worker
        compiler = "Clang" if sys.platform == "win32" else "a C++ compiler"
        advice = f"Reinstall Lucid with {compiler} present"
        if os.path.isdir(os.path.join(__path__[0], "src")):  # which no wheel has
            advice = (
                f"It was imported from the sources in {os.path.dirname(__path__[0])}. To use an "
                "installed Lucid, start Python in another folder. Otherwise run `make native`"
            )
        warnings.warn(
            f"Lucid is on its slower NumPy path, because its C++ extension did not load ({error}). "
            f"{advice}, or set LUCID_NATIVE=0 to silence this."
        )


def _load() -> Any:
    if os.environ.get("LUCID_NATIVE") == "0":
        return None
    try:
        module = importlib.import_module("lucid._native._C")
    except ImportError as error:
        _say_slower(error)
        return None
    module.set_num_threads(default_thread_count())
    module.set_memory_limit(min([sys.maxsize, *memory_limits()]))
    return module


#: The extension module, or None on the NumPy path.
extension: Any = _load()


def use_allocator() -> None:
    """Make NumPy reuse aligned buffers for arrays made in the current `contextvars` context."""
    if extension is not None:
        extension.use_allocator()

"""Finding the namespace that belongs to an array."""

import functools
import importlib

import numpy as np

from lucid._backend import numpy_xp
from lucid._backend.gpu import attach
from lucid._backend.types import Array, Namespace

HOST_ARRAYS = (np.ndarray, np.generic)
_imported = functools.cache(importlib.import_module)


def mlx_xp() -> Namespace:
    attach()
    return _imported("lucid._backend.mlx_xp")


def namespace_of(array: Array) -> Namespace:
    return numpy_xp if isinstance(array, HOST_ARRAYS) else mlx_xp()


def is_array(value: object) -> bool:
    """Tell whether a value is a NumPy or MLX array, without loading MLX."""
    return isinstance(value, HOST_ARRAYS) or (
        type(value).__module__ == "mlx.core" and hasattr(value, "shape")
    )

"""NumPy's `concatenate` and `stack`."""

from collections.abc import Sequence

import numpy as np

from lucid._backend.twins.dispatch import accelerated, without_wrapper


@accelerated
def join(arrays: Sequence[np.ndarray], axis: int, new_axis: bool) -> np.ndarray:
    """Join arrays along an axis. Natively, a large result has the memory layout of the first."""
    return np.stack(arrays, axis) if new_axis else np.concatenate(arrays, axis)


_join = without_wrapper(join)


def concat(arrays: Sequence[np.ndarray], axis: int = 0) -> np.ndarray:
    return _join(arrays, axis, False)


def stack(arrays: Sequence[np.ndarray], axis: int = 0) -> np.ndarray:
    return _join(arrays, axis, True)

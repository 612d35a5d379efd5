"""The layout that a tensor reports, and making its real memory fit that."""

import numpy as np

from lucid._backend import numpy_xp
from lucid._backend.memory import lent
from lucid._backend.types import Shape
from lucid._graph import write_log
from lucid._graph.modes import state
from lucid._ops.views import replay
from lucid._tensor.aliasing import alias_of
from lucid._tensor.base import TensorBase


def reported(tensor: TensorBase) -> np.ndarray:
    """Return a NumPy array whose strides are those that the tensor reports."""
    alias = tensor._alias
    if alias is None:
        return np.empty(tensor._data.shape, np.uint8)
    root = alias.storage.array
    if type(root) is np.ndarray and (alias.storage.pinned or root.flags.c_contiguous):
        return tensor._current
    state.looked = True
    return replay(numpy_xp, np.empty(root.shape, np.uint8), alias.steps)


def is_contiguous(tensor: TensorBase) -> bool:
    alias = tensor._alias
    if alias is None or not (alias.steps or alias.storage.pinned):
        return True
    return reported(tensor).flags.c_contiguous


def _reshapes_in_place(array: np.ndarray, shape: Shape) -> bool:
    if not array.flags.c_contiguous:
        try:
            array.reshape(shape, copy=False)
        except ValueError:
            return False
    return True


def prepare_reshape(tensor: TensorBase, shape: Shape) -> bool:
    """Tell whether a reshape can be a view. If so, make sure that the memory allows it."""
    if tensor._alias is not None and not _reshapes_in_place(reported(tensor), shape):
        return False
    array = tensor._current
    if type(array) is np.ndarray and not _reshapes_in_place(array, shape):
        alias_of(tensor).storage.lay_out()
    return True


def lend(tensor: TensorBase) -> np.ndarray:
    """Return the memory of a CPU tensor, which stays in place while that array or a view lives."""
    storage = alias_of(tensor).storage
    if not (storage.pinned or storage.array.flags.c_contiguous):
        storage.lay_out()
    write_log.share(storage.array)
    return lent(tensor._array, storage)


def pin(tensor: TensorBase) -> np.ndarray:
    """Return the memory of a CPU tensor, which stays in place for good."""
    array = lend(tensor)
    alias_of(tensor).storage.pinned = True
    return array

"""Copies between memory layouts, and broadcasting."""

import numpy as np

from lucid._backend.twins.dispatch import accelerated

#: Copying this many elements is worth sharing among threads.
LARGE = 1 << 15


@accelerated
def copy_array(x: np.ndarray, c_order: bool) -> np.ndarray:
    """Return a fresh array, in C order or else with its dimensions ordered in memory as in `x`."""
    return np.array(x, order="C" if c_order or 0 in x.strides else "K")


@accelerated
def broadcast_view(x: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    """Return a read-only view of `x` with this shape."""
    return np.broadcast_to(x, shape)


@accelerated
def assign(to: np.ndarray, source: np.ndarray) -> None:
    """Do `to[...] = source`."""
    to[...] = source


@accelerated
def address_of(x: np.ndarray) -> int:
    """Return the address of the first element."""
    return int(x.__array_interface__["data"][0])

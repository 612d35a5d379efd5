"""Dropout whose mask is a hash of a seed and each element's position in C order.

So the mask need not be stored for backward, and is the same for every memory layout, thread
count and device.
"""

import numpy as np

from lucid._backend.twins.dispatch import accelerated
from lucid._backend.types import Array

__all__ = ["dropout", "random_bits"]


def _mix(bits: Array, constants: Array) -> Array:
    bits = (bits ^ (bits >> 16)) * constants[0]
    bits = (bits ^ (bits >> 13)) * constants[1]
    return bits ^ (bits >> 16)


#: The multipliers of MurmurHash3's 32-bit finalizer.
MULTIPLIERS = (0x85EBCA6B, 0xC2B2AE35)


def random_bits(positions: Array, key: Array, multipliers: Array) -> Array:
    """Hash `positions` under a two-word `key`. All three are uint32 arrays, in NumPy or MLX."""
    return _mix(_mix(positions + key[0], multipliers) ^ key[1], multipliers)


@accelerated
def dropout(x: np.ndarray, cutoff: int, scale: float, low: int, high: int) -> np.ndarray:
    """Zero the elements whose bits under the key (low, high) are below `cutoff`; scale the rest."""
    positions = np.arange(x.size).astype(np.uint32)
    bits = random_bits(
        positions, np.array([low, high], np.uint32), np.array(MULTIPLIERS, np.uint32)
    )
    return np.where(bits.reshape(x.shape) < cutoff, 0, x * scale)

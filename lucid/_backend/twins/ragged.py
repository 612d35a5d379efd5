"""Maxout and the hash of token ids. Ragged batches themselves use the kernels of `rows.py`."""

import numpy as np

from lucid._backend import numpy_xp
from lucid._backend.twins.dispatch import accelerated
from lucid._backend.types import Array, Namespace

__all__ = ["MURMUR_CONSTANTS", "hash_ids", "maxout", "maxout_backward", "murmur_words"]

#: MurmurHash3 x64-128 multiplies a key by the first two, and finishes with the last two.
MURMUR_CONSTANTS = (0x87C37B91114253D5, 0x4CF5AD432745937F, 0xFF51AFD7ED558CCD, 0xC4CEB9FE1A85EC53)


def murmur_words(xp: Namespace, keys: Array, seed: Array, constants: Array) -> Array:
    """Hash each key's 8 little-endian bytes into four words, whose low 32 bits are the result.

    All arrays are uint64.
    """

    def finish(h: Array) -> Array:
        h = (h ^ (h >> 33)) * constants[2]
        h = (h ^ (h >> 33)) * constants[3]
        return h ^ (h >> 33)

    k = keys * constants[0]
    k = ((k << 31) | (k >> 33)) * constants[1]
    first, second = seed ^ k ^ 8, seed ^ 8
    first = first + second
    first, second = finish(first), finish(second + first)
    first = first + second
    second = second + first
    return xp.stack([first, first >> 32, second, second >> 32], axis=-1)


@accelerated
def hash_ids(ids: np.ndarray, seed: int) -> np.ndarray:
    """Return MurmurHash3 x64-128 of each of the int64 `ids`, (N,), as uint32 (N, 4)."""
    keys, constants = ids.astype(np.uint64), np.array(MURMUR_CONSTANTS, np.uint64)
    return murmur_words(numpy_xp, keys, np.uint64(seed), constants).astype(np.uint32)


@accelerated
def maxout(x: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the maximum of each row of `x`, (N, P), and the first int64 column to hold it."""
    winners = x.argmax(1)
    return x[np.arange(len(x)), winners], winners


@accelerated
def maxout_backward(grad: np.ndarray, winners: np.ndarray, pieces: int) -> np.ndarray:
    """Return (N, pieces) zeros with `grad`, (N,), in the winning columns."""
    return np.where(winners[:, None] == np.arange(pieces), grad[:, None], 0)

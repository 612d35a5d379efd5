"""Making and multiplying complex numbers, each of which a kernel sees as a pair of real ones."""

import numpy as np

from lucid._backend.twins.dispatch import accelerated


def as_pairs(z: np.ndarray) -> np.ndarray:
    """View a complex array as a real one, with a last axis of 2."""
    return z[..., None].view(np.float32 if z.itemsize == 8 else np.float64)


def as_complex(pairs: np.ndarray) -> np.ndarray:
    return pairs.view(np.complex64 if pairs.itemsize == 4 else np.complex128)[..., 0]


@accelerated
def complex_product(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    return as_pairs(np.asarray(as_complex(a) * as_complex(b)))


@accelerated
def paired_parts(real: np.ndarray, imaginary: np.ndarray) -> np.ndarray:
    return np.stack([real, imaginary], -1)


@accelerated
def real_blocks(z: np.ndarray) -> np.ndarray:
    """Replace each `a + bi` of some matrices by the block `[[a, b], [-b, a]]`.

    A row of pairs times the result is their complex product, as a row of pairs.
    """
    *stack, rows, columns, _ = z.shape
    turned = np.stack([-z[..., 1], z[..., 0]], -1)
    return np.stack([z, turned], -3).reshape(*stack, 2 * rows, 2 * columns)

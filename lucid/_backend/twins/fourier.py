"""Fourier transforms and complex products. Kernels see a complex number as a pair of real ones."""

import numpy as np

from lucid._backend.twins.dispatch import accelerated

#: The native transform declines a length that has a larger prime factor.
LARGEST_RADIX = 127


def as_pairs(z: np.ndarray) -> np.ndarray:
    """View a complex array as a real one, with a last axis of 2."""
    return z[..., None].view(np.float32 if z.itemsize == 8 else np.float64)


def as_complex(pairs: np.ndarray) -> np.ndarray:
    return pairs.view(np.complex64 if pairs.itemsize == 4 else np.complex128)[..., 0]


def paired_weights(length: int, paired: float, dtype: np.dtype) -> np.ndarray:
    """Return `paired` for each frequency of a half spectrum that has a mirror image, or else 1."""
    frequencies = np.arange(length // 2 + 1)
    return np.where(2 * frequencies % length == 0, 1, paired).astype(dtype)


@accelerated
def fourier(
    kind: str,
    x: np.ndarray,
    axis: int,
    roots: np.ndarray,
    scale: float,
    paired: float,
    c_order: bool,
) -> np.ndarray:
    """Return `scale` times the plain sums of the "fft", "ifft", "rfft" or "irfft" of `x`.

    `roots` holds `exp(-2πik/n)` for each `k` below the length `n`. A half spectrum, given or
    returned, is multiplied by `paired_weights`. The result has the layout of `x`, or C order.
    """
    length, values = len(roots), x if kind == "rfft" else as_complex(x)
    weights = paired_weights(length, paired, x.dtype).reshape(-1, *[1] * (values.ndim - 1 - axis))
    if kind == "irfft" and paired != 1:
        values = values * weights
    out = getattr(np.fft, kind)(values, length, axis, "forward" if kind[0] == "i" else "backward")
    if kind == "rfft" and paired != 1:
        out *= weights
    if c_order:
        out = np.ascontiguousarray(out)
    parts = out if kind == "irfft" else as_pairs(out)
    return parts if scale == 1 else np.multiply(parts, scale, out=parts)


@accelerated
def complex_product(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    return as_pairs(np.asarray(as_complex(a) * as_complex(b)))

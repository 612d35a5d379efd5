"""Fourier transforms, of real numbers and of pairs that stand for complex ones."""

import numpy as np

from lucid._backend.twins.complex_numbers import as_complex, as_pairs
from lucid._backend.twins.dispatch import accelerated

#: The native transform needs a detour for a length that has a larger prime factor.
LARGEST_RADIX = 127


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
    detour: tuple[np.ndarray, ...],
) -> np.ndarray:
    """Return `scale` times the plain sums of the "fft", "ifft", "rfft" or "irfft" of `x`.

    `roots` holds `exp(-2πik/n)` for each `k` below the length `n`. A half spectrum, given or
    returned, is multiplied by `paired_weights`. The result has the layout of `x`, or C order.

    For a large prime factor, the native one needs the `detour` of a convolution: a chirp, the
    response, and the roots of the response's length.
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

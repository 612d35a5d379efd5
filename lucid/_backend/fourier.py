"""Fourier transforms of NumPy arrays, of any length.

The kernel is fast for many short signals whose length has small factors. A long signal is folded
into such a batch, and one with a large prime factor becomes a convolution.
"""

import functools
import math

import numpy as np

from lucid._backend import numpy_xp as xp
from lucid._backend.twins.complex_numbers import as_complex, as_pairs, complex_product
from lucid._backend.twins.fourier import LARGEST_RADIX, fourier, paired_weights

#: The longest signals that stay in the cache, and that are worth a vector to themselves.
_LONGEST, _LONGEST_ALONE = 8192, 2048
#: About how many elements are convolved at once, since that takes six times their memory.
_BLOCK = 1 << 18


def transform(
    kind: str,
    x: np.ndarray,
    axis: int,
    length: int,
    scale: float = 1.0,
    paired: float = 1.0,
    c_order: bool = False,
) -> np.ndarray:
    """Do what the kernel `fourier` does, for complex arrays."""
    real = np.dtype(f"f{x.itemsize // (1 if kind == 'rfft' else 2)}")
    rows, few = _rows(length), x.size < 4 * x.shape[axis]
    inner = length // 2 if "r" in kind and length % 2 == 0 else length
    if (inner if rows else 2 * inner) <= (_LONGEST_ALONE if few else _LONGEST):
        parts = x if kind == "rfft" else as_pairs(x)
        detour = () if rows else _detour(inner, kind[0] == "i", real)
        out = fourier(kind, parts, axis, _roots(length, real), scale, paired, c_order, detour)
        return out if kind == "irfft" else as_complex(out)
    x = np.moveaxis(x, axis, -1)
    if kind == "irfft":
        x = _weighted(x, length, paired)
        x = xp.concat([x, xp.conj(x[..., (length - 1) // 2 : 0 : -1])], -1)
    out = _folded(kind, x, rows, scale, real) if rows else _convolved(kind, x, scale, real)
    if kind == "rfft":
        out = _weighted(out[..., : length // 2 + 1], length, paired)
    out = np.moveaxis(out, -1, axis)
    return out if out.flags.c_contiguous else xp.contiguous(out)


def _product(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    return as_complex(complex_product(as_pairs(a), as_pairs(b)))


def _weighted(half: np.ndarray, length: int, paired: float) -> np.ndarray:
    return half if paired == 1 else _product(half, _weights(length, paired, half.dtype))


def _folded(kind: str, x: np.ndarray, rows: int, scale: float, real: np.dtype) -> np.ndarray:
    """Cooley and Tukey's step: transform the columns of a matrix, twist it, and do its rows."""
    *batch, length = x.shape
    columns, axis, inverse = length // rows, len(batch), kind[0] == "i"
    kept = rows // 2 + 1 if "r" in kind else rows
    twist = _twist(kept, columns, length, inverse, real)
    if kind == "irfft":
        x = xp.reshape(x, (*batch, columns, rows))[..., :kept]
        x = _product(transform("ifft", x.mT, axis + 1, columns, c_order=True), twist)
        return xp.reshape(transform(kind, x, axis, rows, scale), (*batch, length))
    x = transform(kind, xp.reshape(x, (*batch, rows, columns)), axis, rows, c_order=True)
    x = _product(x, twist).mT
    x = transform("ifft" if inverse else "fft", x, axis, columns, scale, c_order=True)
    if kind == "rfft":
        needed = columns // 2 + 1
        mirrored = x[..., ::-1, rows - kept : 0 : -1]
        x = xp.concat([x[..., :needed, :], xp.conj(mirrored[..., :needed, :])], -1)
    return xp.reshape(x, (*batch, x.shape[-2] * rows))


def _convolved(kind: str, x: np.ndarray, scale: float, real: np.dtype) -> np.ndarray:
    """Bluestein's way: between two products with a chirp, a transform is a convolution."""
    length, axis = x.shape[-1], x.ndim - 1
    if (step := max(_BLOCK // length, 16)) < x.size // length:
        lines = xp.reshape(x, (-1, length))
        blocks = [
            _convolved(kind, lines[i : i + step], scale, real) for i in range(0, len(lines), step)
        ]
        return xp.reshape(xp.concat(blocks), x.shape)
    chirp, response = _chirp(length, kind[0] == "i", real)
    size = len(response)
    x = xp.pad(_product(xp.astype(x, chirp.dtype), chirp), [(0, 0)] * axis + [(0, size - length)])
    x = _product(transform("fft", x, axis, size), response)
    x = _product(transform("ifft", x, axis, size, scale)[..., :length], chirp)
    return x.real if kind == "irfft" else x


@functools.lru_cache(256)
def _rows(length: int) -> int:
    """Return the greatest divisor up to the square root, or 0 if a prime factor is too large."""
    rest = length
    for factor in range(2, LARGEST_RADIX + 1):
        while rest % factor == 0:
            rest //= factor
    return 0 if rest > 1 else next(n for n in range(math.isqrt(length), 0, -1) if length % n == 0)


def _turns(steps: np.ndarray, length: int, inverse: bool) -> np.ndarray:
    """Return `exp(-2πi steps / length)` or its conjugate, exactly at the quarter turns."""
    quarters, rest = np.divmod(8 * (steps if inverse else -steps) + length, 2 * length)
    return (
        np.exp((rest - length) * (0.25j * np.pi / length))
        * np.array([1, 1j, -1, -1j])[quarters % 4]
    )


def _table(values: np.ndarray, real: np.dtype) -> np.ndarray:
    return values.astype(np.promote_types(real, np.complex64), copy=False)


@functools.lru_cache(64)
def _roots(length: int, real: np.dtype) -> np.ndarray:
    return as_pairs(_table(_turns(np.arange(length), length, False), real))


@functools.lru_cache(4)
def _twist(rows: int, columns: int, length: int, inverse: bool, real: np.dtype) -> np.ndarray:
    return _table(_turns(np.arange(rows)[:, None] * np.arange(columns), length, inverse), real)


@functools.lru_cache(4)
def _chirp(length: int, inverse: bool, real: np.dtype) -> tuple[np.ndarray, np.ndarray]:
    """Return the chirp, and its conjugate's scaled spectrum at a length that suits the kernel."""
    chirp = _turns(np.arange(length) ** 2 % (2 * length), 2 * length, inverse)
    size = min(odd << ((2 * length - 2) // odd).bit_length() for odd in (1, 3, 5, 9, 15))
    wave = np.concatenate([chirp, np.zeros(size - 2 * length + 1), chirp[:0:-1]]).conj()
    return _table(chirp, real), _table(np.fft.fft(wave) / size, real)


@functools.lru_cache(16)
def _detour(length: int, inverse: bool, real: np.dtype) -> tuple[np.ndarray, ...]:
    chirp, response = _chirp(length, inverse, real)
    return as_pairs(chirp), as_pairs(response), _roots(len(response), real)


_weights = functools.lru_cache(4)(paired_weights)

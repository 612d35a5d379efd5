"""Conversions between dtypes. Results keep the memory layout of dense inputs."""

from typing import Any

import numpy as np

from lucid._backend.dtypes import BY_NATIVE, HALVES, bfloat16
from lucid._backend.twins.dispatch import accelerated

_FLOAT16, _FLOAT32, _FLOAT64 = np.dtype(np.float16), np.dtype(np.float32), np.dtype(np.float64)

#: NumPy converts fewer elements than this in less time than choosing a kernel takes.
_WORTH_A_KERNEL = 1024


def cast(x: np.ndarray, dtype: Any) -> np.ndarray:
    """Return a fresh array of this dtype."""
    if x.size < _WORTH_A_KERNEL:
        if x.dtype.kind != "b" and 0 not in x.strides:
            return x.astype(dtype)
    else:
        if x.dtype == _FLOAT32:
            if BY_NATIVE[np.dtype(dtype)] in HALVES:
                return narrow_to_bits(x, dtype != _FLOAT16).view(dtype)
            if dtype == _FLOAT64:
                return to_float64(x)
        elif dtype == _FLOAT32:
            if BY_NATIVE[x.dtype] in HALVES:
                return widen_bits(x.view(np.uint16), x.dtype != _FLOAT16)
            return to_float32(x)
        elif dtype == _FLOAT16 and x.dtype.kind in "fi":  # float32 holds all integers that fit
            return narrow_to_bits(x if x.dtype.kind == "f" else to_float32(x), False).view(dtype)
    return _cast_by_numpy(x, dtype)


def _cast_by_numpy(x: np.ndarray, dtype: Any) -> np.ndarray:
    if x.dtype == np.bool_ and np.dtype(dtype).kind == "V":  # ml_dtypes reads a true as its byte
        x = x.astype(_FLOAT32)
    return x.astype(dtype, "C" if 0 in x.strides else "K")


@accelerated
def to_float32(x: np.ndarray) -> np.ndarray:
    return _cast_by_numpy(x, _FLOAT32)


@accelerated
def to_float64(x: np.ndarray) -> np.ndarray:
    return _cast_by_numpy(x, _FLOAT64)


@accelerated
def widen_bits(bits: np.ndarray, bfloat: bool) -> np.ndarray:
    """Return as float32 the bfloat16 or float16 numbers that have these uint16 bits."""
    return _cast_by_numpy(bits.view(bfloat16.numpy if bfloat else _FLOAT16), _FLOAT32)


@accelerated
def narrow_to_bits(x: np.ndarray, bfloat: bool) -> np.ndarray:
    """Return the uint16 bits of the nearest bfloat16 or float16 numbers."""
    return _cast_by_numpy(x, bfloat16.numpy if bfloat else _FLOAT16).view(np.uint16)


def widen_each(bfloat: bool, *arrays: np.ndarray | None) -> list[Any]:
    return [bits if bits is None else widen_bits(bits, bfloat) for bits in arrays]

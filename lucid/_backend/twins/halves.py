"""Kernels that take and give the uint16 bits of 16-bit floats, and work in float32.

`bfloat` tells bfloat16 from float16. Each rounds once, at its end.
"""

import numpy as np

from lucid._backend.twins.cast import narrow_to_bits, widen_bits, widen_each
from lucid._backend.twins.dispatch import accelerated
from lucid._backend.twins.matmul import linear

_SIGNS = {"+": np.add, "-": np.subtract, "*": np.multiply, "/": np.divide}


@accelerated
def linear_halves(
    x: np.ndarray, weight: np.ndarray, bias: np.ndarray | None, bfloat: bool
) -> np.ndarray:
    """Return `x @ weight.T + bias`, for shapes (..., in), (out, in) and (out,)."""
    return narrow_to_bits(linear(*widen_each(bfloat, x, weight, bias)), bfloat)


@accelerated
def combine_halves(sign: str, a: np.ndarray, b: np.ndarray | float, bfloat: bool) -> np.ndarray:
    """Add, subtract, multiply or divide. `b` may instead be a number, or float32."""
    is_bits = isinstance(b, np.ndarray) and b.dtype == np.uint16
    other = widen_bits(np.asarray(b), bfloat) if is_bits else np.asarray(b, np.float32)
    return narrow_to_bits(np.asarray(_SIGNS[sign](widen_bits(a, bfloat), other)), bfloat)

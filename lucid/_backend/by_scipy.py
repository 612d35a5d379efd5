"""The special functions that SciPy computes, in float64."""

import sys
from collections.abc import Callable
from typing import Any

import numpy as np

from lucid._backend.twins.dispatch import on_threads
from lucid._extras import require

#: More elements than this are converted in blocks that stay in the cache.
_FEW, _BLOCK = 1 << 10, 1 << 15


def call(name: str, *args: np.ndarray) -> Any:
    """Call a ufunc of `scipy.special`."""
    ufunc = getattr(sys.modules.get("scipy.special") or require("scipy.special", "special"), name)
    return on_threads(ufunc, *args)


def in_double(function: Callable[..., Any], *args: np.ndarray) -> np.ndarray:
    """Apply a function of float64 arrays, and return the result in the dtype of the last input."""
    first, last = args[0], args[-1]
    if first.shape == last.shape and last.size <= _FEW:
        return np.asarray(function(*[x.astype(np.float64) for x in args]), last.dtype)
    out = np.empty(np.broadcast_shapes(first.shape, last.shape), last.dtype)
    flags: Any = ["external_loop", "buffered", "zerosize_ok"]
    uses: Any = [["writeonly"], *[["readonly"]] * len(args)]
    with np.nditer(
        [out, *args], flags, uses, [np.float64] * len(uses), "K", "unsafe", buffersize=_BLOCK
    ) as blocks:
        for target, *given in blocks:
            # In NumPy 2.2, the flag "contig" gives garbage for an operand that is broadcast.
            target[...] = function(*map(np.ascontiguousarray, given))
    return out


def upper_gamma(a: np.ndarray, x: np.ndarray) -> np.ndarray:
    """Do `gammaincc`, which for small arguments takes 30 times as long as its complement."""
    shape, a, x = x.shape, a.ravel(), x.ravel()
    share = 1 - call("gammainc", a, x)
    cancelled = share < 1 / 16
    share[cancelled] = call("gammaincc", a[cancelled], x[cancelled])
    return share.reshape(shape)

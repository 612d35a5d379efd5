"""Windows of `M` samples, as SciPy defines them.

They are symmetric, or with `sym=False` periodic. Each takes `dtype`, `device` and
`requires_grad`.
"""

from collections.abc import Iterable
from typing import Any

import numpy as np

from lucid._backend import dtypes
from lucid._functions.fft import BLACKMAN, Curve, bessel, cosines, triangle, window
from lucid._tensor import Tensor

__all__ = [
    "bartlett", "blackman", "cosine", "exponential", "gaussian", "general_cosine",
    "general_hamming", "hamming", "hann", "kaiser", "nuttall",
]  # fmt: skip

_DTYPES = (None, dtypes.float32, dtypes.float64)


def _require(name: str, holds: bool, problem: str) -> None:
    if not holds:
        raise ValueError(f"signal.windows.{name}: {problem}")


def _window(name: str, curve: Curve, count: int, sym: bool, options: dict[str, Any]) -> Tensor:
    dtype = options.get("dtype")
    _require(name, count >= 0, f"M cannot be negative, got {count}")
    _require(name, dtype in _DTYPES, f"dtype must be float32 or float64, got {dtype}")
    return window(f"signal.windows.{name}", curve, count, not sym, **options)


def _radius(count: int, sym: bool) -> float:
    """Return the number of samples from the middle of a window to its start."""
    return (count - bool(sym)) / 2


def bartlett(M: int, *, sym: bool = True, **options: Any) -> Tensor:
    """Return a triangle that is 0 at its ends."""
    return _window("bartlett", triangle, M, sym, options)


def blackman(M: int, *, sym: bool = True, **options: Any) -> Tensor:
    """Return Blackman's sum of three cosines."""
    return _window("blackman", cosines(BLACKMAN), M, sym, options)


def cosine(M: int, *, sym: bool = True, **options: Any) -> Tensor:
    """Return half a period of a cosine, which would be 0 half a sample beyond its ends."""
    radius = _radius(M, sym)
    return _window(
        "cosine", lambda at: np.cos(np.pi * at * radius / (2 * radius + 1)), M, sym, options
    )


def exponential(
    M: int, *, center: float | None = None, tau: float = 1.0, sym: bool = True, **options: Any
) -> Tensor:
    """Return `exp(-abs(n - center) / tau)`. Only a periodic window can be given a `center`."""
    _require("exponential", tau > 0, f"tau must be positive, got {tau}")
    _require("exponential", center is None or not sym, "center needs sym=False")
    radius = _radius(M, sym)
    shift = 0 if center is None else center - radius
    return _window(
        "exponential", lambda at: np.exp(-abs(at * radius - shift) / tau), M, sym, options
    )


def gaussian(M: int, *, std: float = 1.0, sym: bool = True, **options: Any) -> Tensor:
    """Return a bell curve whose standard deviation is `std` samples."""
    _require("gaussian", std > 0, f"std must be positive, got {std}")
    reach = _radius(M, sym) / std
    return _window("gaussian", lambda at: np.exp(-((at * reach) ** 2) / 2), M, sym, options)


def general_cosine(M: int, *, a: Iterable[float], sym: bool = True, **options: Any) -> Tensor:
    """Return a sum of cosines that peak in the middle: `a[k]` times one of `k` periods."""
    weights = list(a)
    _require("general_cosine", bool(weights), "a needs at least one coefficient")
    return _window("general_cosine", cosines(weights), M, sym, options)


def general_hamming(M: int, *, alpha: float = 0.54, sym: bool = True, **options: Any) -> Tensor:
    """Return one period of `alpha - (1 - alpha) * cos`."""
    return _window("general_hamming", cosines((alpha, 1 - alpha)), M, sym, options)


def hamming(M: int, *, sym: bool = True, **options: Any) -> Tensor:
    """Return `general_hamming` for `alpha=0.54`."""
    return _window("hamming", cosines((0.54, 0.46)), M, sym, options)


def hann(M: int, *, sym: bool = True, **options: Any) -> Tensor:
    """Return `general_hamming` for `alpha=0.5`.

    >>> lucid.signal.windows.hann(5).tolist()
    [0.0, 0.5, 1.0, 0.5, 0.0]
    """
    return _window("hann", cosines((0.5, 0.5)), M, sym, options)


def kaiser(M: int, *, beta: float = 12.0, sym: bool = True, **options: Any) -> Tensor:
    """Return the Kaiser window, which narrows as `beta` grows."""
    _require("kaiser", beta >= 0, f"beta cannot be negative, got {beta}")
    return _window("kaiser", bessel(beta), M, sym, options)


def nuttall(M: int, *, sym: bool = True, **options: Any) -> Tensor:
    """Return Nuttall's sum of four cosines."""
    weights = (0.3635819, 0.4891775, 0.1365995, 0.0106411)
    return _window("nuttall", cosines(weights), M, sym, options)

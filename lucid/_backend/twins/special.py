"""Special functions of real elements. The twins compute in float64."""

from collections.abc import Callable

import numpy as np

from lucid._backend import special
from lucid._backend.twins.dispatch import accelerated


def _in_double(function: Callable[..., np.ndarray], *args: np.ndarray) -> np.ndarray:
    result = function(*[arg.astype(np.float64)[None] for arg in args])
    return result[0, ...].astype(args[0].dtype)


@accelerated
def special_function(name: str, x: np.ndarray) -> np.ndarray:
    """Apply "erfc", "erfcx", "erfinv", "lgamma", "log_ndtr" or "ndtri"."""
    return _in_double(getattr(special, name), x)


@accelerated
def polygamma(order: int, x: np.ndarray) -> np.ndarray:
    return _in_double(lambda wide: special.polygamma(order, wide), x)


@accelerated
def hurwitz_zeta(s: np.ndarray, q: np.ndarray) -> np.ndarray:
    return _in_double(special.zeta, s, q)


@accelerated
def bessel_i(order: int, scaled: bool, x: np.ndarray) -> np.ndarray:
    """Return the modified Bessel function of the first kind, if `scaled` over `exp(abs(x))`."""

    def values(wide: np.ndarray) -> np.ndarray:
        small = special.scaled_bessel_i(order, wide)
        if scaled:
            return small
        half = np.exp(np.abs(wide) / 2)
        return np.where(np.isinf(half), np.copysign(np.inf, small), small * half * half)

    return _in_double(values, x)

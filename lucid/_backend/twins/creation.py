"""Evenly spaced numbers."""

from typing import Any

import numpy as np

from lucid._backend.dtypes import BY_NAME
from lucid._backend.twins.dispatch import accelerated


@accelerated
def evenly_spaced(
    dtype: str, count: int, start: Any, step: Any, last: Any, base: Any
) -> np.ndarray:
    """Return `start + step * i`, computed in 64 bits, with any `last` in the last place.

    With a `base`, those are its exponents.
    """
    values = np.arange(count) * step + start
    if last is not None:
        values[-1:] = last
    values = values if base is None else np.power(base, values)
    return values.astype(BY_NAME[dtype].numpy, copy=False)

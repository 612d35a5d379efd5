"""Optimizer steps and gradient clipping over lists of NumPy arrays, in place."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from lucid._backend import numpy_xp
from lucid._backend.twins.dispatch import accelerated
from lucid._backend.twins.update_rules import WHOLE_ARRAY_RULES, Decay

# A rule's temporaries stay in the cache when it sees this many elements at a time.
_BLOCK = 1 << 14


def _widened(array: np.ndarray) -> np.ndarray:
    return array.astype(np.float32) if array.itemsize == 2 else array


def _as_real(array: np.ndarray) -> np.ndarray:
    """View complex numbers as pairs of real ones."""
    return array[..., None].view(array.real.dtype) if array.dtype.kind == "c" else array


def _blocks(arrays: list[np.ndarray]) -> Iterator[list[np.ndarray]]:
    size = arrays[0].size
    if size <= _BLOCK:
        yield arrays
        return
    rows = max(1, _BLOCK * len(arrays[0]) // size)
    for start in range(0, len(arrays[0]), rows):
        yield [array[start : start + rows] for array in arrays]


@accelerated
def optimizer_step(
    name: str, rule: Any, decay: Decay, rows: Sequence[Sequence[np.ndarray]]
) -> None:
    """Update each row, `(parameter, gradient, *state)`, by the rule whose class is `name`."""
    with np.errstate(all="ignore"):
        for row in rows:
            arrays = [_as_real(array) for array in row]
            for p, g, *state in (
                [arrays] if isinstance(rule, WHOLE_ARRAY_RULES) else _blocks(arrays)
            ):
                results = rule.apply(numpy_xp, *decay.apply(_widened(p), _widened(g)), *state)
                for target, result in zip((p, *state), results, strict=True):
                    target[...] = result


@accelerated
def sum_of_squares(arrays: Sequence[np.ndarray]) -> float:
    """Add up the squared magnitudes of all elements, in float64."""
    total = 0.0
    with np.errstate(all="ignore"):
        for array in arrays:
            for (block,) in _blocks([_as_real(array)]):
                total += float(np.square(block.astype(np.float64)).sum())
    return total


@accelerated
def scale_in_place(arrays: Sequence[np.ndarray], factor: float) -> None:
    """Multiply every array by `factor`."""
    with np.errstate(all="ignore"):
        for array in arrays:
            array[...] = _widened(array) * factor

"""The passes of batch and instance normalisation over (N, C, *).

Statistics and coefficients have shape (1, C), or (N, C) when each sample has its own. The small
arithmetic between the passes belongs to the caller.
"""

import math

import numpy as np

from lucid._backend.twins.dispatch import accelerated

__all__ = ["channel_affine", "channel_moments", "channel_sums"]


@accelerated
def channel_moments(x: np.ndarray, per_sample: bool) -> tuple[np.ndarray, np.ndarray]:
    """Return the mean and the biased variance of each channel."""
    count = math.prod(x.shape[2:]) * (1 if per_sample else len(x))
    mean = (_total(x, per_sample) / count).astype(x.dtype)
    variance = _total(np.square(x - _spread(mean, x)), per_sample) / count
    return mean, variance.astype(x.dtype)


@accelerated
def channel_sums(
    grad: np.ndarray, x: np.ndarray, mean: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Sum `grad` and `grad * (x - mean)` down to the shape of `mean`."""
    per_sample = len(mean) != 1
    plain, centred = _total(grad, per_sample), _total(grad * (x - _spread(mean, x)), per_sample)
    return plain.astype(x.dtype), centred.astype(x.dtype)


@accelerated
def channel_affine(
    x: np.ndarray,
    mean: np.ndarray,
    scale: np.ndarray,
    shift: np.ndarray,
    other: np.ndarray | None,
    other_scale: np.ndarray | None,
) -> np.ndarray:
    """Return `(x - mean) * scale + shift + other * other_scale`, laid out like `x`."""
    out = x - _spread(mean, x)
    out *= _spread(scale, x)
    out += _spread(shift, x)
    if other is not None and other_scale is not None:
        out += other * _spread(other_scale, x)
    return out


def _spread(coefficients: np.ndarray, x: np.ndarray) -> np.ndarray:
    return coefficients.reshape(*coefficients.shape, *[1] * (x.ndim - 2))


def _total(x: np.ndarray, per_sample: bool) -> np.ndarray:
    totals = x.sum(tuple(range(2, x.ndim)), np.float64)
    return totals if per_sample else totals.sum(0, keepdims=True)

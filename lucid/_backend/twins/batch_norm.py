"""Batch and instance normalisation over (N, C, *), and the passes that make them up.

Statistics and coefficients have shape (1, C), or (N, C) when each sample has its own.
"""

import math
from typing import Any

import numpy as np

from lucid._backend.twins.cast import cast
from lucid._backend.twins.dispatch import accelerated

Optional = np.ndarray | None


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


@accelerated
def batch_norm(
    x: np.ndarray,
    mean: np.ndarray,
    variance: np.ndarray,
    weight: Optional,
    bias: Optional,
    eps: float,
    own_statistics: bool,
) -> np.ndarray:
    """Return `(x - mean) / sqrt(variance + eps) * weight + bias`, computed in at least float32."""
    dtype, mean, _, scale = _coefficients(x, mean, variance, weight, eps, own_statistics)
    shift = np.zeros(scale.shape, dtype)
    if bias is not None:
        shift[:] = bias
    return _as(channel_affine(_as(x, dtype), mean, scale, shift, None, None), x.dtype)


@accelerated
def batch_norm_backward(
    grad: np.ndarray,
    x: np.ndarray,
    mean: np.ndarray,
    variance: np.ndarray,
    weight: Optional,
    eps: float,
    own_statistics: bool,
    needs_x: bool,
    needs_sums: bool,
) -> tuple[Optional, Optional, Optional]:
    """Return the gradients of `x`, the weight and the bias. Those that are not needed may be None.

    With `own_statistics`, the statistics are those of `x`, and the gradient flows through them.
    """
    dtype, mean, inverse_std, scale = _coefficients(x, mean, variance, weight, eps, own_statistics)
    grad, x = _as(grad, dtype), _as(x, dtype)
    grad_x = grad_weight = grad_bias = None
    if own_statistics or needs_sums:
        plain, centred = channel_sums(grad, x, mean)
        normalised = centred * inverse_std
        grad_weight, grad_bias = normalised.sum(0), plain.sum(0)
    if needs_x and own_statistics:
        share = scale * (-mean.size / x.size)
        slope = share * normalised * inverse_std
        grad_x = channel_affine(x, mean, slope, share * plain, grad, scale)
    elif needs_x:
        zeros = np.zeros_like(scale)
        grad_x = channel_affine(grad, zeros, scale, zeros, None, None)
    return grad_x, grad_weight, grad_bias


def batch_norm_curvature(
    outer: np.ndarray,
    grad: np.ndarray,
    x: np.ndarray,
    mean: np.ndarray,
    variance: np.ndarray,
    weight: Optional,
    eps: float,
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Carry `outer`, the gradient of the gradient of `x`, back to `grad`, `x` and the weight."""
    dtype, mean, r, scale = _coefficients(x, mean, variance, weight, eps, True)
    h, g, x = _as(outer, dtype), _as(grad, dtype), _as(x, dtype)
    count, zeros = x.size / mean.size, np.zeros_like(mean)
    (h_mean, h_tilt), (g_mean, g_tilt) = (
        (plain / count, centred * r / count)
        for plain, centred in (channel_sums(h, x, mean), channel_sums(g, x, mean))
    )
    joint = channel_sums(h, g, g_mean)[1] / count - h_tilt * g_tilt
    by_grad = channel_affine(x, mean, -scale * r * h_tilt, -scale * h_mean, h, scale)
    bend = -scale * r
    slope, shift = bend * r * (joint - 2 * h_tilt * g_tilt), -bend * g_tilt * h_mean
    part = channel_affine(x, mean, slope, shift, h, bend * g_tilt)
    by_x = channel_affine(g, g_mean, bend * h_tilt, zeros, part, zeros + 1)
    return by_grad, by_x, (r * joint).sum(0) * count


@accelerated
def follow_statistic(running: Any, rows: Any, fraction: Any, correction: float) -> Any:
    """Move `running` by `fraction` toward the mean of `rows`, times `correction`.

    It uses only what every kind of array has.
    """
    total = rows[0] if len(rows) == 1 else rows.sum(0)
    return running * (1 - fraction) + total * (fraction * correction / len(rows))


def working_dtype(x: np.ndarray) -> np.dtype:
    return x.dtype if x.itemsize >= 4 else np.dtype(np.float32)


def _coefficients(
    x: np.ndarray, mean: np.ndarray, variance: np.ndarray, weight: Optional, eps: float, own: bool
) -> tuple[np.dtype, np.ndarray, np.ndarray, np.ndarray]:
    """Return the dtype to work in, the mean, the inverse deviation, and that times the weight."""
    dtype = working_dtype(x)
    if own and not variance.max() < 1e24:  # backward divides by it twice
        dtype = np.dtype(np.float64)
        mean, variance = channel_moments(x.astype(dtype), len(mean) != 1)
    inverse_std = 1 / np.sqrt(_as(variance, dtype) + eps)
    scale = inverse_std if weight is None else inverse_std * _as(weight, dtype)
    return dtype, _as(mean, dtype), inverse_std, scale


def _as(x: np.ndarray, dtype: np.dtype) -> np.ndarray:
    return x if x.dtype == dtype else cast(x, dtype)


def _spread(coefficients: np.ndarray, x: np.ndarray) -> np.ndarray:
    return coefficients.reshape(*coefficients.shape, *[1] * (x.ndim - 2))


def _total(x: np.ndarray, per_sample: bool) -> np.ndarray:
    totals = x.sum(tuple(range(2, x.ndim)), np.float64)
    return totals if per_sample else totals.sum(0, keepdims=True)

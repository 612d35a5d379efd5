"""Layer, RMS and group normalization.

Each forward kernel also returns statistics, with a mean and a reciprocal standard deviation in
the last axis, which its backward kernel takes.
"""

import numpy as np

from lucid._backend.twins.cast import narrow_to_bits, widen_each
from lucid._backend.twins.dispatch import accelerated

__all__ = [
    "group_norm",
    "group_norm_backward",
    "layer_norm",
    "layer_norm_backward",
    "layer_norm_halves",
]

Gradients = tuple[np.ndarray, np.ndarray, np.ndarray]


def _mean(x: np.ndarray) -> np.ndarray:
    return x.mean(-1, np.float64, keepdims=True).astype(x.dtype)


def _total(x: np.ndarray, axes: tuple[int, ...]) -> np.ndarray:
    return x.sum(axes, np.float64).astype(x.dtype)


def _standardize(x: np.ndarray, eps: float, center: bool) -> tuple[np.ndarray, np.ndarray]:
    mean = _mean(x) if center else np.zeros_like(x[..., :1])
    if center and x.dtype == np.float64:  # which has no wider type to be exact in
        mean = mean + _mean(x - mean)
    centered = x - mean
    variance = np.square(centered, dtype=np.float64).mean(-1, keepdims=True)
    scale = (1 / np.sqrt(variance + eps)).astype(x.dtype)
    return centered * scale, np.concatenate([mean, scale], -1)


def _standardize_backward(
    grad: np.ndarray, unit: np.ndarray, statistics: np.ndarray, center: bool
) -> np.ndarray:
    slope = grad - unit * _mean(grad * unit)
    return (slope - _mean(grad) if center else slope) * statistics[..., 1:]


@accelerated
def layer_norm(
    x: np.ndarray, weight: np.ndarray | None, bias: np.ndarray | None, eps: float, center: bool
) -> tuple[np.ndarray, np.ndarray]:
    """Normalize each row of `x`, (N, D), then apply `weight` and `bias`, (D,).

    Without `center` the mean is taken to be 0, which is RMS normalization.
    """
    out, statistics = _standardize(x, eps, center)
    if weight is not None:
        out *= weight
    if bias is not None:
        out += bias
    return out, statistics


@accelerated
def layer_norm_backward(
    grad: np.ndarray, x: np.ndarray, weight: np.ndarray | None, statistics: np.ndarray, center: bool
) -> Gradients:
    """Return the gradients of the input, weight and bias of `layer_norm`."""
    unit = (x - statistics[:, :1]) * statistics[:, 1:]
    weighted = grad if weight is None else grad * weight
    slope = _standardize_backward(weighted, unit, statistics, center)
    return slope, _total(grad * unit, (0,)), _total(grad, (0,))


@accelerated
def group_norm(
    x: np.ndarray, weight: np.ndarray | None, bias: np.ndarray | None, groups: int, eps: float
) -> tuple[np.ndarray, np.ndarray]:
    """Normalize each group of channels of `x`, (N, C, S), then apply `weight` and `bias`, (C,)."""
    unit, statistics = _standardize(x.reshape(len(x), groups, -1), eps, True)
    out = unit.reshape(x.shape)
    if weight is not None:
        out *= weight[:, None]
    if bias is not None:
        out += bias[:, None]
    return out, statistics


@accelerated
def group_norm_backward(
    grad: np.ndarray, x: np.ndarray, weight: np.ndarray | None, statistics: np.ndarray
) -> Gradients:
    """Return the gradients of the input, weight and bias of `group_norm`."""
    grouped = (*statistics.shape[:2], -1)
    unit = (x.reshape(grouped) - statistics[..., :1]) * statistics[..., 1:]
    weighted = grad if weight is None else grad * weight[:, None]
    slope = _standardize_backward(weighted.reshape(grouped), unit, statistics, True)
    weight_grad = _total(grad * unit.reshape(x.shape), (0, 2))
    return slope.reshape(x.shape), weight_grad, _total(grad, (0, 2))


@accelerated
def layer_norm_halves(
    x: np.ndarray,
    width: int,
    weight: np.ndarray | None,
    bias: np.ndarray | None,
    eps: float,
    center: bool,
    bfloat: bool,
) -> tuple[np.ndarray, np.ndarray]:
    """As `layer_norm`, on the runs of `width` elements in an array of any shape."""
    rows, w, b = widen_each(bfloat, x.reshape(-1, width), weight, bias)
    out, statistics = layer_norm(rows, w, b, eps, center)
    return narrow_to_bits(out, bfloat).reshape(x.shape), statistics

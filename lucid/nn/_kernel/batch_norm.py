"""Batch and instance normalisation of (N, C, *).

Statistics have shape (1, C), or (N, C) when each sample has its own. They are computed, like
everything here, in at least float32. The GPU path works channels-last, as convolution does.
"""

import math
from typing import Any

import numpy as np

from lucid._backend.gpu import channels_first, channels_last, mx
from lucid._backend.kinds import mlx_xp
from lucid._backend.ranges import centered, inverse_deviation
from lucid._backend.twins.batch_norm import channel_affine, channel_moments, channel_sums
from lucid._backend.types import Array, Namespace
from lucid._graph import Operation
from lucid._ops.writes import Write

__all__ = ["BatchNorm", "ChannelMoments", "FollowStatistic"]

Gradients = tuple[Array | None, ...]


class ChannelMoments(Operation):
    """The mean and biased variance of each channel of an untracked input."""

    saves = ()

    def __init__(self, per_sample: bool) -> None:
        self.per_sample = per_sample

    def cpu(self, x: Array) -> tuple[Array, Array]:
        return channel_moments(x.astype(_working_dtype(x), copy=False), self.per_sample)

    def gpu(self, x: Array) -> tuple[Array, Array]:
        pixels = _to_pixels(x)
        axes = (1,) if self.per_sample else (0, 1)
        mean = mlx_xp().mean(pixels, axes, True)
        return mean[:, 0], mlx_xp().mean(mx.square(pixels - mean), axes, True)[:, 0]

    def __flops__(self, x: Array) -> int:
        return 4 * math.prod(x.shape)


class BatchNorm(Operation):
    """`(x - mean) / sqrt(variance + eps) * weight + bias`.

    With `own_statistics`, `mean` and `variance` are `ChannelMoments` of `x`, and the gradient
    flows through them. Otherwise they are constants.
    """

    saves = (0, 1, 2, 3)
    _per_example = (0,)

    def __init__(self, eps: float, own_statistics: bool) -> None:
        self.eps = eps
        self.own_statistics = own_statistics

    def cpu(
        self, x: Array, mean: Array, variance: Array, weight: Array | None, bias: Array | None
    ) -> Array:
        dtype, mean, _, scale = self._coefficients(x, mean, variance, weight)
        shift = np.zeros(scale.shape, dtype)
        if bias is not None:
            shift[:] = bias
        out = channel_affine(x.astype(dtype, copy=False), mean, scale, shift, None, None)
        return out.astype(x.dtype, copy=False)

    def __grad_cpu__(
        self, grad: Array, x: Array, mean: Array, variance: Array, weight: Array | None
    ) -> Gradients:
        needs_x, _, _, needs_weight, needs_bias = self.needs_input_grad
        dtype, mean, inverse_std, scale = self._coefficients(x, mean, variance, weight)
        grad, x = grad.astype(dtype, copy=False), x.astype(dtype, copy=False)
        grad_x = grad_weight = grad_bias = None
        if self.own_statistics or needs_weight or needs_bias:
            plain, centred = channel_sums(grad, x, mean)
            normalised = centred * inverse_std
            grad_weight = sum_rows(normalised) if needs_weight else None
            grad_bias = sum_rows(plain) if needs_bias else None
        if needs_x and self.own_statistics:
            share = scale * (-mean.size / x.size)
            slope = share * normalised * inverse_std
            grad_x = channel_affine(x, mean, slope, share * plain, grad, scale)
        elif needs_x:
            zeros = np.zeros_like(scale)
            grad_x = channel_affine(grad, zeros, scale, zeros, None, None)
        return grad_x, None, None, grad_weight, grad_bias

    def _can_fold(self, *arrays: Array) -> bool:
        return not self.own_statistics

    def _coefficients(
        self, x: Array, mean: Array, variance: Array, weight: Array | None
    ) -> tuple[np.dtype, Array, Array, Array]:
        dtype = _working_dtype(x)
        if self.own_statistics and not variance.max() < 1e24:  # backward divides by it twice
            dtype = np.dtype(np.float64)
            mean, variance = channel_moments(x.astype(dtype), len(mean) != 1)
        inverse_std = 1 / np.sqrt(variance.astype(dtype, copy=False) + self.eps)
        scale = inverse_std if weight is None else inverse_std * weight.astype(dtype, copy=False)
        return dtype, mean.astype(dtype, copy=False), inverse_std, scale

    def gpu(
        self, x: Array, mean: Array, variance: Array, weight: Array | None, bias: Array | None
    ) -> Array:
        scale = mx.rsqrt(variance[:, None].astype(mx.float32) + self.eps)
        out = (_to_pixels(x) - mean[:, None]) * (scale if weight is None else scale * weight)
        return _from_pixels(out if bias is None else out + bias, x)

    def __grad_gpu__(
        self, grad: Array, x: Array, mean: Array, variance: Array, weight: Array | None
    ) -> Gradients:
        needs_x, _, _, needs_weight, needs_bias = self.needs_input_grad
        grad = _to_pixels(grad)
        inverse_std = mx.rsqrt(variance[:, None].astype(mx.float32) + self.eps)
        unit = (_to_pixels(x) - mean[:, None]) * inverse_std
        axes = (0, 1) if len(mean) == 1 else (1,)
        plain, normalised = (mlx_xp().sum(terms, axes, True) for terms in (grad, grad * unit))
        if self.own_statistics:
            grad = grad - (plain + unit * normalised) * (mean.size / x.size)
        scale = inverse_std if weight is None else inverse_std * weight
        return (
            _from_pixels(grad * scale, x) if needs_x else None,
            None,
            None,
            normalised.sum((0, 1)) if needs_weight else None,
            plain.sum((0, 1)) if needs_bias else None,
        )

    def __grad__(
        self,
        xp: Namespace,
        grad: Array,
        x: Array,
        mean: Array,
        variance: Array,
        weight: Array | None,
    ) -> Gradients:
        needs_x, _, _, needs_weight, needs_bias = self.needs_input_grad
        dtype = x.dtype if "64" in str(x.dtype) else xp.float32
        spatial = tuple(range(2, x.ndim))
        axes = (0, *spatial) if mean.shape[0] == 1 else spatial

        def average(values: Array) -> Array:
            return xp.mean(values, axis=axes, keepdims=True)

        def spread(values: Array) -> Array:
            return xp.reshape(xp.astype(values, dtype), (*values.shape, *[1] * len(spatial)))

        grad, x = xp.astype(grad, dtype), xp.astype(x, dtype)
        if self.own_statistics:
            centred = centered(xp, x, axes)
            inverse_std = inverse_deviation(xp, centred, axes, self.eps)
        else:
            centred, inverse_std = x - spread(mean), xp.rsqrt(spread(variance) + self.eps)
        unit = centred * inverse_std
        grad_weight = xp.sum(grad * unit, axis=(0, *spatial)) if needs_weight else None
        grad_bias = xp.sum(grad, axis=(0, *spatial)) if needs_bias else None
        if not needs_x:
            return None, None, None, grad_weight, grad_bias
        if self.own_statistics:
            grad = grad - average(grad) - unit * average(grad * unit)
        scale = inverse_std if weight is None else inverse_std * spread(weight)
        return grad * scale, None, None, grad_weight, grad_bias

    def __flops__(self, x: Array, *statistics_and_parameters: Array | None) -> int:
        return 3 * math.prod(x.shape)


class FollowStatistic(Write):
    """Moves a running statistic by `fraction` toward the mean of `rows`, times `correction`."""

    _passes_tangents = True

    def __init__(self, call: str, correction: float) -> None:
        self.call, self.correction = call, correction

    def forward(self, xp: Namespace, running: Array, rows: Array, fraction: Any) -> tuple[Array]:
        old = xp.astype(running, rows.dtype)
        new = old * (1 - fraction) + sum_rows(rows) * (fraction * self.correction / len(rows))
        return (xp.astype(new, running.dtype),)


def sum_rows(rows: Array) -> Array:
    """Sum statistics over the samples that have their own."""
    return rows[0] if len(rows) == 1 else rows.sum(0)


def _working_dtype(x: np.ndarray) -> np.dtype:
    return x.dtype if x.itemsize >= 4 else np.dtype(np.float32)


def _to_pixels(x: Array) -> Array:
    """Lay (N, C, *) out as (N, pixels, C) in float32."""
    shape = x.shape[0], math.prod(x.shape[2:]), x.shape[1]
    return channels_last(x).reshape(shape).astype(mx.float32)


def _from_pixels(pixels: Array, like: Array) -> Array:
    shape = like.shape[0], *like.shape[2:], like.shape[1]
    return channels_first(pixels.astype(like.dtype).reshape(shape))

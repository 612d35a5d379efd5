"""Batch and instance normalisation of (N, C, *).

Statistics have shape (1, C), or (N, C) when each sample has its own. They are computed, like
everything here, in at least float32. The GPU path works channels-last, as convolution does.
"""

import math
from typing import Any

import numpy as np

from lucid._backend import numpy_xp
from lucid._backend.gpu import channels_first, channels_last, mx
from lucid._backend.kinds import mlx_xp
from lucid._backend.ranges import centered, inverse_deviation
from lucid._backend.twins import batch_norm as kernels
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
        return kernels.channel_moments(
            numpy_xp.astype(x, kernels.working_dtype(x)), self.per_sample
        )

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
        return kernels.batch_norm(x, mean, variance, weight, bias, self.eps, self.own_statistics)

    def __grad_cpu__(
        self, grad: Array, x: Array, mean: Array, variance: Array, weight: Array | None
    ) -> Gradients:
        needs_x, _, _, needs_weight, needs_bias = self.needs_input_grad
        options = self.eps, self.own_statistics, needs_x, needs_weight or needs_bias
        grad_x, *sums = kernels.batch_norm_backward(grad, x, mean, variance, weight, *options)
        return (
            grad_x,
            None,
            None,
            sums[0] if needs_weight else None,
            sums[1] if needs_bias else None,
        )

    def _can_fold(self, *arrays: Array) -> bool:
        return not self.own_statistics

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
        only_x = needs_x and not (needs_weight or needs_bias)
        if only_x and self.own_statistics and _are_wide_numpy(grad, x, weight):
            slope = xp.apply(InputGradient(self.eps), grad, x, mean, variance, weight)
            return slope, None, None, None, None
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


class InputGradient(Operation):
    """The gradient of `BatchNorm`'s input under its own statistics, as a gradient penalty needs."""

    def __init__(self, eps: float) -> None:
        self.eps = eps

    def cpu(self, grad: Array, x: Array, mean: Array, variance: Array, weight: Array) -> Array:
        options = self.eps, True, True, False
        slope = kernels.batch_norm_backward(grad, x, mean, variance, weight, *options)[0]
        return numpy_xp.astype(slope, x.dtype)

    def __grad_cpu__(self, outer: Array, *inputs: Any) -> Gradients:
        grad, x, mean, variance, weight = inputs
        found = kernels.batch_norm_curvature(outer, grad, x, mean, variance, weight, self.eps)
        return found[0], found[1], None, None, found[2]

    def __grad__(self, xp: Namespace, outer: Array, *inputs: Any) -> Gradients:
        grad, x, mean, _, weight = inputs
        spatial = tuple(range(2, x.ndim))
        axes = (0, *spatial) if mean.shape[0] == 1 else spatial
        centred = centered(xp, x, axes)
        inverse_std = inverse_deviation(xp, centred, axes, self.eps)
        unit, scale = centred * inverse_std, inverse_std
        if weight is not None:
            scale = scale * xp.reshape(weight, (-1, *[1] * len(spatial)))

        def average(values: Array) -> Array:
            return xp.mean(values, axis=axes, keepdims=True)

        tilts = [average(values * unit) for values in (outer, grad)]
        outer_rest = outer - average(outer) - unit * tilts[0]
        grad_rest = grad - average(grad) - unit * tilts[1]
        joint = outer * grad_rest
        bend = unit * average(joint) + tilts[1] * outer_rest + tilts[0] * grad_rest
        by_weight = xp.sum(joint * inverse_std, axis=(0, *spatial))
        return scale * outer_rest, -scale * inverse_std * bend, None, None, by_weight


def _are_wide_numpy(*tensors: Any) -> bool:
    arrays = [getattr(tensor, "_data", None) for tensor in tensors if tensor is not None]
    return all(isinstance(array, np.ndarray) and array.itemsize >= 4 for array in arrays)


class FollowStatistic(Write):
    """Moves a running statistic by `fraction` toward the mean of `rows`, times `correction`."""

    _passes_tangents = True

    def __init__(self, call: str, correction: float) -> None:
        self.call, self.correction = call, correction

    def forward(self, xp: Namespace, running: Array, rows: Array, fraction: Any) -> tuple[Array]:
        old = xp.astype(running, rows.dtype)
        new = kernels.follow_statistic(old, rows, fraction, self.correction)
        return (xp.astype(new, running.dtype),)


def _to_pixels(x: Array) -> Array:
    """Lay (N, C, *) out as (N, pixels, C) in float32."""
    shape = x.shape[0], math.prod(x.shape[2:]), x.shape[1]
    return channels_last(x).reshape(shape).astype(mx.float32)


def _from_pixels(pixels: Array, like: Array) -> Array:
    shape = like.shape[0], *like.shape[2:], like.shape[1]
    return channels_first(pixels.astype(like.dtype).reshape(shape))

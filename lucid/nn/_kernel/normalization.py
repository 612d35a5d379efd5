"""Layer, RMS and group normalization as single operations on `(x, weight, bias)`.

`x` must not be empty. `weight` and `bias` are vectors or None.
"""

from lucid._backend.gpu import mx
from lucid._backend.ranges import centered, inverse_deviation
from lucid._backend.twins.normalization import (
    group_norm,
    group_norm_backward,
    layer_norm,
    layer_norm_backward,
    layer_norm_halves,
)
from lucid._backend.types import Array, Namespace, Shape
from lucid._graph import Dtypes, Operation
from lucid._ops.halves import BITS, Direct

__all__ = ["GroupNorm", "LayerNorm", "RmsNorm"]

Gradients = tuple[Array | None, ...]


class _Normalization(Operation):
    """Standardizes consecutive runs of `width` elements, then scales and shifts the channels."""

    saves = (0, 1)
    _dtypes = Dtypes.MATCH
    _per_example = (0,)
    center = True
    statistics: Array

    def __init__(self, width: int, eps: float) -> None:
        self.width = width
        self.eps = eps

    def _by_channel(self, shape: Shape) -> Shape:
        """The input's shape as (before, channels, after)."""
        raise NotImplementedError

    def _wanted(self, *gradients: Array) -> Gradients:
        pairs = zip(gradients, self.needs_input_grad, strict=True)
        return tuple([gradient if needed else None for gradient, needed in pairs])

    def __grad__(self, xp: Namespace, grad: Array, x: Array, weight: Array) -> Gradients:
        def mean(rows: Array) -> Array:
            return xp.mean(rows, axis=1, keepdims=True)

        if x.itemsize < 4:
            x, grad = xp.astype(x, xp.float32), xp.astype(grad, xp.float32)
        rows = xp.reshape(x, (-1, self.width))
        grad, slope = xp.reshape(grad, self._by_channel(x.shape)), None
        if self.needs_input_grad[0]:
            spread = centered(xp, rows, 1) if self.center else rows
            scale = inverse_deviation(xp, spread, 1, self.eps)
            unit = spread * scale
            weighted = grad if weight is None else grad * xp.expand_dims(weight, 1)
            weighted = xp.reshape(weighted, rows.shape)
            slope = weighted - unit * mean(weighted * unit)
            slope = xp.reshape((slope - mean(weighted) if self.center else slope) * scale, x.shape)
        else:
            plain = LayerNorm if self.center else RmsNorm
            unit = xp.apply(plain(self.width, self.eps), rows, None, None)
        return self._wanted(
            slope,
            xp.sum(grad * xp.reshape(unit, grad.shape), axis=(0, 2)),
            xp.sum(grad, axis=(0, 2)),
        )

    def __grad_gpu__(self, grad: Array, x: Array, weight: Array) -> Gradients:
        # MLX's own derivative of the forward reaches its fused backward kernels.
        channels = self._by_channel(x.shape)[1]
        if weight is None:
            weight = mx.ones(channels, x.dtype)
        inputs = [x, weight, mx.zeros_like(weight)] if self.center else [x, weight]
        _, gradients = mx.vjp(self.gpu, inputs, [grad])
        return self._wanted(*gradients, *[None] * (3 - len(gradients)))

    def __flops__(self, x: Array, weight: Array, bias: Array) -> int:
        return int(7 * x.size)


class LayerNorm(_Normalization):
    """Normalizes over the trailing axes, which hold `width` elements."""

    _takes_stacks = True

    def _by_channel(self, shape: Shape) -> Shape:
        return (-1, self.width, 1)

    def cpu(self, x: Array, weight: Array, bias: Array) -> Array:
        out, statistics = layer_norm(x.reshape(-1, self.width), weight, bias, self.eps, self.center)
        self.save(statistics=statistics)
        return out.reshape(x.shape)

    def gpu(self, x: Array, weight: Array, bias: Array) -> Array:
        rows = x.reshape(-1, self.width)
        return mx.fast.layer_norm(rows, weight, bias, self.eps).reshape(x.shape)

    def __grad_cpu__(self, grad: Array, x: Array, weight: Array) -> Gradients:
        rows = (-1, self.width)
        slope, weight_grad, bias_grad = layer_norm_backward(
            grad.reshape(rows), x.reshape(rows), weight, self.statistics, self.center
        )
        return self._wanted(slope.reshape(x.shape), weight_grad, bias_grad)


@Direct.form_of(LayerNorm)
class _LayerNormInHalves(Direct):
    def cpu(self, x: Array, weight: Array, bias: Array) -> Array:
        if x.dtype is not self.half:
            return super().cpu(x, weight, bias)
        weight = weight if weight is None else weight.view(BITS)
        bias = bias if bias is None else bias.view(BITS)
        out, statistics = layer_norm_halves(
            x.view(BITS), self.width, weight, bias, self.eps, self.center, self.bfloat
        )
        self.save(statistics=statistics)
        return out.view(self.half)


class RmsNorm(LayerNorm):
    """`LayerNorm` that leaves the mean in. Its bias must be None."""

    center = False

    def gpu(self, x: Array, weight: Array, bias: Array = None) -> Array:
        return mx.fast.rms_norm(x.reshape(-1, self.width), weight, self.eps).reshape(x.shape)


class GroupNorm(_Normalization):
    """Normalizes (N, C, ...) over `groups` runs of channels, of `width` elements each."""

    def __init__(self, groups: int, width: int, eps: float) -> None:
        super().__init__(width, eps)
        self.groups = groups

    def _by_channel(self, shape: Shape) -> Shape:
        return (shape[0], shape[1], -1)

    def cpu(self, x: Array, weight: Array, bias: Array) -> Array:
        planes = x.reshape(self._by_channel(x.shape))
        out, statistics = group_norm(planes, weight, bias, self.groups, self.eps)
        self.save(statistics=statistics)
        return out.reshape(x.shape)

    def gpu(self, x: Array, weight: Array, bias: Array) -> Array:
        unit = mx.fast.layer_norm(x.reshape(-1, self.width), None, None, self.eps)
        out = unit.reshape(self._by_channel(x.shape))
        if weight is not None:
            out = out * weight[:, None]
        if bias is not None:
            out = out + bias[:, None]
        return out.reshape(x.shape)

    def __grad_cpu__(self, grad: Array, x: Array, weight: Array) -> Gradients:
        planes = self._by_channel(x.shape)
        slope, weight_grad, bias_grad = group_norm_backward(
            grad.reshape(planes), x.reshape(planes), weight, self.statistics
        )
        return self._wanted(slope.reshape(x.shape), weight_grad, bias_grad)

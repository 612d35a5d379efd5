"""Convolution, its transpose and its weight gradient.

The three are the partial derivatives of one trilinear form, so each one's gradients are the other
two, to any order. On the GPU they work channels-last and return a transposed view, which the next
layer transposes back at no cost.
"""

import math
from collections.abc import Callable

from lucid._backend import numpy_xp
from lucid._backend.gpu import channels_first, channels_last, mx, on_host
from lucid._backend.twins import convolution as kernels
from lucid._backend.twins.convolution import Geometry
from lucid._backend.types import Array, Namespace, Shape
from lucid._graph import Complex, Dtypes, Operation
from lucid._ops.arithmetic import product_rule
from lucid._ops.batching import Flags, stacked

__all__ = ["Convolution", "ConvolutionTranspose", "ConvolutionWeightGradient", "Geometry"]

Gradients = tuple[Array | None, ...]


class _Bilinear(Operation):
    """What the three share: a geometry, and the spatial size of the result."""

    saves = (0, 1)
    _dtypes = Dtypes.MATCH
    _complex = Complex.OWN

    def __init__(self, size: Shape, geometry: Geometry) -> None:
        self.size = size
        self.geometry = geometry

    def __jvp__(self, xp: Namespace, tangents: Gradients, out: Array, *inputs: Array) -> Array:
        return product_rule(xp, self, tangents, inputs)


class Convolution(_Bilinear):
    """Map (N, C, *) to (N, O, *size) with a weight of (O, C / groups, *kernel) and a bias."""

    _per_example = (0,)

    def cpu(self, x: Array, weight: Array, bias: Array | None) -> Array:
        return kernels.convolution(x, weight, bias, self.size, self.geometry)

    def gpu(self, x: Array, weight: Array, bias: Array | None) -> Array:
        if not _suits_mlx(x, weight):
            return on_host(self.cpu, x, weight, bias)
        out = _convolve(channels_last(x), channels_last(weight), self.size, self.geometry)
        return channels_first(out if bias is None else out + bias)

    def __grad__(self, xp: Namespace, grad: Array, x: Array, weight: Array) -> Gradients:
        needs_x, needs_weight, needs_bias = self.needs_input_grad
        to_input = ConvolutionTranspose(tuple(x.shape[2:]), self.geometry)
        to_weight = ConvolutionWeightGradient(tuple(weight.shape[2:]), self.geometry)
        return (
            xp.apply(to_input, grad, _conj(xp, weight), None) if needs_x else None,
            xp.apply(to_weight, _conj(xp, x), grad) if needs_weight else None,
            _sum_by_channel(xp, grad) if needs_bias else None,
        )

    def __grad_cpu__(self, grad: Array, x: Array, weight: Array) -> Gradients:
        needs_x, needs_weight, needs_bias = self.needs_input_grad
        grad_x = grad_weight = grad_bias = None
        if needs_weight:  # `ndarray.conj` gives a real array back as it is
            grad_weight, grad_bias = kernels.convolution_weight_gradient(
                x.conj(), grad, weight.shape[2:], self.geometry, needs_bias
            )
        elif needs_bias:
            grad_bias = grad.sum((0, *range(2, grad.ndim)))
        if needs_x:
            grad_x = kernels.convolution_transpose(
                grad, weight.conj(), None, x.shape[2:], self.geometry
            )
        return grad_x, grad_weight, grad_bias

    def __flops__(self, x: Array, weight: Array, bias: Array | None) -> int:
        pixels = x.shape[0] * math.prod(self.size)
        return pixels * (2 * math.prod(weight.shape) + (0 if bias is None else weight.shape[0]))


class ConvolutionTranspose(_Bilinear):
    """Map (N, O, *) to (N, C, *size) with a weight of (O, C / groups, *kernel) and a bias."""

    _per_example = (0,)

    def cpu(self, y: Array, weight: Array, bias: Array | None) -> Array:
        return kernels.convolution_transpose(y, weight, bias, self.size, self.geometry)

    def gpu(self, y: Array, weight: Array, bias: Array | None) -> Array:
        if not _suits_mlx(y, weight):
            return on_host(self.cpu, y, weight, bias)
        out = _adjoint(
            lambda x: _convolve(x, channels_last(weight), y.shape[2:], self.geometry),
            (y.shape[0], *self.size, weight.shape[1] * self.geometry.groups),
            channels_last(y),
        )
        return channels_first(out if bias is None else out + bias)

    def __grad__(self, xp: Namespace, grad: Array, y: Array, weight: Array) -> Gradients:
        needs_y, needs_weight, needs_bias = self.needs_input_grad
        to_input = Convolution(tuple(y.shape[2:]), self.geometry)
        to_weight = ConvolutionWeightGradient(tuple(weight.shape[2:]), self.geometry)
        return (
            xp.apply(to_input, grad, _conj(xp, weight), None) if needs_y else None,
            xp.apply(to_weight, grad, _conj(xp, y)) if needs_weight else None,
            _sum_by_channel(xp, grad) if needs_bias else None,
        )

    def __flops__(self, y: Array, weight: Array, bias: Array | None) -> int:
        additions = 0 if bias is None else bias.shape[0] * math.prod(self.size)
        return y.shape[0] * (2 * math.prod(y.shape[2:]) * math.prod(weight.shape) + additions)


class ConvolutionWeightGradient(_Bilinear):
    """Correlate (N, C, *) with (N, O, *) into (O, C / groups, *size)."""

    def cpu(self, x: Array, y: Array) -> Array:
        return kernels.convolution_weight_gradient(x, y, self.size, self.geometry, False)[0]

    def __batch__(self, xp: Namespace, batched: Flags, x: Array, y: Array) -> Array:
        """A kernel call for each example is quicker than one with the examples as groups."""
        if xp is not numpy_xp or not len((pair := stacked(xp, batched, (x, y)))[0]):
            return NotImplemented
        return xp.stack([*map(self.cpu, *pair)])

    def gpu(self, x: Array, y: Array) -> Array:
        if not _suits_mlx(x, y):
            return on_host(self.cpu, x, y)
        out = _adjoint(
            lambda weight: _convolve(channels_last(x), weight, y.shape[2:], self.geometry),
            (y.shape[1], *self.size, x.shape[1] // self.geometry.groups),
            channels_last(y),
        )
        return channels_first(out)

    def __grad__(self, xp: Namespace, grad: Array, x: Array, y: Array) -> Gradients:
        needs_x, needs_y = self.needs_input_grad
        to_x = ConvolutionTranspose(tuple(x.shape[2:]), self.geometry)
        to_y = Convolution(tuple(y.shape[2:]), self.geometry)
        return (
            xp.apply(to_x, _conj(xp, y), grad, None) if needs_x else None,
            xp.apply(to_y, _conj(xp, x), grad, None) if needs_y else None,
        )

    def __flops__(self, x: Array, y: Array) -> int:
        return 2 * math.prod(y.shape) * math.prod(self.size) * x.shape[1] // self.geometry.groups


def _conj(xp: Namespace, x: Array) -> Array:
    return xp.conj(x) if "complex" in str(x.dtype) else x


def _sum_by_channel(xp: Namespace, grad: Array) -> Array:
    return xp.sum(grad, axis=(0, *range(2, grad.ndim)))


def _suits_mlx(a: Array, b: Array) -> bool:
    """Tell whether MLX convolves these: it takes only real floats, and no empty arrays."""
    return bool(mx.issubdtype(a.dtype, mx.floating) and a.size and b.size)


def _convolve(x: Array, weight: Array, size: Shape, geometry: Geometry) -> Array:
    """Run MLX's convolution on channels-last arrays, to give exactly `size` outputs."""
    stride, before, dilation, groups = geometry

    axes = zip(geometry.reach(size, weight.shape[1:-1]), before, x.shape[1:-1], strict=True)
    after = [max(0, reach - padding - n) for reach, padding, n in axes]
    if groups > 1 and len(size) == 3:  # MLX has groups only in one and two dimensions
        padded = mx.pad(x, [(0, 0), (before[0], after[0]), (0, 0), (0, 0), (0, 0)])
        return _convolve_slices(padded, weight, size, geometry)
    if len(size) == 1 and before[0] <= 0 < after[0]:
        # Metal's depthwise kernel would take this for no padding, and read the next sample.
        x, after = mx.pad(x, [(0, 0), (0, after[0]), (0, 0)]), [0]
    out = mx.conv_general(x, weight, stride, (list(before), after), dilation, groups=groups)
    return out if out.shape[1:-1] == size else out[:, *(slice(n) for n in size)]


def _convolve_slices(x: Array, weight: Array, size: Shape, geometry: Geometry) -> Array:
    """Convolve a volume, padded in depth, in two dimensions, with its depth taps as channels."""
    stride, before, dilation, groups = geometry
    # Unlike a gather, slices have a gradient that is the same in every run.
    taps = [x[:, tap * dilation[0] :: stride[0]][:, : size[0]] for tap in range(weight.shape[1])]
    out = _convolve(
        mx.flatten(mx.flatten(mx.stack(taps, -1), 0, 1), -2),
        mx.flatten(mx.moveaxis(weight, 1, -1), -2),
        size[1:],
        Geometry(stride[1:], before[1:], dilation[1:], groups),
    )
    return out.reshape(x.shape[0], *size, weight.shape[0])


def _adjoint(linear: Callable[[Array], Array], shape: Shape, cotangent: Array) -> Array:
    """Apply the transpose of a linear map on arrays of `shape`. The map itself is never run."""
    return mx.vjp(linear, [mx.zeros(shape, cotangent.dtype)], [cotangent])[1][0]

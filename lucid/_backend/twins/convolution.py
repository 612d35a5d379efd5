"""Convolution and its two adjoints, in any number of spatial dimensions.

Along each axis, output `o` and tap `t` read the input at `o * stride + t * dilation - padding`,
and positions outside the input hold zero. Every function is told the size of its result, so only
the padding before the input has to be named. Results are channels-last in memory.
"""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from lucid._backend.twins.dispatch import accelerated
from lucid._backend.types import Shape

__all__ = ["Geometry", "convolution", "convolution_transpose", "convolution_weight_gradient"]

_PATCH_BUDGET = 1 << 22  # elements of unfolded input held at once, unless one sample needs more


class Geometry(NamedTuple):
    """How a kernel moves over its input; `padding` is what comes before each axis."""

    stride: Shape
    padding: Shape
    dilation: Shape
    groups: int

    def reach(self, size: Shape, kernel: Shape) -> Shape:
        """Return the extent of padded input that `size` outputs read."""
        axes = zip(size, kernel, self.stride, self.dilation, strict=True)
        return tuple((n - 1) * s + (k - 1) * d + 1 for n, k, s, d in axes)


@accelerated
def convolution(
    x: np.ndarray, weight: np.ndarray, bias: np.ndarray | None, size: Shape, geometry: Geometry
) -> np.ndarray:
    """Map (N, C, *) to (N, O, *size) with a weight of (O, C / groups, *kernel)."""
    channels, kernel = len(weight), weight.shape[2:]
    filters = _filters(weight, geometry.groups).mT
    out = np.empty((len(x), *size, channels), x.dtype)
    for part in _parts(len(x), x.shape[1], size, kernel):
        product = _patches(x[part], size, kernel, geometry) @ filters
        out[part] = product.swapaxes(0, 1).reshape(out[part].shape)
    if bias is not None:
        out += bias
    return np.moveaxis(out, -1, 1)


@accelerated
def convolution_transpose(
    y: np.ndarray, weight: np.ndarray, bias: np.ndarray | None, size: Shape, geometry: Geometry
) -> np.ndarray:
    """Map (N, O, *) back to (N, C, *size): the adjoint of `convolution` in its input."""
    groups, positions, kernel = geometry.groups, y.shape[2:], weight.shape[2:]
    width = weight.shape[1]
    filters = _filters(weight, groups)
    padded_size, inside = _frame(size, positions, kernel, geometry)
    padded = np.zeros((len(y), *padded_size, groups * width), y.dtype)
    for part in _parts(len(y), groups * width, positions, kernel):
        windows = _windows(padded[part], positions, kernel, geometry)
        product = (_rows(y[part], groups) @ filters).reshape(windows.shape)
        for tap in np.ndindex(*kernel):
            index = (..., *tap, slice(None))
            windows[index] += product[index]
    out = padded[inside]
    return np.moveaxis(out.copy() if bias is None else out + bias, -1, 1)


@accelerated
def convolution_weight_gradient(
    x: np.ndarray, grad: np.ndarray, kernel: Shape, geometry: Geometry, with_bias: bool
) -> tuple[np.ndarray, np.ndarray | None]:
    """Return the gradients of `convolution`'s weight and, if asked, of its bias."""
    groups, channels, size = geometry.groups, grad.shape[1], grad.shape[2:]
    width = x.shape[1] // groups
    total = np.zeros((groups, channels // groups, math.prod(kernel) * width), x.dtype)
    for part in _parts(len(x), x.shape[1], size, kernel):
        total += _rows(grad[part], groups).mT @ _patches(x[part], size, kernel, geometry)
    weight = np.moveaxis(total.reshape(channels, *kernel, width), -1, 1).copy()
    return weight, grad.sum((0, *range(2, grad.ndim))) if with_bias else None


def _parts(batch: int, channels: int, size: Shape, kernel: Shape) -> Iterator[slice]:
    step = max(1, _PATCH_BUDGET // max(1, channels * math.prod(size) * math.prod(kernel)))
    return (slice(start, start + step) for start in range(0, batch, step))


def _filters(weight: np.ndarray, groups: int) -> np.ndarray:
    """Lay a weight out as (groups, O / groups, taps * C / groups)."""
    shape = groups, len(weight) // groups, math.prod(weight.shape[1:])
    return np.moveaxis(weight, 1, -1).reshape(shape)


def _rows(y: np.ndarray, groups: int) -> np.ndarray:
    """Lay (N, O, *) out as (groups, pixels, O / groups)."""
    shape = len(y) * math.prod(y.shape[2:]), groups, y.shape[1] // groups
    return np.moveaxis(y, 1, -1).reshape(shape).swapaxes(0, 1)


def _frame(
    size: Shape, positions: Shape, kernel: Shape, geometry: Geometry
) -> tuple[Shape, tuple[slice, ...]]:
    """Return a padded size that holds an input and all its windows, and the input's place in it."""
    inside = [slice(p, p + n) for p, n in zip(geometry.padding, size, strict=True)]
    reach = geometry.reach(positions, kernel)
    padded_size = tuple(max(n, axis.stop) for n, axis in zip(reach, inside, strict=True))
    return padded_size, (slice(None), *inside)


def _windows(padded: np.ndarray, size: Shape, kernel: Shape, geometry: Geometry) -> np.ndarray:
    """View a channels-last batch as (groups, N, *size, *kernel, C / groups)."""
    width = padded.shape[-1] // geometry.groups
    sample, *spatial, channel = padded.strides
    steps = zip(spatial * 2, geometry.stride + geometry.dilation, size + kernel, strict=True)
    strides = [unit * step if count > 1 else 0 for unit, step, count in steps]
    return np.lib.stride_tricks.as_strided(
        padded,
        (geometry.groups, len(padded), *size, *kernel, width),
        (width * channel, sample, *strides, channel),
    )


def _patches(x: np.ndarray, size: Shape, kernel: Shape, geometry: Geometry) -> np.ndarray:
    """Unfold (N, C, *) into (groups, pixels, taps * C / groups)."""
    padded_size, inside = _frame(x.shape[2:], size, kernel, geometry)
    padded = np.zeros((len(x), *padded_size, x.shape[1]), x.dtype)
    padded[inside] = np.moveaxis(x, 1, -1)
    windows = _windows(padded, size, kernel, geometry)
    depth = math.prod(kernel) * windows.shape[-1]
    return windows.reshape(geometry.groups, len(x) * math.prod(size), depth)

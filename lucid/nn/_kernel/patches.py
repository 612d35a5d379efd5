"""Cutting images into patches, and adding patches up again. Each is the other's gradient."""

from __future__ import annotations

import functools
import itertools
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from lucid._backend.gpu import add_at, mx, to_device
from lucid._backend.types import Array, Namespace, Shape
from lucid._graph import Complex, Operation


@dataclass(frozen=True)
class Patches:
    """Where the patches lie in an image of `size`, which is padded already."""

    size: Shape
    kernel: Shape
    dilation: Shape
    stride: Shape

    @functools.cached_property
    def counts(self) -> Shape:
        """The number of patches along each axis."""
        axes = zip(self.size, self.kernel, self.dilation, self.stride, strict=True)
        return tuple((n - d * (k - 1) - 1) // s + 1 for n, k, d, s in axes)

    def slices(self) -> Iterator[tuple[slice, ...]]:
        """Yield, for each entry of a patch, its place in the image for all patches."""
        return itertools.product(*self._spans)

    @functools.cached_property
    def _spans(self) -> list[list[slice]]:
        axes = zip(self.kernel, self.dilation, self.stride, self.counts, strict=True)
        return [[slice(i * d, i * d + (n - 1) * s + 1, s) for i in range(k)] for k, d, s, n in axes]

    def pixels(self) -> np.ndarray:
        """Return the flat position of each entry (row) of each patch (column)."""
        axes = zip(self.kernel, self.dilation, self.stride, self.counts, strict=True)
        y, x = (np.arange(k)[:, None] * d + np.arange(n) * s for k, d, s, n in axes)
        flat = y[:, None, :, None] * self.size[1] + x[None, :, None, :]
        return flat.reshape(len(y) * len(x), -1)


class _PatchOperation(Operation):
    saves, _linear, _per_example = (), (0,), (0,)
    _complex = Complex.OWN

    def __init__(self, patches: Patches) -> None:
        self.patches = patches


class Unfold(_PatchOperation):
    """(planes, H, W) to (planes, entries of a patch, patches)."""

    def cpu(self, x: Array) -> Array:
        slices, (rows, columns) = list(self.patches.slices()), self.patches.counts
        out = np.empty((len(x), len(slices), rows, columns), x.dtype)
        for entry, place in enumerate(slices):
            out[:, entry] = x[:, *place]
        return out.reshape(len(x), len(slices), rows * columns)

    def gpu(self, x: Array) -> Array:
        return mx.take(mx.flatten(x, 1), to_device(self.patches.pixels()), 1)

    def __grad__(self, xp: Namespace, grad: Array) -> tuple[Array]:
        return (xp.apply(Fold(self.patches), grad),)


class Fold(_PatchOperation):
    """(planes, entries of a patch, patches) to (planes, H, W), adding where patches overlap."""

    def cpu(self, x: Array) -> Array:
        out = np.zeros((len(x), *self.patches.size), np.float32 if x.itemsize == 2 else x.dtype)
        for entry, place in enumerate(self.patches.slices()):
            out[:, *place] += x[:, entry].reshape(len(x), *self.patches.counts)
        return out.astype(x.dtype, copy=False)

    def gpu(self, x: Array) -> Array:
        height, width = self.patches.size
        out = mx.zeros((len(x), height * width), mx.float32 if x.itemsize == 2 else x.dtype)
        if x.size:
            out = add_at(out, (slice(None), to_device(self.patches.pixels())), x.astype(out.dtype))
        return out.reshape(len(x), height, width).astype(x.dtype)

    def __grad__(self, xp: Namespace, grad: Array) -> tuple[Array]:
        return (xp.apply(Unfold(self.patches), grad),)

    def __flops__(self, x: Array) -> int:
        return int(x.size)

"""Methods that build a new tensor out of parts of this one."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from lucid._backend import dtypes, numpy_xp
from lucid._backend.meta import blank
from lucid._ops.joining import Concat
from lucid._ops.views import Put, ReshapeCopy, Slice, View, replay
from lucid._tensor import subscripts
from lucid._tensor._methods.creation import as_values
from lucid._tensor._methods.views import along
from lucid._tensor.arguments import axes_of, axis_of, integer, integers, sizes
from lucid._tensor.base import Tensor, TensorBase
from lucid._tensor.construction import placed
from lucid._tensor.keywords import numpy_keywords
from lucid._tensor.recording import record


def with_part(name: str, x: Tensor, src: Tensor, steps: list[View]) -> Tensor:
    """Return a copy of `x` in which `src` replaces the view that `steps` make."""
    if (shape := replay(numpy_xp, blank(x.shape, bool), steps).shape) != src.shape:
        raise RuntimeError(f"{name}: expected values of shape {shape}, got {src.shape}")
    return record(Put(steps), x, as_values(x, src, name).to(x.device, x.dtype))


def _with_slice(name: str, x: Tensor, src: Tensor, dim: int, item: int | slice) -> Tensor:
    key = (*[slice(None)] * axis_of(dim, x.ndim, name, scalar_ok=False), item)
    return with_part(name, x, src, [Slice(subscripts.parse(x, key).basic)])


class JoiningMethods(TensorBase):
    __slots__ = ()

    def repeat(self: Tensor, *counts: Any, repeats: Any = None) -> Tensor:
        """Return a copy that is tiled a number of times along each axis."""
        counts = sizes(counts or (repeats,), "repeat")
        if len(counts) < self.ndim:
            raise RuntimeError(f"repeat: {counts} has fewer entries than shape {self.shape}")
        pairs = list(zip(counts, (1,) * (len(counts) - self.ndim) + self._data.shape, strict=True))
        spaced = self.reshape([n for _, size in pairs for n in (1, size)])
        tiled = spaced.expand([n for pair in pairs for n in pair])
        return record(ReshapeCopy(tuple(count * size for count, size in pairs)), tiled)

    def tile(self: Tensor, *counts: Any, dims: Any = None) -> Tensor:
        """Return `repeat`, with 1 for the leading axes that have no count."""
        counts = sizes(counts or (dims,), "tile")
        return self.repeat((1,) * (self.ndim - len(counts)) + counts)

    @numpy_keywords
    def repeat_interleave(
        self: Tensor,
        repeats: int | Tensor,
        dim: int | None = None,
        *,
        output_size: int | None = None,
    ) -> Tensor:
        """Repeat each entry along `dim`, or each element: equally often, or by its own count.

        >>> lucid.tensor([1, 2]).repeat_interleave(2)
        tensor([1, 1, 2, 2])
        """
        name = "repeat_interleave"
        x = self.reshape(-1) if dim is None or not self.ndim else self
        axis = axis_of(dim or 0, x.ndim, name)
        counts = np.asarray(
            repeats._host("repeat_interleave") if isinstance(repeats, Tensor) else repeats
        )
        before, size, after = x.shape[:axis], x.shape[axis], x.shape[axis + 1 :]
        if counts.dtype.kind not in "iu" or counts.shape not in ((), (1,), (size,)):
            raise RuntimeError(f"{name}: expected one integer count, or {size}, got {repeats}")
        if counts.min(initial=0) < 0:
            raise RuntimeError(f"{name}: a count cannot be negative, got {repeats}")
        total = int(counts.sum()) * (size if counts.size == 1 else 1)
        if output_size not in (None, total):
            raise RuntimeError(f"{name}: output_size is {output_size}, but the counts give {total}")
        if counts.size != 1:
            index = np.repeat(np.arange(size), counts)
            return x.index_select(axis, placed(index, dtypes.int64, x.device))
        spread = x.unsqueeze(axis + 1).expand(*before, size, counts.item(), *after)
        return record(ReshapeCopy((*before, total, *after)), spread)

    def flip(self: Tensor, *axes: Any, dims: Any = None) -> Tensor:
        """Return a copy with the order reversed along some axes."""
        given = integers(axes or (dims,), "flip")
        flipped = axes_of(given, self.ndim, "flip") if given else ()
        steps = [slice(None, None, -1 if axis in flipped else 1) for axis in range(self.ndim)]
        return self[tuple(steps)].clone()

    def fliplr(self: Tensor) -> Tensor:
        """Return `flip(1)`."""
        return self.flip(axis_of(1, self.ndim, "fliplr", scalar_ok=False))

    def flipud(self: Tensor) -> Tensor:
        """Return `flip(0)`."""
        return self.flip(axis_of(0, self.ndim, "flipud", scalar_ok=False))

    def rot90(self: Tensor, k: int = 1, dims: Sequence[int] = (0, 1)) -> Tensor:
        """Turn by `k` right angles, from the first of two axes towards the second."""
        axes = [axis_of(dim, self.ndim, "rot90", scalar_ok=False) for dim in dims]
        if len(axes) != 2 or axes[0] == axes[1]:
            raise RuntimeError(f"rot90: expected two different dimensions, got {tuple(dims)}")
        turned = self.flip([(), axes[1:], axes, axes[:1]][k % 4])
        return turned.transpose(*axes) if k % 2 else turned

    def roll(self: Tensor, shifts: int | Sequence[int], dims: Any = None) -> Tensor:
        """Shift along some axes, or in the flattened tensor. What drops off comes back in.

        >>> lucid.arange(4).roll(1)
        tensor([3, 0, 1, 2])
        """
        steps, given = (
            integers((shifts,), "roll"),
            integers((() if dims is None else dims,), "roll"),
        )
        if len(steps) != max(len(given), 1):
            raise RuntimeError(f"roll: expected one shift for each of dims {given}, got {steps}")
        if not given:
            return self.reshape(-1).roll(steps, 0).reshape(self.shape)
        x = self
        for step, dim in zip(steps, given, strict=True):
            axis = axis_of(dim, x.ndim, "roll", scalar_ok=False)
            cut = -step % max(x.shape[axis], 1)
            parts = along(x, axis, slice(cut, None)), along(x, axis, slice(cut))
            x = record(Concat(axis), *parts)
        return x

    @numpy_keywords
    def select_scatter(self: Tensor, src: Tensor, dim: int, index: int) -> Tensor:
        """Return a copy in which `src` replaces `select(dim, index)`."""
        return _with_slice("select_scatter", self, src, dim, integer(index, "select_scatter"))

    @numpy_keywords
    def slice_scatter(
        self: Tensor,
        src: Tensor,
        dim: int = 0,
        start: int | None = None,
        end: int | None = None,
        step: int = 1,
    ) -> Tensor:
        """Return a copy in which `src` replaces the slice `start:end:step` along `dim`."""
        span = slice(start, end, integer(step, "slice_scatter"))
        return _with_slice("slice_scatter", self, src, dim, span)

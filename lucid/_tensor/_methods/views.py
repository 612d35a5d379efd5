"""Methods that reshape, reorder or cut a tensor. They give views where strides allow."""

from __future__ import annotations

import itertools
import math
from collections.abc import Sequence
from typing import Any

from lucid._backend.dtypes import DType
from lucid._backend.types import Shape
from lucid._ops import views as ops
from lucid._ops.views import Slice
from lucid._tensor import layout
from lucid._tensor._methods.complex_numbers import retyped
from lucid._tensor.arguments import Dims, axes_of, axis_of, fits, integer, integers, sizes
from lucid._tensor.base import Tensor, TensorBase
from lucid._tensor.keywords import numpy_keywords
from lucid._tensor.recording import record

_ALL = slice(None)


def _resolved(name: str, x: Tensor, values: tuple[Any, ...]) -> Shape:
    """Read a new shape for `x`, in which one size may be -1."""
    shape, count = integers(values, name), x._data.size
    known = abs(math.prod(shape))
    if shape.count(-1) == 1 and known:
        full = tuple([count // known if size == -1 else size for size in shape])
    else:
        full = shape
    if math.prod(full) != count or (full and min(full) < 0):
        raise RuntimeError(f"{name}: a tensor of shape {x.shape} cannot take the shape {shape}")
    return full


def reshaped(x: Tensor, shape: Shape) -> Tensor:
    """Return `x` in a shape that is known to fit: a view if strides allow one."""
    op = ops.Reshape if layout.prepare_reshape(x, shape) else ops.ReshapeCopy
    return record(op(shape), x)


def along(x: Tensor, axis: int, item: Any) -> Tensor:
    """Return the view that an integer or slice selects on one axis."""
    return x[(*[_ALL] * axis, item)]


def _between(x: Tensor, axis: int, edges: Sequence[int]) -> tuple[Tensor, ...]:
    return tuple(along(x, axis, slice(*span)) for span in itertools.pairwise(edges))


def _evenly(
    name: str, x: Tensor, rank: int, axis: int, cuts: int | Sequence[int]
) -> tuple[Tensor, ...]:
    """`hsplit` and its relatives, for which a number of sections must divide the size."""
    if x.ndim < rank:
        raise RuntimeError(f"{name}: expected at least {rank} dimensions, got shape {x.shape}")
    if isinstance(cuts, int) and (cuts <= 0 or x.shape[axis] % cuts):
        raise RuntimeError(f"{name}: a size of {x.shape[axis]} does not make {cuts} equal parts")
    return x.tensor_split(cuts, axis)


class ViewsMethods(TensorBase):
    __slots__ = ()

    def reshape(self: Tensor, *size: Any, shape: Any = None) -> Tensor:
        """Return the elements in another shape, as a view if strides allow one.

        >>> lucid.arange(6).reshape(2, -1).tolist()
        [[0, 1, 2], [3, 4, 5]]
        """
        return reshaped(self, _resolved("reshape", self, size or (shape,)))

    def view(self: Tensor, *shape: Any, size: Any = None, dtype: DType | None = None) -> Tensor:
        """Return a view of the elements in another shape, or of their bytes as another dtype."""
        if dtype is not None or (shape and type(shape[0]) is DType):
            return retyped("view", self.detach(), dtype or shape[0])
        full = _resolved("view", self, shape or (size,))
        if not layout.prepare_reshape(self, full):
            raise RuntimeError(
                f"view: a tensor of shape {self.shape} with strides {self.stride()} has no view "
                f"of shape {full}. Use .reshape(), which copies when it must."
            )
        return record(ops.Reshape(full), self)

    def view_as(self: Tensor, other: Tensor) -> Tensor:
        """Return `self.view(other.shape)`."""
        return self.view(other.shape)

    def reshape_as(self: Tensor, other: Tensor) -> Tensor:
        """Return `self.reshape(other.shape)`."""
        return self.reshape(other.shape)

    def flatten(self: Tensor, start_dim: int = 0, end_dim: int = -1) -> Tensor:
        """Merge a run of axes into one."""
        shape = self._data.shape
        start, end = (
            axis_of(start_dim, len(shape), "flatten"),
            axis_of(end_dim, len(shape), "flatten"),
        )
        if start > end:
            raise RuntimeError(f"flatten: start_dim {start_dim} comes after end_dim {end_dim}")
        if start == end and shape:
            return self
        return reshaped(
            self, (*shape[:start], math.prod(shape[start : end + 1]), *shape[end + 1 :])
        )

    def ravel(self: Tensor) -> Tensor:
        """Return the elements as a contiguous vector."""
        return self.contiguous().view(-1)

    @numpy_keywords
    def unflatten(self: Tensor, dim: int, sizes: Sequence[int]) -> Tensor:
        """Split one axis into several, one of whose sizes may be -1."""
        axis, parts = axis_of(dim, self.ndim, "unflatten"), integers((sizes,), "unflatten")
        length = self.shape[axis] if self.ndim else 1
        if parts.count(-1) == 1 and (known := -math.prod(parts)) > 0:
            parts = tuple(length // known if part == -1 else part for part in parts)
        if not parts or math.prod(parts) != length or min(parts) < 0:
            raise RuntimeError(f"unflatten: sizes {tuple(sizes)} do not multiply to {length}")
        return reshaped(self, (*self.shape[:axis], *parts, *self.shape[axis + 1 :]))

    @numpy_keywords
    def squeeze(self: Tensor, dim: Dims = None) -> Tensor:
        """Drop the axes of size 1: all of them, or those among `dim`."""
        axes = (
            () if isinstance(dim, tuple | list) and not dim else axes_of(dim, self.ndim, "squeeze")
        )
        kept = [size for axis, size in enumerate(self._data.shape) if size != 1 or axis not in axes]
        return record(ops.Reshape(tuple(kept)), self)

    @numpy_keywords
    def unsqueeze(self: Tensor, dim: int) -> Tensor:
        """Insert an axis of size 1."""
        shape = self._data.shape
        axis = axis_of(dim, len(shape) + 1, "unsqueeze")
        return record(ops.Reshape((*shape[:axis], 1, *shape[axis:])), self)

    def permute(self: Tensor, *order: Any, dims: Any = None) -> Tensor:
        """Put the axes in another order."""
        given = integers(order or (dims,), "permute")
        axes = tuple([axis_of(dim, self.ndim, "permute") for dim in given])
        if sorted(axes) != list(range(self.ndim)):
            raise RuntimeError(
                f"permute: {given} is not an order of the axes of shape {self.shape}"
            )
        return self._record(ops.Permute(axes), self)

    def transpose(self: Tensor, dim0: int, dim1: int) -> Tensor:
        """Swap two axes."""
        axes = list(range(self._data.ndim))
        first, second = axis_of(dim0, len(axes), "transpose"), axis_of(dim1, len(axes), "transpose")
        if axes:
            axes[first], axes[second] = second, first
        return self._record(ops.Permute(tuple(axes)), self)

    swapaxes = swapdims = transpose

    def t(self: Tensor) -> Tensor:
        """Transpose a matrix. Vectors and 0-d tensors stay as they are."""
        if self.ndim > 2:
            raise RuntimeError(f"t: expected at most 2 dimensions, got shape {self.shape}")
        return self.T

    @property
    def T(self: Tensor) -> Tensor:
        """A view with the axes reversed."""
        return self._record(ops.Permute(tuple(reversed(range(self.ndim)))), self)

    @property
    def mT(self: Tensor) -> Tensor:
        """A view with the last two axes swapped."""
        return self.transpose(-2, -1) if self.ndim else self.T

    def movedim(self: Tensor, source: Any, destination: Any) -> Tensor:
        """Move axes to new positions, keeping the order of the others."""
        sources, targets = (
            [axis_of(dim, self.ndim, "movedim") for dim in integers((dims,), "movedim")]
            for dims in (source, destination)
        )
        if not len(sources) == len(targets) == len(set(sources)) == len(set(targets)):
            raise RuntimeError(f"movedim: cannot move axes {source} to {destination}")
        order = [axis for axis in range(self.ndim) if axis not in sources]
        for target, axis in sorted(zip(targets, sources, strict=True)):
            order.insert(target, axis)
        return record(ops.Permute(tuple(order[: self.ndim])), self)

    moveaxis = movedim

    def expand(self: Tensor, *shape: Any, size: Any = None) -> Tensor:
        """Repeat axes of size 1, and add leading ones, without copying. -1 keeps a size.

        >>> lucid.ones(3, 1).expand(2, -1, 4).stride()
        (0, 1, 0)
        """
        given, own = integers(shape or (size,), "expand"), self._data.shape
        padded = (-1,) * (len(given) - len(own)) + own
        full = tuple(
            [have if want == -1 else want for want, have in zip(given, padded, strict=False)]
        )
        if not fits(own, full) or (full and min(full) < 0):
            raise RuntimeError(f"expand: a tensor of shape {own} cannot expand to {given}")
        return record(ops.Expand(full), self)

    broadcast_to = expand

    def expand_as(self: Tensor, other: Tensor) -> Tensor:
        """Return `self.expand(other.shape)`."""
        return self.expand(other.shape)

    @numpy_keywords
    def narrow(self: Tensor, dim: int, start: int, length: int) -> Tensor:
        """Return `length` entries along `dim`, from `start` on."""
        axis = axis_of(dim, self.ndim, "narrow", scalar_ok=False)
        if isinstance(start, Tensor) and (start.ndim or start.dtype.numpy.kind == "b"):
            raise RuntimeError(f"narrow: start must be an integer or a 0-d tensor, got {start}")
        size, start = self.shape[axis], integer(start, "narrow")
        first = start + size if start < 0 else start
        if first < 0 or length < 0 or first + length > size:
            raise IndexError(f"narrow: {length} entries from {start} do not fit in size {size}")
        return along(self, axis, slice(first, first + length))

    @numpy_keywords
    def narrow_copy(self: Tensor, dim: int, start: int, length: int) -> Tensor:
        """Return a copy of what `narrow` gives."""
        return self.narrow(dim, start, length).clone()

    @numpy_keywords
    def select(self: Tensor, dim: int, index: int) -> Tensor:
        """Return one entry along `dim`, without that axis."""
        axis = axis_of(dim, self.ndim, "select", scalar_ok=False)
        return along(self, axis, integer(index, "select"))

    @numpy_keywords
    def unbind(self: Tensor, dim: int = 0) -> tuple[Tensor, ...]:
        """Return every entry along `dim`."""
        axis = axis_of(dim, self.ndim, "unbind", scalar_ok=False)
        before = (slice(None),) * axis
        return tuple(record(Slice((*before, i)), self) for i in range(self.shape[axis]))

    @numpy_keywords
    def split(self: Tensor, split_size: int | Sequence[int], dim: int = 0) -> tuple[Tensor, ...]:
        """Cut into views along `dim`: of one size, with a shorter last one, or of listed sizes.

        >>> lucid.arange(5).split(3)
        (tensor([0, 1, 2]), tensor([3, 4]))
        """
        axis = axis_of(dim, self.ndim, "split", scalar_ok=False)
        size = self._data.shape[axis]
        if isinstance(split_size, Sequence):
            edges = [0, *itertools.accumulate(sizes((split_size,), "split"))]
        elif split_size > 0 or split_size == size:
            edges = [0, *range(split_size, size, split_size or 1), size]
        else:
            edges = [-1]
        if edges[-1] != size:
            raise RuntimeError(f"split: cannot cut a dimension of size {size} by {split_size}")
        return _between(self, axis, edges)

    @numpy_keywords
    def split_with_sizes(
        self: Tensor, split_sizes: Sequence[int], dim: int = 0
    ) -> tuple[Tensor, ...]:
        """Cut into views of the listed sizes along `dim`."""
        return self.split(list(split_sizes), dim)

    @numpy_keywords
    def chunk(self: Tensor, chunks: int, dim: int = 0) -> tuple[Tensor, ...]:
        """Cut into at most `chunks` views of equal size, with a shorter last one."""
        size = self.shape[axis_of(dim, self.ndim, "chunk", scalar_ok=False)]
        if chunks <= 0:
            raise RuntimeError(f"chunk: chunks must be positive, got {chunks}")
        return self.split(-(-size // chunks) if size else [0] * chunks, dim)

    @numpy_keywords
    def tensor_split(
        self: Tensor, indices_or_sections: int | Sequence[int] | Tensor, dim: int = 0
    ) -> tuple[Tensor, ...]:
        """Cut along `dim` at the listed indices, or into a number of nearly equal views."""
        axis = axis_of(dim, self.ndim, "tensor_split", scalar_ok=False)
        cuts, size = indices_or_sections, self.shape[axis]
        if isinstance(cuts, Tensor):
            cuts = cuts.tolist()
        if isinstance(cuts, list | tuple | range):
            return _between(self, axis, [0, *integers((cuts,), "tensor_split"), size])
        if (count := integer(cuts, "tensor_split")) <= 0:
            raise RuntimeError(
                f"tensor_split: the number of sections must be positive, got {count}"
            )
        each, spare = divmod(size, count)
        return _between(self, axis, [i * each + min(i, spare) for i in range(count + 1)])

    def hsplit(self: Tensor, indices_or_sections: int | Sequence[int]) -> tuple[Tensor, ...]:
        """Return `tensor_split` along the columns, or along a vector."""
        return _evenly("hsplit", self, 1, int(self.ndim > 1), indices_or_sections)

    def vsplit(self: Tensor, indices_or_sections: int | Sequence[int]) -> tuple[Tensor, ...]:
        """Return `tensor_split` along the first axis."""
        return _evenly("vsplit", self, 2, 0, indices_or_sections)

    def dsplit(self: Tensor, indices_or_sections: int | Sequence[int]) -> tuple[Tensor, ...]:
        """Return `tensor_split` along the third axis."""
        return _evenly("dsplit", self, 3, 2, indices_or_sections)

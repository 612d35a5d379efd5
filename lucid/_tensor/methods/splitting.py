"""Methods that cut a tensor into views."""

from __future__ import annotations

import itertools
from collections.abc import Sequence

from lucid._ops.views import Slice
from lucid._tensor.arguments import axis_of, integer, integers, sizes
from lucid._tensor.base import Tensor, TensorBase
from lucid._tensor.keywords import numpy_keywords
from lucid._tensor.methods.shapes import along
from lucid._tensor.recording import record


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


class Splitting(TensorBase):
    __slots__ = ()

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

"""Methods about the diagonals and triangles of matrices."""

from __future__ import annotations

import numpy as np

from lucid._backend import dtypes
from lucid._backend.types import Number
from lucid._ops.strided import Diagonal
from lucid._tensor.arguments import axis_of, integer
from lucid._tensor.base import Tensor, TensorBase
from lucid._tensor.construction import placed
from lucid._tensor.methods.comparison import where
from lucid._tensor.methods.indexing import counting
from lucid._tensor.methods.rearranging import with_part
from lucid._tensor.recording import record
from lucid._tensor.writes import update


def _triangle(name: str, x: Tensor, diagonal: int) -> Tensor:
    if x.ndim < 2:
        raise RuntimeError(f"{name}: expected at least 2 dimensions, got shape {x.shape}")
    rows, columns = x._data.shape[-2:]
    first = min(max(integer(diagonal, name), -rows), columns)
    narrow = dtypes.int16 if rows + columns < 2**15 else dtypes.int64  # which compares faster
    across = placed(np.arange(columns), narrow, x.device)
    edge = placed(np.arange(first, first + rows)[:, None], narrow, x.device)
    return where(across <= edge if name == "tril" else across >= edge, x, False)


def _two_axes(name: str, dim1: int, dim2: int, ndim: int) -> tuple[int, int]:
    first, second = (axis_of(dim, ndim, name, scalar_ok=False) for dim in (dim1, dim2))
    if first == second:
        raise RuntimeError(f"{name}: dimensions {dim1} and {dim2} are the same axis")
    return first, second


class Diagonals(TensorBase):
    __slots__ = ()

    def diagonal(self: Tensor, offset: int = 0, dim1: int = 0, dim2: int = 1) -> Tensor:
        """Return a view in which a diagonal of two axes replaces them, as the last axis."""
        x = self.movedim(_two_axes("diagonal", dim1, dim2, self.ndim), (-2, -1))
        top, left = max(-offset, 0), max(offset, 0)
        size = max(min(x.shape[-2] - top, x.shape[-1] - left), 0)
        return record(Diagonal(), x[..., top : top + size, left : left + size])

    def diag_embed(self: Tensor, offset: int = 0, dim1: int = -2, dim2: int = -1) -> Tensor:
        """Return matrices, in `dim1` and `dim2`, that have the last axis as a diagonal."""
        if not self.ndim:
            raise RuntimeError("diag_embed: expected at least 1 dimension, got a 0-d tensor")
        axes = _two_axes("diag_embed", dim1, dim2, self.ndim + 1)
        size = self.shape[-1] + abs(offset)
        out = self.new_zeros((*self.shape[:-1], size, size))
        out.diagonal(offset, -2, -1).copy_(self)
        return out.movedim((-2, -1), axes).contiguous()

    def diag(self: Tensor, diagonal: int = 0) -> Tensor:
        """Return the matrix that has a vector as a diagonal, or a copy of a matrix's diagonal."""
        if self.ndim not in (1, 2):
            raise RuntimeError(f"diag: expected a vector or a matrix, got shape {self.shape}")
        return self.diag_embed(diagonal) if self.ndim == 1 else self.diagonal(diagonal).clone()

    def diagflat(self: Tensor, offset: int = 0) -> Tensor:
        """Return the matrix that has all the elements as a diagonal."""
        return self.reshape(-1).diag_embed(offset)

    def diagonal_scatter(
        self: Tensor, src: Tensor, offset: int = 0, dim1: int = 0, dim2: int = 1
    ) -> Tensor:
        """Return a copy in which `src` replaces `diagonal(offset, dim1, dim2)`."""
        return with_part("diagonal_scatter", self, src, lambda x: x.diagonal(offset, dim1, dim2))

    def fill_diagonal_(self: Tensor, fill_value: Number, wrap: bool = False) -> Tensor:
        """Fill the main diagonal. With `wrap`, it starts again further down a tall matrix."""
        if self.ndim < 2 or (self.ndim > 2 and len(set(self.shape)) > 1):
            raise RuntimeError(
                f"fill_diagonal_: expected a matrix or equal sizes, got shape {self.shape}"
            )
        if wrap and self.ndim == 2:
            on_diagonal = (counting(self, 1) - counting(self, 0)) % (self.shape[1] + 1) == 0
            return self.masked_fill_(on_diagonal, fill_value)
        line = self
        while line.ndim > 1:
            line = line.diagonal()
        line.fill_(fill_value)
        return self

    def tril(self: Tensor, diagonal: int = 0) -> Tensor:
        """Zero the elements of each matrix that are above a diagonal."""
        return _triangle("tril", self, diagonal)

    def triu(self: Tensor, diagonal: int = 0) -> Tensor:
        """Zero the elements of each matrix that are below a diagonal."""
        return _triangle("triu", self, diagonal)

    def tril_(self: Tensor, diagonal: int = 0) -> Tensor:
        """Do `tril` in place."""
        return update(self, "tril_", Diagonals.tril, diagonal)

    def triu_(self: Tensor, diagonal: int = 0) -> Tensor:
        """Do `triu` in place."""
        return update(self, "triu_", Diagonals.triu, diagonal)

"""Conversions to and from sparse matrices, whose package is imported on first use."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from lucid._backend.dtypes import DType
from lucid._tensor.base import Tensor, TensorBase
from lucid._tensor.formats import Layout

if TYPE_CHECKING:
    from lucid.sparse._matrix import SparseTensor


def _converted(name: str, x: Tensor, layout: Layout, **given: Any) -> SparseTensor:
    from lucid.sparse._matrix import converted

    for option, value in given.items():
        if value not in (None, {"sparse_dim": 2, "dense_dim": 0}.get(option)):
            raise NotImplementedError(
                f"{name}: a sparse tensor is a matrix of single numbers, so {option}={value} is "
                "not supported"
            )
    return converted(name, x, layout)


class SparseMethods(TensorBase):
    __slots__ = ()

    is_sparse = is_sparse_csr = False
    #: Whether it has any of the sparse layouts. `is_sparse` means COO.
    _is_sparse = False

    @property
    def _entries(self: Tensor) -> Tensor:
        """The dense tensor that holds its values and its history."""
        return self

    def to_sparse(
        self: Tensor,
        sparse_dim: int | None = None,
        *,
        layout: Layout | None = None,
        blocksize: None = None,
        dense_dim: int | None = None,
    ) -> SparseTensor:
        """Return a matrix in a sparse layout, by default COO. A dense one leaves out its zeros.

        >>> lucid.eye(2).to_sparse().indices().tolist()
        [[0, 1], [0, 1]]
        """
        options = {"sparse_dim": sparse_dim, "blocksize": blocksize, "dense_dim": dense_dim}
        return _converted("to_sparse", self, layout or Layout.sparse_coo, **options)

    def to_sparse_coo(self: Tensor) -> SparseTensor:
        """Return a matrix as the row, column and value of each entry."""
        return _converted("to_sparse_coo", self, Layout.sparse_coo)

    def to_sparse_csr(self: Tensor, dense_dim: int | None = None) -> SparseTensor:
        """Return a matrix as compressed rows."""
        return _converted("to_sparse_csr", self, Layout.sparse_csr, dense_dim=dense_dim)

    def to_sparse_csc(self: Tensor, dense_dim: int | None = None) -> SparseTensor:
        """Return a matrix as compressed columns."""
        return _converted("to_sparse_csc", self, Layout.sparse_csc, dense_dim=dense_dim)

    def to_dense(self: Tensor, dtype: DType | None = None, *, masked_grad: bool = True) -> Tensor:
        """Return a sparse matrix with all its elements, and a dense tensor as it is."""
        return self.to(dtype=dtype)

    def sparse_dim(self: Tensor) -> int:
        """Return the number of sparse dimensions: 2 for a sparse matrix, and otherwise 0."""
        return 2 * self._is_sparse

    def dense_dim(self: Tensor) -> int:
        """Return the number of dimensions that are not sparse."""
        return self.ndim - self.sparse_dim()

"""The constructors of sparse matrices, and the products that are named for them."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from lucid._backend.devices import DeviceLike
from lucid._backend.dtypes import DType
from lucid._backend.types import Number
from lucid._tensor import Tensor
from lucid.sparse._matrix import COO, CSC, CSR, SparseTensor, assemble


def _placed(values: Any, indices: Any, dtype: DType | None, device: DeviceLike | None) -> Tensor:
    if isinstance(values, Tensor):
        return values.to(device=device, dtype=dtype)
    if device is None and isinstance(indices, Tensor):
        device = indices.device
    return Tensor(values, dtype=dtype, device=device)


def sparse_coo_tensor(
    indices: Any = None,
    values: Any = None,
    size: Sequence[int] | None = None,
    *,
    dtype: DType | None = None,
    device: DeviceLike | None = None,
    pin_memory: bool = False,
    requires_grad: bool = False,
    check_invariants: bool | None = None,
    is_coalesced: bool | None = None,
) -> SparseTensor:
    """Make a matrix with `values[k]` at row `indices[0][k]` and column `indices[1][k]`.

    Values at one place add up. A tensor of values is shared, and gets gradients. `size` is by
    default the least that fits, and alone it makes a matrix of zeros. Indices are always checked.

    >>> lucid.sparse_coo_tensor([[0, 1, 1], [1, 0, 0]], [5.0, 1.0, 2.0]).to_dense().tolist()
    [[0.0, 5.0], [3.0, 0.0]]
    """
    if values is None and (indices is None) != (size is None):
        indices, values, size = np.empty((2, 0), np.int64), [], indices if size is None else size
    if indices is None or values is None:
        raise TypeError("sparse_coo_tensor: expected indices and values, or only a size")
    parts = indices, _placed(values, indices, dtype, device)
    return assemble(COO, parts, size, is_coalesced, requires_grad)


def sparse_csr_tensor(
    crow_indices: Any,
    col_indices: Any,
    values: Any,
    size: Sequence[int] | None = None,
    *,
    dtype: DType | None = None,
    device: DeviceLike | None = None,
    pin_memory: bool = False,
    requires_grad: bool = False,
    check_invariants: bool | None = None,
) -> SparseTensor:
    """Make a matrix whose row `i` has the entries from `crow_indices[i]` to `crow_indices[i + 1]`.

    Indices are always checked. With `check_invariants`, a row's must also be sorted and distinct.

    >>> lucid.sparse_csr_tensor([0, 0, 2], [0, 1], [3.0, 4.0]).to_dense().tolist()
    [[0.0, 0.0], [3.0, 4.0]]
    """
    parts = crow_indices, col_indices, _placed(values, col_indices, dtype, device)
    return assemble(CSR, parts, size, None, requires_grad, bool(check_invariants))


def sparse_csc_tensor(
    ccol_indices: Any,
    row_indices: Any,
    values: Any,
    size: Sequence[int] | None = None,
    *,
    dtype: DType | None = None,
    device: DeviceLike | None = None,
    pin_memory: bool = False,
    requires_grad: bool = False,
    check_invariants: bool | None = None,
) -> SparseTensor:
    """Make a matrix as `sparse_csr_tensor` does, but column by column."""
    parts = ccol_indices, row_indices, _placed(values, row_indices, dtype, device)
    return assemble(CSC, parts, size, None, requires_grad, bool(check_invariants))


def mm(mat1: Tensor, mat2: Tensor, reduce: str = "sum") -> Tensor:
    """Return the dense product of two matrices, of which either may be sparse.

    >>> lucid.sparse.mm(lucid.eye(2).to_sparse(), lucid.ones(2, 1)).tolist()
    [[1.0], [1.0]]
    """
    if reduce != "sum":
        raise NotImplementedError(
            f"sparse.mm: reduce must be 'sum', got {reduce!r}. Use index_reduce, or .to_dense()."
        )
    return Tensor.mm(mat1, mat2)


def spmm(input: Tensor, mat2: Tensor) -> Tensor:
    """The older name of `lucid.sparse.mm`."""
    return mm(input, mat2)


def addmm(
    mat: Tensor, mat1: Tensor, mat2: Tensor, *, beta: Number = 1, alpha: Number = 1
) -> Tensor:
    """Return `beta * mat + alpha * mm(mat1, mat2)` for a dense `mat`."""
    return mat.addmm(mat1, mat2, beta=beta, alpha=alpha)

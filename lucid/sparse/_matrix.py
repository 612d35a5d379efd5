"""The sparse matrix: a pattern, and a dense vector of values that autograd follows."""

from __future__ import annotations

import copy
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from lucid._backend import dtypes
from lucid._backend.dtypes import DType
from lucid._functions.creation import from_numpy
from lucid._graph.modes import call_with, state
from lucid._ops.conversion import Cast, Copy, ToMeta, Transfer
from lucid._ops.views import Permute
from lucid._tensor import Tensor
from lucid._tensor.arguments import integers
from lucid._tensor.formats import Layout
from lucid._tensor.promotion import same_device
from lucid._tensor.recording import record
from lucid.sparse import _indices
from lucid.sparse._outline import OUTLINES, refuse
from lucid.sparse._pattern import Pattern
from lucid.sparse._printing import describe
from lucid.sparse._products import SparseProduct

COO, CSR, CSC = Layout.sparse_coo, Layout.sparse_csr, Layout.sparse_csc
_TRANSPOSED = {COO: COO, CSR: CSC, CSC: CSR}
#: The methods that give the indices of each layout.
INDICES = {
    COO: ("indices",),
    CSR: ("crow_indices", "col_indices"),
    CSC: ("ccol_indices", "row_indices"),
}


def _of_entries(name: str) -> Any:
    """Return a property that is that of the values."""
    return property(
        lambda self: getattr(self._entries, name),
        lambda self, value: setattr(self._entries, name, value),
    )


def _view(values: Tensor) -> Tensor:
    """Share memory, but have a node and a `.grad` of one's own."""
    return record(Permute((0,)), values)


class SparseTensor(Tensor):
    """A matrix that stores some of its elements. Entries at one place add up."""

    __slots__ = ("_coalesced", "_entries", "_index_dtype", "_pattern", "layout")

    _is_sparse = True
    _array = _alias = _history = _node = property(refuse)
    requires_grad = _of_entries("requires_grad")
    keep_grad = retains_grad = _of_entries("keep_grad")
    is_leaf, grad_fn = _of_entries("is_leaf"), _of_entries("grad_fn")

    def __init__(
        self,
        pattern: Pattern,
        entries: Tensor,
        layout: Layout,
        coalesced: bool = False,
        index_dtype: DType = dtypes.int64,
    ) -> None:
        self._pattern, self._entries, self.layout = pattern, entries, layout  # type: ignore[misc]
        #: What `is_coalesced` answers. As in PyTorch, it may be false of entries that are in order.
        self._coalesced = coalesced or pattern.count < 2
        self._index_dtype = dtypes.int64 if layout is COO else index_dtype
        self._data = OUTLINES[entries.device](pattern.shape, entries._data)

    def _with(self, entries: Tensor) -> SparseTensor:
        return SparseTensor(self._pattern, entries, self.layout, self._coalesced, self._index_dtype)

    def _record(self, op: Any, *args: Any) -> SparseTensor:
        """Serve `clone`, `to`, `transpose` and the methods that are made of those."""
        if type(op) in (Cast, Copy, ToMeta, Transfer):
            return self._with(record(op, self._entries))
        if type(op) is not Permute:
            refuse(self)
        entries = _view(self._entries)
        if op.axes == (0, 1):
            return self._with(entries)
        layout = _TRANSPOSED[self.layout]
        return SparseTensor(self._pattern.transposed(), entries, layout, False, self._index_dtype)

    def _product(self, name: str, a: Tensor, b: Tensor) -> Tensor:
        """Return `a @ b`, of which this is one, for shapes that have been checked."""
        if a._is_sparse and b._is_sparse:
            refuse(b)
        if a.device is not b.device:
            same_device(name, (a, b))  # which raises
        if self is a:
            return record(SparseProduct(self._pattern, -min(2, b.ndim)), self._entries, b)
        return record(SparseProduct(self._pattern.transposed(), -1), self._entries, a)

    # Its parts

    @property
    def is_sparse(self) -> bool:  # type: ignore[override]
        return self.layout is COO

    @property
    def is_sparse_csr(self) -> bool:  # type: ignore[override]
        return self.layout is CSR

    def _require(self, name: str, layout: Layout, coalesced: bool = False) -> None:
        if self.layout is not layout:
            raise RuntimeError(
                f"{name}: expected the layout {layout}, got {self.layout}. "
                f"Call .to_{layout.name}() first."
            )
        if coalesced and not self._coalesced:
            raise RuntimeError(
                f"{name}: this matrix is uncoalesced, so its entries may repeat. Call .coalesce() "
                "first."
            )

    def _index_tensor(self, indices: np.ndarray, dtype: DType = dtypes.int64) -> Tensor:
        """On the CPU a write to it raises, since it could not reach the matrix."""
        fixed = indices.astype(dtype.numpy, copy=False).view()
        fixed.flags.writeable = False
        return from_numpy(fixed).to(self.device)

    def _compressed(self, name: str, layout: Layout, place: int) -> Tensor:
        self._require(name, layout)
        pattern = self._pattern if layout is CSR else self._pattern.transposed()
        return self._index_tensor(pattern.by_row()[place], self._index_dtype)  # type: ignore[arg-type]

    def _nnz(self) -> int:
        """Return the number of entries."""
        return self._pattern.count

    def _indices(self) -> Tensor:
        """Return `indices()`, also if it is not coalesced."""
        self._require("_indices", COO)
        pattern = self._pattern
        return self._index_tensor(np.stack([pattern.rows.indices, pattern.columns.indices]))

    def _values(self) -> Tensor:
        """Return `values().detach()`, also if it is not coalesced."""
        return self._entries.detach()

    def indices(self) -> Tensor:
        """Return the row of each entry, above its column."""
        self._require("indices", COO, coalesced=True)
        return self._indices()

    def values(self) -> Tensor:
        """Return a view of the value of each entry."""
        self._require("values", self.layout, coalesced=self.layout is COO)
        return _view(self._entries)

    def crow_indices(self) -> Tensor:
        """Return where the entries of each row start, and where those of the last end."""
        return self._compressed("crow_indices", CSR, 0)

    def col_indices(self) -> Tensor:
        """Return the column of each entry."""
        return self._compressed("col_indices", CSR, 1)

    def ccol_indices(self) -> Tensor:
        """Return where the entries of each column start, and where those of the last end."""
        return self._compressed("ccol_indices", CSC, 0)

    def row_indices(self) -> Tensor:
        """Return the row of each entry."""
        return self._compressed("row_indices", CSC, 1)

    def _parts(self) -> dict[str, Tensor]:
        """Return the indices and the untracked values, by the names of their methods."""
        getters = {name: getattr(self, name) for name in INDICES[self.layout]}
        getters = {"indices": self._indices} if self.layout is COO else getters
        return {name: get() for name, get in getters.items()} | {"values": self._values()}

    # Other layouts

    def is_coalesced(self) -> bool:
        """Tell whether the entries are known to be distinct, and sorted by row and column."""
        self._require("is_coalesced", COO)
        return self._coalesced

    def coalesce(self) -> SparseTensor:
        """Return the matrix with its entries sorted, and those at one place added up."""
        return self if self.is_coalesced() else self._sorted(COO, self._totals)

    def _sorted(self, layout: Layout, merge: Callable[[Pattern], Tensor]) -> SparseTensor:
        """Return it coalesced. `merge` gives the values for a pattern's `merged` one."""
        pattern = self._pattern.transposed() if layout is CSC else self._pattern
        entries = merge(pattern)
        pattern = pattern if pattern.is_coalesced else pattern.merged.pattern
        pattern = pattern.transposed() if layout is CSC else pattern
        return SparseTensor(pattern, entries, layout, True, self._index_dtype)

    def _totals(self, pattern: Pattern) -> Tensor:
        if pattern.is_coalesced:
            return self._entries.clone()
        return self._added_at(pattern.merged.places, pattern.merged.pattern.count)

    def _added_at(self, places: np.ndarray, count: int) -> Tensor:
        entries = self._entries
        return entries.new_zeros(count).index_add(0, self._index_tensor(places), entries)

    def to_dense(self, dtype: DType | None = None, *, masked_grad: bool | None = True) -> Tensor:
        if masked_grad is False and self._entries._varies:
            raise NotImplementedError(
                "to_dense: a sparse matrix has gradients only at its entries, so masked_grad=False "
                "is not supported"
            )
        pattern = self._pattern
        places = pattern.rows.indices * pattern.shape[1] + pattern.columns.indices
        return self._added_at(places, self.numel()).view(pattern.shape).to(dtype=dtype)

    # Gradients

    def _gradient(self, of_entries: Tensor, earlier: Any = None) -> SparseTensor:
        """Return the gradient of the matrix. Entries at one place each have all of that place's."""

        def one_each(pattern: Pattern) -> Tensor:
            if pattern.is_coalesced:
                return of_entries
            return of_entries.index_select(0, self._index_tensor(pattern.merged.firsts))

        found = self._sorted(self.layout, one_each)
        if self.layout is not COO and found._nnz() == self._nnz():
            found = self._with(of_entries)  # in step with `values()`, which may be unsorted
        return found if earlier is None else found._with(earlier._entries + found._entries)

    @property
    def grad(self) -> Tensor | None:
        """The gradient at the places of the entries, as a coalesced matrix of this layout."""
        if (new := self._entries.grad) is not None:
            self._entries.grad = None
            self._grad = call_with(lambda: self._gradient(new, self._grad), recording=True)
        return self._grad

    @grad.setter
    def grad(self, grad: Tensor | None) -> None:
        if grad is not None:
            raise NotImplementedError(
                "grad: that of a sparse matrix can only be set to None. Write to its .values(), or "
                "use a .to_dense() matrix."
            )
        self._grad = self._entries.grad = None

    @grad.deleter
    def grad(self) -> None:
        self.grad = None

    def detach(self) -> SparseTensor:
        return self._with(self._entries.detach())

    def _untracked(self) -> SparseTensor:
        return self._with(self._entries._untracked())

    def detach_(self) -> SparseTensor:
        self._entries.detach_()
        return self

    # Copies

    def reshape(self, *size: Any, shape: Any = None) -> Tensor:
        """`load_state_dict` asks for the shape that it has."""
        return self if integers(size or (shape,), "reshape") == self.shape else refuse(self)

    def copy_(self, src: Any, non_blocking: bool = False) -> SparseTensor:
        """Take the entries of another matrix of this shape, in place of its own."""
        if not isinstance(src, Tensor) or src.shape != self.shape:
            refuse(self)
        is_tracked = self.requires_grad
        if state.recording and (is_tracked or src.requires_grad):
            raise RuntimeError(
                "copy_: no gradient can pass a write to a sparse matrix. Use `with "
                "lucid.no_grad():`, or its .to_dense()."
            )
        new: Any = converted("copy_", src, self.layout).to(self, copy=True)
        SparseTensor.__init__(
            self, new._pattern, new._entries, new.layout, new._coalesced, new._index_dtype
        )
        self._grad = None
        self.requires_grad = is_tracked
        return self

    def type(self, dtype: Any = None, non_blocking: bool = False) -> Any:
        if dtype is not None:
            return super().type(dtype)
        return ".sparse.".join(self._entries.type().rsplit(".", 1))

    def __copy__(self) -> SparseTensor:
        twin = self._with(copy.copy(self._entries))
        vars(twin).update(vars(self))
        return twin

    def __deepcopy__(self, memo: dict[int, Any]) -> SparseTensor:
        twin = memo[id(self)] = self._with(copy.deepcopy(self._entries, memo))
        vars(twin).update(copy.deepcopy(vars(self), memo))
        return twin

    def __reduce_ex__(self, protocol: Any) -> tuple[Any, ...]:
        parts, attributes = list(self._parts().values()), vars(self).copy()
        attributes.pop("_grad", None)
        arguments = self.layout, parts, tuple(self.shape), self._coalesced, self.requires_grad
        return assemble, arguments, attributes or None

    def __repr__(self) -> str:
        return describe(self)


def assemble(
    layout: Layout,
    parts: Sequence[Any],
    size: Any,
    is_coalesced: bool | None = None,
    requires_grad: bool = False,
    is_strict: bool = False,
) -> SparseTensor:
    """Make a matrix of the indices of a layout and a tensor of values, after checking them."""
    name, (*indices, values) = f"{layout.name}_tensor", parts
    if layout is COO:
        (pairs,) = indices
        pattern = _indices.of_coordinates(name, pairs, size)
    else:
        starts, others = indices
        pattern = _indices.of_compressed(name, starts, others, size, by_column=layout is CSC)
    if values.shape != (pattern.count,):
        raise RuntimeError(
            f"{name}: expected a vector of {pattern.count} values, one for each entry, got shape "
            f"{values.shape}"
        )
    claims_order = bool(is_coalesced) if layout is COO else is_strict
    if claims_order and not (pattern.transposed() if layout is CSC else pattern).is_coalesced:
        option = "is_coalesced" if layout is COO else "check_invariants"
        raise RuntimeError(f"{name}: with {option}=True, the entries must be sorted and distinct")
    is_narrow = all(getattr(x, "dtype", None) in (dtypes.int32, np.int32) for x in indices)
    index_dtype = dtypes.int32 if is_narrow else dtypes.int64
    matrix = SparseTensor(pattern, _view(values), layout, bool(is_coalesced), index_dtype)
    if requires_grad:
        matrix.requires_grad = True
    return matrix


def converted(name: str, x: Tensor, layout: Layout) -> SparseTensor:
    """Return a matrix in a sparse layout. A dense one keeps the elements that are not zero."""
    if not isinstance(layout, Layout) or layout not in INDICES:
        raise RuntimeError(f"{name}: layout must be one of {list(INDICES)}, got {layout!r}")
    if not isinstance(x, SparseTensor):
        if x.ndim != 2:
            raise RuntimeError(f"{name}: a sparse tensor is a matrix, got shape {x.shape}")
        rows, columns = places = x.nonzero().T
        x = assemble(COO, (places, x[rows, columns]), x.shape, True)
    return x if layout is x.layout else x._sorted(layout, x._totals)

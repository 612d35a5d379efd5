"""Methods about a tensor's place in its storage, and about its diagonals."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from lucid._backend import numpy_xp
from lucid._backend.types import Number, Shape
from lucid._graph import Leaf
from lucid._graph.modes import enable_grad, state
from lucid._ops.joining import Placed
from lucid._ops.strided import Diagonal, Restride, Triangle, extent
from lucid._ops.views import Permute, ReshapeCopy, Slice, View, replay
from lucid._tensor import aliasing
from lucid._tensor._methods.indexing import counting
from lucid._tensor._methods.joining import with_part
from lucid._tensor.arguments import Dims, axis_of, integer, sizes
from lucid._tensor.base import Tensor, TensorBase, wrap
from lucid._tensor.formats import Layout, MemoryFormat
from lucid._tensor.keywords import numpy_keywords
from lucid._tensor.layout import is_contiguous, pin, reported
from lucid._tensor.levels import like_all
from lucid._tensor.recording import record
from lucid._tensor.storages import TypedStorage, UntypedStorage, storage_of
from lucid._tensor.writes import update


def _roots(x: Tensor) -> list[Tensor]:
    """Return `x`, the tensor whose history it shares and, if it has none, the whole storage."""
    alias = aliasing.alias_of(x)
    storage, history = alias.storage, alias.history
    histories = [history] if history.node else [history, aliasing.History(None, ())]
    roots = [x]
    for past in histories:
        array = alias.view(past.steps)
        root = wrap(array, None if alias.untracked else past.node)
        root._alias = aliasing.Alias(storage, past.steps, past, (), alias.untracked)
        roots.append(root)
    return roots


def _become(x: Tensor, name: str, view: Callable[[], Tensor]) -> Tensor:
    """Turn `x` into a view of itself. Its other aliases keep their shapes."""
    if isinstance(x._history, Leaf):
        if state.recording:
            raise RuntimeError(
                f"{name}: cannot reshape a leaf tensor that requires grad. Do it inside "
                f"`with lucid.no_grad():`, or use .{name[:-1]}()."
            )
        x._take_values(view())
        return x
    with enable_grad():
        result = view() if x._history else None
    result = view() if result is None else result
    x._data, x._alias = result._array, result._alias
    x._set_node(result._node)
    return x


def _triangle(name: str, x: Tensor, diagonal: int) -> Tensor:
    if x.ndim < 2:
        raise RuntimeError(f"{name}: expected at least 2 dimensions, got shape {x.shape}")
    rows, columns = x._data.shape[-2:]
    first = min(max(integer(diagonal, name), -rows), columns)
    return record(Triangle(name == "triu", first), x)


def _two_axes(name: str, dim1: int, dim2: int, ndim: int) -> tuple[int, int]:
    first, second = (axis_of(dim, ndim, name, scalar_ok=False) for dim in (dim1, dim2))
    if first == second:
        raise RuntimeError(f"{name}: dimensions {dim1} and {dim2} are the same axis")
    return first, second


def _diagonal_steps(name: str, shape: Shape, offset: int, dim1: int, dim2: int) -> list[View]:
    """Return the fewest views that lead to a diagonal."""
    axes, offset = _two_axes(name, dim1, dim2, len(shape)), integer(offset, name)
    order = (*[axis for axis in range(len(shape)) if axis not in axes], *axes)
    steps: list[View] = [] if axes == (len(shape) - 2, len(shape) - 1) else [Permute(order)]
    rows, columns, top, left = shape[axes[0]], shape[axes[1]], max(-offset, 0), max(offset, 0)
    size = max(min(rows - top, columns - left), 0)
    if not size == rows == columns:
        spans = [slice(start, start + size) if size else slice(0, 0) for start in (top, left)]
        steps.append(Slice((*[slice(None)] * (len(shape) - 2), *spans)))
    return [*steps, Diagonal()]


class StridedMethods(TensorBase):
    __slots__ = ()

    layout = Layout.strided

    def stride(self: Tensor, dim: int | None = None) -> Any:
        """Return the step between neighbours along each axis, or along `dim`, in elements."""
        layout = reported(self)
        strides = tuple(stride // layout.itemsize for stride in layout.strides)
        return strides if dim is None else strides[axis_of(dim, self.ndim, "stride")]

    def storage_offset(self: Tensor) -> int:
        """Return the position of the first element in the storage."""
        if self._alias is None or not self.numel():
            return 0
        root = np.empty(self._alias.storage.array.shape, self._root_dtype())
        view = replay(numpy_xp, root, self._alias.steps)
        return (view.ctypes.data - root.ctypes.data) // view.itemsize

    def _root_dtype(self: Tensor) -> np.dtype[Any]:
        return wrap(aliasing.alias_of(self).storage.array).dtype.numpy

    def data_ptr(self: Tensor) -> int:
        """Return a number that is equal for tensors that start at one place in one storage.

        On the CPU it is the address of the first element. With no values it is 0.
        """
        if self.is_meta or not self._data.size:
            return 0
        if type(self._array) is np.ndarray:
            return pin(self).ctypes.data
        return id(aliasing.alias_of(self).storage) * 2**40 + self.storage_offset() * self.itemsize

    def untyped_storage(self: Tensor) -> UntypedStorage:
        """Return the memory that this tensor shares with its views."""
        return storage_of(self)

    def storage(self: Tensor) -> TypedStorage:
        """Return `untyped_storage()`, counted in elements."""
        return TypedStorage(wrap_storage=storage_of(self), dtype=self.dtype)

    def is_set_to(self: Tensor, tensor: Tensor) -> bool:
        """Tell whether two tensors are the same elements of the same storage."""
        ours, theirs = [(x.shape, x.stride(), x.storage_offset()) for x in (self, tensor)]
        return storage_of(self) is storage_of(tensor) and ours == theirs

    def _is_view(self: Tensor) -> bool:
        return self._alias is not None and bool(self._alias.path)

    @property
    def _version(self: Tensor) -> int:
        """A number that rises with each write to the storage."""
        return aliasing.last_write(self)

    def is_contiguous(self: Tensor, memory_format: MemoryFormat | None = None) -> bool:
        """Tell whether the strides are those of C order or, on request, of channels-last order."""
        rank = {MemoryFormat.channels_last: 4, MemoryFormat.channels_last_3d: 5}
        if memory_format in rank:
            return self.ndim == rank[memory_format] and self.movedim(1, -1).is_contiguous()
        return is_contiguous(self)

    def contiguous(self: Tensor, memory_format: MemoryFormat | None = None) -> Tensor:
        """Return this tensor if it is contiguous, and a copy otherwise."""
        if is_contiguous(self):
            return self
        return record(ReshapeCopy(self._data.shape), self)

    def unfold(self: Tensor, dimension: int, size: int, step: int) -> Tensor:
        """Return a view of the windows along `dimension`, each in a new last axis.

        >>> lucid.arange(5).unfold(0, 3, 2).tolist()
        [[0, 1, 2], [2, 3, 4]]
        """
        axis = axis_of(dimension, self.ndim, "unfold")
        length = self.shape[axis] if self.ndim else 1
        if not 0 <= size <= length or step <= 0:
            raise RuntimeError(
                f"unfold: cannot take windows of size {size} and step {step} from {length} entries"
            )
        if not self.ndim:
            return self.reshape(1)[:size]
        windows = Restride(((length - size) // step + 1, size), (min(step, length), 1))
        return record(windows, self.movedim(axis, -1)).movedim(-2, axis)

    def as_strided(
        self: Tensor, size: Sequence[int], stride: Sequence[int], storage_offset: int | None = None
    ) -> Tensor:
        """Return a view of the storage with any shape and strides, which must stay inside it."""
        shape, strides = sizes((size,), "as_strided"), sizes((stride,), "as_strided")
        if len(shape) != len(strides):
            raise RuntimeError(f"as_strided: size {shape} and stride {strides} differ in length")
        offset = self.storage_offset() if storage_offset is None else storage_offset
        reach = extent(shape, strides)
        strides = tuple(min(step, reach) for step in strides)  # a longer one is never taken
        storage = aliasing.alias_of(self).storage
        in_order = not storage.pinned or storage.array.flags.c_contiguous
        for root in _roots(self) if in_order and offset >= 0 else ():
            start = offset - root.storage_offset() if reach else 0
            usable = root.dtype is self.dtype and root.is_contiguous()
            if usable and 0 <= start <= root.numel() - reach:
                return record(Restride(shape, strides), root.view(-1)[start : start + reach])
        raise RuntimeError(
            f"as_strided: size {shape}, stride {tuple(stride)} and offset {offset} reach outside "
            f"the contiguous tensor that this one, of shape {self.shape}, is a view of"
        )

    def as_strided_scatter(
        self: Tensor,
        src: Tensor,
        size: Sequence[int],
        stride: Sequence[int],
        storage_offset: int | None = None,
    ) -> Tensor:
        """Return a copy in which `src` replaces the `as_strided` view of that copy."""
        out = like_all(self.clone(), src)
        if (view := out.as_strided(size, stride, storage_offset)).shape != src.shape:
            raise RuntimeError(
                f"as_strided_scatter: expected values of shape {view.shape}, got {src.shape}"
            )
        view.copy_(src)
        return out

    @numpy_keywords
    def squeeze_(self: Tensor, dim: Dims = None) -> Tensor:
        """Do `squeeze` in place."""
        return _become(self, "squeeze_", lambda: self.squeeze(dim))

    @numpy_keywords
    def unsqueeze_(self: Tensor, dim: int) -> Tensor:
        """Do `unsqueeze` in place."""
        return _become(self, "unsqueeze_", lambda: self.unsqueeze(dim))

    def transpose_(self: Tensor, dim0: int, dim1: int) -> Tensor:
        """Do `transpose` in place."""
        return _become(self, "transpose_", lambda: self.transpose(dim0, dim1))

    def t_(self: Tensor) -> Tensor:
        """Do `t` in place."""
        return _become(self, "t_", self.t)

    def resize_(self: Tensor, *size: Any) -> Tensor:
        """Take another shape, keeping the first elements. To grow, it moves and adds zeros."""
        shape = sizes(size, "resize_")
        if shape == self.shape:
            return self
        if self.requires_grad:
            raise RuntimeError("resize_: cannot resize a tensor that requires grad")
        flat, count = self.reshape(-1), int(np.prod(shape))
        if count > len(flat):
            flat = self.new_zeros(count).slice_scatter(flat, 0, 0, len(flat))
        return _become(self, "resize_", lambda: flat[:count].view(shape))

    def resize_as_(self: Tensor, the_template: Tensor) -> Tensor:
        """Return `self.resize_(the_template.shape)`."""
        return self.resize_(the_template.shape)

    def diagonal(self: Tensor, offset: int = 0, dim1: int = 0, dim2: int = 1) -> Tensor:
        """Return a view in which a diagonal of two axes replaces them, as the last axis."""
        x = self
        for step in _diagonal_steps("diagonal", self._data.shape, offset, dim1, dim2):
            x = record(step, x)
        return x

    def diag_embed(self: Tensor, offset: int = 0, dim1: int = -2, dim2: int = -1) -> Tensor:
        """Return matrices, in `dim1` and `dim2`, that have the last axis as a diagonal."""
        if not self.ndim:
            raise RuntimeError("diag_embed: expected at least 1 dimension, got a 0-d tensor")
        shape = list(self.shape[:-1])
        for axis in sorted(_two_axes("diag_embed", dim1, dim2, self.ndim + 1)):
            shape.insert(axis, self.shape[-1] + abs(integer(offset, "diag_embed")))
        steps = _diagonal_steps("diag_embed", tuple(shape), offset, dim1, dim2)
        return record(Placed(tuple(shape), [steps]), self)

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
        steps = _diagonal_steps("diagonal_scatter", self.shape, offset, dim1, dim2)
        return with_part("diagonal_scatter", self, src, steps)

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
        return update(self, "tril_", StridedMethods.tril, diagonal)

    def triu_(self: Tensor, diagonal: int = 0) -> Tensor:
        """Do `triu` in place."""
        return update(self, "triu_", StridedMethods.triu, diagonal)

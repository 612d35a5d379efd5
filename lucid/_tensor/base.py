"""What a tensor is made of, and the facts that it reports about itself."""

import math
from typing import TYPE_CHECKING, Any, ClassVar, Self, overload

import numpy as np

from lucid._backend.devices import CPU, GPU, META, Device
from lucid._backend.dtypes import BY_NATIVE, DType
from lucid._backend.kinds import KINDS
from lucid._backend.types import Array
from lucid._graph import Node
from lucid._graph.modes import state
from lucid._tensor.arguments import axis_of

if TYPE_CHECKING:
    from lucid._tensor.aliasing import Alias

__all__ = ["Size", "Tensor", "TensorBase", "wrap"]


class Size(tuple[int, ...]):
    """The shape of a tensor: a tuple that can count its elements."""

    __slots__ = ()

    def numel(self) -> int:
        return math.prod(self)

    def __getitem__(self, key: Any) -> Any:
        item = tuple.__getitem__(self, key)
        return Size(item) if type(key) is slice else item

    def __add__(self, other: Any) -> Any:
        return Size((*self, *other)) if isinstance(other, tuple) else NotImplemented

    def __repr__(self) -> str:
        return f"lucid.Size({list(self)})"

    def __str__(self) -> str:
        return tuple.__repr__(self)


class Count(int):
    """`t.size`: the number of elements, as in NumPy, and callable, as in PyTorch."""

    _shape: tuple[int, ...]

    @overload
    def __call__(self, dim: None = None) -> Size: ...
    @overload
    def __call__(self, dim: int) -> int: ...
    def __call__(self, dim: int | None = None) -> Any:
        if dim is None:
            return Size(self._shape)
        return self._shape[axis_of(dim, len(self._shape), "size", scalar_ok=False)]

    def __reduce__(self) -> tuple[Any, ...]:
        return int, (int(self),)


class Flag(int):
    """A truth value that gives the same answer whether or not it is called."""

    __slots__ = ()

    def __call__(self) -> bool:
        return bool(self)

    def __repr__(self) -> str:
        return repr(bool(self))


_YES, _NO = Flag(True), Flag(False)


class TensorBase:
    """An array, its node in the graph, and its ties to tensors that share its memory.

    `_data` and `_node` are current if `_alias` is None. Otherwise a write through another
    tensor may have outdated them, and `_array` and `_history` bring them up to date.
    """

    __slots__ = ("__dict__", "__weakref__", "_alias", "_data", "_node")

    _data: Array
    _node: Node | None
    _alias: "Alias | None"
    _grad: "Tensor | None" = None
    #: The time of the last write that was made through this tensor.
    _written = 0
    _public: ClassVar["type[Tensor]"]
    #: `record`. A sparse matrix has its own, for the few operations that it takes.
    _record: ClassVar[Any]
    #: For each device, the `xp` that works on tensors.
    _namespaces: ClassVar[Any]

    @staticmethod
    def _wrap(array: Array, node: Node | None = None) -> "Tensor":
        """Make a tensor of an array, without copying it."""
        tensor = _new(TensorBase._public)
        is_scalar = type(array) is not np.ndarray and isinstance(array, np.generic)
        tensor._data = np.asarray(array) if is_scalar else array
        tensor._node = node
        tensor._alias = None
        return tensor

    @property
    def _array(self) -> Array:
        state.looked = True
        return self._current

    @property
    def _current(self) -> Array:
        """The array, for code that reads only its type and layout."""
        alias = self._alias
        if alias is not None and alias.stamp != alias.storage.stamp:
            alias.refresh(self)
        return self._data

    @property
    def _history(self) -> Node | None:
        alias = self._alias
        if alias is not None and alias.stamp != alias.storage.stamp:
            alias.refresh(self)
        return self._node

    @property
    def _varies(self) -> bool:
        """Whether a derivative of either mode passes through it."""
        return (state.recording and self._history is not None) or state.has_tangent(self._current)

    def _set_node(self, node: Node | None) -> None:
        """Continue from another node, which takes over a kept gradient and the wish for it."""
        old, self._node = self._node, node
        if node is not None and old is not None and old.watch and old.watch.keep:
            watch = node.watched()
            watch.keep, watch.grad = True, old.watch.grad if watch.grad is None else watch.grad

    @property
    def shape(self) -> Size:
        """The size of each dimension."""
        return Size(self._data.shape)

    @property
    def size(self) -> Count:
        """The number of elements; `size()` is the shape, and `size(dim)` one entry of it."""
        count = Count(self._data.size)
        count._shape = self._data.shape
        return count

    @property
    def ndim(self) -> int:
        """The number of dimensions."""
        return self._data.ndim

    @property
    def dtype(self) -> DType:
        """The type of the elements."""
        return BY_NATIVE[self._data.dtype]

    @property
    def device(self) -> Device:
        """Where the elements are: `"cpu"`, `"gpu"`, or nowhere, on `"meta"`."""
        return KINDS[type(self._data)].device

    @property
    def is_cpu(self) -> Flag:
        """Whether it is on the CPU. It may be read or called."""
        return _YES if KINDS[type(self._data)].device is CPU else _NO

    @property
    def is_gpu(self) -> Flag:
        """Whether it is on the GPU. It may be read or called."""
        return _YES if KINDS[type(self._data)].device is GPU else _NO

    @property
    def is_meta(self) -> bool:
        """Whether it has no values."""
        return KINDS[type(self._data)].device is META

    is_cuda = is_mps = is_gpu
    is_xpu = is_quantized = is_nested = False

    @property
    def itemsize(self) -> int:
        """The bytes in one element."""
        return self._data.itemsize

    @property
    def nbytes(self) -> int:
        """The bytes in all elements."""
        return self._data.nbytes

    def dim(self) -> int:
        """Return the number of dimensions."""
        return self._data.ndim

    def numel(self) -> int:
        """Return the number of elements."""
        return self._data.size

    ndimension, nelement = dim, numel

    def element_size(self) -> int:
        """Return the bytes in one element."""
        return self._data.itemsize

    def is_floating_point(self) -> bool:
        """Tell whether the dtype is a real floating-point one."""
        return self.dtype.is_floating_point

    def is_complex(self) -> bool:
        """Tell whether the dtype is complex."""
        return self.dtype.is_complex

    def is_signed(self) -> bool:
        """Tell whether the dtype can hold negative numbers."""
        return self.dtype.is_signed

    def __len__(self) -> int:
        if not self._data.ndim:
            raise TypeError("len() of a 0-d tensor")
        return self._data.shape[0]

    def share_memory_(self) -> Self:
        raise NotImplementedError(
            "share_memory_: Lucid keeps no tensors in memory shared between processes; "
            "use lucid.distributed to train in several"
        )


_new = object.__new__
wrap = TensorBase._wrap

# The modules below the finished class annotate with it, and test instances against its base.
if TYPE_CHECKING:
    from lucid._tensor.tensor import Tensor
else:
    Tensor = TensorBase

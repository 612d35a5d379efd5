"""What subclasses of `Tensor` are built with."""

from __future__ import annotations

from typing import Any, TypeVar

from lucid import _tree
from lucid._ops.views import Slice
from lucid._tensor import overriding
from lucid._tensor.base import Tensor, TensorBase
from lucid._tensor.recording import record

T = TypeVar("T", bound=TensorBase)


class SubclassingMethods(TensorBase):
    __slots__ = ()

    def as_subclass(self: Tensor, cls: type[T]) -> T:
        """Return a view of this tensor that is an instance of `cls`, as its results will be.

        >>> class Image(lucid.Tensor): ...
        >>> type(lucid.ones(2).as_subclass(Image) + 1).__name__
        'Image'
        """
        if not (isinstance(cls, type) and issubclass(cls, TensorBase)):
            raise TypeError(f"as_subclass: expected a subclass of Tensor, got {cls!r}")
        plain: Any = TensorBase._public
        overriding.notice(cls := plain if cls == plain else cls)  # `lucid.torch.Tensor` equals it
        view, made = record(Slice(()), self), object.__new__(cls)
        made._data, made._node, made._alias = view._data, view._node, view._alias
        return made

    @staticmethod
    def _make_subclass(cls: type[T], data: Tensor, require_grad: bool = False) -> T:
        """Return a leaf of the class `cls` that shares the values of `data`."""
        with overriding.Without("subclasses"):
            made: Any = data.detach().as_subclass(cls)
            made._become_alias_of(made.detach())
            return made.requires_grad_(require_grad)

    @classmethod
    def __torch_function__(cls, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        """Call a function as for plain tensors, and make its results instances of this class."""
        if not all(issubclass(cls, kind) for kind in types):
            return NotImplemented
        with overriding.Without("subclasses"):
            result = func(*args, **kwargs or {})
        if not _tree.leaves(result, TensorBase):
            return result
        return _tree.mapped(
            lambda x: x if isinstance(x, cls) else x.as_subclass(cls), result, Tensor
        )

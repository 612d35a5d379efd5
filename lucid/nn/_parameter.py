"""Tensors that a module registers when they are assigned to one of its attributes."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, ClassVar, NoReturn, Self

import lucid
from lucid._tensor import Tensor, overriding

if TYPE_CHECKING:
    from lucid._backend.devices import DeviceLike
    from lucid._backend.dtypes import DType

__all__ = ["Buffer", "Parameter", "UninitializedBuffer", "UninitializedParameter"]


def _loses_behaviour(old: Any, new: type) -> bool:
    own = getattr(old.__torch_function__, "__func__", None)
    return not issubclass(new, old) and own is not Tensor.__torch_function__.__func__  # type: ignore[attr-defined]


def _alias(cls: type[Tensor], data: Tensor | None) -> Any:
    """Return an instance of `cls` that shares the storage of `data` and has no history."""
    if data is None:
        data = lucid.empty(0)
    elif not isinstance(data, Tensor):
        raise TypeError(
            f"{cls.__name__}: expected a tensor, got {type(data).__name__}. "
            "Wrap the values in lucid.tensor(...) first."
        )
    elif overriding.overriders((data,)) and _loses_behaviour(type(data), cls):
        raise NotImplementedError(
            f"Lucid lacks a {cls.__name__} that is also a {type(data).__name__}. "
            "Subclass Parameter, or pass .as_subclass(lucid.Tensor)."
        )
    overriding.notice(cls)
    alias = Tensor.__new__(cls)
    alias._become_alias_of(data)
    return alias


class Parameter(Tensor):
    """A tensor that a module lists in `parameters()`. It shares its values with `data`.

    >>> nn.Parameter(lucid.zeros(2)).requires_grad
    True
    """

    _copies_grad = False  # a copied model starts with no gradients
    __torch_function__: Any = staticmethod(overriding.disabled)

    # Built in `__new__`, as in PyTorch, so that subclasses written for it work unchanged.
    def __new__(cls, data: Tensor | None = None, requires_grad: bool = True) -> Self:
        parameter = _alias(cls, data)
        parameter.requires_grad = requires_grad
        return parameter

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        pass

    def __repr__(self) -> str:
        return f"Parameter containing:\n{super().__repr__()}"


class Buffer(Tensor):
    """A tensor that a module lists in `buffers()`, and in `state_dict()` if `persistent`."""

    persistent: bool
    __torch_function__: Any = staticmethod(overriding.disabled)

    def __new__(cls, data: Tensor | None = None, *, persistent: bool = True) -> Self:
        buffer = _alias(cls, data)
        buffer.requires_grad = data is not None and data.requires_grad
        buffer.persistent = persistent
        return buffer

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        pass


class Uninitialized(Tensor):
    """A placeholder with a dtype and a device, whose shape a lazy module finds later."""

    cls_to_become: ClassVar[type[Tensor]]

    def materialize(
        self, shape: Sequence[int], device: DeviceLike | None = None, dtype: DType | None = None
    ) -> None:
        """Become an ordinary tensor of this shape, filled with zeros, keeping `id(self)`."""
        values = lucid.zeros(tuple(shape), dtype=dtype or self.dtype, device=device or self.device)
        self.__class__ = self.cls_to_become  # type: ignore[assignment]
        self.data = values

    def numel(self) -> NoReturn:
        """Raise, since counting a model's parameters now would silently leave this one out."""
        raise RuntimeError(
            f"{type(self).__name__} has no shape or values yet. "
            "Call the lazy module on an input, or load a state_dict into it, first."
        )

    def __repr__(self) -> str:
        return f"<{type(self).__name__}>"


class UninitializedParameter(Uninitialized, Parameter):
    """A parameter whose shape is not known yet; `materialize` makes it a `Parameter`."""

    cls_to_become = Parameter

    def __new__(
        cls,
        requires_grad: bool = True,
        device: DeviceLike | None = None,
        dtype: DType | None = None,
    ) -> Self:
        return Parameter.__new__(cls, lucid.empty(0, dtype=dtype, device=device), requires_grad)


class UninitializedBuffer(Uninitialized, Buffer):
    """A buffer whose shape is not known yet; `materialize` makes it a `Buffer`."""

    cls_to_become = Buffer

    def __new__(
        cls,
        requires_grad: bool = False,
        device: DeviceLike | None = None,
        dtype: DType | None = None,
        persistent: bool = True,
    ) -> Self:
        data = lucid.empty(0, dtype=dtype, device=device).requires_grad_(requires_grad)
        return Buffer.__new__(cls, data, persistent=persistent)


def is_lazy(value: object) -> bool:
    """Return whether `value` is a parameter or buffer that has no shape yet."""
    return isinstance(value, Uninitialized)

"""Attributes that are worked out at each read, so that they follow the tensors they come from."""

from collections.abc import Callable, Mapping
from typing import Any, Generic, Self, TypeVar

from lucid import Tensor
from lucid.distributions._arguments import common_form, converted
from lucid.distributions._formulas import evaluate
from lucid.distributions.constraints import Constraint
from lucid.distributions.utils import lazy_property

_Value = TypeVar("_Value")


class derived(lazy_property, Generic[_Value]):
    """A property that an attribute of the instance can replace. It keeps nothing."""

    def __init__(self, wrapped: Callable[[Any], _Value]) -> None:
        super().__init__(wrapped)

    def __get__(self, instance: Any, owner: type | None = None) -> _Value:
        return self if instance is None else self.wrapped(instance)  # type: ignore[return-value]


class parameter(lazy_property):
    """A tensor whose last `event_dim` axes belong to one distribution of the batch.

    One that has the batch's shape, dtype and device is a plain attribute, which hides this. Any
    other stays in `_given`, and is converted and broadcast at each read. An `event_dim` of None
    means no broadcasting. As a decorator, it takes the formula to use when nothing was given.
    """

    def __init__(self, event_dim: int | None = 0) -> None:
        self.event_dim, self.is_optional = event_dim, False

    def __call__(self, compute: Callable[[Any], Tensor]) -> Self:
        super().__init__(compute)
        self.is_optional = True
        return self

    def __set_name__(self, owner: type, name: str) -> None:
        self.name = name

    def __get__(self, instance: Any, owner: type | None = None) -> Tensor:
        if instance is None:
            return self  # type: ignore[return-value]
        if self.name in instance._given:
            x = converted(instance._given[self.name], *common_form(instance._tensors()))
        elif not self.is_optional or self.name in instance._vacant:
            raise AttributeError(f"{type(instance).__name__} has no attribute {self.name!r}")
        elif instance._rounded_to is None:
            x = evaluate(self.wrapped, instance)
        else:
            return self.wrapped(instance)
        if self.event_dim is None:
            return x
        shape = instance.batch_shape + x.shape[x.ndim - self.event_dim :]
        return x if x.shape == shape else x.expand(shape)


class refined_constraints:
    """The `arg_constraints` of a class, of which an instance can state some more exactly."""

    def __init__(
        self, refine: Callable[[Any], Mapping[str, Constraint]], **general: Constraint
    ) -> None:
        self.refine, self.general = refine, general

    def __get__(self, instance: Any, owner: type | None = None) -> Mapping[str, Constraint]:
        return self.general if instance is None else {**self.general, **self.refine(instance)}

"""What all transforms share, and their inverses."""

import weakref
from collections.abc import Sequence
from typing import Any

from lucid import Tensor
from lucid.distributions import constraints


class Transform:
    """The base class: a map from the constraint `domain` to the constraint `codomain`.

    A subclass sets those two, and defines `_call`, `_inverse` and `log_abs_det_jacobian`. With
    `cache_size=1` it remembers its last input and result. Given that very result, the inverse is
    then the very input, even where rounding has made the map lose it. What is remembered does not
    follow later changes to a parameter or to the input.
    """

    #: Whether the inverse undoes the map throughout the domain.
    bijective: Any = False
    domain: Any
    codomain: Any

    def __init__(self, cache_size: int = 0) -> None:
        if cache_size not in (0, 1):
            raise ValueError(f"{type(self).__name__}: cache_size must be 0 or 1, got {cache_size}")
        self._cache_size = cache_size
        self._inv: Any = None
        if cache_size:
            self._cached_x_y: tuple[Any, Any] = None, None
        super().__init__()

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "_inv": None}  # a weak reference cannot be pickled

    @property
    def event_dim(self) -> int:
        """How many last axes the map takes together, if its results have as many."""
        if self.domain.event_dim != self.codomain.event_dim:
            raise ValueError(
                f"{type(self).__name__} changes the number of axes: ask its domain or its codomain "
                "for event_dim"
            )
        return self.domain.event_dim

    @property
    def inv(self) -> "Transform":
        """The inverse, whose own `inv` is this transform."""
        inverse = self._inv and self._inv()
        if inverse is None:
            inverse = self._inverted()
            self._inv = weakref.ref(inverse)
        return inverse

    def _inverted(self) -> "Transform":
        return _InverseTransform(self)

    @property
    def sign(self) -> Any:
        """1 where the map rises and -1 where it falls, for a bijection of one number."""
        raise self._lacks("sign")

    def with_cache(self, cache_size: int = 1) -> "Transform":
        """Return the same map with another `cache_size`."""
        return self if cache_size == self._cache_size else self._rebuilt(cache_size)

    def _rebuilt(self, cache_size: int) -> "Transform":
        if type(self).__init__ is not Transform.__init__:
            raise self._lacks("with_cache")
        return type(self)(cache_size=cache_size)

    def __call__(self, x: Tensor) -> Tensor:
        if not self._cache_size:
            return self._call(x)
        if x is not self._cached_x_y[0]:
            self._cached_x_y = x, self._call(x)
        return self._cached_x_y[1]

    def _inv_call(self, y: Tensor) -> Tensor:
        if not self._cache_size:
            return self._inverse(y)
        if y is not self._cached_x_y[1]:
            self._cached_x_y = self._inverse(y), y
        return self._cached_x_y[0]

    def _call(self, x: Tensor) -> Tensor:
        raise self._lacks("_call")

    def _inverse(self, y: Tensor) -> Tensor:
        raise self._lacks("_inverse")

    def log_abs_det_jacobian(self, x: Tensor, y: Tensor) -> Tensor:
        """Return the logarithm of how much volumes grow at `x`, which the map sends to `y`."""
        raise self._lacks("log_abs_det_jacobian")

    def forward_shape(self, shape: Sequence[int]) -> Any:
        """Return the shape of the result for an input of this shape."""
        return shape

    def inverse_shape(self, shape: Sequence[int]) -> Any:
        """Return the shape of the input for a result of this shape."""
        return shape

    def _lacks(self, what: str) -> NotImplementedError:
        return NotImplementedError(f"{type(self).__name__} has no {what}")

    def __repr__(self) -> str:
        return f"{type(self).__name__}()"


class Fixed(Transform):
    """A transform with no parameters, so that all instances of its class are equal."""

    def __eq__(self, other: object) -> bool:
        return type(other) is type(self)

    def __hash__(self) -> int:
        return hash(type(self))


class _InverseTransform(Transform):
    """The inverse of a transform, which it shares its cache with."""

    def __init__(self, transform: Transform) -> None:
        super().__init__(transform._cache_size)
        self._inv = transform

    def __getstate__(self) -> dict[str, Any]:
        return dict(vars(self))

    @constraints.dependent_property(is_discrete=False)
    def domain(self) -> Any:
        return self._inv.codomain

    @constraints.dependent_property(is_discrete=False)
    def codomain(self) -> Any:
        return self._inv.domain

    @property
    def bijective(self) -> bool:
        return self._inv.bijective

    @property
    def sign(self) -> Any:
        return self._inv.sign

    @property
    def inv(self) -> Transform:
        return self._inv

    def with_cache(self, cache_size: int = 1) -> Transform:
        return self._inv.with_cache(cache_size).inv

    def __call__(self, x: Tensor) -> Tensor:
        return self._inv._inv_call(x)

    def log_abs_det_jacobian(self, x: Tensor, y: Tensor) -> Tensor:
        return -self._inv.log_abs_det_jacobian(y, x)

    def forward_shape(self, shape: Sequence[int]) -> Any:
        return self._inv.inverse_shape(shape)

    def inverse_shape(self, shape: Sequence[int]) -> Any:
        return self._inv.forward_shape(shape)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, _InverseTransform) and self._inv == other._inv

    def __repr__(self) -> str:
        return f"{self._inv!r}.inv"


def joined(constraint: constraints.Constraint, event_dim: int) -> constraints.Constraint:
    """Return a constraint over at least `event_dim` axes."""
    further = event_dim - constraint.event_dim
    return constraints.independent(constraint, further) if further > 0 else constraint


def require_axes(transform: Transform, shape: Sequence[int], count: int) -> None:
    if len(shape) < count:
        raise ValueError(
            f"{type(transform).__name__}: expected at least {count} dimension(s), got shape "
            f"{tuple(shape)}"
        )

"""The sets that a distribution's parameters and values must lie in."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any

import lucid
from lucid import Tensor, linalg

__all__ = [
    "Constraint", "MixtureSameFamilyConstraint", "boolean", "cat", "corr_cholesky", "dependent",
    "dependent_property", "greater_than", "greater_than_eq", "half_open_interval", "independent",
    "integer_interval", "interval", "is_dependent", "less_than", "lower_cholesky",
    "lower_triangular", "multinomial", "nonnegative", "nonnegative_integer", "one_hot", "positive",
    "positive_definite", "positive_integer", "positive_semidefinite", "real", "real_vector",
    "simplex", "square", "stack", "symmetric", "unit_interval",
]  # fmt: skip


class Constraint:
    """A set of values, each of which takes up the last `event_dim` axes of a tensor."""

    is_discrete: Any = False
    event_dim: Any = 0

    def check(self, value: Tensor) -> Tensor:
        """Tell which of the values are in the set."""
        raise NotImplementedError(f"{type(self).__name__} defines no check")

    def _name(self) -> str | None:
        """Return the name that this very object has in this module, if it has one."""
        return next((name for name in __all__ if globals()[name] is self), None)

    def __reduce_ex__(self, protocol: Any) -> Any:
        return self._name() or super().__reduce_ex__(protocol)

    def __repr__(self) -> str:
        options = [repr(value) for name, value in vars(self).items() if not name.startswith("_")]
        name = None if options else self._name()
        return name or f"{type(self).__name__}({', '.join(options)})"


class _Dependent(Constraint):
    """A stand-in for a set that depends on other parameters. A call says what is known of it."""

    def __init__(
        self, *, is_discrete: Any = NotImplemented, event_dim: Any = NotImplemented
    ) -> None:
        self._is_discrete, self._event_dim = is_discrete, event_dim

    @property
    def is_discrete(self) -> bool:
        return self._known("is_discrete", self._is_discrete)

    @property
    def event_dim(self) -> int:
        return self._known("event_dim", self._event_dim)

    def _known(self, name: str, value: Any) -> Any:
        if value is NotImplemented:
            raise NotImplementedError(f"the {name} of this constraint depends on the instance")
        return value

    def __call__(self, **facts: Any) -> "_Dependent":
        known = {"is_discrete": self._is_discrete, "event_dim": self._event_dim}
        return _Dependent(**known | facts)

    def check(self, value: Tensor) -> Tensor:
        raise ValueError("a dependent constraint cannot check values: ask an instance for its own")


class dependent_property(property, _Dependent):
    """A property that gives an instance's constraint, and is a `dependent` on the class."""

    def __init__(
        self,
        fn: Callable[[Any], Any] | None = None,
        *,
        is_discrete: Any = NotImplemented,
        event_dim: Any = NotImplemented,
    ) -> None:
        property.__init__(self, fn)
        _Dependent.__init__(self, is_discrete=is_discrete, event_dim=event_dim)

    def __call__(self, fn: Callable[[Any], Any]) -> Any:  # type: ignore[override]
        return dependent_property(fn, is_discrete=self._is_discrete, event_dim=self._event_dim)


def is_dependent(constraint: Any) -> bool:
    """Tell whether a constraint only stands in for one that depends on other parameters."""
    return isinstance(constraint, _Dependent)


# Numbers


class _Real(Constraint):
    def check(self, value: Tensor) -> Tensor:
        return value == value


class greater_than(Constraint):
    """The numbers above a bound."""

    def __init__(self, lower_bound: float | Tensor) -> None:
        self.lower_bound = lower_bound

    def check(self, value: Tensor) -> Tensor:
        return value > self.lower_bound


class greater_than_eq(Constraint):
    """The numbers from a bound up."""

    def __init__(self, lower_bound: float | Tensor) -> None:
        self.lower_bound = lower_bound

    def check(self, value: Tensor) -> Tensor:
        return value >= self.lower_bound


class less_than(Constraint):
    """The numbers below a bound."""

    def __init__(self, upper_bound: float | Tensor) -> None:
        self.upper_bound = upper_bound

    def check(self, value: Tensor) -> Tensor:
        return value < self.upper_bound


class interval(Constraint):
    """The numbers from one bound to another, both included."""

    def __init__(self, lower_bound: float | Tensor, upper_bound: float | Tensor) -> None:
        self.lower_bound, self.upper_bound = lower_bound, upper_bound

    def check(self, value: Tensor) -> Tensor:
        return (value >= self.lower_bound) & (value <= self.upper_bound)


class half_open_interval(Constraint):
    """The numbers from one bound up to, but not including, another."""

    def __init__(self, lower_bound: float | Tensor, upper_bound: float | Tensor) -> None:
        self.lower_bound, self.upper_bound = lower_bound, upper_bound

    def check(self, value: Tensor) -> Tensor:
        return (value >= self.lower_bound) & (value < self.upper_bound)


def _and_whole(met: Tensor, value: Tensor) -> Tensor:
    return met & (value.detach() % 1 == 0) if value.is_floating_point() else met


class integer_interval(interval):
    """The whole numbers from one bound to another, both included."""

    is_discrete = True

    def check(self, value: Tensor) -> Tensor:
        return _and_whole(super().check(value), value)


class _IntegerGreaterThan(Constraint):
    is_discrete = True

    def __init__(self, lower_bound: int) -> None:
        self.lower_bound = lower_bound

    def check(self, value: Tensor) -> Tensor:
        return _and_whole(value >= self.lower_bound, value)


class _IntegerLessThan(Constraint):
    is_discrete = True

    def __init__(self, upper_bound: int) -> None:
        self.upper_bound = upper_bound

    def check(self, value: Tensor) -> Tensor:
        return _and_whole(value <= self.upper_bound, value)


class _Boolean(Constraint):
    is_discrete = True

    def check(self, value: Tensor) -> Tensor:
        return (value == 0) | (value == 1)


# Vectors


def _wide(value: Tensor) -> tuple[Tensor, float]:
    """Return values in float32 or wider, and the rounding error of the dtype that they had."""
    eps = lucid.finfo(value.dtype).eps if value.is_floating_point() else 0.0
    return value.detach() if value.dtype is lucid.float64 else value.detach().float(), eps


class _Simplex(Constraint):
    event_dim = 1

    def check(self, value: Tensor) -> Tensor:
        x, eps = _wide(value)
        return (x >= 0).all(-1) & ((x.sum(-1) - 1).abs() < (1e-2 if eps > 1e-5 else 1e-5))


class _OneHot(Constraint):
    is_discrete, event_dim = True, 1

    def check(self, value: Tensor) -> Tensor:
        return boolean.check(value).all(-1) & (value.sum(-1) == 1)


class multinomial(Constraint):
    """The vectors of counts that add up to no more than a bound."""

    is_discrete, event_dim = True, 1

    def __init__(self, upper_bound: int) -> None:
        self.upper_bound = upper_bound

    def check(self, x: Tensor) -> Tensor:
        return (x >= 0).all(-1) & (_wide(x)[0].sum(-1) <= self.upper_bound)


# Matrices


def _throughout(met: Tensor) -> Tensor:
    return met.flatten(-2).all(-1)


class _LowerTriangular(Constraint):
    event_dim = 2

    def check(self, value: Tensor) -> Tensor:
        return _throughout(value == value.detach().tril())


class _LowerCholesky(Constraint):
    event_dim = 2

    def check(self, value: Tensor) -> Tensor:
        return lower_triangular.check(value) & (value.diagonal(0, -2, -1) > 0).all(-1)


class _CorrCholesky(Constraint):
    event_dim = 2

    def check(self, value: Tensor) -> Tensor:
        x, eps = _wide(value)
        tolerance = 2 * eps if eps > 1e-5 else 10 * eps * x.shape[-1]
        return lower_cholesky.check(x) & ((x.square().sum(-1).sqrt() - 1).abs() <= tolerance).all(
            -1
        )


class _Square(Constraint):
    event_dim = 2

    def check(self, value: Tensor) -> Tensor:
        if value.shape[-2] != value.shape[-1]:
            return value.new_zeros(value.shape[:-2], dtype=lucid.bool)
        return self._check_square(*_wide(value))

    def _check_square(self, x: Tensor, eps: float) -> Tensor:
        return x.new_ones(x.shape[:-2], dtype=lucid.bool)


class _Symmetric(_Square):
    def _check_square(self, x: Tensor, eps: float) -> Tensor:
        # Rounding errors grow with the variances, however small the covariance between them.
        scale = x.diagonal(0, -2, -1).abs().sqrt()
        size = (scale.unsqueeze(-1) * scale.unsqueeze(-2)).maximum(x.abs())
        return _throughout((x - x.mT).abs() <= 1e-6 + max(1e-4, 2 * eps) * size)


class _PositiveSemidefinite(_Symmetric):
    def _check_square(self, x: Tensor, eps: float) -> Tensor:
        values = linalg.eigvalsh(x.nan_to_num())
        noise = values[..., -1:] * (eps * x.shape[-1])
        return super()._check_square(x, eps) & (values >= -noise).all(-1)


class _PositiveDefinite(_Symmetric):
    def _check_square(self, x: Tensor, eps: float) -> Tensor:
        return super()._check_square(x, eps) & (linalg.cholesky_ex(x).info == 0)


# Sets made of others


def _all_last(met: Tensor, count: int) -> Tensor:
    for _ in range(count):
        met = met.all(-1)
    return met


class independent(Constraint):
    """Another constraint, with further axes counted as part of each value."""

    def __init__(self, base_constraint: Constraint, reinterpreted_batch_ndims: int) -> None:
        self.base_constraint = base_constraint
        self.reinterpreted_batch_ndims = reinterpreted_batch_ndims

    @property
    def is_discrete(self) -> bool:
        return self.base_constraint.is_discrete

    @property
    def event_dim(self) -> int:
        return self.base_constraint.event_dim + self.reinterpreted_batch_ndims

    def check(self, value: Tensor) -> Tensor:
        met = self.base_constraint.check(value)
        if met.ndim < self.reinterpreted_batch_ndims:
            raise ValueError(f"{self}: a value of shape {value.shape} has too few dimensions")
        return _all_last(met, self.reinterpreted_batch_ndims)


class MixtureSameFamilyConstraint(Constraint):
    """The values that meet the constraint of every component, which is its last batch axis."""

    def __init__(self, base_constraint: Constraint) -> None:
        self.base_constraint = base_constraint

    @property
    def is_discrete(self) -> bool:
        return self.base_constraint.is_discrete

    @property
    def event_dim(self) -> int:
        return self.base_constraint.event_dim

    def check(self, value: Tensor) -> Tensor:
        return self.base_constraint.check(value.unsqueeze(-1 - self.event_dim)).all(-1)


class _Joined(Constraint):
    """One constraint for each part of a tensor along `dim`."""

    def __init__(self, cseq: Iterable[Constraint], dim: int = 0) -> None:
        self.cseq, self.dim = list(cseq), dim

    @property
    def is_discrete(self) -> bool:
        return any(part.is_discrete for part in self.cseq)

    def _joined(self, parts: Sequence[Tensor], rank: int, join: Any) -> Tensor:
        """Check the parts of a tensor of `rank` axes, and join the answers as they were."""
        axis, batch = self.dim % rank, rank - self.event_dim
        met = [c.check(part) for c, part in zip(self.cseq, parts, strict=True)]
        if axis >= batch:
            return lucid.stack([_all_last(x, x.ndim - batch) for x in met]).all(0)
        kept = batch - (join is lucid.stack)
        return join([_all_last(x, x.ndim - kept) for x in met], axis)


class cat(_Joined):
    """One constraint for each run of `lengths` along an axis."""

    def __init__(
        self, cseq: Iterable[Constraint], dim: int = 0, lengths: Iterable[int] | None = None
    ) -> None:
        super().__init__(cseq, dim)
        self.lengths = [1] * len(self.cseq) if lengths is None else list(lengths)
        if len(self.lengths) != len(self.cseq):
            raise ValueError(f"cat: got {len(self.cseq)} constraints, but lengths {self.lengths}")

    @property
    def event_dim(self) -> int:
        return max(part.event_dim for part in self.cseq)

    def check(self, value: Tensor) -> Tensor:
        return self._joined(value.split(self.lengths, self.dim), value.ndim, lucid.cat)


class stack(_Joined):
    """One constraint for each slice along an axis. An axis just left of the events joins them."""

    @property
    def event_dim(self) -> int:
        inner = max(part.event_dim for part in self.cseq)
        return inner + 1 if -inner - 1 <= self.dim < 0 else inner

    def check(self, value: Tensor) -> Tensor:
        return self._joined(value.unbind(self.dim), value.ndim, lucid.stack)


dependent = _Dependent()
real = _Real()
real_vector = independent(real, 1)
positive = greater_than(0.0)
nonnegative = greater_than_eq(0.0)
unit_interval = interval(0.0, 1.0)
boolean = _Boolean()
nonnegative_integer = _IntegerGreaterThan(0)
positive_integer = _IntegerGreaterThan(1)
simplex = _Simplex()
one_hot = _OneHot()
lower_triangular = _LowerTriangular()
lower_cholesky = _LowerCholesky()
corr_cholesky = _CorrCholesky()
square = _Square()
symmetric = _Symmetric()
positive_semidefinite = _PositiveSemidefinite()
positive_definite = _PositiveDefinite()

# PyTorch's names for the classes, by which packages register and extend them.
_Cat, _DependentProperty, _IndependentConstraint, _Stack = (
    cat,
    dependent_property,
    independent,
    stack,
)
_GreaterThan, _GreaterThanEq, _LessThan = greater_than, greater_than_eq, less_than
_HalfOpenInterval, _IntegerInterval, _Interval = half_open_interval, integer_interval, interval
_Multinomial = multinomial

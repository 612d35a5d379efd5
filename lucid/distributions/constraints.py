"""The sets that a distribution's parameters and values must lie in."""

from collections.abc import Callable

from lucid import Tensor, linalg

__all__ = [
    "Constraint", "boolean", "greater_than", "independent", "integer_interval", "interval",
    "lower_cholesky", "nonnegative", "positive", "positive_definite", "real", "real_vector",
    "simplex", "unit_interval",
]  # fmt: skip


class Constraint:
    """A set of values, each of which takes up the last `event_dim` axes of a tensor."""

    is_discrete = False
    event_dim = 0

    def check(self, value: Tensor) -> Tensor:
        """Tell which of the values are in the set."""
        raise NotImplementedError(f"{type(self).__name__} defines no check")

    def __repr__(self) -> str:
        return f"{type(self).__name__}({', '.join(map(repr, vars(self).values()))})"


class _Fixed(Constraint):
    """A set with no parameters. Its name in this module pickles it."""

    def __init__(
        self,
        name: str,
        test: Callable[[Tensor], Tensor],
        event_dim: int = 0,
        discrete: bool = False,
    ) -> None:
        self._name, self._test, self.event_dim, self.is_discrete = name, test, event_dim, discrete

    def check(self, value: Tensor) -> Tensor:
        return self._test(value.detach())

    def __reduce__(self) -> str:
        return self._name

    def __repr__(self) -> str:
        return self._name


class greater_than(Constraint):
    """The numbers above a bound."""

    def __init__(self, lower_bound: float | Tensor) -> None:
        self.lower_bound = lower_bound

    def check(self, value: Tensor) -> Tensor:
        """Tell which of the values are above the bound."""
        return value > self.lower_bound


class interval(Constraint):
    """The numbers from one bound to another, both included."""

    def __init__(self, lower_bound: float | Tensor, upper_bound: float | Tensor) -> None:
        self.lower_bound, self.upper_bound = lower_bound, upper_bound

    def check(self, value: Tensor) -> Tensor:
        """Tell which of the values are within the bounds."""
        return (value >= self.lower_bound) & (value <= self.upper_bound)


class integer_interval(interval):
    """The whole numbers from one bound to another, both included."""

    is_discrete = True

    def check(self, value: Tensor) -> Tensor:
        """Tell which of the values are whole, and within the bounds."""
        within = super().check(value)
        return within & (value == value.floor()) if value.is_floating_point() else within


class independent(Constraint):
    """Another constraint, with further axes counted as part of each value."""

    def __init__(self, base_constraint: Constraint, reinterpreted_batch_ndims: int) -> None:
        self.base_constraint = base_constraint
        self.reinterpreted_batch_ndims = reinterpreted_batch_ndims
        self.event_dim = base_constraint.event_dim + reinterpreted_batch_ndims
        self.is_discrete = base_constraint.is_discrete

    def check(self, value: Tensor) -> Tensor:
        """Tell which of the values meet the base constraint throughout."""
        met = self.base_constraint.check(value)
        for _ in range(self.reinterpreted_batch_ndims):
            met = met.all(-1)
        return met

    def __repr__(self) -> str:
        return f"independent({self.base_constraint}, {self.reinterpreted_batch_ndims})"


def _on_simplex(x: Tensor) -> Tensor:
    tolerance = 1e-2 if x.itemsize == 2 else 1e-5
    return (x >= 0).all(-1) & ((x.sum(-1) - 1).abs() < tolerance)


def _is_factor(x: Tensor) -> Tensor:
    return (x == x.tril()).flatten(-2).all(-1) & (x.diagonal(0, -2, -1) > 0).all(-1)


def _is_positive_definite(x: Tensor) -> Tensor:
    # Rounding errors grow with the variances, however small the covariance between them.
    scale = x.diagonal(0, -2, -1).abs().sqrt()
    close = (x - x.mT).abs() <= 1e-6 + 1e-4 * scale.unsqueeze(-1) * scale.unsqueeze(-2)
    return close.flatten(-2).all(-1) & (linalg.cholesky_ex(x).info == 0)


real = _Fixed("real", lambda x: ~x.isnan())
real_vector = independent(real, 1)
positive = greater_than(0.0)
nonnegative = _Fixed("nonnegative", lambda x: x >= 0)
unit_interval = interval(0.0, 1.0)
boolean = _Fixed("boolean", lambda x: (x == 0) | (x == 1), discrete=True)
simplex = _Fixed("simplex", _on_simplex, 1)
lower_cholesky = _Fixed("lower_cholesky", _is_factor, 2)
positive_definite = _Fixed("positive_definite", _is_positive_definite, 2)

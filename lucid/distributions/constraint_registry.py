"""The transform that maps unconstrained numbers into each constraint.

`biject_to(constraint)` is a bijection with a log-determinant, as a sampler needs.
`transform_to(constraint)` may be a cheaper map that is not one, which is enough for an optimizer.

>>> from lucid.distributions import biject_to, constraints
>>> biject_to(constraints.interval(1.0, 5.0))(lucid.tensor(0.0))
tensor(3.)
"""

from collections.abc import Callable
from typing import Any

from lucid import Tensor
from lucid.distributions import constraints, transforms
from lucid.distributions.constraints import Constraint
from lucid.distributions.transforms import AffineTransform, ComposeTransform, Transform

__all__ = ["ConstraintRegistry", "biject_to", "transform_to"]

Factory = Callable[[Any], Transform]


class ConstraintRegistry:
    """A table from classes of constraints to transforms. Call it with a constraint."""

    def __init__(self) -> None:
        self._registry: dict[type, Factory] = {}

    def register(self, constraint: Any, factory: Factory | None = None) -> Any:
        """Have `factory(constraint)` serve a class, or an instance's class. It also decorates."""
        cls = type(constraint) if isinstance(constraint, Constraint) else constraint
        if not (isinstance(cls, type) and issubclass(cls, Constraint)):
            raise TypeError(f"register: expected a Constraint or its class, got {constraint!r}")
        if factory is None:
            return lambda factory: self.register(cls, factory)
        self._registry[cls] = factory
        return factory

    def __call__(self, constraint: Constraint) -> Transform:
        if type(constraint) not in self._registry:
            raise NotImplementedError(f"no transform is registered for {constraint!r}")
        return self._registry[type(constraint)](constraint)


def _moved(first: Transform, loc: Any, scale: Any) -> Transform:
    if not (isinstance(loc, Tensor) or isinstance(scale, Tensor)) and (loc, scale) == (0, 1):
        return first
    return ComposeTransform([first, AffineTransform(loc, scale)])


def _above(constraint: Any) -> Transform:
    return _moved(transforms.ExpTransform(), constraint.lower_bound, 1)


def _between(constraint: Any) -> Transform:
    low, high = constraint.lower_bound, constraint.upper_bound
    return _moved(transforms.SigmoidTransform(), low, high - low)


def _registry(own: dict[Any, Factory]) -> ConstraintRegistry:
    found = ConstraintRegistry()
    shared: dict[Any, Factory] = {
        constraints.real: lambda c: transforms.identity_transform,
        constraints.greater_than: _above,
        constraints.greater_than_eq: _above,
        constraints.less_than: lambda c: _moved(transforms.ExpTransform(), c.upper_bound, -1),
        constraints.interval: _between,
        constraints.half_open_interval: _between,
        constraints.corr_cholesky: lambda c: transforms.CorrCholeskyTransform(),
        constraints.independent: lambda c: transforms.IndependentTransform(
            found(c.base_constraint), c.reinterpreted_batch_ndims
        ),
        constraints.cat: lambda c: transforms.CatTransform(map(found, c.cseq), c.dim, c.lengths),
        constraints.stack: lambda c: transforms.StackTransform(map(found, c.cseq), c.dim),
    }
    for constraint, factory in (shared | own).items():
        found.register(constraint, factory)
    return found


biject_to = _registry({constraints.simplex: lambda c: transforms.StickBreakingTransform()})
transform_to = _registry(
    {
        constraints.simplex: lambda c: transforms.SoftmaxTransform(),
        constraints.lower_cholesky: lambda c: transforms.LowerCholeskyTransform(),
        constraints.positive_definite: lambda c: transforms.PositiveDefiniteTransform(),
        constraints.positive_semidefinite: lambda c: transforms.PositiveDefiniteTransform(),
    }
)

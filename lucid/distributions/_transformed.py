"""The distribution of a function of a random variable."""

from collections.abc import Sequence
from typing import Any, ClassVar

from lucid import Tensor, no_grad
from lucid.distributions import constraints
from lucid.distributions._attributes import derived
from lucid.distributions._distribution import Distribution
from lucid.distributions._independent import Independent
from lucid.distributions._maths import sum_last
from lucid.distributions.transforms import ComposeTransform, Transform


class TransformedDistribution(Distribution):
    """The distribution of samples of `base_distribution` after each of `transforms` in turn.

    >>> from lucid.distributions import Normal, TanhTransform, TransformedDistribution
    >>> squashed = TransformedDistribution(Normal(0.0, 1.0), TanhTransform())
    >>> squashed.cdf(lucid.tensor(0.0)).item()
    0.5
    """

    _parts: ClassVar[tuple[str, ...]] = ("base_dist",)
    base_dist: Any
    transforms: Any

    def __init__(
        self,
        base_distribution: Distribution,
        transforms: Transform | list[Transform],
        validate_args: bool | None = None,
    ) -> None:
        name = type(self).__name__
        steps = list(transforms) if isinstance(transforms, list | tuple) else [transforms]
        if not all(isinstance(step, Transform) for step in steps):
            raise ValueError(f"{name}: expected a Transform or a list of them, got {transforms!r}")
        base, whole = base_distribution, ComposeTransform(steps)
        shape, rank = base.batch_shape + base.event_shape, len(base.event_shape)
        taken, made = whole.domain.event_dim, whole.codomain.event_dim
        if len(shape) < taken:
            raise ValueError(
                f"{name}: the transforms take values of {taken} dimension(s), but the base "
                f"distribution has shape {shape}"
            )
        result = tuple(whole.forward_shape(shape))
        needed = tuple(whole.inverse_shape(result))  # the transforms' parameters may broadcast it
        if needed != shape:
            base = base.expand(needed[: len(needed) - rank])
        self.base_dist = Independent(base, taken - rank) if taken > rank else base
        self.transforms = steps
        split = len(result) - made - max(rank - taken, 0)
        super().__init__(result[:split], result[split:], validate_args)

    @derived
    def has_rsample(self) -> bool:
        return self.base_dist.has_rsample

    @constraints.dependent_property(is_discrete=False)
    def support(self) -> Any:
        if not self.transforms:
            return self.base_dist.support
        last = self.transforms[-1].codomain
        further = len(self.event_shape) - last.event_dim
        return constraints.independent(last, further) if further > 0 else last

    def _forward(self, x: Tensor) -> Tensor:
        for step in self.transforms:
            x = step(x)
        return x

    @no_grad()
    def sample(self, sample_shape: Sequence[int] = ()) -> Tensor:
        return self._forward(self.base_dist.sample(sample_shape))

    def rsample(self, sample_shape: Sequence[int] = ()) -> Tensor:
        return self._forward(self.base_dist.rsample(sample_shape))

    def log_prob(self, value: Tensor) -> Tensor:
        self._validate_sample(value)
        rank, stretch = len(self.event_shape), []
        for step in reversed(self.transforms):
            source = step.inv(value)
            further = rank - step.codomain.event_dim
            stretch.append(sum_last(step.log_abs_det_jacobian(source, value), further))
            value, rank = source, step.domain.event_dim + further
        total = sum_last(self.base_dist.log_prob(value), rank - len(self.base_dist.event_shape))
        for term in stretch:
            total = total - term
        return total

    def _monotonize_cdf(self, value: Tensor) -> Tensor:
        """Return the complement of a probability wherever the transforms reverse the order."""
        sign = ComposeTransform(self.transforms).sign
        if isinstance(sign, Tensor):
            return value.where(sign > 0, 1 - value)
        return value if sign > 0 else 1 - value

    def cdf(self, value: Tensor) -> Tensor:
        for step in reversed(self.transforms):
            value = step.inv(value)
        return self._monotonize_cdf(self.base_dist.cdf(value))

    def icdf(self, value: Tensor) -> Tensor:
        return self._forward(self.base_dist.icdf(self._monotonize_cdf(value)))


class Confined(TransformedDistribution):
    """One whose `rsample` keeps values inside the support, so that `sample` has to use it."""

    has_rsample = True

    @no_grad()
    def sample(self, sample_shape: Sequence[int] = ()) -> Tensor:
        return self.rsample(sample_shape)


class ClosedForm(Confined):
    """One with formulas of its own, which makes `base_dist` and `transforms` only on request."""

    _parts = ()

    def _set_up(self, validate_args: bool | None, **parameters: Any) -> None:
        batch = self._keep(**parameters)
        super(TransformedDistribution, self).__init__(batch, (), validate_args)

"""Mixtures of distributions of one class."""

from collections.abc import Sequence

from lucid import Tensor, no_grad
from lucid.distributions import constraints
from lucid.distributions._arguments import broadcast
from lucid.distributions._discrete import Categorical
from lucid.distributions._distribution import Distribution
from lucid.distributions._formulas import evaluate


class MixtureSameFamily(Distribution):
    """A draw from one of the components along the last batch axis, which a `Categorical` picks.

    >>> from lucid.distributions import Categorical, MixtureSameFamily, Normal
    >>> components = Normal(lucid.tensor([0.0, 4.0]), 1.0)
    >>> MixtureSameFamily(Categorical(lucid.tensor([1.0, 3.0])), components).mean.item()
    3.0
    """

    _parts = ("_mixture_distribution", "_component_distribution")

    def __init__(
        self,
        mixture_distribution: Categorical,
        component_distribution: Distribution,
        validate_args: bool | None = None,
    ) -> None:
        name, weights, components = (
            type(self).__name__,
            mixture_distribution,
            component_distribution,
        )
        if not (isinstance(weights, Categorical) and isinstance(components, Distribution)):
            raise ValueError(
                f"{name}: expected a Categorical and a Distribution, got "
                f"{type(weights).__name__} and {type(components).__name__}"
            )
        count, shape = weights.param_shape[-1], components.batch_shape
        try:
            batch = broadcast(name, weights.batch_shape, shape[:-1])
        except RuntimeError:
            batch = None
        if batch is None or shape[-1:] != (count,):
            raise ValueError(
                f"{name}: weights of shape {weights.param_shape} do not fit components of batch "
                f"shape {shape}"
            )
        self._mixture_distribution, self._num_component = weights, count
        self._component_distribution = (
            components if batch == shape[:-1] else components.expand((*batch, count))
        )
        self._event_ndims = len(components.event_shape)
        super().__init__(batch, components.event_shape, validate_args)

    @property
    def mixture_distribution(self) -> Categorical:
        """The distribution that picks a component."""
        return self._mixture_distribution

    @property
    def component_distribution(self) -> Distribution:
        """The components, as one distribution."""
        return self._component_distribution

    @constraints.dependent_property
    def support(self) -> constraints.Constraint:
        return constraints.MixtureSameFamilyConstraint(self.component_distribution.support)

    def _pad(self, x: Tensor) -> Tensor:
        """Give values an axis for the components."""
        return x.unsqueeze(-1 - self._event_ndims)

    def _pad_mixture_dimensions(self, x: Tensor) -> Tensor:
        """Give weights the axes of an event."""
        return x.reshape((*x.shape, *[1] * self._event_ndims))

    def _average(self, x: Tensor) -> Tensor:
        weights = self._pad_mixture_dimensions(self.mixture_distribution.probs)
        return (weights * x).sum(-1 - self._event_ndims)

    @property
    def mean(self) -> Tensor:
        return self._average(self.component_distribution.mean)

    @property
    def variance(self) -> Tensor:
        means = self.component_distribution.mean
        offsets = means - self._pad(self._average(means))
        return self._average(self.component_distribution.variance + offsets.square())

    @no_grad()
    def sample(self, sample_shape: Sequence[int] = ()) -> Tensor:
        weights, shape = self.mixture_distribution, self._extended_shape(sample_shape)
        if weights.batch_shape != self.batch_shape:
            weights = weights.expand(self.batch_shape)
        picks = self._pad(self._pad_mixture_dimensions(weights.sample(sample_shape)).expand(shape))
        axis = -1 - self._event_ndims
        return self.component_distribution.sample(sample_shape).gather(axis, picks).squeeze(axis)

    def log_prob(self, x: Tensor) -> Tensor:
        self._validate_sample(x)
        weights = evaluate(Categorical._logs, self.mixture_distribution)
        return (self.component_distribution.log_prob(self._pad(x)) + weights).logsumexp(-1)

    def cdf(self, x: Tensor) -> Tensor:
        shares = self.component_distribution.cdf(self._pad(x))
        return (shares * self.mixture_distribution.probs).sum(-1)

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self.mixture_distribution}, {self.component_distribution})"

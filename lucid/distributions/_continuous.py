"""Distributions with elementary densities on the real line."""

import math
from collections.abc import Sequence

import lucid
from lucid import Tensor, special
from lucid.distributions import _noise, constraints
from lucid.distributions._attributes import parameter, refined_constraints
from lucid.distributions._distribution import Distribution, ExponentialFamily
from lucid.distributions._formulas import exact_formula, formula
from lucid.distributions._maths import LOG_ROOT_TWO_PI, LOG_TWO, absolute


class LocationAndScale(Distribution):
    """A symmetric distribution, moved by `loc` and stretched by `scale`."""

    has_rsample = True
    arg_constraints = {"loc": constraints.real, "scale": constraints.positive}
    support = constraints.real
    loc, scale = parameter(), parameter()

    @property
    def mean(self) -> Tensor:
        return self.loc

    mode = mean


class Normal(LocationAndScale, ExponentialFamily):
    """The normal distribution with mean `loc` and standard deviation `scale`.

    >>> normal = lucid.distributions.Normal(lucid.zeros(3), 1.0)
    >>> normal.rsample((5,)).shape, normal.cdf(lucid.zeros(3)).tolist()
    (lucid.Size([5, 3]), [0.5, 0.5, 0.5])
    """

    _mean_carrier_measure = 0

    def __init__(
        self, loc: Tensor | float, scale: Tensor | float, validate_args: bool | None = None
    ) -> None:
        super().__init__(self._keep(loc=loc, scale=scale), (), validate_args)

    @property
    def stddev(self) -> Tensor:
        return self.scale

    @property
    def variance(self) -> Tensor:
        return self.scale.square()

    @formula
    def rsample(self, sample_shape: Sequence[int] = ()) -> Tensor:
        noise = _noise.normal(self._extended_shape(sample_shape), self.loc)
        return _noise.finite(self.loc + self.scale * noise, self._rounded_to)

    @formula
    def log_prob(self, value: Tensor) -> Tensor:
        score = (value - self.loc) / self.scale
        return (-LOG_ROOT_TWO_PI - self.scale.log()).addcmul(score * -0.5, score)

    @exact_formula
    def cdf(self, value: Tensor) -> Tensor:
        return special.ndtr((value - self.loc) / self.scale)

    @exact_formula
    def icdf(self, value: Tensor) -> Tensor:
        return self.loc + self.scale * special.ndtri(value)

    def entropy(self) -> Tensor:
        return self.scale.log() + (0.5 + LOG_ROOT_TWO_PI)

    @property
    def _natural_params(self) -> tuple[Tensor, ...]:
        return self.loc / self.variance, -0.5 / self.variance

    def _log_normalizer(self, x: Tensor, y: Tensor) -> Tensor:
        return 0.5 * (-math.pi / y).log() - x * x / (4 * y)


class Laplace(LocationAndScale):
    """The distribution whose density falls exponentially on both sides of `loc`.

    >>> lucid.distributions.Laplace(0.0, 2.0).variance.item()
    8.0
    """

    def __init__(
        self, loc: Tensor | float, scale: Tensor | float, validate_args: bool | None = None
    ) -> None:
        super().__init__(self._keep(loc=loc, scale=scale), (), validate_args)

    @property
    def stddev(self) -> Tensor:
        return self.scale * math.sqrt(2)

    @property
    def variance(self) -> Tensor:
        return self.scale.square() * 2

    @formula
    def rsample(self, sample_shape: Sequence[int] = ()) -> Tensor:
        noise = _laplace_quantile(_noise.uniform(self._extended_shape(sample_shape)))
        return _noise.finite(self.loc + self.scale * noise.to(self.loc), self._rounded_to)

    @formula
    def log_prob(self, value: Tensor) -> Tensor:
        return -(value - self.loc).abs() / self.scale - (self.scale.log() + LOG_TWO)

    @exact_formula
    def cdf(self, value: Tensor) -> Tensor:
        score = (value - self.loc) / self.scale
        tail = 0.5 * (-absolute(score)).exp()
        return tail.where(score < 0, 1 - tail)

    @formula
    def icdf(self, value: Tensor) -> Tensor:
        return self.loc + self.scale * _laplace_quantile(value)

    @formula
    def entropy(self) -> Tensor:
        return self.scale.log() + (1 + LOG_TWO)


def _laplace_quantile(share: Tensor) -> Tensor:
    lower = share < 0.5
    logs = (2 * share.where(lower, 1 - share)).log()
    return logs.where(lower, -logs)


class Cauchy(LocationAndScale):
    """The Cauchy distribution, whose quartiles are `loc ± scale`. It has no mean.

    >>> lucid.distributions.Cauchy(0.0, 2.0).cdf(lucid.tensor(0.0)).item()
    0.5
    """

    def __init__(
        self, loc: Tensor | float, scale: Tensor | float, validate_args: bool | None = None
    ) -> None:
        super().__init__(self._keep(loc=loc, scale=scale), (), validate_args)

    @property
    def mean(self) -> Tensor:
        return self.loc.new_full(self.batch_shape, math.nan)

    @property
    def variance(self) -> Tensor:
        return self.loc.new_full(self.batch_shape, math.inf)

    @formula
    def rsample(self, sample_shape: Sequence[int] = ()) -> Tensor:
        noise = (math.pi * (_noise.uniform(self._extended_shape(sample_shape)) - 0.5)).tan()
        return _noise.finite(self.loc + self.scale * noise.to(self.loc), self._rounded_to)

    @formula
    def log_prob(self, value: Tensor) -> Tensor:
        distance = (value - self.loc).hypot(self.scale)
        return (self.scale.log() - math.log(math.pi)) - 2 * distance.log()

    @formula
    def cdf(self, value: Tensor) -> Tensor:
        return self.scale.atan2(self.loc - value) / math.pi

    @formula
    def icdf(self, value: Tensor) -> Tensor:
        tail = value.where(value < 0.5, 1 - value)
        return self.loc + self.scale * (math.pi * (value - 0.5)).sin() / (math.pi * tail).sin()

    @formula
    def entropy(self) -> Tensor:
        return self.scale.log() + math.log(4 * math.pi)


class Exponential(ExponentialFamily):
    """The time until the next of events that come at a constant `rate`.

    >>> lucid.distributions.Exponential(4.0).mean.item()
    0.25
    """

    has_rsample = True
    arg_constraints = {"rate": constraints.positive}
    support = constraints.nonnegative
    _mean_carrier_measure = 0
    rate = parameter()

    def __init__(self, rate: Tensor | float, validate_args: bool | None = None) -> None:
        super().__init__(self._keep(rate=rate), (), validate_args)

    @property
    def mean(self) -> Tensor:
        return 1 / self.rate

    stddev = mean

    @property
    def mode(self) -> Tensor:
        return lucid.zeros_like(self.rate)

    @property
    @formula
    def variance(self) -> Tensor:
        return self.mean.square()

    @formula
    def rsample(self, sample_shape: Sequence[int] = ()) -> Tensor:
        noise = _noise.exponential(self._extended_shape(sample_shape)).to(self.rate)
        return _noise.positive(noise / self.rate, self._rounded_to)

    @formula
    def log_prob(self, value: Tensor) -> Tensor:
        return (self.rate.log() - self.rate * value).masked_fill(value < 0, -math.inf)

    @formula
    def cdf(self, value: Tensor) -> Tensor:
        return -(-self.rate * value.clamp(min=0)).expm1()

    @formula
    def icdf(self, value: Tensor) -> Tensor:
        return -(-value).log1p() / self.rate

    @formula
    def entropy(self) -> Tensor:
        return 1 - self.rate.log()

    @property
    def _natural_params(self) -> tuple[Tensor, ...]:
        return (-self.rate,)

    def _log_normalizer(self, x: Tensor) -> Tensor:
        return -(-x).log()


class Uniform(Distribution):
    """The uniform distribution from `low` up to, but not including, `high`.

    >>> lucid.distributions.Uniform(1.0, 5.0).cdf(lucid.tensor(2.0)).item()
    0.25
    """

    has_rsample = True
    arg_constraints = refined_constraints(
        lambda d: {"low": constraints.less_than(d.high), "high": constraints.greater_than(d.low)},
        low=constraints.real,
        high=constraints.real,
    )
    low, high = parameter(), parameter()

    def __init__(
        self, low: Tensor | float, high: Tensor | float, validate_args: bool | None = None
    ) -> None:
        super().__init__(self._keep(low=low, high=high), (), validate_args)

    @constraints.dependent_property(is_discrete=False, event_dim=0)
    def support(self) -> constraints.Constraint:
        return constraints.interval(self.low, self.high)

    @property
    def _radius(self) -> Tensor:
        """Half the width, which cannot overflow."""
        return self.high * 0.5 - self.low * 0.5

    @property
    @formula
    def mean(self) -> Tensor:
        return self.low * 0.5 + self.high * 0.5

    @property
    def mode(self) -> Tensor:
        return self.low.new_full(self.batch_shape, math.nan)

    @property
    @formula
    def stddev(self) -> Tensor:
        return self._radius / math.sqrt(3)

    @property
    @formula
    def variance(self) -> Tensor:
        return self.stddev.square()

    @formula
    def rsample(self, sample_shape: Sequence[int] = ()) -> Tensor:
        low, high, dtype = self.low, self.high, self._rounded_to
        noise = lucid.rand(self._extended_shape(sample_shape), dtype=low.dtype, device=low.device)
        value = self.icdf(noise)
        # This step rounds to the number next below `high`, which rounding could otherwise reach.
        step = (high.detach().abs() * (0.6 * lucid.finfo(dtype).eps)).clamp(_noise.least(dtype))
        last = (high - step).maximum(low)
        return value.where(value <= last, last)

    @formula
    def log_prob(self, value: Tensor) -> Tensor:
        inside = (self.low <= value) & (self.high > value)
        return (-self.entropy()).where(inside, -math.inf)

    @formula
    def cdf(self, value: Tensor) -> Tensor:
        return ((value * 0.5 - self.low * 0.5) / self._radius).clamp(0, 1)

    @formula
    def icdf(self, value: Tensor) -> Tensor:
        lower = value < 0.5
        return self.low.where(lower, self.high) + 2 * value.where(lower, value - 1) * self._radius

    @formula
    def entropy(self) -> Tensor:
        return self._radius.log() + LOG_TWO

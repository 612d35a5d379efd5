"""Distributions over the real line."""

import math
from collections.abc import Sequence

import lucid
from lucid import Tensor
from lucid.distributions import constraints
from lucid.distributions._distribution import Distribution, parameters

LOG_ROOT_TWO_PI = 0.5 * math.log(2 * math.pi)


class Normal(Distribution):
    """The normal distribution with mean `loc` and standard deviation `scale`.

    >>> normal = lucid.distributions.Normal(lucid.zeros(3), 1.0)
    >>> normal.rsample((5,)).shape, normal.cdf(lucid.zeros(3)).tolist()
    (lucid.Size([5, 3]), [0.5, 0.5, 0.5])
    """

    has_rsample = True
    arg_constraints = {"loc": constraints.real, "scale": constraints.positive}  # noqa: RUF012

    def __init__(
        self, loc: Tensor | float, scale: Tensor | float, validate_args: bool | None = None
    ) -> None:
        self.loc, self.scale = parameters("Normal", loc, scale)
        super().__init__(self.loc.shape, (), validate_args)

    @property
    def support(self) -> constraints.Constraint:
        return constraints.real

    @property
    def mean(self) -> Tensor:
        return self.loc

    mode = mean

    @property
    def stddev(self) -> Tensor:
        return self.scale

    @property
    def variance(self) -> Tensor:
        return self.scale.square()

    def rsample(self, sample_shape: Sequence[int] = ()) -> Tensor:
        shape, loc = self._extended_shape(sample_shape), self.loc
        return loc + self.scale * lucid.randn(shape, dtype=loc.dtype, device=loc.device)

    def log_prob(self, value: Tensor) -> Tensor:
        self._validate_sample(value)
        score = (value - self.loc) / self.scale
        return score.square() * -0.5 - (self.scale.log() + LOG_ROOT_TWO_PI)

    def cdf(self, value: Tensor) -> Tensor:
        self._validate_sample(value)
        return ((self.loc - value) / (self.scale * math.sqrt(2))).erfc() * 0.5

    def icdf(self, value: Tensor) -> Tensor:
        return self.loc + self.scale * (2 * value - 1).erfinv() * math.sqrt(2)

    def entropy(self) -> Tensor:
        return self.scale.log() + (0.5 + LOG_ROOT_TWO_PI)


class Uniform(Distribution):
    """The uniform distribution from `low` up to, but not including, `high`.

    >>> lucid.distributions.Uniform(1.0, 5.0).cdf(lucid.tensor(2.0)).item()
    0.25
    """

    has_rsample = True
    arg_constraints = {"low": constraints.real, "high": constraints.real}  # noqa: RUF012

    def __init__(
        self, low: Tensor | float, high: Tensor | float, validate_args: bool | None = None
    ) -> None:
        self.low, self.high = parameters("Uniform", low, high)
        super().__init__(self.low.shape, (), validate_args)
        if self._validate_args:
            self._require("high", self.high, constraints.greater_than(self.low))

    @property
    def support(self) -> constraints.Constraint:
        return constraints.interval(self.low, self.high)

    @property
    def mean(self) -> Tensor:
        return (self.low + self.high) / 2

    @property
    def mode(self) -> Tensor:
        return self.low.new_full(self.batch_shape, math.nan)

    @property
    def stddev(self) -> Tensor:
        return (self.high - self.low) / math.sqrt(12)

    @property
    def variance(self) -> Tensor:
        return (self.high - self.low).square() / 12

    def rsample(self, sample_shape: Sequence[int] = ()) -> Tensor:
        shape, low = self._extended_shape(sample_shape), self.low
        value = self.icdf(lucid.rand(shape, dtype=low.dtype, device=low.device))
        return value.where(value < self.high, low)  # rounding can reach `high`, which is excluded

    def log_prob(self, value: Tensor) -> Tensor:
        self._validate_sample(value)
        inside = (self.low <= value) & (self.high > value)
        return (-self.entropy()).where(inside, -math.inf)

    def cdf(self, value: Tensor) -> Tensor:
        self._validate_sample(value)
        return ((value - self.low) / (self.high - self.low)).clamp(0, 1)

    def icdf(self, value: Tensor) -> Tensor:
        return self.low + value * (self.high - self.low)

    def entropy(self) -> Tensor:
        return (self.high - self.low).log()

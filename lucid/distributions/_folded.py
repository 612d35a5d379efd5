"""Normal and Cauchy distributions after a transform that has no parameters."""

import math
from collections.abc import Sequence

import lucid
from lucid import Tensor
from lucid.distributions import _maths, _noise, constraints
from lucid.distributions._continuous import Cauchy, Normal
from lucid.distributions._formulas import exact_formula, formula, root_of_variance
from lucid.distributions._independent import Independent
from lucid.distributions._transformed import Confined, TransformedDistribution
from lucid.distributions.transforms import AbsTransform, ExpTransform, StickBreakingTransform


class LogNormal(Confined):
    """The distribution of `exp(x)`, for `x` from `Normal(loc, scale)`.

    >>> lucid.distributions.LogNormal(0.0, 1.0).cdf(lucid.tensor(1.0)).item()
    0.5
    """

    arg_constraints = {**Normal.arg_constraints}
    support = constraints.positive

    def __init__(
        self, loc: Tensor | float, scale: Tensor | float, validate_args: bool | None = None
    ) -> None:
        super().__init__(Normal(loc, scale, validate_args=False), ExpTransform(), validate_args)

    @property
    def loc(self) -> Tensor:
        """The mean of the logarithm."""
        return self.base_dist.loc

    @property
    def scale(self) -> Tensor:
        """The standard deviation of the logarithm."""
        return self.base_dist.scale

    @property
    @exact_formula
    def mean(self) -> Tensor:
        return (self.loc + 0.5 * self.scale.square()).exp()

    @property
    @exact_formula
    def mode(self) -> Tensor:
        return (self.loc - self.scale.square()).exp()

    @property
    @exact_formula
    def variance(self) -> Tensor:
        square = self.scale.square()
        return -(2 * (self.loc + square)).exp() * (-square).expm1()

    stddev = root_of_variance()

    @formula
    def rsample(self, sample_shape: Sequence[int] = ()) -> Tensor:
        return _noise.positive_exp(self.base_dist.rsample(sample_shape), self._rounded_to)

    @formula
    def log_prob(self, value: Tensor) -> Tensor:
        logs = value.log()
        return self.base_dist.log_prob(logs) - logs

    @exact_formula
    def cdf(self, value: Tensor) -> Tensor:
        outside = value <= 0
        return self.base_dist.cdf(value.masked_fill(outside, 1).log()).masked_fill(outside, 0)

    @exact_formula
    def icdf(self, value: Tensor) -> Tensor:
        return self.base_dist.icdf(value).exp()

    @formula
    def entropy(self) -> Tensor:
        return self.base_dist.entropy() + self.loc


class LogisticNormal(Confined):
    """The vectors that add up to 1 which `StickBreakingTransform` makes of `Normal(loc, scale)`.

    >>> lucid.distributions.LogisticNormal(lucid.zeros(3), 1.0).event_shape
    lucid.Size([4])
    """

    arg_constraints = {**Normal.arg_constraints}
    support = constraints.simplex

    def __init__(
        self, loc: Tensor | float, scale: Tensor | float, validate_args: bool | None = None
    ) -> None:
        normal = Normal(loc, scale, validate_args=False)
        base = Independent(normal if normal.batch_shape else normal.expand((1,)), 1)
        super().__init__(base, StickBreakingTransform(), validate_args)

    @property
    def loc(self) -> Tensor:
        """The mean of the normal vector."""
        return self.base_dist.base_dist.loc

    @property
    def scale(self) -> Tensor:
        """The standard deviation of the normal vector."""
        return self.base_dist.base_dist.scale

    @formula
    def rsample(self, sample_shape: Sequence[int] = ()) -> Tensor:
        return _noise.fraction(super().rsample(sample_shape), self._rounded_to)

    @formula
    def log_prob(self, value: Tensor) -> Tensor:
        return super().log_prob(value)


class Half(TransformedDistribution):
    """The size of a variable that is symmetric about 0."""

    has_rsample = True
    arg_constraints = {"scale": constraints.positive}
    support = constraints.nonnegative

    @property
    def scale(self) -> Tensor:
        """The scale of the whole distribution."""
        return self.base_dist.scale

    @property
    def mode(self) -> Tensor:
        return lucid.zeros_like(self.scale)

    @formula
    def log_prob(self, value: Tensor) -> Tensor:
        return (self.base_dist.log_prob(value) + _maths.LOG_TWO).masked_fill(value < 0, -math.inf)

    def icdf(self, prob: Tensor) -> Tensor:
        return self._quantile(prob)

    def _quantile(self, value: Tensor) -> Tensor:
        raise NotImplementedError

    @formula
    def entropy(self) -> Tensor:
        return self.base_dist.entropy() - _maths.LOG_TWO


class HalfNormal(Half):
    """The distribution of `abs(x)`, for `x` from `Normal(0, scale)`.

    >>> lucid.distributions.HalfNormal(1.0).mean
    tensor(0.7979)
    """

    def __init__(self, scale: Tensor | float, validate_args: bool | None = None) -> None:
        super().__init__(Normal(0, scale, validate_args=False), AbsTransform(), validate_args)

    @property
    def mean(self) -> Tensor:
        return self.scale * math.sqrt(2 / math.pi)

    @property
    def stddev(self) -> Tensor:
        return self.scale * math.sqrt(1 - 2 / math.pi)

    @property
    @formula
    def variance(self) -> Tensor:
        return self.stddev.square()

    @exact_formula
    def cdf(self, value: Tensor) -> Tensor:
        return (value.clamp(min=0) / (self.scale * math.sqrt(2))).erf()

    @exact_formula
    def _quantile(self, value: Tensor) -> Tensor:
        return self.scale * math.sqrt(2) * value.erfinv()


class HalfCauchy(Half):
    """The distribution of `abs(x)`, for `x` from `Cauchy(0, scale)`. Its median is `scale`.

    >>> lucid.distributions.HalfCauchy(3.0).icdf(lucid.tensor(0.5))
    tensor(3.)
    """

    def __init__(self, scale: Tensor | float, validate_args: bool | None = None) -> None:
        super().__init__(Cauchy(0, scale, validate_args=False), AbsTransform(), validate_args)

    @property
    def mean(self) -> Tensor:
        return self.base_dist.variance

    variance = mean

    @formula
    def cdf(self, value: Tensor) -> Tensor:
        return value.clamp(min=0).atan2(self.scale) / (math.pi / 2)

    @formula
    def _quantile(self, value: Tensor) -> Tensor:
        return self.scale * (math.pi / 2 * value).sin() / (math.pi / 2 * (1 - value)).sin()

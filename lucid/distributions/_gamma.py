"""The gamma distribution, and those that are made of gamma variables."""

import math
from collections.abc import Sequence

from lucid import Tensor
from lucid.distributions import _maths, _noise, _tails, constraints
from lucid.distributions._attributes import derived, parameter
from lucid.distributions._distribution import Distribution, ExponentialFamily
from lucid.distributions._formulas import exact_formula, root_of_variance
from lucid.distributions._gamma_maths import (
    beta_log_density,
    digamma_rising,
    gamma_entropy,
    gamma_log_density,
    log_rising,
)
from lucid.distributions._transformed import ClosedForm
from lucid.distributions.transforms import PowerTransform, Transform


def over(top: Tensor | float, margin: Tensor, otherwise: float) -> Tensor:
    """Return `top / margin` for a moment that exists only where the margin is positive."""
    exists = margin > 0
    return (top / margin.where(exists, 1)).where(exists, otherwise)


class Gamma(ExponentialFamily):
    """The gamma distribution with shape `concentration`, and `rate` the inverse of its scale.

    >>> lucid.distributions.Gamma(6.0, 2.0).mean.item()
    3.0
    """

    has_rsample = True
    arg_constraints = {"concentration": constraints.positive, "rate": constraints.positive}
    support = constraints.nonnegative
    _mean_carrier_measure = 0
    concentration, rate = parameter(), parameter()

    def __init__(
        self, concentration: Tensor | float, rate: Tensor | float, validate_args: bool | None = None
    ) -> None:
        super().__init__(self._keep(concentration=concentration, rate=rate), (), validate_args)

    @property
    def mean(self) -> Tensor:
        return self.concentration / self.rate

    @property
    def mode(self) -> Tensor:
        return (self.concentration - 1).clamp(min=0) / self.rate

    @property
    @exact_formula
    def variance(self) -> Tensor:
        return self.mean / self.rate

    stddev = root_of_variance()

    @exact_formula
    def rsample(self, sample_shape: Sequence[int] = ()) -> Tensor:
        shape, dtype = self._extended_shape(sample_shape), self._rounded_to
        logs = _noise.log_gamma(self.concentration, shape, dtype)
        return _noise.positive_exp(logs - self.rate.log(), dtype)

    @exact_formula
    def log_prob(self, value: Tensor) -> Tensor:
        log_rate = self.rate.log()
        logs = _maths.log(value) + log_rate
        return gamma_log_density(self.concentration, value * self.rate, logs) + log_rate

    @exact_formula
    def cdf(self, value: Tensor) -> Tensor:
        return _tails.gamma_shares(self.concentration, value.clamp(min=0) * self.rate)[0]

    @exact_formula
    def entropy(self) -> Tensor:
        return gamma_entropy(self.concentration) - self.rate.log()

    @property
    def _natural_params(self) -> tuple[Tensor, ...]:
        return self.concentration - 1, -self.rate

    def _log_normalizer(self, x: Tensor, y: Tensor) -> Tensor:
        return (x + 1).lgamma() - (x + 1) * (-y).log()


class Chi2(Gamma):
    """The distribution of the sum of the squares of `df` standard normal variables.

    >>> lucid.distributions.Chi2(3.0).variance.item()
    6.0
    """

    arg_constraints = {"df": constraints.positive}
    df = parameter()

    def __init__(self, df: Tensor | float, validate_args: bool | None = None) -> None:
        super(Gamma, self).__init__(self._keep(df=df), (), validate_args)

    @parameter()
    def concentration(self) -> Tensor:
        return self.df * 0.5

    @parameter()
    def rate(self) -> Tensor:
        return self.df.new_full((), 0.5)


class InverseGamma(ClosedForm):
    """The distribution of `1 / x`, for `x` from `Gamma(concentration, rate)`.

    >>> lucid.distributions.InverseGamma(3.0, 4.0).mean.item()
    2.0
    """

    arg_constraints = {"concentration": constraints.positive, "rate": constraints.positive}
    support = constraints.positive
    concentration, rate = parameter(), parameter()

    def __init__(
        self, concentration: Tensor | float, rate: Tensor | float, validate_args: bool | None = None
    ) -> None:
        self._set_up(validate_args, concentration=concentration, rate=rate)

    @derived
    def base_dist(self) -> Distribution:
        return Gamma(self.concentration, self.rate, validate_args=False)

    @derived
    def transforms(self) -> list[Transform]:
        return [PowerTransform(self.rate.new_full((), -1))]

    @property
    @exact_formula
    def mean(self) -> Tensor:
        return over(self.rate, self.concentration - 1, math.inf)

    @property
    @exact_formula
    def mode(self) -> Tensor:
        return self.rate / (self.concentration + 1)

    @property
    @exact_formula
    def variance(self) -> Tensor:
        mean = over(self.rate, self.concentration - 1, 0)
        return over(mean.square(), self.concentration - 2, math.inf)

    stddev = root_of_variance()

    @exact_formula
    def rsample(self, sample_shape: Sequence[int] = ()) -> Tensor:
        shape, dtype = self._extended_shape(sample_shape), self._rounded_to
        logs = _noise.log_gamma(self.concentration, shape, dtype)
        return _noise.positive_exp(self.rate.log() - logs, dtype)

    @exact_formula
    def log_prob(self, value: Tensor) -> Tensor:
        log_value = value.log()
        logs = self.rate.log() - log_value
        return gamma_log_density(self.concentration, self.rate / value, logs) + (logs - log_value)

    @exact_formula
    def cdf(self, value: Tensor) -> Tensor:
        outside = value <= 0
        shares = _tails.gamma_shares(self.concentration, self.rate / value.masked_fill(outside, 1))
        return shares[1].masked_fill(outside, 0)

    @exact_formula
    def entropy(self) -> Tensor:
        a = self.concentration
        return gamma_entropy(a) - 2 * a.digamma() + self.rate.log()


class StudentT(Distribution):
    """Student's t distribution with `df` degrees of freedom, moved and stretched.

    >>> lucid.distributions.StudentT(4.0).variance.item()
    2.0
    """

    has_rsample = True
    arg_constraints = {
        "df": constraints.positive,
        "loc": constraints.real,
        "scale": constraints.positive,
    }
    support = constraints.real
    df, loc, scale = parameter(), parameter(), parameter()

    def __init__(
        self,
        df: Tensor | float,
        loc: Tensor | float = 0.0,
        scale: Tensor | float = 1.0,
        validate_args: bool | None = None,
    ) -> None:
        super().__init__(self._keep(df=df, loc=loc, scale=scale), (), validate_args)

    @derived
    def _chi2(self) -> Chi2:
        return Chi2(self.df, validate_args=False)

    @property
    def mean(self) -> Tensor:
        return self.loc.where(self.df > 1, math.nan)

    @property
    def mode(self) -> Tensor:
        return self.loc

    @property
    @exact_formula
    def variance(self) -> Tensor:
        spread = over(self.scale.square() * self.df, self.df - 2, math.inf)
        return spread.where(self.df > 1, math.nan)

    stddev = root_of_variance()

    @exact_formula
    def rsample(self, sample_shape: Sequence[int] = ()) -> Tensor:
        shape, dtype, half = self._extended_shape(sample_shape), self._rounded_to, self.df * 0.5
        stretch = (0.5 * (half.log() - _noise.log_gamma(half, shape, dtype))).clamp(max=600).exp()
        return _noise.finite(self.loc + self.scale * stretch * _noise.normal(shape, half), dtype)

    @exact_formula
    def log_prob(self, value: Tensor) -> Tensor:
        squares = ((value - self.loc) / self.scale).square()
        return -0.5 * (self.df + 1) * (squares / self.df).log1p() - self._log_width()

    @exact_formula
    def entropy(self) -> Tensor:
        return 0.5 * (self.df + 1) * digamma_rising(self.df * 0.5, 0.5) + self._log_width()

    def _log_width(self) -> Tensor:
        return self.scale.log() + 0.5 * (math.pi * self.df).log() - log_rising(self.df * 0.5, 0.5)


class FisherSnedecor(Distribution):
    """The F distribution: the ratio of two chi-squared variables, each over its degrees of freedom.

    >>> lucid.distributions.FisherSnedecor(3.0, 4.0).mean.item()
    2.0
    """

    has_rsample = True
    arg_constraints = {"df1": constraints.positive, "df2": constraints.positive}
    support = constraints.positive
    df1, df2 = parameter(), parameter()

    def __init__(
        self, df1: Tensor | float, df2: Tensor | float, validate_args: bool | None = None
    ) -> None:
        super().__init__(self._keep(df1=df1, df2=df2), (), validate_args)

    @property
    @exact_formula
    def mean(self) -> Tensor:
        return 1 + over(2.0, self.df2 - 2, math.nan)

    @property
    @exact_formula
    def mode(self) -> Tensor:
        return ((1 - 2 / self.df1) / (1 + 2 / self.df2)).where(self.df1 > 2, math.nan)

    @property
    @exact_formula
    def variance(self) -> Tensor:
        mean = 1 + over(2.0, self.df2 - 2, 0)
        return over(2 * mean.square() * (1 + (self.df2 - 2) / self.df1), self.df2 - 4, math.nan)

    stddev = root_of_variance()

    @exact_formula
    def rsample(self, sample_shape: Sequence[int] = ()) -> Tensor:
        shape, dtype = self._extended_shape(sample_shape), self._rounded_to
        odds = _noise.beta_odds(self.df1 * 0.5, self.df2 * 0.5, shape, dtype)
        return _noise.positive_exp(odds + _maths.log_ratio(self.df2, self.df1), dtype)

    @exact_formula
    def log_prob(self, value: Tensor) -> Tensor:
        ratio = value * self.df1 / self.df2  # the odds of a beta variable
        shares = 1 / (1 + ratio.reciprocal()), 1 / (1 + ratio)
        logs = -ratio.reciprocal().log1p(), -ratio.log1p()
        density = beta_log_density(self.df1 * 0.5, self.df2 * 0.5, shares, logs)
        return density + (logs[0] + logs[1] - value.log())

"""Distributions of extreme values and of heavy tails, which are functions of a waiting time."""

import math
from collections.abc import Sequence

import lucid
from lucid import Tensor
from lucid.distributions import _maths, _noise, constraints
from lucid.distributions._attributes import derived, parameter
from lucid.distributions._continuous import Exponential, Uniform
from lucid.distributions._distribution import Distribution
from lucid.distributions._formulas import exact_formula, formula, root_of_variance
from lucid.distributions._gamma import over
from lucid.distributions._gamma_maths import lgamma_bend
from lucid.distributions._maths import EULER, log_ratio
from lucid.distributions._transformed import ClosedForm
from lucid.distributions.transforms import AffineTransform, ExpTransform, PowerTransform, Transform

#: `exp(-exp(x))` is 0 from here on, in any dtype.
_VANISHES = 7.0


class Gumbel(ClosedForm):
    """The distribution of a maximum of many, whose `cdf` is `exp(-exp((loc - x) / scale))`.

    >>> lucid.distributions.Gumbel(0.0, 1.0).mean
    tensor(0.5772)
    """

    arg_constraints = {"loc": constraints.real, "scale": constraints.positive}
    support = constraints.real
    loc, scale = parameter(), parameter()

    def __init__(
        self, loc: Tensor | float, scale: Tensor | float, validate_args: bool | None = None
    ) -> None:
        self._set_up(validate_args, loc=loc, scale=scale)

    @derived
    def base_dist(self) -> Distribution:
        low = lucid.full_like(self.loc, _noise.least(self.loc.dtype))
        return Uniform(low, 1.0, validate_args=False)

    @derived
    def transforms(self) -> list[Transform]:
        log = ExpTransform().inv
        return [log, AffineTransform(0.0, -1.0), log, AffineTransform(self.loc, -self.scale)]

    @property
    @formula
    def mean(self) -> Tensor:
        return self.loc + self.scale * EULER

    @property
    def mode(self) -> Tensor:
        return self.loc

    @property
    def stddev(self) -> Tensor:
        return self.scale * (math.pi / math.sqrt(6))

    @property
    @formula
    def variance(self) -> Tensor:
        return self.stddev.square()

    @formula
    def rsample(self, sample_shape: Sequence[int] = ()) -> Tensor:
        noise = _noise.exponential(self._extended_shape(sample_shape)).log().to(self.loc)
        return _noise.finite(self.loc - self.scale * noise, self._rounded_to)

    @formula
    def log_prob(self, value: Tensor) -> Tensor:
        lack = (self.loc - value) / self.scale
        return lack - lack.exp() - self.scale.log()

    @exact_formula
    def cdf(self, value: Tensor) -> Tensor:
        return (-((self.loc - value) / self.scale).clamp(max=_VANISHES).exp()).exp()

    @formula
    def icdf(self, value: Tensor) -> Tensor:
        return self.loc - self.scale * (-value.log()).log()

    @formula
    def entropy(self) -> Tensor:
        return self.scale.log() + (1 + EULER)


class Weibull(ClosedForm):
    """The distribution of lifetimes whose `cdf` is `1 - exp(-(x / scale) ** concentration)`.

    >>> lucid.distributions.Weibull(2.0, 0.5).mean.item()
    4.0
    """

    arg_constraints = {"scale": constraints.positive, "concentration": constraints.positive}
    support = constraints.positive
    scale, concentration = parameter(), parameter()

    def __init__(
        self,
        scale: Tensor | float,
        concentration: Tensor | float,
        validate_args: bool | None = None,
    ) -> None:
        self._set_up(validate_args, scale=scale, concentration=concentration)

    @derived
    def concentration_reciprocal(self) -> Tensor:
        """`1 / concentration`."""
        return 1 / self.concentration

    @derived
    def base_dist(self) -> Distribution:
        return Exponential(lucid.ones_like(self.scale), validate_args=False)

    @derived
    def transforms(self) -> list[Transform]:
        return [PowerTransform(self.concentration_reciprocal), AffineTransform(0.0, self.scale)]

    @property
    @exact_formula
    def mean(self) -> Tensor:
        return self.scale * (1 + 1 / self.concentration).lgamma().exp()

    @property
    @exact_formula
    def mode(self) -> Tensor:
        rises = self.concentration > 1
        step = 1 / self.concentration.where(rises, 2)
        return (self.scale * ((-step).log1p() * step).exp()).where(rises, 0)

    @property
    @exact_formula
    def variance(self) -> Tensor:
        step = 1 / self.concentration
        return self.mean.square() * lgamma_bend(step.new_ones(()), step).expm1()

    stddev = root_of_variance()

    @formula
    def rsample(self, sample_shape: Sequence[int] = ()) -> Tensor:
        noise = _noise.exponential(self._extended_shape(sample_shape)).log().to(self.scale)
        return _stretched(self.scale, noise / self.concentration, self._rounded_to)

    @formula
    def log_prob(self, value: Tensor) -> Tensor:
        k, logs = self.concentration, log_ratio(value, self.scale)
        return log_ratio(k, self.scale) + (k - 1) * logs - (k * logs).exp()

    @exact_formula
    def cdf(self, value: Tensor) -> Tensor:
        inside = value > 0
        logs = self.concentration * log_ratio(value.where(inside, self.scale), self.scale)
        return (-(-logs.clamp(max=_VANISHES).exp()).expm1()).where(inside, 0)

    @exact_formula
    def icdf(self, value: Tensor) -> Tensor:
        least = value == 0
        logs = (-(-value.masked_fill(least, 0.5)).log1p()).log()
        return (self.scale * (logs / self.concentration).exp()).masked_fill(least, 0)

    @formula
    def entropy(self) -> Tensor:
        k = self.concentration
        return log_ratio(self.scale, k) + (1 + EULER) - EULER / k


def _stretched(scale: Tensor, logs: Tensor, dtype: lucid.dtype) -> Tensor:
    """Return `scale * exp(logs)` as a sample. The exponential alone could overflow."""
    room = math.log(lucid.finfo(scale.dtype).max) - scale.detach().log()
    root = (0.5 * logs.minimum(room - 1e-3)).exp()
    return _noise.positive(scale * root * root, dtype)


class Pareto(ClosedForm):
    """The power law that exceeds `x` with probability `(scale / x) ** alpha`, from `scale` up.

    >>> lucid.distributions.Pareto(1.0, 2.0).mean.item()
    2.0
    """

    arg_constraints = {"alpha": constraints.positive, "scale": constraints.positive}
    scale, alpha = parameter(), parameter()

    def __init__(
        self, scale: Tensor | float, alpha: Tensor | float, validate_args: bool | None = None
    ) -> None:
        self._set_up(validate_args, scale=scale, alpha=alpha)

    @derived
    def base_dist(self) -> Distribution:
        return Exponential(self.alpha, validate_args=False)

    @derived
    def transforms(self) -> list[Transform]:
        return [ExpTransform(), AffineTransform(0.0, self.scale)]

    @constraints.dependent_property(is_discrete=False, event_dim=0)
    def support(self) -> constraints.Constraint:
        return constraints.greater_than_eq(self.scale)

    @property
    @exact_formula
    def mean(self) -> Tensor:
        return self.scale + over(self.scale, self.alpha - 1, math.inf)

    @property
    def mode(self) -> Tensor:
        return self.scale

    @property
    @exact_formula
    def variance(self) -> Tensor:
        reach = over(self.scale, self.alpha - 1, 0)
        return over(reach.square() * self.alpha, self.alpha - 2, math.inf)

    stddev = root_of_variance()

    @formula
    def rsample(self, sample_shape: Sequence[int] = ()) -> Tensor:
        noise = _noise.exponential(self._extended_shape(sample_shape)).to(self.scale)
        value = _stretched(self.scale, noise / self.alpha, self._rounded_to)
        return value.where(value >= self.scale, self.scale)

    @formula
    def log_prob(self, value: Tensor) -> Tensor:
        inside = value >= self.scale
        value = value.where(inside, self.scale)
        logs = log_ratio(self.alpha, value) - self.alpha * log_ratio(value, self.scale)
        return logs.where(inside, -math.inf)

    @exact_formula
    def cdf(self, value: Tensor) -> Tensor:
        value = value.where(value >= self.scale, self.scale)
        return -(-self.alpha * log_ratio(value, self.scale)).expm1()

    @exact_formula
    def icdf(self, value: Tensor) -> Tensor:
        return self.scale * (-(-value).log1p() / self.alpha).exp()

    @formula
    def entropy(self) -> Tensor:
        return log_ratio(self.scale, self.alpha) + (1 + 1 / self.alpha)


class GeneralizedPareto(Distribution):
    """The distribution of excesses over `loc`.

    A positive `concentration` gives it a heavy tail, 0 an exponential one, and a negative one an
    upper end.

    >>> lucid.distributions.GeneralizedPareto(0.0, 1.0, 0.5).mean.item()
    2.0
    """

    has_rsample = True
    arg_constraints = {
        "loc": constraints.real,
        "scale": constraints.positive,
        "concentration": constraints.real,
    }
    loc, scale, concentration = parameter(), parameter(), parameter()

    def __init__(
        self,
        loc: Tensor | float,
        scale: Tensor | float,
        concentration: Tensor | float,
        validate_args: bool | None = None,
    ) -> None:
        batch = self._keep(loc=loc, scale=scale, concentration=concentration)
        super().__init__(batch, (), validate_args)

    @parameter()
    def _end(self) -> Tensor:
        return self.loc + over(self.scale, -self.concentration, math.inf)

    @constraints.dependent_property(is_discrete=False, event_dim=0)
    def support(self) -> constraints.Constraint:
        return constraints.interval(self.loc, self._end)

    @property
    @exact_formula
    def mean(self) -> Tensor:
        return self.loc + over(self.scale, 1 - self.concentration, math.nan)

    @property
    def mode(self) -> Tensor:
        return self.loc.where(self.concentration >= -1, self._end)

    @property
    @exact_formula
    def variance(self) -> Tensor:
        reach = over(self.scale, 1 - self.concentration, 0)
        return over(reach.square(), 1 - 2 * self.concentration, math.nan)

    stddev = root_of_variance()

    def _after(self, time: Tensor) -> Tensor:
        """Return the value that is exceeded with probability `exp(-time)`."""
        growth = _maths.expm1_quotient((self.concentration * time).clamp(max=700))
        return self.loc + self.scale * time * growth

    def _time(self, value: Tensor) -> tuple[Tensor, Tensor]:
        """Return the inverse of `_after`, or 0, and whether the value is below the upper end."""
        score = (value - self.loc).clamp(min=0) / self.scale
        inside = (self.concentration * score > -1) & (score < math.inf)
        score = score.where(inside, 0)
        return score * _maths.log1p_quotient(self.concentration * score), inside

    @exact_formula
    def rsample(self, sample_shape: Sequence[int] = ()) -> Tensor:
        dtype, end = self._rounded_to, self._end
        value = self._after(_noise.exponential(self._extended_shape(sample_shape)))
        # The density may be 0 at the end, and the support has that end in a narrower dtype.
        size = (self.loc.abs() + (end - self.loc)).detach().nan_to_num(posinf=0)
        last = (end - size * (2 * lucid.finfo(dtype).eps)).maximum(self.loc)
        return _noise.finite(value.where(value <= last, last), dtype)

    @exact_formula
    def log_prob(self, value: Tensor) -> Tensor:
        time, inside = self._time(value)
        logs = -(1 + self.concentration) * time - self.scale.log()
        return logs.where(inside & (value >= self.loc), -math.inf)

    @exact_formula
    def log_survival_function(self, value: Tensor) -> Tensor:
        """Return the logarithm of `1 - cdf(value)`."""
        time, inside = self._time(value)
        return (-time).where(inside, -math.inf)

    @exact_formula
    def log_cdf(self, value: Tensor) -> Tensor:
        """Return the logarithm of `cdf(value)`."""
        return _maths.log_one_less_exp(self.log_survival_function(value))

    @exact_formula
    def cdf(self, value: Tensor) -> Tensor:
        return -self.log_survival_function(value).expm1()

    @exact_formula
    def icdf(self, value: Tensor) -> Tensor:
        below = value != 1
        return self._after(-(-value.where(below, 0)).log1p()).where(below, self._end)

    @formula
    def entropy(self) -> Tensor:
        return self.scale.log() + self.concentration + 1

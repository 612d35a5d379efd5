"""Distributions of fractions, and of vectors of fractions that add up to 1."""

import math
from collections.abc import Sequence

import lucid
from lucid import Tensor
from lucid.distributions import _maths, _noise, constraints
from lucid.distributions._attributes import derived, parameter
from lucid.distributions._continuous import Uniform
from lucid.distributions._distribution import Distribution, ExponentialFamily
from lucid.distributions._formulas import exact_formula, root_of_variance
from lucid.distributions._gamma_maths import (
    beta_log_density,
    digamma_rising,
    gamma_entropy,
    gamma_log_density,
    lgamma_bend,
    log_peak,
    log_rising,
    sums_of_others,
)
from lucid.distributions._transformed import ClosedForm
from lucid.distributions.transforms import AffineTransform, PowerTransform, Transform

_TWO_SHAPES = {"concentration1": constraints.positive, "concentration0": constraints.positive}


def dirichlet_log_density(a: Tensor, x: Tensor) -> Tensor:
    """Return the log-density at `x`, which is taken to add up to 1 exactly."""
    total = a.sum(-1, True)
    terms = gamma_log_density(a, total * x, total.log() + _maths.log(x)).sum(-1, True)
    return (terms + (a.shape[-1] - 1) * total.log() - log_peak(total)).squeeze(-1)


def _dirichlet_mode(a: Tensor) -> Tensor:
    """With no concentration above 1, the density is infinite at the edges, or it is flat."""
    peak = a.amax(-1, True)
    corner = lucid.arange(a.shape[-1], device=a.device) == 0
    edge = corner.where(peak < 1, (a == 1) & (a.amin(-1, True) < 1)).to(a.dtype)
    weights = (a - 1).clamp(min=0).where(peak > 1, edge)
    return weights / weights.sum(-1, True)


def _dirichlet_entropy(a: Tensor) -> Tensor:
    total = a.sum(-1)
    return gamma_entropy(a).sum(-1) - gamma_entropy(total) - (a.shape[-1] - 1) * total.digamma()


class Dirichlet(ExponentialFamily):
    """The distribution over vectors that add up to 1, whose mean is in step with `concentration`.

    >>> lucid.distributions.Dirichlet(lucid.tensor([1.0, 3.0])).mean.tolist()
    [0.25, 0.75]
    """

    has_rsample = True
    arg_constraints = {"concentration": constraints.independent(constraints.positive, 1)}
    support = constraints.simplex
    concentration = parameter(1)

    def __init__(self, concentration: Tensor, validate_args: bool | None = None) -> None:
        batch = self._keep(concentration=concentration)
        super().__init__(batch, self.concentration.shape[-1:], validate_args)

    @property
    @exact_formula
    def mean(self) -> Tensor:
        return self.concentration / self.concentration.sum(-1, True)

    @property
    @exact_formula
    def mode(self) -> Tensor:
        return _dirichlet_mode(self.concentration)

    @property
    @exact_formula
    def variance(self) -> Tensor:
        total = self.concentration.sum(-1, True)
        return self.mean * (sums_of_others(self.concentration) / total) / (total + 1)

    stddev = root_of_variance()

    @exact_formula
    def rsample(self, sample_shape: Sequence[int] = ()) -> Tensor:
        shape, dtype = self._extended_shape(sample_shape), self._rounded_to
        logits = _noise.dirichlet_logits(self.concentration, shape, dtype)
        return _noise.fraction(logits.softmax(-1), dtype)

    @exact_formula
    def log_prob(self, value: Tensor) -> Tensor:
        a = self.concentration
        return dirichlet_log_density(a, value) + a.sum(-1) * (value.sum(-1) - 1)

    @exact_formula
    def entropy(self) -> Tensor:
        return _dirichlet_entropy(self.concentration)

    @property
    def _natural_params(self) -> tuple[Tensor, ...]:
        return (self.concentration,)

    def _log_normalizer(self, x: Tensor) -> Tensor:
        return x.lgamma().sum(-1) - x.sum(-1).lgamma()


class Beta(ExponentialFamily):
    """The beta distribution. `concentration1` pulls it towards 1, and `concentration0` towards 0.

    >>> lucid.distributions.Beta(3.0, 1.0).mean.item()
    0.75
    """

    has_rsample = True
    arg_constraints = {**_TWO_SHAPES}
    support = constraints.unit_interval
    concentration1, concentration0 = parameter(), parameter()

    def __init__(
        self,
        concentration1: Tensor | float,
        concentration0: Tensor | float,
        validate_args: bool | None = None,
    ) -> None:
        batch = self._keep(concentration1=concentration1, concentration0=concentration0)
        super().__init__(batch, (), validate_args)

    @property
    def _pair(self) -> Tensor:
        return lucid.stack(lucid.broadcast_tensors(self.concentration1, self.concentration0), -1)

    @derived
    def _dirichlet(self) -> Dirichlet:
        return Dirichlet(self._pair, validate_args=False)

    @property
    @exact_formula
    def mean(self) -> Tensor:
        return 1 / (1 + self.concentration0 / self.concentration1)

    @property
    @exact_formula
    def mode(self) -> Tensor:
        return _dirichlet_mode(self._pair)[..., 0]

    @property
    @exact_formula
    def variance(self) -> Tensor:
        a, b = self.concentration1, self.concentration0
        return self.mean / (1 + a / b) / (a + b + 1)

    stddev = root_of_variance()

    @exact_formula
    def rsample(self, sample_shape: Sequence[int] = ()) -> Tensor:
        shape, dtype = self._extended_shape(sample_shape), self._rounded_to
        odds = _noise.beta_odds(self.concentration1, self.concentration0, shape, dtype)
        return _noise.fraction(_maths.sigmoid(odds), dtype)

    @exact_formula
    def log_prob(self, value: Tensor) -> Tensor:
        logs = _maths.log(value), _maths.log_complement(value)
        return beta_log_density(self.concentration1, self.concentration0, (value, 1 - value), logs)

    @exact_formula
    def entropy(self) -> Tensor:
        return _dirichlet_entropy(self._pair)

    @property
    def _natural_params(self) -> tuple[Tensor, ...]:
        return self.concentration1, self.concentration0

    def _log_normalizer(self, x: Tensor, y: Tensor) -> Tensor:
        return x.lgamma() + y.lgamma() - (x + y).lgamma()


class Kumaraswamy(ClosedForm):
    """A relative of `Beta`, whose `cdf` is `1 - (1 - x ** concentration1) ** concentration0`.

    >>> lucid.distributions.Kumaraswamy(2.0, 1.0).cdf(lucid.tensor(0.5)).item()
    0.25
    """

    arg_constraints = {**_TWO_SHAPES}
    support = constraints.unit_interval
    concentration1, concentration0 = parameter(), parameter()

    def __init__(
        self,
        concentration1: Tensor | float,
        concentration0: Tensor | float,
        validate_args: bool | None = None,
    ) -> None:
        self._set_up(validate_args, concentration1=concentration1, concentration0=concentration0)

    @derived
    def base_dist(self) -> Distribution:
        return Uniform(lucid.zeros_like(self.concentration1), 1.0, validate_args=False)

    @derived
    def transforms(self) -> list[Transform]:
        inner, outer = (PowerTransform(1 / x) for x in (self.concentration0, self.concentration1))
        return [inner, AffineTransform(1.0, -1.0), outer]

    @property
    @exact_formula
    def mean(self) -> Tensor:
        step, b = 1 / self.concentration1, self.concentration0
        short, long = step.where(step < b, b), b.where(step < b, step)  # it is symmetric in them
        return ((1 + short).lgamma() - log_rising(1 + long, short)).exp()

    @property
    @exact_formula
    def mode(self) -> Tensor:
        a, b = self.concentration1, self.concentration0
        inside = (a > 1) & (b > 1)
        odds = (a * (b - 1)).where(inside, 1) / (a - 1).where(inside, 1)
        edge = (a > b).to(a.dtype).masked_fill((a == b) | ((a < 1) & (b < 1)), math.nan)
        return (-odds.log1p() / a).exp().where(inside, edge)

    @property
    @exact_formula
    def variance(self) -> Tensor:
        step, b = 1 / self.concentration1, self.concentration0
        bend = lgamma_bend(b.new_ones(()), step) - lgamma_bend(1 + b, step)
        return self.mean.square() * bend.clamp(max=700).expm1()

    stddev = root_of_variance()

    def _log_survival(self, value: Tensor) -> Tensor:
        """Return `log(1 - value ** concentration1)`."""
        inside = value > 0
        logs = self.concentration1 * value.where(inside, 0.5).log()
        return _maths.log_one_less_exp(logs).where(inside, 0)

    @exact_formula
    def rsample(self, sample_shape: Sequence[int] = ()) -> Tensor:
        noise = _noise.uniform(self._extended_shape(sample_shape))
        return _noise.fraction(self.icdf(noise), self._rounded_to)

    @exact_formula
    def log_prob(self, value: Tensor) -> Tensor:
        a, b = self.concentration1, self.concentration0
        rise = _maths.weighted(a - 1, _maths.log(value))
        return a.log() + b.log() + rise + _maths.weighted(b - 1, self._log_survival(value))

    @exact_formula
    def cdf(self, value: Tensor) -> Tensor:
        inside = value < 1
        logs = self.concentration0 * self._log_survival(value.where(inside, 0))
        return (-logs.expm1()).where(inside, 1)

    @exact_formula
    def icdf(self, value: Tensor) -> Tensor:
        ends = (value == 0) | (value == 1)
        logs = (-value.masked_fill(ends, 0.5)).log1p() / self.concentration0
        inner = (_maths.log_one_less_exp(logs) / self.concentration1).exp()
        return inner.where(~ends, value.detach())

    @exact_formula
    def entropy(self) -> Tensor:
        a, b = self.concentration1, self.concentration0
        harmonic = digamma_rising(b.new_ones(()), b)
        return (1 - 1 / b) + (1 - 1 / a) * harmonic - a.log() - b.log()

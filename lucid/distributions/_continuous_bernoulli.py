"""The exponential distribution cut off at 0 and 1."""

from collections.abc import Sequence

import lucid
from lucid import Tensor
from lucid.distributions import _maths, _noise, constraints
from lucid.distributions._distribution import ExponentialFamily
from lucid.distributions._formulas import exact_formula, formula, root_of_variance
from lucid.distributions._odds import Binary

#: Each Bernoulli number B(2k) over (2k)!, by 2k. They make the series for rates below a half.
_TERMS = {
    2: 1 / 12, 4: -1 / 720, 6: 1 / 30240, 8: -1 / 1209600, 10: 1 / 47900160,
    12: -691 / 1307674368000, 14: 1 / 74724249600,
}  # fmt: skip


def _split(rate: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """Return where the series serve, and the arguments for them and for the closed forms."""
    near = rate < 0.5
    return near, rate.where(near, 0), rate.where(~near, 1)


def log_area(rate: Tensor) -> Tensor:
    """Return the logarithm of the integral of `exp(-rate * x)` from 0 to 1, for `rate >= 0`."""
    (near, small, large), count = _split(rate), 7 if rate.dtype is lucid.float64 else 3
    series = _maths.polynomial(small * small, [c / k for k, c in _TERMS.items()][:count])
    return (small * (small * series - 0.5)).where(near, (-(-large).expm1()).log() - large.log())


def _reach(rate: Tensor) -> Tensor:
    """Return the mean of `x` under that density."""
    near, small, large = _split(rate)
    series = 0.5 - small * _maths.polynomial(small * small, list(_TERMS.values()))
    return series.where(near, 1 / large + (-large).exp() / (-large).expm1())


class ContinuousBernoulli(Binary, ExponentialFamily):
    """The distribution on `[0, 1]` whose density is in step with `probs**x * (1 - probs)**(1 - x)`.

    It is exact on both sides of a half, so `lims`, within which PyTorch approximates, changes
    nothing.

    >>> lucid.distributions.ContinuousBernoulli(0.5).mean.item()
    0.5
    """

    has_rsample = True
    support = constraints.unit_interval
    _mean_carrier_measure = 0

    def __init__(
        self,
        probs: Tensor | float | None = None,
        logits: Tensor | float | None = None,
        lims: tuple[float, float] = (0.499, 0.501),
        validate_args: bool | None = None,
    ) -> None:
        self._lims = lims
        super().__init__(self._keep_odds(probs, logits), (), validate_args)

    def _means(self) -> tuple[Tensor, Tensor]:
        """Return the mean, and 1 less the mean."""
        logits = self.logits
        falls, reach = logits < 0, _reach(_maths.absolute(logits))
        return reach.where(falls, 1 - reach), (1 - reach).where(falls, reach)

    def _log_density(self, value: Tensor, rest: Tensor) -> Tensor:
        logits = self.logits
        rate = _maths.absolute(logits)
        return -rate * value.where(logits < 0, rest) - log_area(rate)

    @property
    @exact_formula
    def mean(self) -> Tensor:
        return self._means()[0]

    @property
    @exact_formula
    def variance(self) -> Tensor:
        near, small, large = _split(_maths.absolute(self.logits))
        series = _maths.polynomial(small * small, [c * (k - 1) for k, c in _TERMS.items()])
        return series.where(near, large**-2 - (-large).exp() / (-large).expm1().square())

    stddev = root_of_variance()

    @exact_formula
    def rsample(self, sample_shape: Sequence[int] = ()) -> Tensor:
        return self.icdf(_noise.uniform(self._extended_shape(sample_shape))).clamp(0, 1)

    @formula
    def log_prob(self, value: Tensor) -> Tensor:
        return self._log_density(value, 1 - value)

    @exact_formula
    def cdf(self, value: Tensor) -> Tensor:
        logits, x = self.logits, value.clamp(0, 1)
        rate, rise = _maths.absolute(logits), logits.where(logits >= 0, 0)
        return x * (log_area(rate * x) - log_area(rate) - rise * (1 - x)).exp()

    @exact_formula
    def icdf(self, value: Tensor) -> Tensor:
        logits = self.logits
        near = logits.abs() < 5
        small, large = logits.where(near, 0), logits.where(~near, 1)
        stretch = value * _maths.expm1_quotient(small)
        steep = _maths.log_complement(value).logaddexp(_maths.log(value) + large) / large
        return (stretch * _maths.log1p_quotient(stretch * small)).where(near, steep)

    @exact_formula
    def entropy(self) -> Tensor:
        return -self._log_density(*self._means())

    @property
    def _natural_params(self) -> tuple[Tensor, ...]:
        return (self.logits,)

    def _log_normalizer(self, x: Tensor) -> Tensor:
        return log_area(_maths.absolute(x)) + x.where(x >= 0, 0)

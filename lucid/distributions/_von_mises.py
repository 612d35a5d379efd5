"""The von Mises distribution."""

import math
from collections.abc import Sequence

import lucid
from lucid import Tensor, no_grad, special
from lucid.distributions import constraints
from lucid.distributions._attributes import parameter
from lucid.distributions._distribution import Distribution
from lucid.distributions._formulas import exact_formula, root_of_variance
from lucid.distributions._maths import polynomial

#: From here on, the difference of Bessel functions would cancel, and a series is exact.
_LARGE = 2000.0


def log_bessel(x: Tensor, order: int = 0) -> Tensor:
    """Return the logarithm of the modified Bessel function I0 or I1."""
    return (special.i0e, special.i1e)[order](x).log() + x


class VonMises(Distribution):
    """A distribution of angles about `loc`, like a normal one of variance `1 / concentration`.

    Samples are between -π and π. The variance is the circular one, 1 less the mean cosine.

    >>> lucid.distributions.VonMises(0.0, 2.0).variance
    tensor(0.3022)
    """

    arg_constraints = {"loc": constraints.real, "concentration": constraints.positive}
    support = constraints.real
    loc, concentration = parameter(), parameter()

    def __init__(
        self, loc: Tensor | float, concentration: Tensor | float, validate_args: bool | None = None
    ) -> None:
        super().__init__(self._keep(loc=loc, concentration=concentration), (), validate_args)

    def _split(self) -> tuple[Tensor, Tensor, Tensor]:
        """Return where the series serve, the argument for Bessel functions, and that for them."""
        large = self.concentration > _LARGE
        return large, self.concentration.where(~large, 1), 1 / self.concentration.where(large, 1)

    @property
    def mean(self) -> Tensor:
        return self.loc

    mode = mean

    @property
    @exact_formula
    def variance(self) -> Tensor:
        large, near, step = self._split()
        series = step * polynomial(step, [1 / 2, 1 / 8, 1 / 8, 25 / 128, 13 / 32])
        return series.where(large, 1 - special.i1e(near) / special.i0e(near))

    stddev = root_of_variance()

    @no_grad()
    @exact_formula
    def sample(self, sample_shape: Sequence[int] = ()) -> Tensor:
        turn, shape = 2 * math.pi, self._extended_shape(sample_shape)
        angles = self.loc + lucid.von_mises(self.concentration.expand(shape))
        return angles - turn * (angles / turn).round()

    @exact_formula
    def log_prob(self, value: Tensor) -> Tensor:
        large, near, step = self._split()
        series = step * polynomial(step, [1 / 8, 1 / 16, 25 / 384, 13 / 128])
        area = (series + 0.5 * (2 * math.pi * step).log()).where(
            large, (2 * math.pi * special.i0e(near)).log()
        )
        return -2 * self.concentration * (0.5 * (value - self.loc)).sin().square() - area

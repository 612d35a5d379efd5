"""Distributions of covariance and correlation matrices."""

import math
import operator
from collections.abc import Sequence

import lucid
from lucid import Size, Tensor, linalg, no_grad
from lucid.distributions import _noise, constraints
from lucid.distributions._attributes import parameter, refined_constraints
from lucid.distributions._distribution import Distribution, ExponentialFamily
from lucid.distributions._formulas import exact_formula, root_of_variance, widened
from lucid.distributions._gamma_maths import gamma_entropy, gamma_log_density, log_rising
from lucid.distributions._maths import LOG_ROOT_TWO_PI, LOG_TWO
from lucid.distributions._matrices import FORMS, Spread, diagonal, half_log_det, identity, whitened


def _bartlett(halves: Tensor, shape: Size, dtype: lucid.dtype) -> Tensor:
    """Draw lower triangles of normal noise, with roots of chi-squared noise on their diagonals."""
    roots = (0.5 * (_noise.log_gamma(halves, shape[:-1], dtype) + LOG_TWO)).clamp(min=-300).exp()
    return _noise.normal(shape, halves).tril(-1) + roots.diag_embed()


def _rows(d: Distribution, like: Tensor) -> Tensor:
    return lucid.arange(d.event_shape[0], dtype=like.dtype, device=like.device)


class Wishart(Spread, ExponentialFamily):
    """The distribution of the sum of `x @ x.mT` over `df` normal vectors of a given covariance.

    `df` need not be whole, but must be above `n - 1` for matrices `(*, n, n)`.

    >>> lucid.distributions.Wishart(3.0, lucid.eye(2)).mean
    tensor([[3., 0.],
            [0., 3.]])
    """

    has_rsample = True
    arg_constraints = refined_constraints(
        lambda d: {"df": constraints.greater_than(d.event_shape[0] - 1)},
        **FORMS,
        df=constraints.positive,
    )
    support = constraints.positive_definite
    _mean_carrier_measure = 0
    df = parameter()

    def __init__(
        self,
        df: Tensor | float,
        covariance_matrix: Tensor | None = None,
        precision_matrix: Tensor | None = None,
        scale_tril: Tensor | None = None,
        validate_args: bool | None = None,
    ) -> None:
        batch = self._keep_spread(covariance_matrix, precision_matrix, scale_tril, df=df)
        super().__init__(batch, self._stored()[self._source].shape[-2:], validate_args)
        self._share_factor()

    @property
    def _halves(self) -> Tensor:
        """The shape of the gamma variable of each row of a sample's Cholesky factor."""
        return 0.5 * (self.df.unsqueeze(-1) - _rows(self, self.df))

    @property
    def mean(self) -> Tensor:
        return self.df[..., None, None] * self.covariance_matrix

    @property
    def mode(self) -> Tensor:
        spare = self.df[..., None, None] - (self.event_shape[0] + 1)
        return (spare * self.covariance_matrix).where(spare > 0, math.nan)

    @property
    @exact_formula
    def variance(self) -> Tensor:
        matrix = self.covariance_matrix
        own = diagonal(matrix)
        return self.df[..., None, None] * (matrix.square() + own.unsqueeze(-1) * own.unsqueeze(-2))

    stddev = root_of_variance()

    @exact_formula
    def rsample(
        self, sample_shape: Sequence[int] = (), max_try_correction: int | None = None
    ) -> Tensor:
        """Draw matrices. One that rounding would make singular gains a little on its diagonal.

        So none is drawn again, and `max_try_correction` changes nothing.
        """
        dtype, size = self._rounded_to, self.event_shape[0]
        noise = _bartlett(self._halves, self._extended_shape(sample_shape), dtype)
        factor = self._unbroadcasted_scale_tril @ noise
        value = factor @ factor.mT
        value, eye = (value + value.mT) * 0.5, identity(value)
        margin, rounded = 2 * size * lucid.finfo(widened(dtype)).eps, value.detach().to(dtype)
        is_safe = linalg.cholesky_ex(rounded.double() * (1 - margin * eye)).info == 0
        lift = value * (margin + size * lucid.finfo(dtype).eps) + size * _noise.least(dtype)
        return _noise.finite(value.where(is_safe[..., None, None], value + lift * eye), dtype)

    def _log_stretch(self, log_roots: Tensor, factor: Tensor) -> Tensor:
        """Return the log-Jacobian from the noise of `_bartlett`, with its constants, to a value."""
        size = self.event_shape[0]
        fixed = size * LOG_TWO + size * (size - 1) / 2 * LOG_ROOT_TWO_PI
        later = size - 1 - _rows(self, factor)
        return (later * log_roots).sum(-1) + (size + 1) * half_log_det(factor) + fixed

    @exact_formula
    def log_prob(self, value: Tensor) -> Tensor:
        factor = self._unbroadcasted_scale_tril
        noise = whitened(factor, linalg.cholesky(value))
        roots = diagonal(noise)
        logs = gamma_log_density(self._halves, 0.5 * roots.square(), 2 * roots.log() - LOG_TWO)
        squares = noise.tril(-1).square().sum((-2, -1))
        return logs.sum(-1) - 0.5 * squares - self._log_stretch(roots.log(), factor)

    @exact_formula
    def entropy(self) -> Tensor:
        halves, size = self._halves, self.event_shape[0]
        log_roots = 0.5 * (halves.digamma() + LOG_TWO)
        stretch = self._log_stretch(log_roots, self._unbroadcasted_scale_tril)
        return gamma_entropy(halves).sum(-1) + size * (size - 1) / 4 + stretch

    @property
    def _natural_params(self) -> tuple[Tensor, ...]:
        return -0.5 * self.precision_matrix, 0.5 * (self.df - self.event_shape[0] - 1)

    def _log_normalizer(self, x: Tensor, y: Tensor) -> Tensor:
        half = y + 0.5 * (self.event_shape[0] + 1)
        return half.mvlgamma(self.event_shape[0]) - half * linalg.slogdet(-x).logabsdet


class LKJCholesky(Distribution):
    """The Cholesky factors of correlation matrices `C` of density `det(C) ** (concentration - 1)`.

    >>> lucid.distributions.LKJCholesky(3).sample().square().sum(-1).round()
    tensor([1., 1., 1.])
    """

    arg_constraints = {"concentration": constraints.positive}
    support = constraints.corr_cholesky
    concentration = parameter()

    def __init__(
        self, dim: int, concentration: Tensor | float = 1.0, validate_args: bool | None = None
    ) -> None:
        self.dim = operator.index(dim)
        if self.dim < 2:
            raise ValueError(f"{type(self).__name__}: dim must be at least 2, got {dim}")
        super().__init__(self._keep(concentration=concentration), (dim, dim), validate_args)

    @property
    def _halves(self) -> Tensor:
        """The first shape of the beta distribution of the square of each diagonal element."""
        later = self.dim - 1 - _rows(self, self.concentration)
        return self.concentration.unsqueeze(-1) + 0.5 * later

    @no_grad()
    @exact_formula
    def sample(self, sample_shape: Sequence[int] = ()) -> Tensor:
        noise = _bartlett(self._halves, self._extended_shape(sample_shape), self._rounded_to)
        factor = noise / noise.square().sum(-1, True).sqrt()
        return factor.tril(-1) + _noise.positive(diagonal(factor), self._rounded_to).diag_embed()

    @exact_formula
    def log_prob(self, value: Tensor) -> Tensor:
        halves, steps = self._halves[..., 1:], 0.5 * _rows(self, value)[1:]
        terms = 2 * (halves - 1) * diagonal(value)[..., 1:].log()
        return (terms + log_rising(halves, steps) - steps * math.log(math.pi)).sum(-1)

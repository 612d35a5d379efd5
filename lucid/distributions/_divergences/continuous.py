"""Divergences between distributions of one real number.

Most are the mean of `-q.log_prob` under `p`, less the entropy of `p`. That mean is the value at the
mean of `p`, plus one more fact about `p` that depends on the class of `q`.
"""

import math
from typing import Any

from lucid import Tensor
from lucid.distributions._beta import Beta
from lucid.distributions._continuous import Cauchy, Exponential, Laplace, Normal, Uniform
from lucid.distributions._continuous_bernoulli import ContinuousBernoulli, log_area
from lucid.distributions._divergences.table import divergence
from lucid.distributions._extremes import Gumbel, Pareto
from lucid.distributions._folded import HalfCauchy, HalfNormal
from lucid.distributions._gamma import Gamma
from lucid.distributions._gamma_maths import digamma_gap, gamma_log_density, log_peak
from lucid.distributions._maths import (
    EULER,
    LOG_TWO,
    absolute,
    excess,
    log_complement,
    log_ratio,
    weighted,
)

_UNIT = (Beta, ContinuousBernoulli)


def of_scales(p: Tensor, q: Tensor) -> Tensor:
    """Return the divergence between two normal distributions of one mean, from their scales."""
    step = (p - q) / q
    return excess(p, q).addcmul(step, step, value=0.5)


# Pairs of one class


@divergence(Normal, Normal, exact=False)
def _normals(p: Normal, q: Normal) -> Tensor:
    offset = (p.loc - q.loc) / q.scale
    return of_scales(p.scale, q.scale).addcmul(offset, offset, value=0.5)


@divergence(HalfNormal, HalfNormal, exact=False)
def _half_normals(p: HalfNormal, q: HalfNormal) -> Tensor:
    return of_scales(p.scale, q.scale)


@divergence(Exponential, Exponential, exact=False)
def _exponentials(p: Exponential, q: Exponential) -> Tensor:
    return excess(q.rate, p.rate)


@divergence(Laplace, Laplace)
def _laplaces(p: Laplace, q: Laplace) -> Tensor:
    distance = absolute(p.loc - q.loc)
    return excess(p.scale, q.scale) + (distance + p.scale * (-distance / p.scale).expm1()) / q.scale


@divergence(Cauchy, Cauchy)
def _cauchys(p: Cauchy, q: Cauchy) -> Tensor:
    squares = (p.scale - q.scale).square() + (p.loc - q.loc).square()
    return (squares / (4 * p.scale * q.scale)).log1p()


@divergence(HalfCauchy, HalfCauchy)
def _half_cauchys(p: HalfCauchy, q: HalfCauchy) -> Tensor:
    return _cauchys(p.base_dist, q.base_dist)


@divergence(Uniform, Uniform)
def _uniforms(p: Uniform, q: Uniform) -> Tensor:
    return log_ratio(q._radius, p._radius).where((p.low >= q.low) & (p.high <= q.high), math.inf)


@divergence(Pareto, Pareto)
def _paretos(p: Pareto, q: Pareto) -> Tensor:
    found = excess(q.alpha, p.alpha) + q.alpha * log_ratio(p.scale, q.scale)
    return found.where(p.scale >= q.scale, math.inf)


@divergence(Gamma, Gamma)
def _gammas(p: Gamma, q: Gamma) -> Tensor:
    a, b = p.concentration, q.concentration
    there = a * (q.rate / p.rate)  # the mean of `p`, at the rate of `q`
    gap = log_peak(a) - gamma_log_density(b, there, there.log())
    return gap + log_ratio(p.rate, q.rate) + (b - a) * digamma_gap(a)


@divergence(ContinuousBernoulli, ContinuousBernoulli)
def _continuous_bernoullis(p: ContinuousBernoulli, q: ContinuousBernoulli) -> Tensor:
    means = p._means()
    return p._log_density(*means) - q._log_density(*means)


# Pairs of two classes


def _at_mean(p: Any, q: Any) -> Tensor:
    return -q.log_prob(p.mean) - p.entropy()


def _starts_from(p: Any, found: Tensor, bound: Tensor | float) -> Tensor:
    """Make a divergence infinite where a uniform `p` reaches below the support of `q`."""
    return found.where(p.low >= bound, math.inf) if isinstance(p, Uniform) else found


def _uniform_gap(spread: Tensor) -> Tensor:
    """Return the mean of `-log(x)` for `x` that is uniform within `1 ± spread`."""
    spread = spread.clamp(0, 1)
    ends = (1 + spread) * spread.log1p() - weighted(1 - spread, log_complement(spread))
    return 1 - ends / (2 * spread)


def _log_gap(p: Any) -> Tensor | float:
    """Return how far the mean logarithm is below the logarithm of the mean."""
    if isinstance(p, Uniform):
        return _uniform_gap(p._radius / p.mean)
    if isinstance(p, Beta):
        return digamma_gap(p.concentration1) - digamma_gap(p.concentration1 + p.concentration0)
    if isinstance(p, Pareto):
        return -(-1 / p.alpha).log1p() - 1 / p.alpha
    return EULER


@divergence((*_UNIT, Exponential, Gamma, Gumbel, Laplace, Pareto, Uniform), Normal)
def _to_normal(p: Any, q: Normal) -> Tensor:
    return _at_mean(p, q) + 0.5 * p.variance / q.variance


@divergence((*_UNIT, Gamma, Pareto, Uniform), Exponential)
def _to_exponential(p: Any, q: Exponential) -> Tensor:
    return _starts_from(p, _at_mean(p, q), 0)


@divergence((Beta, Exponential, Pareto, Uniform), Gamma)
def _to_gamma(p: Any, q: Gamma) -> Tensor:
    found = _starts_from(p, _at_mean(p, q) + (q.concentration - 1) * _log_gap(p), 0)
    return found.where(p.alpha > 1, math.inf) if isinstance(p, Pareto) else found


@divergence(Uniform, Pareto)
def _to_pareto(p: Uniform, q: Pareto) -> Tensor:
    return _starts_from(p, _at_mean(p, q) - (q.alpha + 1) * _log_gap(p), q.scale)


@divergence(Uniform, Beta)
def _to_beta(p: Uniform, q: Beta) -> Tensor:
    rest = (q.concentration0 - 1) * _uniform_gap(p._radius / (1 - p.mean))
    found = _at_mean(p, q) + (q.concentration1 - 1) * _log_gap(p) + rest
    return found.where((p.low >= 0) & (p.high <= 1), math.inf)


@divergence((Beta, Uniform), ContinuousBernoulli)
def _to_continuous_bernoulli(p: Any, q: ContinuousBernoulli) -> Tensor:
    found = _at_mean(p, q)
    return found.where((p.low >= 0) & (p.high <= 1), math.inf) if isinstance(p, Uniform) else found


@divergence(_UNIT, Uniform)
def _to_uniform(p: Any, q: Uniform) -> Tensor:
    return (q.entropy() - p.entropy()).where((q.low <= 0) & (q.high >= 1), math.inf)


def _log_decay(p: Any, loc: Tensor, scale: Tensor) -> Tensor:
    """Return the logarithm of the mean of `exp((loc - x) / scale)`."""
    if isinstance(p, Normal):
        return (loc - p.loc) / scale + 0.5 * (p.scale / scale).square()
    if isinstance(p, Gumbel):
        return (loc - p.loc) / scale + (1 + p.scale / scale).lgamma()
    if isinstance(p, Uniform):
        return (loc - p.low) / scale + log_area(2 * p._radius / scale)
    shape = p.concentration if isinstance(p, Gamma) else 1
    return loc / scale - shape * (1 / (p.rate * scale)).log1p()


@divergence((Exponential, Gamma, Gumbel, Normal, Uniform), Gumbel)
def _to_gumbel(p: Any, q: Gumbel) -> Tensor:
    decay = _log_decay(p, q.loc, q.scale).exp()
    return (p.mean - q.loc) / q.scale + decay + q.scale.log() - p.entropy()


@divergence(Normal, Laplace)
def _to_laplace(p: Normal, q: Laplace) -> Tensor:
    score = (p.loc - q.loc) / (p.scale * math.sqrt(2))
    distance = score * score.erf() + (-score.square()).exp() / math.sqrt(math.pi)
    return distance * math.sqrt(2) * p.scale / q.scale + q.scale.log() + LOG_TWO - p.entropy()


@divergence(_UNIT, Pareto, exact=False)
@divergence((Exponential, Gamma), (*_UNIT, Pareto, Uniform), exact=False)
@divergence((Gumbel, Laplace, Normal), (*_UNIT, Exponential, Gamma, Pareto, Uniform), exact=False)
@divergence(Pareto, (*_UNIT, Uniform), exact=False)
def _beyond_support(p: Any, q: Any) -> Tensor:
    return p._tensors()[0].new_full((), math.inf)

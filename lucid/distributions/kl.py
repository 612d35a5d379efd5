"""The Kullback-Leibler divergence, in closed form."""

import itertools
import math
from collections.abc import Callable
from typing import Any, TypeVar

from lucid import Tensor
from lucid.distributions._continuous import LOG_ROOT_TWO_PI, Normal, Uniform
from lucid.distributions._discrete import Bernoulli, Categorical, weighted
from lucid.distributions._distribution import Distribution
from lucid.distributions._independent import Independent, sum_last
from lucid.distributions._multivariate import MultivariateNormal, half_log_det, whitened_squares

__all__ = ["kl_divergence", "register_kl"]

_Formula = TypeVar("_Formula", bound=Callable[[Any, Any], Tensor])
_FORMULAS: dict[tuple[type, type], Callable[[Any, Any], Tensor]] = {}


def register_kl(type_p: type, type_q: type) -> Callable[[_Formula], _Formula]:
    """Decorate the function `(p, q)` that `kl_divergence` is to use for two classes."""
    for given in (type_p, type_q):
        if not (isinstance(given, type) and issubclass(given, Distribution)):
            raise TypeError(f"register_kl: expected a subclass of Distribution, got {given!r}")

    def register(formula: _Formula) -> _Formula:
        _FORMULAS[type_p, type_q] = formula
        return formula

    return register


def kl_divergence(p: Distribution, q: Distribution) -> Tensor:
    """Return the mean of `p.log_prob(x) - q.log_prob(x)` over `x` from `p`, for each of the batch.

    It knows pairs of one class, and `Uniform` with `Normal`; `register_kl` adds others.

    >>> from lucid.distributions import Normal, kl_divergence
    >>> kl_divergence(Normal(3.0, 1.0), Normal(0.0, 1.0)).item()
    4.5
    """
    for pair in itertools.product(type(p).__mro__, type(q).__mro__):
        if pair in _FORMULAS:
            return _FORMULAS[pair](p, q)
    names = f"{type(p).__name__} and {type(q).__name__}"
    raise NotImplementedError(f"kl_divergence: no formula for {names}; add one with register_kl")


def _require_equal(what: str, first: Any, second: Any) -> None:
    if first != second:
        raise ValueError(f"kl_divergence: the {what} differ: {first} and {second}")


@register_kl(Normal, Normal)
def _normals(p: Normal, q: Normal) -> Tensor:
    ratio, offset = p.scale / q.scale, (p.loc - q.loc) / q.scale
    return (ratio.square() + offset.square() - 1) * 0.5 - ratio.log()


@register_kl(Uniform, Uniform)
def _uniforms(p: Uniform, q: Uniform) -> Tensor:
    return (q.entropy() - p.entropy()).masked_fill((p.low < q.low) | (p.high > q.high), math.inf)


@register_kl(Uniform, Normal)
def _uniform_and_normal(p: Uniform, q: Normal) -> Tensor:
    squares = (p.variance + (p.mean - q.loc).square()) / q.variance
    return squares * 0.5 + q.scale.log() + LOG_ROOT_TWO_PI - p.entropy()


@register_kl(Normal, Uniform)
def _normal_and_uniform(p: Normal, q: Uniform) -> Tensor:
    return (p.loc + q.low).detach().fill_(math.inf)


def _terms(chance: Tensor, log_p: Tensor, log_q: Tensor, ruled_out: Tensor) -> Tensor:
    """Return the share of each outcome, which is infinite if only `q` rules it out."""
    terms = weighted(chance, log_p) - chance * log_q.where(~ruled_out, 0)
    return terms.masked_fill(ruled_out & (chance != 0), math.inf)


def _ruled_out(q: Bernoulli | Categorical, chance: Tensor, log: Tensor) -> Tensor:
    return chance == 0 if q._source == "probs" else log == -math.inf


@register_kl(Bernoulli, Bernoulli)
def _bernoullis(p: Bernoulli, q: Bernoulli) -> Tensor:
    (p_zero, p_one), (q_zero, q_one) = p._logs(), q._logs()
    zeros = _terms(p._complement(), p_zero, q_zero, _ruled_out(q, q._complement(), q_zero))
    return zeros + _terms(p.probs, p_one, q_one, _ruled_out(q, q.probs, q_one))


@register_kl(Categorical, Categorical)
def _categoricals(p: Categorical, q: Categorical) -> Tensor:
    _require_equal("numbers of outcomes", p.param_shape[-1], q.param_shape[-1])
    return _terms(p.probs, p.logits, q.logits, _ruled_out(q, q.probs, q.logits)).sum(-1)


@register_kl(MultivariateNormal, MultivariateNormal)
def _multivariate_normals(p: MultivariateNormal, q: MultivariateNormal) -> Tensor:
    _require_equal("event shapes", p.event_shape, q.event_shape)
    spread = whitened_squares(q._factor, p._factor)
    offset = whitened_squares(q._factor, (p.loc - q.loc).unsqueeze(-1))
    volumes = half_log_det(q._factor) - half_log_det(p._factor)
    return volumes + (spread + offset - p.event_shape[0]) * 0.5


@register_kl(Independent, Independent)
def _independents(p: Independent, q: Independent) -> Tensor:
    count = p.reinterpreted_batch_ndims
    if count != q.reinterpreted_batch_ndims:
        raise NotImplementedError(f"kl_divergence: {p} and {q} join different numbers of axes")
    return sum_last(kl_divergence(p.base_dist, q.base_dist), count)

"""Divergences between distributions of outcomes and counts."""

import math

from lucid import Tensor
from lucid.distributions._arguments import broadcast
from lucid.distributions._counts import Binomial, Geometric, Poisson, binomial_mean
from lucid.distributions._discrete import Bernoulli, Categorical, OneHotCategorical
from lucid.distributions._divergences.table import divergence, require_equal
from lucid.distributions._gamma_maths import log_rising
from lucid.distributions._maths import log, weighted
from lucid.distributions._odds import Binary
from lucid.distributions.kl import kl_divergence, register_kl


def _terms(p: Tensor, q: Tensor, log_p: Tensor, log_q: Tensor) -> Tensor:
    """Return `p log(p / q) + q - p` for each outcome.

    The last two terms add up to 0 over all outcomes. With them none is negative, so none cancel.
    """
    in_p, in_q = log_p != -math.inf, log_q != -math.inf
    gap = (log_p - log_q).where(in_p & in_q, 0)
    near = in_p & in_q & (gap.abs() < 1)
    small = gap.where(near, 0)
    terms = (p * (small + (-small).expm1())).where(near, p * gap + (q - p))
    return terms.where(in_q | ~in_p, math.inf)


@divergence(Bernoulli, Bernoulli, exact=False)
def _trials(p: Binary, q: Binary) -> Tensor:
    failure, success = map(_terms, p._chances(), q._chances(), p._logs(), q._logs())
    return failure + success


@divergence(Categorical, Categorical, exact=False)
def _categoricals(p: Categorical, q: Categorical) -> Tensor:
    require_equal("numbers of outcomes", p._num_events, q._num_events)
    return _terms(p.probs, q.probs, p._logs(), q._logs()).sum(-1)


@register_kl(OneHotCategorical, OneHotCategorical)
def _one_hot_categoricals(p: OneHotCategorical, q: OneHotCategorical) -> Tensor:
    return kl_divergence(p._categorical, q._categorical)


@divergence(Geometric, Geometric)
def _geometrics(p: Geometric, q: Geometric) -> Tensor:
    return _trials(p, q) * (p.mean + 1)


@divergence(Binomial, Binomial)
def _binomials(p: Binomial, q: Binomial) -> Tensor:
    n, m, chances, logs = p.total_count, q.total_count, p._chances(), p._logs()
    spare = (m - n).clamp(min=0)  # the trials of `q` beyond those of `p`, which have to fail
    n = n.expand(broadcast("kl_divergence", n.shape, m.shape))
    # The mean logarithm of how many more ways `q` has to place the successes.
    ways = binomial_mean(
        lambda k, _: log_rising(n + 1, spare) - log_rising(n - k + 1, spare), n, chances, logs
    )
    found = weighted(n, _trials(p, q)) - weighted(spare, q._logs()[0]) - ways
    never = (-weighted(m, q._logs()[0])).where(logs[1] == -math.inf, math.inf)
    return found.where(n <= m, never)  # `q` needs enough trials, unless `p` never succeeds


@divergence(Poisson, Poisson)
def _poissons(p: Poisson, q: Poisson) -> Tensor:
    return _terms(p.rate, q.rate, log(p.rate), log(q.rate))


@divergence(Bernoulli, Poisson)
def _bernoulli_and_poisson(p: Bernoulli, q: Poisson) -> Tensor:
    return q.rate - weighted(p.probs, log(q.rate)) - p.entropy()


@divergence(Poisson, (Bernoulli, Binomial))
def _poisson_and_trials(p: Poisson, q: Binary) -> Tensor:
    trials = q.total_count if isinstance(q, Binomial) else p.rate.new_ones(())
    return (-weighted(trials, q._logs()[0])).where(p.rate == 0, math.inf)

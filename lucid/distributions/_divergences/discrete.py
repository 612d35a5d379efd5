"""Divergences between distributions of outcomes and counts."""

import math

from lucid import Tensor
from lucid.distributions._discrete import Bernoulli, Categorical
from lucid.distributions._divergences.table import divergence, require_equal
from lucid.distributions._odds import Binary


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

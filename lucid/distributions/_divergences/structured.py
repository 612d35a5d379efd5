"""Divergences between distributions of vectors, and between those that are made of others."""

from typing import Any

from lucid import Tensor
from lucid.distributions._divergences.continuous import of_scales
from lucid.distributions._divergences.table import divergence
from lucid.distributions._independent import Independent
from lucid.distributions._maths import sum_last
from lucid.distributions._matrices import diagonal, mahalanobis, whitened
from lucid.distributions._multivariate import MultivariateNormal
from lucid.distributions.kl import _no_formula, kl_divergence, register_kl


@divergence(MultivariateNormal, MultivariateNormal, exact=False)
def _multivariate_normals(p: Any, q: MultivariateNormal) -> Tensor:
    ours, theirs = p._unbroadcasted_scale_tril, q._unbroadcasted_scale_tril
    # What `inv(theirs) @ ours` has below its diagonal, which is exactly 0 for equal factors.
    shear = whitened(theirs, ours - theirs * (diagonal(ours) / diagonal(theirs)).unsqueeze(-2))
    squares = shear.tril(-1).square().sum((-2, -1)) + mahalanobis(theirs, p.loc - q.loc)
    return of_scales(diagonal(ours), diagonal(theirs)).sum(-1) + 0.5 * squares


@register_kl(Independent, Independent)
def _independents(p: Independent, q: Independent) -> Tensor:
    count = p.reinterpreted_batch_ndims
    if count != q.reinterpreted_batch_ndims:
        raise _no_formula(p, q, " that join different numbers of axes")
    return sum_last(kl_divergence(p.base_dist, q.base_dist), count)

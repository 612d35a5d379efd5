"""Divergences between distributions of vectors, and between those that are made of others."""

from typing import Any

from lucid import Tensor
from lucid.distributions._beta import Beta, Dirichlet, dirichlet_log_density
from lucid.distributions._distribution import ExponentialFamily
from lucid.distributions._divergences.continuous import of_scales
from lucid.distributions._divergences.table import divergence, require_equal
from lucid.distributions._gamma_maths import digamma_gap
from lucid.distributions._independent import Independent
from lucid.distributions._maths import sum_last
from lucid.distributions._matrices import (
    diagonal,
    half_log_det,
    low_rank_log_det,
    low_rank_mahalanobis,
    low_rank_squares,
    mahalanobis,
    whitened,
)
from lucid.distributions._multivariate import LowRankMultivariateNormal, MultivariateNormal
from lucid.distributions._transformed import TransformedDistribution
from lucid.distributions.kl import _no_formula, kl_divergence, register_kl


@divergence((MultivariateNormal, LowRankMultivariateNormal), MultivariateNormal, exact=False)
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


@divergence((MultivariateNormal, LowRankMultivariateNormal), LowRankMultivariateNormal, exact=False)
def _to_low_rank(p: Any, q: LowRankMultivariateNormal) -> Tensor:
    matrices, capacitance = (q.cov_factor, q.cov_diag), q._capacitance_tril
    if isinstance(p, LowRankMultivariateNormal):
        columns, volume = (
            p.cov_factor,
            low_rank_log_det(p.cov_factor, p.cov_diag, p._capacitance_tril),
        )
        precisions = 1 / q.cov_diag - q._relief(capacitance).square().sum(-2)
        trace = (p.cov_diag * precisions).sum(-1)
    else:
        columns = p._unbroadcasted_scale_tril
        volume, trace = 2 * half_log_det(columns), columns.new_zeros(())
    trace = trace + low_rank_squares(*matrices, columns, capacitance).sum((-2, -1))
    offset = low_rank_mahalanobis(*matrices, p.loc - q.loc, capacitance)
    volumes = low_rank_log_det(*matrices, capacitance) - volume
    return 0.5 * (volumes + (trace - p.event_shape[0]) + offset)


def _of_concentrations(a: Tensor, b: Tensor) -> Tensor:
    total = a.sum(-1, True)
    gap = dirichlet_log_density(a, a / total) - dirichlet_log_density(b, a / total)
    return gap + ((b - a) * (digamma_gap(a) - digamma_gap(total))).sum(-1)


@divergence(Dirichlet, Dirichlet)
def _dirichlets(p: Dirichlet, q: Dirichlet) -> Tensor:
    return _of_concentrations(p.concentration, q.concentration)


@divergence(Beta, Beta)
def _betas(p: Beta, q: Beta) -> Tensor:
    return _of_concentrations(p._pair, q._pair)


@register_kl(TransformedDistribution, TransformedDistribution)
def _transformed(p: TransformedDistribution, q: TransformedDistribution) -> Tensor:
    """One bijection of both leaves the divergence as it is."""
    steps = p.transforms
    if steps != q.transforms or p.event_shape != q.event_shape:
        raise _no_formula(p, q, " with different transforms")
    if not all(step.bijective for step in steps):
        raise _no_formula(p, q, " with a transform that is not bijective")
    return kl_divergence(p.base_dist, q.base_dist)


@register_kl(ExponentialFamily, ExponentialFamily)
def _of_one_family(p: ExponentialFamily, q: ExponentialFamily) -> Tensor:
    """It is how far the log-normaliser at `q` is above its tangent at `p`."""
    if type(p) is not type(q):
        raise _no_formula(p, q)
    require_equal("event shapes", p.event_shape, q.event_shape)
    ours, theirs = p._natural_params, q._natural_params
    steps = [b - a for a, b in zip(ours, theirs, strict=True)]
    return q._log_normalizer(*theirs) - p._tangent(ours, steps)

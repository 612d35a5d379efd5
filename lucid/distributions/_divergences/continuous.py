"""Divergences between distributions of one real number."""

import math
from typing import Any

from lucid import Tensor
from lucid.distributions._continuous import Normal, Uniform
from lucid.distributions._divergences.table import divergence
from lucid.distributions._maths import excess, log_ratio


def of_scales(p: Tensor, q: Tensor) -> Tensor:
    """Return the divergence between two normal distributions of one mean, from their scales."""
    step = (p - q) / q
    return excess(p, q).addcmul(step, step, value=0.5)


@divergence(Normal, Normal, exact=False)
def _normals(p: Normal, q: Normal) -> Tensor:
    offset = (p.loc - q.loc) / q.scale
    return of_scales(p.scale, q.scale).addcmul(offset, offset, value=0.5)


@divergence(Uniform, Uniform)
def _uniforms(p: Uniform, q: Uniform) -> Tensor:
    return log_ratio(q._radius, p._radius).where((p.low >= q.low) & (p.high <= q.high), math.inf)


@divergence(Uniform, Normal)
def _to_normal(p: Any, q: Normal) -> Tensor:
    return 0.5 * p.variance / q.variance - q.log_prob(p.mean) - p.entropy()


@divergence(Normal, Uniform, exact=False)
def _beyond_support(p: Any, q: Any) -> Tensor:
    return p._tensors()[0].new_full((), math.inf)

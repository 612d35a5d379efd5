"""Probability distributions whose densities, and where possible samples, are differentiable.

A sample has the shape `sample_shape + batch_shape + event_shape`. Parameters and values are
checked unless `validate_args=False`; on `"gpu"` each check waits for the device.
"""

from lucid._publishing import publish as _publish
from lucid.distributions import _divergences as _divergences
from lucid.distributions import constraints
from lucid.distributions._continuous import Normal, Uniform
from lucid.distributions._discrete import Bernoulli, Categorical
from lucid.distributions._distribution import Distribution, ExponentialFamily
from lucid.distributions._independent import Independent
from lucid.distributions._multivariate import MultivariateNormal
from lucid.distributions.kl import kl_divergence, register_kl

__all__ = [
    "Bernoulli", "Categorical", "Distribution", "ExponentialFamily", "Independent",
    "MultivariateNormal", "Normal", "Uniform", "constraints", "kl_divergence", "register_kl",
]  # fmt: skip

_publish(__name__)

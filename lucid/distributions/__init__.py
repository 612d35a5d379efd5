"""Probability distributions whose densities, and where possible samples, are differentiable.

A sample has the shape `sample_shape + batch_shape + event_shape`. Parameters and values are
checked unless `validate_args=False`; on `"gpu"` each check waits for the device.
"""

import sys as _sys

from lucid._publishing import publish as _publish
from lucid.distributions import _divergences as _divergences
from lucid.distributions import _submodules, constraints, transforms
from lucid.distributions._beta import Beta, Dirichlet, Kumaraswamy
from lucid.distributions._continuous import Cauchy, Exponential, Laplace, Normal, Uniform
from lucid.distributions._continuous_bernoulli import ContinuousBernoulli
from lucid.distributions._counts import Binomial, Geometric, Multinomial, NegativeBinomial, Poisson
from lucid.distributions._discrete import (
    Bernoulli,
    Categorical,
    OneHotCategorical,
    OneHotCategoricalStraightThrough,
)
from lucid.distributions._distribution import Distribution, ExponentialFamily
from lucid.distributions._extremes import GeneralizedPareto, Gumbel, Pareto, Weibull
from lucid.distributions._folded import HalfCauchy, HalfNormal, LogisticNormal, LogNormal
from lucid.distributions._gamma import Chi2, FisherSnedecor, Gamma, InverseGamma, StudentT
from lucid.distributions._independent import Independent
from lucid.distributions._mixture import MixtureSameFamily
from lucid.distributions._multivariate import LowRankMultivariateNormal, MultivariateNormal
from lucid.distributions._random_matrices import LKJCholesky, Wishart
from lucid.distributions._relaxed import RelaxedBernoulli, RelaxedOneHotCategorical
from lucid.distributions._transformed import TransformedDistribution
from lucid.distributions._von_mises import VonMises
from lucid.distributions.constraint_registry import biject_to, transform_to
from lucid.distributions.kl import kl_divergence, register_kl
from lucid.distributions.transforms import *

__all__ = [
    "Bernoulli", "Beta", "Binomial", "Categorical", "Cauchy", "Chi2", "ContinuousBernoulli",
    "Dirichlet", "Distribution", "Exponential", "ExponentialFamily", "FisherSnedecor", "Gamma",
    "GeneralizedPareto", "Geometric", "Gumbel", "HalfCauchy", "HalfNormal", "Independent",
    "InverseGamma", "Kumaraswamy", "LKJCholesky", "Laplace", "LogNormal", "LogisticNormal",
    "LowRankMultivariateNormal", "MixtureSameFamily", "Multinomial", "MultivariateNormal",
    "NegativeBinomial", "Normal", "OneHotCategorical", "OneHotCategoricalStraightThrough", "Pareto",
    "Poisson", "RelaxedBernoulli", "RelaxedOneHotCategorical", "StudentT",
    "TransformedDistribution", "Uniform", "VonMises", "Weibull", "Wishart", "biject_to",
    "constraints", "kl_divergence", "register_kl", "transform_to",
]  # fmt: skip
__all__ += transforms.__all__

_publish(__name__)
_submodules.add_to(_sys.modules[__name__])

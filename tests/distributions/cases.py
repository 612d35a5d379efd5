"""A batch of two of each distribution, for either library, with SciPy's where it has one."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy import integrate, optimize, special, stats

import lucid


class Case(NamedTuple):
    #: Takes a library's `distributions` and the parameters.
    build: Callable
    #: Each has the batch on its first axis.
    parameters: tuple
    #: Takes the parameters of one distribution of the batch.
    reference: Callable | None = None

    def leaves(self, library, **options):
        return [library.tensor(x, requires_grad=True, **options) for x in self.parameters]

    def references(self):
        return [self.reference(*row) for row in zip(*map(np.array, self.parameters), strict=True)]


def plain(name, reference=None, *fixed, **parameters):
    def build(d, *values):
        return getattr(d, name)(*fixed, **dict(zip(parameters, values, strict=True)))

    return Case(build, tuple(parameters.values()), reference)


def outcomes(weights):
    return stats.rv_discrete(values=(range(len(weights)), weights / weights.sum()))


class Integrated:
    """What SciPy lacks, from a density and its integral over a range."""

    def __init__(self, pdf, cdf, low=0, high=1):
        self.pdf, self.cdf, self.range = pdf, cdf, (low, high)

    def expect(self, function):
        return integrate.quad(lambda x: function(x) * self.pdf(x), *self.range)[0]

    def logpdf(self, x):
        return np.log(self.pdf(x))

    def ppf(self, levels):
        return [optimize.brentq(lambda x, p: self.cdf(x) - p, *self.range, (p,)) for p in levels]

    def mean(self):
        return self.expect(lambda x: x)

    def var(self):
        return self.expect(np.square) - self.mean() ** 2

    def entropy(self):
        return -self.expect(self.logpdf)


def kumaraswamy(a, b):
    return Integrated(
        lambda x: a * b * x ** (a - 1) * (1 - x**a) ** (b - 1), lambda x: 1 - (1 - x**a) ** b
    )


def tilted(t):
    return Integrated(
        lambda x: t * np.exp(t * x) / np.expm1(t), lambda x: np.expm1(t * x) / np.expm1(t)
    )


def normal_mixture(weights, means, scales):
    def mixed(function):
        return lambda x: (
            function((np.array(x)[..., None] - means) / scales) @ weights / sum(weights)
        )

    density = mixed(lambda z: np.exp(-z * z / 2) / (scales * np.sqrt(2 * np.pi)))
    return Integrated(density, mixed(special.ndtr), -20, 20)


LOC, SCALE, SHAPE = [-0.5, 1.25], [0.75, 2.0], [0.625, 5.5]
PROBS, LOGITS = [0.25, 0.875], [-1.5, 0.25]
WEIGHTS = [[0.5, 1.0, 2.5], [3.0, 0.25, 1.5]]
VECTORS = [[0.5, -1.0, 0.25], [1.0, 0.0, -0.75]]
FACTORS = np.array(
    [[[1, 0, 0], [0.5, 2, 0], [-0.25, 0.5, 0.75]], [[2, 0, 0], [-1, 1, 0], [0, 1, 1]]]
)
MATRICES, FACTORS = (FACTORS @ FACTORS.mT).tolist(), FACTORS.tolist()
TALL = [[[1.0, 0.5], [-0.5, 0.25], [0.0, 2.0]], [[0.25, 0.0], [1.0, 1.0], [-1.0, 0.5]]]
expit, inv, normal = special.expit, np.linalg.inv, stats.multivariate_normal

# fmt: off
CASES = {
    "Bernoulli": plain("Bernoulli", stats.bernoulli, probs=PROBS),
    "Bernoulli logits": plain("Bernoulli", lambda x: stats.bernoulli(expit(x)), logits=LOGITS),
    "Beta": plain("Beta", stats.beta, concentration1=SHAPE, concentration0=[1.5, 2.5]),
    "Binomial": plain("Binomial", lambda p: stats.binom(7, p), 7, probs=PROBS),
    "Binomial logits": plain("Binomial", lambda x: stats.binom(200, expit(x)), 200, logits=LOGITS),
    "Categorical": plain("Categorical", outcomes, probs=WEIGHTS),
    "Categorical logits": plain("Categorical", lambda x: outcomes(np.exp(x)), logits=VECTORS),
    "Cauchy": plain("Cauchy", stats.cauchy, loc=LOC, scale=SCALE),
    "Chi2": plain("Chi2", stats.chi2, df=[1.5, 7.0]),
    "ContinuousBernoulli": plain(
        "ContinuousBernoulli", lambda p: tilted(special.logit(p)), probs=PROBS),
    "ContinuousBernoulli logits": plain("ContinuousBernoulli", tilted, logits=[-6.0, 0.25]),
    "Dirichlet": plain("Dirichlet", stats.dirichlet, concentration=WEIGHTS),
    "Exponential": plain("Exponential", lambda r: stats.expon(0, 1 / r), rate=SCALE),
    "FisherSnedecor": plain("FisherSnedecor", stats.f, df1=[3.0, 8.0], df2=[12.0, 20.5]),
    "Gamma": plain("Gamma", lambda a, r: stats.gamma(a, 0, 1 / r), concentration=SHAPE, rate=SCALE),
    "GeneralizedPareto": plain(
        "GeneralizedPareto", lambda loc, scale, c: stats.genpareto(c, loc, scale),
        loc=LOC, scale=SCALE, concentration=[-0.25, 0.125]),
    "Geometric": plain("Geometric", lambda p: stats.geom(p, -1), probs=PROBS),
    "Geometric logits": plain("Geometric", lambda x: stats.geom(expit(x), -1), logits=LOGITS),
    "Gumbel": plain("Gumbel", stats.gumbel_r, loc=LOC, scale=SCALE),
    "HalfCauchy": plain("HalfCauchy", lambda s: stats.halfcauchy(0, s), scale=SCALE),
    "HalfNormal": plain("HalfNormal", lambda s: stats.halfnorm(0, s), scale=SCALE),
    "Independent": Case(
        lambda d, loc, scale: d.Independent(d.Normal(loc, scale), 1), (VECTORS, WEIGHTS),
        lambda loc, scale: normal(loc, np.diag(scale**2))),
    "InverseGamma": plain(
        "InverseGamma", lambda a, r: stats.invgamma(a, 0, r), concentration=[5.5, 9.0], rate=SCALE),
    "Kumaraswamy": plain(
        "Kumaraswamy", kumaraswamy, concentration1=[1.5, 5.5], concentration0=[1.25, 2.5]),
    "LKJCholesky": plain("LKJCholesky", None, 4, concentration=[0.75, 3.0]),
    "Laplace": plain("Laplace", stats.laplace, loc=LOC, scale=SCALE),
    "LogNormal": plain(
        "LogNormal", lambda m, s: stats.lognorm(s, 0, np.exp(m)), loc=LOC, scale=[0.25, 0.5]),
    "LogisticNormal": plain("LogisticNormal", loc=VECTORS, scale=[[0.5, 1.0, 0.75]] * 2),
    "LowRankMultivariateNormal": plain(
        "LowRankMultivariateNormal", lambda loc, w, diag: normal(loc, w @ w.T + np.diag(diag)),
        loc=VECTORS, cov_factor=TALL, cov_diag=WEIGHTS),
    "MixtureSameFamily": Case(
        lambda d, w, loc, scale: d.MixtureSameFamily(d.Categorical(w), d.Normal(loc, scale)),
        (WEIGHTS, VECTORS, WEIGHTS[::-1]), normal_mixture),
    "MixtureSameFamily of vectors": Case(
        lambda d, w, loc: d.MixtureSameFamily(
            d.Categorical(logits=w), d.Independent(d.Normal(loc, 1.0), 1)), (VECTORS, TALL)),
    "Multinomial": plain(
        "Multinomial", lambda w: stats.multinomial(9, w / w.sum()), 9, probs=WEIGHTS),
    "Multinomial logits": plain(
        "Multinomial", lambda x: stats.multinomial(40, special.softmax(x)), 40, logits=VECTORS),
    "MultivariateNormal": plain(
        "MultivariateNormal", normal, loc=VECTORS, covariance_matrix=MATRICES),
    "MultivariateNormal precision": plain(
        "MultivariateNormal", lambda loc, p: normal(loc, inv(p)),
        loc=VECTORS, precision_matrix=MATRICES),
    "MultivariateNormal factor": plain(
        "MultivariateNormal", lambda loc, f: normal(loc, f @ f.T), loc=VECTORS, scale_tril=FACTORS),
    "NegativeBinomial": plain(
        "NegativeBinomial", lambda r, p: stats.nbinom(r, 1 - p), total_count=SHAPE, probs=PROBS),
    "NegativeBinomial logits": plain(
        "NegativeBinomial", lambda r, x: stats.nbinom(r, expit(-x)),
        total_count=[3.0, 150.0], logits=LOGITS),
    "Normal": plain("Normal", stats.norm, loc=LOC, scale=SCALE),
    "OneHotCategorical": plain(
        "OneHotCategorical", lambda w: stats.multinomial(1, w / w.sum()), probs=WEIGHTS),
    "OneHotCategoricalStraightThrough": plain(
        "OneHotCategoricalStraightThrough", lambda x: stats.multinomial(1, special.softmax(x)),
        logits=VECTORS),
    "Pareto": plain("Pareto", lambda s, a: stats.pareto(a, 0, s), scale=SCALE, alpha=[6.0, 9.5]),
    "Poisson": plain("Poisson", stats.poisson, rate=[0.75, 130.0]),
    "RelaxedBernoulli": plain("RelaxedBernoulli", None, 1.5, probs=PROBS),
    "RelaxedOneHotCategorical": plain("RelaxedOneHotCategorical", None, 1.5, logits=VECTORS),
    "StudentT": plain("StudentT", stats.t, df=[6.5, 300.0], loc=LOC, scale=SCALE),
    "TransformedDistribution": Case(
        lambda d, rate, loc, scale: d.TransformedDistribution(
            d.Exponential(rate), [d.ExpTransform().inv, d.AffineTransform(loc, scale)]),
        (SCALE, LOC, [-0.75, 2.0]),
        lambda r, m, s: (stats.gumbel_l if s > 0 else stats.gumbel_r)(m - s * np.log(r), abs(s))),
    "Uniform": plain("Uniform", lambda a, b: stats.uniform(a, b - a), low=LOC, high=SCALE),
    "VonMises": plain("VonMises", lambda m, k: stats.vonmises(k, m), loc=LOC, concentration=SHAPE),
    "Weibull": plain(
        "Weibull", lambda s, k: stats.weibull_min(k, 0, s), scale=SCALE, concentration=[1.25, 5.5]),
    "Wishart": plain("Wishart", stats.wishart, df=[4.5, 7.0], covariance_matrix=MATRICES),
    "Wishart precision": plain(
        "Wishart", lambda df, p: stats.wishart(df, inv(p)),
        df=[4.5, 7.0], precision_matrix=MATRICES),
}
# fmt: on


def optional(read):
    """Return what `read()` gives, or None if the distribution has no such thing."""
    try:
        return read()
    except NotImplementedError:
        return None


def facts(d, values, shares):
    """Return by name all that a distribution can say of itself, of values and of probabilities."""
    moments = ("mean", "variance", "stddev", "mode")
    derived = ("probs", "logits", "scale_tril", "covariance_matrix", "precision_matrix")
    found = {
        **{name: optional(lambda name=name: getattr(d, name)) for name in moments},
        **{name: getattr(d, name, None) for name in derived},
        "entropy": optional(d.entropy),
        "log_prob": d.log_prob(values),
        "cdf": None if d.event_shape else optional(lambda: d.cdf(values)),
        "icdf": None if d.event_shape else optional(lambda: d.icdf(shares)),
    }
    return {name: value for name, value in found.items() if value is not None}


def check_two_derivatives(function, leaves):
    """Compare two orders of derivatives of a weighted sum with differences, along one direction."""
    steps = [lucid.randn_like(x) for x in leaves]
    steps = [(x + x.mT) / 2 if x.shape[1:] == (3, 3) else x for x in steps]

    def along(order, distance):
        t = lucid.tensor(distance, dtype=lucid.float64, requires_grad=True)
        y = function(*[x.detach() + t * step for x, step in zip(leaves, steps, strict=True)])
        found = [(y.flatten() * lucid.arange(1, y.numel() + 1).cos()).sum()]
        for _ in range(order):
            found.append(lucid.autograd.grad(found[-1], t, create_graph=True))
        return np.array([x.item() for x in found])

    differences = (along(1, 1e-6) - along(1, -1e-6)) / 2e-6
    np.testing.assert_allclose(along(2, 0.0)[1:], differences, 1e-6, 1e-6)

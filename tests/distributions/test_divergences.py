"""Every formula of `kl_divergence`, against the mean log-ratio of the densities."""

import math

import numpy as np
import pytest
from distributions.cases import CASES, check_two_derivatives
from numpy.testing import assert_allclose
from scipy import stats

import lucid
from lucid import distributions as D
from lucid.distributions import kl_divergence

PAIRS = [
    (p.__name__, q.__name__)
    for p, q in D.kl._KL_REGISTRY
    if p.__name__ in CASES and p is not D.TransformedDistribution
] + [(name, name) for name in ("Chi2", "InverseGamma", "LogNormal", "LogisticNormal", "Wishart")]
#: Parameters for `p` and for `q` with which supports are nested as often as they can be.
NESTED = {
    "Uniform": (([0.6, 0.125], [0.9, 0.75]), ([-1.0, -0.5], [1.5, 4.0])),
    "Pareto": (CASES["Pareto"].parameters, ([0.5, 0.1], [2.0, 3.0])),
    "Gumbel": (CASES["Gumbel"].parameters, ([0.5, -1.0], [6.0, 9.0])),
}


def leaves(name, side, **options):
    usual = [x[:: 1 - 2 * side] for x in CASES[name].parameters]
    return [lucid.tensor(x, **options) for x in (NESTED[name][side] if name in NESTED else usual)]


def pair(p, q, **options):
    return [CASES[n].build(D, *leaves(n, side, **options)) for side, n in enumerate((p, q))]


@pytest.mark.parametrize("names", PAIRS, ids="-".join)
def test_a_divergence_is_the_mean_log_ratio(names, device):
    lucid.manual_seed(0)
    (p, q), count = pair(*names, device=device), 8000
    found, values = kl_divergence(p, q), p.sample((count,))
    assert found.shape == (2,) and found.dtype == lucid.float32 and found.device == values.device
    if not q.support.check(values).all() or found.isinf().any():
        reach = {"Poisson": 1000.0, "Pareto": 1e9}.get(
            names[0], 1e9 if names[0] in ("Exponential", "Gamma") else -1e9
        )
        assert (
            found.isinf().any()
            and not q.support.check(lucid.cat([values, values[:1] * 0 + reach])).all()
        )
        return
    ratios = (p.log_prob(values) - q.log_prob(values)).numpy().astype(float)
    assert (abs(found.numpy() - ratios.mean(0)) < 4.5 * ratios.std(0) / count**0.5 + 1e-5).all()
    if names[0] == names[1]:
        assert_allclose(kl_divergence(p, p), [0, 0], atol=1e-5)
    assert kl_divergence(p.expand((3, 1, 2)), q.expand((4, 2))).shape == (3, 4, 2)


@pytest.mark.parametrize(
    "names", [n for n in PAIRS if kl_divergence(*pair(*n)).isfinite().all()], ids="-".join
)
def test_two_derivatives(names, monkeypatch, rng):
    monkeypatch.setattr(D.Distribution, "_validate_args", False)
    first, second = (leaves(n, side, dtype=lucid.float64) for side, n in enumerate(names))

    def divergence(*xs):
        p, q = (
            CASES[names[0]].build(D, *xs[: len(first)]),
            CASES[names[1]].build(D, *xs[len(first) :]),
        )
        return kl_divergence(p, q)

    check_two_derivatives(divergence, first + second)


def test_binomials_with_different_counts():
    counts = np.array([4, 9, 300, 9])
    p, q = (
        D.Binomial(lucid.tensor(n), lucid.tensor(x, dtype=lucid.float64))
        for n, x in [(counts, 0.3), ([4, 20, 400, 5], 0.4)]
    )
    wanted = [
        stats.entropy(stats.binom(n, 0.3).pmf(range(401)), stats.binom(m, 0.4).pmf(range(401)))
        for n, m in zip(counts, [4, 20, 400, 5], strict=True)
    ]
    assert_allclose(kl_divergence(p, q), wanted, 1e-6)


def test_supports_that_are_not_nested():
    wide = D.Uniform(-1.0, 2.0)
    narrow = D.Uniform(0.0, 2.0), D.Beta(2, 2), D.Exponential(1), D.Gamma(2, 1), D.Pareto(1, 1)
    assert [kl_divergence(wide, q).item() for q in narrow] == [math.inf] * 5
    assert kl_divergence(D.Pareto(1, 0.5), D.Gamma(2, 1)) == math.inf
    assert kl_divergence(D.Pareto(1, 2), D.Normal(0, 1)) == math.inf
    assert_allclose(kl_divergence(D.Poisson(0.0), D.Binomial(3, 0.5)), 3 * math.log(2), 1e-6)
    assert kl_divergence(D.Poisson(lucid.tensor([0.0, 1])), D.Poisson(0.0)).tolist() == [
        0,
        math.inf,
    ]


def test_one_bijection_of_both_changes_nothing():
    p, q = D.Normal(lucid.zeros(2, 3), 1.0), D.Normal(lucid.ones(2, 3), 2.0)
    moved = [D.TransformedDistribution(d, D.AffineTransform(1.0, 2.0, 1)) for d in (p, q)]
    assert_allclose(kl_divergence(*moved), kl_divergence(p, q).sum(-1))
    with pytest.raises(NotImplementedError, match="not bijective"):
        kl_divergence(*[D.TransformedDistribution(d, D.AbsTransform()) for d in (p, q)])
    with pytest.raises(NotImplementedError, match="different transforms"):
        kl_divergence(D.LogNormal(0, 1), D.Weibull(1, 2))


def test_pairs_that_are_refused():
    with pytest.raises(NotImplementedError, match="Normal and Bernoulli"):
        kl_divergence(D.Normal(0, 1), D.Bernoulli(0.5))
    with pytest.raises(ValueError, match="event shapes"):
        kl_divergence(D.Dirichlet(lucid.ones(2)), D.Dirichlet(lucid.ones(3)))
    with pytest.raises(ValueError, match="outcomes"):
        kl_divergence(D.Categorical(lucid.ones(2)), D.Categorical(lucid.ones(1)))

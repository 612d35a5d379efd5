"""Distributions, against SciPy, sums over outcomes and finite differences."""

import copy
import math
import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import special, stats

import lucid
from lucid.autograd import grad
from lucid.distributions import (
    Bernoulli,
    Categorical,
    Distribution,
    Independent,
    MultivariateNormal,
    Normal,
    Uniform,
    constraints,
    kl_divergence,
    register_kl,
)
from lucid.testing import check_gradients

FACTOR = np.array([[1.0, 0, 0], [0.5, 2, 0], [-0.3, 0.4, 0.7]])


def covariance(x):
    factor = x.new_tensor(FACTOR) * x[0] if isinstance(x, lucid.Tensor) else FACTOR * x[0]
    return factor @ factor.T


def outcomes(weights):
    return stats.rv_discrete(values=(range(len(weights)), weights / weights.sum()))


def multivariate(x):
    return stats.multivariate_normal(x, covariance(x))


# name: a batch of distributions made of positive `x` (*, 3) below 1, and SciPy's for one row
CASES = {
    "normal": (lambda x: Normal(x[..., 0], x[..., 1]), lambda x: stats.norm(x[0], x[1])),
    "uniform": (
        lambda x: Uniform(-x[..., 0], x[..., 1]),
        lambda x: stats.uniform(-x[0], x[0] + x[1]),
    ),
    "bernoulli": (lambda x: Bernoulli(x[..., 0]), lambda x: stats.bernoulli(x[0])),
    "bernoulli logits": (
        lambda x: Bernoulli(logits=x[..., 0] - 0.5),
        lambda x: stats.bernoulli(special.expit(x[0] - 0.5)),
    ),
    "categorical": (Categorical, outcomes),
    "categorical logits": (lambda x: Categorical(logits=x), lambda x: outcomes(np.exp(x))),
    "covariance": (
        lambda x: MultivariateNormal(x, lucid.stack([*map(covariance, x)])),
        multivariate,
    ),
    "precision": (
        lambda x: MultivariateNormal(x, None, lucid.stack([*map(covariance, x)]).inverse()),
        multivariate,
    ),
    "scale_tril": (
        lambda x: MultivariateNormal(x, scale_tril=x.new_tensor(FACTOR)),
        lambda x: stats.multivariate_normal(x, FACTOR @ FACTOR.T),
    ),
    "independent": (
        lambda x: Independent(Normal(x, x), 1),
        lambda x: stats.multivariate_normal(x, np.diag(x * x)),
    ),
}


@pytest.fixture
def x(rng, device):
    return lucid.tensor(rng.uniform(0.3, 0.9, (3, 2)), dtype=lucid.float32, device=device).T


def log_density(reference, values):
    return (getattr(reference, "logpdf", None) or reference.logpmf)(values)


@pytest.mark.parametrize("name", CASES)
class TestCases:
    def test_densities_and_entropies(self, name, x):
        build, reference = CASES[name]
        d = build(x)
        values = d.sample((4,))
        assert d.batch_shape == (2,) and values.shape == (4, 2, *d.event_shape)
        assert values.device == x.device and d.support.check(values).all()
        for i, row in enumerate(x.numpy().astype(float)):
            want = log_density(reference(row), values.numpy()[:, i])
            assert_allclose(d.log_prob(values)[:, i], want, rtol=1e-4, atol=1e-5)
            assert_allclose(d.entropy()[i], reference(row).entropy(), rtol=1e-4, atol=1e-5)

    def test_samples_follow_the_distribution(self, name, x):
        build, reference = CASES[name]
        d, count = build(x), 20_000
        for i, row in enumerate(x.numpy().astype(float)):
            values, want = d.sample((count,)).numpy()[:, i].astype(float), reference(row)
            mean, spread = (want.mean, want.cov) if d.event_shape else (want.mean(), want.var())
            assert_allclose(values.mean(0), mean, atol=5 * math.sqrt(np.max(spread) / count))
            assert_allclose(np.cov(values.T), spread, atol=0.05 * np.max(spread))
            if not isinstance(d, Categorical):
                variance = np.diag(np.atleast_2d(spread))
                assert_allclose(d.mean[i], mean, atol=1e-6)
                assert_allclose(d.variance[i], variance, rtol=1e-4)
                assert_allclose(d.stddev[i], variance**0.5, rtol=1e-4)

    def test_divergence_is_the_mean_log_ratio(self, name, x):
        build = CASES[name][0]
        p, q = build(x * 0.8), build(x)
        values = p.sample((20_000,))
        ratios = (p.log_prob(values) - q.log_prob(values)).numpy().astype(float)
        margin = 5 * ratios.std(0).max() / math.sqrt(len(ratios)) + 1e-5
        assert_allclose(kl_divergence(p, q), ratios.mean(0), atol=margin)
        assert_allclose(kl_divergence(p, p), [0, 0], atol=1e-5)

    def test_two_derivatives(self, name, x):
        build = CASES[name][0]
        values = build(x * 0.9).sample((2,))

        def everything(x):
            d = build(x)
            results = d.log_prob(values.to(x)), d.entropy(), kl_divergence(build(x * x), d)
            if d.has_rsample and x.device == "cpu" and values.device == "cpu":
                lucid.manual_seed(0)
                results += (d.rsample((2,)),)
            return results

        check_gradients(everything, x, fast=True)

    def test_expanding_copying_and_empty_samples(self, name, x):
        d = CASES[name][0](x)
        wide = d.expand((5, 2))
        values = wide.sample()
        assert wide.entropy().shape == wide.mean.shape[:2] == (5, 2) and d.batch_shape == (2,)
        for twin in (wide, copy.deepcopy(d), pickle.loads(pickle.dumps(d))):
            assert_allclose(twin.log_prob(values), d.log_prob(values), rtol=1e-5)
        assert d.log_prob(d.sample((0,))).shape == (0, 2)
        assert not CASES[name][0](x.requires_grad_()).sample().requires_grad
        with pytest.raises(RuntimeError, match="expand"):
            d.expand((3,))


def test_cdf_and_its_inverse(device):
    at = lucid.tensor([-9.0, 0.5, 2.0], device=device)
    assert_allclose(Normal(1.0, 2.0).cdf(at), stats.norm(1, 2).cdf(at.numpy()), rtol=1e-4)
    shares = lucid.tensor([0.01, 0.5, 0.8], device=device)
    assert_allclose(Normal(1.0, 2.0).icdf(shares), stats.norm(1, 2).ppf(shares.numpy()), rtol=1e-4)
    assert_allclose(Uniform(1, 3).cdf(Uniform(1, 3).icdf(shares)), shares, rtol=1e-4)


def test_the_three_matrices_agree(x):
    d = CASES["precision"][0](x)
    assert_allclose(d.scale_tril @ d.scale_tril.mT, d.covariance_matrix, atol=1e-5)
    assert_allclose(d.covariance_matrix[1], covariance(x[1]), atol=1e-5)
    precision = CASES["scale_tril"][0](x).precision_matrix[1].numpy()
    assert_allclose(precision @ FACTOR @ FACTOR.T, np.eye(3), atol=1e-5)


def test_masked_actions_leave_everything_finite(device):
    scores = lucid.tensor([0.0, 5.0, 0.0], device=device, requires_grad=True)
    d = Categorical(logits=scores.masked_fill(scores > 1, -math.inf))
    assert set(d.sample((200,)).tolist()) == {0, 2}
    assert_allclose(d.entropy(), math.log(2), rtol=1e-6)
    even = Categorical(logits=scores * 0)
    assert_allclose(kl_divergence(d, even), math.log(1.5), rtol=1e-5)
    assert kl_divergence(even, d) == math.inf and kl_divergence(d, d) == 0
    loss = d.entropy() + kl_divergence(d, even) + d.log_prob(lucid.tensor(0, device=device))
    assert_allclose(grad(loss, scores), [0.5, 0, -0.5], atol=1e-6)


def test_extreme_probabilities(device):
    logits = lucid.tensor([-math.inf, -200, 0, 200, math.inf], device=device, requires_grad=True)
    d = Bernoulli(logits=logits)
    logs = d.log_prob(lucid.tensor([0.0, 1, 1, 0, 1], device=device))
    assert_allclose(logs, [0, -200, -math.log(2), -200, 0], rtol=1e-6)
    assert_allclose(grad(logs.sum() + d.entropy().sum(), logits), [0, 1, 0.5, -1, 0], atol=1e-6)
    certain = Bernoulli(lucid.tensor([0.0, 1.0], device=device))
    assert certain.sample().tolist() == [0, 1] and certain.entropy().tolist() == [0, 0]
    assert kl_divergence(Bernoulli(0.5), certain).tolist() == [math.inf] * 2
    rare = Categorical(lucid.tensor([1e-20, 1.0], device=device))
    assert_allclose(rare.logits[0], math.log(1e-20), rtol=1e-6)


def test_sampling_first_keeps_the_gradient_of_derived_parameters():
    logits = lucid.zeros(2, requires_grad=True)
    d = Categorical(logits=logits)
    with lucid.no_grad():
        d.sample()
    assert_allclose(grad(d.probs[0], logits), [0.25, -0.25])


def test_every_outcome_of_a_long_list_is_drawn_as_often_as_it_should(rng):
    weights = rng.uniform(size=37) * (rng.uniform(size=37) < 0.7)
    counts = np.bincount(Categorical(lucid.tensor(weights)).sample((50_000,)), minlength=37)
    expected = 50_000 * weights / weights.sum()
    assert (abs(counts - expected) <= 5 * np.sqrt(expected)).all()


def test_values_broadcast_against_the_batch():
    d = Categorical(lucid.tensor([[[1.0, 3.0]], [[1.0, 1.0]]]))
    assert_allclose(
        d.log_prob(lucid.tensor([0, 1, 1])).exp(), [[0.25, 0.75, 0.75], [0.5] * 3], 1e-6
    )
    assert d.enumerate_support().shape == (2, 2, 1) and d.mode.tolist() == [[1], [0]]
    assert Bernoulli(lucid.rand(3)).enumerate_support(False).tolist() == [[0], [1]]


def test_uniform_samples_stay_below_high():
    d = Uniform(1e7, 1e7 + 2)
    assert d.log_prob(d.sample((100,))).isfinite().all()


def test_divergences_between_classes():
    p, q = Uniform(0.0, 2.0), Normal(0.5, 3.0)
    want = stats.uniform(0, 2).expect(lambda v: math.log(0.5) - stats.norm(0.5, 3).logpdf(v))
    assert_allclose(kl_divergence(p, q), want, rtol=1e-5)
    assert kl_divergence(q, p) == kl_divergence(p, Uniform(1, 2)) == math.inf
    with pytest.raises(NotImplementedError, match="Normal and Bernoulli"):
        kl_divergence(q, Bernoulli(0.5))


def test_subclasses():
    class Spike(Distribution):
        arg_constraints = {"at": constraints.positive}  # noqa: RUF012
        support = constraints.real

        def __init__(self, at):
            self.at = at
            super().__init__(at.shape)

    class Standard(Normal):
        pass

    register_kl(Spike, Normal)(lambda p, q: -q.log_prob(p.at))
    spike = Spike(lucid.tensor(1.0))
    assert_allclose(kl_divergence(spike, Standard(0, 1)), -stats.norm.logpdf(1), rtol=1e-6)
    assert repr(spike) == "Spike(at: 1.0)"
    with pytest.raises(ValueError, match="at must be"):
        Spike(lucid.tensor(0.0))
    with pytest.raises(NotImplementedError, match="Spike has no rsample"):
        spike.sample()


@pytest.mark.parametrize(
    "call",
    [
        lambda: Normal(0, 0),
        lambda: Normal(math.nan, 1),
        lambda: Normal(lucid.zeros(2), 1).log_prob(lucid.zeros(3)),
        lambda: Uniform(1, 1),
        lambda: Uniform(0, 1).log_prob(lucid.tensor(2.0)),
        lambda: Bernoulli(1.5),
        lambda: Bernoulli(0.5, 0.0),
        lambda: Bernoulli(0.5).log_prob(lucid.tensor(0.5)),
        lambda: Categorical(lucid.tensor([-1.0, -2.0])),
        lambda: Categorical(lucid.zeros(2)),
        lambda: Categorical(lucid.ones(2)).log_prob(lucid.tensor(2)),
        lambda: MultivariateNormal(lucid.zeros(2), lucid.ones(2, 2)),
        lambda: MultivariateNormal(lucid.zeros(2), lucid.tensor([[2.0, 1], [0, 2]])),
        lambda: MultivariateNormal(lucid.zeros(2), scale_tril=lucid.ones(2, 2)),
        lambda: MultivariateNormal(lucid.zeros(3), lucid.eye(2)),
        lambda: MultivariateNormal(lucid.zeros(2), lucid.eye(2)).log_prob(lucid.zeros(1)),
        lambda: Independent(Normal(0, 1), 1),
    ],
)
def test_bad_parameters_and_values(call):
    with pytest.raises(ValueError):
        call()


def test_validation_can_be_turned_off():
    assert Uniform(0, 1, validate_args=False).log_prob(lucid.tensor(2.0)) == -math.inf

"""Certain and impossible outcomes, the ends of supports, and bad arguments."""

import math

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import lucid
from lucid import distributions as D
from lucid.autograd import grad
from lucid.distributions import (
    Bernoulli,
    Categorical,
    Independent,
    MultivariateNormal,
    Normal,
    Uniform,
    kl_divergence,
)


@pytest.fixture(autouse=True)
def _seeded():
    lucid.manual_seed(0)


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
        lambda: Categorical(logits=lucid.tensor(1.0)),
        lambda: Categorical(logits=lucid.full((2,), -math.inf)),
        lambda: D.Binomial(2.5, 0.5),
        lambda: D.Binomial(2, 0.5).log_prob(lucid.tensor(3.0)),
        lambda: D.Dirichlet(lucid.tensor(1.0)),
        lambda: D.Dirichlet(lucid.ones(2)).log_prob(lucid.ones(2)),
        lambda: D.Geometric(0.0),
        lambda: D.LKJCholesky(1),
        lambda: D.LogNormal(0, -1),
        lambda: D.LowRankMultivariateNormal(lucid.zeros(2), lucid.ones(3, 1), lucid.ones(2)),
        lambda: D.MixtureSameFamily(Categorical(lucid.ones(2)), Normal(lucid.zeros(3), 1)),
        lambda: D.Multinomial(-1, lucid.ones(2)),
        lambda: D.NegativeBinomial(1, 1.0),
        lambda: D.OneHotCategorical(lucid.ones(2)).log_prob(lucid.ones(2)),
        lambda: D.Poisson(1).log_prob(lucid.tensor(0.5)),
        lambda: D.RelaxedBernoulli(0.0, 0.5),
        lambda: D.RelaxedOneHotCategorical(lucid.ones(2), lucid.ones(2)),
        lambda: D.TransformedDistribution(Normal(0, 1), D.StickBreakingTransform()),
        lambda: D.Wishart(1.0, lucid.eye(2)),
    ],
)
def test_bad_parameters_and_values(call):
    with pytest.raises(ValueError):
        call()


def test_validation_can_be_turned_off():
    assert Uniform(0, 1, validate_args=False).log_prob(lucid.tensor(2.0)) == -math.inf
    for d in D.Exponential(1, False), D.HalfNormal(1, False), D.Pareto(1, 1, False):
        assert d.log_prob(lucid.tensor(-1.0)) == -math.inf and d.cdf(lucid.tensor(-1.0)) == 0


@pytest.mark.parametrize(
    "build, parameter, value, log_prob, slope",
    [
        (D.Poisson, 0.0, 0.0, 0, -1),
        (D.Poisson, 1e-20, 0.0, -1e-20, -1),
        (lambda p: D.Binomial(5, p), 0.0, 0.0, 0, -5),
        (lambda p: D.Binomial(5, p), 1.0, 5.0, 0, 5),
        (lambda x: D.Binomial(5, logits=x), -1e4, 2.0, math.log(10) - 2e4, 2),
        (lambda p: D.Binomial(0, p), 0.3, 0.0, 0, 0),
        (D.Geometric, 1.0, 0.0, 0, 1),
        (lambda r: D.NegativeBinomial(r, 0.5), 0.0, 0.0, 0, -math.log(2)),
        (lambda p: D.NegativeBinomial(3, p), 0.0, 0.0, 0, -3),
        (lambda r: D.Gamma(1, r), 2.0, 0.0, math.log(2), 0.5),
        (lambda b: D.Beta(1, b), 2.0, 0.0, math.log(2), 0.5),
        (lambda a: D.Beta(a, 1), 2.0, 1.0, math.log(2), 0.5),
        (lambda b: D.Kumaraswamy(1, b), 2.0, 0.0, math.log(2), 0.5),
        (lambda x: D.ContinuousBernoulli(logits=x), 0.0, 0.25, 0, -0.25),
        (lambda c: D.GeneralizedPareto(0, 1, c), 0.0, 3.0, -3, 1.5),
        (lambda w: D.Multinomial(2, lucid.stack([w, w * 0])), 1.0, [2.0, 0.0], 0, 0),
    ],
)
def test_the_ends_of_ranges(build, parameter, value, log_prob, slope, device):
    x = lucid.tensor(parameter, device=device, requires_grad=True)
    found = build(x).log_prob(x.new_tensor(value))
    assert_allclose(found, log_prob, 1e-6, 0 if log_prob else 1e-12)
    assert_allclose(grad(found, x), slope, 1e-6, 1e-12)


def test_certain_counts(device):
    ends = lucid.tensor([0.0, 1.0], device=device)
    assert D.Binomial(9, ends).sample().tolist() == [0, 9]
    assert D.Multinomial(9, ends).sample().tolist() == [0, 9]
    assert D.Multinomial(0, ends).sample().tolist() == [0, 0]
    assert D.NegativeBinomial(ends, 1 - ends.clamp(0.5)).sample().tolist() == [0, 0]
    assert D.Geometric(ends[1]).sample() == D.Poisson(ends[0]).sample() == 0
    for d in D.Binomial(9, ends), D.Multinomial(9, ends), D.Geometric(ends[1]):
        assert_allclose(d.entropy(), 0, atol=1e-7)


def test_binomials_with_different_or_huge_counts():
    counts = lucid.tensor([0, 3, 70, 5000], dtype=lucid.float64)
    assert_allclose(
        D.Binomial(counts, 0.9).entropy(), stats.binom(counts.long().numpy(), 0.9).entropy(), 1e-9
    )
    huge = lucid.tensor([1e11, 1e18], dtype=lucid.float64)
    assert_allclose(D.Binomial(huge, 0.5).entropy(), (huge * math.pi * math.e / 2).log() / 2, 1e-9)
    with pytest.raises(NotImplementedError, match="total_count"):
        D.Binomial(counts, 0.9).enumerate_support()
    assert D.Multinomial(10**12, lucid.ones(5).double()).sample().sum() == 10**12
    assert D.Multinomial(1001, lucid.ones(2, dtype=lucid.bfloat16)).sample().sum() == 1001
    scores = (D.Poisson(lucid.tensor(1e20, dtype=lucid.float64)).sample((500,)) - 1e20) / 1e10
    assert stats.kstest(scores.numpy(), "norm").pvalue > 1e-4


@pytest.mark.parametrize(
    "d, mode",
    [
        (
            D.Beta(lucid.tensor([0.5, 1, 1, 3]), lucid.tensor([2, 0.5, 1, 2])),
            [0, 1, math.nan, 2 / 3],
        ),
        (D.Kumaraswamy(lucid.tensor([0.5, 2, 1]), lucid.tensor([2.0, 1, 1])), [0, 1, math.nan]),
        (D.Weibull(1, lucid.tensor([0.5, 1])), [0, 0]),
        (D.GeneralizedPareto(1, 1, lucid.tensor([-2, 0.5])), [1.5, 1]),
    ],
)
def test_modes_at_the_edge(d, mode):
    assert_allclose(d.mode, mode, 1e-6)


def test_moments_that_do_not_exist_leave_the_gradients_of_others_alone():
    shapes = lucid.tensor([1.0, 2, 6], requires_grad=True)
    for d in D.Pareto(1, shapes), D.InverseGamma(shapes, 1), D.StudentT(shapes):
        assert d.variance.isfinite().tolist() == [False, False, True]
        assert grad(d.variance[2] + d.mean[2], shapes).isfinite().all()


def test_a_component_of_weight_zero_adds_nothing_to_a_mixture():
    components = Normal(lucid.tensor([0.0, 50.0]), 1.0)
    d = D.MixtureSameFamily(Categorical(lucid.tensor([1.0, 0.0])), components)
    assert_allclose(d.log_prob(lucid.tensor(50.0)), stats.norm.logpdf(50), 1e-6)


def test_mixtures_that_share_weights_pick_their_components_apart():
    components = Normal(lucid.tensor([-9.0, 9.0]).expand(400, 2), 1.0)
    picks = D.MixtureSameFamily(Categorical(lucid.ones(2)), components).sample() > 0
    assert 120 < picks.sum() < 280


def test_a_temperature_for_each_of_a_batch():
    heat, logits = lucid.tensor([[0.5], [2.0]]), lucid.tensor([0.3, -1.0, 0.5])
    values = D.RelaxedOneHotCategorical(heat, logits=logits).sample()
    each = [
        D.RelaxedOneHotCategorical(t, logits=logits).log_prob(x)
        for t, x in zip(heat, values, strict=True)
    ]
    assert_allclose(D.RelaxedOneHotCategorical(heat, logits=logits).log_prob(values), each, 1e-5)


def test_the_density_of_a_relaxed_bernoulli_is_that_of_its_samples():
    d = D.RelaxedBernoulli(0.7, logits=lucid.tensor(0.5, dtype=lucid.float64))
    noise, values = stats.logistic(0.5 / 0.7, 1 / 0.7), d.sample((3000,))
    assert stats.kstest(values.logit().numpy(), noise.cdf).pvalue > 1e-4
    stretch = (values * (1 - values)).log().numpy()
    assert_allclose(d.log_prob(values), noise.logpdf(values.logit().numpy()) - stretch, 1e-6, 1e-9)


@pytest.mark.parametrize("size, eta", [(2, 0.5), (5, 2.0)])
def test_every_correlation_of_lkj_has_its_beta_marginal(size, eta):
    factors = D.LKJCholesky(size, eta).sample((3000,))
    marginal = stats.beta(eta - 1 + size / 2, eta - 1 + size / 2, -1, 2)
    for row, column in lucid.tril_indices(size, size, -1).T.tolist():
        assert (
            stats.kstest((factors @ factors.mT)[:, row, column].numpy(), marginal.cdf).pvalue > 1e-4
        )


def test_a_low_rank_normal_with_little_noise(device):
    """Woodbury's identity would subtract two numbers near 1e8 here."""
    factor = lucid.tensor([[1.0], [2.0], [-1.0]], device=device)
    d = D.LowRankMultivariateNormal(factor[:, 0] * 0, factor, factor.new_full((3,), 1e-8))
    volume = math.log(6 * 1e-16) + 3 * math.log(2 * math.pi)
    assert_allclose(d.log_prob(2 * factor[:, 0]), -0.5 * (4 + volume), 1e-4)


def test_values_and_parameters_of_other_dtypes_and_devices(device):
    counts = lucid.tensor([1, 2], device=device)
    assert D.Poisson(2.0).log_prob(counts).device == counts.device
    assert D.Binomial(counts, 0.5).total_count.dtype == lucid.float32
    assert D.Gamma(2.0, 1.0).log_prob(counts.half()).dtype == lucid.float16
    assert D.Gamma(2.0, 1.0).expand((2,)).log_prob(counts.half()).dtype == lucid.float32
    if device == "gpu":
        with pytest.raises(lucid.DeviceMismatchError):
            D.Gamma(lucid.ones(2), 1.0).log_prob(counts)


def test_a_result_for_a_broadcast_batch_can_be_written_to():
    logs = D.Laplace(0.0, 1.0).expand((3,)).log_prob(lucid.tensor(0.0))
    logs[0] += 1
    assert logs[0] != logs[1]


@pytest.mark.parametrize(
    ("name", "method", "edge"),
    [
        ("LogNormal", "cdf", 0.0),
        ("InverseGamma", "cdf", 0.0),
        ("Weibull", "cdf", 0.0),
        ("Weibull", "icdf", 0.0),
        ("Kumaraswamy", "icdf", 0.0),
        ("Kumaraswamy", "icdf", 1.0),
    ],
)
def test_the_edge_of_the_support_has_a_share_that_no_parameter_moves(name, method, edge):
    parameters = lucid.tensor([2.0, 3.0], requires_grad=True)
    found = getattr(getattr(lucid.distributions, name)(*parameters), method)(lucid.tensor(edge))
    assert found.item() == edge
    assert lucid.autograd.grad(found, parameters).tolist() == [0, 0]


def test_seeded_categorical_draws_invert_the_running_totals():
    probs = lucid.tensor([[0.25, 0.0, 0.75], [0.5, 0.5, 0.0]])
    lucid.manual_seed(0)
    found = lucid.distributions.Categorical(probs).sample((50,))
    lucid.manual_seed(0)
    shares = lucid.rand(50, 2, 1, dtype=lucid.float64)
    assert found.tolist() == (probs.cumsum(1) <= shares).sum(2).tolist()
    lucid.manual_seed(0)
    first_release = [2, 0, 0, 0, 2, 2]
    chances = lucid.tensor([0.3, 0.2, 0.5])
    assert lucid.distributions.Categorical(chances).sample((6,)).tolist() == first_release

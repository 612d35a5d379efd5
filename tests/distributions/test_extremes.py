"""Values and gradients in the tails and across float32's range, against formulas in float64."""

import math

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import special, stats

import lucid
from lucid import distributions as D
from lucid.autograd import grad
from lucid.distributions import kl_divergence

CHANCES = np.float32([1e-37, 1e-20, 1e-9, 1e-4, 0.3, 0.5, 0.5 + 2**-20, 0.9, 1 - 2**-24])
SCALES = np.float32([1e-30, 1e-12, 1.0, 1e12, 1e30])


@pytest.fixture
def on(device):
    """Make float32 leaves on the device."""
    return lambda x: lucid.tensor(np.float32(x), device=device, requires_grad=True)


def wide(x):
    return x.detach().numpy().astype(float)


def close(got, want, rtol=2e-5, atol=0.0):
    assert_allclose(wide(got), want, rtol=rtol, atol=atol, equal_nan=False)


def test_normal_quantiles_and_their_slopes(on):
    p = on(CHANCES)
    x = D.Normal(0.0, 1.0).icdf(p)
    close(x, special.ndtri(wide(p)))
    close(grad(x.sum(), p), 1 / stats.norm.pdf(special.ndtri(wide(p))))
    close(D.Normal(0.0, 1.0).icdf(1e-9), special.ndtri(1e-9))


def test_normal_cdf_far_below_the_mean(on):
    x = on([-38.0, -20, -3, 9])
    p = D.Normal(1.0, 3.0).cdf(x)
    close(p, stats.norm(1, 3).cdf(wide(x)), 1e-6, 1e-44)
    close(grad(p.sum(), x), stats.norm(1, 3).pdf(wide(x)), 1e-6, 1e-44)


def test_normal_densities_at_any_scale(on):
    scale, x = on(SCALES), on(SCALES * 3)
    logs = D.Normal(0.0, scale).log_prob(x)
    close(logs, stats.norm(0, wide(scale)).logpdf(wide(x)))
    by_scale, by_x = grad(logs.sum(), [scale, x])
    close(by_scale, 8 / wide(scale))
    close(by_x, -3 / wide(scale))
    close(D.Normal(0.0, 1.0).log_prob(on(2.5e19)), -(2.5e19**2) / 2)


@pytest.mark.parametrize("step", [1e-6, -1e-3, 0.09, 0.11, -0.7, 50])
def test_divergence_of_normals_that_are_close_or_far(step, on):
    p, q = on(SCALES * (1 + step)), on(SCALES)
    d = (wide(p) - wide(q)) / wide(q)
    found = kl_divergence(D.Normal(0.0, p), D.Normal(0.0, q))
    close(found, d * d / 2 + d - np.log1p(d))
    close(grad(found.sum(), p), d * (2 + d) / wide(p))
    vectors = [D.MultivariateNormal(x.new_zeros(5), scale_tril=x.diag()) for x in (p, q)]
    close(kl_divergence(*vectors), wide(found).sum())


def test_divergence_of_normals_whose_ratio_underflows(on):
    p = on(1e-30)
    found = kl_divergence(D.Normal(0.0, p), D.Normal(0.0, on(1e30)))
    close(found, 60 * math.log(10) - 0.5)
    close(grad(found, p), -1e30)


def test_uniform_as_wide_as_float32(on):
    d = D.Uniform(on(-3e38), on(3e38))
    close(d.entropy(), math.log(6e38))
    close(d.stddev, 6e38 / math.sqrt(12))
    close(d.cdf(on(1.5e38)), 0.75)
    close(d.icdf(on(0.75)), 1.5e38)
    assert d.log_prob(d.sample((50,))).isfinite().all()
    close(D.Uniform(on(2e38), on(3e38)).mean, 2.5e38)
    close(D.Uniform(on(-1e9), on(1.0)).icdf(on(1.0)), 1.0)


def test_bernoulli_that_is_nearly_certain(on):
    logits = on([-80.0, -20, 20, 80])
    d, rare = D.Bernoulli(logits=logits), special.expit(-abs(wide(logits)))
    close(d.variance, rare * (1 - rare))
    close(grad(d.mean.sum(), logits), rare * (1 - rare))
    close(d.entropy(), -rare * np.log(rare) - (1 - rare) * np.log1p(-rare))
    close(grad(d.entropy().sum(), logits), -wide(logits) * rare * (1 - rare))
    assert D.Bernoulli(logits=on([-1e-9, 1e-9])).mode.tolist() == [0, 1]


def test_categorical_weights_across_the_range(on):
    close(D.Categorical(on([3e38, 3e38])).probs, [0.5, 0.5])
    close(D.Categorical(on([1e-30, 1e30])).logits, [-60 * math.log(10), 0])


def test_divergence_of_policies_after_a_small_step(on, rng):
    before = on(rng.normal(size=(20, 6)))
    after = on(wide(before) + 1e-3 * rng.normal(size=(20, 6)))
    p, q = (special.softmax(wide(x), -1) for x in (before, after))
    found = kl_divergence(D.Categorical(logits=before), D.Categorical(logits=after))
    close(found, special.rel_entr(p, q).sum(-1), 2e-3)
    p, q = (special.expit(wide(x)) for x in (before, after))
    found = kl_divergence(D.Bernoulli(logits=before), D.Bernoulli(logits=after))
    close(found, special.rel_entr(p, q) + special.rel_entr(1 - p, 1 - q), 2e-3, 1e-10)


def test_deviation_of_a_vector_whose_variance_overflows(on):
    d = D.MultivariateNormal(on([0, 0]), scale_tril=on([[1e-30, 0], [3e30, 4e30]]))
    close(d.stddev, [1e-30, 5e30])


@pytest.mark.parametrize("dtype", [lucid.float16, lucid.bfloat16], ids=str)
def test_16_bit_draws_are_rounded_once(dtype, device):
    def drawn(build, dtype):
        lucid.manual_seed(0)
        return build(*lucid.tensor([-1.0, 3.0], dtype=dtype, device=device)).sample((5000,))

    assert lucid.equal(drawn(D.Normal, dtype), drawn(D.Normal, lucid.float32).to(dtype))
    uniform, exact = drawn(D.Uniform, dtype), drawn(D.Uniform, lucid.float32).to(dtype)
    assert lucid.equal(uniform, exact.clamp(max=3 - 2 * lucid.finfo(dtype).eps))
    assert (exact == 3).any()

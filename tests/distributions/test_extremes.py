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


WILD = {
    "Beta": D.Beta,
    "Cauchy": D.Cauchy,
    "Dirichlet": lambda a, b: D.Dirichlet(lucid.stack([a, b, a], -1)),
    "Exponential": lambda a, b: D.Exponential(a),
    "FisherSnedecor": D.FisherSnedecor,
    "Gamma": D.Gamma,
    "GeneralizedPareto": lambda a, b: D.GeneralizedPareto(a, b, b.log()),
    "InverseGamma": D.InverseGamma,
    "Kumaraswamy": D.Kumaraswamy,
    "LKJCholesky": lambda a, b: D.LKJCholesky(3, a),
    "LogNormal": lambda a, b: D.LogNormal(a.log(), b),
    "LogisticNormal": lambda a, b: D.LogisticNormal(a.log()[:, None], b[:, None]),
    "NegativeBinomial": lambda a, b: D.NegativeBinomial(a, logits=b.log()),
    "Pareto": D.Pareto,
    "RelaxedBernoulli": lambda a, b: D.RelaxedBernoulli(a, logits=b.log()),
    "StudentT": lambda a, b: D.StudentT(a, 0.0, b),
    "Uniform": lambda a, b: D.Uniform(-a, b),
    "Weibull": D.Weibull,
    "Wishart": lambda a, b: D.Wishart(2.0625 + a, b[:, None].expand(-1, 3).diag_embed()),
}


@pytest.mark.parametrize("name", WILD)
@pytest.mark.parametrize(
    "dtype, reach", [(lucid.float32, 12), (lucid.bfloat16, 12), (lucid.float16, 3)], ids=str
)
def test_samples_of_wild_parameters_stay_inside_the_support(name, dtype, reach, device, rng):
    a, b = (
        lucid.tensor(
            10 ** rng.uniform(-reach, reach, 300), dtype=dtype, device=device
        ).requires_grad_()
        for _ in range(2)
    )
    d = WILD[name](a, b)
    values = d.rsample((3,)) if d.has_rsample else d.sample((3,))
    assert values.isfinite().all() and not d.log_prob(values).isnan().any()
    if d.has_rsample and dtype != lucid.float16:
        slopes = grad(values.clamp(-1e6, 1e6).sum(), [a, b], materialize_grads=True)
        assert not lucid.stack(slopes).isnan().any()


@pytest.mark.parametrize("shape", [1e-8, 0.3, 7.0, 1e4, 1e12, 1e15])
def test_gamma_tails(shape):
    a = lucid.tensor(shape, dtype=lucid.float64)
    if shape < 1e6:
        x = stats.gamma(shape).ppf(CHANCES.astype(float)).clip(1e-250)
        below, above = special.gammainc(shape, x), special.gammaincc(shape, x)
    else:  # SciPy's loses digits here, and the first term of Edgeworth's series does not
        x = shape + np.sqrt(shape) * np.linspace(-6, 6, 9)
        z = (x - shape) / np.sqrt(shape)
        skew = stats.norm.pdf(z) * (z * z - 1) / (3 * np.sqrt(shape))
        below, above = special.ndtr(z) - skew, special.ndtr(-z) + skew
    close(D.Gamma(a, 1.0).cdf(lucid.tensor(x)), below, 1e-7)
    close(D.InverseGamma(a, lucid.tensor(x)).cdf(a.new_ones(())), above, 1e-7, 1e-12 * (shape < 1))


def test_huge_shapes_reach_their_limits(on):
    x, half = on([-2.0, 0.5]), on(0.5)
    close(D.StudentT(on(1e30)).log_prob(x), stats.norm.logpdf(wide(x)))
    close(D.Gamma(on(1e30), 1.0).entropy(), stats.norm(0, 1e15).entropy())
    close(D.Poisson(on(1e30)).log_prob(on(1e30)), stats.norm(0, 1e15).logpdf(0))
    close(D.Beta(on(1e20), on(1e20)).log_prob(half), stats.norm(0, 8e20**-0.5).logpdf(0))
    close(D.Dirichlet(on([1e20, 1e20])).entropy(), stats.norm(0, 8e20**-0.5).entropy())
    close(D.VonMises(0.0, on(1e20)).variance, 0.5e-20)
    close(D.Weibull(1.0, on(1e9)).stddev, math.pi / math.sqrt(6) * 1e-9)
    rare = D.NegativeBinomial(on(2.0**80), probs=on(2.0**-79))
    close(rare.log_prob(on([0, 1, 5])), stats.poisson(2).logpmf([0, 1, 5]))


def test_tails_of_the_elementary_distributions(on):
    p = on(CHANCES)
    for d, reference in [
        (D.Cauchy(0.0, 1.0), stats.cauchy),
        (D.Exponential(1.0), stats.expon),
        (D.Gumbel(0.0, 1.0), stats.gumbel_r),
        (D.HalfCauchy(1.0), stats.halfcauchy),
        (D.Laplace(0.0, 1.0), stats.laplace),
        (D.Weibull(1.0, 2.0), stats.weibull_min(2)),
        (D.GeneralizedPareto(0.0, 1.0, 1e-20), stats.expon),
    ]:
        x = d.icdf(p)
        close(x, reference.ppf(wide(p)), 2e-5, 1e-44)
        close(d.cdf(x), wide(p), 2e-4)
    close(D.HalfNormal(1.0).cdf(p), special.erf(wide(p) / math.sqrt(2)))

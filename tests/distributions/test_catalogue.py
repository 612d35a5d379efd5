"""Every distribution, against SciPy, its own samples and finite differences."""

import copy
import functools
import pickle
import subprocess
import sys

import numpy as np
import pytest
from distributions.cases import CASES, check_two_derivatives, facts, optional
from numpy.testing import assert_allclose
from scipy import stats

import lucid
from lucid import distributions as D
from lucid.autograd import grad

KNOWN = [name for name, case in CASES.items() if case.reference]
each = pytest.mark.parametrize("name", CASES)


@pytest.fixture(autouse=True)
def _seeded():
    lucid.manual_seed(0)


def built(name, device="cpu", dtype=lucid.float32):
    leaves = CASES[name].leaves(lucid, device=device, dtype=dtype)
    return CASES[name].build(D, *leaves), leaves


def shares(like):
    return like.new_tensor([[0.03125], [0.5], [0.875]])


def wide(x):
    return x.detach().cpu().double().numpy()


@each
def test_both_devices_give_the_same_draws_and_gradients(name, device):
    def drawn(device):
        d, leaves = built(name, device)
        lucid.manual_seed(0)
        values = d.rsample((3,)) if d.has_rsample else d.sample((3,))
        return values, *grad(d.log_prob(values).sum(), leaves)

    for ours, theirs in zip(drawn(device), drawn("cpu"), strict=True):
        assert_allclose(wide(ours), wide(theirs), 1e-4, 1e-4)


@each
def test_vmap_and_forward_mode(name):
    d, leaves = built(name, dtype=lucid.float64)
    values, build = d.sample(), functools.partial(CASES[name].build, D)
    leaves = tuple(x.detach().requires_grad_() for x in leaves)

    def total(value, *leaves):
        return build(*leaves).log_prob(value).sum()

    def moved(*leaves):
        d = build(*leaves)
        return d.rsample((2,)) if d.has_rsample else d.sample((2,)).double()

    wanted = grad(total(values, *leaves), leaves)
    assert_allclose(
        lucid.vmap(lucid.func.grad(total, 1))(values, *leaves).detach(), wanted[0], 1e-9, 1e-12
    )
    assert lucid.vmap(moved, randomness="different")(*leaves).shape == (2, 2, *d.event_shape)

    def both(*leaves):
        lucid.manual_seed(0)
        return total(values, *leaves) + moved(*leaves).square().sum()

    slope = sum(x.sum() for x in grad(both(*leaves), leaves))
    tangent = lucid.func.jvp(both, leaves, tuple(map(lucid.ones_like, leaves)))[1]
    assert_allclose(tangent.detach(), slope, 1e-9, 1e-12)
    with pytest.raises(ValueError, match="must be in"):
        lucid.vmap(total)(values, *[x * lucid.nan for x in leaves])


@each
def test_nested_transforms_of_one_without_a_batch(name):
    build = functools.partial(CASES[name].build, D)
    leaves = [x.detach()[0] for x in built(name, dtype=lucid.float64)[1]]
    value = build(*leaves).sample()
    assert value.shape == build(*leaves).event_shape

    def total(*leaves):
        return build(*leaves).log_prob(value)

    assert_allclose(lucid.func.jacfwd(total)(*leaves), lucid.func.grad(total)(*leaves), 1e-9, 1e-12)
    twice = lucid.vmap(lucid.vmap(total))(*[x.expand(2, 3, *x.shape) for x in leaves])
    assert_allclose(twice, total(*leaves).expand(2, 3), 1e-12)


def test_no_class_lacks_a_case():
    classes = {n for n in D.__all__ if isinstance(getattr(D, n), type)} - {*D.transforms.__all__}
    assert classes - {*CASES} == {"Distribution", "ExponentialFamily"}


def log_density(reference, values):
    if values.ndim > 1 and hasattr(reference, "alpha"):  # SciPy wants an exact sum
        return [reference.logpdf(x / x.sum()) for x in values]
    return [(getattr(reference, "logpdf", None) or reference.logpmf)(x) for x in values]


def moments(reference):
    mean = reference.mean() if callable(reference.mean) else reference.mean
    if hasattr(reference, "var"):
        return mean, reference.var()
    return mean, np.diag(reference.cov() if callable(reference.cov) else reference.cov)


@pytest.mark.parametrize("name", KNOWN)
def test_formulas_are_scipys(name, device):
    d, leaves = built(name, device)
    values, levels = d.sample((4,)), shares(leaves[0])
    assert d.batch_shape == (2,) and values.shape == (4, 2, *d.event_shape)
    found = facts(d, values, levels)
    assert {x.device for x in (values, *found.values())} == {leaves[0].device}
    assert {x.dtype for n, x in found.items() if n != "mode"} == {lucid.float32}
    for i, reference in enumerate(CASES[name].references()):
        at = wide(values)[:, i]
        wanted = {
            "log_prob": lambda: log_density(reference, at),  # noqa: B023
            "cdf": lambda: reference.cdf(at),  # noqa: B023
            "icdf": lambda: reference.ppf(wide(levels)[:, 0]),  # noqa: B023
        }
        for key in wanted.keys() & found.keys():
            assert_allclose(wide(found[key])[:, i], wanted[key](), 2e-5, 2e-5, err_msg=key)
        if "entropy" in found:
            assert_allclose(wide(found["entropy"])[i], reference.entropy(), 2e-5, 1e-6)
        if "mean" in found and not isinstance(d, D.Categorical | D.Cauchy | D.VonMises):
            mean, variance = moments(reference)
            assert_allclose(wide(d.mean)[i], mean, 1e-5, 1e-6)
            assert_allclose(wide(d.variance)[i], variance, 1e-5)
            assert_allclose(wide(d.stddev)[i], variance**0.5, 1e-5)


@pytest.mark.parametrize("name", KNOWN)
def test_samples_are_like_scipys(name, device):
    d, _ = built(name, device)
    drawn, rng = wide(d.sample((6000,))), np.random.default_rng(0)
    for i, reference in enumerate(CASES[name].references()):
        ours = drawn[:, i]
        if d.event_shape or d.support.is_discrete or name == "VonMises":
            theirs = reference.rvs(size=6000, random_state=rng)
            ours, theirs = ours.reshape(6000, -1), theirs.reshape(6000, -1)
            for direction in [*np.eye(ours.shape[1]), rng.normal(size=ours.shape[1])]:
                pair = ((x @ direction).round(6) for x in (ours, theirs))
                assert stats.ks_2samp(*pair, method="asymp").pvalue > 1e-4
        else:
            assert stats.kstest(ours, reference.cdf, method="asymp").pvalue > 1e-3


@pytest.mark.parametrize("name", [name for name in CASES if name not in KNOWN])
def test_samples_follow_the_density(name, device):
    """Under `p`, the mean of `q / p` is 1, and that of the score is 0."""
    (p, leaves), count = built(name, device), 20_000
    moved = [x.detach() * 1.05 for x in leaves]
    values = p.sample((count,))
    ratios = wide((CASES[name].build(D, *moved).log_prob(values) - p.log_prob(values)).exp())
    assert (abs(ratios.mean(0) - 1) < 4 * ratios.std(0) / count**0.5).all()
    if optional(lambda: p.mean) is not None:
        assert_allclose(wide(values).mean(0), wide(p.mean), atol=0.04)
        assert_allclose(wide(values).var(0), wide(p.variance), rtol=0.05)


@pytest.mark.parametrize("name", KNOWN)
def test_the_mode_is_likelier_than_any_sample(name):
    d, _ = built(name, dtype=lucid.float64)
    if (mode := optional(lambda: d.mode)) is not None and name != "Uniform":
        assert (d.log_prob(mode) >= d.log_prob(d.sample((300,))) - 1e-9).all()


@each
def test_two_derivatives(name, monkeypatch):
    d, leaves = built(name, dtype=lucid.float64)
    values, levels = d.sample((2,)), shares(leaves[0]) + 0.01
    monkeypatch.setattr(D.Distribution, "_validate_args", False)

    def everything(*leaves):
        d = CASES[name].build(D, *leaves)
        found = [x for key, x in facts(d, values, levels).items() if key != "mode"]
        return lucid.cat([x.flatten() for x in found if x.isfinite().all()])

    check_two_derivatives(everything, leaves)


@pytest.mark.parametrize("name", [name for name in CASES if built(name)[0].has_rsample])
def test_gradients_of_samples_are_unbiased(name):
    """They estimate what the score function does, for the mean of a bounded function."""
    d, leaves = built(name)
    count = 150_000 if isinstance(d, D.Independent | D.MultivariateNormal) else 20_000
    values = d.rsample((count,))
    if "Straight" in name:
        assert_allclose(
            grad(values[0, :, 0].sum(), leaves[0]), grad(d.probs[:, 0].sum(), leaves[0])
        )
        return

    def function(x):
        return x.atan().sin().reshape(count, 2, -1)[..., -1]

    found = grad(function(values).mean(0).sum(), leaves, materialize_grads=True)
    if name in ("Uniform", "Pareto", "GeneralizedPareto"):  # the support moves
        levels = (lucid.arange(count)[:, None] + 0.5) / count
        estimate = function(d.icdf(levels))
    else:
        values = values.detach()
        estimate = (function(values) - function(values).mean(0)) * d.log_prob(values)
    for ours, theirs in zip(found, grad(estimate.mean(0).sum(), leaves), strict=True):
        assert_allclose(ours, theirs, atol=0.02)


@each
def test_an_object_follows_its_parameters(name, device):
    d, leaves = built(name, device)
    levels, optimizer = shares(leaves[0]), lucid.optim.SGD(leaves, lr=1e-4)
    wider = d.expand((1, 2))

    def slopes(d):
        lucid.manual_seed(0)
        values = d.rsample((2,)) if d.has_rsample else d.sample((2,))
        found = [values, *facts(d, values, levels).values()]
        loss = sum(x.sum() for x in found if x.requires_grad and x.isfinite().all())
        return grad(loss, leaves)

    for x, slope in zip(leaves, slopes(d), strict=True):
        x.grad = (slope.tril() if "factor" in name and x.ndim == 3 else slope).sign() * 300
    optimizer.step()
    fresh = CASES[name].build(D, *leaves)
    for ours, theirs in zip(slopes(d), slopes(fresh), strict=True):
        assert lucid.equal(ours, theirs)
    values = d.sample()
    assert_allclose(wide(wider.log_prob(values)[0]), wide(fresh.log_prob(values)), 1e-5, 1e-6)


@each
@pytest.mark.parametrize("dtype", [lucid.float16, lucid.bfloat16], ids=str)
def test_16_bit_results_are_the_wide_ones_rounded(name, dtype, device):
    (d, leaves), exact = built(name, device, dtype), built(name, device)[0]
    values, levels = d.sample((1000,)), shares(leaves[0])
    assert values.dtype in (dtype, lucid.int64) and d.support.check(values).all()
    assert not d.log_prob(values).isnan().any() and values.isfinite().all()
    exact._validate_args = False
    eps, some = lucid.finfo(dtype).eps, values[:3]
    wanted = facts(exact, some.float() if some.is_floating_point() else some, levels.float())
    for key, found in facts(d, some, levels).items():
        assert_allclose(wide(found), wide(wanted[key]), 4 * eps, 2 * eps, err_msg=key)


@each
def test_expanding_copying_and_empty_samples(name, device):
    d, leaves = built(name, device)
    wider, levels = d.expand((5, 2)), shares(leaves[0])[:, None]
    values = wider.sample()
    assert type(wider) is type(d) and d.batch_shape == (2,) and not values.requires_grad
    assert values.shape == (5, 2, *d.event_shape) and wider.support.check(values).shape == (5, 2)
    assert len(np.unique(wide(d.expand((99, 2)).sample()), axis=0)) > 1
    narrow = facts(d, values[0], levels)
    for key, x in facts(wider, values[0], levels).items():
        assert x.shape[key == "icdf"] == 5, key
        assert_allclose(wide(x), wide(narrow[key].expand(x.shape)), 1e-5, 1e-6, err_msg=key)
    assert b"._" not in pickle.dumps(d).replace(b"numpy._", b"")
    for twin in (copy.deepcopy(d), pickle.loads(pickle.dumps(d))):
        assert lucid.equal(twin.log_prob(values), d.log_prob(values))
    assert d.log_prob(d.sample((0,))).shape == (0, 2) and type(d).__name__ in repr(d)
    with pytest.raises(RuntimeError, match="expand"):
        d.expand((3,))


@each
def test_parameters_broadcast_against_each_other(name):
    case, (_, leaves) = CASES[name], built(name)
    for place in range(len(leaves)):
        mixed = [x[:1] if name == "Uniform" else x for x in leaves]
        mixed[place] = mixed[place][:1].expand(3, 1, *leaves[place].shape[1:])
        if name != "Independent" or place == 0:
            d = case.build(D, *mixed)
            full = case.build(
                D,
                *[
                    x.expand(*d.batch_shape, *y.shape[1:])
                    for x, y in zip(mixed, leaves, strict=True)
                ],
            )
            values, levels = d.sample(), shares(leaves[0])[..., None]
            wanted = facts(full, values, levels)
            for key, x in facts(d, values, levels).items():
                assert_allclose(wide(x), wide(wanted[key]), 1e-5, 1e-6, err_msg=key, strict=True)


@each
def test_a_forked_generator_repeats_the_draws(name):
    d, _ = built(name)
    with lucid.random.fork_rng():
        first = d.sample((20,))
    assert lucid.equal(first, d.sample((20,))) and not lucid.equal(first, d.sample((20,)))


@each
def test_nan_parameters_are_refused(name):
    _, leaves = built(name)
    for place in range(1 if name == "TransformedDistribution" else len(leaves)):
        spoiled = [x * lucid.nan if i == place else x for i, x in enumerate(leaves)]
        with pytest.raises(ValueError, match="must be in"):
            CASES[name].build(D, *spoiled)


def test_nothing_needs_scipy():
    code = """
import sys; sys.modules["scipy"] = None
import lucid; from lucid.distributions import *
x = lucid.tensor([2.0, 3.0], requires_grad=True)
draws = Gamma(x, 1).rsample() + Beta(x, x).rsample() + Dirichlet(x).rsample()
shares = Gamma(x, 1).cdf(draws) + InverseGamma(x, 1).cdf(draws)
(shares + VonMises(0, x).log_prob(x)).sum().backward()
"""
    subprocess.run([sys.executable, "-c", code], check=True)

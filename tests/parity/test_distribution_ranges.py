"""Distributions across float32's range, against textbook formulas with 150 digits.

mpmath comes with PyTorch. A result may be off by a few roundings, or by what a rounding of its
inputs would do. A derivative is judged as that by the logarithm of its input.
"""

import os

import mpmath as mp
import numpy as np
import pytest
from mpmath import digamma, exp, expm1, log, log1p, loggamma, pi, sqrt

import lucid
from lucid import distributions as D

COUNT = int(os.environ.get("LUCID_RANGE_CASES", 12))
EPS, TINY, HUGE = 2.0**-23, 1e-36, 3e38


def log_beta(a, b):
    return loggamma(a) + loggamma(b) - loggamma(a + b)


def log_sigmoid(x):
    return -log1p(exp(-x)) if x > 0 else x - log1p(exp(x))


def gamma_ratio(b, step):
    return exp(loggamma(1 + step) + loggamma(1 + b) - loggamma(1 + b + step))


def bounded(x):
    return min(x, 10**4)  # its exponential is past float32, and still quick to compute


# fmt: off
#: The kinds of the parameters, and formulas that take them, and then a value or a probability.
FORMULAS = {
    "Beta": ("shape shape", {
        "log_prob": lambda a, b, x: (a - 1) * log(x) + (b - 1) * log1p(-x) - log_beta(a, b),
        "entropy": lambda a, b: log_beta(a, b) - (a - 1) * digamma(a) - (b - 1) * digamma(b)
            + (a + b - 2) * digamma(a + b),
        "stddev": lambda a, b: sqrt(a * b / (a + b + 1)) / (a + b)}),
    "Binomial": ("count logits", {
        "log_prob": lambda n, t, k: k * log_sigmoid(t) + (n - k) * log_sigmoid(-t)
            - log_beta(k + 1, n - k + 1) - log(n + 1)}),
    "Cauchy": ("loc scale", {
        "log_prob": lambda m, s, x: -log(pi * s) - log1p(((x - m) / s) ** 2),
        "cdf": lambda m, s, x: mp.atan2(s, m - x) / pi,
        "icdf": lambda m, s, p: m - s * mp.cot(pi * p)}),
    "ContinuousBernoulli": ("tilt", {
        "log_prob": lambda t, x: t * x - log(expm1(t) / t),
        "cdf": lambda t, x: expm1(t * x) / expm1(t),
        "icdf": lambda t, p: log1p(p * expm1(t)) / t,
        "mean": lambda t: -1 / expm1(-t) - 1 / t,
        "stddev": lambda t: sqrt(1 / t**2 - 1 / (2 * mp.sinh(t / 2)) ** 2),
        "entropy": lambda t: log(expm1(t) / t) + t / expm1(-t) + 1}),
    "Exponential": ("scale", {
        "log_prob": lambda r, x: log(r) - r * x,
        "cdf": lambda r, x: -expm1(-r * x),
        "icdf": lambda r, p: -log1p(-p) / r}),
    "FisherSnedecor": ("shape shape", {
        "log_prob": lambda m, n, x: m / 2 * log(m / n) + (m / 2 - 1) * log(x)
            - (m + n) / 2 * log1p(m * x / n) - log_beta(m / 2, n / 2)}),
    "Gamma": ("shape scale", {
        "log_prob": lambda a, r, x: a * log(r) + (a - 1) * log(x) - r * x - loggamma(a),
        "entropy": lambda a, r: a - log(r) + loggamma(a) + (1 - a) * digamma(a),
        "stddev": lambda a, r: sqrt(a) / r}),
    "GeneralizedPareto": ("loc scale small", {
        "log_prob": lambda m, s, c, x: -log(s) - (1 + 1 / c) * log1p(c * (x - m) / s),
        "cdf": lambda m, s, c, x: -expm1(-log1p(c * (x - m) / s) / c),
        "icdf": lambda m, s, c, p: m + s * expm1(-c * log1p(-p)) / c}),
    "Geometric": ("logits", {
        "log_prob": lambda t, k: k * log_sigmoid(-t) + log_sigmoid(t),
        "entropy": lambda t: -log_sigmoid(t) - exp(-t) * log_sigmoid(-t),
        "stddev": lambda t: sqrt(exp(-t) * (1 + exp(-t)))}),
    "Gumbel": ("loc scale", {
        "log_prob": lambda m, s, x: (m - x) / s - exp(bounded((m - x) / s)) - log(s),
        "cdf": lambda m, s, x: exp(-exp(min((m - x) / s, 9))),
        "icdf": lambda m, s, p: m - s * log(-log(p))}),
    "HalfCauchy": ("scale", {
        "cdf": lambda s, x: mp.atan(x / s) * 2 / pi,
        "icdf": lambda s, p: s * mp.tan(p * pi / 2)}),
    "HalfNormal": ("scale", {
        "cdf": lambda s, x: mp.erf(x / s / sqrt(2)),
        "log_prob": lambda s, x: -((x / s) ** 2) / 2 - log(s * sqrt(pi / 2))}),
    "InverseGamma": ("shape scale", {
        "log_prob": lambda a, r, x: a * log(r) - (a + 1) * log(x) - r / x - loggamma(a),
        "entropy": lambda a, r: a + log(r) + loggamma(a) - (1 + a) * digamma(a)}),
    "Kumaraswamy": ("power shape", {
        "log_prob": lambda a, b, x: log(a * b) + (a - 1) * log(x) + (b - 1) * log1p(-(x**a)),
        "cdf": lambda a, b, x: -expm1(b * log1p(-(x**a))),
        "icdf": lambda a, b, p: (-expm1(log1p(-p) / b)) ** (1 / a),
        "mean": lambda a, b: gamma_ratio(b, 1 / a),
        "stddev": lambda a, b: sqrt(gamma_ratio(b, 2 / a) - gamma_ratio(b, 1 / a) ** 2),
        "entropy": lambda a, b: 1 - 1 / b + (1 - 1 / a) * mp.harmonic(b) - log(a * b)}),
    "Laplace": ("loc scale", {
        "log_prob": lambda m, s, x: -sqrt((x - m) ** 2) / s - log(2 * s),
        "cdf": lambda m, s, x: exp((x - m) / s) / 2 if x < m else 1 - exp((m - x) / s) / 2,
        "icdf": lambda m, s, p: m + s * (log(2 * p) if p < 0.5 else -log(2 - 2 * p))}),
    "LogNormal": ("logits width", {
        "log_prob": lambda m, s, x: -(((log(x) - m) / s) ** 2) / 2 - log(x * s * sqrt(2 * pi)),
        "cdf": lambda m, s, x: mp.ncdf((log(x) - m) / s),
        "stddev": lambda m, s: sqrt(expm1(s * s)) * exp(m + s * s / 2)}),
    "NegativeBinomial": ("shape logits", {
        "log_prob": lambda r, t, k: k * log_sigmoid(t) + r * log_sigmoid(-t) - log_beta(k + 1, r)
            - log(k + r),
        "stddev": lambda r, t: sqrt(r * exp(t) * (1 + exp(t)))}),
    "Normal": ("loc scale", {
        "log_prob": lambda m, s, x: -(((x - m) / s) ** 2) / 2 - log(s * sqrt(2 * pi)),
        "cdf": lambda m, s, x: mp.ncdf((x - m) / s)}),
    "Pareto": ("scale shape", {
        "log_prob": lambda s, a, x: log(a / x) - a * log(x / s),
        "cdf": lambda s, a, x: -expm1(-a * log(x / s)),
        "icdf": lambda s, a, p: s * exp(bounded(-log1p(-p) / a)),
        "entropy": lambda s, a: log(s / a) + 1 / a + 1}),
    "Poisson": ("scale", {"log_prob": lambda r, k: k * log(r) - r - loggamma(k + 1)}),
    "StudentT": ("shape loc scale", {
        "log_prob": lambda n, m, s, x: -(n + 1) / 2 * log1p(((x - m) / s) ** 2 / n)
            - log(s * sqrt(n)) - log_beta(n / 2, 0.5),
        "entropy": lambda n, m, s: (n + 1) / 2 * (digamma((n + 1) / 2) - digamma(n / 2))
            + log(s * sqrt(n)) + log_beta(n / 2, 0.5)}),
    "VonMises": ("small scale", {
        "log_prob": lambda m, k, x: k * mp.cos(x - m) - log(2 * pi * mp.besseli(0, k)),
        "variance": lambda m, k: 1 - mp.besseli(1, k) / mp.besseli(0, k)}),
    "Weibull": ("scale power", {
        "log_prob": lambda s, k, x: log(k / x) + k * log(x / s) - exp(bounded(k * log(x / s))),
        "cdf": lambda s, k, x: -expm1(-exp(min(k * log(x / s), 9))),
        "icdf": lambda s, k, p: s * (-log1p(-p)) ** (1 / k),
        "stddev": lambda s, k: s * sqrt(mp.gamma(1 + 2 / k) - mp.gamma(1 + 1 / k) ** 2),
        "entropy": lambda s, k: mp.euler * (1 - 1 / k) + log(s / k) + 1}),
}
DIVERGENCES = {
    "Beta": lambda a, b, c, d: log_beta(c, d) - log_beta(a, b) + (a - c) * digamma(a)
        + (b - d) * digamma(b) + (c + d - a - b) * digamma(a + b),
    "Cauchy": lambda m, s, n, t: log(((s + t) ** 2 + (m - n) ** 2) / (4 * s * t)),
    "Exponential": lambda p, q: log(p / q) + q / p - 1,
    "Gamma": lambda a, r, b, s: (a - b) * digamma(a) - loggamma(a) + loggamma(b) + b * log(r / s)
        + a * (s / r - 1),
    "Laplace": lambda m, s, n, t: log(t / s) + (abs(m - n) + s * exp(-abs(m - n) / s)) / t - 1,
    "Normal": lambda m, s, n, t: log(t / s) + (s * s + (m - n) ** 2) / (2 * t * t) - 0.5,
    "Poisson": lambda p, q: p * log(p / q) + q - p,
}
# fmt: on
#: The range of the decimal exponent of each kind of parameter, and whether it takes either sign.
KINDS = {
    "count": (0, 15, False),
    "loc": (-30, 30, True),
    "logits": (-3, 1.9, True),
    "power": (-2, 12, False),
    "scale": (-30, 30, False),
    "shape": (-6, 24, False),
    "small": (-30, 0, True),
    "tilt": (-30, 30, True),
    "width": (-15, 1, False),
}


def drawn(kind, rng):
    low, high, signed = KINDS[kind]
    exponents = rng.uniform(low, high, COUNT)
    ordinary = rng.uniform(max(low, -1.5), min(high, 3), COUNT)
    x = 10 ** np.where(rng.random(COUNT) < 0.35, ordinary, exponents)
    x = x * rng.choice([-1, 1], COUNT) if signed else x
    return np.float32(x.round() if kind == "count" else x)


def built(name, leaves):
    if name in ("Binomial", "NegativeBinomial", "Geometric", "ContinuousBernoulli"):
        return getattr(D, name)(*leaves[:-1], logits=leaves[-1])
    return getattr(D, name)(*leaves)


def check(found, leaves, formula, floor, fixed=()):
    """Compare values and derivatives. `floor` is the size below which errors count as absolute."""
    slopes = lucid.autograd.grad(found.sum(), leaves, materialize_grads=True)
    slopes = [x.tolist() for x in (slopes if isinstance(slopes, tuple) else [slopes])]
    step = mp.mpf(10) ** -60
    for i, got in enumerate(found.tolist()):
        point = [mp.mpf(x[i].item()) for x in leaves]

        def moved(j, by, point=point):
            return [x * (1 + by) if k == j else x for k, x in enumerate(point)]

        def slope(j, point):
            return (formula(*moved(j, step, point)) - formula(*moved(j, -step, point))) / (2 * step)

        want, places = formula(*point), [j for j in range(len(point)) if j not in fixed]
        where = [float(x) for x in point]
        if not abs(want) < HUGE:
            assert not abs(got) < HUGE, where
            continue
        wanted = {j: slope(j, point) for j in places}
        room = 2e-5 * (abs(want) + floor) + TINY
        assert abs(got - want) <= room + 2 * EPS * sum(map(abs, wanted.values())), where
        for j in places:
            if point[j] and abs(wanted[j] / point[j]) < HUGE:
                error = abs(slopes[j][i] * point[j] - wanted[j])
                if not error <= (allowed := 1e-4 * abs(wanted[j]) + room + TINY * abs(point[j])):
                    shifts = [slope(j, moved(k, EPS)) - wanted[j] for k in places]
                    assert error <= allowed + 2 * sum(map(abs, shifts)), (j, where)


@pytest.fixture(autouse=True)
def _many_digits():
    with mp.workdps(150):
        yield


@pytest.mark.parametrize("name, what", [(n, key) for n, (_, f) in FORMULAS.items() for key in f])
def test_formulas(name, what, device, rng):
    kinds, formulas = FORMULAS[name]
    leaves = [lucid.tensor(drawn(kind, rng), device=device) for kind in kinds.split()]
    d = built(name, [x.requires_grad_() for x in leaves])
    fixed = [0] if name == "Binomial" else []
    if what == "icdf":
        tails = np.float32(10 ** rng.uniform(-35, -0.1, COUNT))
        levels = np.where(rng.random(COUNT) < 0.7, tails, 1 - np.float32(tails**0.2))
        leaves.append(lucid.tensor(levels, device=device, requires_grad=True))
    elif what in ("log_prob", "cdf"):
        values = d.sample()
        if not d.support.is_discrete:  # go into the tails, where that stays inside the support
            far = values * lucid.tensor(np.float32(10 ** rng.normal(0, 3, COUNT)), device=device)
            inside = d.support.check(far) & (far.abs() > 1e-37) & (far.abs() < HUGE)
            values = far.where(inside & (lucid.rand(COUNT, device=device) < 0.5), values)
        leaves.append(values.requires_grad_())
        fixed += [len(leaves) - 1] * d.support.is_discrete
    found = getattr(d, what)
    found = found if isinstance(found, lucid.Tensor) else found(*leaves[len(kinds.split()) :])
    check(found, leaves, formulas[what], what in ("log_prob", "entropy"), fixed)


@pytest.mark.parametrize("name", DIVERGENCES)
def test_divergences(name, device, rng):
    first = [drawn(kind, rng) for kind in FORMULAS[name][0].split()]
    apart = 10 ** rng.uniform(-4, 0.5, COUNT)
    second = [np.float32(x * np.exp(apart * rng.normal(size=COUNT))) for x in first]
    p, q = ([lucid.tensor(x, device=device).requires_grad_() for x in xs] for xs in (first, second))
    check(D.kl_divergence(built(name, p), built(name, q)), p + q, DIVERGENCES[name], 1e-6)

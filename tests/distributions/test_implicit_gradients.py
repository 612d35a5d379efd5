"""A gamma, beta or Dirichlet sample moves with its shapes as its quantile does."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import special

import lucid
from lucid import distributions as D
from lucid.autograd import grad

SHAPES = np.array([0.05, 0.4, 1.0, 2.5, 30.0, 2000.0])


def leaf(values, dtype=lucid.float64, device="cpu"):
    return lucid.tensor(values, dtype=dtype, device=device, requires_grad=True)


def wide(x):
    return x.detach().cpu().double().numpy()


def slope(function, x, step=1e-4):
    """Differentiate by five points."""
    h = x * step
    near, far = (function(x + k * h) - function(x - k * h) for k in (1, 2))
    return (8 * near - far) / (12 * h)


@pytest.mark.parametrize("dtype, rtol", [(lucid.float64, 1e-7), (lucid.float32, 1e-4)], ids=str)
def test_gamma(dtype, rtol, device, rng):
    if (dtype, device) == (lucid.float64, "gpu"):
        pytest.skip("the GPU has no float64")
    a = leaf(np.repeat(SHAPES[1:], 40), dtype, device)
    x = D.Gamma(a, 2.0).rsample()
    level = special.gammainc(wide(a), 2 * wide(x))
    assert_allclose(
        grad(x.sum(), a), slope(lambda a: special.gammaincinv(a, level) / 2, wide(a)), rtol
    )


def test_beta(rng):
    a, b = (leaf(x.ravel().repeat(5)) for x in np.meshgrid(SHAPES, SHAPES[1:]))
    x = D.Beta(a, b).rsample()
    level, (by_a, by_b) = special.betainc(wide(a), wide(b), wide(x)), grad(x.sum(), [a, b])
    assert_allclose(by_a, slope(lambda a: special.betaincinv(a, wide(b), level), wide(a)), 1e-5)
    assert_allclose(by_b, slope(lambda b: special.betaincinv(wide(a), b, level), wide(b)), 1e-5)


def test_dirichlet(rng):
    a = leaf(rng.choice(SHAPES[1:], (50, 3)))
    x = D.Dirichlet(a).rsample()
    own, rest, shares = wide(a)[:, 0], wide(a)[:, 1:].sum(1), wide(x)
    level = special.betainc(own, rest, shares[:, 0])
    speed = slope(lambda a: special.betaincinv(a, rest, level), own)
    assert_allclose(grad(x[:, 0].sum(), a, retain_graph=True)[:, 0], speed, 1e-5)
    assert_allclose(grad(x[:, 1].sum(), a)[:, 0], -speed * shares[:, 1] / (1 - shares[:, 0]), 1e-5)
    alone = leaf([2.0])
    assert grad(D.Dirichlet(alone).rsample().sum(), alone) == 0


def test_second_derivatives(rng):
    a, b = leaf(SHAPES[1:5].repeat(5)), 1.7
    for x, cdf, quantile in [
        (D.Gamma(a, 1.0).rsample(), special.gammainc, special.gammaincinv),
        (
            D.Beta(a, b).rsample(),
            lambda a, x: special.betainc(a, b, x),
            lambda a, p: special.betaincinv(a, b, p),
        ),
    ]:
        level = cdf(wide(a), wide(x))
        wanted = slope(lambda a: slope(lambda a: quantile(a, level), a, 1e-3), wide(a), 1e-3)  # noqa: B023
        assert_allclose(grad(grad(x.sum(), a, create_graph=True).sum(), a), wanted, 1e-4, 1e-7)


def test_huge_and_lopsided_shapes(rng):
    a = leaf([1e8, 1e12, 1e14, 1e30])
    assert_allclose(grad(D.Gamma(a, 1.0).rsample().sum(), a), 1, 1e-3)
    assert_allclose(grad(D.Beta(a, a.detach()).rsample().sum(), a) * a.detach(), 0.25, 1e-3)
    a, b = leaf(SHAPES[1:]), leaf([1e25] * 5)  # `b x` is then a gamma variable
    x = D.Beta(a, b).rsample()
    level, (by_a, by_b) = special.gammainc(wide(a), 1e25 * wide(x)), grad(x.sum(), [a, b])
    assert_allclose(by_a * 1e25, slope(lambda a: special.gammaincinv(a, level), wide(a)), 1e-6)
    assert_allclose(by_b * 1e25, -wide(x), 1e-6)


def test_tiny_shapes_do_not_meet_in_the_middle(rng):
    """Both gamma variables underflow, but their ratio must not become 1."""
    x = D.Beta(1e-5, 3e-5).sample((4000,))
    assert abs((x > 0.99).float().mean() - 0.25) < 0.03 and ((x > 0.01) & (x < 0.99)).sum() < 5
    assert (D.Dirichlet(lucid.full((3,), 1e-6)).sample((100,)).amax(-1) > 0.99).all()


def test_under_vmap_and_through_two_modes(rng):
    def draws(a):
        x = D.Gamma(a, 1.0).rsample((2,))
        return x[0], x[0].detach()

    a = leaf(SHAPES[1:]).detach()
    slopes, x = lucid.vmap(lucid.func.grad(draws, has_aux=True), randomness="different")(a)
    level = special.gammainc(wide(a), wide(x))
    assert_allclose(slopes, slope(lambda a: special.gammaincinv(a, level), wide(a)), 1e-7)

    def seeded(a):
        lucid.manual_seed(0)
        return D.Beta(a, 2.0).rsample()

    bends = [
        lucid.func.grad(lucid.func.grad(seeded))(a[1]),
        lucid.func.jvp(lucid.func.grad(seeded), (a[1],), (a.new_ones(()),))[1],
        lucid.func.grad(lambda a: lucid.func.jvp(seeded, (a,), (a.new_ones(()),))[1])(a[1]),
    ]
    assert_allclose(bends[1:], [bends[0]] * 2, 1e-9)

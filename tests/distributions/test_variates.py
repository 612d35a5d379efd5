"""The samplers that distributions are built on."""

import pytest
from scipy import stats

import lucid


def test_draws_follow_their_distributions(device, rng):
    x = lucid.full((4000,), 2.5, device=device, requires_grad=True)
    for found, reference in [
        (lucid.standard_gamma(x), stats.gamma(2.5)),
        (lucid.von_mises(x), stats.vonmises(2.5)),
        (lucid.binomial(x * 8, x[0] / 10), stats.binom(20, 0.25)),
    ]:
        assert (found.dtype, found.device, found.requires_grad) == (x.dtype, x.device, False)
        assert stats.ks_2samp(found.numpy(), reference.rvs(4000, random_state=rng)).pvalue > 1e-4


def test_a_generator_of_ones_own():
    ones = lucid.ones(5)
    for draw in (
        lucid.standard_gamma,
        lucid.von_mises,
        lambda x, g: lucid.binomial(x * 99, x / 2, g),
    ):
        assert lucid.equal(*[draw(ones, lucid.Generator().manual_seed(3)) for _ in range(2)])


@pytest.mark.parametrize(
    "call",
    [
        lambda t: lucid.binomial(t(2.5), t(0.5)),
        lambda t: lucid.binomial(t(2.0), t(lucid.nan)),
        lambda t: lucid.binomial(t([2.0, 1]), t([0.5] * 3)),
        lambda t: lucid.standard_gamma(t(0.0)),
        lambda t: lucid.standard_gamma(t(2)),
        lambda t: lucid.von_mises(t(-1.0)),
    ],
)
def test_bad_parameters(call):
    with pytest.raises(RuntimeError, match=r"binomial|standard_gamma|von_mises"):
        call(lucid.tensor)

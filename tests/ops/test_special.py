"""Lucid's own special functions against SciPy's, over their whole range in float64."""

import sys

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import special

import lucid
from lucid.testing import check_gradients

SIZES = np.r_[np.logspace(-300, 300, 121), np.linspace(0.013, 60, 700)]
REALS = np.r_[SIZES, -SIZES, 0.0, np.inf, -np.inf, np.nan]
FINITE = REALS[np.isfinite(REALS)]
SMALL = np.logspace(-300, 0, 301)
SHARES = np.r_[SMALL, 1 - SMALL, np.linspace(0, 1, 401), 0.5 + SMALL, -1.5, 2, np.nan]
OFF_POLES = np.r_[SIZES, -np.linspace(0.013, 60, 700)[:-1]]

# name, reference, inputs, and an absolute tolerance for functions with roots away from 0
CASES = [
    ("erfc", special.erfc, REALS, 1e-307),
    ("erfcx", special.erfcx, REALS, 0),
    ("erfinv", special.erfinv, np.r_[SHARES, -SHARES], 0),
    ("ndtri", special.ndtri, SHARES, 0),
    ("ndtr", special.ndtr, REALS, 1e-307),
    ("log_ndtr", special.log_ndtr, REALS, 1e-307),
    ("gammaln", special.gammaln, np.r_[OFF_POLES, 0, -3, 1, 2, 1e307, np.inf, np.nan], 1e-14),
    ("digamma", special.digamma, np.r_[OFF_POLES, 0, -3, np.inf, np.nan], 1e-12),
    ("i0e", special.i0e, REALS, 0),
    ("i1e", special.i1e, REALS, 0),
    ("i0", special.i0, FINITE, 0),
    ("i1", special.i1, FINITE, 0),
    ("entr", special.entr, REALS, 0),
]


@pytest.mark.parametrize("name, reference, x, atol", CASES, ids=[case[0] for case in CASES])
def test_whole_range(name, reference, x, atol):
    assert_allclose(getattr(lucid.special, name)(x).numpy(), reference(x), 1e-12, atol)


@pytest.mark.parametrize("order", [1, 2, 5, 30])
def test_polygamma(order):
    x = np.r_[np.logspace(-5, 8, 50), -np.linspace(0.013, 30, 200)[:-1]]
    assert_allclose(
        lucid.polygamma(order, lucid.tensor(x)).numpy(), special.polygamma(order, x), 1e-10
    )


def test_zeta():
    s = np.array([0.5, 1, 1.001, 1.5, 2, 3, 17.5, 80, 400])[:, None]
    q = np.array([-7.25, -2, 0, 1e-3, 0.5, 1, 9, 150, 1e6])
    assert_allclose(lucid.special.zeta(s, q).numpy(), special.zeta(s, q), 1e-12, 1e-307)


@pytest.mark.parametrize("function", [lucid.special.zeta, lucid.igamma, lucid.igammac])
def test_gradients_by_the_second_argument(function, device):
    check_gradients(lambda x: function(2.5, x), lucid.tensor([0.4, 3.0], device=device), order=3)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("rows", [0, 3, 700])
def test_scipys_functions_in_blocks_and_threads(rows, dtype, rng):
    a, x = (10 ** rng.uniform(-3, 2, shape).astype(dtype) for shape in [(rows, 1), (101, rows)])
    wide_a, wide_x, x = a.astype(float), x.T[:, ::-1].astype(float), lucid.tensor(x).T.flip(1)
    for got, expected in [
        (lucid.special.bessel_y1(x), special.y1(wide_x)),
        (lucid.special.airy_ai(-x), special.airy(-wide_x)[0]),
        (lucid.igamma(lucid.tensor(a), x), special.gammainc(wide_a, wide_x)),
        (lucid.igammac(lucid.tensor(a), x), special.gammaincc(wide_a, wide_x)),
    ]:
        rtol = 1e-13 if dtype is np.float64 else 2e-7
        assert_allclose(got.numpy(), expected.astype(dtype), rtol, strict=True)


def test_only_the_rare_functions_need_scipy(monkeypatch):
    monkeypatch.setitem(sys.modules, "scipy.special", None)
    x = lucid.tensor(0.5)
    for name, reference, *_ in CASES:
        assert getattr(lucid.special, name)(x).item() == pytest.approx(reference(0.5))
    with pytest.raises(ImportError, match="'special' extra"):
        lucid.special.bessel_j0(x)

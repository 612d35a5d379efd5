"""The native special functions against their twins."""

import numpy as np
import pytest
from native.support import any_layout, assert_matches_twin

from lucid._backend.twins import special as kernels

pytestmark = pytest.mark.usefixtures("isa")

EDGES = [0.0, -0.0, 1, -1, 2, -2, 0.5, 12, 25, np.inf, -np.inf, np.nan]


@pytest.fixture(params=[np.float32, np.float64])
def dtype(request):
    return request.param


def points(rng, dtype, reach=30):
    spans = [rng.uniform(-top, top, 500) for top in (1, 3, reach)]
    small = 10 ** rng.uniform(-30, 0, 300)
    return np.concatenate([*spans, small, -small, 1 - small, 1 / small, EDGES]).astype(dtype)


def check(kernel, *args, units=16, floor=0):
    limits = np.finfo(args[-1].dtype)
    least = floor * limits.eps + limits.tiny
    return assert_matches_twin(kernel, *args, rtol=units * limits.eps, atol=least)


@pytest.mark.parametrize("name", ["erfc", "erfcx", "erfinv", "lgamma", "log_ndtr", "ndtri"])
def test_functions_match_their_twins(rng, name, dtype):
    # The twins round a square before they take its exponential, and lgamma has zeros.
    units = 1000 if name in ("erfcx", "log_ndtr") and dtype == np.float64 else 16
    x = any_layout(rng, points(rng, dtype))
    check(kernels.special_function, name, x, units=units, floor=30 * (name == "lgamma"))


def test_exact_and_nearby_values(dtype):
    lgamma = kernels.special_function("lgamma", np.array([1, 2, 1 + 2**-20], dtype))
    slope = -np.euler_gamma + np.pi**2 / 12 * 2**-20
    assert lgamma.tolist() == pytest.approx([0, 0, slope * 2**-20], rel=1e-7, abs=0)
    assert kernels.special_function("erfc", np.zeros(1, dtype)) == 1


@pytest.mark.parametrize("order", [0, 1, 2, 5])
def test_orders_of_polygamma_and_bessel(rng, order, dtype):
    x = points(rng, dtype)
    check(kernels.polygamma, order, x[~(x < 0)], floor=8 * (order == 0))
    away_from_zeros = -np.arange(1, 200, dtype=dtype) / 4 - dtype(0.001)
    check(kernels.polygamma, order, away_from_zeros, units=1e4 if dtype == np.float64 else 4)
    for scaled in (False, True):
        check(kernels.bessel_i, order, scaled, x, units=32)


def test_zeta(rng, dtype):
    s = np.array([0.5, 1, 1.01, 2, 3, 7.5, 40, np.nan], dtype)[:, None]
    q = np.concatenate([10 ** rng.uniform(-3, 6, 50), [0, -1, -2.25, -0.75, np.nan]]).astype(dtype)
    check(kernels.hurwitz_zeta, s, q, units=500 if dtype == np.float64 else 4)

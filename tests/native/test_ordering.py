"""The kernels that rank, search and count."""

import itertools

import numpy as np
import pytest
from native.support import any_layout, assert_matches_twin, with_special_values

from lucid._backend.twins.ordering import (
    count_between,
    count_each,
    count_evenly,
    first_in_order,
    place_of_middle,
    place_of_mode,
    runs_of,
    search_sorted,
)

SHAPES = [(1,), (37,), (5, 19), (3, 1, 4), (2, 7, 17), (300, 260)]


def with_ties(rng, shape, dtype):
    x = rng.integers(-20, 20, shape).astype(dtype)
    return any_layout(rng, x if dtype == np.int64 else with_special_values(rng, x, 0.1))


@pytest.mark.parametrize(
    "shape, count",
    [((1,), 1), ((3, 8), 8), ((2, 3, 37), 5), ((40, 999), 30), ((9000, 3), 3), ((9, 255), 200)],
)
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_first_in_order(shape, count, dtype, isa, rng):
    for share in (0, 0.05, 0.9):
        x = with_special_values(rng, rng.integers(-20, 20, shape).astype(dtype), share)
        for descending in (False, True):
            found = assert_matches_twin(first_in_order, any_layout(rng, x), count, descending)
            keys = np.nan_to_num(x, nan=99, posinf=98, neginf=-98) * (-1 if descending else 1)
            np.testing.assert_array_equal(found, keys.argsort(kind="stable")[..., :count])


@pytest.mark.parametrize("shape", SHAPES, ids=str)
@pytest.mark.parametrize("dtype", [np.float32, np.float64, np.int64])
def test_places_of_ranks_and_modes(shape, dtype, isa, rng):
    for spread in (2, 1000):
        x = rng.integers(-spread, spread, shape).astype(dtype)
        x = x if dtype == np.int64 else with_special_values(rng, x, 0.3)
        for skips_nan in (False, True):
            assert_matches_twin(place_of_middle, any_layout(rng, x), skips_nan)
        assert_matches_twin(place_of_mode, any_layout(rng, x))


@pytest.mark.parametrize("reach", [5, 2**31, 2**62])
@pytest.mark.parametrize("descending", [False, True])
def test_integers_keep_their_ties_in_order(reach, descending, isa, rng):
    x = rng.choice([-reach, reach - 1, -1, 0, 1], (3, 300))
    want = np.argsort(-x if descending else x, kind="stable")
    assert np.array_equal(first_in_order(x, 300, descending), want)
    assert_matches_twin(first_in_order, x, 7, descending)
    assert_matches_twin(first_in_order, x[:, :99], 99, descending)


@pytest.mark.parametrize("size", [0, 1, 2, 7, 64, 101])
@pytest.mark.parametrize("dtype", [np.float32, np.float64, np.int64])
def test_searches(size, dtype, isa, rng):
    for shape, right in itertools.product([(), *SHAPES], (False, True)):
        for batch in ((), shape[:-1]):
            ordered = any_layout(rng, np.sort(with_ties(rng, (*batch, size), dtype)))
            assert_matches_twin(search_sorted, ordered, with_ties(rng, shape, dtype), right)


@pytest.mark.parametrize("size", [1, 2, 37, 100_003])
@pytest.mark.parametrize("dtype", [np.float32, np.float64, np.int64])
def test_runs(size, dtype, isa, rng):
    x = with_ties(rng, size, dtype)
    for order, *extras in itertools.product((None, x.argsort()), (False, True), (False, True)):
        assert_matches_twin(runs_of, x, order, *extras)


@pytest.mark.parametrize("shape", SHAPES, ids=str)
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_histograms(shape, dtype, isa, rng):
    for x in (with_ties(rng, shape, dtype), rng.normal(0, 9, shape).astype(dtype)):
        for edges in ([-3, 5], [-9, -9, 0, 0, 2.5, 7, 7], [-np.inf, 0, np.inf]):
            assert_matches_twin(count_between, x, np.array(edges, dtype))
        for bins, low, high in ((1, -3, 5), (10, -10, 10), (77, -0.1, 7.3), (4, -3e38, 0)):
            assert_matches_twin(count_evenly, x, bins, float(low), float(high))


@pytest.mark.parametrize("size", [1, 37, 70_001])
def test_counts_of_integers(size, isa, rng):
    x = any_layout(rng, rng.integers(0, 50, size))
    for least in (0, 7, 90):
        assert_matches_twin(count_each, x, least)
    x[-1] = -1
    assert count_each(x, 0) is None

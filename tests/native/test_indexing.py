"""The kernels that read and write along an axis, and the compound arithmetic."""

import numpy as np
import pytest
from native.support import any_layout, assert_matches_twin, layouts, with_special_values

from lucid._backend.twins.compound import (
    add_product,
    division_remainder,
    floored_quotient,
    interpolate,
    interpolate_each,
)
from lucid._backend.twins.indexing import (
    check_host_indices,
    gather_along,
    scatter_along,
    scatter_backward,
    true_places,
)

FOLDS = ["set", "add", "maximum", "minimum"]
SHAPES = [(1,), (37,), (5, 19), (3, 1, 4), (2, 7, 17), (300, 260)]


def indices_for(rng, shape, axis):
    """A vector, an index of full rank, and one that is a vector expanded to full rank."""
    size, count = shape[axis], shape[axis] + 3
    full = [count if d == axis else max(n - 1, 1) for d, n in enumerate(shape)]
    vector = rng.integers(-size, size, count)
    spread = np.broadcast_to(vector.reshape(-1, *[1] * (len(shape) - axis - 1)), full)
    return [any_layout(rng, vector), any_layout(rng, rng.integers(-size, size, full)), spread]


@pytest.mark.parametrize("shape", SHAPES, ids=str)
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_gather_and_scatter(shape, dtype, isa, rng):
    x = rng.integers(-99, 99, shape).astype(dtype)
    for axis in range(len(shape)):
        for index in indices_for(rng, shape, axis):
            assert_matches_twin(gather_along, x.astype(np.int64), axis, index, True, "call")
            for source in (x, any_layout(rng, x)):
                picked = assert_matches_twin(gather_along, source, axis, index, True, "call")
            values = rng.integers(-99, 99, picked.shape).astype(dtype)
            assert_matches_twin(scatter_backward, any_layout(rng, x), axis, index)
            for how in FOLDS:
                assert_matches_twin(scatter_along, x.copy(), axis, index, values, how, True, "call")
                out, given = any_layout(rng, x), any_layout(rng, values[..., :1])
                assert_matches_twin(scatter_along, out, axis, index, given, how, True, "call")


@pytest.mark.parametrize("shape", [(), *SHAPES], ids=str)
def test_a_vector_takes_an_index_of_any_shape(shape, isa, rng):
    x, index = any_layout(rng, rng.normal(size=9)), any_layout(rng, rng.integers(-9, 9, shape))
    assert_matches_twin(gather_along, x, 0, index, True, "call")


@pytest.mark.parametrize("bad, wrap", [(4, True), (-5, True), (-1, False), (-(2**63), True)])
@pytest.mark.parametrize("axis", [0, 1])
def test_an_index_out_of_range_raises_before_any_write(bad, wrap, axis, isa):
    x = np.zeros((4, 4), np.float32)
    for index in (np.array([0, bad]), np.array([[0, 1], [2, bad]])):
        with pytest.raises(IndexError, match=f"call: index {bad} "):
            gather_along(x, axis, index, wrap, "call")
        with pytest.raises(IndexError, match=f"call: index {bad} "):
            scatter_along(x, axis, index, np.ones((), np.float32), "add", wrap, "call")
        with pytest.raises(IndexError, match=f"call: index {bad} "):
            check_host_indices(index, 4, "call", wrap)
    assert not x.any()


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_compound_arithmetic(dtype, isa, rng):
    x, a, b = (with_special_values(rng, rng.normal(size=(3, 37)).astype(dtype)) for _ in "xab")
    for base in layouts(x):
        assert_matches_twin(add_product, base, 0.3, a[0], None)
        assert_matches_twin(add_product, base[:, :1], -2, a, b)
        for weight in (0.0, 0.2, 0.7, 1.0):
            assert_matches_twin(interpolate, base, a, weight)


@pytest.mark.parametrize("floored", [False, True])
@pytest.mark.parametrize("spread", [1, 8, 40])
def test_remainders_are_exact(floored, spread, isa, rng):
    a, b = (
        rng.normal(size=(2, 2000)) * 10 ** rng.uniform(-spread, min(spread, 37), (2, 2000))
    ).astype("f")
    a[:500] = b[:500] * rng.integers(-3, 3, 500).astype("f")
    for pair in [(a, b), (with_special_values(rng, a), with_special_values(rng, b))]:
        assert_matches_twin(division_remainder, *pair, floored, rtol=0, atol=0)
        wide = [x.astype(np.float64) for x in pair]
        assert_matches_twin(division_remainder, *wide, floored, rtol=0, atol=0)
        assert_matches_twin(floored_quotient, *(pair if floored else wide), rtol=0, atol=0)


@pytest.mark.parametrize("shape", [*SHAPES, (100_003,), (40_000, 2, 1)], ids=str)
def test_true_places(shape, isa, rng):
    for share in (0, 0.01, 0.5, 1):
        assert_matches_twin(true_places, any_layout(rng, rng.random(shape) < share))


def test_scattered_integers_wrap(isa, rng):
    out, values = (rng.integers(-(2**63), 2**63, (n, 13)) for n in (5, 30))
    for index in (rng.integers(0, 5, 30), rng.integers(0, 5, (30, 13))):
        for fold in FOLDS:
            assert_matches_twin(scatter_along, out, 0, index, values, fold, False, "test")


@pytest.mark.parametrize("fold", ["maximum", "minimum"])
def test_scattered_extremes_keep_nan(fold, isa, rng):
    out, values = (with_special_values(rng, rng.normal(size=(n, 13)), 0.2) for n in (20, 30))
    for index in (rng.integers(0, 20, 30), rng.integers(0, 20, (30, 13))):
        assert_matches_twin(check_host_indices, index, 20, "test", False)
        assert_matches_twin(scatter_along, out.copy(), 0, index, values, fold, False, "test")


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_interpolation_by_many_weights(dtype, isa, rng):
    start, end = (any_layout(rng, rng.standard_normal((5, 19)).astype(dtype)) for _ in range(2))
    weights = np.array([[0], [1], [0.3], [0.8], [-2]], dtype)
    out = assert_matches_twin(interpolate_each, start, end, weights)
    assert np.array_equal(out[:2], [start[0], end[1]])

"""The native reductions and cumulative sums against NumPy's."""

import itertools

import numpy as np
import pytest
from native.support import (
    LARGE,
    SMALL,
    any_layout,
    assert_matches_twin,
    layouts,
    with_special_values,
)

from lucid._backend import numpy_xp
from lucid._backend.twins.reduce import (
    all_equal,
    first_extreme,
    max_over,
    min_over,
    product_over,
    running_leader,
    running_log_sum,
    running_product,
    running_product_backward,
    running_sum,
    sum_of_numbers,
    sum_over,
)

pytestmark = pytest.mark.usefixtures("isa")


FILLED = [shape for shape in SMALL + LARGE if 0 not in shape]


def every_axis(shape):
    ranks = range(len(shape) + 1)
    subsets = [axes for n in ranks for axes in itertools.combinations(range(len(shape)), n)]
    return [None, *subsets, *range(-len(shape), 0)]


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("shape", FILLED, ids=str)
def test_sums_of_whole_numbers_are_exact(rng, shape, dtype):
    found = layouts(rng.integers(-9, 10, shape).astype(dtype))
    for axis in every_axis(shape):
        for x in (found[0], found[rng.integers(len(found))]):
            assert_matches_twin(sum_over, x, axis, bool(rng.integers(2)), rtol=0, atol=0)


@pytest.mark.parametrize("axis", [None, 0, 1])
def test_sums_of_nan_and_infinity(rng, axis):
    x = with_special_values(rng, np.ones((40, 50), np.float32), 0.02)
    assert_matches_twin(sum_over, x, axis, False)


@pytest.mark.parametrize("shape, axis", [((1 << 21,), 0), ((1 << 19, 4), 0), ((4, 1 << 19), 1)])
def test_long_sums_do_not_drift(shape, axis):
    tenth = np.float32(0.1)
    for x in (np.full(shape, tenth), np.broadcast_to(tenth, shape)):
        np.testing.assert_allclose(sum_over(x, axis, False), float(tenth) * shape[axis], rtol=3e-7)


@pytest.mark.parametrize("axis", [2, -3, (0, 0), (0, -2), 2**40])
def test_bad_axes_are_refused(axis):
    with pytest.raises((ValueError, IndexError)):
        sum_over(np.ones((2, 3), np.float32), axis, False)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("shape", FILLED, ids=str)
def test_extremes_and_products(rng, shape, dtype):
    values = rng.standard_normal(shape).astype(dtype)
    rare = min(0.5, 20 / values.size)
    powers = np.where(rng.random(shape) < rare, 2, rng.choice([-1, 1], shape)).astype(dtype)
    for axis in every_axis(shape):
        keepdims = bool(rng.integers(2))
        for kernel, x in ((max_over, values - 9), (min_over, values + 9), (product_over, powers)):
            x = any_layout(rng, np.asarray(x))
            assert_matches_twin(kernel, x, axis, keepdims, rtol=0, atol=0)


@pytest.mark.parametrize("kernel", [max_over, min_over, product_over])
@pytest.mark.parametrize("shape, axis", [((70_000,), 0), ((9000, 5), 0), ((5, 9000), 1)])
@pytest.mark.parametrize("special", [np.nan, np.inf, -np.inf])
def test_one_special_value_is_never_lost(rng, kernel, shape, axis, special):
    x = np.ones(shape, np.float32)
    for place in (0, rng.integers(x.size), x.size - 1):
        x.flat[place] = special
        assert_matches_twin(kernel, x, axis, False)
        x.flat[place] = 1


def test_reductions_of_nothing():
    x = np.ones((3, 0), np.float32)
    assert sum_over(x, 1, False).tolist() == [0, 0, 0]
    assert product_over(x, 1, False).tolist() == [1, 1, 1]
    with pytest.raises(ValueError):
        max_over(x, 1, False)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("shape", SMALL + LARGE, ids=str)
def test_running_sums(rng, shape, dtype):
    for axis in range(-len(shape), min(len(shape), 1)):
        x = with_special_values(rng, rng.integers(-9, 10, shape).astype(dtype), 0.001)
        assert_matches_twin(running_sum, any_layout(rng, x), axis, rtol=0, atol=0)


@pytest.mark.parametrize("shape", LARGE, ids=str)
def test_argmax_finds_the_first_greatest(rng, shape):
    x = any_layout(rng, with_special_values(rng, rng.integers(0, 9, shape).astype("f"), 0.001))
    for axis, keepdims in itertools.product(range(len(shape)), (False, True)):
        expected = x.argmax(axis, keepdims=keepdims)
        np.testing.assert_array_equal(numpy_xp.argmax(x, axis, keepdims), expected, strict=True)


@pytest.mark.parametrize("shape", [(1000,), (1, 1000), (30, 40)], ids=str)
def test_counts_of_true_values(rng, shape):
    x = rng.random(shape) < 0.3
    for axis, keepdims in itertools.product(every_axis(shape), (False, True)):
        expected = np.asarray(x.sum(axis, keepdims=keepdims))
        np.testing.assert_array_equal(sum_over(x, axis, keepdims), expected, strict=True)


@pytest.mark.parametrize(
    "shape", [(1,), (37,), (3, 0), (9000, 5), (3, 40, 70), (60, 1100)], ids=str
)
@pytest.mark.parametrize("dtype", [np.float32, np.float64, np.int64])
def test_scans(isa, rng, shape, dtype):
    x = rng.choice([-1, 1, 1, 2], shape).astype(dtype)
    odd = x if dtype == np.int64 else with_special_values(rng, x, 0.01)
    for axis in range(-1, len(shape) - 1):
        assert_matches_twin(running_sum, any_layout(rng, x), axis)
        assert_matches_twin(running_product, any_layout(rng, odd), axis)
        assert_matches_twin(running_leader, any_layout(rng, odd), axis, bool(axis % 2))
        for greatest in (False, True) if x.size else ():
            lines = any_layout(rng, odd)
            if lines.strides[axis] == lines.itemsize and shape[axis] > 16:  # left to NumPy
                lines = np.flip(lines, axis)
            assert_matches_twin(first_extreme, lines, axis, not axis, greatest)
        if dtype != np.int64:
            assert_matches_twin(running_log_sum, any_layout(rng, odd), axis)


@pytest.mark.parametrize("shape", [(), (1,), (20_000, 3), (7, 45, 9), (3, 70_001)], ids=str)
def test_integers_and_masks(isa, rng, shape):
    x = any_layout(rng, rng.integers(-(2**63), 2**63, shape))
    rare = rng.random(shape) < 2 / max(shape, default=4)
    masks = [np.asarray(m, np.uint8).view(bool) for m in (x % 3, rare, ~rare)]
    for axes in [None, (), *range(x.ndim), tuple(range(0, x.ndim, 2))]:
        for kernel in (sum_over, product_over, max_over, min_over):
            assert_matches_twin(kernel, x, axes, bool(rng.integers(2)))
        assert_matches_twin(sum_over, masks[0], axes, True)
        for kernel, mask in itertools.product((sum_over, max_over, min_over), masks[1:]):
            assert_matches_twin(kernel, any_layout(rng, mask), axes, False)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("shape", FILLED, ids=str)
def test_sums_that_skip_nan(rng, shape, dtype):
    x = np.where(rng.random(shape) < 0.2, np.nan, rng.integers(-9, 10, shape)).astype(dtype)
    for axis in every_axis(shape):
        assert_matches_twin(sum_of_numbers, any_layout(rng, x), axis, False, rtol=0, atol=0)
    x.flat[0], x.flat[-1] = np.inf, -np.inf
    with np.errstate(invalid="ignore"):
        np.testing.assert_array_equal(sum_of_numbers(x, None, False), np.nansum(x))


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("shape", [(1,), (77,), (3, 0), (9000, 5), (3, 40, 70), (60, 110)], ids=str)
def test_gradients_of_products(rng, shape, dtype):
    x = rng.choice([-1, 1, 2, 0.5, 0], shape, p=[0.4, 0.4, 0.09, 0.09, 0.02]).astype(dtype)
    grad = any_layout(rng, rng.integers(-9, 10, shape).astype(dtype))
    for axis, seed in itertools.product(range(-1, len(shape) - 1), (None, grad)):
        assert_matches_twin(running_product_backward, seed, any_layout(rng, x), axis)


@pytest.mark.parametrize("dtype", [np.float32, np.float64, np.int64])
@pytest.mark.parametrize("shape", FILLED, ids=str)
def test_one_difference_is_never_missed(rng, shape, dtype):
    x = rng.integers(-9, 10, shape).astype(dtype)
    assert assert_matches_twin(all_equal, any_layout(rng, x), any_layout(rng, x))
    for place in (0, rng.integers(x.size), x.size - 1):
        y = x.copy()
        y.flat[place] = 10 if dtype == np.int64 else np.nan
        assert not assert_matches_twin(all_equal, x, y)
        assert not assert_matches_twin(all_equal, any_layout(rng, y), any_layout(rng, x))
        assert assert_matches_twin(all_equal, y, y) == (dtype == np.int64)

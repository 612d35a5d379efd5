"""The pooling kernels against their twins."""

import numpy as np
import pytest
from native.support import TIGHT, any_layout, assert_matches_twin, with_special_values

from lucid._backend.twins.pooling import max_pool, max_pool_backward, window_sum
from lucid._native import extension


def random_tables(rng, size, least_count):
    tables = []
    for n in size:
        first, step = rng.integers(0, n, rng.integers(1, 6)), rng.integers(1, 3)
        count = rng.integers(least_count, (n - 1 - first) // step + 2)
        tables.append(np.stack([first, count, np.full_like(first, step)], axis=1))
    return tuple(tables)


def even_tables(size, kernel, stride):
    return tuple(np.array([[i, kernel, 1] for i in range(0, n - kernel + 1, stride)]) for n in size)


def cases(rng, least_count):
    for _ in range(60):
        size = tuple(rng.integers(1, 8, rng.integers(1, 4)).tolist())
        shape = rng.integers(1, 4), rng.choice([1, 3, 4, 16, 37]), *size
        yield shape, random_tables(rng, size, least_count)
    for shape, kernel, stride in [
        ((9, 32, 28, 28), 2, 2),
        ((9, 21, 15, 17), 2, 2),
        ((1, 48, 41, 40), 3, 2),
        ((2, 3, 9, 40), 3, 1),
        ((2, 5, 9, 11), 3, 1),
        ((2, 20, 24, 24), 24, 1),
        ((3, 8, 4, 6, 8), 2, 2),
    ]:
        yield shape, even_tables(shape[2:], kernel, stride)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_max_pool_with_ties_and_special_values(isa, rng, dtype):
    for shape, tables in cases(rng, 1):
        x = with_special_values(rng, rng.integers(-3, 3, shape).astype(dtype))
        x[0, 0] = -np.inf
        x = any_layout(rng, x)
        assert_matches_twin(max_pool, x, tables, False)
        values, positions = assert_matches_twin(max_pool, x, tables, True)
        grad = with_special_values(rng, rng.integers(-9, 9, values.shape).astype(dtype))
        assert_matches_twin(max_pool_backward, any_layout(rng, grad), positions, tables, shape[2:])


def test_window_sum(isa, rng):
    for shape, tables in cases(rng, 0):
        x = with_special_values(rng, rng.standard_normal(shape, np.float32), 0.002)
        assert_matches_twin(window_sum, any_layout(rng, x), tables, 3.0, atol=2e-5)
        assert_matches_twin(window_sum, any_layout(rng, x.astype(float)), tables, 3.0, **TIGHT)


def test_integers(isa, rng):
    for shape, tables in cases(rng, 1):
        x = any_layout(rng, rng.integers(-9, 9, shape) - 2**53)
        assert_matches_twin(max_pool, x, tables, True)
        assert_matches_twin(window_sum, x, tables, 3)


def test_a_large_window_keeps_its_accuracy(isa):
    x = np.full((1, 1, 1000, 1000), 0.1, np.float32)
    mean = window_sum(x, even_tables((1000, 1000), 1000, 1), 1e6)
    np.testing.assert_allclose(mean, 0.1, rtol=1e-4)


@pytest.mark.parametrize(
    "row", [(-1, 1, 1), (4, 1, 1), (2, 3, 1), (0, 3, 2), (0, 0, 1), (1, 2, -1)]
)
def test_windows_outside_the_input_are_refused(row):
    with pytest.raises(ValueError, match="outside"):
        extension.max_pool(np.ones((1, 1, 4), np.float32), (np.array([row]),), True)

"""The native kernels of sparse matrices against their twins."""

import numpy as np
import pytest
from native.support import any_layout, assert_matches_twin, with_special_values

from lucid._backend.twins.sparse import group_entries, sampled_product, sparse_product
from lucid._native import extension

SIZES = [
    # entries, rows, columns, widths of the dense side
    (0, 3, 4, [0, 5]),
    (30, 40, 7, range(1, 140, 3)),
    (5000, 2, 50, [1, 19]),
    (20_000, 900, 300, [16]),
]


def values(rng, shape, dtype):
    """Small whole numbers, which add up exactly, and a few special values."""
    return any_layout(rng, with_special_values(rng, rng.integers(-4, 5, shape).astype(dtype), 1e-4))


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("entries, height, depth, widths", SIZES)
def test_products(entries, height, depth, widths, dtype, isa, rng):
    rows, columns = (any_layout(rng, rng.integers(size, size=entries)) for size in (height, depth))
    starts, grouped, order = assert_matches_twin(group_entries, rows, columns, height)
    for width in widths:
        numbers, dense = values(rng, entries, dtype), values(rng, (depth, width), dtype)
        assert_matches_twin(sparse_product, starts, grouped, order, numbers, dense)
        assert_matches_twin(sparse_product, starts, grouped, None, numbers, dense)
        left = values(rng, (height, width), dtype)
        assert_matches_twin(sampled_product, rows, columns, left, dense)


@pytest.mark.parametrize("index", [-1, 2])
def test_an_index_out_of_range_raises(index, isa):
    good, bad, dense = np.array([0]), np.array([index]), np.ones((2, 3))
    for call in [
        lambda: extension.group_entries(bad, good, 2),
        lambda: extension.sparse_product(np.array([0, 1]), bad, None, np.ones(1), dense),
        lambda: extension.sparse_product(np.array([0, 1]), good, bad, np.ones(1), dense),
        lambda: extension.sampled_product(good, bad, dense, dense),
        lambda: extension.sampled_product(bad, good, dense, dense),
    ]:
        with pytest.raises(IndexError):
            call()

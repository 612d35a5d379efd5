"""The native row, maxout and hash kernels against their twins."""

import numpy as np
import pytest
from native.support import any_layout, assert_matches_twin, layouts, with_special_values

from lucid._backend.twins.ragged import hash_ids, maxout, maxout_backward
from lucid._backend.twins.rows import embedding, max_rows, one_hot, sum_rows, take_rows

SIZES = [
    # entries, rows of the table, width
    (0, 3, 4),
    (5, 3, 0),
    (9, 1, 1),
    (40, 100, 19),
    (900, 3, 64),
    (700, 1500, 33),
]


def values(rng, shape, dtype=np.float32):
    """Small whole numbers, which tie often and add up exactly, and a few special values."""
    return with_special_values(rng, rng.integers(-4, 5, shape).astype(dtype), 0.003)


def indices(rng, low, high, size):
    return any_layout(rng, rng.integers(low, high, size))


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("entries, count, width", SIZES)
class TestRows:
    def test_gather(self, entries, count, width, dtype, isa, rng):
        for table in layouts(values(rng, (count, width), dtype)):
            assert_matches_twin(embedding, table, indices(rng, 0, count, entries))
            assert_matches_twin(take_rows, table, indices(rng, -1, count, entries))

    def test_sum(self, entries, count, width, dtype, isa, rng):
        for rows in layouts(values(rng, (entries, width), dtype)):
            target = indices(rng, -1, count, entries)
            scale = values(rng, entries, dtype) if rng.random() < 0.5 else None
            assert_matches_twin(sum_rows, rows, None, target, scale, count)
            assert_matches_twin(
                sum_rows, rows, indices(rng, -1, entries, entries), target, scale, count
            )


@pytest.mark.parametrize("entries, count, width", SIZES)
def test_max_rows(entries, count, width, isa, rng):
    for rows in layouts(with_special_values(rng, values(rng, (entries, width)))):
        assert_matches_twin(max_rows, rows, indices(rng, -1, count, entries), count)


@pytest.mark.parametrize("bad", [3, 2**62])
def test_indices_out_of_range_are_refused(bad, isa):
    table, good, wrong = np.ones((3, 2), np.float32), np.array([0, 1, 2]), np.array([0, bad, 1])
    for call in (
        lambda: embedding(table, wrong),
        lambda: embedding(table, -wrong),
        lambda: take_rows(table, wrong),
        lambda: sum_rows(table, wrong, good, None, 3),
        lambda: sum_rows(table, good, wrong, None, 3),
        lambda: sum_rows(table[:2], None, good, None, 3),
        lambda: max_rows(table, wrong, 3),
    ):
        with pytest.raises(IndexError):
            call()


@pytest.mark.parametrize("shape", [(0, 2), (5, 1), (37, 3), (9000, 2), (3, 70)], ids=str)
def test_maxout(shape, isa, rng):
    for x in layouts(with_special_values(rng, values(rng, shape), 0.3)):
        best, winners = assert_matches_twin(maxout, x)
        assert_matches_twin(maxout_backward, any_layout(rng, best), winners, shape[1])


@pytest.mark.parametrize("size", [0, 1, 3001])
def test_hash_ids(size, isa, rng):
    ids = indices(rng, -(2**63), 2**63, size)
    assert_matches_twin(hash_ids, ids, int(rng.integers(2**32)))


@pytest.mark.parametrize("shape", [(), (0,), (3, 7)])
def test_one_hot(shape, isa, rng):
    assert_matches_twin(one_hot, any_layout(rng, np.array(rng.integers(0, 5, shape))), 5)

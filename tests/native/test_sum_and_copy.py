"""The native sums and strided copies against NumPy's."""

import itertools

import numpy as np
import pytest
from native.support import any_layout, assert_matches_twin, layouts, with_special_values

from lucid._backend.kernels.copy import assign, broadcast_view, copy_array
from lucid._backend.kernels.sum import sum_over

pytestmark = pytest.mark.usefixtures("isa")

SMALL = [(), (0,), (1,), (77,), (3, 0), (1, 40), (17, 33), (2, 3, 1, 19)]
LARGE = [(100_003,), (3, 30_000), (30_000, 3), (300, 270), (5, 33, 17, 40), (2, 70, 1100)]


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("shape", SMALL + LARGE, ids=str)
def test_sums_of_whole_numbers_are_exact(rng, shape, dtype):
    found = layouts(rng.integers(-9, 10, shape).astype(dtype))
    ranks = range(len(shape) + 1)
    subsets = [axes for n in ranks for axes in itertools.combinations(range(len(shape)), n)]
    for axis in (None, *subsets, *range(-len(shape), 0)):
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


@pytest.mark.parametrize("dtype", [np.float32, np.int64])
@pytest.mark.parametrize("shape", SMALL[4:] + LARGE, ids=str)
def test_copies_keep_every_bit(rng, shape, dtype):
    bits = np.dtype(f"u{np.dtype(dtype).itemsize}")
    values = rng.integers(0, np.iinfo(bits).max, shape, bits)
    for x in layouts(values.view(dtype)):
        assert np.array_equal(copy_array(x, False).view(bits), values)
        assert np.array_equal(copy_array(x, True).view(bits), values)
        assert copy_array(x, True).flags.c_contiguous
        if min(shape) > 1:
            assert copy_array(x, False).strides == copy_array.twin(x, False).strides


@pytest.mark.parametrize("shape", LARGE, ids=str)
def test_assign_between_layouts(rng, shape):
    for to in layouts(np.zeros(shape, np.float32)):
        for source in (shape, shape[1:], (*shape[:-1], 1)):
            assert_matches_twin(assign, to, any_layout(rng, rng.random(source, np.float32)))


@pytest.mark.parametrize("shape", [(3, 1), (3, 5), (2, 3, 0)], ids=str)
def test_broadcast_views(shape):
    x = np.arange(6).reshape(3, 2)[::-1, :1]
    view = assert_matches_twin(broadcast_view, x, shape)
    assert view.base is x.base
    assert not view.flags.writeable


@pytest.mark.parametrize("shape", [(3,), (1, 5), (3, -1), (3, 2**70), (2**62, 3, 2**62)], ids=str)
def test_impossible_broadcasts_are_refused(shape):
    with pytest.raises(ValueError):
        broadcast_view(np.ones((3, 1)), shape)


def test_assign_from_an_overlapping_view(rng):
    x = rng.random((300, 300), np.float32)
    expected = x.T.copy()
    assign(x, x.T)
    assert np.array_equal(x, expected)

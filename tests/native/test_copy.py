"""The native strided copies, joins and fills against NumPy's."""

import numpy as np
import pytest
from native.support import LARGE, SMALL, any_layout, assert_matches_twin, layouts

from lucid._backend import numpy_xp
from lucid._backend.twins.copy import assign, broadcast_view, copy_array
from lucid._graph.modes import kernel_context

pytestmark = pytest.mark.usefixtures("isa")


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


@pytest.mark.parametrize("dtype", [np.float32, np.uint8])
@pytest.mark.parametrize("shape", LARGE[2:], ids=str)
def test_joins_and_padding(rng, shape, dtype):
    a, b = (any_layout(rng, rng.integers(0, 99, shape).astype(dtype)) for _ in range(2))
    for axis in range(-1, len(shape)):
        for ours, theirs, parts in (
            (numpy_xp.concat, np.concatenate, [a, b.take([0], axis), b.take([], axis)]),
            (numpy_xp.concat, np.concatenate, [a, b.astype(np.float64)]),
            (numpy_xp.stack, np.stack, [a, b]),
        ):
            np.testing.assert_array_equal(ours(parts, axis), theirs(parts, axis), strict=True)
    widths = [(axis % 2, 2) for axis in range(len(shape))]
    expected = np.pad(a, widths, constant_values=7)
    np.testing.assert_array_equal(numpy_xp.pad(a, widths, 7), expected, strict=True)


def test_joins_refuse_parts_that_would_only_broadcast():
    x = np.ones((300, 300), np.float32)
    for join in (numpy_xp.concat, numpy_xp.stack):
        with pytest.raises(ValueError):
            join([x, x[:, :1]], 0)


@pytest.mark.parametrize("size", [1, 32_769, 300_001])
def test_reused_memory_is_cleared_for_zeros(size):
    for _ in range(2):
        x = kernel_context().run(numpy_xp.zeros, (size,))
        assert not x.any()
        x[...] = 1
        del x

"""Joining arrays natively, against NumPy."""

import numpy as np
import pytest
from native.support import any_layout, assert_matches_twin

from lucid._backend.twins.join import join


@pytest.mark.parametrize("dtype", [np.float32, np.float64, np.int64])
@pytest.mark.parametrize("shape", [(), (5,), (0, 3), (3, 1, 7), (9, 40, 50)])
def test_any_axis_and_layout(isa, rng, shape, dtype):
    def drawn(shape):
        return any_layout(rng, np.array(rng.integers(0, 99, shape), dtype))

    for axis in range(-1, len(shape) + 1):
        assert_matches_twin(join, [drawn(shape) for _ in range(3)], axis, True)
    for axis in range(len(shape)):
        parts = [drawn((*shape[:axis], n, *shape[axis + 1 :])) for n in (shape[axis], 0, 1, 30)]
        assert_matches_twin(join, parts, axis - len(shape), False)


def test_a_large_result_keeps_the_layout_of_the_first(isa):
    pixels = np.ones((8, 32, 32, 4), np.float32).transpose(0, 3, 1, 2)
    assert join([pixels, pixels], 1, False).transpose(0, 2, 3, 1).flags.c_contiguous


@pytest.mark.parametrize("shapes", [[(2, 3), (2, 4)], [(2, 3), (3,)], []])
@pytest.mark.parametrize("new_axis", [False, True])
def test_mismatches_get_numpys_error(shapes, new_axis):
    with pytest.raises(ValueError):
        join([np.ones(shape) for shape in shapes], 0, new_axis)

"""The native resampling against its twin."""

import numpy as np
import pytest
from native.support import assert_matches_twin, layouts, with_special_values

from lucid._backend.twins.resample import resample
from lucid._native import extension


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("shape", [(5,), (0, 2, 3), (2, 19, 3, 4), (3, 70, 65)], ids=str)
def test_resample(shape, dtype, isa, rng):
    x = with_special_values(rng, rng.normal(size=shape).astype(dtype))
    for axis, size in enumerate(shape):
        if size:
            table = rng.integers(-1, size, (2 * size + 1, 3))
            for view in layouts(x):
                assert_matches_twin(resample, view, axis, table, rng.random(table.shape), atol=1e-5)


@pytest.mark.parametrize("axis, source", [(0, 3), (1, 0), (-1, 0)])
def test_a_source_or_axis_out_of_range_is_declined(axis, source, isa):
    table = np.array([[source]])
    assert extension.resample(np.ones(3), axis, table, np.ones((1, 1))) is NotImplemented

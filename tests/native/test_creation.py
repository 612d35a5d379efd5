"""The native makers of new arrays against NumPy, bit for bit."""

import numpy as np
import pytest
from native.support import assert_matches_twin
from numpy.testing import assert_array_equal

from lucid._backend.twins.creation import evenly_spaced
from lucid._backend.twins.normals import standard_normal

pytestmark = pytest.mark.usefixtures("isa")


@pytest.mark.parametrize("dtype", ["float32", "float64", "int64"])
@pytest.mark.parametrize("count", [0, 1, 7, 100_003])
def test_evenly_spaced(dtype, count):
    for terms in [(-5, 3, None), (2**40, -7, None), (0.1, 0.3, None), (-9.0, 1 / 7, 4.5)]:
        assert_matches_twin(evenly_spaced, dtype, count, *terms, None, rtol=0, atol=0)
    assert_matches_twin(evenly_spaced, "int64", count, 2**62, -(2**45) - 1, None, None)
    powers = evenly_spaced(dtype, count, 0.0, 1e-4, None, 3)
    np.testing.assert_allclose(powers, (3 ** (np.arange(count) * 1e-4)).astype(dtype), 2e-7)


@pytest.mark.parametrize("before", [0, 1], ids=["between words", "within a word"])
def test_normal_draws_are_numpys(before):
    ours, theirs = np.random.default_rng(5), np.random.default_rng(5)
    for stream in (ours, theirs):
        stream.random(before, np.float32)
    for shape in [(0,), (5,), (4097,), (1000, 1001)]:
        got = standard_normal(ours, shape, np.dtype(np.float32))
        assert_array_equal(got, theirs.standard_normal(shape, np.float32), strict=True)
        assert ours.bit_generator.state == theirs.bit_generator.state

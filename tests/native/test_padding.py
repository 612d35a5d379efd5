"""The padding kernels against their twins, and against NumPy's `pad`."""

import numpy as np
import pytest
from native.support import assert_matches_twin, layouts

from lucid._backend.twins.padding import extend, extend_backward

CASES = [
    ((5,), ((4, 2),)),
    ((3, 19), ((0, 0), (0, 11))),
    ((3, 19), ((2, 1), (0, 0))),
    ((9, 11, 30, 21), ((0, 0), (0, 0), (3, 1), (1, 2))),
    ((2, 3, 1, 4), ((1, 0), (0, 2), (0, 0), (3, 3))),
]


@pytest.mark.parametrize("dtype", [np.float32, np.float64, np.int64])
@pytest.mark.parametrize("shape, widths", CASES, ids=str)
@pytest.mark.parametrize(
    "mode, theirs", [("reflect", "reflect"), ("replicate", "edge"), ("circular", "wrap")]
)
def test_matches_twin_and_numpy(isa, rng, mode, theirs, shape, widths, dtype):
    plain = rng.integers(-99, 99, shape).astype(dtype)
    want = np.pad(plain, widths, theirs)
    for x in layouts(plain):
        np.testing.assert_array_equal(assert_matches_twin(extend, x, widths, mode), want)
    sources = np.pad(np.arange(plain.size).reshape(shape), widths, theirs)
    sums = np.bincount(sources.ravel(), want.ravel()).reshape(shape)
    for grad in layouts(want) if dtype is not np.int64 else ():
        np.testing.assert_array_equal(
            assert_matches_twin(extend_backward, grad, widths, mode), sums
        )


def test_it_keeps_a_channels_last_layout(isa):
    x = layouts(np.zeros((2, 5, 3, 3), np.float32))[-1]
    assert extend(x, ((0, 0), (0, 0), (1, 1), (1, 1)), "reflect").strides[1] == 4

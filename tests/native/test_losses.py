"""The kernels of elementwise losses against their twins."""

import numpy as np
import pytest
from native.support import LARGE, SMALL, TIGHT, any_layout, assert_matches_twin, with_special_values

from lucid._backend.twins.losses import binary_log_loss, require_within

pytestmark = [
    pytest.mark.parametrize("shape", SMALL + LARGE[:2], ids=str),
    pytest.mark.parametrize("dtype", [np.float32, np.float64]),
]


def test_binary_log_loss(isa, rng, shape, dtype):
    x, y = (np.where(rng.random(shape) < 0.1, 1, rng.random(shape)).astype(dtype) for _ in range(2))
    given = any_layout(rng, with_special_values(rng, x)), any_layout(rng, y)
    assert_matches_twin(binary_log_loss, *given, **TIGHT if dtype is np.float64 else {})


def test_require_within(isa, rng, shape, dtype):
    x = any_layout(rng, rng.choice([1, 1.5, 2, np.nan], shape).astype(dtype)[...])
    assert_matches_twin(require_within, x, 1, 2)
    for value in (0.99, np.inf) if x.size else ():
        x[(-1,) * x.ndim] = value
        for kernel in (require_within, require_within.twin):
            with pytest.raises(ValueError, match="out of range"):
                kernel(x, 1, 2)

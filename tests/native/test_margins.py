"""The hinge loss over pairs of classes, against its twin."""

import numpy as np
import pytest
from native.support import any_layout, assert_matches_twin, with_special_values

from lucid._backend.twins.margins import pair_margins


@pytest.mark.parametrize("shape", [(0, 3), (2, 1), (5, 19), (300, 40)], ids=str)
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_pair_margins(isa, rng, shape, dtype):
    scores = with_special_values(rng, rng.standard_normal(shape).astype(dtype), 0.005)
    labels = rng.integers(-1, shape[1], shape)
    assert_matches_twin(pair_margins, any_layout(rng, scores), any_layout(rng, labels))

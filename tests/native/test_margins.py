"""The hinge loss over pairs of classes, against its twin."""

import numpy as np
import pytest
from native.support import any_layout, assert_matches_twin, with_special_values

from lucid._backend.twins.margins import pair_margin_counts, pair_margins


@pytest.mark.parametrize("shape", [(0, 3), (2, 1), (5, 19), (300, 40)], ids=str)
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_pair_margins(isa, rng, shape, dtype):
    scores = with_special_values(rng, rng.standard_normal(shape).astype(dtype), 0.005)
    for labels in (rng.integers(-1, shape[1], shape), rng.integers(0, shape[1], shape[0])):
        given = "loss", any_layout(rng, scores), any_layout(rng, labels), 0.75
        assert_matches_twin(pair_margin_counts, *given)
        for reduction in ("none", "sum", "mean"):
            assert_matches_twin(pair_margins, *given, reduction)


@pytest.mark.parametrize("labels", [[-1], [3], [[0, 3, -1]], [[-2, 0, 0]]], ids=str)
def test_a_class_out_of_range(isa, labels):
    with pytest.raises(IndexError, match="loss"):
        pair_margins("loss", np.zeros((1, 3)), np.array(labels), 1.0, "sum")

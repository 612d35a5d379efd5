"""The kernels of `grid_sample` against their twins."""

import numpy as np
import pytest
from native.support import any_layout, assert_matches_twin, with_special_values

from lucid._backend.twins.grid import grid_sample, grid_sample_backward

SHAPES = [
    # the input, and the points of each sample
    ((2, 3, 5, 7), (9, 15)),
    ((1, 1, 1, 1), (1, 3)),
    ((3, 20, 4, 1), (40, 33)),
    ((2, 2, 3, 4, 5), (3, 2, 13)),
]


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("aligned", [False, True])
@pytest.mark.parametrize("padding", ["zeros", "border", "reflection"])
@pytest.mark.parametrize("mode", ["nearest", "bilinear", "bicubic"])
def test_matches_twin(isa, rng, mode, padding, aligned, dtype):
    close = {"rtol": 1e-12, "atol": 1e-11} if dtype is np.float64 else {"rtol": 1e-4, "atol": 3e-4}
    for shape, points in SHAPES[: 3 if mode == "bicubic" else 4]:
        grid = rng.normal(0, 1.2, (shape[0], *points, len(points)))
        x, grad = rng.normal(size=shape), rng.normal(size=(*shape[:2], *points))
        for at, share in ((np.round(grid * 70) / 70, 0), (grid, 0.01)):  # on pixels' edges, and off
            arrays = [with_special_values(rng, a.astype(dtype), share) for a in (grad, x, at)]
            given = *[any_layout(rng, a) for a in arrays], mode, padding, aligned
            assert_matches_twin(grid_sample, *given[1:], **close)
            for needs in ((True, False), (False, True)):
                assert_matches_twin(grid_sample_backward, *given, *needs, **close)

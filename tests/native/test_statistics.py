"""The kernels for means, spreads and distances against their twins."""

import numpy as np
import pytest
from native.support import LARGE, SMALL, any_layout, assert_matches_twin, with_special_values

from lucid._backend.twins.distances import pair_distances, row_distances, row_distances_backward
from lucid._backend.twins.normalization import group_norm, layer_norm
from lucid._backend.twins.reduce import mean_over, squares_over

pytestmark = pytest.mark.usefixtures("isa")
SCALES = [(np.float32, 1e-30), (np.float32, 1), (np.float32, 1e30), (np.float64, 1)]


@pytest.mark.parametrize("dtype, scale", SCALES)
def test_means_and_squares(rng, dtype, scale):
    for shape in filter(np.prod, SMALL + LARGE):
        x = any_layout(rng, np.asarray((rng.standard_normal(shape) + 30) * scale, dtype))
        for _ in range(3):
            axes, keep = tuple(a for a in range(x.ndim) if rng.integers(2)), bool(rng.integers(2))
            assert_matches_twin(mean_over, x, axes, keep, atol=0)
            assert_matches_twin(squares_over, x, axes, keep, False, 1, True, atol=0)
            if dtype is np.float32 or np.prod([shape[a] for a in axes]) > 1:
                assert_matches_twin(squares_over, x, axes, keep, True, 3, scale != 1, atol=0)


def test_squares_of_special_values(rng):
    x = with_special_values(rng, rng.standard_normal((40, 37), np.float32), 0.02)
    for axes in ((0,), (1,)):
        for center in (False, True):
            assert_matches_twin(squares_over, x, axes, False, center, 1, True)


@pytest.mark.parametrize("order", [1, 2])
@pytest.mark.parametrize("dtype, scale", SCALES)
def test_distances(rng, order, dtype, scale):
    for batch, rows, others, width in [
        (1, 1, 1, 1),
        (2, 5, 37, 3),
        (1, 70, 90, 601),
        (2, 3, 4, 0),
        (0, 2, 2, 2),
    ]:
        a, b = (
            (rng.standard_normal((batch, n, width)) * scale).astype(dtype) for n in (rows, others)
        )
        a[:, 0] = b[:, 0]
        a, b = any_layout(rng, a), any_layout(rng, b)
        found = assert_matches_twin(row_distances, a, b, order, atol=0)
        grad = any_layout(rng, rng.standard_normal(found.shape).astype(dtype))
        assert_matches_twin(row_distances_backward, grad, found, a, b, order, atol=2e-5)
        for x in (b[0], b[0, :0]) if batch else ():
            assert_matches_twin(pair_distances, x, order, atol=0)


@pytest.mark.parametrize("scale, eps", [(1e30, 1e-5), (1e-30, 0)])
def test_normalizing_values_whose_squares_do_not_fit(rng, scale, eps):
    x = rng.standard_normal((3, 6, 19), np.float32) * np.float32(scale)
    for same in (x, np.moveaxis(np.moveaxis(x, 1, -1).copy(), -1, 1)):
        out, _ = group_norm(same, None, None, 2, eps)
        np.testing.assert_allclose(out, group_norm.twin(x, None, None, 2, eps)[0], atol=1e-5)
    out, _ = layer_norm(x[0], None, None, eps, True)
    np.testing.assert_allclose(out, layer_norm.twin(x[0], None, None, eps, True)[0], atol=1e-5)

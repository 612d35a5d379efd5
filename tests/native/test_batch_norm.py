"""The batch-norm kernels against their twins."""

import numpy as np
import pytest
from native.support import TIGHT, any_layout, assert_matches_twin, layouts, with_special_values

from lucid._backend.twins.batch_norm import (
    batch_norm,
    batch_norm_backward,
    channel_affine,
    channel_moments,
    channel_sums,
    follow_statistic,
)

SHAPES = [(2, 1), (700, 70), (3, 5, 7), (1, 2, 40000), (6, 33, 17, 19), (5, 1, 3, 4, 5)]


@pytest.mark.parametrize("special", [0, 3], ids=["finite", "special"])
@pytest.mark.parametrize("per_sample", [False, True])
def test_kernels_match_their_twins(isa, rng, per_sample, special):
    for shape in SHAPES:
        x, grad = rng.standard_normal((2, *shape), np.float32)
        rows = shape[0] if per_sample else 1, shape[1]
        mean, scale, shift, slope = rng.standard_normal((4, *rows), np.float32)
        for view in layouts(with_special_values(rng, x, special / x.size))[::5]:
            other = any_layout(rng, grad)
            assert_matches_twin(channel_moments, view, per_sample)
            assert_matches_twin(channel_sums, other, view, mean, atol=1e-6 * np.sqrt(x.size) + 1e-5)
            assert_matches_twin(channel_affine, view, mean, scale, shift, None, None, atol=1e-5)
            assert_matches_twin(channel_affine, view, mean, scale, shift, other, slope, atol=1e-5)


@pytest.mark.parametrize("own", [False, True])
@pytest.mark.parametrize("per_sample", [False, True])
def test_whole_passes_match_their_twins(isa, rng, per_sample, own):
    for shape in [(3, 5, 7), (4, 19, 5, 6)]:
        x, grad = (any_layout(rng, rng.standard_normal(shape, np.float32)) for _ in range(2))
        mean, variance = channel_moments(x, per_sample)
        vector = any_layout(rng, rng.standard_normal(shape[1], np.float32))
        assert_matches_twin(follow_statistic, vector, variance, 0.1, 1.2)
        for weight, bias in ((vector, None), (None, vector)):
            assert_matches_twin(batch_norm, x, mean, variance, weight, bias, 1e-3, own, atol=1e-5)
            for needs in ((True, False), (False, True)):
                arguments = grad, x, mean, variance, weight, 1e-3, own, *needs
                assert_matches_twin(batch_norm_backward, *arguments, atol=1e-5)


@pytest.mark.parametrize("outlier", [1e4, -3e3])
def test_variance_survives_a_large_mean(isa, rng, outlier):
    x = 1e4 + rng.standard_normal((20, 6, 500), np.float32)
    x[0, :, 0] = outlier
    for view in layouts(x):
        mean, variance = channel_moments(view, False)
        np.testing.assert_allclose(mean[0], x.mean((0, 2), np.float64), rtol=2e-7)
        np.testing.assert_allclose(variance[0], x.var((0, 2), np.float64), rtol=1e-5)


@pytest.mark.parametrize("per_sample", [False, True])
@pytest.mark.parametrize("shape", [(3, 5, 7), (4, 19, 5, 6), (2, 2, 40000)], ids=str)
def test_float64(isa, rng, shape, per_sample):
    plain, grad = rng.standard_normal((2, *shape))
    plain[0, 0, 0] = 1e5  # a poor centre to start from
    weight, bias = rng.standard_normal((2, shape[1]))
    for x in layouts(plain)[::5]:
        moments = assert_matches_twin(channel_moments, x, per_sample, rtol=1e-13, atol=1e-13)
        assert_matches_twin(batch_norm, x, *moments, weight, bias, 1e-3, True, **TIGHT)
        arguments = grad, x, *moments, weight, 1e-3, True, True, True
        assert_matches_twin(batch_norm_backward, *arguments, rtol=1e-12, atol=1e-11)
        assert_matches_twin(follow_statistic, weight, moments[1], 0.1, 1.2, **TIGHT)


def test_float64_out_of_range(isa, rng):
    x = rng.standard_normal((4, 3, 50))
    x[0, 0, 0], x[1, 1, 1] = 1e5, np.inf
    x[:, 2] *= 1e200
    with np.errstate(all="ignore"):
        mean, variance = channel_moments(x, False)
        np.testing.assert_allclose(mean[0], x.mean((0, 2)), rtol=1e-12)
        np.testing.assert_allclose(variance[0], x.var((0, 2)), rtol=1e-12)

"""Native layer, RMS and group normalization against their twins."""

import numpy as np
import pytest
from native.support import TIGHT, any_layout, assert_matches_twin, layouts, with_special_values

from lucid._backend.twins.normalization import (
    group_norm,
    group_norm_backward,
    layer_norm,
    layer_norm_backward,
)


def floats(rng, shape):
    return any_layout(rng, rng.normal(size=shape).astype(np.float32))


def inputs(rng, shape):
    """Yield (x, weight, bias) in every layout, and once with NaN and infinity."""
    plain = floats(rng, shape) * 3 + 1
    for x in [*layouts(plain), with_special_values(rng, plain, 0.01)]:
        yield x, *(floats(rng, shape[1]) if rng.random() < 0.7 else None for _ in range(2))


@pytest.mark.parametrize("center", [True, False])
@pytest.mark.parametrize("shape", [(0, 4), (3, 1), (5, 16), (700, 37), (3, 2500)], ids=str)
def test_layer_norm(shape, center, isa, rng):
    for x, weight, bias in inputs(rng, shape):
        _, statistics = assert_matches_twin(layer_norm, x, weight, bias, 1e-2, center, atol=5e-6)
        arguments = floats(rng, shape), x, weight, statistics, center
        assert_matches_twin(layer_norm_backward, *arguments, atol=5e-5)


@pytest.mark.parametrize(
    "shape, groups",
    [((1, 1, 1), 1), ((3, 6, 1), 2), ((2, 1, 9), 1), ((2, 21, 19), 7), ((5, 20, 300), 20)],
    ids=str,
)
def test_group_norm(shape, groups, isa, rng):
    for x, weight, bias in inputs(rng, shape):
        _, statistics = assert_matches_twin(group_norm, x, weight, bias, groups, 1e-2, atol=5e-6)
        arguments = floats(rng, shape), x, weight, statistics
        assert_matches_twin(group_norm_backward, *arguments, atol=5e-5)


def test_sums_over_many_rows_do_not_drift(isa):
    rows = 500_000
    x, grad = np.tile(np.float32([-1, 1]), (rows, 1)), np.full((rows, 2), 0.1, np.float32)
    _, statistics = layer_norm(x, None, None, 0.0, True)
    _, weight_grad, bias_grad = layer_norm_backward(grad, x, None, statistics, True)
    np.testing.assert_allclose(weight_grad, [-0.1 * rows, 0.1 * rows], rtol=1e-5)
    np.testing.assert_allclose(bias_grad, 0.1 * rows, rtol=1e-5)


@pytest.mark.parametrize("shape, groups", [((3, 6, 1), 2), ((2, 21, 19), 7), ((5, 20, 300), 4)])
def test_float64(shape, groups, isa, rng):
    weight, bias = rng.normal(size=(2, shape[1]))
    for x in layouts(rng.normal(1, 3, shape)):
        grad = any_layout(rng, rng.normal(size=shape))
        _, known = assert_matches_twin(group_norm, x, weight, bias, groups, 1e-2, **TIGHT)
        assert_matches_twin(group_norm_backward, grad, x, weight, known, **TIGHT)
        x, grad = x[..., 0], grad[..., 0]
        _, known = assert_matches_twin(layer_norm, x, weight, bias, 1e-2, True, **TIGHT)
        assert_matches_twin(layer_norm_backward, grad, x, weight, known, True, **TIGHT)

"""The native activations and dropout against their twins."""

import math

import numpy as np
import pytest
from native.support import TIGHT, any_layout, assert_matches_twin, layouts, with_special_values

from lucid._backend.twins.activation import (
    FORMULAS,
    activate,
    activate_backward,
    prelu,
)
from lucid._backend.twins.dropout import dropout

OPTIONS = {
    "leaky_relu": [(0.01,), (-2.0,)],
    "elu": [(1.5, 1.1, 0.7), (-2.0, 1.0, -0.5)],
    "softplus": [(2.0, 20.0), (-1.0, np.inf), (1.0, 1.0)],
    "clipped_linear": [(1.0, 0.0, 0.0, 6.0), (0.2, 0.5, 0.0, 1.0)],
    "ramp": [(3.0,)],
    "ramp_swish": [(3.0,), (2.5,)],
    "threshold": [(1.0, -7.0)],
    "shrink": [(1.0, 0.0), (2.5, 2.5)],
    "huber": [(2.5, 0.4)],
}
CASES = [(name, options) for name in FORMULAS for options in OPTIONS.get(name, [()])]
SHAPES = [(), (0, 3), (1,), (37,), (2, 19, 3, 5), (3, 12_001)]
EDGES = np.float32([0, 1e-30, 1e-4, 1, 2.5, 3, 6, 15, 40, 100, 1e4, 1e20, 3e38, np.inf, np.nan])


@pytest.mark.parametrize("name, options", CASES, ids=str)
def test_activations(name, options, isa, rng):
    samples = [with_special_values(rng, rng.normal(0, 4, s).astype(np.float32)) for s in SHAPES]
    for x in [*samples, EDGES, -EDGES]:
        grad = any_layout(rng, rng.normal(size=x.shape).astype(np.float32))
        x = any_layout(rng, x)
        assert_matches_twin(activate, name, x, options, atol=2e-6)
        assert_matches_twin(activate_backward, name, grad, x, options, atol=1e-5)
        grad, x = grad.astype(float), x.astype(float)
        assert_matches_twin(activate, name, x, options, **TIGHT)
        assert_matches_twin(activate_backward, name, grad, x, options, **TIGHT)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_prelu(isa, rng, dtype):
    for shape in SHAPES:
        x, slopes = (
            with_special_values(rng, rng.normal(size=shape).astype(dtype)) for _ in range(2)
        )
        for given in (slopes, slopes[..., :1] if shape else slopes):
            assert_matches_twin(prelu, any_layout(rng, x), given, rtol=0, atol=0)


def test_results_keep_a_channels_last_layout(isa):
    x = np.ones((2, 4, 5, 3), np.float32).transpose(0, 3, 1, 2)
    one = np.broadcast_to(np.float32(1), x.shape)
    assert activate("gelu", x, ()).strides == x.strides
    assert activate_backward("gelu", one, x, ()).strides == x.strides
    assert dropout(x, 2**31, 2.0, 1, 2).strides == x.strides


@pytest.mark.parametrize("shape", SHAPES, ids=str)
def test_dropout_has_one_mask_for_every_layout(shape, isa, rng):
    x = with_special_values(rng, rng.normal(size=shape).astype(np.float32))
    for arranged in [*layouts(x), *layouts(x.astype(float))]:
        cutoff, low, high = rng.integers(2**32, size=3).tolist()
        assert_matches_twin(dropout, arranged, cutoff, 1.25, low, high, rtol=0, atol=0)


def test_gelu_is_accurate_along_the_whole_line(isa):
    x = np.linspace(-9, 9, 20_001, dtype=np.float32)
    exact = np.float64([math.erfc(-v / math.sqrt(2)) / 2 for v in x.tolist()])
    density = np.exp(-(x.astype(float) ** 2) / 2) / math.sqrt(2 * math.pi)
    np.testing.assert_allclose(activate("gelu", x, ()), x * exact, rtol=2e-7, atol=1e-7)
    slope = activate_backward("gelu", np.ones_like(x), x, ())
    np.testing.assert_allclose(slope, exact + x * density, rtol=0, atol=4e-7)

"""Native softmax and cross-entropy against their twins."""

import numpy as np
import pytest
from native.support import TIGHT, any_layout, assert_matches_twin, layouts, with_special_values

from lucid._backend.twins.softmax import (
    cross_entropy,
    cross_entropy_backward,
    log_of_softmax_backward,
    nll_loss,
    nll_loss_backward,
    softmax,
    softmax_backward,
)


def floats(rng, shape, spread=1.0):
    return rng.normal(0, spread, shape).astype(np.float32)


@pytest.mark.parametrize("log", [False, True])
@pytest.mark.parametrize("shape", [(1,), (7, 1), (3, 33), (2, 5, 19), (9, 2500)], ids=str)
def test_softmax(shape, log, isa, rng):
    for axis in range(len(shape)):
        plain = floats(rng, shape, 5)
        for x in [*layouts(plain), with_special_values(rng, plain)]:
            out = assert_matches_twin(softmax, x, axis, log)
            grad = any_layout(rng, floats(rng, shape))
            assert_matches_twin(softmax_backward, grad, any_layout(rng, out), axis, log, atol=2e-5)
            if not log:
                assert_matches_twin(log_of_softmax_backward, grad, out, axis, atol=2e-5)


@pytest.mark.parametrize("shape, axis", [((1_000_000,), 0), ((1_000_000, 2), 0)], ids=str)
def test_long_softmax_does_not_drift(shape, axis, isa):
    x = np.full(shape, -2.3, np.float32)
    x[0] = 0
    np.testing.assert_allclose(softmax(x, axis, False).sum(axis, np.float64), 1, rtol=3e-5)


@pytest.mark.parametrize("smoothing", [0.0, 0.2])
@pytest.mark.parametrize("shape", [(0, 3), (4, 1), (5, 10), (600, 37), (3, 2500)], ids=str)
def test_cross_entropy(shape, smoothing, isa, rng):
    rows, classes = shape
    plain = floats(rng, shape, 5)
    for logits in (plain, plain + 900, with_special_values(rng, plain, 0.01)):
        for weight in (None, any_layout(rng, rng.random(classes, np.float32))):
            ignored = int(rng.choice([-100, 0]))
            target = np.where(rng.random(rows) < 0.2, ignored, rng.integers(classes, size=rows))
            given = any_layout(rng, logits), any_layout(rng, target), weight
            _, statistics, _, _ = assert_matches_twin(cross_entropy, *given, ignored, smoothing)
            for grad in (floats(rng, ()), any_layout(rng, floats(rng, rows))):
                arguments = grad, *given, statistics, ignored, smoothing
                assert_matches_twin(cross_entropy_backward, *arguments)


@pytest.mark.parametrize("bad", [-1, 3, 2**62, -(2**63)])
def test_a_class_out_of_range_is_refused(bad, isa):
    logits, target = np.zeros((2, 3), np.float32), np.array([0, bad])
    with pytest.raises(IndexError, match=f"index {bad} is out of range"):
        cross_entropy(logits, target, None, -100, 0.0)
    with pytest.raises(IndexError, match=f"index {bad} is out of range"):
        cross_entropy_backward(logits[:, 0], logits, target, None, logits[:, :2], -100, 0.0)


@pytest.mark.parametrize("shape", [(1, 1), (5, 19), (3, 70, 9), (300, 270)], ids=str)
@pytest.mark.parametrize("logarithm", [False, True])
def test_float64(isa, rng, shape, logarithm):
    x, grad = (any_layout(rng, 5 * rng.standard_normal(shape)) for _ in range(2))
    for axis in range(len(shape)):
        out = assert_matches_twin(softmax, x, axis, logarithm, rtol=1e-13, atol=1e-14)
        assert_matches_twin(softmax_backward, grad, out, axis, logarithm, rtol=1e-12, atol=1e-12)
        assert_matches_twin(log_of_softmax_backward, grad, out, axis, rtol=1e-12, atol=1e-10)


@pytest.mark.parametrize("smoothing", [0.0, 0.2])
def test_cross_entropy_in_float64(isa, rng, smoothing):
    given = rng.normal(0, 5, (40, 301)), rng.integers(301, size=40), rng.random(301)
    _, statistics, _, _ = assert_matches_twin(cross_entropy, *given, 7, smoothing, **TIGHT)
    arguments = rng.normal(size=40), *given, statistics, 7, smoothing
    assert_matches_twin(cross_entropy_backward, *arguments, **TIGHT)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("reduction", ["none", "sum", "mean"])
def test_nll_loss(reduction, dtype, isa, rng):
    for rows, classes in ((0, 3), (4, 1), (33, 5)):  # class 0 is ignored
        scores, weights = (
            any_layout(rng, rng.random(s, dtype)) for s in ((rows, classes), classes)
        )
        target = any_layout(rng, rng.integers(0, classes, rows))
        grad = np.array(rng.random(rows if reduction == "none" else (), dtype))
        for weight in (None, weights):
            assert_matches_twin(nll_loss, scores, target, weight, 0, reduction)
            assert_matches_twin(nll_loss_backward, grad, target, weight, classes, 0, reduction)

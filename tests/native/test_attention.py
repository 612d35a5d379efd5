"""The attention kernels against their NumPy twins."""

import numpy as np
import pytest
from native.support import TIGHT, any_layout, assert_matches_twin

from lucid._backend.twins.attention import attention, attention_backward
from lucid._native import extension

CLOSE = {"rtol": 2e-4, "atol": 5e-5}
SIZES = [
    # batch, heads, groups, queries, keys, width, value width
    (2, 4, 4, 128, 128, 32, 32),
    (1, 1, 1, 200, 131, 7, 70),
    (1, 2, 1, 97, 150, 65, 3),
    (3, 6, 2, 17, 33, 16, 16),
    (2, 6, 3, 1, 77, 40, 24),
    (2, 2, 2, 1, 1, 1, 1),
    (1, 2, 2, 35, 1, 8, 8),
    (0, 2, 2, 5, 6, 4, 4),
    (2, 0, 0, 5, 6, 4, 4),
    (2, 2, 1, 0, 6, 4, 4),
    (2, 2, 1, 5, 0, 4, 4),
    (2, 2, 1, 1, 0, 4, 4),
    (2, 2, 1, 5, 6, 0, 4),
    (2, 2, 1, 1, 6, 0, 4),
    (2, 2, 1, 5, 6, 4, 0),
]


def normal(rng, *shape):
    return any_layout(rng, rng.standard_normal(shape, dtype=np.float32))


def inputs(rng, batch, heads, groups, length, keys, width, value_width):
    """The output's gradient, then the query, key and value."""
    return [
        normal(rng, batch, heads, length, value_width),
        normal(rng, batch, heads, length, width),
        normal(rng, batch, groups, keys, width),
        normal(rng, batch, groups, keys, value_width),
    ]


def random_mask(rng, kind, scores):
    """A mask that is shared along random axes, and hides some whole rows and tiles."""
    shape = [size if rng.random() < 0.6 else 1 for size in scores]
    visible = rng.random(shape) < 0.7
    visible[:, :, 3::20] = False
    visible[:, :, :70, 64:128] = False
    visible[:, :, 64:, :64] = False
    bias = np.where(visible, rng.standard_normal(shape), -np.inf).astype(np.float32)
    return any_layout(rng, visible if kind == "bool" else bias)


@pytest.mark.parametrize("sizes", SIZES, ids=str)
@pytest.mark.parametrize("kind", [None, "bool", "float"])
def test_matches_twin(isa, rng, sizes, kind):
    for causal, dropout in [(False, 0.0), (True, 0.0), (False, 0.3), (True, 0.5)]:
        grad, *qkv = inputs(rng, *sizes)
        mask = kind and random_mask(rng, kind, sizes[:2] + sizes[3:5])
        options = 0.3, causal, dropout, int(rng.integers(2**64, dtype=np.uint64))
        saved = assert_matches_twin(attention, *qkv, mask, *options, **CLOSE)
        saved = [any_layout(rng, array) for array in saved]
        arguments = grad, *qkv, mask, *saved, *options, kind == "float"
        assert_matches_twin(attention_backward, *arguments, rtol=2e-4, atol=2e-4)


@pytest.mark.parametrize("sizes", SIZES, ids=str)
@pytest.mark.parametrize("kind", [None, "bool", "float"])
def test_float64(isa, rng, sizes, kind):
    for causal, dropout in [(False, 0.0), (True, 0.3)]:
        grad, *qkv = (any_layout(rng, x.astype(float)) for x in inputs(rng, *sizes))
        mask = kind and random_mask(rng, kind, sizes[:2] + sizes[3:5])
        mask = mask.astype(float) if kind == "float" else mask
        options = 0.3, causal, dropout, int(rng.integers(2**64, dtype=np.uint64))
        saved = assert_matches_twin(attention, *qkv, mask, *options, **TIGHT)
        arguments = grad, *qkv, mask, *saved, *options, kind == "float"
        assert_matches_twin(attention_backward, *arguments, rtol=1e-12, atol=1e-12)


@pytest.mark.parametrize("length", [1, 70])
@pytest.mark.parametrize("value", [np.nan, np.inf, -np.inf])
@pytest.mark.parametrize("spoiled", range(4), ids=["grad", "query", "key", "value"])
def test_special_values_spoil_the_same_elements(isa, rng, length, value, spoiled):
    arrays = inputs(rng, 2, 2, 1, length, 70, 8, 8)
    arrays[spoiled][1, 0, -1, 3] = value
    grad, *qkv = arrays
    options = 0.3, False, 0.0, 0
    results = []
    for forward, backward in [
        (extension.attention, extension.attention_backward),
        (attention.twin, attention_backward.twin),
    ]:
        with np.errstate(all="ignore"):
            saved = forward(*qkv, None, *options)
            results.append([saved[0], *backward(grad, *qkv, None, *saved, *options, False)[:3]])
    for got, want in zip(*results, strict=True):
        np.testing.assert_allclose(got, want, **CLOSE)
        assert np.isfinite(got[0]).all()


def test_results_repeat_exactly(isa, rng):
    grad, *qkv = inputs(rng, 1, 1, 1, 300, 300, 16, 16)
    options = 0.25, True, 0.1, 5
    saved = extension.attention(*qkv, None, *options)
    first, *others = (
        extension.attention_backward(grad, *qkv, None, *saved, *options, False) for _ in range(5)
    )
    for other in others:
        np.testing.assert_equal(other, first)


@pytest.mark.parametrize("position", range(8))
@pytest.mark.parametrize("axis", range(3))
def test_mismatched_shapes_are_refused(rng, position, axis):
    grad, *qkv = inputs(rng, 3, 4, 4, 5, 6, 7, 8)
    mask, options = normal(rng, 3, 4, 5, 6), (1.0, False, 0.0, 0)
    arrays = [grad, *qkv, mask, *extension.attention(*qkv, mask, *options)]
    arrays[position] = np.delete(arrays[position], 0, axis)
    with pytest.raises(ValueError):
        extension.attention_backward(*arrays, *options, True)

"""The recurrent kernels against their NumPy twins."""

import numpy as np
import pytest
from native.support import any_layout, assert_matches_twin, with_special_values

from lucid._backend.twins.recurrent import (
    GRU,
    LSTM,
    RNN_RELU,
    RNN_TANH,
    recurrence,
    recurrence_backward,
)
from lucid._native import extension

GATES = {RNN_TANH: 1, RNN_RELU: 1, LSTM: 4, GRU: 3}
CLOSE = {"rtol": 2e-4, "atol": 2e-5}
SIZES = [
    # width, batch sizes
    (1, (1,)),
    (5, (3, 3)),
    (33, (7, 7, 4, 2, 1)),
    (16, (0, 0, 0)),
    (0, (2, 2, 1)),
    (70, (50, 50, 31, 9, 1, 1)),  # each thread takes its own sequences
    (210, (5, 5, 5, 2)),  # the threads share each step
    (48, (40,)),
]


def arguments(rng, cell, width, batch_sizes, reverse=False, bias=True):
    def normal(*shape):
        return any_layout(rng, rng.standard_normal(shape, dtype=np.float32))

    gates, state = GATES[cell] * width, (batch_sizes[0], width)
    projected = normal(sum(batch_sizes), gates).copy()
    w_hh = any_layout(rng, normal(gates, width) / np.float32(np.sqrt(width + 1)))
    biases = (normal(gates), normal(gates)) if bias else (None, None)
    c = normal(*state) if cell == LSTM else None
    return [cell, batch_sizes, reverse, projected, normal(*state), c, w_hh, *biases, None]


def compare(rng, given):
    with np.errstate(all="ignore"):
        expected = recurrence.twin(*given)
    out, h, c, gates, previous, memo = extension.recurrence(*given)
    assert gates is None
    for got, want in zip((out, h, c, given[3], previous, memo), expected, strict=True):
        assert (got is None) == (want is None)
        if want is not None:
            np.testing.assert_allclose(got, want, **CLOSE, strict=True)

    def like(x):
        return any_layout(rng, rng.standard_normal(x.shape, dtype=np.float32))

    grads = like(out), like(h), None if c is None else like(c)
    saved = [None if x is None else any_layout(rng, x) for x in expected[3:]]
    assert_matches_twin(recurrence_backward, *given[:3], *grads, *saved, given[6], None, **CLOSE)


@pytest.mark.parametrize("cell", GATES)
@pytest.mark.parametrize("width, batch_sizes", SIZES, ids=str)
def test_matches_twin(isa, rng, cell, width, batch_sizes):
    for reverse in (False, True):
        compare(rng, arguments(rng, cell, width, batch_sizes, reverse, bias=rng.random() < 0.7))


@pytest.mark.parametrize("cell", GATES)
def test_special_values(isa, rng, cell):
    given = arguments(rng, cell, 6, (40, 40, 20))
    given[3] = with_special_values(rng, given[3], share=0.02)
    compare(rng, given)


@pytest.mark.parametrize("position", range(3, 9))
@pytest.mark.parametrize("axis", [0, -1])
def test_mismatched_shapes_are_refused(rng, position, axis):
    given = arguments(rng, LSTM, 4, (3, 2))
    given[position] = np.delete(given[position], 0, axis).copy()
    with pytest.raises(ValueError):
        extension.recurrence(*given)


@pytest.mark.parametrize("batch_sizes", [(4, 1), (3, 3), (3, 3, -1), ()], ids=str)
def test_wrong_batch_sizes_are_refused(rng, batch_sizes):
    given = arguments(rng, GRU, 4, (3, 2))
    with pytest.raises(ValueError):
        extension.recurrence(GRU, batch_sizes, *given[2:])

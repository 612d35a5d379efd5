"""Small helpers that tests of several subjects share."""

import sys
import tracemalloc

import numpy as np

import lucid


def wide_leaf(values):
    return lucid.tensor(values, dtype=lucid.float64, requires_grad=True)


def check(tensor, expected, rtol=1e-7, atol=1e-12):
    expected = np.asarray(expected, dtype=np.float64)
    assert tuple(tensor.shape) == expected.shape
    actual = np.array(tensor.tolist(), dtype=np.float64).reshape(expected.shape)
    np.testing.assert_allclose(actual, expected, rtol=rtol, atol=atol, equal_nan=False)


def python_calls(work):
    calls = []
    sys.setprofile(lambda frame, event, _: calls.append(event))
    try:
        work()
    finally:
        sys.setprofile(None)
    return calls.count("call")


def added_bytes(work):
    tracemalloc.start()
    try:
        work()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()

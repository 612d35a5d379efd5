"""Running a scenario plain and compiled."""

import warnings

import numpy as np
import pytest

import lucid
from lucid import _tree
from lucid._native import extension

needs_extension = pytest.mark.skipif(extension is None, reason="only the extension replays")
CALLS = 7


def replays(compiled):
    text = compiled.explain()
    return int(text.split(": ")[1].split()[0]) if "were replayed" in text else 0


def _seen(scenario, wrap):
    lucid.manual_seed(0)
    return [None if x is None else np.array(x) for x in _tree.leaves(scenario(wrap))]


def compared(scenario):
    """Check that `scenario(wrap)` gives eager's very bits, and return what it has compiled."""
    made = []

    def wrap(function):
        made.append(lucid.compile(function))
        return made[-1]

    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "compile: ")
        ours = _seen(scenario, wrap)
    for index, (a, b) in enumerate(zip(ours, _seen(scenario, lambda f: f), strict=True)):
        np.testing.assert_array_equal(a, b, strict=True, err_msg=f"value {index}")
    return made


def assert_replayed(scenario):
    for compiled in compared(scenario):
        assert replays(compiled) > 0, compiled.explain()

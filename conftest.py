"""Fixtures for the tests, and for the examples in docstrings and in `docs/`."""

import numpy as np
import pytest
from gpu_device import guard

guard.choose_device()

pytest_plugins = ["lucid.testing.plugin", "pytester"]


@pytest.fixture(autouse=True)
def _example_names(request):
    if isinstance(request.node, pytest.DoctestItem):
        import lucid

        lucid.manual_seed(0)
        names = {"lucid": lucid, "np": np, "nn": lucid.nn, "F": lucid.nn.functional}
        request.getfixturevalue("doctest_namespace").update(names)
        request.getfixturevalue("monkeypatch").chdir(request.getfixturevalue("tmp_path"))

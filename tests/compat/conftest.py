import importlib

import pytest

from lucid._backend import devices


@pytest.fixture
def torch(monkeypatch):
    """Import it with its device names, and take those away again for the other tests."""
    for name in ("cuda", "mps"):
        monkeypatch.setitem(devices.NAMES, name, "gpu")
    return importlib.import_module("lucid.torch")

import pytest

from lucid.autograd import _fusion


@pytest.fixture
def fuse_at_any_size(monkeypatch):
    for pattern in (*map(type, _fusion.PATTERNS.values()), _fusion.IntoBuffer):
        monkeypatch.setattr(pattern, "min_size", 0)

"""Every test here needs the "gpu" device."""

import pytest

import lucid


@pytest.fixture(autouse=True)
def _settled_gpu():
    if not lucid.gpu.is_available():
        pytest.skip("needs MLX")
    yield
    lucid.gpu.synchronize()


@pytest.fixture
def deterministic():
    lucid.use_deterministic_algorithms(True)
    yield
    lucid.use_deterministic_algorithms(False)

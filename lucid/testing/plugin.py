"""A pytest plugin. Opt in with `pytest_plugins = ["lucid.testing.plugin"]`, or `-p`."""

import numpy as np
import pytest

import lucid

__all__ = ["device", "rng"]


def pytest_addoption(parser: pytest.Parser) -> None:
    parser.addoption("--lucid-seed", type=int, default=0, help="the seed of the rng fixture")


@pytest.fixture(params=["cpu", "gpu"])
def device(request: pytest.FixtureRequest) -> str:
    """Run the test on each device. It is skipped on `"gpu"` where there is none."""
    if request.param == "gpu" and not lucid.gpu.is_available():
        pytest.skip("no GPU; with the mlx-cpu extra, LUCID_MLX_DEVICE=cpu runs this on the CPU")
    return str(request.param)


@pytest.fixture
def rng(request: pytest.FixtureRequest) -> np.random.Generator:
    """A seeded NumPy generator. Lucid's default generator gets the same seed."""
    seed = request.config.getoption("--lucid-seed")
    lucid.manual_seed(seed)
    return np.random.default_rng(seed)

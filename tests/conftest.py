"""Fixtures that every test may use."""

import os

import numpy as np
import pytest

os.environ.setdefault("LUCID_MLX_DEVICE", "cpu")


@pytest.fixture(params=["cpu", "gpu"])
def device(request):
    return request.param


@pytest.fixture
def rng():
    return np.random.default_rng(0)

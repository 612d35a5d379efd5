"""Fixtures that every test may use."""

import os

os.environ.setdefault("LUCID_MLX_DEVICE", "cpu")

pytest_plugins = ["lucid.testing.plugin"]

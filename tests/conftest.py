"""Fixtures that every test may use."""

import os

if os.environ.setdefault("LUCID_MLX_DEVICE", "cpu") == "cpu":
    # MLX's CPU back end spends over a second in g++ on each fused kernel.
    os.environ.setdefault("MLX_DISABLE_COMPILE", "1")

pytest_plugins = ["lucid.testing.plugin"]

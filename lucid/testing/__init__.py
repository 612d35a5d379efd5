"""Assertions for tests. Add `pytest_plugins = ["lucid.testing.plugin"]` for fixtures too."""

from lucid.testing._close import assert_close
from lucid.testing._gradients import check_gradients

__all__ = ["assert_close", "check_gradients"]

"""Assertions for tests. Add `pytest_plugins = ["lucid.testing.plugin"]` for fixtures too."""

from lucid._publishing import publish as _publish
from lucid.testing._close import assert_close
from lucid.testing._gradients import check_gradients

__all__ = ["assert_close", "check_gradients"]

_publish(__name__)

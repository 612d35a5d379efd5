"""Schedules for the learning rate."""

from lucid._publishing import publish as _publish
from lucid.optim._cycles import *  # noqa: F403
from lucid.optim._scheduler import *  # noqa: F403
from lucid.optim._scheduler import LRScheduler as _LRScheduler  # noqa: F401 (its older name)
from lucid.optim._schedules import *  # noqa: F403

__all__ = [name for name in dir() if not name.startswith("_")]


_publish(__name__)

"""Checkpoints: `save`, `load`, and one module for each file format (see docs/checkpoints.md)."""

from lucid._serialization.loading import load
from lucid._serialization.saving import save
from lucid._serialization.source import LoadError

__all__ = ["LoadError", "load", "save"]

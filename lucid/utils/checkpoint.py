"""Activation checkpointing, which trades a second forward pass for memory."""

from lucid._publishing import publish as _publish
from lucid.autograd._checkpoint import checkpoint, checkpoint_sequential, noop_context_fn

__all__ = ["checkpoint", "checkpoint_sequential", "noop_context_fn"]


_publish(__name__)

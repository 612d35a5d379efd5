"""Activation checkpointing, which trades a second forward pass for memory."""

from lucid.autograd._checkpoint import checkpoint, checkpoint_sequential

__all__ = ["checkpoint", "checkpoint_sequential"]

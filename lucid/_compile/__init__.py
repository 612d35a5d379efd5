"""`lucid.compile`: record what a call computes, and replay it without its Python."""

from lucid._compile.function import compile

__all__ = ["compile"]

"""The layers and losses of `lucid.nn` as functions of tensors."""

from lucid.nn.functional._padding import *

# Each family lists its own public names, and the star imports bring in only those.
__all__ = [name for name in dir() if not name.startswith("_")]

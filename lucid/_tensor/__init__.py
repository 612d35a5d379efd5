"""`Tensor`: recording, views, writes and indexing."""

from lucid._tensor.tensor import Tensor

__all__ = ["Tensor"]

"""PyTorch's place for `from_dlpack` and `to_dlpack`."""

from lucid import from_dlpack, to_dlpack

__all__ = ["from_dlpack", "to_dlpack"]

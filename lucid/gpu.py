"""The `"gpu"` device."""

from lucid._backend.gpu import is_available

__all__ = ["is_available"]

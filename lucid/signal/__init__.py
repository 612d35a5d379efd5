"""Signal processing."""

from lucid.signal import windows

__all__ = ["windows"]

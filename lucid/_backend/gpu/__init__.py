"""The machinery of the `"gpu"` device: MLX itself, evaluation, deferred checks and transfers."""

from lucid._backend.gpu.checks import check_later, checked_indices, out_of_range, share_extremes
from lucid._backend.gpu.evaluation import evaluate, launch, track
from lucid._backend.gpu.layout import channels_first, channels_last, keeping_layout
from lucid._backend.gpu.library import attach, compiled, is_available, load, mlx_dtype, mx
from lucid._backend.gpu.scatter import Determinism, add_at
from lucid._backend.gpu.transfer import on_host, synchronize, to_device, to_host

__all__ = [
    "Determinism", "add_at", "attach", "channels_first", "channels_last", "check_later",
    "checked_indices", "compiled", "evaluate", "is_available", "keeping_layout", "launch", "load",
    "mlx_dtype", "mx", "on_host", "out_of_range", "share_extremes", "synchronize", "to_device",
    "to_host", "track",
]  # fmt: skip

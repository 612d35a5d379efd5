"""Pooling to a given output size."""

from collections.abc import Sequence
from typing import Any

from lucid._tensor import Tensor
from lucid._tensor.shortcuts import shortcut
from lucid.nn._kernel.windows import Windows, adaptive_windows
from lucid.nn.functional._pooling import take_averages, take_maxima
from lucid.nn.functional._spatial import is_batched, per_axis

__all__ = [
    "adaptive_avg_pool1d",
    "adaptive_avg_pool2d",
    "adaptive_avg_pool3d",
    "adaptive_max_pool1d",
    "adaptive_max_pool2d",
    "adaptive_max_pool3d",
]

OutputSize = int | Sequence[int | None]


def adaptive_avg_pool1d(input: Tensor, output_size: OutputSize) -> Tensor:
    """Average (N, C, L) or (C, L) to `output_size`; see `adaptive_avg_pool2d`."""
    return adaptive_avg_pool(1, input, output_size)


def adaptive_avg_pool2d(input: Tensor, output_size: OutputSize) -> Tensor:
    """Average (N, C, H, W) or (C, H, W) to `output_size`, where None keeps an axis.

    Output `i` of `m` covers inputs `floor(i * n / m)` up to, but not including,
    `ceil((i + 1) * n / m)`.

    >>> F.adaptive_avg_pool2d(lucid.tensor([[[1.0, 5.0], [2.0, 4.0]]]), (1, None)).tolist()
    [[[1.5, 4.5]]]
    """
    return adaptive_avg_pool(2, input, output_size)


def adaptive_avg_pool3d(input: Tensor, output_size: OutputSize) -> Tensor:
    """Average (N, C, D, H, W) or (C, D, H, W) to `output_size`; see `adaptive_avg_pool2d`."""
    return adaptive_avg_pool(3, input, output_size)


def adaptive_max_pool1d(
    input: Tensor, output_size: OutputSize, return_indices: bool = False
) -> Any:
    """Take the maxima of `adaptive_avg_pool1d`'s windows, and their flat indices if asked."""
    return adaptive_max_pool(1, input, output_size, return_indices)


def adaptive_max_pool2d(
    input: Tensor, output_size: OutputSize, return_indices: bool = False
) -> Any:
    """Take the maxima of `adaptive_avg_pool2d`'s windows, and their flat indices if asked."""
    return adaptive_max_pool(2, input, output_size, return_indices)


def adaptive_max_pool3d(
    input: Tensor, output_size: OutputSize, return_indices: bool = False
) -> Any:
    """Take the maxima of `adaptive_avg_pool3d`'s windows, and their flat indices if asked."""
    return adaptive_max_pool(3, input, output_size, return_indices)


@shortcut
def adaptive_avg_pool(rank: int, input: Tensor, output_size: OutputSize) -> Tensor:
    """Check the arguments of adaptive average pooling over `rank` axes, and run it."""
    name = f"adaptive_avg_pool{rank}d"
    return take_averages(name, input, _windows(name, rank, input, output_size), False, None)


@shortcut
def adaptive_max_pool(
    rank: int, input: Tensor, output_size: OutputSize, return_indices: bool
) -> Any:
    """Check the arguments of adaptive maximum pooling over `rank` axes, and run it."""
    name = f"adaptive_max_pool{rank}d"
    return take_maxima(name, input, _windows(name, rank, input, output_size), return_indices)


def _windows(name: str, rank: int, input: Tensor, output_size: OutputSize) -> Windows:
    is_batched(name, input, rank)
    if not input.dtype.is_floating_point:
        raise RuntimeError(f"{name}: input must be floating point, but is {input.dtype}")
    size = tuple(input.shape[-rank:])
    wanted = output_size if isinstance(output_size, Sequence) else [output_size] * rank
    if len(wanted) != rank:
        raise RuntimeError(
            f"{name}: output_size must be an integer or {rank} of them, but got {output_size!r}"
        )
    outputs = [n if m is None else m for n, m in zip(size, wanted, strict=True)]
    return adaptive_windows(size, per_axis(name, "output_size", outputs, rank, 0))

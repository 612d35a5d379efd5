"""Maximum, average and power-average pooling over sliding windows, and unpooling."""

import math
from typing import Any

from lucid._backend.types import Shape
from lucid._tensor import Tensor
from lucid._tensor._methods.statistics import unit_along
from lucid._tensor.promotion import in_float32
from lucid._tensor.shortcuts import shortcut
from lucid._tensor.untracking import as_number
from lucid.nn._kernel.pooling import AveragePool, MaxPool, MaxPoolWithIndices, MaxUnpool
from lucid.nn._kernel.windows import Windows, sliding_windows, window_count
from lucid.nn.functional._arguments import require_tensor
from lucid.nn.functional._spatial import Size, is_batched, per_axis, spatial_size

__all__ = [
    "avg_pool1d",
    "avg_pool2d",
    "avg_pool3d",
    "lp_pool1d",
    "lp_pool2d",
    "lp_pool3d",
    "max_pool1d",
    "max_pool2d",
    "max_pool3d",
    "max_unpool1d",
    "max_unpool2d",
    "max_unpool3d",
]


def max_pool1d(
    input: Tensor,
    kernel_size: Size,
    stride: Size | None = None,
    padding: Size = 0,
    dilation: Size = 1,
    ceil_mode: bool = False,
    return_indices: bool = False,
) -> Any:
    """Take the maximum of each window of (N, C, L) or (C, L); see `max_pool2d`."""
    return max_pool(1, input, kernel_size, stride, padding, dilation, ceil_mode, return_indices)


def max_pool2d(
    input: Tensor,
    kernel_size: Size,
    stride: Size | None = None,
    padding: Size = 0,
    dilation: Size = 1,
    ceil_mode: bool = False,
    return_indices: bool = False,
) -> Any:
    """Take the maximum of each window of (N, C, H, W) or (C, H, W).

    `stride` defaults to `kernel_size`, and padding never wins. `ceil_mode` keeps a last window
    that overhangs the end. With `return_indices` the result is `(values, indices)`, where an
    index is a flat position in its channel.

    >>> F.max_pool2d(lucid.tensor([[[1.0, 5.0, 2.0, 0.0], [3.0, 4.0, 0.0, 1.0]]]), 2).tolist()
    [[[5.0, 2.0]]]
    """
    return max_pool(2, input, kernel_size, stride, padding, dilation, ceil_mode, return_indices)


def max_pool3d(
    input: Tensor,
    kernel_size: Size,
    stride: Size | None = None,
    padding: Size = 0,
    dilation: Size = 1,
    ceil_mode: bool = False,
    return_indices: bool = False,
) -> Any:
    """Take the maximum of each window of (N, C, D, H, W) or (C, D, H, W); see `max_pool2d`."""
    return max_pool(3, input, kernel_size, stride, padding, dilation, ceil_mode, return_indices)


def avg_pool1d(
    input: Tensor,
    kernel_size: Size,
    stride: Size | None = None,
    padding: Size = 0,
    ceil_mode: bool = False,
    count_include_pad: bool = True,
) -> Tensor:
    """Average each window of (N, C, L) or (C, L); see `avg_pool2d`."""
    return avg_pool(1, input, kernel_size, stride, padding, ceil_mode, count_include_pad, None)


def avg_pool2d(
    input: Tensor,
    kernel_size: Size,
    stride: Size | None = None,
    padding: Size = 0,
    ceil_mode: bool = False,
    count_include_pad: bool = True,
    divisor_override: int | None = None,
) -> Tensor:
    """Average each window of (N, C, H, W) or (C, H, W).

    Padding counts toward the divisor if `count_include_pad`; what `ceil_mode` lets overhang the
    padding never does. `divisor_override` replaces the divisor.

    >>> F.avg_pool2d(lucid.tensor([[[1.0, 5.0], [2.0, 4.0]]]), 2).tolist()
    [[[3.0]]]
    """
    return avg_pool(
        2, input, kernel_size, stride, padding, ceil_mode, count_include_pad, divisor_override
    )


def avg_pool3d(
    input: Tensor,
    kernel_size: Size,
    stride: Size | None = None,
    padding: Size = 0,
    ceil_mode: bool = False,
    count_include_pad: bool = True,
    divisor_override: int | None = None,
) -> Tensor:
    """Average each window of (N, C, D, H, W) or (C, D, H, W); see `avg_pool2d`."""
    return avg_pool(
        3, input, kernel_size, stride, padding, ceil_mode, count_include_pad, divisor_override
    )


def lp_pool1d(
    input: Tensor,
    norm_type: float,
    kernel_size: Size,
    stride: Size | None = None,
    ceil_mode: bool = False,
) -> Tensor:
    """Take `sum(x ** p) ** (1 / p)` over each window of (N, C, L) or (C, L)."""
    return lp_pool(1, input, norm_type, kernel_size, stride, ceil_mode)


def lp_pool2d(
    input: Tensor,
    norm_type: float,
    kernel_size: Size,
    stride: Size | None = None,
    ceil_mode: bool = False,
) -> Tensor:
    """Take `sum(x ** p) ** (1 / p)` over each window of (N, C, H, W) or (C, H, W)."""
    return lp_pool(2, input, norm_type, kernel_size, stride, ceil_mode)


def lp_pool3d(
    input: Tensor,
    norm_type: float,
    kernel_size: Size,
    stride: Size | None = None,
    ceil_mode: bool = False,
) -> Tensor:
    """Take `sum(x ** p) ** (1 / p)` over each window of (N, C, D, H, W) or (C, D, H, W)."""
    return lp_pool(3, input, norm_type, kernel_size, stride, ceil_mode)


def max_unpool1d(
    input: Tensor,
    indices: Tensor,
    kernel_size: Size,
    stride: Size | None = None,
    padding: Size = 0,
    output_size: Size | None = None,
) -> Tensor:
    """Put the maxima from `max_pool1d` back at their `indices`, with zeros elsewhere."""
    return max_unpool(1, input, indices, kernel_size, stride, padding, output_size)


def max_unpool2d(
    input: Tensor,
    indices: Tensor,
    kernel_size: Size,
    stride: Size | None = None,
    padding: Size = 0,
    output_size: Size | None = None,
) -> Tensor:
    """Put the maxima from `max_pool2d` back at their `indices`, with zeros elsewhere."""
    return max_unpool(2, input, indices, kernel_size, stride, padding, output_size)


def max_unpool3d(
    input: Tensor,
    indices: Tensor,
    kernel_size: Size,
    stride: Size | None = None,
    padding: Size = 0,
    output_size: Size | None = None,
) -> Tensor:
    """Put the maxima from `max_pool3d` back at their `indices`, with zeros elsewhere."""
    return max_unpool(3, input, indices, kernel_size, stride, padding, output_size)


@shortcut
def max_pool(
    rank: int,
    input: Tensor,
    kernel_size: Size,
    stride: Size | None,
    padding: Size,
    dilation: Size,
    ceil_mode: bool,
    return_indices: bool,
) -> Any:
    """Check the arguments of maximum pooling over `rank` axes, and run it."""
    name = f"max_pool{rank}d"
    windows = _windows(name, rank, input, kernel_size, stride, padding, dilation, ceil_mode)
    return take_maxima(name, input, windows, return_indices)


@shortcut
def avg_pool(
    rank: int,
    input: Tensor,
    kernel_size: Size,
    stride: Size | None,
    padding: Size,
    ceil_mode: bool,
    count_include_pad: bool,
    divisor_override: int | None,
) -> Tensor:
    """Check the arguments of average pooling over `rank` axes, and run it."""
    name = f"avg_pool{rank}d"
    windows = _windows(name, rank, input, kernel_size, stride, padding, 1, ceil_mode)
    if divisor_override is not None:
        if divisor_override == 0 or divisor_override != int(divisor_override):
            raise RuntimeError(
                f"{name}: divisor_override must be a non-zero integer, but got {divisor_override}"
            )
        divisor_override = int(divisor_override)
    return take_averages(name, input, windows, count_include_pad, divisor_override)


@in_float32
def lp_pool(
    rank: int,
    input: Tensor,
    norm_type: float,
    kernel_size: Size,
    stride: Size | None,
    ceil_mode: bool,
) -> Tensor:
    """Check the arguments of power-average pooling over `rank` axes, and run it."""
    name = f"lp_pool{rank}d"
    windows = _windows(name, rank, input, kernel_size, stride, 0, 1, ceil_mode)
    if (norm_type := as_number(norm_type, name)) == 0:
        raise ValueError(f"{name}: norm_type must not be zero")
    if math.isinf(norm_type):
        sign = 1 if norm_type > 0 else -1
        return take_maxima(name, input.abs() * sign, windows, False) * sign
    # A window that overhangs the end is scaled up to a whole one.
    area = math.prod(per_axis(name, "kernel_size", kernel_size, rank, 1))
    if norm_type <= 1:
        sums = take_averages(name, input**norm_type, windows, True, None) * area
        return sums ** (1 / norm_type)
    unit = (
        unit_along(input, tuple(range(-rank, 0)), 2 ** (80 / norm_type))
        if input.is_floating_point()
        else 1
    )
    sums = take_averages(name, (input / unit) ** norm_type, windows, True, None) * area
    # The root is infinitely steep at zero, where the norm's subgradient is taken to be zero.
    zero = sums == 0
    return (sums.masked_fill(zero, 1) ** (1 / norm_type)).masked_fill(zero, 0) * unit


def max_unpool(
    rank: int,
    input: Tensor,
    indices: Tensor,
    kernel_size: Size,
    stride: Size | None,
    padding: Size,
    output_size: Size | None,
) -> Tensor:
    """Check the arguments of unpooling over `rank` axes, and run it."""
    name = f"max_unpool{rank}d"
    batched = is_batched(name, input, rank)
    require_tensor(name, indices, "indices")
    if indices.shape != input.shape or indices.dtype.numpy != "int64":
        raise RuntimeError(
            f"{name}: indices must be int64 with the input's shape {tuple(input.shape)}, but are "
            f"{indices.dtype} with shape {tuple(indices.shape)}"
        )
    kernel, stride, padding = _steps(name, rank, kernel_size, stride, padding)
    axes = zip(input.shape[-rank:], kernel, stride, padding, strict=True)
    size = usual = tuple((n - 1) * s + k - 2 * p for n, k, s, p in axes)
    if output_size is not None:
        size = spatial_size(name, output_size, rank, input.ndim)
        if any(abs(n - u) >= s for n, u, s in zip(size, usual, stride, strict=True)):
            raise ValueError(
                f"{name}: output_size {size} must be less than a stride {stride} away from {usual}"
            )
    if min(size) < 1:
        raise RuntimeError(f"{name}: padding {padding} leaves an output of size {size}")
    if batched:
        return MaxUnpool(name, size)(input, indices)
    return MaxUnpool(name, size)(input.unsqueeze(0), indices.unsqueeze(0)).squeeze(0)


def take_maxima(name: str, input: Tensor, windows: Windows, return_indices: bool) -> Any:
    """Pool a batched or unbatched input over `windows`."""
    _check_dtype(name, input)
    operation = (MaxPoolWithIndices if return_indices else MaxPool)(windows)
    if input.ndim == len(windows.size) + 2:
        return operation(input)
    out = operation(input.unsqueeze(0))
    return tuple(part.squeeze(0) for part in out) if return_indices else out.squeeze(0)


def take_averages(
    name: str, input: Tensor, windows: Windows, count_padding: bool, divisor: int | None
) -> Tensor:
    """Pool a batched or unbatched input over `windows`."""
    _check_dtype(name, input)
    operation = AveragePool(windows, count_padding, divisor)
    if input.ndim == len(windows.size) + 2:
        return operation(input)
    return operation(input.unsqueeze(0)).squeeze(0)


def _check_dtype(name: str, input: Tensor) -> None:
    if input.dtype.numpy.kind in "bc":
        raise RuntimeError(f"{name}: cannot pool a tensor of dtype {input.dtype}")


def _steps(
    name: str, rank: int, kernel_size: Size, stride: Size | None, padding: Size
) -> tuple[Shape, Shape, Shape]:
    kernel = per_axis(name, "kernel_size", kernel_size, rank, 1)
    if stride is None or (isinstance(stride, tuple | list) and not stride):
        stride = kernel
    return (
        kernel,
        per_axis(name, "stride", stride, rank, 1),
        per_axis(name, "padding", padding, rank, 0),
    )


def _windows(
    name: str,
    rank: int,
    input: Tensor,
    kernel_size: Size,
    stride: Size | None,
    padding: Size,
    dilation: Size,
    ceil_mode: bool,
) -> Windows:
    is_batched(name, input, rank)
    if input.shape[-rank - 1] == 0:
        raise RuntimeError(f"{name}: input of shape {tuple(input.shape)} has no channels")
    kernel, stride, padding = _steps(name, rank, kernel_size, stride, padding)
    dilation = per_axis(name, "dilation", dilation, rank, 1)
    if any(p > ((k - 1) * d + 1) // 2 for k, p, d in zip(kernel, padding, dilation, strict=True)):
        raise RuntimeError(
            f"{name}: padding {padding} must be at most half of a window, with kernel_size "
            f"{kernel} and dilation {dilation}"
        )
    size = tuple(input.shape[-rank:])
    outputs = tuple(map(window_count, size, kernel, stride, padding, dilation, [ceil_mode] * rank))
    windows = sliding_windows(size, outputs, kernel, stride, padding, dilation)
    if min(outputs) < 1 or windows.has_empty:
        raise RuntimeError(
            f"{name}: an input of size {size} is too small for kernel_size {kernel} with padding "
            f"{padding} and dilation {dilation}"
        )
    return windows

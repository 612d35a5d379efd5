"""Pooling and unpooling layers."""

from typing import Any, ClassVar

from lucid._tensor import Tensor
from lucid.nn._modules.module import Module
from lucid.nn.functional._adaptive_pooling import OutputSize, adaptive_avg_pool, adaptive_max_pool
from lucid.nn.functional._pooling import avg_pool, lp_pool, max_pool, max_unpool
from lucid.nn.functional._spatial import Size, per_axis

__all__ = [
    "AdaptiveAvgPool1d",
    "AdaptiveAvgPool2d",
    "AdaptiveAvgPool3d",
    "AdaptiveMaxPool1d",
    "AdaptiveMaxPool2d",
    "AdaptiveMaxPool3d",
    "AvgPool1d",
    "AvgPool2d",
    "AvgPool3d",
    "LPPool1d",
    "LPPool2d",
    "LPPool3d",
    "MaxPool1d",
    "MaxPool2d",
    "MaxPool3d",
    "MaxUnpool1d",
    "MaxUnpool2d",
    "MaxUnpool3d",
]


class _Pool(Module):
    _rank: ClassVar[int]
    _shown: ClassVar[tuple[str, ...]] = ("kernel_size", "stride", "padding")

    def extra_repr(self) -> str:
        return ", ".join(f"{name}={getattr(self, name)}" for name in self._shown)


class _MaxPoolNd(_Pool):
    _shown = (*_Pool._shown, "dilation", "ceil_mode")

    def __init__(
        self,
        kernel_size: Size,
        stride: Size | None = None,
        padding: Size = 0,
        dilation: Size = 1,
        return_indices: bool = False,
        ceil_mode: bool = False,
    ) -> None:
        super().__init__()
        self.kernel_size = kernel_size
        self.stride = kernel_size if stride is None else stride
        self.padding = padding
        self.dilation = dilation
        self.return_indices = return_indices
        self.ceil_mode = ceil_mode

    def forward(self, input: Tensor) -> Any:
        window = self.kernel_size, self.stride, self.padding, self.dilation
        return max_pool(self._rank, input, *window, self.ceil_mode, self.return_indices)


class _MaxUnpoolNd(_Pool):
    def __init__(self, kernel_size: Size, stride: Size | None = None, padding: Size = 0) -> None:
        super().__init__()
        name, stride = type(self).__name__, kernel_size if stride is None else stride
        self.kernel_size = per_axis(name, "kernel_size", kernel_size, self._rank, 1)
        self.stride = per_axis(name, "stride", stride, self._rank, 1)
        self.padding = per_axis(name, "padding", padding, self._rank, 0)

    def forward(self, input: Tensor, indices: Tensor, output_size: Size | None = None) -> Tensor:
        window = self.kernel_size, self.stride, self.padding
        return max_unpool(self._rank, input, indices, *window, output_size)


class _AvgPoolNd(_Pool):
    def __init__(
        self,
        kernel_size: Size,
        stride: Size | None = None,
        padding: Size = 0,
        ceil_mode: bool = False,
        count_include_pad: bool = True,
        divisor_override: int | None = None,
    ) -> None:
        super().__init__()
        self.kernel_size = kernel_size
        self.stride = kernel_size if stride is None else stride
        self.padding = padding
        self.ceil_mode = ceil_mode
        self.count_include_pad = count_include_pad
        self.divisor_override = divisor_override

    def forward(self, input: Tensor) -> Tensor:
        window = self.kernel_size, self.stride, self.padding, self.ceil_mode
        return avg_pool(self._rank, input, *window, self.count_include_pad, self.divisor_override)


class _LPPoolNd(_Pool):
    _shown = ("norm_type", "kernel_size", "stride", "ceil_mode")

    def __init__(
        self,
        norm_type: float,
        kernel_size: Size,
        stride: Size | None = None,
        ceil_mode: bool = False,
    ) -> None:
        super().__init__()
        self.norm_type = norm_type
        self.kernel_size = kernel_size
        self.stride = stride
        self.ceil_mode = ceil_mode

    def forward(self, input: Tensor) -> Tensor:
        window = self.kernel_size, self.stride, self.ceil_mode
        return lp_pool(self._rank, input, self.norm_type, *window)


class _AdaptiveMaxPoolNd(_Pool):
    _shown = ("output_size",)

    def __init__(self, output_size: OutputSize, return_indices: bool = False) -> None:
        super().__init__()
        self.output_size = output_size
        self.return_indices = return_indices

    def forward(self, input: Tensor) -> Any:
        return adaptive_max_pool(self._rank, input, self.output_size, self.return_indices)


class _AdaptiveAvgPoolNd(_Pool):
    _shown = ("output_size",)

    def __init__(self, output_size: OutputSize) -> None:
        super().__init__()
        self.output_size = output_size

    def forward(self, input: Tensor) -> Tensor:
        return adaptive_avg_pool(self._rank, input, self.output_size)


class MaxPool1d(_MaxPoolNd):
    """The maximum of each window of (N, C, L); see `functional.max_pool1d`."""

    _rank = 1


class MaxPool2d(_MaxPoolNd):
    """The maximum of each window of (N, C, H, W); see `functional.max_pool2d`."""

    _rank = 2


class MaxPool3d(_MaxPoolNd):
    """The maximum of each window of (N, C, D, H, W); see `functional.max_pool3d`."""

    _rank = 3


class MaxUnpool1d(_MaxUnpoolNd):
    """Puts pooled maxima back in (N, C, L); see `functional.max_unpool1d`."""

    _rank = 1


class MaxUnpool2d(_MaxUnpoolNd):
    """Puts pooled maxima back in (N, C, H, W); see `functional.max_unpool2d`."""

    _rank = 2


class MaxUnpool3d(_MaxUnpoolNd):
    """Puts pooled maxima back in (N, C, D, H, W); see `functional.max_unpool3d`."""

    _rank = 3


class AvgPool1d(_AvgPoolNd):
    """The average of each window of (N, C, L); see `functional.avg_pool1d`."""

    _rank = 1

    def __init__(
        self,
        kernel_size: Size,
        stride: Size | None = None,
        padding: Size = 0,
        ceil_mode: bool = False,
        count_include_pad: bool = True,
    ) -> None:
        super().__init__(kernel_size, stride, padding, ceil_mode, count_include_pad)


class AvgPool2d(_AvgPoolNd):
    """The average of each window of (N, C, H, W); see `functional.avg_pool2d`."""

    _rank = 2


class AvgPool3d(_AvgPoolNd):
    """The average of each window of (N, C, D, H, W); see `functional.avg_pool3d`."""

    _rank = 3


class LPPool1d(_LPPoolNd):
    """The p-norm of each window of (N, C, L); see `functional.lp_pool1d`."""

    _rank = 1


class LPPool2d(_LPPoolNd):
    """The p-norm of each window of (N, C, H, W); see `functional.lp_pool2d`."""

    _rank = 2


class LPPool3d(_LPPoolNd):
    """The p-norm of each window of (N, C, D, H, W); see `functional.lp_pool3d`."""

    _rank = 3


class AdaptiveMaxPool1d(_AdaptiveMaxPoolNd):
    """Maximum pooling of (N, C, L) to a set size; see `functional.adaptive_max_pool1d`."""

    _rank = 1


class AdaptiveMaxPool2d(_AdaptiveMaxPoolNd):
    """Maximum pooling of (N, C, H, W) to a set size; see `functional.adaptive_max_pool2d`."""

    _rank = 2


class AdaptiveMaxPool3d(_AdaptiveMaxPoolNd):
    """Maximum pooling of (N, C, D, H, W) to a set size; see `functional.adaptive_max_pool3d`."""

    _rank = 3


class AdaptiveAvgPool1d(_AdaptiveAvgPoolNd):
    """Average pooling of (N, C, L) to a set size; see `functional.adaptive_avg_pool1d`."""

    _rank = 1


class AdaptiveAvgPool2d(_AdaptiveAvgPoolNd):
    """Average pooling of (N, C, H, W) to a set size; see `functional.adaptive_avg_pool2d`."""

    _rank = 2


class AdaptiveAvgPool3d(_AdaptiveAvgPoolNd):
    """Average pooling of (N, C, D, H, W) to a set size; see `functional.adaptive_avg_pool3d`."""

    _rank = 3

"""Convolution layers and their transposes."""

import math
from typing import ClassVar

import lucid
from lucid._backend.devices import DeviceLike
from lucid._backend.dtypes import DType
from lucid._backend.types import Shape
from lucid._tensor import Tensor
from lucid.nn import functional as F
from lucid.nn import init
from lucid.nn._modules.module import Module
from lucid.nn._parameter import Parameter
from lucid.nn.functional._convolution import convolve, convolve_transposed, padding_sides
from lucid.nn.functional._spatial import Size, is_batched, per_axis, spatial_size

__all__ = [
    "Conv1d",
    "Conv2d",
    "Conv3d",
    "ConvTranspose1d",
    "ConvTranspose2d",
    "ConvTranspose3d",
]


class _ConvNd(Module):
    """The options and parameters of a convolution or its transpose."""

    _rank: ClassVar[int]
    _padding_modes: ClassVar[tuple[str, ...]]
    transposed: ClassVar[bool]

    weight: Parameter
    bias: Parameter | None

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: Size,
        stride: Size = 1,
        padding: Size | str = 0,
        dilation: Size = 1,
        groups: int = 1,
        bias: bool = True,
        padding_mode: str = "zeros",
        device: DeviceLike | None = None,
        dtype: DType | None = None,
    ) -> None:
        super().__init__()
        name, rank = type(self).__name__, self._rank
        if padding_mode not in self._padding_modes:
            raise ValueError(
                f"{name}: padding_mode must be one of {self._padding_modes}, not {padding_mode!r}"
            )
        self.in_channels = in_channels
        self.out_channels = out_channels
        self.kernel_size = per_axis(name, "kernel_size", kernel_size, rank, 1)
        self.stride = per_axis(name, "stride", stride, rank, 1)
        self.dilation = per_axis(name, "dilation", dilation, rank, 1)
        before, _ = padding_sides(name, padding, self.kernel_size, self.stride, self.dilation)
        self.padding = padding if isinstance(padding, str) else before
        self.output_padding = (0,) * rank
        self.groups = groups
        self.padding_mode = padding_mode
        self.weight = Parameter(lucid.empty(self._weight_shape(), device=device, dtype=dtype))
        self.register_parameter(
            "bias",
            Parameter(lucid.empty(out_channels, device=device, dtype=dtype)) if bias else None,
        )
        self.reset_parameters()

    def _weight_shape(self) -> Shape:
        if self.groups < 1 or self.in_channels % self.groups or self.out_channels % self.groups:
            raise ValueError(
                f"{type(self).__name__}: groups={self.groups} must be positive and divide both "
                f"in_channels={self.in_channels} and out_channels={self.out_channels}"
            )
        if self.transposed:
            return self.in_channels, self.out_channels // self.groups, *self.kernel_size
        return self.out_channels, self.in_channels // self.groups, *self.kernel_size

    def reset_parameters(self) -> None:
        """Draw the weight and bias uniformly from ±1 / sqrt(fan-in)."""
        fan_in = math.prod(self.weight.shape[1:])
        bound = 1 / math.sqrt(fan_in) if fan_in else 0.0
        init.uniform_(self.weight, -bound, bound)
        if self.bias is not None:
            init.uniform_(self.bias, -bound, bound)

    def extra_repr(self) -> str:
        zeros, ones = (0,) * self._rank, (1,) * self._rank
        options = [
            ("kernel_size", self.kernel_size, None),
            ("stride", self.stride, None),
            ("padding", self.padding, zeros),
            ("dilation", self.dilation, ones),
            ("output_padding", self.output_padding, zeros),
            ("groups", self.groups, 1),
            ("bias", self.bias is not None, True),
            ("padding_mode", self.padding_mode, "zeros"),
        ]
        shown = (f"{name}={value}" for name, value, default in options if value != default)
        return ", ".join((str(self.in_channels), str(self.out_channels), *shown))


class _ConvForwardNd(_ConvNd):
    _padding_modes = ("zeros", "reflect", "replicate", "circular")
    transposed = False

    def forward(self, input: Tensor) -> Tensor:
        return self._conv_forward(input, self.weight, self.bias)

    def _conv_forward(self, input: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
        """Convolve with the given parameters; subclasses call this with a modified weight."""
        padding: Size | str = self.padding
        if self.padding_mode != "zeros":
            name = type(self).__name__
            is_batched(name, input, self._rank)
            sides = padding_sides(name, padding, self.kernel_size, self.stride, self.dilation)
            widths = [side[axis] for axis in reversed(range(self._rank)) for side in sides]
            input, padding = F.pad(input, widths, mode=self.padding_mode), 0
        return convolve(
            self._rank, input, weight, bias, self.stride, padding, self.dilation, self.groups
        )


class _ConvTransposeNd(_ConvNd):
    _padding_modes = ("zeros",)
    transposed = True

    padding: Shape

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: Size,
        stride: Size = 1,
        padding: Size = 0,
        output_padding: Size = 0,
        groups: int = 1,
        bias: bool = True,
        dilation: Size = 1,
        padding_mode: str = "zeros",
        device: DeviceLike | None = None,
        dtype: DType | None = None,
    ) -> None:
        name = type(self).__name__
        padding = per_axis(name, "padding", padding, self._rank, 0)
        window = kernel_size, stride, padding, dilation
        super().__init__(
            in_channels, out_channels, *window, groups, bias, padding_mode, device, dtype
        )
        self.output_padding = per_axis(name, "output_padding", output_padding, self._rank, 0)

    def forward(self, input: Tensor, output_size: Size | None = None) -> Tensor:
        """Apply the layer. `output_size` picks among the sizes that a stride makes possible."""
        extra = self.output_padding if output_size is None else self._extra_for(input, output_size)
        options = self.stride, self.padding, extra, self.groups, self.dilation
        return convolve_transposed(self._rank, input, self.weight, self.bias, *options)

    def _extra_for(self, input: Tensor, output_size: Size) -> Shape:
        name, rank = type(self).__name__, self._rank
        is_batched(name, input, rank)
        wanted = spatial_size(name, output_size, rank, input.ndim)
        window = self.kernel_size, self.stride, self.padding, self.dilation
        axes = zip(input.shape[-rank:], *window, strict=True)
        least = tuple((n - 1) * s - 2 * p + (k - 1) * d + 1 for n, k, s, p, d in axes)
        most = tuple(n + s - 1 for n, s in zip(least, self.stride, strict=True))
        if not all(a <= n <= b for a, n, b in zip(least, wanted, most, strict=True)):
            raise ValueError(
                f"{name}: output_size {wanted} must lie between {least} and {most} for an input "
                f"of shape {tuple(input.shape)}"
            )
        return tuple(n - a for n, a in zip(wanted, least, strict=True))


class Conv1d(_ConvForwardNd):
    """Convolution of (N, C, L) or (C, L); see `functional.conv1d`."""

    _rank = 1


class Conv2d(_ConvForwardNd):
    """Convolution of (N, C, H, W) or (C, H, W); see `functional.conv2d`.

    `padding_mode` is "zeros", "reflect", "replicate" or "circular".

    >>> tuple(nn.Conv2d(3, 8, 3, padding="same")(lucid.zeros(2, 3, 5, 5)).shape)
    (2, 8, 5, 5)
    """

    _rank = 2


class Conv3d(_ConvForwardNd):
    """Convolution of (N, C, D, H, W) or (C, D, H, W); see `functional.conv3d`."""

    _rank = 3


class ConvTranspose1d(_ConvTransposeNd):
    """Transposed convolution of (N, C, L); see `functional.conv_transpose1d`."""

    _rank = 1


class ConvTranspose2d(_ConvTransposeNd):
    """Transposed convolution of (N, C, H, W); see `functional.conv_transpose2d`."""

    _rank = 2


class ConvTranspose3d(_ConvTransposeNd):
    """Transposed convolution of (N, C, D, H, W); see `functional.conv_transpose3d`."""

    _rank = 3

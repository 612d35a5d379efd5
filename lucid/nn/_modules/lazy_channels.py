"""Convolution and normalisation layers that count their channels on their first input."""

from lucid._backend.devices import DeviceLike
from lucid._backend.dtypes import DType
from lucid._tensor import Tensor
from lucid.nn._modules import batch_norm, convolution
from lucid.nn._modules.lazy import LazyModuleMixin
from lucid.nn._parameter import Uninitialized, UninitializedBuffer, UninitializedParameter
from lucid.nn.functional._spatial import Size, is_batched

__all__ = [
    "LazyBatchNorm1d",
    "LazyBatchNorm2d",
    "LazyBatchNorm3d",
    "LazyConv1d",
    "LazyConv2d",
    "LazyConv3d",
    "LazyConvTranspose1d",
    "LazyConvTranspose2d",
    "LazyConvTranspose3d",
    "LazyInstanceNorm1d",
    "LazyInstanceNorm2d",
    "LazyInstanceNorm3d",
]


class _LazyConvNd(LazyModuleMixin, convolution._ConvNd):
    def _forget_parameters(self) -> None:
        for name, value in list(self.named_parameters()):
            setattr(self, name, UninitializedParameter(device=value.device, dtype=value.dtype))

    def reset_parameters(self) -> None:
        if not self.has_uninitialized_params():
            super().reset_parameters()

    def initialize_parameters(self, input: Tensor, output_size: Size | None = None) -> None:
        if not isinstance(self.weight, Uninitialized):  # loaded from a state_dict
            shape = self.weight.shape
            self.in_channels = shape[0] if self.transposed else shape[1] * self.groups
            return
        is_batched(type(self).__name__, input, self._rank)
        self.in_channels = input.shape[-self._rank - 1]
        self.weight.materialize(self._weight_shape())
        if isinstance(self.bias, Uninitialized):
            self.bias.materialize((self.out_channels,))
        self.reset_parameters()


class _LazyConv(_LazyConvNd, convolution._ConvForwardNd):
    def __init__(
        self,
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
        window = kernel_size, stride, padding, dilation
        super().__init__(0, out_channels, *window, groups, bias, padding_mode, device, dtype)
        self._forget_parameters()


class _LazyConvTranspose(_LazyConvNd, convolution._ConvTransposeNd):
    def __init__(
        self,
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
        window = kernel_size, stride, padding, output_padding
        options = groups, bias, dilation, padding_mode, device, dtype
        super().__init__(0, out_channels, *window, *options)
        self._forget_parameters()


class _LazyNorm(LazyModuleMixin, batch_norm._NormBase):
    def __init__(
        self,
        eps: float = 1e-5,
        momentum: float | None = 0.1,
        affine: bool = True,
        track_running_stats: bool = True,
        device: DeviceLike | None = None,
        dtype: DType | None = None,
        *,
        bias: bool = True,
    ) -> None:
        super().__init__(0, eps, momentum, affine, track_running_stats, device, dtype, bias=bias)
        for name, _ in list(self.named_parameters()):
            setattr(self, name, UninitializedParameter(device=device, dtype=dtype))
        if track_running_stats:
            self.running_mean = UninitializedBuffer(device=device, dtype=dtype)
            self.running_var = UninitializedBuffer(device=device, dtype=dtype)

    def reset_parameters(self) -> None:
        if not self.has_uninitialized_params():
            super().reset_parameters()

    def initialize_parameters(self, input: Tensor) -> None:
        self._check_input_dim(input)
        self.num_features = self._count_channels(input)
        starts = (self.weight, 1), (self.bias, 0), (self.running_mean, 0), (self.running_var, 1)
        for vector, value in starts:
            if isinstance(vector, Uninitialized):
                vector.materialize((self.num_features,))
                vector.fill_(value)

    def _count_channels(self, input: Tensor) -> int:
        return input.shape[1]


class _LazyInstanceNorm(_LazyNorm):
    def _count_channels(self, input: Tensor) -> int:
        return input.shape[-self._input_ndims[0]]


class LazyConv1d(_LazyConv, convolution.Conv1d):
    """A `Conv1d` that takes `in_channels` from its first input."""

    cls_to_become = convolution.Conv1d


class LazyConv2d(_LazyConv, convolution.Conv2d):
    """A `Conv2d` that takes `in_channels` from its first input."""

    cls_to_become = convolution.Conv2d


class LazyConv3d(_LazyConv, convolution.Conv3d):
    """A `Conv3d` that takes `in_channels` from its first input."""

    cls_to_become = convolution.Conv3d


class LazyConvTranspose1d(_LazyConvTranspose, convolution.ConvTranspose1d):
    """A `ConvTranspose1d` that takes `in_channels` from its first input."""

    cls_to_become = convolution.ConvTranspose1d


class LazyConvTranspose2d(_LazyConvTranspose, convolution.ConvTranspose2d):
    """A `ConvTranspose2d` that takes `in_channels` from its first input."""

    cls_to_become = convolution.ConvTranspose2d


class LazyConvTranspose3d(_LazyConvTranspose, convolution.ConvTranspose3d):
    """A `ConvTranspose3d` that takes `in_channels` from its first input."""

    cls_to_become = convolution.ConvTranspose3d


class LazyBatchNorm1d(_LazyNorm, batch_norm.BatchNorm1d):
    """A `BatchNorm1d` that takes `num_features` from its first input."""

    cls_to_become = batch_norm.BatchNorm1d


class LazyBatchNorm2d(_LazyNorm, batch_norm.BatchNorm2d):
    """A `BatchNorm2d` that takes `num_features` from its first input."""

    cls_to_become = batch_norm.BatchNorm2d


class LazyBatchNorm3d(_LazyNorm, batch_norm.BatchNorm3d):
    """A `BatchNorm3d` that takes `num_features` from its first input."""

    cls_to_become = batch_norm.BatchNorm3d


class LazyInstanceNorm1d(_LazyInstanceNorm, batch_norm.InstanceNorm1d):
    """A `InstanceNorm1d` that takes `num_features` from its first input."""

    cls_to_become = batch_norm.InstanceNorm1d


class LazyInstanceNorm2d(_LazyInstanceNorm, batch_norm.InstanceNorm2d):
    """A `InstanceNorm2d` that takes `num_features` from its first input."""

    cls_to_become = batch_norm.InstanceNorm2d


class LazyInstanceNorm3d(_LazyInstanceNorm, batch_norm.InstanceNorm3d):
    """A `InstanceNorm3d` that takes `num_features` from its first input."""

    cls_to_become = batch_norm.InstanceNorm3d

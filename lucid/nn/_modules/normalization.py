"""Layers that normalize each sample by its own statistics."""

import operator
from collections.abc import Sequence

import lucid
from lucid._backend.devices import DeviceLike
from lucid._backend.dtypes import DType
from lucid._backend.types import Shape
from lucid._tensor import Tensor
from lucid.nn import functional as F
from lucid.nn import init
from lucid.nn._modules.module import Module
from lucid.nn._parameter import Parameter

__all__ = ["GroupNorm", "LayerNorm", "LocalResponseNorm", "RMSNorm"]


def _as_shape(shape: int | Sequence[int]) -> Shape:
    return tuple(shape) if isinstance(shape, Sequence) else (operator.index(shape),)


class _Scaled(Module):
    """A layer with an optional `weight` of ones and `bias` of zeros."""

    weight: Parameter | None
    bias: Parameter | None

    def __init__(
        self, shape: Shape, device: DeviceLike | None, dtype: DType | None, **wanted: bool
    ) -> None:
        super().__init__()
        for name, present in wanted.items():
            values = Parameter(lucid.empty(shape, device=device, dtype=dtype)) if present else None
            self.register_parameter(name, values)

    def reset_parameters(self) -> None:
        """Make the scale and shift do nothing."""
        if self.weight is not None:
            init.ones_(self.weight)
        if (bias := getattr(self, "bias", None)) is not None:
            init.zeros_(bias)


class LayerNorm(_Scaled):
    """Gives the last axes mean 0 and variance 1, then a learned scale and shift.

    >>> nn.LayerNorm(2, eps=0.0)(lucid.tensor([[1.0, 5.0]])).tolist()
    [[-1.0, 1.0]]
    """

    def __init__(
        self,
        normalized_shape: int | Sequence[int],
        eps: float = 1e-5,
        elementwise_affine: bool = True,
        bias: bool = True,
        device: DeviceLike | None = None,
        dtype: DType | None = None,
    ) -> None:
        shape = _as_shape(normalized_shape)
        super().__init__(
            shape, device, dtype, weight=elementwise_affine, bias=elementwise_affine and bias
        )
        self.normalized_shape = shape
        self.eps = eps
        self.elementwise_affine = elementwise_affine
        self.reset_parameters()

    def forward(self, input: Tensor) -> Tensor:
        return F.layer_norm(input, self.normalized_shape, self.weight, self.bias, self.eps)

    def extra_repr(self) -> str:
        return (
            f"{self.normalized_shape}, eps={self.eps}, "
            f"elementwise_affine={self.elementwise_affine}, bias={self.bias is not None}"
        )


class RMSNorm(_Scaled):
    """Divides the last axes by their root mean square, then applies a learned scale."""

    def __init__(
        self,
        normalized_shape: int | Sequence[int],
        eps: float | None = None,
        elementwise_affine: bool = True,
        device: DeviceLike | None = None,
        dtype: DType | None = None,
    ) -> None:
        shape = _as_shape(normalized_shape)
        super().__init__(shape, device, dtype, weight=elementwise_affine)
        self.normalized_shape = shape
        self.eps = eps
        self.elementwise_affine = elementwise_affine
        self.reset_parameters()

    def forward(self, x: Tensor) -> Tensor:
        return F.rms_norm(x, self.normalized_shape, self.weight, self.eps)

    def extra_repr(self) -> str:
        return (
            f"{self.normalized_shape}, eps={self.eps}, elementwise_affine={self.elementwise_affine}"
        )


class GroupNorm(_Scaled):
    """Normalizes each of `num_groups` runs of the channels of (N, C, ...), in each sample."""

    def __init__(
        self,
        num_groups: int,
        num_channels: int,
        eps: float = 1e-5,
        affine: bool = True,
        device: DeviceLike | None = None,
        dtype: DType | None = None,
        *,
        bias: bool = True,
    ) -> None:
        if num_groups < 1 or num_channels % num_groups:
            raise ValueError(
                f"GroupNorm: num_channels={num_channels} must be a multiple of "
                f"num_groups={num_groups}"
            )
        super().__init__((num_channels,), device, dtype, weight=affine, bias=affine and bias)
        self.num_groups = num_groups
        self.num_channels = num_channels
        self.eps = eps
        self.affine = affine
        self.reset_parameters()

    def forward(self, input: Tensor) -> Tensor:
        return F.group_norm(input, self.num_groups, self.weight, self.bias, self.eps)

    def extra_repr(self) -> str:
        return (
            f"{self.num_groups}, {self.num_channels}, eps={self.eps}, affine={self.affine}, "
            f"bias={self.bias is not None}"
        )


class LocalResponseNorm(Module):
    """Damps each channel of (N, C, ...) by its neighbours. See `F.local_response_norm`."""

    def __init__(self, size: int, alpha: float = 1e-4, beta: float = 0.75, k: float = 1.0) -> None:
        super().__init__()
        self.size = size
        self.alpha = alpha
        self.beta = beta
        self.k = k

    def forward(self, input: Tensor) -> Tensor:
        return F.local_response_norm(input, self.size, self.alpha, self.beta, self.k)

    def extra_repr(self) -> str:
        return f"{self.size}, alpha={self.alpha}, beta={self.beta}, k={self.k}"

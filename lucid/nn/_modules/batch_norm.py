"""Batch and instance normalisation layers."""

from typing import Any, ClassVar

import lucid
from lucid._backend.devices import DeviceLike
from lucid._backend.dtypes import DType
from lucid._ops.writes import Accumulate
from lucid._tensor import Tensor
from lucid._tensor.recording import record
from lucid.nn import init
from lucid.nn._modules.module import Module
from lucid.nn._parameter import Parameter
from lucid.nn.functional._arguments import require_tensor
from lucid.nn.functional._batch_norm import batch_norm, instance_norm

__all__ = [
    "BatchNorm1d",
    "BatchNorm2d",
    "BatchNorm3d",
    "InstanceNorm1d",
    "InstanceNorm2d",
    "InstanceNorm3d",
]


class _NormBase(Module):
    """The parameters and running statistics of a normalisation by channel."""

    _input_ndims: ClassVar[tuple[int, ...]]

    weight: Parameter | None
    bias: Parameter | None
    running_mean: Tensor | None
    running_var: Tensor | None
    num_batches_tracked: Tensor | None

    def __init__(
        self,
        num_features: int,
        eps: float = 1e-5,
        momentum: float | None = 0.1,
        affine: bool = True,
        track_running_stats: bool = True,
        device: DeviceLike | None = None,
        dtype: DType | None = None,
        *,
        bias: bool = True,
    ) -> None:
        super().__init__()
        self.num_features = num_features
        self.eps = eps
        self.momentum = momentum
        self.affine = affine
        self.track_running_stats = track_running_stats

        def vector() -> Tensor:
            return lucid.empty(num_features, device=device, dtype=dtype)

        self.register_parameter("weight", Parameter(vector()) if affine else None)
        self.register_parameter("bias", Parameter(vector()) if affine and bias else None)
        self.register_buffer("running_mean", vector() if track_running_stats else None)
        self.register_buffer("running_var", vector() if track_running_stats else None)
        count = lucid.zeros((), dtype=lucid.int64, device=device) if track_running_stats else None
        self.register_buffer("num_batches_tracked", count)
        self.reset_parameters()

    def reset_running_stats(self) -> None:
        """Set the running mean to 0, the running variance to 1 and the batch count to 0."""
        _fill((self.running_mean, 0), (self.running_var, 1), (self.num_batches_tracked, 0))

    def reset_parameters(self) -> None:
        """Reset the running statistics, and set the weight to 1 and the bias to 0."""
        self.reset_running_stats()
        _fill((self.weight, 1), (self.bias, 0))

    def _check_input_dim(self, input: Tensor) -> None:
        require_tensor(type(self).__name__, input)
        if input.ndim not in self._input_ndims:
            expected = " or ".join(map(str, self._input_ndims))
            raise ValueError(
                f"{type(self).__name__}: input must have {expected} dimensions, but has shape "
                f"{tuple(input.shape)}"
            )

    def _load_from_state_dict(self, state_dict: dict[str, Any], prefix: str, *args: Any) -> None:
        # Widely used PyTorch checkpoints date from before batches were counted.
        if self.num_batches_tracked is not None and prefix + "running_mean" in state_dict:
            state_dict.setdefault(prefix + "num_batches_tracked", self.num_batches_tracked)
        super()._load_from_state_dict(state_dict, prefix, *args)

    def extra_repr(self) -> str:
        return (
            f"{self.num_features}, eps={self.eps}, momentum={self.momentum}, "
            f"affine={self.affine}, bias={self.bias is not None}, "
            f"track_running_stats={self.track_running_stats}"
        )


def _fill(*targets: tuple[Tensor | None, int]) -> None:
    for tensor, value in targets:
        if tensor is not None:
            init.constant_(tensor, value)


class _BatchNorm(_NormBase):
    def forward(self, input: Tensor) -> Tensor:
        self._check_input_dim(input)
        mean, variance = self.running_mean, self.running_var
        if self.training and not self.track_running_stats:
            mean = variance = None
        count = self.num_batches_tracked if self.training and mean is not None else None
        momentum: float | Tensor = self.momentum or 0.0
        if self.momentum is None and count is not None and mean is not None:
            momentum = (count + 1).to(lucid.promote_types(mean.dtype, lucid.float32)).reciprocal()
        own_statistics = self.training or mean is None
        out = batch_norm(
            input, mean, variance, self.weight, self.bias, own_statistics, momentum, self.eps
        )
        if count is not None:
            record(Accumulate("batch_norm"), count, 1)
        return out


class _InstanceNorm(_NormBase):
    def __init__(
        self,
        num_features: int,
        eps: float = 1e-5,
        momentum: float | None = 0.1,
        affine: bool = False,
        track_running_stats: bool = False,
        device: DeviceLike | None = None,
        dtype: DType | None = None,
        *,
        bias: bool = True,
    ) -> None:
        super().__init__(
            num_features, eps, momentum, affine, track_running_stats, device, dtype, bias=bias
        )

    def forward(self, input: Tensor) -> Tensor:
        self._check_input_dim(input)
        batched = input.ndim == self._input_ndims[-1]
        out = instance_norm(
            input if batched else input.unsqueeze(0),
            self.running_mean,
            self.running_var,
            self.weight,
            self.bias,
            self.training or not self.track_running_stats,
            self.momentum or 0.0,
            self.eps,
        )
        return out if batched else out.squeeze(0)


class BatchNorm1d(_BatchNorm):
    """Batch normalisation of (N, C) or (N, C, L); see `BatchNorm2d`."""

    _input_ndims = (2, 3)


class BatchNorm2d(_BatchNorm):
    """Batch normalisation of (N, C, H, W); see `functional.batch_norm`.

    Training uses each batch's statistics and updates the running ones, which evaluation uses.
    With `momentum=None` they are the plain average over all batches so far.

    >>> norm = nn.BatchNorm2d(1, momentum=None)
    >>> _ = norm(lucid.tensor([[[[1.0, 3.0]]]]))
    >>> norm.running_mean.tolist(), norm.running_var.tolist()
    ([2.0], [2.0])
    """

    _input_ndims = (4,)


class BatchNorm3d(_BatchNorm):
    """Batch normalisation of (N, C, D, H, W); see `BatchNorm2d`."""

    _input_ndims = (5,)


class InstanceNorm1d(_InstanceNorm):
    """Instance normalisation of (N, C, L), or one sample; see `functional.instance_norm`."""

    _input_ndims = (2, 3)


class InstanceNorm2d(_InstanceNorm):
    """Instance normalisation of (N, C, H, W), or one sample; see `functional.instance_norm`."""

    _input_ndims = (3, 4)


class InstanceNorm3d(_InstanceNorm):
    """Instance normalisation of (N, C, D, H, W), or one sample; see `functional.instance_norm`."""

    _input_ndims = (4, 5)

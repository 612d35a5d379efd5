"""The private names that scripts import from `torch.nn.modules`: base classes, and `_pair`."""

from collections.abc import Iterable
from functools import partial
from typing import Any

from lucid.nn._modules.batch_norm import _BatchNorm, _InstanceNorm, _NormBase
from lucid.nn._modules.convolution import _ConvNd
from lucid.nn._modules.loss_base import _Loss, _WeightedLoss

__all__ = [
    "_BatchNorm", "_ConvNd", "_InstanceNorm", "_Loss", "_NormBase", "_WeightedLoss", "_pair",
    "_quadruple", "_single", "_triple",
]  # fmt: skip


def _repeated(count: int, value: Any) -> tuple[Any, ...]:
    return tuple(value) if isinstance(value, Iterable) else (value,) * count


_single, _pair, _triple, _quadruple = (partial(_repeated, count) for count in range(1, 5))

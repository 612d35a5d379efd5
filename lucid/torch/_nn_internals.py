"""The private names that code imports from `torch.nn.modules` and `torch.utils`."""

from collections.abc import Iterable
from functools import partial
from typing import Any

from lucid._hook_table import HookHandle as RemovableHandle
from lucid.data._epoch import Epoch as _BaseDataLoaderIter
from lucid.nn._modules.batch_norm import _BatchNorm, _InstanceNorm, _NormBase
from lucid.nn._modules.convolution import _ConvNd
from lucid.nn._modules.loading import EXTRA_STATE as _EXTRA_STATE_KEY_SUFFIX
from lucid.nn._modules.loading import IncompatibleKeys as _IncompatibleKeys
from lucid.nn._modules.loss_base import _Loss, _WeightedLoss

__all__ = [
    "_EXTRA_STATE_KEY_SUFFIX", "RemovableHandle", "_BaseDataLoaderIter", "_BatchNorm", "_ConvNd",
    "_IncompatibleKeys", "_InstanceNorm", "_Loss", "_NormBase", "_WeightedLoss", "_pair",
    "_quadruple", "_single", "_triple",
]  # fmt: skip


def _repeated(count: int, value: Any) -> tuple[Any, ...]:
    return tuple(value) if isinstance(value, Iterable) else (value,) * count


_single, _pair, _triple, _quadruple = (partial(_repeated, count) for count in range(1, 5))

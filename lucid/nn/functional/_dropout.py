"""Dropout of elements and of whole channels."""

from collections.abc import Callable

import lucid
from lucid._backend.types import Shape
from lucid._graph.modes import state
from lucid._tensor import Tensor
from lucid._tensor.levels import varied_levels
from lucid._tensor.sampling import kernel_seed
from lucid._tensor.shortcuts import shortcut
from lucid._tensor.untracking import as_number
from lucid.nn._kernel.dropout import Dropout
from lucid.nn.functional._arguments import applied, require_floating, require_tensor

__all__ = [
    "alpha_dropout",
    "dropout",
    "dropout1d",
    "dropout2d",
    "dropout3d",
    "feature_alpha_dropout",
]

# The value that SELU tends to for very negative inputs.
_SELU_FLOOR = -1.7580993408473766


def check_probability(name: str, p: float) -> None:
    """Raise unless `p` is in [0, 1]."""
    if not 0 <= p <= 1:
        raise ValueError(f"{name}: p must be in [0, 1], not {p}")


def _is_active(name: str, input: Tensor, p: float, training: bool) -> bool:
    require_tensor(name, input)
    check_probability(name, p)
    if not training or p == 0:
        return False
    require_floating(name, input)
    return True


def _dropping(p: float) -> Callable[[Tensor], Tensor]:
    p = as_number(p, "dropout")
    if not (state.levels and varied_levels("dropout")):
        return Dropout(p, kernel_seed())
    gain = 1 / (1 - p) if p < 1 else 0.0
    return lambda x: lucid.where(lucid.rand(x.shape, device=x.device) < p, 0, x * gain)


def _mask(input: Tensor, shape: Shape, p: float) -> Tensor:
    """Zeros and 1 / (1 - p) in `shape`, which gains axes until it broadcasts with `input`."""
    shape = (*shape, *[1] * (input.ndim - len(shape)))
    return _dropping(p)(input.new_ones(shape))


def dropout(input: Tensor, p: float = 0.5, training: bool = True, inplace: bool = False) -> Tensor:
    """If `training`, zero each element with probability `p` and divide the others by 1 - p.

    After the same `lucid.manual_seed`, the same elements are dropped on either device.

    >>> sorted(set(F.dropout(lucid.ones(100), 0.75).tolist()))
    [0.0, 4.0]
    """
    if not _is_active("dropout", input, p, training):
        return input
    return applied("dropout", _dropping(p), input, inplace)


def _drop_channels(
    name: str, input: Tensor, p: float, training: bool, inplace: bool, leading: dict[int, int]
) -> Tensor:
    """`leading` maps each rank allowed to the number of axes up to and including the channels."""
    active = _is_active(name, input, p, training)
    if input.ndim not in leading:
        ranks = " or ".join(map(str, leading))
        raise RuntimeError(f"{name}: input must have {ranks} axes, but has shape {input.shape}")
    if not active:
        return input
    mask = _mask(input, input.shape[: leading[input.ndim]], p)
    return applied(name, lambda x: x * mask, input, inplace)


def dropout1d(
    input: Tensor, p: float = 0.5, training: bool = True, inplace: bool = False
) -> Tensor:
    """Apply `dropout` to whole channels of (C, L) or (N, C, L)."""
    return _drop_channels("dropout1d", input, p, training, inplace, {2: 1, 3: 2})


def dropout2d(
    input: Tensor, p: float = 0.5, training: bool = True, inplace: bool = False
) -> Tensor:
    """Apply `dropout` to whole channels of (N, C, H, W). Fewer axes are read as (N, C, ...)."""
    return _drop_channels("dropout2d", input, p, training, inplace, {2: 2, 3: 2, 4: 2})


def dropout3d(
    input: Tensor, p: float = 0.5, training: bool = True, inplace: bool = False
) -> Tensor:
    """Apply `dropout` to whole channels of (C, D, H, W) or (N, C, D, H, W)."""
    return _drop_channels("dropout3d", input, p, training, inplace, {4: 1, 5: 2})


@shortcut
def _floored(x: Tensor, mask: Tensor, p: float) -> Tensor:
    gain = ((1 - p) * (1 + p * _SELU_FLOOR**2)) ** -0.5 if p < 1 else 0.0
    return (lucid.where(mask == 0, _SELU_FLOOR, x) - p * _SELU_FLOOR) * gain


def _drop_to_floor(name: str, input: Tensor, shape: Shape, p: float, inplace: bool) -> Tensor:
    mask = _mask(input, shape, p)
    return applied(name, lambda x: _floored(x, mask, p), input, inplace)


def alpha_dropout(
    input: Tensor, p: float = 0.5, training: bool = False, inplace: bool = False
) -> Tensor:
    """Set elements to SELU's lowest value, then restore zero mean and unit variance."""
    if not _is_active("alpha_dropout", input, p, training):
        return input
    return _drop_to_floor("alpha_dropout", input, input.shape, p, inplace)


def feature_alpha_dropout(
    input: Tensor, p: float = 0.5, training: bool = False, inplace: bool = False
) -> Tensor:
    """Apply `alpha_dropout` to whole channels of (N, C, ...)."""
    if not _is_active("feature_alpha_dropout", input, p, training):
        return input
    if input.ndim < 2:
        raise RuntimeError(f"feature_alpha_dropout: input must be (N, C, ...), not {input.shape}")
    return _drop_to_floor("feature_alpha_dropout", input, input.shape[:2], p, inplace)

"""Losses that compare a prediction with its target element by element.

Each takes `reduction`: "mean" or "sum" of the losses, or "none" to keep them all.
"""

from __future__ import annotations

import math
from collections.abc import Callable

import numpy as np

import lucid
from lucid._backend.types import Shape
from lucid._tensor import Tensor
from lucid._tensor.promotion import in_float32
from lucid._tensor.untracking import as_number, warn
from lucid.nn._kernel import losses as ops
from lucid.nn.functional._activation import logsigmoid
from lucid.nn.functional._arguments import require_floating, require_tensor
from lucid.nn.functional._reduction import apply_reduction, resolve_reduction

__all__ = [
    "binary_cross_entropy",
    "binary_cross_entropy_with_logits",
    "gaussian_nll_loss",
    "huber_loss",
    "kl_div",
    "l1_loss",
    "mse_loss",
    "poisson_nll_loss",
    "smooth_l1_loss",
]


def common_shape(name: str, **tensors: Tensor) -> Shape:
    """Return the shape that the named arguments broadcast to, or raise."""
    for role, tensor in tensors.items():
        require_tensor(name, tensor, role)
    try:
        return np.broadcast_shapes(*(tensor.shape for tensor in tensors.values()))
    except ValueError:
        shapes = ", ".join(f"{role} {tuple(tensor.shape)}" for role, tensor in tensors.items())
        raise RuntimeError(f"{name}: these shapes do not broadcast: {shapes}") from None


def _check_pair(name: str, input: Tensor, target: Tensor, *, broadcasts: bool) -> None:
    if isinstance(input, Tensor) and isinstance(target, Tensor) and input.shape == target.shape:
        return
    require_tensor(name, input)
    require_tensor(name, target, "target")
    shapes = (
        f"{name}: the input has shape {tuple(input.shape)} and the target {tuple(target.shape)}"
    )
    if not broadcasts:
        raise ValueError(f"{shapes}, but they must be the same")
    shape = common_shape(name, input=input, target=target)
    warn(f"{shapes}. Both are broadcast to {shape}, which is rarely meant.")


def _check_weight(name: str, role: str, weight: Tensor, input: Tensor) -> None:
    if common_shape(name, input=input, **{role: weight}) != input.shape:
        raise RuntimeError(
            f"{name}: {role} of shape {tuple(weight.shape)} does not broadcast to the input's "
            f"shape {tuple(input.shape)}"
        )


def _error_loss(
    name: str,
    operation: Callable[[str], Callable[..., Tensor]],
    input: Tensor,
    target: Tensor,
    reduction: str,
    weight: Tensor | None,
) -> Tensor:
    """Apply a loss whose weighted mean divides by the total weight."""
    _check_pair(name, input, target, broadcasts=True)
    if weight is None:
        return operation(reduction)(input, target)
    losses = operation("none")(input, target)
    _check_weight(name, "weight", weight, losses)
    if reduction == "mean":
        return (losses * weight).sum() / weight.expand(losses.shape).sum()
    return apply_reduction(losses * weight, reduction)


def _refuse_complex(name: str, *tensors: Tensor) -> None:
    for tensor in tensors:
        if isinstance(tensor, Tensor) and tensor.dtype.is_complex:
            raise RuntimeError(f"{name}: expected real tensors, got {tensor.dtype}")


def mse_loss(
    input: Tensor,
    target: Tensor,
    size_average: bool | None = None,
    reduce: bool | None = None,
    reduction: str = "mean",
    weight: Tensor | None = None,
) -> Tensor:
    """Return the squared error. With `weight`, the mean is a weighted one.

    >>> F.mse_loss(lucid.tensor([1.0, 5.0]), lucid.tensor([1.0, 2.0])).item()
    4.5
    """
    reduction = resolve_reduction("mse_loss", reduction, size_average, reduce)
    _refuse_complex("mse_loss", input, target)
    return _error_loss("mse_loss", ops.SquaredError, input, target, reduction, weight)


def l1_loss(
    input: Tensor,
    target: Tensor,
    size_average: bool | None = None,
    reduce: bool | None = None,
    reduction: str = "mean",
    weight: Tensor | None = None,
) -> Tensor:
    """Return the absolute error. With `weight`, the mean is a weighted one."""
    reduction = resolve_reduction("l1_loss", reduction, size_average, reduce)
    if any(isinstance(t, Tensor) and t.dtype.is_complex for t in (input, target)):
        input = (input - target).abs()
        target = lucid.zeros_like(input)
    return _error_loss("l1_loss", ops.AbsoluteError, input, target, reduction, weight)


def smooth_l1_loss(
    input: Tensor,
    target: Tensor,
    size_average: bool | None = None,
    reduce: bool | None = None,
    reduction: str = "mean",
    beta: float = 1.0,
) -> Tensor:
    """Return `e**2 / (2 * beta)` for errors `e` below `beta`, and `|e| - beta / 2` for others."""
    reduction = resolve_reduction("smooth_l1_loss", reduction, size_average, reduce)
    if not beta >= 0:
        raise RuntimeError(f"smooth_l1_loss: beta cannot be negative, got {beta}")
    _refuse_complex("smooth_l1_loss", input, target)
    _check_pair("smooth_l1_loss", input, target, broadcasts=True)
    beta = as_number(beta, "smooth_l1_loss")
    operation = ops.Huber(reduction, beta, 1 / beta) if beta else ops.AbsoluteError(reduction)
    return operation(input, target)


def huber_loss(
    input: Tensor,
    target: Tensor,
    reduction: str = "mean",
    delta: float = 1.0,
    weight: Tensor | None = None,
) -> Tensor:
    """Return `e**2 / 2` for errors `e` below `delta`, and `delta * (|e| - delta / 2)` beyond."""
    reduction = resolve_reduction("huber_loss", reduction)
    if not delta > 0:
        raise RuntimeError(f"huber_loss: delta must be positive, got {delta}")
    _refuse_complex("huber_loss", input, target)
    _check_pair("huber_loss", input, target, broadcasts=True)
    if weight is None:
        return ops.Huber(reduction, as_number(delta, "huber_loss"), 1.0)(input, target)
    losses = ops.Huber("none", as_number(delta, "huber_loss"), 1.0)(input, target)
    return _weighted("huber_loss", losses, weight, reduction)


def _weighted(name: str, losses: Tensor, weight: Tensor | None, reduction: str) -> Tensor:
    if weight is not None:
        _check_weight(name, "weight", weight, losses)
        losses = losses * weight
    return apply_reduction(losses, reduction)


def binary_cross_entropy(
    input: Tensor,
    target: Tensor,
    weight: Tensor | None = None,
    size_average: bool | None = None,
    reduce: bool | None = None,
    reduction: str = "mean",
) -> Tensor:
    """Return `-(target * log(input) + (1 - target) * log(1 - input))`, for probabilities.

    `binary_cross_entropy_with_logits` is more accurate than a sigmoid followed by this.
    """
    name = "binary_cross_entropy"
    reduction = resolve_reduction(name, reduction, size_average, reduce)
    _check_pair(name, input, target, broadcasts=False)
    require_floating(name, input)
    ops.RequireWithin(f"{name}: input (probabilities, not logits)", 0, 1)(input)
    ops.RequireWithin(f"{name}: target", 0, 1)(target)
    if weight is None:
        return ops.BinaryCrossEntropy(reduction)(input, target)
    return _weighted(name, ops.BinaryCrossEntropy("none")(input, target), weight, reduction)


def binary_cross_entropy_with_logits(
    input: Tensor,
    target: Tensor,
    weight: Tensor | None = None,
    size_average: bool | None = None,
    reduce: bool | None = None,
    reduction: str = "mean",
    pos_weight: Tensor | None = None,
) -> Tensor:
    """Return the binary cross-entropy of `sigmoid(input)`. `pos_weight` scales the positives.

    >>> round(F.binary_cross_entropy_with_logits(lucid.zeros(3), lucid.ones(3)).item(), 4)
    0.6931
    """
    name = "binary_cross_entropy_with_logits"
    reduction = resolve_reduction(name, reduction, size_average, reduce)
    _check_pair(name, input, target, broadcasts=False)
    require_floating(name, input)
    if pos_weight is not None:
        _check_weight(name, "pos_weight", pos_weight, input)
        target = target if target.is_floating_point() else target.to(input.dtype)
        losses = (target - 1) * logsigmoid(-input) - pos_weight * target * logsigmoid(input)
    elif weight is not None:
        losses = ops.LogitCrossEntropy("none")(input, target)
    else:
        return ops.LogitCrossEntropy(reduction)(input, target)
    return _weighted(name, losses, weight, reduction)


@in_float32
def kl_div(
    input: Tensor,
    target: Tensor,
    size_average: bool | None = None,
    reduce: bool | None = None,
    reduction: str = "mean",
    log_target: bool = False,
) -> Tensor:
    """Return `target * (log(target) - input)`, where `input` holds log-probabilities.

    The reduction "batchmean" gives the Kullback-Leibler divergence, averaged over the batch.
    """
    reduction = resolve_reduction("kl_div", reduction, size_average, reduce, also=("batchmean",))
    common_shape("kl_div", input=input, target=target)
    require_floating("kl_div", input)
    require_floating("kl_div", target, "target")
    if reduction != "batchmean":
        return ops.KlDivergence(reduction, log_target)(input, target)
    total = ops.KlDivergence("sum", log_target)(input, target)
    return total / input.shape[0] if input.ndim else total


def poisson_nll_loss(
    input: Tensor,
    target: Tensor,
    log_input: bool = True,
    full: bool = False,
    size_average: bool | None = None,
    eps: float = 1e-8,
    reduce: bool | None = None,
    reduction: str = "mean",
) -> Tensor:
    """Return `rate - target * log(rate)`, where `input` is the rate or, by default, its logarithm.

    `full` adds Stirling's approximation of `log(target!)`.
    """
    reduction = resolve_reduction("poisson_nll_loss", reduction, size_average, reduce)
    common_shape("poisson_nll_loss", input=input, target=target)
    losses = input.exp() - target * input if log_input else input - target * (input + eps).log()
    if full:
        count = target.clamp(min=1)
        stirling = count * count.log() - count + 0.5 * (2 * math.pi * count).log()
        losses = losses + stirling.masked_fill(target <= 1, 0)
    return apply_reduction(losses, reduction)


@in_float32
def gaussian_nll_loss(
    input: Tensor,
    target: Tensor,
    var: Tensor | float,
    full: bool = False,
    eps: float = 1e-6,
    reduction: str = "mean",
) -> Tensor:
    """Return `(log(var) + (input - target)**2 / var) / 2`, plus `log(2 pi) / 2` if `full`.

    `var` is a number, or has the input's shape with at most one dimension of size 1 instead, or
    without the last one. It counts as at least `eps`, but still gets a gradient below that.
    """
    name = "gaussian_nll_loss"
    reduction = resolve_reduction(name, reduction)
    common_shape(name, input=input, target=target)
    if not isinstance(var, Tensor):
        if var < 0:
            raise RuntimeError(f"{name}: var must lie in [0, inf], got {var}")
        var = lucid.full_like(input, var)
    elif var.shape != input.shape and var.shape == input.shape[:-1]:
        var = var.unsqueeze(-1)
    differing = [size for size, other in zip(var.shape, input.shape, strict=False) if size != other]
    if var.ndim != input.ndim or differing not in ([], [1]):
        raise ValueError(
            f"{name}: var of shape {tuple(var.shape)} does not fit an input of {tuple(input.shape)}"
        )
    ops.RequireWithin(f"{name}: var", 0, math.inf)(var)
    var = var + (eps - var.detach()).clamp(min=0)
    losses = 0.5 * (var.log() + ((input - target) / var.sqrt()).square())
    return apply_reduction(losses + 0.5 * math.log(2 * math.pi) if full else losses, reduction)

"""Losses that ask for a margin between scores, or between distances.

Each takes `reduction`: "mean" or "sum" of the losses, or "none" to keep them all.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import partial

import lucid
from lucid._tensor import Tensor
from lucid._tensor.promotion import in_float32
from lucid._tensor.untracking import as_number
from lucid.nn._kernel.losses import LogitCrossEntropy
from lucid.nn._kernel.margins import PairMargins
from lucid.nn._kernel.rows import CheckedIndices
from lucid.nn.functional._activation import logsigmoid
from lucid.nn.functional._arguments import as_indices, require_floating
from lucid.nn.functional._distance import pairwise_distance
from lucid.nn.functional._losses import common_shape
from lucid.nn.functional._padding import pad
from lucid.nn.functional._reduction import apply_reduction, resolve_reduction

__all__ = [
    "cosine_embedding_loss",
    "hinge_embedding_loss",
    "margin_ranking_loss",
    "multi_margin_loss",
    "multilabel_margin_loss",
    "multilabel_soft_margin_loss",
    "soft_margin_loss",
    "triplet_margin_loss",
    "triplet_margin_with_distance_loss",
]


def _require_one_rank(name: str, **tensors: Tensor) -> None:
    common_shape(name, **tensors)
    if len({tensor.ndim for tensor in tensors.values()}) > 1:
        shapes = ", ".join(f"{role} {tuple(tensor.shape)}" for role, tensor in tensors.items())
        raise RuntimeError(f"{name}: these must have equally many dimensions: {shapes}")


def _as_batch(name: str, input: Tensor) -> Tensor:
    """Return class scores of shape (), (C,) or (N, C) as a matrix."""
    require_floating(name, input)
    if input.ndim > 2 or input.shape[-1:] == (0,):
        raise RuntimeError(
            f"{name}: the input must have shape (C,) or (N, C) with C > 0, got {tuple(input.shape)}"
        )
    return input if input.ndim == 2 else input.reshape(1, -1)


def soft_margin_loss(
    input: Tensor,
    target: Tensor,
    size_average: bool | None = None,
    reduce: bool | None = None,
    reduction: str = "mean",
) -> Tensor:
    """Return `log(1 + exp(-target * input))`, for targets of 1 and -1."""
    reduction = resolve_reduction("soft_margin_loss", reduction, size_average, reduce)
    common_shape("soft_margin_loss", input=input, target=target)
    return apply_reduction(-logsigmoid(input * target), reduction)


@in_float32
def multilabel_soft_margin_loss(
    input: Tensor,
    target: Tensor,
    weight: Tensor | None = None,
    size_average: bool | None = None,
    reduce: bool | None = None,
    reduction: str = "mean",
) -> Tensor:
    """Return the binary cross-entropy of logits, averaged over the last dimension."""
    reduction = resolve_reduction("multilabel_soft_margin_loss", reduction, size_average, reduce)
    common_shape("multilabel_soft_margin_loss", input=input, target=target)
    losses = LogitCrossEntropy("none")(input, target)
    return apply_reduction((losses if weight is None else losses * weight).mean(-1), reduction)


def hinge_embedding_loss(
    input: Tensor,
    target: Tensor,
    margin: float = 1.0,
    size_average: bool | None = None,
    reduce: bool | None = None,
    reduction: str = "mean",
) -> Tensor:
    """Return the distance `input` where the target is 1, and `max(0, margin - input)` where -1."""
    reduction = resolve_reduction("hinge_embedding_loss", reduction, size_average, reduce)
    common_shape("hinge_embedding_loss", input=input, target=target)
    apart = lucid.where(target != 1, (margin - input).clamp(min=0), 0)
    return apply_reduction(lucid.where(target != -1, input, 0) + apart, reduction)


def margin_ranking_loss(
    input1: Tensor,
    input2: Tensor,
    target: Tensor,
    margin: float = 0,
    size_average: bool | None = None,
    reduce: bool | None = None,
    reduction: str = "mean",
) -> Tensor:
    """Return `max(0, margin - target * (input1 - input2))`, for targets of 1 and -1."""
    reduction = resolve_reduction("margin_ranking_loss", reduction, size_average, reduce)
    _require_one_rank("margin_ranking_loss", input1=input1, input2=input2, target=target)
    return apply_reduction(
        (as_number(margin, "margin_ranking_loss") - target * (input1 - input2)).clamp(min=0),
        reduction,
    )


@in_float32
def cosine_embedding_loss(
    input1: Tensor,
    input2: Tensor,
    target: Tensor,
    margin: float = 0,
    size_average: bool | None = None,
    reduce: bool | None = None,
    reduction: str = "mean",
) -> Tensor:
    """Return `1 - cos` for pairs of rows whose target is 1, and `max(0, cos - margin)` where -1."""
    name = "cosine_embedding_loss"
    reduction = resolve_reduction(name, reduction, size_average, reduce)
    _require_one_rank(name, input1=input1, input2=input2)
    if target.ndim > 1 or input1.ndim != target.ndim + 1:
        raise RuntimeError(
            f"{name}: expected inputs (N, D) with a target (N,), or (D,) with (), "
            f"got {tuple(input1.shape)} with {tuple(target.shape)}"
        )
    if input1.shape[-1] != input2.shape[-1]:
        input1, input2 = lucid.broadcast_tensors(input1, input2)
    # One more element keeps a length from being 0. Between unit vectors, 1 - cos need not cancel.
    first, second = (
        pad(x if x.is_floating_point() else x * 1.0, (0, 1), value=1e-6) for x in (input1, input2)
    )
    sizes = [x.norm(dim=-1, keepdim=True) for x in (first, second)]
    first, second = first / sizes[0], second / sizes[1]
    overlap = (1e-6 / sizes[0] * (1e-6 / sizes[1])).squeeze(-1)
    # The two further elements stand for different directions, so their product is taken back.
    near = (first - second).square().sum(-1) / 2 + overlap
    apart = lucid.where(target == -1, (1 - margin - near).clamp(min=0), 0)
    return apply_reduction(lucid.where(target == 1, near, apart), reduction)


def multi_margin_loss(
    input: Tensor,
    target: Tensor,
    p: int = 1,
    margin: float = 1.0,
    weight: Tensor | None = None,
    size_average: bool | None = None,
    reduce: bool | None = None,
    reduction: str = "mean",
) -> Tensor:
    """Return the sum of `max(0, margin - x[target] + x[i]) ** p` over the other classes, over C.

    `input` is (N, C) or (C,), `target` holds N class indices, and `weight` has C entries.
    """
    name = "multi_margin_loss"
    reduction = resolve_reduction(name, reduction, size_average, reduce)
    scores, target = _as_batch(name, input), as_indices(name, target, "target")
    rows, classes = scores.shape
    if p not in (1, 2):
        raise ValueError(f"{name}: p must be 1 or 2, got {p}")
    if target.ndim > 1 or target.numel() != rows:
        raise RuntimeError(f"{name}: expected {rows} targets, got shape {tuple(target.shape)}")
    if weight is not None and weight.shape != (classes,):
        raise RuntimeError(f"{name}: expected {classes} weights, got shape {tuple(weight.shape)}")
    if p == 1 and weight is None and input.is_cpu and not isinstance(margin, Tensor):
        op = PairMargins(name, as_number(margin, name), reduction)
        losses = op(scores, target if target.ndim else target.reshape(1))
        return losses.reshape(target.shape) if reduction == "none" else losses
    labels = CheckedIndices(name, classes)(target.reshape(rows, 1))
    shortfall = (margin - scores.gather(1, labels) + scores).relu()
    shortfall = shortfall.masked_fill(labels == lucid.arange(classes, device=input.device), 0)
    losses = (shortfall if p == 1 else shortfall * shortfall).mean(1)
    if weight is not None:
        losses = losses * weight[labels.squeeze(1)]
    return apply_reduction(losses.reshape(target.shape), reduction)


def multilabel_margin_loss(
    input: Tensor,
    target: Tensor,
    size_average: bool | None = None,
    reduce: bool | None = None,
    reduction: str = "mean",
) -> Tensor:
    """Return the sum of `max(0, 1 - x[j] + x[i])` over target classes j and others i, over C.

    `input` is (N, C) or (C,). Each row of `target`, as large, lists classes up to its first -1.
    """
    name = "multilabel_margin_loss"
    reduction = resolve_reduction(name, reduction, size_average, reduce)
    scores, target = _as_batch(name, input), as_indices(name, target, "target")
    if (target.shape or (1,)) != (input.shape or (1,)):
        raise RuntimeError(
            f"{name}: the target has shape {tuple(target.shape)} and the input {tuple(input.shape)}"
        )
    wide = scores.to(lucid.promote_types(scores.dtype, lucid.float32))
    labels = target if target.ndim == 2 else target.reshape(scores.shape)
    losses = PairMargins(name, 1.0, reduction)(wide, labels).to(scores.dtype)
    return losses.reshape(input.shape[:-1]) if reduction == "none" else losses


def _triplet_loss(
    name: str,
    triplet: tuple[Tensor, Tensor, Tensor],
    distance: Callable[[Tensor, Tensor], Tensor],
    margin: float,
    swap: bool,
) -> Tensor:
    anchor, positive, negative = triplet
    if not margin > 0:
        raise ValueError(f"{name}: margin must be positive, got {margin}")
    _require_one_rank(name, anchor=anchor, positive=positive, negative=negative)
    near, far = distance(anchor, positive), distance(anchor, negative)
    if swap:
        far = lucid.minimum(far, distance(positive, negative))
    return (margin + near - far).clamp(min=0)


def triplet_margin_loss(
    anchor: Tensor,
    positive: Tensor,
    negative: Tensor,
    margin: float = 1.0,
    p: float = 2,
    eps: float = 1e-6,
    swap: bool = False,
    size_average: bool | None = None,
    reduce: bool | None = None,
    reduction: str = "mean",
) -> Tensor:
    """Return `max(0, margin + d(anchor, positive) - d(anchor, negative))`, in the `p`-norm.

    With `swap`, the negative's distance is that to the nearer of the other two.
    """
    name = "triplet_margin_loss"
    reduction = resolve_reduction(name, reduction, size_average, reduce)
    distance = partial(pairwise_distance, p=p, eps=eps)
    losses = _triplet_loss(name, (anchor, positive, negative), distance, margin, swap)
    return apply_reduction(losses, reduction)


def triplet_margin_with_distance_loss(
    anchor: Tensor,
    positive: Tensor,
    negative: Tensor,
    *,
    distance_function: Callable[[Tensor, Tensor], Tensor] | None = None,
    margin: float = 1.0,
    swap: bool = False,
    reduction: str = "mean",
) -> Tensor:
    """Return `triplet_margin_loss` under any distance, by default `pairwise_distance`."""
    name = "triplet_margin_with_distance_loss"
    reduction = resolve_reduction(name, reduction)
    distance = pairwise_distance if distance_function is None else distance_function
    losses = _triplet_loss(name, (anchor, positive, negative), distance, margin, swap)
    return apply_reduction(losses, reduction)

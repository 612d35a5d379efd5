"""The CTC loss."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial

import numpy as np

import lucid
from lucid._tensor import Tensor
from lucid._tensor.levels import looping
from lucid.nn._kernel.ctc import Ctc
from lucid.nn._kernel.rows import CheckedIndices
from lucid.nn.functional._arguments import as_indices, require_floating
from lucid.nn.functional._reduction import apply_reduction, resolve_reduction

__all__ = ["ctc_loss"]

Lengths = Tensor | Sequence[int] | int


def _read_lengths(role: str, given: Lengths, batch: int, most: int) -> np.ndarray:
    lengths = np.asarray(given).reshape(-1)
    if lengths.dtype.kind not in "iu" or len(lengths) != batch:
        raise RuntimeError(
            f"ctc_loss: {role} must hold {batch} integers, got {len(lengths)} of {lengths.dtype}"
        )
    for length in (lengths.min(), lengths.max()):
        if not 0 <= length <= most:
            raise RuntimeError(f"ctc_loss: {role} must lie between 0 and {most}, got {length}")
    return lengths.astype(np.int64)


def _label_states(targets: Tensor, lengths: np.ndarray, blank: int) -> Tensor:
    """Return each sequence's labels with a blank around each, padded with more blanks."""
    if targets.ndim == 2 and targets.shape[0] == len(lengths):
        starts = np.arange(len(lengths)) * targets.shape[1]
    elif targets.ndim == 1 and targets.shape[0] == lengths.sum():
        starts = np.cumsum(lengths) - lengths
    else:
        raise RuntimeError(
            f"ctc_loss: targets must have shape ({len(lengths)}, S) or ({lengths.sum()},), "
            f"got {tuple(targets.shape)}"
        )
    state = np.arange(2 * lengths.max() + 1)
    is_label = (state % 2 == 1) & (state < 2 * lengths[:, None])
    position = np.where(is_label, starts[:, None] + state // 2, targets.numel())
    labels = lucid.cat([targets.reshape(-1), targets.new_full((1,), blank)])
    return labels[lucid.tensor(position, device=targets.device)]


@looping
def ctc_loss(
    log_probs: Tensor,
    targets: Tensor,
    input_lengths: Lengths,
    target_lengths: Lengths,
    blank: int = 0,
    reduction: str = "mean",
    zero_infinity: bool = False,
) -> Tensor:
    """Return the negative log-probability of each target, over all its alignments to the frames.

    `log_probs` is (T, N, C) or (T, C). `targets` is (N, S), padded, or all targets end to end.
    "mean" first divides each loss by its target's length. A target that is too long to align has
    an infinite loss, or 0 with `zero_infinity`. The lengths are read on the host, so keep them on
    the CPU. The gradient is the true one for any `log_probs`, normalized or not.
    """
    reduction = resolve_reduction("ctc_loss", reduction)
    require_floating("ctc_loss", log_probs, "log_probs")
    if log_probs.ndim not in (2, 3) or not log_probs.numel():
        raise RuntimeError(
            "ctc_loss: log_probs must have shape (T, N, C) or (T, C) and not be empty, "
            f"got {tuple(log_probs.shape)}"
        )
    targets = as_indices("ctc_loss", targets, "targets").to(log_probs.device)
    scores = log_probs.to(lucid.promote_types(log_probs.dtype, lucid.float32))
    if log_probs.ndim == 2:
        scores, targets = scores.unsqueeze(1), targets.reshape(1, targets.numel())
    frames, batch, classes = scores.shape
    if not 0 <= blank < classes:
        raise RuntimeError(f"ctc_loss: blank must be one of the {classes} classes, got {blank}")
    durations = _read_lengths("input_lengths", input_lengths, batch, frames)
    lengths = _read_lengths("target_lengths", target_lengths, batch, (1, *targets.shape)[-1])

    on_device = partial(lucid.tensor, device=scores.device)
    labels = CheckedIndices("ctc_loss", classes)(_label_states(targets, lengths, blank))
    state, last = np.arange(labels.shape[1]), 2 * lengths[:, None]
    live = on_device(np.arange(frames)[:, None, None] < durations[:, None])
    skips = labels != labels[:, on_device(np.where(state < 2, state, state - 2))]
    ends = on_device((state == last) | (state == last - 1))
    losses = Ctc()(scores.gather(2, labels.expand(frames, -1, -1)), live, skips, ends)
    if zero_infinity:
        losses = losses.masked_fill(losses.isinf(), 0)
    if reduction == "mean":
        losses = losses / on_device(np.maximum(lengths, 1))
    return apply_reduction(losses.reshape(log_probs.shape[1:-1]), reduction).to(log_probs.dtype)

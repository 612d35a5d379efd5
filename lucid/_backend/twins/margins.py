"""The hinge loss over all pairs of a target class and another.

`labels` holds one target for each row of `scores`, or rows that list targets up to their first -1.
A class out of range raises an error that names the `caller`.
"""

from collections.abc import Iterator

import numpy as np

from lucid._backend.twins.dispatch import accelerated
from lucid._backend.twins.rows import check_range


def _gaps(
    caller: str, scores: np.ndarray, labels: np.ndarray, margin: float
) -> Iterator[tuple[np.ndarray, np.ndarray, np.ndarray]]:
    """Yield the rows that have a further target, those targets, and the others' shortfalls."""
    lists = labels[:, None] if labels.ndim == 1 else labels
    listed = ((lists == -1).cumsum(1) == 0) | (labels.ndim == 1)
    check_range(caller, lists[listed], scores.shape[1])
    is_other = np.ones(scores.shape, bool)
    is_other[listed.nonzero()[0], lists[listed]] = False
    for k in range(listed.sum(1).max(initial=0)):
        (rows,) = listed[:, k].nonzero()
        targets = lists[rows, k]
        gaps = margin - scores[rows, targets, None] + scores[rows]
        yield rows, targets, np.where(is_other[rows], gaps, 0)


@accelerated
def pair_margins(
    caller: str, scores: np.ndarray, labels: np.ndarray, margin: float, reduction: str
) -> np.ndarray:
    """Reduce each row's sum of `max(0, margin - x[target] + x[other])`, over the classes."""
    losses = np.zeros(len(scores))
    for rows, _, gaps in _gaps(caller, scores, labels, margin):
        losses[rows] += np.maximum(gaps, 0).sum(1) / scores.shape[1]
    total = losses.sum() / (len(losses) if reduction == "mean" else 1)
    return np.asarray(losses if reduction == "none" else total, scores.dtype)


@accelerated
def pair_margin_counts(
    caller: str, scores: np.ndarray, labels: np.ndarray, margin: float
) -> np.ndarray:
    """Return the derivatives of each row's sum."""
    counts = np.zeros_like(scores)
    for rows, targets, gaps in _gaps(caller, scores, labels, margin):
        counts[rows] += gaps > 0
        counts[rows, targets] -= (gaps > 0).sum(1)
    return counts

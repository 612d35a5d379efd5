"""The hinge loss over all pairs of a target class and another."""

import numpy as np

from lucid._backend.twins.dispatch import accelerated


@accelerated
def pair_margins(scores: np.ndarray, labels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return each row's sum of `max(0, 1 - x[target] + x[other])`, and its derivatives.

    A row of `labels` lists that row's targets, up to its first -1.
    """
    listed = (labels == -1).cumsum(1) == 0
    is_other = np.ones(scores.shape, bool)
    is_other[listed.nonzero()[0], labels[listed]] = False
    losses, slopes = np.zeros(len(scores)), np.zeros_like(scores)
    for k in range(listed.sum(1).max(initial=0)):
        (rows,) = listed[:, k].nonzero()
        targets = labels[rows, k]
        gaps = np.where(is_other[rows], 1 - scores[rows, targets, None] + scores[rows], 0)
        losses[rows] += np.maximum(gaps, 0).sum(1)
        slopes[rows] += gaps > 0
        slopes[rows, targets] -= (gaps > 0).sum(1)
    return losses.astype(scores.dtype), slopes

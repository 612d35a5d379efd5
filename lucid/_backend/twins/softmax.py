"""Softmax along one axis, which must not be empty, and the cross-entropy that is built on it.

Cross-entropy takes logits (N, C) and int64 class indices (N,). Each row's target is a distribution
of mass: `1 - smoothing` on its class and `smoothing` spread over all classes, times the classes'
weights. Its loss is the sum of mass times -log(softmax).
"""

import numpy as np

from lucid._backend.gpu import out_of_range
from lucid._backend.twins.dispatch import accelerated

__all__ = [
    "checked_classes", "cross_entropy", "cross_entropy_backward", "log_of_softmax_backward",
    "softmax", "softmax_backward",
]  # fmt: skip


def _total(x: np.ndarray, axis: int) -> np.ndarray:
    return x.sum(axis, np.float64, keepdims=True).astype(x.dtype)


@accelerated
def softmax(x: np.ndarray, axis: int, log: bool) -> np.ndarray:
    """Return exp(x) divided by its sum along `axis`, or the logarithm of that."""
    shifted = x - x.max(axis, keepdims=True)
    powers = np.exp(shifted)
    total = _total(powers, axis)
    return shifted - np.log(total) if log else powers / total


@accelerated
def softmax_backward(grad: np.ndarray, out: np.ndarray, axis: int, log: bool) -> np.ndarray:
    """Return the gradient of the input of `softmax`, given its output."""
    if log:
        return grad - np.exp(out) * _total(grad, axis)
    return out * (grad - _total(grad * out, axis))


@accelerated
def log_of_softmax_backward(grad: np.ndarray, out: np.ndarray, axis: int) -> np.ndarray:
    """Return the gradient of the input of `softmax`, given its output and that of `log(out)`."""
    return grad - out * _total(grad, axis)


def checked_classes(
    name: str, target: np.ndarray, classes: int, ignore_index: int
) -> tuple[np.ndarray, np.ndarray]:
    """Return which rows count, and their classes with 0 for the other rows."""
    kept = target != ignore_index
    picked = np.where(kept, target, 0)
    outside = (picked < 0) | (picked >= classes)
    if outside.any():
        raise out_of_range(name, int(picked[outside][0]), classes)
    return kept, picked


@accelerated
def cross_entropy(
    logits: np.ndarray,
    target: np.ndarray,
    weight: np.ndarray | None,
    ignore_index: int,
    smoothing: float,
) -> tuple[np.ndarray, np.ndarray, float, float]:
    """Return the losses (N,), statistics (N, 2), the sum of the losses and that of their weights.

    A row's statistics are its maximum and the logarithm of its sum of exp(logit - maximum).
    An ignored row has zeros for all of these.
    """
    rows, classes = logits.shape
    kept, picked = checked_classes("cross_entropy", target, classes, ignore_index)
    if weight is None:
        weight = np.ones(classes, logits.dtype)
    top = np.fmax.reduce(logits, 1, keepdims=True, initial=-np.inf)
    shifted = logits - top
    log_total = np.log(np.exp(shifted).sum(1, np.float64, keepdims=True)).astype(logits.dtype)
    losses = (1 - smoothing) * weight[picked] * (log_total[:, 0] - shifted[np.arange(rows), picked])
    if smoothing:
        losses += smoothing / classes * (weight * (log_total - shifted)).sum(1, np.float64)
    losses = np.where(kept, losses, 0)
    total_weight = float(weight[picked[kept]].sum(dtype=np.float64))
    statistics = np.where(kept[:, None], np.hstack([top, log_total]), 0)
    return losses, statistics, float(losses.sum(dtype=np.float64)), total_weight


@accelerated
def cross_entropy_backward(
    grad: np.ndarray,
    logits: np.ndarray,
    target: np.ndarray,
    weight: np.ndarray | None,
    statistics: np.ndarray,
    ignore_index: int,
    smoothing: float,
) -> np.ndarray:
    """Return the gradient of the logits, given that of each row's loss, (N,), or of all, ()."""
    rows, classes = logits.shape
    kept, picked = checked_classes("cross_entropy", target, classes, ignore_index)
    if weight is None:
        weight = np.ones(classes, logits.dtype)
    on_class, spread = (1 - smoothing) * weight[picked], smoothing / classes * weight
    result = np.exp(logits - statistics[:, :1] - statistics[:, 1:])
    result *= (on_class + spread.sum())[:, None]
    result[np.arange(rows), picked] -= on_class
    if smoothing:
        result -= spread
    result *= grad.reshape(-1, 1)
    result[~kept] = 0
    return result


def _class_weights(
    target: np.ndarray, weight: np.ndarray | None, classes: int, ignore_index: int, dtype: np.dtype
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    kept, picked = checked_classes("nll_loss", target, classes, ignore_index)
    weights = kept if weight is None else np.where(kept, weight[picked], 0)
    return kept, picked, weights.astype(dtype)


@accelerated
def nll_loss(
    scores: np.ndarray,
    target: np.ndarray,
    weight: np.ndarray | None,
    ignore_index: int,
    reduction: str,
) -> np.ndarray:
    """Return minus the weighted score of each row's class, or the sum or weighted mean of those."""
    rows, classes = scores.shape
    kept, picked, weights = _class_weights(target, weight, classes, ignore_index, scores.dtype)
    losses = np.where(kept, -scores[np.arange(rows), picked] * weights, 0)
    if reduction == "none":
        return losses
    divisor = weights.sum(dtype=np.float64) if reduction == "mean" else 1
    return np.asarray(losses.sum(dtype=np.float64) / divisor, scores.dtype)


@accelerated
def nll_loss_backward(
    grad: np.ndarray,
    target: np.ndarray,
    weight: np.ndarray | None,
    classes: int,
    ignore_index: int,
    reduction: str,
) -> np.ndarray:
    """Return the gradient of the scores. An ignored row gets zeros."""
    kept, picked, weights = _class_weights(target, weight, classes, ignore_index, grad.dtype)
    if reduction == "mean":
        grad = grad / grad.dtype.type(weights.sum(dtype=np.float64))
    result = np.zeros((len(target), classes), weights.dtype)
    result[np.flatnonzero(kept), picked[kept]] = (-weights * grad)[kept]
    return result

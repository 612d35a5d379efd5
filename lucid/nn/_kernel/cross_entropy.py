"""The losses of rows of class scores (N, C) against int64 class indices (N,).

Both operations take `(scores, target, weight)`, where `weight` is (C,) or None and is a constant.
"""

import numpy as np

from lucid._backend import numpy_xp
from lucid._backend.gpu import checked_indices, compiled, mx
from lucid._backend.kinds import mlx_xp
from lucid._backend.twins.softmax import (
    cross_entropy,
    cross_entropy_backward,
    nll_loss,
    nll_loss_backward,
)
from lucid._backend.types import Array, Namespace
from lucid._graph import Dtypes, Operation
from lucid._ops.reductions import LogSoftmax, Softmax

__all__ = ["CrossEntropy", "NllLoss"]

Gradients = tuple[Array, None, None]


class _ClassLoss(Operation):
    """What the two share: ignored rows, class weights and the reduction."""

    _dtypes = Dtypes.MATCH
    _per_example = (0, 1)

    def __init__(self, ignore_index: int, reduction: str) -> None:
        self.ignore_index = ignore_index
        self.reduction = reduction

    def _classes_on_gpu(self, name: str, target: Array, classes: int) -> Array:
        return checked_indices(target, classes, name, wrap=False, ignored=self.ignore_index)

    def _can_fold(self, *arrays: Array) -> bool:
        return self.reduction == "none"

    def by_rows(self, xp: Namespace, scores: Array, target: Array, weight: Array) -> Array:
        """Reduce in a step of its own, so that `vmap` can join the rows of all examples."""
        losses = xp.apply(self._with(reduction="none"), scores, target, weight)
        total = xp.sum(_wide(xp, losses))
        if self.reduction == "mean":
            total = total / xp.sum(self._row_weights(xp, target, weight, total.dtype))
        return xp.astype(total, losses.dtype)

    def _row_weights(self, xp: Namespace, target: Array, weight: Array, dtype: object) -> Array:
        """The weight of each row's class, or 0 for an ignored row."""
        kept = target != self.ignore_index
        if weight is None:
            return xp.astype(kept, dtype)
        picked = xp.take(weight, xp.clip(target, 0, weight.shape[0] - 1), axis=0)
        return xp.astype(xp.where(kept, picked, 0), dtype)

    def _reduced(self, xp: Namespace, losses: Array, target: Array, row_weights: Array) -> Array:
        losses = xp.where(target != self.ignore_index, losses, 0)
        if self.reduction == "none":
            return losses
        return xp.sum(losses) / xp.sum(row_weights) if self.reduction == "mean" else xp.sum(losses)

    def _row_gradients(self, xp: Namespace, grad: Array, target: Array, weights: Array) -> Array:
        """The gradient of each row's loss, as a column."""
        if self.reduction == "mean":
            # With every row ignored there is nothing to divide by, and no gradient to give.
            counted = xp.any(target != self.ignore_index)
            grad = grad / xp.where(counted, xp.sum(weights), 1)
        return xp.expand_dims(xp.where(target != self.ignore_index, grad, 0), 1)


def _wide(xp: Namespace, x: Array) -> Array:
    return xp.astype(x, xp.float32) if x.itemsize < 4 else x


def _is_target(xp: Namespace, target: Array, classes: int) -> Array:
    return xp.expand_dims(target, 1) == xp.arange(classes)


class CrossEntropy(_ClassLoss):
    """Log-softmax and `NllLoss` in one, with label smoothing."""

    statistics: Array

    def __init__(self, ignore_index: int, reduction: str, smoothing: float) -> None:
        super().__init__(ignore_index, reduction)
        self.smoothing = smoothing

    def cpu(self, logits: Array, target: Array, weight: Array) -> Array:
        losses, statistics, total, total_weight = cross_entropy(
            logits, target, weight, self.ignore_index, self.smoothing
        )
        self.save(statistics=statistics)
        divisor = total_weight if self.reduction == "mean" else 1.0
        self.divisor = np.array(divisor, np.promote_types(logits.dtype, np.float32))
        if self.reduction == "none":
            return losses
        return np.asarray(total / divisor if divisor else np.nan, logits.dtype)

    def gpu(self, logits: Array, target: Array, weight: Array) -> Array:
        wide, classes = _wide(mlx_xp(), logits), logits.shape[1]
        picked = self._classes_on_gpu("cross_entropy", target, classes)
        row_weights = self._row_weights(mlx_xp(), target, weight, wide.dtype)
        losses = row_weights * mx.fast.cross_entropy(wide, picked) if wide.size else row_weights
        if self.smoothing:
            surprise = -LogSoftmax(1).gpu(wide)
            spread = (surprise if weight is None else surprise * weight).sum(1) / classes
            losses = (1 - self.smoothing) * losses + self.smoothing * spread
        return self._reduced(mlx_xp(), losses, target, row_weights).astype(logits.dtype)

    def __grad__(
        self, xp: Namespace, grad: Array, logits: Array, target: Array, weight: Array
    ) -> Gradients:
        logits, classes = _wide(xp, logits), logits.shape[1]
        kept = xp.expand_dims(target != self.ignore_index, 1)
        row_weights = self._row_weights(xp, target, weight, logits.dtype)
        mass = xp.where(_is_target(xp, target, classes), xp.expand_dims(row_weights, 1), 0)
        if self.smoothing:
            spread = self.smoothing / classes * (1 if weight is None else weight)
            mass = (1 - self.smoothing) * mass + spread
        probabilities = xp.apply(Softmax(1), xp.where(kept, logits, 0))
        slope = probabilities * xp.sum(mass, axis=1, keepdims=True) - mass
        return slope * self._row_gradients(xp, grad, target, row_weights), None, None

    def __grad_cpu__(self, grad: Array, logits: Array, target: Array, weight: Array) -> Gradients:
        scaled = numpy_xp.asarray(grad / self.divisor)
        slope = cross_entropy_backward(
            scaled, logits, target, weight, self.statistics, self.ignore_index, self.smoothing
        )
        return slope, None, None

    def __grad_gpu__(self, grad: Array, logits: Array, target: Array, weight: Array) -> Gradients:
        options = self.ignore_index, self.reduction, self.smoothing
        return _gradient_on_gpu(grad, logits, target, weight, *options), None, None

    def __flops__(self, logits: Array, target: Array, weight: Array) -> int:
        return int(4 * logits.size)


@compiled
def _gradient_on_gpu(
    grad: Array,
    logits: Array,
    target: Array,
    weight: Array,
    ignore_index: int,
    reduction: str,
    smoothing: float,
) -> Array:
    op = CrossEntropy(ignore_index, reduction, smoothing)
    return op.__grad__(mlx_xp(), grad, logits, target, weight)[0].astype(logits.dtype)


class NllLoss(_ClassLoss):
    """Minus the weighted score of each row's class."""

    saves = (1, 2)

    def cpu(self, scores: Array, target: Array, weight: Array) -> Array:
        self.classes = scores.shape[1]
        return nll_loss(scores, target, weight, self.ignore_index, self.reduction)

    def gpu(self, scores: Array, target: Array, weight: Array) -> Array:
        xp, self.classes = mlx_xp(), scores.shape[1]
        picked = self._classes_on_gpu("nll_loss", target, self.classes)
        chosen = _wide(xp, xp.take_along_axis(scores, xp.expand_dims(picked, 1), axis=1)[:, 0])
        row_weights = self._row_weights(xp, target, weight, chosen.dtype)
        return self._reduced(xp, -chosen * row_weights, target, row_weights).astype(scores.dtype)

    def _slopes(self, xp: Namespace, grad: Array, target: Array, weight: Array) -> Array:
        """The gradient of each row's chosen score, as a column."""
        grad = _wide(xp, grad)
        row_weights = self._row_weights(xp, target, weight, grad.dtype)
        return -xp.expand_dims(row_weights, 1) * self._row_gradients(xp, grad, target, row_weights)

    def __grad__(self, xp: Namespace, grad: Array, target: Array, weight: Array) -> Gradients:
        slopes = self._slopes(xp, grad, target, weight)
        return xp.where(_is_target(xp, target, self.classes), slopes, 0), None, None

    def __grad_cpu__(self, grad: Array, target: Array, weight: Array) -> Gradients:
        options = self.classes, self.ignore_index, self.reduction
        return nll_loss_backward(grad, target, weight, *options), None, None

    def __flops__(self, scores: Array, target: Array, weight: Array) -> int:
        return int(2 * target.size)

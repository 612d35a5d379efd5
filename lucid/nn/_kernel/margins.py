"""The hinge loss over all pairs of classes, without an array of the pairs."""

from __future__ import annotations

from lucid._backend.twins.margins import pair_margin_counts, pair_margins
from lucid._backend.types import Array, Namespace
from lucid._graph import Dtypes, HostOperation


class PairMargins(HostOperation):
    """The kernel `pair_margins`, of scores (N, C) and labels (N,) or (N, C)."""

    _dtypes = Dtypes.MATCH
    _piecewise = True
    _per_example = (0, 1)

    def __init__(self, caller: str, margin: float, reduction: str) -> None:
        self.caller, self.margin, self.reduction = caller, margin, reduction

    def cpu(self, scores: Array, labels: Array) -> Array:
        return pair_margins(self.caller, scores, labels, self.margin, self.reduction)

    def _can_fold(self, *arrays: Array) -> bool:
        return self.reduction == "none"

    def _composed(self, xp: Namespace, scores: Array, labels: Array) -> Array:
        losses = xp.apply(self._with(reduction="none"), scores, labels)
        return xp.mean(losses) if self.reduction == "mean" else xp.sum(losses)

    def __grad__(
        self, xp: Namespace, grad: Array, scores: Array, labels: Array
    ) -> tuple[Array, None]:
        rows, classes = scores.shape
        share = grad / (classes * max(rows, 1) if self.reduction == "mean" else classes)
        counts = xp.apply(_Counts(self.caller, self.margin), xp.stop_gradient(scores), labels)
        return xp.multiply(counts, share[:, None] if self.reduction == "none" else share), None


class _Counts(HostOperation):
    _per_example, _stops = (0, 1), True

    def __init__(self, caller: str, margin: float) -> None:
        self.caller, self.margin = caller, margin

    def cpu(self, scores: Array, labels: Array) -> Array:
        return pair_margin_counts(self.caller, scores, labels, self.margin)

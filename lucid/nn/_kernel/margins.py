"""The hinge loss over all pairs of classes, without an array of the pairs."""

from __future__ import annotations

from lucid._backend.twins.margins import pair_margins
from lucid._backend.types import Array, Namespace
from lucid._graph import HostOperation


class PairMargins(HostOperation):
    """The two results of the kernel `pair_margins`, of which only the first has a gradient."""

    saves = ("out",)
    _piecewise = True
    _per_example = (0, 1)

    def cpu(self, scores: Array, labels: Array) -> tuple[Array, Array]:
        return pair_margins(scores, labels)

    def __grad__(
        self, xp: Namespace, grads: tuple[Array, Array], out: tuple[Array, Array]
    ) -> tuple[Array, None]:
        return xp.multiply(grads[0][:, None], xp.stop_gradient(out[1])), None

"""Padding with a constant."""

from __future__ import annotations

from collections.abc import Sequence

from lucid._backend.types import Array, Namespace
from lucid._graph import Complex, Operation


class ConstantPad(Operation):
    """Adds `(before, after)` entries, none negative, around each axis."""

    saves = ()
    _complex = Complex.OWN

    def __init__(self, widths: Sequence[tuple[int, int]], value: complex) -> None:
        self.widths = list(widths)
        self.value = value

    def forward(self, xp: Namespace, x: Array) -> Array:
        return xp.pad(x, self.widths, value=self.value)

    def __grad__(self, xp: Namespace, grad: Array) -> tuple[Array]:
        spans = zip(self.widths, grad.shape, strict=True)
        return (grad[tuple(slice(before, size - after) for (before, after), size in spans)],)

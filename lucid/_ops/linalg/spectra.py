"""Eigenvalues and singular values, with their vectors.

The gradients of vectors divide by the gaps between values. Where two values coincide they are not
finite, unless the loss cannot tell the two vectors apart.
"""

import numpy as np

from lucid._backend.types import Array, Namespace
from lucid._ops.arithmetic import Grads
from lucid._ops.linalg import routines
from lucid._ops.linalg.base import (
    Iterative,
    adjoint,
    conj,
    diagonal,
    embedded,
    is_complex,
    offsets,
)
from lucid._ops.linalg.factors import leading_columns, require_invariance
from lucid._ops.linalg.solving import Solve


class _Ties:
    """Tells which pairs of coinciding values the loss does not depend on the split of."""

    def __init__(self, xp: Namespace, values: Array, by_values: Array | None, grad: Array) -> None:
        self.xp, self.values_unused = xp, by_values is None
        self.noise = 2.0 ** (-19 if xp.real(values).itemsize < 8 else -48)
        self.unit = (
            xp.max(_size(xp, values), axis=-1, keepdims=True)[..., None] if values.shape[-1] else 0
        )
        sizes = xp.sum(_size(xp, grad), axis=-2)
        self.pair_sizes = sizes[..., None, :] + sizes[..., :, None]
        self.idle = sizes == 0 if by_values is None else (sizes == 0) & (by_values == 0)
        if getattr(grad, "_varies", False):  # a gradient that is 0 only here excuses nothing
            self.idle, self.values_unused = self.idle & False, False

    def divide(self, numerators: Array, gaps: Array) -> Array:
        """Divide each element off the diagonal, and give 0 for the others and for harmless ties."""
        xp, count = self.xp, gaps.shape[-1]
        harmless = self.idle[..., None, :] & self.idle[..., :, None] & (gaps == 0)
        if self.values_unused:  # then turning two vectors into each other may change nothing
            is_still = _size(xp, numerators) <= 4 * self.noise * self.pair_sizes
            harmless = harmless | (is_still & (_size(xp, gaps) <= self.noise * self.unit))
        skipped = harmless | (offsets(xp, count, count) == 0)
        return xp.where(skipped, 0, numerators / xp.where(skipped, 1, gaps))

    def divisors(self, values: Array) -> Array:
        """Return the values, with 1 for each zero whose vectors nothing uses."""
        return self.xp.where(self.idle & (values == 0), 1, values)


def _size(xp: Namespace, x: Array) -> Array:
    return xp.real(xp.abs(xp.stop_gradient(x)))


def _gaps(values: Array) -> Array:
    return values[..., None, :] - values[..., :, None]


def _require_free_phase(xp: Namespace, name: str, overlaps: Array, grad: Array) -> None:
    if is_complex(overlaps):
        message = (
            f"{name}: the result depends on the complex phase of the vectors, which is "
            "arbitrary, so it has no gradient"
        )
        require_invariance(xp, xp.imag(diagonal(xp, overlaps)), grad, message)


class Spectrum(Iterative):
    """Without `vectors` it gives only the values, sooner, and must not be tracked."""

    saves = ("out",)
    _repeats = True

    def __init__(self, caller: str, vectors: bool = True) -> None:
        self.caller, self.vectors = caller, vectors


class Eigh(Spectrum):
    """Reads the lower triangle."""

    def is_finite(self, a: np.ndarray) -> bool:
        return super().is_finite(a) or super().is_finite(np.tril(a))

    def iterate(self, a: np.ndarray) -> tuple[np.ndarray, ...]:
        return tuple(np.linalg.eigh(a)) if self.vectors else (np.linalg.eigvalsh(a),)

    def __grad__(self, xp: Namespace, grads: Grads, out: tuple[Array, Array]) -> Grads:
        (by_values, by_vectors), (values, vectors) = grads, out
        vectors_h = adjoint(xp, vectors)
        if by_vectors is None and by_values is not None:
            return ((vectors * by_values[..., None, :]) @ vectors_h,)
        overlaps = vectors_h @ by_vectors
        _require_free_phase(xp, "eigh", overlaps, by_vectors)
        middle = _Ties(xp, values, by_values, by_vectors).divide(
            0.5 * (overlaps - adjoint(xp, overlaps)), _gaps(values)
        )
        if by_values is not None:
            middle = middle + embedded(xp, by_values)
        return (vectors @ middle @ vectors_h,)


class Eig(Spectrum):
    def iterate(self, a: np.ndarray) -> tuple[np.ndarray, ...]:
        parts = np.linalg.eig(a) if self.vectors else (np.linalg.eigvals(a),)
        return tuple(part.astype(np.promote_types(a.dtype, np.complex64)) for part in parts)

    def __grad__(self, xp: Namespace, grads: Grads, out: tuple[Array, Array]) -> Grads:
        (by_values, by_vectors), (values, vectors) = grads, out
        vectors_h = adjoint(xp, vectors)
        middle = embedded(xp, xp.zeros_like(values) if by_values is None else by_values)
        if by_vectors is not None:
            overlaps = vectors_h @ by_vectors
            _require_free_phase(xp, "eig", overlaps, by_vectors)
            stretch = xp.real(diagonal(xp, overlaps))[..., None, :]  # lost to the unit lengths
            overlaps = overlaps - vectors_h @ (vectors * stretch)
            ties = _Ties(xp, values, by_values, by_vectors)
            middle = middle + ties.divide(overlaps, _gaps(conj(xp, values)))
        return (xp.apply(Solve(), vectors_h, middle @ vectors_h),)


class Svd(Spectrum):
    """The singular values, then the left and the right vectors, both as columns."""

    def __init__(self, caller: str, vectors: bool, full: bool) -> None:
        self.caller, self.vectors, self.full = caller, vectors, full

    def iterate(self, a: np.ndarray) -> tuple[np.ndarray, ...]:
        if not self.vectors:
            return (routines.singular_values(a),)
        u, values, vh = np.linalg.svd(a) if self.full else routines.reduced_svd(a)
        return values, u, vh.mT.conj()

    def __grad__(self, xp: Namespace, grads: Grads, out: tuple[Array, Array, Array]) -> Grads:
        (by_values, by_u, by_v), (values, u, v) = grads, out
        count = values.shape[-1]
        if by_u is None and by_v is None and by_values is not None:
            return ((u[..., :count] * by_values[..., None, :]) @ adjoint(xp, v[..., :count]),)
        u, by_u = leading_columns(xp, "svd", u, xp.zeros_like(u) if by_u is None else by_u, count)
        v, by_v = leading_columns(xp, "svd", v, xp.zeros_like(v) if by_v is None else by_v, count)
        left, right = adjoint(xp, u) @ by_u, adjoint(xp, v) @ by_v
        both = xp.concat([by_u, by_v], -2)
        _require_free_phase(xp, "svd", left + right, both)
        ties = _Ties(xp, values, by_values, both)
        row, sums = ties.divisors(values)[..., None, :], values[..., None, :] + values[..., None]
        left_turn, right_turn = left - adjoint(xp, left), right - adjoint(xp, right)
        middle = ties.divide(0.5 * (left_turn + right_turn), _gaps(values))
        middle = middle + ties.divide(0.5 * (left_turn - right_turn), sums)
        if by_values is not None:
            middle = middle + embedded(xp, by_values)
        if is_complex(u):
            middle = middle + embedded(xp, diagonal(xp, left_turn) / (2 * row[..., 0, :]))
        front = u @ middle
        if u.shape[-2] > count and grads[1] is not None:
            front = front + (by_u - u @ left) / row
        result = front @ adjoint(xp, v)
        if v.shape[-2] > count and grads[2] is not None:
            result = result + u @ adjoint(xp, (by_v - v @ right) / row)
        return (result,)

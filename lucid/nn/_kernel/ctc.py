"""Connectionist temporal classification, by the forward-backward algorithm."""

from __future__ import annotations

import math

from lucid._backend.types import Array, Namespace
from lucid._graph import Dtypes, Operation

# Stands for log(0). It is finite so that no derivative, of any order, meets inf - inf.
_NEVER = -1e30


def _log_add(xp: Namespace, a: Array, b: Array, c: Array) -> Array:
    top = xp.stop_gradient(xp.maximum(xp.maximum(a, b), c))
    return top + xp.log(xp.exp(a - top) + xp.exp(b - top) + xp.exp(c - top))


def _shifted(xp: Namespace, scores: Array, by: int) -> Array:
    """Move each row's scores `by` states to the right, or to the left if it is negative."""
    states = scores.shape[1]
    padded = xp.pad(scores, [(0, 0), (max(by, 0), max(-by, 0))], value=_NEVER)
    return padded[:, :states] if by > 0 else padded[:, -states:]


class Ctc(Operation):
    """The negative log of the total probability of all paths through each sequence's states.

    The states are the labels with a blank around each. The inputs are the states'
    log-probabilities (T, N, S), and three masks: the frames that exist (T, N, 1), the states that
    can be reached by skipping a blank (N, S), and those in which a path may end (N, S).
    A sequence with no path has an infinite loss and no gradient.
    """

    _dtypes = Dtypes.MATCH

    def _emissions(self, xp: Namespace, scores: Array, live: Array) -> Array:
        return xp.where(live, xp.maximum(scores, _NEVER), 0)

    def _prefixes(self, xp: Namespace, scores: Array, live: Array, skips: Array) -> list[Array]:
        """Return the log-probability of reaching each state, at the start and after each frame."""
        frames, batch, states = scores.shape
        start = xp.pad(xp.zeros((batch, 1), dtype=scores.dtype), [(0, 0), (0, states - 1)], _NEVER)
        found = [start]
        for t in range(frames):
            stay = found[-1]
            skip = xp.where(skips, _shifted(xp, stay, 2), _NEVER)
            arrived = _log_add(xp, stay, _shifted(xp, stay, 1), skip) + scores[t]
            found.append(xp.where(live[t], arrived, stay))
        return found

    def _total(self, xp: Namespace, last: Array, ends: Array) -> Array:
        last = xp.where(ends, last, _NEVER)
        top = xp.stop_gradient(xp.max(last, axis=1, keepdims=True))
        return top + xp.log(xp.sum(xp.exp(last - top), axis=1, keepdims=True))

    def forward(
        self, xp: Namespace, scores: Array, live: Array, skips: Array, ends: Array
    ) -> Array:
        prefixes = self._prefixes(xp, self._emissions(xp, scores, live), live, skips)
        total = self._total(xp, prefixes[-1], ends)[:, 0]
        return xp.where(total < _NEVER / 2, math.inf, -total)

    def __grad__(
        self, xp: Namespace, grad: Array, scores: Array, live: Array, skips: Array, ends: Array
    ) -> tuple[Array, None, None, None]:
        scores = self._emissions(xp, scores, live)
        prefixes = self._prefixes(xp, scores, live, skips)
        total = self._total(xp, prefixes[-1], ends)
        suffixes = [xp.where(ends, xp.zeros_like(prefixes[0]), _NEVER)]
        for t in range(scores.shape[0] - 1, 0, -1):
            stay = suffixes[-1] + scores[t]
            skip = _shifted(xp, xp.where(skips, stay, _NEVER), -2)
            left = _log_add(xp, stay, _shifted(xp, stay, -1), skip)
            suffixes.append(xp.where(live[t], left, suffixes[-1]))
        log_share = xp.stack(prefixes[1:]) + xp.stack(suffixes[::-1]) - total
        share = xp.exp(xp.where(live & ~(total < _NEVER / 2), log_share, _NEVER))
        return -xp.expand_dims(grad, 1) * share, None, None, None

    def __flops__(self, scores: Array, *masks: Array) -> int:
        return 12 * scores.size

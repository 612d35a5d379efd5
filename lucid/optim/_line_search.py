"""A line search for the strong Wolfe conditions (Nocedal and Wright, algorithms 3.5 and 3.6)."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import NamedTuple

from lucid._tensor import Tensor

__all__: list[str] = []

_DECREASE, _CURVATURE = 1e-4, 0.9


class Probe(NamedTuple):
    """The loss at distance `t` along the search direction, its slope there, and its gradient."""

    t: float
    loss: float
    slope: float
    grad: Tensor


def _cubic_minimum(a: Probe, b: Probe, low: float, high: float) -> float:
    """Minimize the cubic through two probes within [low, high], or bisect if it has no minimum."""
    try:
        d1 = a.slope + b.slope - 3 * (a.loss - b.loss) / (a.t - b.t)
        d2 = math.copysign(math.sqrt(d1 * d1 - a.slope * b.slope), b.t - a.t)
        t = b.t - (b.t - a.t) * (b.slope + d2 - d1) / (b.slope - a.slope + 2 * d2)
    except (ValueError, ZeroDivisionError):
        t = math.nan
    return (low + high) / 2 if math.isnan(t) else min(max(t, low), high)


def strong_wolfe(
    probe: Callable[[float], Probe], start: Probe, t: float, resolution: float, budget: int
) -> Probe:
    """Return a probe that lowers the loss enough and flattens its slope, or the best one found.

    The search tries `t` first and then at most `budget` more distances. It gives up on a bracket
    narrower than `resolution`. A loss that is not finite counts as a step too far.
    """

    def too_far(point: Probe) -> bool:
        return not point.loss <= start.loss + _DECREASE * point.t * start.slope

    def flat(point: Probe) -> bool:
        return abs(point.slope) <= -_CURVATURE * start.slope

    # Walk outwards until two probes bracket an acceptable distance.
    previous, current, used = start, probe(t), 0
    while True:
        if used >= budget:
            return current if current.loss < start.loss else previous
        if too_far(current) or (used > 1 and current.loss >= previous.loss):
            break
        if flat(current):
            return current
        if current.slope >= 0:
            break
        nearest = current.t + 0.01 * (current.t - previous.t)
        t = _cubic_minimum(previous, current, nearest, 10 * current.t)
        previous, current, used = current, probe(t), used + 1

    # Narrow the bracket. `best` has the lower loss, and the loss falls from it towards `other`.
    best, other = (current, previous) if current.loss < previous.loss else (previous, current)
    crowded_before = False
    for _ in range(used, budget):
        low, high = sorted((best.t, other.t))
        if high - low < resolution:
            break
        t, margin = _cubic_minimum(best, other, low, high), 0.1 * (high - low)
        crowded = min(t - low, high - t) < margin
        if crowded and (crowded_before or not low < t < high):  # too little progress: step inside
            t, crowded = min(max(t, low + margin), high - margin), False
        crowded_before = crowded
        point = probe(t)
        if too_far(point) or point.loss >= best.loss:
            best, other = (point, best) if point.loss < best.loss else (best, point)
            continue
        if flat(point):
            return point
        if point.slope * (other.t - best.t) >= 0:
            other = best
        best = point
    return best

"""Expressions in gamma functions, arranged so that they do not cancel for large arguments.

They take float64 tensors. Each `where` has harmless inputs on the side that it drops, so that no
NaN reaches a gradient.
"""

import math
from typing import Any

import lucid
from lucid import Tensor
from lucid.distributions._maths import LOG_ROOT_TWO_PI, Elementwise, polynomial

#: From here on, three terms of Stirling's series are exact.
_LARGE = 100.0


def _far_gap(step: Any) -> Any:
    """Return `digamma_gap(1 / step)` for a small step."""
    return step * (0.5 + step * polynomial(step * step, [1 / 12, -1 / 120, 1 / 252]))


class GammaTerms(Elementwise):
    """`gamma_log_density` plus `lgamma(min(a, _LARGE))`. For a large `a`, it expands about `a`."""

    @staticmethod
    def _parts(xp: Any, a: Any, x: Any, log_x: Any) -> tuple[Any, ...]:
        """Return where `a` is large, where `x` is near it, the centre and `log(x / centre)`."""
        large = a > _LARGE
        centre, near = xp.where(large, a, 1), large & (x > 0.5 * a)
        close = xp.log1p(xp.where(near, x - a, 0) / centre)
        return large, near, centre, xp.where(near, close, log_x - xp.log(centre))

    def forward(self, xp: Any, a: Any, x: Any, log_x: Any) -> Any:
        large, _, centre, logs = self._parts(xp, a, x, log_x)
        step = 1 / centre
        series = step * polynomial(step * step, [1 / 12, -1 / 360, 1 / 1260])
        peak = series + 0.5 * xp.log(centre) + (LOG_ROOT_TWO_PI - math.lgamma(_LARGE))
        power = xp.where(a == 1, 0, (a - 1) * logs)
        return power - xp.where(large, (x - a) + peak, x)

    def __grad__(self, xp: Any, grad: Any, a: Any, x: Any, log_x: Any) -> Any:
        large, near, centre, logs = self._parts(xp, a, x, log_x)
        by_a = xp.where(xp.isinf(logs), 0, logs) + xp.where(large, _far_gap(1 / centre), 0)
        by_x = xp.where(near, (a - x - 1) / xp.where(near, x, 1), -1)
        return grad * by_a, grad * by_x, grad * xp.where(near, 0, a - 1)


def gamma_log_density(a: Tensor, x: Tensor, log_x: Tensor) -> Tensor:
    """Return `(a - 1) log(x) - x - lgamma(a)`. The logarithm serves where `x` has underflowed."""
    return GammaTerms()(a, x, log_x) - a.clamp(max=_LARGE).lgamma()


def log_peak(a: Tensor) -> Tensor:
    """Return the log-density at `a` of the standard gamma distribution of shape `a`."""
    return gamma_log_density(a, a, a.log())


def beta_log_density(
    a: Tensor, b: Tensor, shares: tuple[Tensor, ...], logs: tuple[Tensor, ...]
) -> Tensor:
    """Return `(a - 1) log(x) + (b - 1) log(y) - log B(a, b)`, for `shares` x + y = 1."""
    total = a + b
    log_total = total.log()
    first, second = (
        gamma_log_density(shape, total * x, log_total + log_x)
        for shape, x, log_x in zip((a, b), shares, logs, strict=True)
    )
    return first + second + log_total - log_peak(total)


def digamma_gap(a: Tensor) -> Tensor:
    """Return `log(a) - digamma(a)`: how far the mean logarithm is below that of the mean."""
    large = a > _LARGE
    near = a.where(~large, 1)
    return _far_gap(1 / a.where(large, 1)).where(large, near.log() - near.digamma())


def gamma_entropy(a: Tensor) -> Tensor:
    return (a - 1) * digamma_gap(a) - log_peak(a)


def log_rising(x: Tensor, step: Tensor | float) -> Tensor:
    """Return `lgamma(x + step) - lgamma(x)`."""
    end = x + step
    return (x - 1) * (step / x).log1p() + step * (end.log() - 1) - (log_peak(end) - log_peak(x))


def digamma_rising(x: Tensor, step: Tensor | float) -> Tensor:
    """Return `digamma(x + step) - digamma(x)`."""
    return (step / x).log1p() + (digamma_gap(x) - digamma_gap(x + step))


def lgamma_bend(x: Tensor, step: Tensor) -> Tensor:
    """Return `lgamma(x + 2 step) - 2 lgamma(x + step) + lgamma(x)`."""
    short, middle = step < 2e-3 * x, x + step
    square = step.where(short, 0).square()
    series = square * (middle.polygamma(1) + square * middle.polygamma(3) / 12)
    return series.where(short, log_rising(middle, step) - log_rising(x, step))


def sums_of_others(x: Tensor) -> Tensor:
    """Return the sum along the last axis less each element, without subtracting."""
    none = lucid.zeros_like(x[..., :1])
    before = lucid.cat([none, x[..., :-1]], -1).cumsum(-1)
    return before + lucid.cat([x[..., 1:], none], -1).flip(-1).cumsum(-1).flip(-1)

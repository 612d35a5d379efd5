"""Elementary functions that keep their digits, and finite gradients, at the extremes."""

import math
from collections.abc import Sequence
from typing import Any

import lucid
from lucid import Tensor
from lucid.nn.functional import logsigmoid as log_sigmoid

__all__ = ["log_sigmoid"]

LOG_TWO = math.log(2)
LOG_ROOT_TWO_PI = 0.5 * math.log(2 * math.pi)
EULER = 0.5772156649015329


def sum_last(x: Tensor, count: int) -> Tensor:
    return x.sum(tuple(range(-count, 0))) if count else x


def polynomial(x: Any, coefficients: Sequence[float]) -> Any:
    """Return the sum of `coefficients[k] * x**k`, for two or more of them."""
    total = x * coefficients[-1]
    for coefficient in reversed(coefficients[1:-1]):
        total = (total + coefficient) * x
    return total + coefficients[0]


def weighted(weights: Tensor, logs: Tensor) -> Tensor:
    """Return `weights * logs`, where an infinite logarithm of weight 0 adds 0."""
    return weights * logs.where((weights != 0) | (logs.abs() != math.inf), 0)


def log(x: Tensor) -> Tensor:
    """Return the logarithm, whose gradient at 0 is 0."""
    nonzero = x != 0
    return x.where(nonzero, 1).log().where(nonzero, -math.inf)


def log_complement(x: Tensor) -> Tensor:
    """Return `log(1 - x)`, whose gradient at 1 is 0."""
    inside = x != 1
    return (-x).where(inside, 0).log1p().where(inside, -math.inf)


def sigmoid(x: Tensor) -> Tensor:
    """Return the logistic function, with a gradient that does not cancel where it nears 1."""
    negative = x < 0
    lesser = x.where(negative, -x).sigmoid()
    return lesser.where(negative, 1 - lesser)


def _log_ratio(xp: Any, a: Any, b: Any) -> Any:
    step = (a - b) / xp.minimum(a, b)
    return xp.where(
        xp.isfinite(step), xp.sign(step) * xp.log1p(xp.abs(step)), xp.log(a) - xp.log(b)
    )


class LogRatio(lucid.Operation):
    def forward(self, xp: Any, a: Any, b: Any) -> Any:
        return _log_ratio(xp, a, b)

    def __grad__(self, xp: Any, grad: Any, a: Any, b: Any) -> Any:
        return grad / a, -grad / b


class Excess(lucid.Operation):
    def forward(self, xp: Any, a: Any, b: Any) -> Any:
        step = (a - b) / b
        half = step / (2 + step)  # the logarithm is 2 atanh(half)
        square, orders = half * half, range(3, 15 if a.itemsize == 8 else 7, 2)
        near = half * (step - square * polynomial(square, [2 / k for k in orders]))
        return xp.where(xp.abs(step) < 0.1, near, step - _log_ratio(xp, a, b))

    def __grad__(self, xp: Any, grad: Any, a: Any, b: Any) -> Any:
        step = grad * ((a - b) / b)
        return step / a, -step / b


def log_ratio(a: Tensor, b: Tensor) -> Tensor:
    """Return `log(a / b)`, also where the ratio is near 1, or overflows."""
    return LogRatio()(a, b)


def excess(a: Tensor, b: Tensor) -> Tensor:
    """Return `r - 1 - log(r)` for `r = a / b`, also where the ratio is near 1."""
    return Excess()(a, b)

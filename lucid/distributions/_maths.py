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


def absolute(x: Tensor) -> Tensor:
    """Return `abs(x)` with a slope of 1 at 0, for smooth functions that use it."""
    return (-x).where(x < 0, x)


def log_one_less_exp(x: Tensor) -> Tensor:
    """Return `log(1 - exp(x))` for `x <= 0`."""
    near = x > -LOG_TWO
    return log(-x.where(near, -1).expm1()).where(near, (-x.where(~near, -1).exp()).log1p())


def _over_argument(function: Any, series: Sequence[float], x: Tensor) -> Tensor:
    near = x.abs() < 0.01
    far = x.where(~near, 1)
    return polynomial(x.where(near, 0), series).where(near, function(far) / far)


def expm1_quotient(x: Tensor) -> Tensor:
    """Return `expm1(x) / x`, which is smooth through 0, in float64."""
    return _over_argument(Tensor.expm1, [1 / math.factorial(k) for k in range(1, 8)], x)


def log1p_quotient(x: Tensor) -> Tensor:
    """Return `log1p(x) / x`, which is smooth through 0, in float64."""
    return _over_argument(Tensor.log1p, [(-1) ** k / (k + 1) for k in range(9)], x)


def _log_ratio(xp: Any, a: Any, b: Any) -> Any:
    step = (a - b) / xp.minimum(a, b)
    return xp.where(
        xp.isfinite(step), xp.sign(step) * xp.log1p(xp.abs(step)), xp.log(a) - xp.log(b)
    )


def aligned(xp: Any, arrays: Sequence[Any], batched: Sequence[bool]) -> list[Any]:
    """Return arrays that broadcast as their examples do. Batched ones have those first."""
    pairs = list(zip(arrays, batched, strict=True))
    rank = max(x.ndim - flag for x, flag in pairs)
    return [
        xp.reshape(x, (x.shape[0], *[1] * (rank + 1 - x.ndim), *x.shape[1:])) if flag else x
        for x, flag in pairs
    ]


class Elementwise(lucid.Operation):
    """A function of each element, with no options. As one node, it has no cancelling gradients."""

    def __batch__(self, xp: Any, batched: tuple[bool, ...], *inputs: Any) -> Any:
        return xp.apply(type(self)(), *aligned(xp, inputs, batched))


class LogRatio(Elementwise):
    def forward(self, xp: Any, a: Any, b: Any) -> Any:
        return _log_ratio(xp, a, b)

    def __grad__(self, xp: Any, grad: Any, a: Any, b: Any) -> Any:
        return grad / a, -grad / b


class Excess(Elementwise):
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

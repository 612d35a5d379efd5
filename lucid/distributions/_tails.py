"""Tail areas of gamma and beta distributions, and how their quantiles move with the shapes.

In the logarithm, or the log-odds, both densities are log-concave. So from a point away from the
mode, the density falls as `exp(-fall(s))` for a convex `fall`, and one Gauss-Legendre rule up to
where that is negligible gives the area. On the left the shape is raised by 1 first, by the
recurrence of the incomplete functions, so that a tiny shape makes no long tail. It is all plain
float64 tensor code, so it has derivatives of any order.
"""

import functools
from collections.abc import Callable

import numpy as np

import lucid
from lucid import Tensor, special
from lucid.distributions._gamma_maths import digamma_gap, gamma_log_density
from lucid.distributions._maths import log, log_sigmoid

#: Past this shape, the normal limit is more exact than the integral.
_NORMAL = 1e13
#: How many points are integrated at once, which bounds the memory.
_BLOCK = 2048


@functools.cache
def _rule(count: int) -> tuple[np.ndarray, np.ndarray]:
    """Return nodes in (0, 1), crowded towards 0, and their weights."""
    nodes, weights = np.polynomial.legendre.leggauss(count)
    u = (nodes + 1) / 2
    return u * (0.3 + 0.7 * u), weights * (0.15 + 0.7 * u)


def _effort(dtype: lucid.dtype) -> tuple[int, float]:
    """Return the number of nodes, and the fall at which to stop, for results in a dtype."""
    return (40, 36.0) if dtype is lucid.float64 else (16, 19.0)


def _integrals(
    integrands: Callable[..., list[Tensor]], count: int, reach: Tensor, *options: Tensor
) -> tuple[Tensor, ...]:
    """Integrate each of `integrands(s, *options)` from 0 to `reach`, for each element."""
    nodes, weights = (lucid.tensor(x, device="cpu") for x in _rule(count))
    columns = [x.expand(reach.shape).reshape(-1, 1).split(_BLOCK) for x in (reach, *options)]
    blocks = [
        lucid.stack([values @ weights for values in integrands(end * nodes, *rest)])
        for end, *rest in zip(*columns, strict=True)
    ]
    return (lucid.cat(blocks, 1).reshape(len(blocks[0]), *reach.shape) * reach).unbind()


def _reach(slope: Tensor, bend: Tensor, depth: float) -> Tensor:
    """Solve `slope s + bend s² / (2 + s) = depth`, whose left side is a lower bound of a fall."""
    lead = 2 * slope - depth
    return 4 * depth / (lead + lead.hypot((8 * depth * (slope + bend)).sqrt()))


def _gamma_integrands(u: Tensor, a: Tensor, x: Tensor) -> list[Tensor]:
    density = ((a - x) * u - x * (u.expm1() - u)).exp()
    return [density, u * density]


def _gamma_tail(a: Tensor, x: Tensor, dtype: lucid.dtype) -> tuple[Tensor, Tensor, Tensor]:
    """Return whether the tail at `x` is the left one, its area, and its moment about `log(x)`.

    Both are in units of `x` times the density. On the left, the moment lacks `area / a`.
    """
    (count, depth), left = _effort(dtype), x < a + 1
    shape = (a + 1).where(left, a)
    slope, bend = (shape - x).detach().abs(), x.detach()
    reach = _reach(slope, bend, depth)
    for _ in range(2):  # to the right, the fall is exponential
        reach = reach.minimum((depth / bend + reach).log1p()).where(~left, reach)
    area, moment = _integrals(_gamma_integrands, count, (-reach).where(left, reach), shape, x)
    return left, ((1 - x * area) / a).where(left, area), (x * moment / a).where(left, moment)


def gamma_shares(a: Tensor, x: Tensor) -> tuple[Tensor, Tensor]:
    """Return the probabilities below and above `x` of a standard gamma distribution."""
    is_normal, x = a > _NORMAL, x.clamp(max=1e150)
    shape, log_x = a.where(~is_normal, 1), log(x)
    left, area, _ = _gamma_tail(shape, x, lucid.float64)
    tail = (gamma_log_density(shape + 1, x, log_x)).exp() * shape * area
    root = a.sqrt()  # the cube root of a gamma variable is nearly normal
    score = 3 * root * ((x / a).clamp(0.5, 2).log() / 3).expm1() + 1 / (3 * root)
    below, above = tail.where(left, 1 - tail), (1 - tail).where(left, tail)
    return special.ndtr(score).where(is_normal, below), special.ndtr(-score).where(is_normal, above)


def gamma_slope(a: Tensor, log_x: Tensor, dtype: lucid.dtype) -> Tensor:
    """Return the derivative by `a` of the logarithm of the quantile that is now at `x`."""
    is_normal, x = a > _NORMAL, log_x.exp()
    shape = a.where(~is_normal, 1)
    left, area, moment = _gamma_tail(shape, x, dtype)
    lead = log_x - (shape + 1).digamma()
    slope = moment + area * (-lead).where(left, lead + 1 / shape)
    return (2 / (a + x)).where(is_normal, slope)


def _beta_integrands(s: Tensor, a: Tensor, b: Tensor, x: Tensor, y: Tensor) -> list[Tensor]:
    growth = s.expm1()
    of_x, of_y = (y * growth).log1p(), (x * growth / (-1 - growth)).log1p()
    density = (-a * of_x - b * of_y).exp()
    return [density, of_x * density, of_y * density]


def beta_slopes(a: Tensor, b: Tensor, odds: Tensor, dtype: lucid.dtype) -> tuple[Tensor, Tensor]:
    """Return the derivatives by `a` and by `b` of the log-odds of the quantile now at `odds`."""
    is_normal, limits = (a > _NORMAL) & (b > _NORMAL), (1 / a, -1 / b)
    a, b = a.where(~is_normal, 1), b.where(~is_normal, 1)
    total = a + b
    gap_a, gap_b, gap = digamma_gap(lucid.stack(lucid.broadcast_tensors(a, b, total))).unbind()
    rise_a, rise_b = (b / a).log1p() + (gap_a - gap), (a / b).log1p() + (gap_b - gap)
    left = odds < a.log1p() - b.log1p()  # otherwise the two shapes change places
    a, b, odds = a.where(left, b), b.where(left, a), odds.where(left, -odds)
    rise_a, rise_b = rise_a.where(left, rise_b), rise_b.where(left, rise_a)
    log_x, log_y = log_sigmoid(odds), log_sigmoid(-odds)
    x, y, (count, depth) = log_x.exp(), log_y.exp(), _effort(dtype)
    reach = _beta_reach(a.detach() + 1, b.detach(), x.detach(), y.detach(), depth)
    area, of_x, of_y = _integrals(_beta_integrands, count, reach, a + 1, b, x, y)
    whole = (1 + total * x * area) / a
    by_a = x * (total * of_x - area) / a - (log_x + (rise_a - 1 / a)) * whole
    by_b = x * (total * of_y - area) / a - (log_y + rise_b) * whole
    by_a, by_b = by_a.where(left, -by_b), by_b.where(left, -by_a)
    return limits[0].where(is_normal, by_a), limits[1].where(is_normal, by_b)


def _beta_reach(a: Tensor, b: Tensor, x: Tensor, y: Tensor, depth: float) -> Tensor:
    reach = _reach(a * y - b * x, (a + b) * x * y, depth)
    for _ in range(2):  # from near 1, the fall is exponential at first
        reach = reach.minimum((((depth + b * reach) / a).expm1() / y).log1p())
    return reach

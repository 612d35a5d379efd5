"""Transforms of one number at a time."""

import math
from collections.abc import Sequence
from typing import Any

import lucid
from lucid import Size, Tensor
from lucid.distributions import _maths, _noise, constraints
from lucid.distributions._arguments import all_true, broadcast
from lucid.distributions._distribution import Distribution
from lucid.distributions._maths import log_sigmoid
from lucid.distributions.transforms._base import Fixed, Transform, joined
from lucid.distributions.utils import broadcast_all


class Rising(Fixed):
    """A bijection that rises over the whole real line."""

    domain, bijective, sign = constraints.real, True, 1


class ExpTransform(Rising):
    """`y = exp(x)`.

    >>> lucid.distributions.ExpTransform().inv(lucid.tensor(1.0))
    tensor(0.)
    """

    codomain = constraints.positive

    def _call(self, x: Tensor) -> Tensor:
        return x.exp()

    def _inverse(self, y: Tensor) -> Tensor:
        return y.log()

    def log_abs_det_jacobian(self, x: Tensor, y: Tensor) -> Tensor:
        return x


def _clipped_sigmoid(x: Tensor) -> Tensor:
    y = _maths.sigmoid(x)
    return _noise.fraction(y, y.dtype)


class SigmoidTransform(Rising):
    """`y = 1 / (1 + exp(-x))`, which rounding never takes to 0 or 1."""

    codomain = constraints.unit_interval

    def _call(self, x: Tensor) -> Tensor:
        return _clipped_sigmoid(x)

    def _inverse(self, y: Tensor) -> Tensor:
        y = _noise.fraction(y, y.dtype)
        return _maths.log_ratio(y, 1 - y)

    def log_abs_det_jacobian(self, x: Tensor, y: Tensor) -> Tensor:
        return log_sigmoid(x) + log_sigmoid(-x)


class SoftplusTransform(Rising):
    """`y = log(1 + exp(x))`."""

    codomain = constraints.positive

    def _call(self, x: Tensor) -> Tensor:
        return -log_sigmoid(-x)

    def _inverse(self, y: Tensor) -> Tensor:
        return y + (-(-y).expm1()).log()

    def log_abs_det_jacobian(self, x: Tensor, y: Tensor) -> Tensor:
        return log_sigmoid(x)


def log_tanh_slope(x: Tensor) -> Tensor:
    return log_sigmoid(2 * x) + log_sigmoid(-2 * x) + math.log(4)


class TanhTransform(Rising):
    """`y = tanh(x)`. Rounding takes large values to ±1, so give it `cache_size=1` in a policy."""

    codomain = constraints.interval(-1.0, 1.0)

    def _call(self, x: Tensor) -> Tensor:
        return x.tanh()

    def _inverse(self, y: Tensor) -> Tensor:
        return y.atanh()

    def log_abs_det_jacobian(self, x: Tensor, y: Tensor) -> Tensor:
        return log_tanh_slope(x)


class AbsTransform(Fixed):
    """`y = abs(x)`. It is no bijection, and its inverse leaves `y` as it is."""

    domain, codomain = constraints.real, constraints.positive

    def _call(self, x: Tensor) -> Tensor:
        return x.abs()

    def _inverse(self, y: Tensor) -> Tensor:
        return y


def _same(a: Any, b: Any) -> bool:
    if a is b:
        return True
    try:
        equal = a == b
    except RuntimeError:  # their shapes do not broadcast
        return False
    return all_true(equal) if isinstance(equal, Tensor) else equal


def _shape_with(transform: Transform, shape: Sequence[int], *parameters: Any) -> Size:
    shapes = [getattr(x, "shape", ()) for x in parameters]
    return broadcast(type(transform).__name__, shape, *shapes)


class PowerTransform(Transform):
    """`y = x ** exponent`, for positive `x`."""

    domain = codomain = constraints.positive
    bijective = True

    def __init__(self, exponent: Tensor | float, cache_size: int = 0) -> None:
        super().__init__(cache_size)
        (self.exponent,) = broadcast_all(exponent)

    def _rebuilt(self, cache_size: int) -> Transform:
        return PowerTransform(self.exponent, cache_size)

    @property
    def sign(self) -> Tensor:
        return self.exponent.sign()

    def __eq__(self, other: object) -> bool:
        return isinstance(other, PowerTransform) and _same(self.exponent, other.exponent)

    def _call(self, x: Tensor) -> Tensor:
        return x**self.exponent

    def _inverse(self, y: Tensor) -> Tensor:
        return y ** (1 / self._exponent_for(y))

    def _exponent_for(self, x: Tensor) -> Tensor:
        return self.exponent.to(lucid.promote_types(self.exponent.dtype, x.dtype))

    def log_abs_det_jacobian(self, x: Tensor, y: Tensor) -> Tensor:
        exponent = self._exponent_for(x)
        return exponent.abs().log() + (exponent - 1) * x.log()

    def forward_shape(self, shape: Sequence[int]) -> Size:
        return _shape_with(self, shape, self.exponent)

    inverse_shape = forward_shape


class AffineTransform(Transform):
    """`y = loc + scale * x`. Its log-determinant is summed over the last `event_dim` axes.

    >>> lucid.distributions.AffineTransform(1.0, 2.0).inv(lucid.tensor(7.0))
    tensor(3.)
    """

    bijective = True

    def __init__(
        self, loc: Tensor | float, scale: Tensor | float, event_dim: int = 0, cache_size: int = 0
    ) -> None:
        super().__init__(cache_size)
        self.loc, self.scale, self._event_dim = loc, scale, event_dim

    def _rebuilt(self, cache_size: int) -> Transform:
        return AffineTransform(self.loc, self.scale, self.event_dim, cache_size)

    @property
    def event_dim(self) -> int:
        return self._event_dim

    @constraints.dependent_property(is_discrete=False)
    def domain(self) -> Any:
        return joined(constraints.real, self.event_dim)

    codomain = domain

    @property
    def sign(self) -> Any:
        if isinstance(self.scale, Tensor):
            return self.scale.sign()
        return int(self.scale > 0) - int(self.scale < 0)

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, AffineTransform):
            return False
        return _same(self.loc, other.loc) and _same(self.scale, other.scale)

    def _call(self, x: Tensor) -> Tensor:
        return self.loc + self.scale * x

    def _inverse(self, y: Tensor) -> Tensor:
        return (y - self.loc) / self.scale

    def log_abs_det_jacobian(self, x: Tensor, y: Tensor) -> Tensor:
        shape, scale = self.forward_shape(x.shape), self.scale
        if isinstance(scale, Tensor):
            logs = scale.abs().log().expand(shape)
        else:
            logs = y.new_full(shape, math.log(abs(scale)) if scale else -math.inf)
        return _maths.sum_last(logs, self.event_dim)

    def forward_shape(self, shape: Sequence[int]) -> Size:
        return _shape_with(self, shape, self.loc, self.scale)

    inverse_shape = forward_shape


class CumulativeDistributionTransform(Transform):
    """`y = distribution.cdf(x)`, which makes that distribution's samples uniform."""

    codomain, bijective, sign = constraints.unit_interval, True, 1

    def __init__(self, distribution: Distribution, cache_size: int = 0) -> None:
        super().__init__(cache_size)
        self.distribution = distribution

    def _rebuilt(self, cache_size: int) -> Transform:
        return CumulativeDistributionTransform(self.distribution, cache_size)

    @property
    def domain(self) -> Any:
        """The support of the distribution."""
        return self.distribution.support

    def _call(self, x: Tensor) -> Tensor:
        return self.distribution.cdf(x)

    def _inverse(self, y: Tensor) -> Tensor:
        return self.distribution.icdf(y)

    def log_abs_det_jacobian(self, x: Tensor, y: Tensor) -> Tensor:
        return self.distribution.log_prob(x)

    def forward_shape(self, shape: Sequence[int]) -> Size:
        return broadcast(type(self).__name__, shape, self.distribution.batch_shape)

    inverse_shape = forward_shape

"""Transforms of whole vectors and matrices."""

import math
from collections.abc import Sequence
from typing import Any

import lucid
from lucid import Size, Tensor, linalg
from lucid.distributions import constraints
from lucid.distributions._maths import log_ratio, log_sigmoid
from lucid.distributions.transforms._base import Fixed, Transform, joined, require_axes
from lucid.distributions.transforms._elementwise import log_tanh_slope
from lucid.distributions.utils import _side, tril_matrix_to_vec, vec_to_tril_matrix


def _sums_before(x: Tensor) -> Tensor:
    """Return 0 and then the running totals along the last axis, which grows by one."""
    return lucid.cat([x.new_zeros(*x.shape[:-1], 1), x.cumsum(-1)], -1)


def _sums_after(x: Tensor) -> Tensor:
    """Return the total of what follows each element but the last."""
    return x[..., 1:].flip(-1).cumsum(-1).flip(-1)


class ReshapeTransform(Transform):
    """A change of the last axes from `in_shape` to `out_shape`."""

    bijective = True

    def __init__(
        self, in_shape: Sequence[int], out_shape: Sequence[int], cache_size: int = 0
    ) -> None:
        self.in_shape, self.out_shape = Size(in_shape), Size(out_shape)
        if self.in_shape.numel() != self.out_shape.numel():
            raise ValueError(
                f"ReshapeTransform: cannot reshape {self.in_shape} to {self.out_shape}"
            )
        super().__init__(cache_size)

    def _rebuilt(self, cache_size: int) -> Transform:
        return ReshapeTransform(self.in_shape, self.out_shape, cache_size)

    @constraints.dependent_property
    def domain(self) -> Any:
        return joined(constraints.real, len(self.in_shape))

    @constraints.dependent_property
    def codomain(self) -> Any:
        return joined(constraints.real, len(self.out_shape))

    def _call(self, x: Tensor) -> Tensor:
        return x.reshape(self.forward_shape(x.shape))

    def _inverse(self, y: Tensor) -> Tensor:
        return y.reshape(self.inverse_shape(y.shape))

    def log_abs_det_jacobian(self, x: Tensor, y: Tensor) -> Tensor:
        return x.new_zeros(self._batch(x.shape, self.in_shape))

    def _batch(self, shape: Sequence[int], event: Size) -> Size:
        split = len(shape) - len(event)
        if split < 0 or tuple(shape[split:]) != event:
            raise ValueError(f"ReshapeTransform: shape {tuple(shape)} does not end in {event}")
        return Size(shape[:split])

    def forward_shape(self, shape: Sequence[int]) -> Size:
        return self._batch(shape, self.in_shape) + self.out_shape

    def inverse_shape(self, shape: Sequence[int]) -> Size:
        return self._batch(shape, self.out_shape) + self.in_shape


class SoftmaxTransform(Fixed):
    """The softmax of the last axis. It is no bijection, and its inverse is the logarithm."""

    domain, codomain = constraints.real_vector, constraints.simplex

    def _call(self, x: Tensor) -> Tensor:
        return x.softmax(-1)

    def _inverse(self, y: Tensor) -> Tensor:
        return y.log()

    def forward_shape(self, shape: Sequence[int]) -> Any:
        require_axes(self, shape, 1)
        return shape

    inverse_shape = forward_shape


class StickBreakingTransform(Fixed):
    """A bijection from `n` numbers to `n + 1` that add up to 1. Zeros give equal ones.

    Each number, through a sigmoid, takes its share of what the earlier ones have left.

    >>> lucid.distributions.StickBreakingTransform()(lucid.zeros(3))
    tensor([0.2500, 0.2500, 0.2500, 0.2500])
    """

    domain, codomain, bijective = constraints.real_vector, constraints.simplex, True

    @staticmethod
    def _offsets(x: Tensor) -> Tensor:
        return lucid.arange(x.shape[-1], 0, -1, device=x.device).to(x.dtype).log()

    def _logs(self, x: Tensor) -> Tensor:
        odds = x - self._offsets(x)
        taken = lucid.cat([log_sigmoid(odds), x.new_zeros(*x.shape[:-1], 1)], -1)
        return taken + _sums_before(log_sigmoid(-odds))

    def _call(self, x: Tensor) -> Tensor:
        return self._logs(x).softmax(-1)

    def _inverse(self, y: Tensor) -> Tensor:
        y = y.clamp(min=lucid.finfo(y.dtype).tiny)
        odds = log_ratio(y[..., :-1], _sums_after(y))
        return odds + self._offsets(odds)

    def log_abs_det_jacobian(self, x: Tensor, y: Tensor) -> Tensor:
        return self._logs(x).sum(-1)

    def forward_shape(self, shape: Sequence[int]) -> Size:
        require_axes(self, shape, 1)
        return Size((*shape[:-1], shape[-1] + 1))

    def inverse_shape(self, shape: Sequence[int]) -> Size:
        require_axes(self, shape, 1)
        return Size((*shape[:-1], shape[-1] - 1))


class CorrCholeskyTransform(Fixed):
    """A bijection from `n (n - 1) / 2` numbers to the Cholesky factor of a correlation matrix.

    They fill the lower triangle by rows. Each one's tanh is the signed share that it takes of the
    length that its row has left.
    """

    domain, codomain, bijective = constraints.real_vector, constraints.corr_cholesky, True

    @staticmethod
    def _log_lengths(lower: Tensor) -> Tensor:
        """Return the logarithm of the length that is left to a row at each of its elements."""
        return 0.5 * _sums_before(log_tanh_slope(lower).tril(-1)[..., :-1])

    def _call(self, x: Tensor) -> Tensor:
        lower = vec_to_tril_matrix(x, -1)
        eye = lucid.eye(lower.shape[-1], dtype=x.dtype, device=x.device)
        return (lower.tanh() + eye) * self._log_lengths(lower).exp()

    def _inverse(self, y: Tensor) -> Tensor:
        rest = lucid.cat([_sums_after(y.square()), y.new_ones(*y.shape[:-1], 1)], -1)
        return (tril_matrix_to_vec(y, -1) / tril_matrix_to_vec(rest, -1).sqrt()).asinh()

    def log_abs_det_jacobian(self, x: Tensor, y: Tensor, intermediates: Any = None) -> Tensor:
        """Return the log-determinant, for which `x` alone is enough."""
        lengths = self._log_lengths(vec_to_tril_matrix(x, -1)).tril(-1)
        return log_tanh_slope(x).sum(-1) + lengths.sum((-2, -1))

    def forward_shape(self, shape: Sequence[int]) -> Size:
        require_axes(self, shape, 1)
        size = _side(type(self).__name__, shape[-1], -1)
        return Size((*shape[:-1], size, size))

    def inverse_shape(self, shape: Sequence[int]) -> Size:
        require_axes(self, shape, 2)
        if shape[-2] != shape[-1]:
            raise ValueError(f"{type(self).__name__}: shape {tuple(shape)} is not square")
        return Size((*shape[:-2], math.comb(shape[-1], 2)))


class LowerCholeskyTransform(Fixed):
    """The lower triangle of a matrix, with the exponential of its diagonal."""

    domain, codomain = constraints.independent(constraints.real, 2), constraints.lower_cholesky

    def _call(self, x: Tensor) -> Tensor:
        return x.tril(-1) + x.diagonal(0, -2, -1).exp().diag_embed()

    def _inverse(self, y: Tensor) -> Tensor:
        return y.tril(-1) + y.diagonal(0, -2, -1).log().diag_embed()


class PositiveDefiniteTransform(Fixed):
    """`L @ L.mT`, for the `L` that `LowerCholeskyTransform` makes of a matrix."""

    domain, codomain = constraints.independent(constraints.real, 2), constraints.positive_definite

    def _call(self, x: Tensor) -> Tensor:
        factor = LowerCholeskyTransform()(x)
        return factor @ factor.mT

    def _inverse(self, y: Tensor) -> Tensor:
        return LowerCholeskyTransform().inv(linalg.cholesky(y))

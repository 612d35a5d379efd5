"""Losses that compare two arrays element by element, each with its reduction in one node."""

from __future__ import annotations

import numpy as np

from lucid._backend import numpy_xp
from lucid._backend.gpu import check_later, mx
from lucid._backend.kinds import mlx_xp
from lucid._backend.twins import losses as kernels
from lucid._backend.types import Array, Namespace
from lucid._graph import Dtypes, Operation
from lucid.nn._kernel.activation import HuberCurve


class RequireWithin(Operation):
    """Raises if a value is outside [low, high]: at once, or on the GPU by the next read.

    Its result is empty.
    """

    _per_example, _takes_stacks = (0,), True

    def __init__(self, subject: str, low: float, high: float) -> None:
        self.subject, self.low, self.high = subject, low, high

    def _error(self, value: float) -> Exception:
        return RuntimeError(f"{self.subject} must lie in [{self.low}, {self.high}], got {value}")

    def cpu(self, x: Array) -> Array:
        try:
            kernels.require_within(x, self.low, self.high)
        except ValueError:
            raise self._error(x[(x < self.low) | (x > self.high)][0].item()) from None
        return np.empty((*x.shape, 0), bool)

    def gpu(self, x: Array) -> Array:
        if x.size:
            check_later(self.subject, x, self.low, self.high, self._error)
        return mx.zeros((*x.shape, 0), mx.bool_)


class PointwiseLoss(Operation):
    """A loss of a prediction `x` and a target `y`. A subclass gives its value and its slopes."""

    _dtypes = Dtypes.FLOAT

    def __init__(self, reduction: str) -> None:
        self.reduction = reduction

    def loss(self, xp: Namespace, x: Array, y: Array) -> Array:
        raise NotImplementedError

    def slope(self, xp: Namespace, x: Array, y: Array) -> Array:
        """Return the derivative with respect to `x`."""
        raise NotImplementedError

    def target_slope(self, xp: Namespace, x: Array, y: Array) -> Array:
        """Return the derivative with respect to `y`. This default is for functions of `x - y`."""
        return -self.slope(xp, x, y)

    def forward(self, xp: Namespace, x: Array, y: Array) -> Array:
        losses = self.loss(xp, x, y)
        self.count = losses.size
        if self.reduction == "none":
            return losses
        return xp.mean(losses) if self.reduction == "mean" else xp.sum(losses)

    _composed = forward

    def __grad__(self, xp: Namespace, grad: Array, x: Array, y: Array) -> tuple[Array, Array]:
        if self.reduction == "mean":
            grad = grad * (1 / max(self.count, 1))
        for_x, for_y = self.needs_input_grad
        return (
            self.slope(xp, x, y) * grad if for_x else None,
            self.target_slope(xp, x, y) * grad if for_y else None,
        )

    # In 16 bits, a square can overflow and a share of a mean can underflow.
    def gpu(self, x: Array, y: Array) -> Array:
        return self.forward(mlx_xp(), x.astype(mx.float32), y.astype(mx.float32)).astype(x.dtype)

    def __grad_gpu__(self, *arrays: Array) -> tuple[Array, Array]:
        return self.__grad__(mlx_xp(), *(array.astype(mx.float32) for array in arrays))

    def __flops__(self, x: Array, y: Array) -> int:
        return 3 * max(x.size, y.size)


class SquaredError(PointwiseLoss):
    def loss(self, xp: Namespace, x: Array, y: Array) -> Array:
        error = x - y
        return error * error

    def slope(self, xp: Namespace, x: Array, y: Array) -> Array:
        return 2 * (x - y)


class AbsoluteError(PointwiseLoss):
    def loss(self, xp: Namespace, x: Array, y: Array) -> Array:
        return xp.abs(x - y)

    def slope(self, xp: Namespace, x: Array, y: Array) -> Array:
        return xp.sign(x - y)


class Huber(PointwiseLoss):
    """`scale` times half the squared error up to `delta`, and a straight line beyond it."""

    def __init__(self, reduction: str, delta: float, scale: float) -> None:
        super().__init__(reduction)
        self.delta = delta
        self.scale = scale

    def loss(self, xp: Namespace, x: Array, y: Array) -> Array:
        return xp.apply(HuberCurve(self.delta, self.scale), xp.subtract(x, y))

    def slope(self, xp: Namespace, x: Array, y: Array) -> Array:
        return xp.multiply(xp.clip(xp.subtract(x, y), -self.delta, self.delta), self.scale)


class BinaryCrossEntropy(PointwiseLoss):
    """Of probabilities. Logarithms stop at -100, so a sure mistake has a finite loss."""

    def loss(self, xp: Namespace, x: Array, y: Array) -> Array:
        return kernels.binary_log_loss(x, y) if xp is numpy_xp else kernels.log_loss(xp, x, y)

    def slope(self, xp: Namespace, x: Array, y: Array) -> Array:
        return (x - y) / xp.maximum(x * (1 - x), 1e-12)

    def target_slope(self, xp: Namespace, x: Array, y: Array) -> Array:
        log_yes, log_no = kernels.bounded_logs(xp, x)
        return log_no - log_yes


class LogitCrossEntropy(PointwiseLoss):
    def loss(self, xp: Namespace, x: Array, y: Array) -> Array:
        wrong = xp.where(x > 0, 1 - y, y)  # the target's weight on the side that `x` is not on
        size = xp.abs(x)
        return xp.where(wrong == 0, wrong, wrong * size) + xp.log1p(xp.exp(-size))

    def slope(self, xp: Namespace, x: Array, y: Array) -> Array:
        return xp.sigmoid(x) - y

    def target_slope(self, xp: Namespace, x: Array, y: Array) -> Array:
        return -x + xp.zeros_like(y)


class KlDivergence(PointwiseLoss):
    """`p * (log p - x)`, where `y` is `p` or its logarithm. An outcome with p = 0 adds nothing."""

    def __init__(self, reduction: str, log_target: bool) -> None:
        super().__init__(reduction)
        self.log_target = log_target

    def _probability(self, xp: Namespace, y: Array) -> Array:
        return xp.exp(y) if self.log_target else y

    def _log_ratio(self, xp: Namespace, x: Array, y: Array, p: Array) -> Array:
        log_p = y if self.log_target else xp.log(xp.where(p == 0, xp.ones_like(p), p))
        return xp.where(p == 0, xp.zeros_like(p), log_p - x)

    def loss(self, xp: Namespace, x: Array, y: Array) -> Array:
        p = self._probability(xp, y)
        return p * self._log_ratio(xp, x, y, p)

    def slope(self, xp: Namespace, x: Array, y: Array) -> Array:
        return xp.zeros_like(x) - self._probability(xp, y)

    def target_slope(self, xp: Namespace, x: Array, y: Array) -> Array:
        p = self._probability(xp, y)
        slope = self._log_ratio(xp, x, y, p) + 1
        return slope * p if self.log_target else slope

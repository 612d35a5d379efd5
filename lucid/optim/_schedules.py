"""Schedules that scale the learning rate by a factor, and so can be chained."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Callable, Iterable, Sequence

from lucid.optim._optimizer import Optimizer
from lucid.optim._scheduler import LRScheduler, per_group

__all__ = [
    "ConstantLR",
    "CosineAnnealingLR",
    "ExponentialLR",
    "LambdaLR",
    "LinearLR",
    "MultiStepLR",
    "MultiplicativeLR",
    "PolynomialLR",
    "StepLR",
]

Factors = Callable[[int], float] | Sequence[Callable[[int], float]]


class LambdaLR(LRScheduler):
    """Sets each rate to its initial value times `lr_lambda(epoch)`.

    >>> optimizer = lucid.optim.SGD([nn.Parameter(lucid.ones(1))], lr=1.0)
    >>> scheduler = lucid.optim.lr_scheduler.LambdaLR(optimizer, lambda epoch: 1 / (epoch + 1))
    >>> scheduler.step()
    >>> scheduler.get_last_lr()
    [0.5]
    """

    _functions = ("lr_lambdas",)

    def __init__(self, optimizer: Optimizer, lr_lambda: Factors, last_epoch: int = -1) -> None:
        self._attach(optimizer)
        self.lr_lambdas = per_group("lr_lambda", lr_lambda, optimizer)
        super().__init__(optimizer, last_epoch)

    def get_lr(self) -> list[float]:
        pairs = zip(self.base_lrs, self.lr_lambdas, strict=True)
        return [lr * factor(self.last_epoch) for lr, factor in pairs]


class MultiplicativeLR(LambdaLR):
    """Multiplies each rate by `lr_lambda(epoch)` at every step."""

    def get_lr(self) -> list[float]:
        if self._is_initial:
            return self._current_lrs()
        pairs = zip(self._current_lrs(), self.lr_lambdas, strict=False)
        return [lr * factor(self.last_epoch) for lr, factor in pairs]


class _FactorSchedule(LRScheduler):
    """A schedule whose rate is its initial value times `_factor(epoch)`.

    A step applies only the change in that factor, so it keeps what anything else did to the rate.
    """

    def _factor(self, epoch: int) -> float:
        raise NotImplementedError

    def _change(self, epoch: int) -> float:
        """Return `_factor(epoch) / _factor(epoch - 1)`."""
        previous = self._factor(epoch - 1)
        return self._factor(epoch) / previous if previous else 1.0

    def get_lr(self) -> list[float]:
        if self.last_epoch == 0:
            change = self._factor(0)
        else:  # a resumed optimizer already holds this epoch's rate
            change = 1.0 if self._is_initial else self._change(self.last_epoch)
        return [lr * change for lr in self._current_lrs()]

    def _get_closed_form_lr(self) -> list[float]:
        return [lr * self._factor(self.last_epoch) for lr in self.base_lrs]


class StepLR(_FactorSchedule):
    """Multiplies the rates by `gamma` every `step_size` steps."""

    def __init__(
        self, optimizer: Optimizer, step_size: int, gamma: float = 0.1, last_epoch: int = -1
    ) -> None:
        self._require(step_size > 0, "step_size must be positive", step_size=step_size)
        self.step_size, self.gamma = step_size, gamma
        super().__init__(optimizer, last_epoch)

    def _factor(self, epoch: int) -> float:
        return self.gamma ** (epoch // self.step_size)

    def _change(self, epoch: int) -> float:
        return 1.0 if epoch % self.step_size else self.gamma


class MultiStepLR(_FactorSchedule):
    """Multiplies the rates by `gamma` at each of `milestones`."""

    def __init__(
        self,
        optimizer: Optimizer,
        milestones: Iterable[int],
        gamma: float = 0.1,
        last_epoch: int = -1,
    ) -> None:
        self.milestones, self.gamma = dict(Counter(milestones)), gamma
        super().__init__(optimizer, last_epoch)

    def _factor(self, epoch: int) -> float:
        return self.gamma ** sum(count for at, count in self.milestones.items() if 0 <= at <= epoch)

    def _change(self, epoch: int) -> float:
        return self.gamma ** self.milestones.get(epoch, 0)


class ExponentialLR(_FactorSchedule):
    """Multiplies the rates by `gamma` at every step."""

    def __init__(self, optimizer: Optimizer, gamma: float, last_epoch: int = -1) -> None:
        self.gamma = gamma
        super().__init__(optimizer, last_epoch)

    def _factor(self, epoch: int) -> float:
        return self.gamma**epoch

    def _change(self, epoch: int) -> float:
        return self.gamma


class ConstantLR(_FactorSchedule):
    """Holds the rates at `factor` times their value for the first `total_iters` steps."""

    def __init__(
        self,
        optimizer: Optimizer,
        factor: float = 1 / 3,
        total_iters: int = 5,
        last_epoch: int = -1,
    ) -> None:
        self._require(0 <= factor <= 1, "factor must lie between 0 and 1", factor=factor)
        self.factor, self.total_iters = factor, total_iters
        super().__init__(optimizer, last_epoch)

    def _factor(self, epoch: int) -> float:
        return self.factor if epoch < self.total_iters else 1.0

    def get_lr(self) -> list[float]:
        if self.factor == 0 and self.last_epoch == self.total_iters:  # no ratio leads away from 0
            return self._get_closed_form_lr()
        return super().get_lr()


class LinearLR(_FactorSchedule):
    """Moves a factor on the rates evenly from `start_factor` to `end_factor`, in `total_iters`."""

    def __init__(
        self,
        optimizer: Optimizer,
        start_factor: float = 1 / 3,
        end_factor: float = 1.0,
        total_iters: int = 5,
        last_epoch: int = -1,
    ) -> None:
        self._require(
            0 < start_factor <= 1 and 0 <= end_factor <= 1,
            "the factors must lie between 0 and 1, and the first above 0",
            start_factor=start_factor,
            end_factor=end_factor,
        )
        self.start_factor, self.end_factor, self.total_iters = start_factor, end_factor, total_iters
        super().__init__(optimizer, last_epoch)

    def _factor(self, epoch: int) -> float:
        if epoch >= self.total_iters:
            return self.end_factor
        return self.start_factor + (self.end_factor - self.start_factor) * epoch / self.total_iters


class PolynomialLR(_FactorSchedule):
    """Scales the rates by `(1 - epoch / total_iters) ** power`, down to 0."""

    def __init__(
        self, optimizer: Optimizer, total_iters: int = 5, power: float = 1.0, last_epoch: int = -1
    ) -> None:
        self._require(total_iters > 0, "total_iters must be positive", total_iters=total_iters)
        self.total_iters, self.power = total_iters, power
        super().__init__(optimizer, last_epoch)

    def _factor(self, epoch: int) -> float:
        return max(1 - epoch / self.total_iters, 0.0) ** self.power


class CosineAnnealingLR(_FactorSchedule):
    """Lowers the rates to `eta_min` along half a cosine wave of `T_max` steps, and up again."""

    def __init__(
        self, optimizer: Optimizer, T_max: int, eta_min: float = 0.0, last_epoch: int = -1
    ) -> None:
        self._require(T_max > 0, "T_max must be positive", T_max=T_max)
        self.T_max, self.eta_min = T_max, eta_min
        super().__init__(optimizer, last_epoch)

    def _factor(self, epoch: int) -> float:
        """Return the factor on the rate's height above `eta_min`."""
        return (1 + math.cos(math.pi * epoch / self.T_max)) / 2

    def get_lr(self) -> list[float]:
        epoch, lrs, floor = self.last_epoch, self._current_lrs(), self.eta_min
        if self._is_initial or epoch == 0:
            return lrs
        if self._factor(epoch - 1) == 0:  # no ratio leads away from the bottom of the wave
            pairs = zip(lrs, self.base_lrs, strict=False)
            return [lr + (base - floor) * self._factor(epoch) for lr, base in pairs]
        return [floor + (lr - floor) * self._change(epoch) for lr in lrs]

    def _get_closed_form_lr(self) -> list[float]:
        factor = self._factor(self.last_epoch)
        return [self.eta_min + (lr - self.eta_min) * factor for lr in self.base_lrs]

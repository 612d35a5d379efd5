"""Schedules that take the learning rate up and down."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any

from lucid.optim._optimizer import Optimizer
from lucid.optim._scheduler import LRScheduler, per_group

__all__ = ["CosineAnnealingWarmRestarts", "CyclicLR", "OneCycleLR"]

Rates = float | Sequence[float]


def _cosine(start: float, end: float, progress: float) -> float:
    return end + (start - end) * (1 + math.cos(math.pi * progress)) / 2


def _linear(start: float, end: float, progress: float) -> float:
    return start + (end - start) * progress


def _set_momentum(group: dict[str, Any], momentum: float) -> None:
    if "betas" in group:
        group["betas"] = (momentum, *group["betas"][1:])
    else:
        group["momentum"] = momentum


def _prepare_momentum(name: str, optimizer: Optimizer, base: Rates, peak: Rates) -> list[Any]:
    """Return each group's limits on the momentum, once it is known to have one."""
    if not {"momentum", "betas"} & optimizer.defaults.keys():
        raise ValueError(
            f"{name}: {type(optimizer).__name__} has no momentum to cycle. "
            "Pass cycle_momentum=False."
        )
    return [per_group("base_momentum", base, optimizer), per_group("max_momentum", peak, optimizer)]


class CosineAnnealingWarmRestarts(LRScheduler):
    """Lowers the rates to `eta_min` along a cosine, and then restarts from the top.

    The first period has `T_0` steps, and each next one `T_mult` times as many. `step` takes
    fractions too, as in `step(epoch + batch / batches)`.
    """

    def __init__(
        self,
        optimizer: Optimizer,
        T_0: int,
        T_mult: int = 1,
        eta_min: float = 0.0,
        last_epoch: int = -1,
    ) -> None:
        whole = all(value >= 1 and value == int(value) for value in (T_0, T_mult))
        self._require(whole, "needs positive integers", T_0=T_0, T_mult=T_mult)
        self.T_0, self.T_mult, self.eta_min = T_0, T_mult, eta_min
        self.T_i, self.T_cur = T_0, last_epoch
        if last_epoch >= 0:
            self._locate(last_epoch)
        super().__init__(optimizer, last_epoch)

    def _locate(self, epoch: Any) -> None:
        """Find the length of the period that holds `epoch`, and the position within it."""
        self.T_i, self.T_cur = self.T_0, epoch % self.T_0 if self.T_mult == 1 else epoch
        while self.T_cur >= self.T_i:
            self.T_cur -= self.T_i
            self.T_i *= self.T_mult

    def get_lr(self) -> list[float]:
        return [_cosine(lr, self.eta_min, self.T_cur / self.T_i) for lr in self.base_lrs]

    def step(self, epoch: Any = None) -> None:
        """Move on by one epoch, or jump to `epoch`, which may be a fraction."""
        if epoch is None:
            self.last_epoch += 1
            self.T_cur += 1
            if self.T_cur >= self.T_i:
                self.T_cur -= self.T_i
                self.T_i *= self.T_mult
        else:
            self._require(0 <= epoch < math.inf, "the epoch cannot be negative", epoch=epoch)
            self.last_epoch = math.floor(epoch)
            self._locate(epoch)
        self._set_lrs(self.get_lr())


class CyclicLR(LRScheduler):
    """Moves the rates back and forth between `base_lr` and `max_lr`, and momentum against them.

    The height of a cycle is constant ("triangular"), halves each cycle ("triangular2"), shrinks
    by `gamma` each step ("exp_range"), or is `scale_fn` of the "cycle" or the "iterations".
    """

    _functions = ("_scale_fn_custom",)

    def __init__(
        self,
        optimizer: Optimizer,
        base_lr: Rates,
        max_lr: Rates,
        step_size_up: int = 2000,
        step_size_down: int | None = None,
        mode: str = "triangular",
        gamma: float = 1.0,
        scale_fn: Callable[[float], float] | None = None,
        scale_mode: str = "cycle",
        cycle_momentum: bool = True,
        base_momentum: Rates = 0.8,
        max_momentum: Rates = 0.9,
        last_epoch: int = -1,
    ) -> None:
        self._attach(optimizer)
        modes = ("triangular", "triangular2", "exp_range")
        self._require(mode in modes or scale_fn is not None, f"the modes are {modes}", mode=mode)
        rule = "scale_mode must be 'cycle' or 'iterations'"
        self._require(scale_mode in ("cycle", "iterations"), rule, scale_mode=scale_mode)
        down = step_size_up if step_size_down is None else step_size_down
        self._require(step_size_up > 0 and down >= 0, "needs steps", up=step_size_up, down=down)
        base_lrs = per_group("base_lr", base_lr, optimizer)
        self.max_lrs = per_group("max_lr", max_lr, optimizer)
        self.total_size = float(step_size_up + down)
        self.step_ratio = step_size_up / self.total_size
        self.mode, self.gamma, self._scale_fn_custom = mode, gamma, scale_fn
        self.scale_mode, self.cycle_momentum = scale_mode, cycle_momentum
        if cycle_momentum:
            limits = _prepare_momentum("CyclicLR", optimizer, base_momentum, max_momentum)
            self.base_momentums, self.max_momentums = limits
        if last_epoch == -1:
            self._set_lrs(base_lrs)
        super().__init__(optimizer, last_epoch)
        self.base_lrs = base_lrs
        self._set_lrs(self.get_lr())

    def _height(self) -> float:
        """Return how far the rates are from their base towards their maximum."""
        finished, position = divmod(self.last_epoch / self.total_size, 1)
        rising = position <= self.step_ratio
        height = position / self.step_ratio if rising else (1 - position) / (1 - self.step_ratio)
        if self._scale_fn_custom is not None:
            argument = int(finished) + 1 if self.scale_mode == "cycle" else self.last_epoch
            return height * self._scale_fn_custom(argument)
        if self.mode == "exp_range":
            return height * self.gamma**self.last_epoch
        return height * 0.5**finished if self.mode == "triangular2" else height

    def get_lr(self) -> list[float]:
        height = self._height()
        if self.cycle_momentum:
            limits = zip(self.max_momentums, self.base_momentums, strict=True)
            for group, (peak, base) in zip(self.optimizer.param_groups, limits, strict=False):
                _set_momentum(group, _linear(peak, base, height))
        return [_linear(*ends, height) for ends in zip(self.base_lrs, self.max_lrs, strict=True)]


class OneCycleLR(LRScheduler):
    """Raises the rates to `max_lr`, and then lowers them far below their start. Step each batch.

    They start at `max_lr / div_factor`, peak after a share `pct_start` of the steps, and end at
    `1 / final_div_factor` of their start. Momentum moves the opposite way.
    """

    def __init__(
        self,
        optimizer: Optimizer,
        max_lr: Rates,
        total_steps: int | None = None,
        epochs: int | None = None,
        steps_per_epoch: int | None = None,
        pct_start: float = 0.3,
        anneal_strategy: str = "cos",
        cycle_momentum: bool = True,
        base_momentum: Rates = 0.85,
        max_momentum: Rates = 0.95,
        div_factor: float = 25.0,
        final_div_factor: float = 1e4,
        three_phase: bool = False,
        last_epoch: int = -1,
    ) -> None:
        self._attach(optimizer)
        steps = (epochs or 0) * (steps_per_epoch or 0) if total_steps is None else total_steps
        self._require(
            steps > 0,
            "needs a positive total_steps, or else epochs and steps_per_epoch",
            total_steps=total_steps,
            epochs=epochs,
            steps_per_epoch=steps_per_epoch,
        )
        self._require(0 <= pct_start <= 1, "pct_start must lie in [0, 1]", pct_start=pct_start)
        rule = "anneal_strategy must be 'cos' or 'linear'"
        self._require(anneal_strategy in ("cos", "linear"), rule, anneal_strategy=anneal_strategy)
        self.total_steps, self.cycle_momentum = steps, cycle_momentum
        self._anneal_func_type = anneal_strategy
        # Each phase ends at a step, and at the values that the groups keep under these keys.
        peak = pct_start * steps - 1
        ends = [(peak, "max_lr", "base_momentum"), (steps - 1, "min_lr", "max_momentum")]
        if three_phase:
            ends.insert(1, (2 * peak, "initial_lr", "max_momentum"))
        self._phase_ends = ends
        max_lrs = per_group("max_lr", max_lr, optimizer)
        if cycle_momentum:
            bases, peaks = _prepare_momentum("OneCycleLR", optimizer, base_momentum, max_momentum)
        for i, group in enumerate(optimizer.param_groups if last_epoch == -1 else ()):
            start = max_lrs[i] / div_factor
            group.update(initial_lr=start, max_lr=max_lrs[i], min_lr=start / final_div_factor)
            if cycle_momentum:
                group.update(base_momentum=bases[i], max_momentum=peaks[i])
        super().__init__(optimizer, last_epoch)

    def get_lr(self) -> list[float]:
        if self.last_epoch > self.total_steps:
            raise ValueError(
                f"OneCycleLR: stepped {self.last_epoch} times, with total_steps={self.total_steps}"
            )
        start, end = (0.0, "initial_lr", "max_momentum"), self._phase_ends[0]
        for following in self._phase_ends[1:]:
            if self.last_epoch > end[0]:
                start, end = end, following
        length = end[0] - start[0]
        # The step after the last batch must not run past the end, to a negative rate.
        progress = min((self.last_epoch - start[0]) / length, 1.0) if length else 1.0
        anneal = _cosine if self._anneal_func_type == "cos" else _linear
        groups = self.optimizer.param_groups
        for group in groups if self.cycle_momentum else ():
            _set_momentum(group, anneal(group[start[2]], group[end[2]], progress))
        return [anneal(group[start[1]], group[end[1]], progress) for group in groups]

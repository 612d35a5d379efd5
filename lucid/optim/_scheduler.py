"""The base class of the learning-rate schedulers, and those that combine or react."""

from __future__ import annotations

import bisect
import copy
import math
import types
import warnings
from collections.abc import Mapping, Sequence
from typing import Any, ClassVar

from lucid.optim._optimizer import Optimizer

__all__ = ["ChainedScheduler", "LRScheduler", "ReduceLROnPlateau", "SequentialLR"]


def per_group(name: str, value: Any, optimizer: Optimizer) -> list[Any]:
    """Return one value for each parameter group, from a single value or a list of them."""
    count = len(optimizer.param_groups)
    if not isinstance(value, (list, tuple)):
        return [value] * count
    if len(value) != count:
        raise ValueError(f"{name}: got {len(value)} values for {count} parameter groups")
    return list(value)


def _function_state(function: Any) -> dict[str, Any] | None:
    """Return the attributes of a callable object. A function or method has none to save."""
    is_object = hasattr(function, "__dict__") and type(function).__module__ != "functools"
    plain = isinstance(function, (types.FunctionType, types.MethodType))
    return dict(vars(function)) if is_object and not plain else None


class LRScheduler:
    """Sets an optimizer's learning rates at each `step()`. A subclass defines `get_lr`.

    Call `step()` after the optimizer's. To resume, make the optimizer and the scheduler as
    before, and then load the state of both.
    """

    #: Attributes that hold the user's functions, or lists of them, which are not saved.
    _functions: ClassVar[tuple[str, ...]] = ()
    #: Whether the constructor is making its own first step.
    _is_initial = False

    def __init__(self, optimizer: Optimizer, last_epoch: int = -1) -> None:
        self._attach(optimizer)
        for i, group in enumerate(optimizer.param_groups):
            if last_epoch == -1:
                group.setdefault("initial_lr", float(group["lr"]))
            elif "initial_lr" not in group:
                raise KeyError(
                    f"{type(self).__name__}: last_epoch={last_epoch} resumes a schedule, but "
                    f"group {i} has no 'initial_lr'. Load the optimizer's state first."
                )
        self.base_lrs: list[float] = [group["initial_lr"] for group in optimizer.param_groups]
        self.last_epoch = last_epoch
        self._initial_step()

    def _attach(self, optimizer: Optimizer) -> None:
        if not hasattr(optimizer, "param_groups"):
            raise TypeError(
                f"{type(self).__name__}: expected an optimizer, got {type(optimizer).__name__}"
            )
        self.optimizer = optimizer

    def _require(self, holds: bool, rule: str, **values: Any) -> None:
        if not holds:
            given = ", ".join(f"{name}={value!r}" for name, value in values.items())
            raise ValueError(f"{type(self).__name__}: {rule}, got {given}")

    def _initial_step(self) -> None:
        self._step_count = 0
        self._is_initial = True
        try:
            self.step()
        finally:
            self._is_initial = False

    def _current_lrs(self) -> list[float]:
        return [float(group["lr"]) for group in self.optimizer.param_groups]

    def _set_lrs(self, lrs: Sequence[float]) -> None:
        if len(lrs) < len(self.optimizer.param_groups):
            warnings.warn(
                f"{type(self).__name__}: it schedules only the first {len(lrs)} of the optimizer's "
                "parameter groups. Make the scheduler after add_param_group.",
                stacklevel=3,
            )
        for group, lr in zip(self.optimizer.param_groups, lrs, strict=False):
            group["lr"] = lr
        self._last_lr = self._current_lrs()

    def get_lr(self) -> list[float]:
        """Compute each group's learning rate for `last_epoch`. To read it, use `get_last_lr`."""
        raise NotImplementedError(f"{type(self).__name__} does not define get_lr()")

    def _get_closed_form_lr(self) -> list[float]:
        """Compute the rates from `base_lrs` alone, for a jump to some epoch."""
        return self.get_lr()

    def get_last_lr(self) -> list[float]:
        """Return the learning rate of each group, as the last `step()` left it."""
        return self._last_lr

    def step(self, epoch: Any = None) -> None:
        """Move on by one epoch, or jump to `epoch`."""
        self._step_count += 1
        self.last_epoch = self.last_epoch + 1 if epoch is None else epoch
        self._set_lrs(self.get_lr() if epoch is None else self._get_closed_form_lr())

    def state_dict(self) -> dict[str, Any]:
        """Return every attribute but the optimizer and the user's functions."""
        state = {}
        for key, value in vars(self).items():
            if key in self._functions:
                many = isinstance(value, list)
                state[key] = list(map(_function_state, value)) if many else _function_state(value)
            elif key == "_schedulers":
                state[key] = [scheduler.state_dict() for scheduler in value]
            elif key != "optimizer":
                state[key] = copy.copy(value)
        return state

    def load_state_dict(self, state_dict: Mapping[str, Any]) -> None:
        """Take back what `state_dict` gave."""
        for key in (*self._functions, "_schedulers"):
            own, saved = getattr(self, key, None), state_dict.get(key)
            if isinstance(own, list) and isinstance(saved, list):
                rule = f"the state must hold {len(own)} {key.strip('_')}"
                self._require(len(saved) == len(own), rule, count=len(saved))
        for key, saved in state_dict.items():
            own = getattr(self, key, None)
            if key in self._functions:
                pairs = zip(own, saved, strict=True) if isinstance(own, list) else [(own, saved)]
                for function, attributes in pairs:
                    if attributes:
                        vars(function).update(attributes)
            elif key == "_schedulers":
                for scheduler, state in zip(own or (), saved, strict=True):
                    scheduler.load_state_dict(state)
            else:
                self.__dict__[key] = copy.copy(saved)


class _Combination(LRScheduler):
    def _adopt(self, optimizer: Optimizer | None, schedulers: Sequence[LRScheduler]) -> None:
        self._require(len(schedulers) > 0, "needs a scheduler", schedulers=schedulers)
        self._attach(optimizer or schedulers[0].optimizer)
        for i, scheduler in enumerate(schedulers):
            fits = isinstance(scheduler, LRScheduler) and scheduler.optimizer is self.optimizer
            if not fits or isinstance(scheduler, ReduceLROnPlateau):
                raise ValueError(
                    f"{type(self).__name__}: entry {i}, a {type(scheduler).__name__}, must be a "
                    "scheduler of the same optimizer that steps without a metric"
                )
        self._schedulers = list(schedulers)


class ChainedScheduler(_Combination):
    """Steps several schedulers at once, each acting on the rate that the one before left."""

    def __init__(
        self, schedulers: Sequence[LRScheduler], optimizer: Optimizer | None = None
    ) -> None:
        self._adopt(optimizer, schedulers)
        self._last_lr = self._current_lrs()

    def step(self, epoch: Any = None) -> None:
        """Step each scheduler, in order."""
        self._require(epoch in (None, 0), "cannot jump to an epoch", epoch=epoch)
        if epoch == 0:
            self._set_lrs([group["initial_lr"] for group in self.optimizer.param_groups])
            _restart(self)
        else:
            for scheduler in self._schedulers:
                scheduler.step()
        self._last_lr = self._current_lrs()


def _restart(scheduler: LRScheduler) -> None:
    """Make a scheduler take its first step again, from the rates that the optimizer has now."""
    if isinstance(scheduler, ChainedScheduler):
        for member in scheduler._schedulers:
            _restart(member)
    elif isinstance(scheduler, SequentialLR):
        _restart(scheduler._schedulers[0])
    else:
        scheduler.last_epoch -= 1
        scheduler._initial_step()
    scheduler._last_lr = scheduler._current_lrs()


class SequentialLR(_Combination):
    """Hands over from one scheduler to the next at each of `milestones`, as after a warm-up."""

    def __init__(
        self,
        optimizer: Optimizer,
        schedulers: Sequence[LRScheduler],
        milestones: Sequence[int],
        last_epoch: int = -1,
    ) -> None:
        self._adopt(optimizer, schedulers)
        in_order = list(milestones) == sorted(milestones)
        self._require(
            in_order and len(milestones) == len(schedulers) - 1,
            f"needs {len(schedulers) - 1} rising milestones",
            milestones=milestones,
        )
        self._milestones = list(milestones)
        # Each scheduler changed the rates when it was made, but only the first one should have.
        self._set_lrs([group["initial_lr"] for group in optimizer.param_groups])
        _restart(self)
        self.last_epoch = 0
        if last_epoch != -1 or 0 in self._milestones:
            self.step(last_epoch + 1)

    def step(self, epoch: Any = None) -> None:
        """Step the scheduler whose turn it is."""
        self.last_epoch = self.last_epoch + 1 if epoch is None else epoch
        turn = bisect.bisect_right(self._milestones, self.last_epoch)
        elapsed = self.last_epoch - (self._milestones[turn - 1] if turn else 0)
        if elapsed == 0 or epoch is not None:
            self._schedulers[turn].step(elapsed)
        else:
            self._schedulers[turn].step()
        self._last_lr = self._current_lrs()


class ReduceLROnPlateau(LRScheduler):
    """Multiplies the rates by `factor` once a metric has not improved for over `patience` steps.

    An improvement must exceed `threshold`, which is relative ("rel") or absolute ("abs").
    """

    def __init__(
        self,
        optimizer: Optimizer,
        mode: str = "min",
        factor: float = 0.1,
        patience: int = 10,
        threshold: float = 1e-4,
        threshold_mode: str = "rel",
        cooldown: int = 0,
        min_lr: float | Sequence[float] = 0,
        eps: float = 1e-8,
    ) -> None:
        self._attach(optimizer)
        self._require(0 <= factor < 1, "factor must lie from 0 up to 1", factor=factor)
        self._require(mode in ("min", "max"), "mode must be 'min' or 'max'", mode=mode)
        rule = "threshold_mode must be 'rel' or 'abs'"
        self._require(threshold_mode in ("rel", "abs"), rule, threshold_mode=threshold_mode)
        self.mode, self.factor, self.patience, self.cooldown = mode, factor, patience, cooldown
        self.threshold, self.threshold_mode, self.eps = threshold, threshold_mode, eps
        self.min_lrs = per_group("min_lr", min_lr, optimizer)
        self.default_min_lr = None if isinstance(min_lr, (list, tuple)) else min_lr
        self.best = math.inf if mode == "min" else -math.inf
        self.last_epoch = self.num_bad_epochs = self.cooldown_counter = 0
        self._last_lr = self._current_lrs()

    @property
    def in_cooldown(self) -> bool:
        """Whether bad steps are still being ignored after a reduction."""
        return self.cooldown_counter > 0

    def _improves(self, metric: float) -> bool:
        margin = -self.threshold if self.mode == "min" else self.threshold
        bar = self.best * (1 + margin) if self.threshold_mode == "rel" else self.best + margin
        return metric < bar if self.mode == "min" else metric > bar

    def step(self, metrics: Any, epoch: int | None = None) -> None:  # type: ignore[override]
        """Record one value of the metric, such as the validation loss."""
        metric = float(metrics)
        self.last_epoch = self.last_epoch + 1 if epoch is None else epoch
        if self._improves(metric):
            self.best, self.num_bad_epochs = metric, 0
        else:
            self.num_bad_epochs += 1
        if self.in_cooldown:
            self.cooldown_counter -= 1
            self.num_bad_epochs = 0
        lrs = self._current_lrs()
        if self.num_bad_epochs > self.patience:
            if len(self.min_lrs) != len(lrs):  # a group was added
                floors = self.min_lrs if self.default_min_lr is None else self.default_min_lr
                self.min_lrs = per_group("min_lr", floors, self.optimizer)
            for i, floor in enumerate(self.min_lrs):
                reduced = max(lrs[i] * self.factor, floor)
                lrs[i] = reduced if lrs[i] - reduced > self.eps else lrs[i]
            self.cooldown_counter, self.num_bad_epochs = self.cooldown, 0
        self._set_lrs(lrs)

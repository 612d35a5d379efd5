"""Averages of a model's weights over training: exponential (EMA) and equal (SWA)."""

from __future__ import annotations

import copy
import functools
import math
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import lucid
from lucid import nn
from lucid._backend.devices import DeviceLike
from lucid._tensor import Tensor
from lucid.nn._modules.batch_norm import _BatchNorm
from lucid.nn._parameter import Uninitialized
from lucid.optim._optimizer import Optimizer
from lucid.optim._scheduler import LRScheduler, per_group

__all__ = [
    "SWALR", "AveragedModel", "get_ema_avg_fn", "get_ema_multi_avg_fn", "get_swa_avg_fn",
    "get_swa_multi_avg_fn", "update_bn",
]  # fmt: skip

_Average = Callable[[Tensor, Tensor, Any], Tensor]
_AverageAll = Callable[[Sequence[Tensor], Sequence[Tensor], Any], None]


# Pickles of an `AveragedModel` hold the names of these three.


def _decayed(decay: float, average: Tensor, new: Tensor, count: Any) -> Tensor:
    return average + (new - average) * (1 - decay)


def _equally_weighted(average: Tensor, new: Tensor, count: Any) -> Tensor:
    return average + (new - average) / (count + 1)


@lucid.no_grad()
def _update_each(
    avg_fn: _Average, averages: Sequence[Tensor], news: Sequence[Tensor], count: Any
) -> None:
    for average, new in zip(averages, news, strict=True):
        average.copy_(avg_fn(average, new, count))


def get_ema_avg_fn(decay: float = 0.999) -> _Average:
    """Return an `avg_fn` that keeps the share `decay` of the average at each update."""
    if not 0 <= decay <= 1:
        raise ValueError(f"get_ema_avg_fn: decay must lie in [0, 1], got {decay}")
    return functools.partial(_decayed, decay)


def get_swa_avg_fn() -> _Average:
    """Return an `avg_fn` that weighs all updates equally."""
    return _equally_weighted


def _for_each(avg_fn: _Average) -> _AverageAll:
    return functools.partial(_update_each, avg_fn)


def get_ema_multi_avg_fn(decay: float = 0.999) -> _AverageAll:
    """Return `get_ema_avg_fn` as a `multi_avg_fn`."""
    return _for_each(get_ema_avg_fn(decay))


def get_swa_multi_avg_fn() -> _AverageAll:
    """Return `get_swa_avg_fn` as a `multi_avg_fn`."""
    return _for_each(get_swa_avg_fn())


class AveragedModel(nn.Module):
    """A copy of `model`, as `module`, whose weights are averages: equal ones by default.

    `avg_fn(average, new, count)` returns the next average of one tensor, and `multi_avg_fn` writes
    those of a list. Buffers are averaged too if `use_buffers`, and are copied otherwise.

    >>> model = nn.Linear(1, 1, bias=False)
    >>> mean = lucid.optim.swa_utils.AveragedModel(model)
    >>> for value in 1.0, 3.0:
    ...     _ = nn.init.constant_(model.weight, value)
    ...     mean.update_parameters(model)
    >>> mean(lucid.ones(1)).item()
    2.0
    """

    def __init__(
        self,
        model: nn.Module,
        device: DeviceLike | None = None,
        avg_fn: _Average | None = None,
        multi_avg_fn: _AverageAll | None = None,
        use_buffers: bool = False,
    ) -> None:
        super().__init__()
        if avg_fn and multi_avg_fn:
            raise ValueError("AveragedModel: got both avg_fn and multi_avg_fn")
        self.module = copy.deepcopy(model).to(device)
        self.n_averaged = nn.Buffer(lucid.tensor(0, device=device))
        self.avg_fn, self.multi_avg_fn, self.use_buffers = avg_fn, multi_avg_fn, use_buffers

    def forward(self, *args: Any, **kwargs: Any) -> Any:
        return self.module(*args, **kwargs)

    @lucid.no_grad()
    def update_parameters(self, model: nn.Module) -> None:
        """Take the present weights of `model` into the averages."""
        ours, theirs = ([*m.parameters(), *m.buffers()] for m in (self.module, model))
        for average, new in zip(ours, theirs, strict=False):
            if isinstance(average, Uninitialized) and not isinstance(new, Uninitialized):
                average.materialize(new.shape)
        if [t.shape for t in ours] != [t.shape for t in theirs]:
            raise ValueError("update_parameters: the model's tensors differ from the average's")
        theirs = [new.to(average.device) for average, new in zip(ours, theirs, strict=True)]
        count = int(self.n_averaged)
        averaged = len(ours if self.use_buffers else [*model.parameters()]) if count else 0
        if averaged:
            update = self.multi_avg_fn or _for_each(self.avg_fn or get_swa_avg_fn())
            update(ours[:averaged], theirs[:averaged], lucid.tensor(count))
        for average, new in zip(ours[averaged:], theirs[averaged:], strict=True):
            average.copy_(new)
        self.n_averaged.add_(1)
        self._update_derived()


@lucid.no_grad()
def update_bn(loader: Iterable[Any], model: nn.Module, device: DeviceLike | None = None) -> None:
    """Set a model's batch-norm statistics to their means over batches, or their first items."""
    layers = {m: m.momentum for m in model.modules() if isinstance(m, _BatchNorm)}
    if not layers:
        return
    modes = {module: module.training for module in model.modules()}
    try:
        model.train()
        for layer in layers:
            layer.reset_running_stats()
            layer.momentum = None
        for batch in loader:
            x = batch[0] if isinstance(batch, list | tuple) else batch
            model(x if device is None else x.to(device))
    finally:
        for layer, momentum in layers.items():
            layer.momentum = momentum
        for module, training in modes.items():
            module.training = training


class SWALR(LRScheduler):
    """Moves each learning rate to `swa_lr` over `anneal_epochs`, by "cos" or "linear" steps."""

    def __init__(
        self,
        optimizer: Optimizer,
        swa_lr: float | Sequence[float],
        anneal_epochs: int = 10,
        anneal_strategy: str = "cos",
        last_epoch: int = -1,
    ) -> None:
        valid = anneal_epochs >= 0 and anneal_strategy in ("cos", "linear")
        rule = "expected anneal_epochs >= 0, and the strategy 'cos' or 'linear'"
        self._require(valid, rule, anneal_epochs=anneal_epochs, anneal_strategy=anneal_strategy)
        self.anneal_epochs, self.anneal_strategy = anneal_epochs, anneal_strategy
        targets = per_group("SWALR", swa_lr, optimizer)
        for group, target in zip(optimizer.param_groups, targets, strict=True):
            group["swa_lr"] = target
        super().__init__(optimizer, last_epoch)

    def _left(self, steps: int) -> float:
        """Return the share of the way to `swa_lr` that is left after some steps."""
        done = min(max(steps, 0) / self.anneal_epochs, 1) if self.anneal_epochs else 1
        return 1 - done if self.anneal_strategy == "linear" else (1 + math.cos(math.pi * done)) / 2

    def get_lr(self) -> list[float]:
        before, now = self._left(self._step_count - 2), self._left(self._step_count - 1)
        share = now / before if before else 0
        return [g["swa_lr"] + (g["lr"] - g["swa_lr"]) * share for g in self.optimizer.param_groups]

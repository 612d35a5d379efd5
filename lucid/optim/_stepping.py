"""The step that all first-order optimizers share: gather the parameters, then apply one rule."""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable
from typing import Any, ClassVar

import lucid
from lucid._backend.twins.update_rules import Decay
from lucid._backend.types import Shape
from lucid._graph.modes import observed
from lucid._tensor import Tensor
from lucid._tensor.recording import record
from lucid.optim._optimizer import Group, Optimizer, Params, wide_dtype
from lucid.optim._step import Step

__all__: list[str] = []

Counters = dict[str, Any]

# Options that must not be negative, wherever they occur, and those that must also be below 1.
_NOT_NEGATIVE = (
    "lr", "eps", "weight_decay", "momentum", "momentum_decay", "lr_decay", "alpha", "rho",
    "initial_accumulator_value", "betas",
)  # fmt: skip
_UPPER_LIMITS = {"betas": math.nextafter(1, 0), "rho": 1}


class RuleOptimizer(Optimizer):
    """An optimizer whose arithmetic is one of `update_rules`.

    The state of a parameter is a few tensors (`_slots`) and a few Python numbers (`_counters`).
    Parameters that agree in their counters share a rule, and are updated in one call.
    """

    _counters: ClassVar[tuple[str, ...]] = ("step",)

    def __init__(self, params: Params, **defaults: Any) -> None:
        super().__init__(params, defaults)

    def _slots(self, group: Group) -> tuple[str, ...]:
        """Name the state tensors, in the order in which the rule takes them."""
        raise NotImplementedError

    def _rule(self, group: Group, counters: Counters, first: bool) -> Any:
        """Return this step's rule, and advance `counters`, whose "step" counts this step already.

        `first` says that the state tensors have just been made.
        """
        raise NotImplementedError

    def _decay(self, group: Group) -> Decay:
        maximize, amount = bool(group.get("maximize")), float(group.get("weight_decay", 0))
        if amount and group.get("decoupled_weight_decay"):
            return Decay(maximize, False, True, 1 - float(group["lr"]) * amount)
        return Decay(maximize, amount != 0, False, amount)

    def _slot_shape(self, slot: str, parameter: Tensor) -> Shape:
        return parameter.shape

    def _initial_value(self, slot: str, group: Group) -> float:
        return 0.0

    def _check_group(self, group: Group) -> None:
        name = type(self).__name__
        if group.get("differentiable"):
            raise NotImplementedError(f"{name}: Lucid cannot differentiate through a step")
        if "betas" in self.defaults and len(group["betas"]) != 2:
            raise ValueError(f"{name}: betas must be two numbers, got {group['betas']}")
        for option in self.defaults.keys() & _NOT_NEGATIVE:
            given, limit = group[option], _UPPER_LIMITS.get(option, math.inf)
            for value in given if isinstance(given, (tuple, list)) else [given]:
                if value is not None and not 0 <= float(value) <= limit:
                    bounds = "not be negative" if limit == math.inf else "lie from 0 up to 1"
                    raise ValueError(f"{name}: {option} must {bounds}, got {given}")

    def step(self, closure: Callable[[], Any] | None = None) -> Any:
        """Update every parameter that has a gradient. `closure` recomputes the returned loss."""
        loss = None
        if closure is not None:
            loss = lucid.enable_grad()(closure)()
        observed("aside", self._step_groups, self)
        return loss

    def _step_groups(self) -> None:
        for group in self.param_groups:
            self._step_group(group)

    def _step_group(self, group: Group) -> None:
        batches: dict[tuple[Any, ...], tuple[list[dict[str, Any]], list[list[Tensor]]]] = {}
        slots, counters, all_state = self._slots(group), self._counters, self.state
        # Parameters that share memory take turns, or one update would overwrite another.
        turns: dict[Any, int] = {}
        for parameter in group["params"]:
            grad = parameter.grad
            if grad is None:
                continue
            state = all_state[parameter] if slots or counters else {}
            try:
                row, first = [parameter, grad, *map(state.__getitem__, slots)], False
            except KeyError:
                row, first = [parameter, grad, *self._make_state(parameter, state, group)], True
            turn = 0
            if (alias := parameter._alias) is not None:
                turn = turns[alias.storage] = turns.get(alias.storage, -1) + 1
            key = (type(parameter._data), turn, first, *map(state.get, counters))
            states, rows = batches.get(key) or batches.setdefault(key, ([], []))
            states.append(state)
            rows.append(row)
        for (_, _, first, *values), (states, rows) in batches.items():
            advanced = dict(zip(counters, values, strict=True))
            if counters:
                advanced["step"] = (advanced["step"] or 0) + 1
            rule = self._rule(group, advanced, first)
            self._check_rows(rows)
            parameters, grads, *slots_of_all = zip(*rows, strict=True)
            step = Step(
                f"{type(self).__name__}.step", rule, self._decay(group), len(rows), len(slots)
            )
            record(step, *parameters, *itertools.chain(*slots_of_all), *grads)
            for state in states:
                state.update(advanced)

    def _make_state(self, parameter: Tensor, state: dict[str, Any], group: Group) -> list[Tensor]:
        for slot in self._slots(group):
            if slot not in state:
                value: complex = self._initial_value(slot, group)
                value *= 1 + 1j if parameter.is_complex() else 1
                shape, dtype = self._slot_shape(slot, parameter), wide_dtype(parameter)
                state[slot] = lucid.full(shape, value, dtype=dtype, device=parameter.device)
        return [state[slot] for slot in self._slots(group)]

    def _check_rows(self, rows: list[list[Tensor]]) -> None:
        """Catch parameters that were resized or moved after their state was made."""
        for row in rows:
            kind, shape = type(row[0]._data), row[0]._data.shape
            for other in row:
                is_apart = type(other._data) is not kind and other.device is not row[0].device
                if is_apart or other._data.shape != shape:
                    self._refuse(row[0], other)

    def _refuse(self, parameter: Tensor, other: Tensor) -> None:
        first, second = (f"shape {a.shape} on {a.device}" for a in (parameter, other))
        raise RuntimeError(
            f"{type(self).__name__}.step: a parameter has {first}, but its gradient or state has "
            f"{second}. After moving a model, call optimizer.load_state_dict(optimizer."
            "state_dict()) to move the state too; after resizing one, make a new optimizer."
        )

    def _restore_state(self, parameter: Tensor, saved: Any) -> Any:
        state: dict[str, Any] = {}
        for key, value in saved.items():
            if key in self._counters:  # PyTorch keeps these as tensors
                state[key] = int(value) if key == "step" else float(value)
            elif isinstance(value, Tensor):
                value = value.detach().to(device=parameter.device, dtype=wide_dtype(parameter))
                state[key] = value.clone()
                if value.shape != self._slot_shape(key, parameter):
                    raise ValueError(
                        f"{type(self).__name__}.load_state_dict: {key!r} has shape "
                        f"{tuple(value.shape)}, for a parameter of shape {tuple(parameter.shape)}"
                    )
            elif value is not None:
                state[key] = value
        return state

"""Optimizers that divide the gradient by a running measure of its size."""

from __future__ import annotations

from lucid._backend.twins import update_rules as rules
from lucid._tensor import Tensor
from lucid.optim._optimizer import Group, Params
from lucid.optim._stepping import Counters, RuleOptimizer

__all__ = ["Adadelta", "Adagrad", "RMSprop"]


class RMSprop(RuleOptimizer):
    """Divides the gradient by its running root mean square, or standard deviation if `centered`."""

    def __init__(
        self,
        params: Params,
        lr: float | Tensor = 1e-2,
        alpha: float = 0.99,
        eps: float = 1e-8,
        weight_decay: float = 0,
        momentum: float = 0,
        centered: bool = False,
        capturable: bool = False,
        foreach: bool | None = None,
        maximize: bool = False,
        differentiable: bool = False,
    ) -> None:
        super().__init__(
            params, lr=lr, alpha=alpha, eps=eps, weight_decay=weight_decay, momentum=momentum,
            centered=centered, capturable=capturable, foreach=foreach, maximize=maximize,
            differentiable=differentiable,
        )  # fmt: skip

    def _slots(self, group: Group) -> tuple[str, ...]:
        velocity = ("momentum_buffer",) if group["momentum"] > 0 else ()
        return ("square_avg", *velocity, *(("grad_avg",) if group["centered"] else ()))

    def _rule(self, group: Group, counters: Counters, first: bool) -> rules.RmsProp:
        lr, alpha, eps, momentum = (float(group[key]) for key in ("lr", "alpha", "eps", "momentum"))
        centered = bool(group["centered"])
        return rules.RmsProp(lr, alpha, 1 - alpha, eps, momentum, momentum > 0, centered)


class Adagrad(RuleOptimizer):
    """Divides the gradient by the root of the sum of all its squares so far."""

    def __init__(
        self,
        params: Params,
        lr: float | Tensor = 1e-2,
        lr_decay: float = 0,
        weight_decay: float = 0,
        initial_accumulator_value: float = 0,
        eps: float = 1e-10,
        foreach: bool | None = None,
        *,
        maximize: bool = False,
        differentiable: bool = False,
        fused: bool | None = None,
    ) -> None:
        super().__init__(
            params, lr=lr, lr_decay=lr_decay, weight_decay=weight_decay,
            initial_accumulator_value=initial_accumulator_value, eps=eps, foreach=foreach,
            maximize=maximize, differentiable=differentiable, fused=fused,
        )  # fmt: skip

    def _slots(self, group: Group) -> tuple[str, ...]:
        return ("sum",)

    def _initial_value(self, slot: str, group: Group) -> float:
        return float(group["initial_accumulator_value"])

    def _rule(self, group: Group, counters: Counters, first: bool) -> rules.RmsProp:
        lr = float(group["lr"]) / (1 + (counters["step"] - 1) * group["lr_decay"])
        return rules.RmsProp(lr, alpha=1.0, intake=1.0, eps=float(group["eps"]))


class Adadelta(RuleOptimizer):
    """Scales the gradient by the ratio of the sizes of recent steps and recent gradients."""

    def __init__(
        self,
        params: Params,
        lr: float | Tensor = 1.0,
        rho: float = 0.9,
        eps: float = 1e-6,
        weight_decay: float = 0,
        foreach: bool | None = None,
        *,
        capturable: bool = False,
        maximize: bool = False,
        differentiable: bool = False,
    ) -> None:
        super().__init__(
            params, lr=lr, rho=rho, eps=eps, weight_decay=weight_decay, foreach=foreach,
            capturable=capturable, maximize=maximize, differentiable=differentiable,
        )  # fmt: skip

    def _slots(self, group: Group) -> tuple[str, ...]:
        return ("square_avg", "acc_delta")

    def _rule(self, group: Group, counters: Counters, first: bool) -> rules.Adadelta:
        rho = float(group["rho"])
        return rules.Adadelta(float(group["lr"]), rho, 1 - rho, float(group["eps"]))

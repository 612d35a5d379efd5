"""Optimizers that follow the gradient, or its sign, without rescaling it."""

from __future__ import annotations

from lucid._backend.twins import update_rules as rules
from lucid._tensor import Tensor
from lucid.optim._optimizer import Group, Params
from lucid.optim._stepping import Counters, RuleOptimizer

__all__ = ["ASGD", "SGD", "Rprop"]


class SGD(RuleOptimizer):
    """Stochastic gradient descent, with optional (Nesterov) momentum.

    >>> weight = nn.Parameter(lucid.tensor([3.0]))
    >>> optimizer = lucid.optim.SGD([weight], lr=0.25)
    >>> (weight**2).sum().backward()
    >>> optimizer.step()
    >>> weight.tolist()
    [1.5]
    """

    _counters = ()

    def __init__(
        self,
        params: Params,
        lr: float | Tensor = 1e-3,
        momentum: float = 0,
        dampening: float = 0,
        weight_decay: float = 0,
        nesterov: bool = False,
        *,
        maximize: bool = False,
        foreach: bool | None = None,
        differentiable: bool = False,
        fused: bool | None = None,
    ) -> None:
        super().__init__(
            params, lr=lr, momentum=momentum, dampening=dampening, weight_decay=weight_decay,
            nesterov=nesterov, maximize=maximize, foreach=foreach, differentiable=differentiable,
            fused=fused,
        )  # fmt: skip

    def _check_group(self, group: Group) -> None:
        super()._check_group(group)
        if group["nesterov"] and (group["momentum"] <= 0 or group["dampening"] != 0):
            raise ValueError(
                "SGD: nesterov needs momentum above 0 and dampening 0, "
                f"got {group['momentum']} and {group['dampening']}"
            )

    def _slots(self, group: Group) -> tuple[str, ...]:
        return ("momentum_buffer",) if group["momentum"] else ()

    def _rule(self, group: Group, counters: Counters, first: bool) -> rules.Sgd:
        intake = 1.0 if first else 1 - group["dampening"]
        return rules.Sgd(
            float(group["lr"]), float(group["momentum"]), intake, bool(group["nesterov"])
        )


class ASGD(RuleOptimizer):
    """Averaged SGD: from step `t0` on, `state[p]["ax"]` is the mean of the values of `p`."""

    _counters = ("step", "eta", "mu")

    def __init__(
        self,
        params: Params,
        lr: float | Tensor = 1e-2,
        lambd: float = 1e-4,
        alpha: float = 0.75,
        t0: float = 1e6,
        weight_decay: float = 0,
        foreach: bool | None = None,
        maximize: bool = False,
        differentiable: bool = False,
        capturable: bool = False,
    ) -> None:
        super().__init__(
            params, lr=lr, lambd=lambd, alpha=alpha, t0=t0, weight_decay=weight_decay,
            foreach=foreach, maximize=maximize, differentiable=differentiable,
            capturable=capturable,
        )  # fmt: skip

    def _slots(self, group: Group) -> tuple[str, ...]:
        return ("ax",)

    def _rule(self, group: Group, counters: Counters, first: bool) -> rules.Asgd:
        lr, step = float(group["lr"]), counters["step"]
        eta, mu = (lr, 1.0) if step == 1 else (counters["eta"], counters["mu"])
        counters["eta"] = lr / (1 + group["lambd"] * lr * step) ** group["alpha"]
        counters["mu"] = 1 / max(1, step - group["t0"])
        return rules.Asgd(eta, 1 - group["lambd"] * eta, mu, mu != 1)


class Rprop(RuleOptimizer):
    """Resilient backpropagation: each element's step grows while its gradient keeps its sign."""

    def __init__(
        self,
        params: Params,
        lr: float | Tensor = 1e-2,
        etas: tuple[float, float] = (0.5, 1.2),
        step_sizes: tuple[float, float] = (1e-6, 50),
        *,
        capturable: bool = False,
        foreach: bool | None = None,
        maximize: bool = False,
        differentiable: bool = False,
    ) -> None:
        super().__init__(
            params, lr=lr, etas=etas, step_sizes=step_sizes, capturable=capturable,
            foreach=foreach, maximize=maximize, differentiable=differentiable,
        )  # fmt: skip

    def _check_group(self, group: Group) -> None:
        super()._check_group(group)
        if not 0 < group["etas"][0] < 1 < group["etas"][1]:
            raise ValueError(f"Rprop: needs 0 < etas[0] < 1 < etas[1], got {group['etas']}")

    def _slots(self, group: Group) -> tuple[str, ...]:
        return ("prev", "step_size")

    def _initial_value(self, slot: str, group: Group) -> float:
        return float(group["lr"]) if slot == "step_size" else 0.0

    def _rule(self, group: Group, counters: Counters, first: bool) -> rules.Rprop:
        return rules.Rprop(*map(float, (*group["etas"], *group["step_sizes"])))

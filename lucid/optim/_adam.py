"""Adam and its relatives."""

from __future__ import annotations

import math

from lucid._backend.twins import update_rules as rules
from lucid._tensor import Tensor
from lucid.optim._optimizer import Group, Params
from lucid.optim._stepping import Counters, RuleOptimizer

__all__ = ["Adam", "AdamW", "Adamax", "NAdam", "RAdam"]


def _settings(group: Group) -> tuple[float, float, float, float]:
    beta1, beta2 = group["betas"]
    return float(group["lr"]), float(beta1), float(beta2), float(group["eps"])


class Adam(RuleOptimizer):
    """Steps along the gradient's running mean, divided by the root of its running mean square.

    >>> weight = nn.Parameter(lucid.tensor([3.0]))
    >>> optimizer = lucid.optim.Adam([weight], lr=0.5)
    >>> (weight**2).sum().backward()
    >>> optimizer.step()
    >>> round(weight.item(), 4)
    2.5
    """

    def __init__(
        self,
        params: Params,
        lr: float | Tensor = 1e-3,
        betas: tuple[float, float] = (0.9, 0.999),
        eps: float = 1e-8,
        weight_decay: float = 0,
        amsgrad: bool = False,
        *,
        foreach: bool | None = None,
        maximize: bool = False,
        capturable: bool = False,
        differentiable: bool = False,
        fused: bool | None = None,
        decoupled_weight_decay: bool = False,
    ) -> None:
        super().__init__(
            params, lr=lr, betas=betas, eps=eps, weight_decay=weight_decay, amsgrad=amsgrad,
            foreach=foreach, maximize=maximize, capturable=capturable,
            differentiable=differentiable, fused=fused,
            decoupled_weight_decay=decoupled_weight_decay,
        )  # fmt: skip

    def _slots(self, group: Group) -> tuple[str, ...]:
        return ("exp_avg", "exp_avg_sq", "max_exp_avg_sq")[: 3 if group["amsgrad"] else 2]

    def _rule(self, group: Group, counters: Counters, first: bool) -> rules.Adam:
        (lr, beta1, beta2, eps), step = _settings(group), counters["step"]
        mean_lr, root_scale = lr / (1 - beta1**step), (1 - beta2**step) ** -0.5
        return rules.Adam(1 - beta1, beta2, 1 - beta2, mean_lr, root_scale, eps)


class AdamW(Adam):
    """Adam with weight decay that shrinks the parameters directly, by `lr * weight_decay`."""

    def __init__(
        self,
        params: Params,
        lr: float | Tensor = 1e-3,
        betas: tuple[float, float] = (0.9, 0.999),
        eps: float = 1e-8,
        weight_decay: float = 1e-2,
        amsgrad: bool = False,
        *,
        maximize: bool = False,
        foreach: bool | None = None,
        capturable: bool = False,
        differentiable: bool = False,
        fused: bool | None = None,
    ) -> None:
        super().__init__(
            params, lr=lr, betas=betas, eps=eps, weight_decay=weight_decay, amsgrad=amsgrad,
            maximize=maximize, foreach=foreach, capturable=capturable,
            differentiable=differentiable, fused=fused, decoupled_weight_decay=True,
        )  # fmt: skip

    def _decay(self, group: Group) -> rules.Decay:
        return super()._decay(group | {"decoupled_weight_decay": True})  # even from Adam's state


class Adamax(RuleOptimizer):
    """Adam with a decaying maximum of the gradient's size in place of its root mean square."""

    def __init__(
        self,
        params: Params,
        lr: float | Tensor = 2e-3,
        betas: tuple[float, float] = (0.9, 0.999),
        eps: float = 1e-8,
        weight_decay: float = 0,
        foreach: bool | None = None,
        *,
        maximize: bool = False,
        differentiable: bool = False,
        capturable: bool = False,
    ) -> None:
        super().__init__(
            params, lr=lr, betas=betas, eps=eps, weight_decay=weight_decay, foreach=foreach,
            maximize=maximize, differentiable=differentiable, capturable=capturable,
        )  # fmt: skip

    def _slots(self, group: Group) -> tuple[str, ...]:
        return ("exp_avg", "exp_inf")

    def _rule(self, group: Group, counters: Counters, first: bool) -> rules.Adamax:
        lr, beta1, beta2, eps = _settings(group)
        return rules.Adamax(lr / (1 - beta1 ** counters["step"]), 1 - beta1, beta2, eps)


class NAdam(RuleOptimizer):
    """Adam with Nesterov momentum, which warms up at a pace set by `momentum_decay`."""

    _counters = ("step", "mu_product")

    def __init__(
        self,
        params: Params,
        lr: float | Tensor = 2e-3,
        betas: tuple[float, float] = (0.9, 0.999),
        eps: float = 1e-8,
        weight_decay: float = 0,
        momentum_decay: float = 4e-3,
        decoupled_weight_decay: bool = False,
        *,
        foreach: bool | None = None,
        maximize: bool = False,
        capturable: bool = False,
        differentiable: bool = False,
    ) -> None:
        super().__init__(
            params, lr=lr, betas=betas, eps=eps, weight_decay=weight_decay,
            momentum_decay=momentum_decay, decoupled_weight_decay=decoupled_weight_decay,
            foreach=foreach, maximize=maximize, capturable=capturable,
            differentiable=differentiable,
        )  # fmt: skip

    def _slots(self, group: Group) -> tuple[str, ...]:
        return ("exp_avg", "exp_avg_sq")

    def _rule(self, group: Group, counters: Counters, first: bool) -> rules.Adam:
        (lr, beta1, beta2, eps), step = _settings(group), counters["step"]
        mu, next_mu = (
            beta1 * (1 - 0.96 ** (t * group["momentum_decay"]) / 2) for t in (step, step + 1)
        )
        product = counters["mu_product"] = mu if step == 1 else counters["mu_product"] * mu
        mean_lr, grad_lr = lr * next_mu / (1 - product * next_mu), lr * (1 - mu) / (1 - product)
        root_scale = (1 - beta2**step) ** -0.5
        return rules.Adam(1 - beta1, beta2, 1 - beta2, mean_lr, root_scale, eps, True, grad_lr)


class RAdam(RuleOptimizer):
    """Rectified Adam, which uses plain momentum until its variance estimate can be trusted."""

    def __init__(
        self,
        params: Params,
        lr: float | Tensor = 1e-3,
        betas: tuple[float, float] = (0.9, 0.999),
        eps: float = 1e-8,
        weight_decay: float = 0,
        decoupled_weight_decay: bool = False,
        *,
        foreach: bool | None = None,
        maximize: bool = False,
        capturable: bool = False,
        differentiable: bool = False,
    ) -> None:
        super().__init__(
            params, lr=lr, betas=betas, eps=eps, weight_decay=weight_decay,
            decoupled_weight_decay=decoupled_weight_decay, foreach=foreach, maximize=maximize,
            capturable=capturable, differentiable=differentiable,
        )  # fmt: skip

    def _slots(self, group: Group) -> tuple[str, ...]:
        return ("exp_avg", "exp_avg_sq")

    def _rule(self, group: Group, counters: Counters, first: bool) -> rules.Adam:
        (lr, beta1, beta2, eps), step = _settings(group), counters["step"]
        mean_lr, correction = lr / (1 - beta1**step), 1 - beta2**step
        limit = 2 / (1 - beta2) - 1
        samples = limit - 2 * step * beta2**step / correction
        if samples <= 5:
            return rules.Adam(1 - beta1, beta2, 1 - beta2, mean_lr, root_scale=0.0, eps=1.0)
        trust = (samples - 4) * (samples - 2) * limit / ((limit - 4) * (limit - 2) * samples)
        mean_lr *= math.sqrt(trust * correction)
        return rules.Adam(1 - beta1, beta2, 1 - beta2, mean_lr, root_scale=1.0, eps=eps)

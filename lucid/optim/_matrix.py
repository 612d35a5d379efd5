"""Optimizers that treat a parameter as a matrix, not as separate numbers."""

from __future__ import annotations

import lucid
from lucid._backend.twins import update_rules as rules
from lucid._backend.types import Array, Shape
from lucid._tensor import Tensor
from lucid.optim._optimizer import Group, Params, wide_dtype
from lucid.optim._stepping import Counters, RuleOptimizer

__all__ = ["Adafactor", "Muon"]


def _refuse_complex(name: str, group: Group) -> None:
    if any(parameter.is_complex() for parameter in group["params"]):
        raise ValueError(f"{name}: cannot optimize complex parameters")


class Muon(RuleOptimizer):
    """Momentum that is made nearly orthogonal before each step. For 2-D parameters only.

    `adjust_lr_fn` is "original" (the default) or "match_rms_adamw", with which AdamW's learning
    rate and weight decay carry over. The orthogonalization runs in at least float32.
    """

    _counters = ()

    def __init__(
        self,
        params: Params,
        lr: float | Tensor = 1e-3,
        weight_decay: float = 0.1,
        momentum: float = 0.95,
        nesterov: bool = True,
        ns_coefficients: tuple[float, float, float] = (3.4445, -4.775, 2.0315),
        eps: float = 1e-7,
        ns_steps: int = 5,
        adjust_lr_fn: str | None = None,
    ) -> None:
        super().__init__(
            params, lr=lr, weight_decay=weight_decay, momentum=momentum, nesterov=nesterov,
            ns_coefficients=ns_coefficients, eps=eps, ns_steps=ns_steps,
            adjust_lr_fn=adjust_lr_fn,
        )  # fmt: skip

    def _check_group(self, group: Group) -> None:
        super()._check_group(group)
        _refuse_complex("Muon", group)
        if group["adjust_lr_fn"] not in (None, "original", "match_rms_adamw"):
            raise ValueError(
                "Muon: adjust_lr_fn must be 'original' or 'match_rms_adamw', "
                f"got {group['adjust_lr_fn']!r}"
            )
        if len(group["ns_coefficients"]) != 3 or not 0 <= group["ns_steps"] < 100:
            raise ValueError(
                "Muon: needs 3 ns_coefficients and fewer than 100 ns_steps, "
                f"got {group['ns_coefficients']} and {group['ns_steps']}"
            )
        for parameter in group["params"]:
            if parameter.ndim != 2 or not parameter.numel():
                raise ValueError(
                    f"Muon: takes only matrices, got shape {tuple(parameter.shape)}. "
                    "Give the other parameters to an optimizer such as AdamW."
                )

    def _slots(self, group: Group) -> tuple[str, ...]:
        return ("momentum_buffer",)

    def _decay(self, group: Group) -> rules.Decay:
        return super()._decay(group | {"decoupled_weight_decay": True})

    def _rule(self, group: Group, counters: Counters, first: bool) -> rules.Muon:
        return rules.Muon(
            lr=float(group["lr"]),
            momentum=float(group["momentum"]),
            eps=float(group["eps"]),
            nesterov=bool(group["nesterov"]),
            polynomial=tuple(map(float, group["ns_coefficients"])),
            iterations=int(group["ns_steps"]),
            match_adamw=group["adjust_lr_fn"] == "match_rms_adamw",
        )


class Adafactor(RuleOptimizer):
    """An adaptive optimizer that keeps a matrix's variances as one row and one column.

    Steps are relative to the size of the parameter, and `lr` is their upper limit.
    """

    def __init__(
        self,
        params: Params,
        lr: float | Tensor = 1e-2,
        beta2_decay: float = -0.8,
        eps: tuple[float | None, float] = (None, 1e-3),
        d: float = 1.0,
        weight_decay: float = 0.0,
        *,
        foreach: bool | None = None,
        maximize: bool = False,
    ) -> None:
        super().__init__(
            params, lr=lr, beta2_decay=beta2_decay, eps=eps, d=d, weight_decay=weight_decay,
            foreach=foreach, maximize=maximize,
        )  # fmt: skip

    def _check_group(self, group: Group) -> None:
        super()._check_group(group)
        _refuse_complex("Adafactor", group)
        if group["beta2_decay"] > 0 or group["d"] < 1:
            raise ValueError(
                "Adafactor: needs beta2_decay <= 0 and d >= 1, "
                f"got {group['beta2_decay']} and {group['d']}"
            )

    def _step_group(self, group: Group) -> None:
        for parameter in group["params"]:  # the slots and the rule depend on the parameter
            if parameter.numel():
                super()._step_group(group | {"params": [parameter]})

    def _slots(self, group: Group) -> tuple[str, ...]:
        return ("row_var", "col_var") if group["params"][0].ndim > 1 else ("variance",)

    def _slot_shape(self, slot: str, parameter: Tensor) -> Shape:
        shape = list(parameter.shape)
        if slot != "variance" and len(shape) > 1:
            shape[-1 if slot == "row_var" else -2] = 1
        return tuple(shape)

    def _check_rows(self, rows: list[list[Array]]) -> None:
        for p, g, *state in rows:
            super()._check_rows([[p, g, *state] if p.ndim < 2 else [p, g]])
            if p.ndim > 1:
                super()._check_rows([[p[..., :1], state[0]], [p[..., :1, :], state[1]]])

    def _decay(self, group: Group) -> rules.Decay:
        return super()._decay(group | {"weight_decay": 0})  # the rule first measures `p` undecayed

    def _rule(self, group: Group, counters: Counters, first: bool) -> rules.Adafactor:
        lr, step, (floor, least_scale) = float(group["lr"]), counters["step"], group["eps"]
        return rules.Adafactor(
            relative_lr=min(lr, step**-0.5),
            intake=step ** float(group["beta2_decay"]),
            floor=lucid.finfo(wide_dtype(group["params"][0])).eps if floor is None else floor,
            least_scale=least_scale,
            clip=group["d"],
            shrink=1 - lr * group["weight_decay"],
        )

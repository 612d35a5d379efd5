"""Limited-memory BFGS."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import lucid
from lucid._tensor import Tensor
from lucid.optim._line_search import Probe, strong_wolfe
from lucid.optim._optimizer import Group, Optimizer, Params, wide_dtype

__all__ = ["LBFGS"]


def _flatten(tensor: Tensor) -> Tensor:
    tensor = lucid.view_as_real(tensor) if tensor.is_complex() else tensor
    return tensor.reshape(-1).to(wide_dtype(tensor))


class LBFGS(Optimizer):
    """A quasi-Newton method, for smooth losses that are computed on all the data.

    Each `step(closure)` runs up to `max_iter` iterations. The closure must clear the gradients,
    compute the loss, call `backward` and return the loss. `line_search_fn` is None for steps of
    fixed length `lr`, or "strong_wolfe". There can be only one parameter group.
    """

    def __init__(
        self,
        params: Params,
        lr: float | Tensor = 1,
        max_iter: int = 20,
        max_eval: int | None = None,
        tolerance_grad: float = 1e-7,
        tolerance_change: float = 1e-9,
        history_size: int = 100,
        line_search_fn: str | None = None,
    ) -> None:
        defaults = {
            "lr": lr,
            "max_iter": max_iter,
            "max_eval": max_iter * 5 // 4 if max_eval is None else max_eval,
            "tolerance_grad": tolerance_grad,
            "tolerance_change": tolerance_change,
            "history_size": history_size,
            "line_search_fn": line_search_fn,
        }
        super().__init__(params, defaults)

    def add_param_group(self, param_group: Group) -> None:
        """Set the one parameter group."""
        if self.param_groups:
            raise ValueError("LBFGS: there can be only one parameter group")
        super().add_param_group(param_group)

    def _check_group(self, group: Group) -> None:
        if not group["lr"] >= 0 or group["history_size"] < 1 or not group["params"]:
            raise ValueError(
                "LBFGS: needs parameters, lr >= 0 and history_size >= 1, "
                f"got lr={group['lr']} and history_size={group['history_size']}"
            )
        if group["line_search_fn"] not in (None, "strong_wolfe"):
            raise ValueError(
                "LBFGS: line_search_fn must be None or 'strong_wolfe', "
                f"got {group['line_search_fn']!r}"
            )

    @lucid.no_grad()
    def step(self, closure: Callable[[], Any] | None = None) -> Any:
        """Iterate until a tolerance or a limit is reached, and return the closure's first loss."""
        if closure is None:
            raise TypeError("LBFGS.step: needs a closure that recomputes the loss and gradients")
        group = self.param_groups[0]
        state = self.state[group["params"][0]]
        for key in ("func_evals", "n_iter"):
            state.setdefault(key, 0)
        last_eval = state["func_evals"] + group["max_eval"]
        first_loss, grad = self._measure(closure, state)
        self._iterate(closure, state, float(first_loss), grad, last_eval)
        return first_loss

    def _iterate(
        self, closure: Callable[[], Any], state: Any, loss: float, grad: Tensor, last_eval: int
    ) -> None:
        group = self.param_groups[0]
        tolerance, fixed_steps = group["tolerance_change"], group["line_search_fn"] is None
        for remaining in reversed(range(group["max_iter"])):
            if float(grad.abs().max()) <= group["tolerance_grad"]:
                return
            direction, t = self._direction(state, grad), float(group["lr"])
            if state["n_iter"] == 0:
                t *= min(1.0, 1 / float(grad.abs().sum()))
            state.update(n_iter=state["n_iter"] + 1, d=direction, t=t)
            state.update(prev_flat_grad=grad, prev_loss=loss)
            slope, reach = float(grad.dot(direction)), float(direction.abs().max())
            if slope > -tolerance:
                return
            origin = lucid.cat([_flatten(p) for p in group["params"]])

            def probe(t: float, origin: Tensor = origin, direction: Tensor = direction) -> Probe:
                self._move_to(origin + t * direction)
                loss, grad = self._measure(closure, state)
                return Probe(t, float(loss), float(grad.dot(direction)), grad)

            if fixed_steps and not remaining:  # the next step starts by measuring anyway
                self._move_to(origin + t * direction)
                return
            if fixed_steps:
                t, loss, _, grad = probe(t)
            else:
                start, budget = Probe(0.0, loss, slope, grad), last_eval - state["func_evals"]
                t, loss, _, grad = strong_wolfe(probe, start, t, 1e-9 / reach, budget)
                self._move_to(origin + t * direction)
                state["t"] = t
            stalled = reach * t <= tolerance or abs(loss - state["prev_loss"]) < tolerance
            if stalled or state["func_evals"] >= last_eval:
                return

    def _measure(self, closure: Callable[[], Any], state: Any) -> tuple[Any, Tensor]:
        """Run the closure, and return its loss and all gradients as one vector."""
        with lucid.enable_grad():
            loss = closure()
        state["func_evals"] += 1
        parameters = self.param_groups[0]["params"]
        grads = [lucid.zeros_like(p) if p.grad is None else p.grad for p in parameters]
        return loss, lucid.cat([_flatten(grad) for grad in grads])

    def _move_to(self, vector: Tensor) -> None:
        parameters = self.param_groups[0]["params"]
        sizes = [p.numel() * (2 if p.is_complex() else 1) for p in parameters]
        for parameter, part in zip(parameters, vector.split(sizes), strict=True):
            values = part[::2] + 1j * part[1::2] if parameter.is_complex() else part
            parameter.copy_(values.reshape(parameter.shape))

    def _direction(self, state: Any, grad: Tensor) -> Tensor:
        """Learn from the last move, and multiply `-grad` by the inverse Hessian's estimate."""
        if state["n_iter"] == 0:
            state.update(old_dirs=[], old_stps=[], ro=[], H_diag=1.0)
            return -grad
        change, move = grad - state["prev_flat_grad"], state["d"] * state["t"]
        curvature = float(change.dot(move))
        if curvature > 1e-10:
            kept = self.param_groups[0]["history_size"]
            for key, entry in (("old_dirs", change), ("old_stps", move), ("ro", 1 / curvature)):
                state[key] = [*state[key], entry][-kept:]
            state["H_diag"] = curvature / float(change.dot(change))
        history = list(zip(state["old_dirs"], state["old_stps"], state["ro"], strict=True))
        direction, weights = -grad, []
        for change, move, inverse_curvature in reversed(history):
            weights.append(move.dot(direction) * inverse_curvature)
            direction = direction - weights[-1] * change
        direction = direction * state["H_diag"]
        for change, move, inverse_curvature in history:
            direction = (
                direction + (weights.pop() - change.dot(direction) * inverse_curvature) * move
            )
        return direction

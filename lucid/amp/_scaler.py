"""Scaling the loss, so that float16 gradients do not round to zero."""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import lucid
from lucid._backend.devices import Device, DeviceLike
from lucid._tensor import Tensor
from lucid.optim import Optimizer

__all__ = ["GradScaler"]

_LARGEST_SCALE = lucid.finfo(lucid.float32).max


@dataclass
class _Unscaled:
    """What is known about one optimizer's gradients, from `unscale_` until `update`."""

    #: For each device, a 0-d tensor that tells whether its gradients are all finite.
    finite: list[Tensor]
    stepped: bool = False
    _overflowed: bool | None = None
    optimizer: Optimizer | None = None

    def overflowed(self) -> bool:
        if self._overflowed is None:
            self._overflowed = not all(self.finite)
        return self._overflowed


class GradScaler:
    """Multiplies the loss by a scale before backward, and divides the gradients before the step.

    A step whose gradients hold an infinity or NaN is skipped, and the scale is then multiplied by
    `backoff_factor`. After `growth_interval` good steps in a row it grows by `growth_factor`. With
    `enabled=False` every method passes through. One scaler serves tensors on either device.

    >>> weight = nn.Parameter(lucid.ones(1))
    >>> optimizer, scaler = lucid.optim.SGD([weight], lr=0.5), lucid.amp.GradScaler("cpu")
    >>> scaler.scale(weight.sum()).backward()
    >>> scaler.step(optimizer)
    >>> scaler.update()
    >>> weight.item(), scaler.get_scale()
    (0.5, 65536.0)
    """

    def __init__(
        self,
        device: DeviceLike = "gpu",
        init_scale: float = 2.0**16,
        growth_factor: float = 2.0,
        backoff_factor: float = 0.5,
        growth_interval: int = 2000,
        enabled: bool = True,
    ) -> None:
        Device(device)
        self._enabled = bool(enabled)
        self._scale, self._good_steps = _checked("init_scale", init_scale, 0, _LARGEST_SCALE), 0
        self.set_growth_factor(growth_factor)
        self.set_backoff_factor(backoff_factor)
        self.set_growth_interval(growth_interval)
        self._unscaled: dict[int, _Unscaled] = {}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)  # a copy goes on with the copies of its optimizers
        self._unscaled = {id(record.optimizer): record for record in self._unscaled.values()}

    def scale(self, outputs: Any) -> Any:
        """Return a tensor, or each of several, times the scale. 16-bit ones become float32."""
        if not self._enabled:
            return outputs
        if isinstance(outputs, Tensor):
            return outputs.to(lucid.promote_types(outputs.dtype, lucid.float32)) * self._scale
        if isinstance(outputs, str) or not isinstance(outputs, Iterable):
            raise ValueError(f"GradScaler.scale: expected tensors, got {type(outputs).__name__}")
        scaled = map(self.scale, outputs)
        if isinstance(outputs, list):
            return list(scaled)
        return tuple(scaled) if isinstance(outputs, tuple) else scaled

    @lucid.no_grad()
    def unscale_(self, optimizer: Optimizer) -> None:
        """Divide the optimizer's gradients by the scale now, as clipping them needs."""
        if not self._enabled:
            return
        if id(optimizer) in self._unscaled:
            raise RuntimeError(
                "GradScaler.unscale_: this optimizer's gradients have been unscaled already, by "
                "unscale_() or step(). Call update() before the next iteration."
            )
        parameters = [p for group in optimizer.param_groups for p in group["params"]]
        grads = list({id(p.grad): p.grad for p in parameters if p.grad is not None}.values())
        if any(grad.dtype is lucid.float16 for grad in grads):
            raise ValueError(
                "GradScaler.unscale_: float16 gradients would round to zero again. Keep the "
                "parameters in float32, and let autocast narrow them."
            )
        flags: dict[Device, list[Tensor]] = {}
        for grad in grads:
            flags.setdefault(grad.device, []).append(grad.div_(self._scale).isfinite().all())
        finite = [lucid.stack(f).all() for f in flags.values()]
        self._unscaled[id(optimizer)] = _Unscaled(finite, optimizer=optimizer)

    def step(self, optimizer: Optimizer, *args: Any, **kwargs: Any) -> Any:
        """Unscale the gradients if need be, and return `optimizer.step()` if all are finite.

        To decide, it reads one value, and so waits for the GPU.
        """
        if not self._enabled:
            return optimizer.step(*args, **kwargs)
        if kwargs.get("closure") is not None or any(map(callable, args)):
            raise RuntimeError(
                "GradScaler.step: a closure would give gradients that are not checked"
            )
        if id(optimizer) not in self._unscaled:
            self.unscale_(optimizer)
        record = self._unscaled[id(optimizer)]
        if record.stepped:
            raise RuntimeError("GradScaler.step: call update() between two steps of one optimizer")
        record.stepped = True
        return None if record.overflowed() else optimizer.step(*args, **kwargs)

    def update(self, new_scale: float | Tensor | None = None) -> None:
        """End an iteration: adapt the scale to what its steps found, or set it to `new_scale`."""
        if not self._enabled:
            return
        if new_scale is not None:
            self._scale = _checked("new_scale", new_scale, 0, _LARGEST_SCALE)
        elif not self._unscaled:
            raise RuntimeError("GradScaler.update: call step() or unscale_() first")
        elif any(record.overflowed() for record in self._unscaled.values()):
            self._scale, self._good_steps = self._scale * self._backoff_factor, 0
        else:
            self._good_steps += 1
            if self._good_steps >= self._growth_interval:
                self._good_steps = 0
                if self._scale * self._growth_factor <= _LARGEST_SCALE:
                    self._scale *= self._growth_factor
        self._unscaled.clear()

    def is_enabled(self) -> bool:
        """Tell whether it scales at all."""
        return self._enabled

    def get_scale(self) -> float:
        """Return the current scale, which is 1 if it is not enabled."""
        return self._scale if self._enabled else 1.0

    def get_growth_factor(self) -> float:
        """Return what the scale is multiplied by after a run of good steps."""
        return self._growth_factor

    def set_growth_factor(self, new_factor: float) -> None:
        """Set the growth factor, which must be above 1."""
        self._growth_factor = _checked("growth_factor", new_factor, 1, math.inf)

    def get_backoff_factor(self) -> float:
        """Return what the scale is multiplied by after a skipped step."""
        return self._backoff_factor

    def set_backoff_factor(self, new_factor: float) -> None:
        """Set the backoff factor, which must be between 0 and 1."""
        self._backoff_factor = _checked("backoff_factor", new_factor, 0, 1)

    def get_growth_interval(self) -> int:
        """Return how many good steps in a row make the scale grow."""
        return self._growth_interval

    def set_growth_interval(self, new_interval: int) -> None:
        """Set the growth interval, which must be positive."""
        self._growth_interval = math.ceil(_checked("growth_interval", new_interval, 0, math.inf))

    def state_dict(self) -> dict[str, Any]:
        """Return the scale and settings under PyTorch's keys, or nothing if it is not enabled."""
        if not self._enabled:
            return {}
        return {
            "scale": self._scale,
            "growth_factor": self._growth_factor,
            "backoff_factor": self._backoff_factor,
            "growth_interval": self._growth_interval,
            "_growth_tracker": self._good_steps,
        }

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        """Restore what `state_dict` returned. It does nothing if this scaler is not enabled."""
        if not self._enabled:
            return
        if missing := [key for key in self.state_dict() if key not in state_dict]:
            raise RuntimeError(
                f"GradScaler.load_state_dict: {missing} are missing. A scaler that is not enabled "
                "saves nothing."
            )
        *settings, good_steps = (state_dict[key] for key in self.state_dict())
        loaded = GradScaler("gpu", *settings)  # so that a bad value changes nothing here
        loaded._good_steps = int(good_steps)
        vars(self).update(vars(loaded))


def _checked(name: str, value: float | Tensor, low: float, high: float) -> float:
    if not low < float(value) < high:
        raise ValueError(f"GradScaler: {name} must be above {low} and below {high}, got {value}")
    return float(value)

"""What the kinds of wrapped array share: their `xp`, and running a gradient rule on tensors."""

import functools
from collections.abc import Callable
from typing import Any

from lucid._backend.devices import Device
from lucid._backend.dtypes import dtype_of, float32, float64
from lucid._backend.kinds import KINDS, Kind, kind_of
from lucid._backend.types import Array, Axes, Namespace, Shape
from lucid._backend.wrapped import Batched, Wrapped, run, run_gradient_rule
from lucid._ops.arithmetic import Add, Divide, Multiply, Negate
from lucid._ops.reductions import Sum
from lucid._ops.views import Expand, Permute, Reshape
from lucid._tensor.levels import on_tensors
from lucid._tensor.tensor_xp import ON_DEVICE


class _AnyKind:
    """An `xp` for arrays of any kinds. Beyond the commonest functions, it goes through tensors."""

    apply = staticmethod(run)

    def __init__(self, device: Device) -> None:
        self.tensors = ON_DEVICE[device]

    def __getattr__(self, name: str) -> Callable[..., Any]:
        function = getattr(self.tensors, name)
        return lambda *args, **options: on_tensors(functools.partial(function, **options), *args)

    def add(self, a: Array, b: Array) -> Array:
        return run(Add(), a, b)

    def multiply(self, a: Array, b: Array) -> Array:
        return run(Multiply(), a, b)

    def divide(self, a: Array, b: Array) -> Array:
        return run(Divide(), a, b)

    def negative(self, x: Array) -> Array:
        return run(Negate(), x)

    def sum(self, x: Array, axis: Axes = None, keepdims: bool = False) -> Array:
        if type(axis) is tuple and axis and min(axis) >= 0 and dtype_of(x) in (float32, float64):
            if isinstance(x, Batched):
                behind = tuple([each + 1 for each in axis])
                return Batched(x.level, kind_of(x.parts[0]).xp.sum(x.parts[0], behind, keepdims))
            return run(Sum(tuple(sorted(axis)), keepdims), x)
        return self.__getattr__("sum")(x, axis, keepdims)

    def reshape(self, x: Array, shape: Shape) -> Array:
        return x if x.shape == shape else run(Reshape(tuple(shape)), x)

    def broadcast_to(self, x: Array, shape: Shape) -> Array:
        return run(Expand(tuple(shape)), x)

    def permute_dims(self, x: Array, axes: Shape) -> Array:
        return run(Permute(tuple(axes)), x)


class WrappedKind(Kind):
    wraps = True
    xp: Namespace = None

    def __init__(self, device: Device) -> None:
        self.device, self.tensors, self.xp = device, ON_DEVICE[device], _AnyKind(device)

    @classmethod
    def serve(cls, wrapper: type[Wrapped]) -> None:
        """Become the kind of a wrapper, on every device."""
        wrapper.on_device = {}
        for device in ON_DEVICE:
            subclass = type(wrapper.__name__, (wrapper,), {"__slots__": ()})
            wrapper.on_device[device.type] = subclass
            KINDS[subclass] = cls(device)

    def forward(self, op: Any, arrays: tuple[Any, ...]) -> Any:
        return run(op, *arrays)

    def rule(self, op: Any, grad: Any, saved: tuple[Any, ...]) -> Any:
        return run_gradient_rule(op, grad, saved)

    def forward_at(self, top: Wrapped, op: Any, arrays: tuple[Any, ...]) -> Any:
        """Run an operation, where `top` is one of the arrays that have the newest level."""
        raise NotImplementedError

    def rule_at(self, top: Wrapped, op: Any, grad: Any, saved: tuple[Any, ...]) -> Any:
        """Run a gradient rule, likewise."""
        if op._rule_only_applies and _need_no_promotion(grad, saved):
            return op.__grad__(self.xp, grad, *saved)
        return on_tensors(functools.partial(op.__grad__, self.tensors), grad, *saved)


def _need_no_promotion(grad: Array, saved: tuple[Any, ...]) -> bool:
    for x in saved:
        if x is not None and not (KINDS[type(x)] and x.dtype == grad.dtype):
            return False
    return grad.itemsize >= 4

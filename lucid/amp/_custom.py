"""Decorators that fit an `autograd.Function` into `autocast`."""

import functools
from collections.abc import Callable
from typing import Any

from lucid._backend.devices import DeviceLike, as_device
from lucid._backend.dtypes import DType, float64
from lucid._tensor import Tensor
from lucid.amp._autocast import autocast, get_autocast_dtype, is_autocast_enabled

__all__ = ["custom_bwd", "custom_fwd"]


def custom_fwd(
    fwd: Callable[..., Any] | None = None,
    *,
    device_type: DeviceLike,
    cast_inputs: DType | None = None,
) -> Any:
    """Make a `Function`'s `forward(ctx, ...)` note the `autocast` that it runs in.

    With `cast_inputs`, inside an `autocast` it instead gets that device's floating-point tensors
    in that dtype, and runs with `autocast` off.
    """
    if fwd is None:
        return functools.partial(custom_fwd, device_type=device_type, cast_inputs=cast_inputs)

    def converted(value: Any) -> Any:
        if type(value) in (tuple, list):
            return type(value)(map(converted, value))
        eligible = isinstance(value, Tensor) and value.device is as_device(device_type)
        if eligible and value.is_floating_point() and value.dtype is not float64:
            return value.to(cast_inputs)
        return value

    @functools.wraps(fwd)
    def forward(ctx: Any, *args: Any) -> Any:
        enabled = is_autocast_enabled(device_type)
        ctx._autocast = get_autocast_dtype(device_type), enabled and cast_inputs is None
        with autocast(device_type, *ctx._autocast):
            return fwd(ctx, *(converted(args) if enabled and cast_inputs else args))

    return forward


def custom_bwd(bwd: Callable[..., Any] | None = None, *, device_type: DeviceLike) -> Any:
    """Run a `Function`'s `backward` in the `autocast` that `custom_fwd` noted."""
    if bwd is None:
        return functools.partial(custom_bwd, device_type=device_type)

    @functools.wraps(bwd)
    def backward(ctx: Any, *grads: Any) -> Any:
        with autocast(device_type, *ctx._autocast):
            return bwd(ctx, *grads)

    return backward

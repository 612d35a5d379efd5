"""Making a top-level function of a tensor method."""

import functools
from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np

from lucid._backend.dtypes import can_cast
from lucid._graph.modes import state
from lucid._tensor import Tensor
from lucid._tensor.formats import without_memory_options
from lucid._tensor.promotion import common, same_device
from lucid._tensor.writes import assign

_Result = TypeVar("_Result")
#: These pass elements on unchanged, so `out=` may not convert them.
_EXACT = frozenset([
    "amax", "amin", "aminmax", "complex", "gather", "index_select", "kthvalue", "masked_select",
    "polar", "sort", "take", "topk",
])  # fmt: skip


def function(method: Callable[..., _Result], name: str | None = None) -> Callable[..., _Result]:
    """Return `f(input, ...)` for `input.method(...)`, with the freedoms of `takes_operands`."""
    call = takes_operands(method)
    call.__module__ = "lucid"
    call.__name__ = call.__qualname__ = name or method.__name__
    return call


def takes_operands(method: Callable[..., _Result]) -> Callable[..., _Result]:
    """Accept `out=`, and an `input` that is a number, a list or a NumPy array."""
    name = method.__name__

    @functools.wraps(method)
    def call(input: Any, *args: Any, out: Any = None, **kwargs: Any) -> _Result:
        if not isinstance(input, Tensor):
            input = _as_input(name, input, (*args, *kwargs.values()))
        result = method(input, *args, **kwargs)
        return result if out is None else written_to(out, result, name)

    return call


def _as_input(name: str, value: Any, others: tuple[Any, ...]) -> Tensor:
    tensors = [other for other in others if isinstance(other, Tensor)][:1]
    if isinstance(value, np.ndarray | list | tuple):
        return same_device(name, (value, *tensors), lists=True)[0]
    return common(name, value, *tensors)[0]


def makes_tensor(create: Callable[..., Tensor]) -> Callable[..., Tensor]:
    """Accept `out=`, and the keywords about memory, which cannot change a result."""

    @functools.wraps(create)
    def call(*args: Any, out: Any = None, **kwargs: Any) -> Tensor:
        if kwargs:
            kwargs = without_memory_options(create.__name__, kwargs)
        if out is None:
            return create(*args, **kwargs)
        made = create(*args, **{"dtype": out.dtype, "device": out.device, **kwargs})
        return written_to(out, made, create.__name__)

    return call


def written_to(out: Any, result: Any, name: str) -> Any:
    """Carry out `out=`: copy a result, or each of several, into the given tensors."""
    if out is None:
        return result
    if isinstance(result, tuple):
        parts = [written_to(*pair, name) for pair in zip(out, result, strict=True)]
        return type(result)(*parts) if hasattr(result, "_fields") else tuple(parts)
    if state.recording and (result.requires_grad or out.requires_grad):
        raise RuntimeError(f"{name}: out= cannot be used with tensors that require grad")
    fitting = result.dtype is out.dtype if name in _EXACT else can_cast(result.dtype, out.dtype)
    if out.device is not result.device or not fitting:
        raise RuntimeError(
            f"{name}: a {result.dtype} result on '{result.device}' cannot be stored in a "
            f"{out.dtype} tensor on '{out.device}'"
        )
    if out.shape != result.shape:
        if out.numel():
            raise RuntimeError(f"{name}: out has shape {out.shape}, but the result {result.shape}")
        out.data = out.new_empty(result.shape)
    return assign(out, result, name)

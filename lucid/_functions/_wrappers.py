"""What top-level functions take beyond their own parameters: `out=`, and operands of any type."""

import functools
import inspect
from collections.abc import Callable
from typing import Any, Concatenate, Protocol, overload

import numpy as np

from lucid._backend.devices import Device, defaults
from lucid._backend.dtypes import can_cast
from lucid._graph.modes import state
from lucid._tensor import Tensor
from lucid._tensor.formats import without_memory_options
from lucid._tensor.keywords import P, R, R_co, WithAxis
from lucid._tensor.overriding import rescued
from lucid._tensor.promotion import common, same_device
from lucid._tensor.shortcuts import shortcut
from lucid._tensor.writes import assign

_OUT = inspect.Parameter("out", inspect.Parameter.KEYWORD_ONLY, default=None)
#: These pass elements on unchanged, so `out=` may not convert them.
_EXACT = frozenset([
    "amax", "amin", "aminmax", "complex", "gather", "index_select", "kthvalue", "masked_select",
    "polar", "sort", "take", "topk",
])  # fmt: skip


class WithOut(Protocol[P, R_co]):
    """A function that also takes `out=`, or one of the other keywords that a wrapper reads."""

    __name__: str

    @overload
    def __call__(self, *args: P.args, **kwargs: P.kwargs) -> R_co: ...
    @overload
    def __call__(self, *args: Any, out: Any, **kwargs: Any) -> R_co: ...
    @overload
    def __call__(self, *, input: Any, **kwargs: Any) -> R_co: ...
    @overload
    def __call__(self, *args: Any, axis: Any, **kwargs: Any) -> R_co: ...
    @overload
    def __call__(self, *args: Any, keepdims: bool, **kwargs: Any) -> R_co: ...
    @overload
    def __call__(self, *args: Any, layout: Any, **kwargs: Any) -> R_co: ...
    @overload
    def __call__(self, *args: Any, pin_memory: bool, **kwargs: Any) -> R_co: ...
    @overload
    def __call__(self, *args: Any, memory_format: Any, **kwargs: Any) -> R_co: ...


def _wrapping(inner: Callable[..., Any], call: Any) -> Any:
    """Give `call` the name, docstring and parameters of `inner`, and `out=`."""
    signature = inspect.signature(inner)
    own = [p for p in signature.parameters.values() if p.name != "out"]
    if own[0].name == "self":
        own[0] = own[0].replace(name="input")
    own.insert(len(own) - (own[-1].kind is own[-1].VAR_KEYWORD), _OUT)
    functools.update_wrapper(call, inner).__signature__ = signature.replace(parameters=own)  # type: ignore[attr-defined]
    return shortcut(call)


@overload
def function(
    method: WithAxis[Concatenate[Any, P], R], name: str | None = None
) -> WithOut[Concatenate[Any, P], R]: ...
@overload
def function(
    method: Callable[Concatenate[Any, P], R], name: str | None = None
) -> WithOut[Concatenate[Any, P], R]: ...
def function(method: Any, name: str | None = None) -> Any:
    """Return `f(input, ...)` for `input.method(...)`, with the freedoms of `takes_operands`."""
    call = takes_operands(method)
    call.__module__, call.__name__ = __name__, name or method.__name__
    return call


def takes_operands(method: Callable[Concatenate[Any, P], R]) -> WithOut[Concatenate[Any, P], R]:
    """Accept `out=`, and an `input` that is a number, a list or a NumPy array."""
    name = method.__name__

    def call(input: Any, *args: Any, out: Any = None, **kwargs: Any) -> R:
        try:
            x = input if isinstance(input, Tensor) else _as_input(name, input, args, kwargs)
            result = method(x, *args, **kwargs)
        except Exception:
            return rescued(call, (input, *args), kwargs, out)
        return result if out is None else written_to(out, result, name)

    return _wrapping(method, call)


def takes_out(function: Callable[P, R]) -> WithOut[P, R]:
    """Accept `out=`: a tensor, or one for each result, that receives the values."""

    def call(*args: Any, out: Any = None, **kwargs: Any) -> R:
        try:
            result = function(*args, **kwargs)
        except Exception:
            return rescued(call, args, kwargs, out)
        return written_to(out, result, function.__name__)

    return _wrapping(function, call)


def _as_input(name: str, value: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Tensor:
    tensors = [other for other in (*args, *kwargs.values()) if isinstance(other, Tensor)][:1]
    if isinstance(value, np.ndarray | list | tuple):
        return same_device(name, (value, *tensors), lists=True)[0]
    return common(name, value, *tensors)[0]


def default_device() -> Device | None:
    """Return this thread's default device, which a shortcut could not tell from another's."""
    state.looked |= defaults.is_used
    return defaults.blocks[-1]


def makes_tensor(create: Callable[P, Tensor]) -> WithOut[P, Tensor]:
    """Accept `out=` and the keywords about memory, and supply the default device."""
    follows_input = create.__name__.endswith("_like")

    def call(*args: Any, out: Any = None, **kwargs: Any) -> Tensor:
        if kwargs:
            kwargs = without_memory_options(create.__name__, kwargs)
        if out is None:
            if kwargs.get("device") is None and not follows_input and (place := default_device()):
                kwargs["device"] = place
            try:
                return create(*args, **kwargs)
            except Exception:
                return rescued(call, args, kwargs)
        made = create(*args, **{"dtype": out.dtype, "device": out.device, **kwargs})
        return written_to(out, made, create.__name__)

    return _wrapping(create, call)


def written_to(out: Any, result: Any, name: str) -> Any:
    """Carry out `out=`: copy a result, or each of several, into the given tensors."""
    if out is None:
        return result
    if isinstance(result, tuple):
        parts = [written_to(*pair, name) for pair in zip(out, result, strict=True)]
        return type(result)(*parts) if hasattr(result, "_fields") else tuple(parts)
    if result._varies or out._varies:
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

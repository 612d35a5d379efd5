"""Running a function of tensors in float64 on the CPU, and as a function of one real vector."""

import contextlib
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from lucid import _tree
from lucid._backend import dtypes
from lucid._backend.kinds import namespace_of
from lucid._backend.wrapped import Wrapped
from lucid._graph.modes import Observer
from lucid._ops.conversion import Cast, Transfer
from lucid._ops.creation import Creation
from lucid._tensor import Tensor

Function = Callable[..., Any]


def tensors_in(value: Any) -> list[Tensor]:
    """List the floating-point tensors in a result, looking inside tuples, lists and dicts."""
    return [tensor for tensor in _tree.leaves(value, Tensor) if dtypes.is_inexact(tensor.dtype)]


def snapshot(tensor: Tensor) -> Tensor:
    """Copy a tensor's values, or under `vmap` its first example's, unseen by any observer."""
    array = tensor._array
    while isinstance(array, Wrapped):
        array = array.parts[0][0, ...] if array.level.size else array.parts[0]
    return Tensor._wrap(namespace_of(array).copy(array))


def wide(dtype: dtypes.DType) -> dtypes.DType:
    if not dtypes.is_inexact(dtype):
        return dtype
    return dtypes.complex128 if dtype.is_complex else dtypes.float64


def widened(value: Any) -> Any:
    if not isinstance(value, Tensor) or (value.is_cpu and value.dtype is wide(value.dtype)):
        return value
    return value.cpu().to(wide(value.dtype))


class _Widening(Observer):
    """Lifts whatever else the function uses, such as a model's weights, to float64 on the CPU."""

    changes_results = True

    def prepare(self, op: Any, args: tuple[Any, ...]) -> tuple[Any, ...]:
        if isinstance(op, Cast):
            op.dtype = wide(op.dtype)
        if op._is_view or isinstance(op, Cast | Transfer | Creation):
            return args
        return tuple(map(widened, args))


@contextlib.contextmanager
def in_float64() -> Iterator[None]:
    default = dtypes.get_default_dtype()
    dtypes.set_default_dtype(dtypes.float64)
    try:
        with _Widening(), np.errstate(all="ignore"):
            yield
    finally:
        dtypes.set_default_dtype(default)


def fixed(tensor: Tensor, checked: Sequence[Tensor]) -> Tensor:
    """Copy a constant, lifting it to float64 on the CPU if the checked tensors have been."""
    if all(x.dtype is wide(x.dtype) for x in checked):
        return tensor.detach().to("cpu", wide(tensor.dtype), copy=True)
    return tensor.detach().clone()


def of_some(function: Function, args: Sequence[Any], places: Sequence[int]) -> Function:
    """Return `function` as one of the arguments at `places`, with the others fixed."""
    others = [p for p, arg in enumerate(args) if isinstance(arg, Tensor) and p not in places]

    def call(*values: Tensor) -> Any:
        given = dict(zip(places, values, strict=True))
        given.update({place: fixed(args[place], values) for place in others})
        return function(*[given.get(place, arg) for place, arg in enumerate(args)])

    return call


def flat(tensors: Sequence[Tensor]) -> np.ndarray:
    """Join tensors into one real vector, in which a complex number takes two places."""
    parts = [t._host().astype(wide(t.dtype).numpy).ravel().view(np.float64) for t in tensors]
    return np.concatenate([np.empty(0), *parts])


def spans(tensors: Sequence[Tensor]) -> list[slice]:
    """Tell where `flat` puts each tensor."""
    found, stop = [], 0
    for tensor in tensors:
        found.append(slice(stop, stop := stop + tensor.numel() * (2 if tensor.is_complex() else 1)))
    return found


def shaped(vector: np.ndarray, like: Sequence[Tensor]) -> list[Tensor]:
    """Undo `flat`, giving float64 or complex128 CPU tensors."""
    return [
        Tensor._wrap(vector[span].copy().view(wide(model.dtype).numpy).reshape(model.shape))
        for model, span in zip(like, spans(like), strict=True)
    ]


def locate(place: int, tensors: Sequence[Tensor]) -> tuple[int, tuple[int, ...], str]:
    """Find which tensor, which element and which part of it a place in `flat` is."""
    position, span = next((i, span) for i, span in enumerate(spans(tensors)) if place < span.stop)
    tensor = tensors[position]
    element, part = divmod(place - span.start, 2 if tensor.is_complex() else 1)
    index = tuple(map(int, np.unravel_index(element, tensor.shape)))
    return position, index, ("real", "imaginary")[part] if tensor.is_complex() else ""

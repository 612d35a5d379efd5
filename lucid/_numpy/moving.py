"""Functions that only move elements about.

NumPy itself works out where they go, so its rules and errors hold. For a reshape it runs on an
outline of the tensor, and for the rest on the positions of the elements, which are then gathered.
"""

import functools
import inspect
import itertools
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index

from lucid._functions.joining import cat, stack
from lucid._numpy.base import (
    cast,
    constant,
    handles,
    only_if,
    operand,
    operands,
    outline,
    promoted,
)
from lucid._tensor import Tensor
from lucid._tree import leaves, refilled

_COPYING_PADS = ("constant", "edge", "reflect", "symmetric", "wrap")


def _gathered(function: Any, data: tuple[str, ...], /, *args: Any, **kwargs: Any) -> Tensor:
    """Run `function`, whose arguments named in `data` hold the elements. It may add zeros."""
    call = _signature(function).bind(*args, **kwargs)
    only_if(call.arguments.get("out") is None)
    given = [name for name in data if name in call.arguments]
    sources = promoted(*[call.arguments[name] for name in given])
    if function is np.insert:  # which keeps the dtype of its first argument
        sources = [cast(x, operand(call.arguments["arr"]).dtype) for x in sources]
    call.arguments.update({k: constant(v) for k, v in call.arguments.items() if k not in given})
    call.arguments.update(zip(given, _numbered(sources), strict=True))
    return _picked(sources, function(*call.args, **call.kwargs))


_signature = functools.cache(inspect.signature)


def _numbered(sources: list[Tensor]) -> list[np.ndarray]:
    """Number the elements of several tensors from 1."""
    starts = itertools.accumulate([x.numel() for x in sources], initial=1)
    pairs = zip(starts, sources, strict=False)
    return [np.arange(start, start + x.numel()).reshape(x.shape) for start, x in pairs]


def _picked(sources: list[Tensor], numbers: Any) -> Tensor:
    flat = cat([sources[0].new_zeros(1), *[x.reshape(-1) for x in sources]])
    return flat.take(operand(numbers, flat.device))


_GATHERED: dict[Any, tuple[str, ...]] = {
    np.compress: ("a",), np.delete: ("arr",), np.diag: ("v",), np.diagflat: ("v",),
    np.insert: ("arr", "values"), np.repeat: ("a",), np.resize: ("a",), np.roll: ("a",),
    np.rot90: ("m",), np.take: ("a",), np.take_along_axis: ("arr",), np.tile: ("A",),
    np.tril: ("m",), np.triu: ("m",), np.fft.fftshift: ("x",), np.fft.ifftshift: ("x",),
    np.lib.stride_tricks.sliding_window_view: ("x",),
}  # fmt: skip
for _function, _data in _GATHERED.items():
    handles(_function)(functools.partial(_gathered, _function, _data))


@handles(np.pad)
def pad(array: Tensor, pad_width: Any, mode: Any = "constant", *, constant_values: Any = 0) -> Any:
    only_if(mode in _COPYING_PADS)
    sources = [array, cast(operand(constant_values, array.device), array.dtype)]
    inner, fill = _numbered(sources)
    options = {"constant_values": fill} if mode == "constant" else {}
    return _picked(sources, np.pad(inner, constant(pad_width), mode, **options))


@handles(np.block)
def block(arrays: Any) -> Tensor:
    sources = promoted(*operands(*leaves(arrays)))
    return _picked(sources, np.block(refilled(arrays, _numbered(sources))))


@handles(np.reshape)
def reshape(a: Tensor, /, shape: Any, order: str = "C") -> Tensor:
    only_if(order in ("C", "F"))
    wanted = outline(a).reshape(constant(shape)).shape
    return a.reshape(wanted) if order == "C" else transpose(transpose(a).reshape(wanted[::-1]))


handles(np.ravel)(lambda a, order="C": reshape(a, -1, order))
handles(np.squeeze)(lambda a, axis=None: a.reshape(np.squeeze(outline(a), axis).shape))
handles(np.expand_dims)(lambda a, axis: a.reshape(np.expand_dims(outline(a), axis).shape))


def _at_least(function: Callable[..., Any], *arys: Any) -> Any:
    results = tuple([x.reshape(function(outline(x)).shape) for x in operands(*arys)])
    return results[0] if len(results) == 1 else results


for _function in (np.atleast_1d, np.atleast_2d, np.atleast_3d):
    handles(_function)(functools.partial(_at_least, _function))


@handles(np.transpose)
def transpose(a: Tensor, axes: Any = None) -> Tensor:
    return a.permute(list(range(a.ndim))[::-1] if axes is None else axes)


handles(np.matrix_transpose, np.linalg.matrix_transpose)(lambda x: x.transpose(-2, -1))
handles(np.swapaxes)(lambda a, axis1, axis2: a.transpose(axis1, axis2))
handles(np.moveaxis)(lambda a, source, destination: a.movedim(source, destination))
handles(np.flip)(lambda m, axis=None: m.flip(range(m.ndim) if axis is None else axis))
handles(np.fliplr)(lambda m: m.fliplr())
handles(np.flipud)(lambda m: m.flipud())
handles(np.diagonal)(lambda a, offset=0, axis1=0, axis2=1: a.diagonal(offset, axis1, axis2))
handles(np.linalg.diagonal)(lambda x, *, offset=0: x.diagonal(offset, -2, -1))
handles(np.unstack)(lambda x, *, axis=0: tuple(x.unbind(axis)))


@handles(np.broadcast_to)
def broadcast_to(array: Tensor, shape: Any, subok: bool = False) -> Tensor:
    return array.expand(np.broadcast_to(outline(array), shape).shape)


@handles(np.broadcast_arrays)
def broadcast_arrays(*args: Any, subok: bool = False) -> tuple[Any, ...]:
    """Arrays stay arrays, because they may hold anything: matplotlib passes dates and None."""
    parts = [
        operand(x) if any(isinstance(leaf, Tensor) for leaf in leaves(x)) else np.asanyarray(x)
        for x in args
    ]
    shape = np.broadcast_shapes(*[x.shape for x in parts])
    return tuple([np.broadcast_to(x, shape, subok) for x in parts])


@handles(np.meshgrid)
def meshgrid(*xi: Any, copy: bool = True, sparse: bool = False, indexing: Any = "xy") -> Any:
    tensors = operands(*xi)
    lines = np.meshgrid(*map(outline, tensors), sparse=True, copy=False, indexing=indexing)
    grids = tuple([x.reshape(line.shape) for x, line in zip(tensors, lines, strict=True)])
    return tuple(
        [x.clone() if copy else x for x in (grids if sparse else broadcast_arrays(*grids))]
    )


def _parts(arrays: Any, dtype: Any = None) -> list[Tensor]:
    return [cast(x, dtype) for x in promoted(*operands(*arrays))]


@handles(np.concatenate)
def concatenate(arrays: Any, /, axis: int | None = 0, *, dtype: Any = None) -> Tensor:
    parts = _parts(arrays, dtype)
    return cat([x.reshape(-1) for x in parts]) if axis is None else cat(parts, axis)


def _joined(arrays: Any, widen: Callable[..., Any], axis: int, dtype: Any) -> Tensor:
    parts = [_at_least(widen, x) for x in _parts(arrays, dtype)]
    return cat(parts, min(axis, parts[0].ndim - 1))


handles(np.stack)(lambda arrays, axis=0, *, dtype=None: stack(_parts(arrays, dtype), axis))
handles(np.vstack)(lambda tup, *, dtype=None: _joined(tup, np.atleast_2d, 0, dtype))
handles(np.hstack)(lambda tup, *, dtype=None: _joined(tup, np.atleast_1d, 1, dtype))
handles(np.dstack)(lambda tup: _joined(tup, np.atleast_3d, 2, None))
handles(np.append)(lambda arr, values, axis=None: concatenate((arr, values), axis))


@handles(np.column_stack)
def column_stack(tup: Any) -> Tensor:
    return cat([x.reshape(x.numel(), 1) if x.ndim < 2 else x for x in _parts(tup)], 1)


def _split(function: Any, ary: Any, indices_or_sections: Any, axis: int = 0) -> list[Tensor]:
    x = operand(ary)
    axis = normalize_axis_index(axis, x.ndim)
    runs = function(np.arange(x.shape[axis]), constant(indices_or_sections))
    return [x.narrow(axis, int(run[0]) if len(run) else 0, len(run)) for run in runs]


def _split_along(axis: int, ary: Any, indices_or_sections: Any) -> list[Tensor]:
    only_if(np.ndim(ary) >= (2, 1, 3)[axis])
    return _split(np.split, ary, indices_or_sections, min(axis, np.ndim(ary) - 1))


for _function in (np.split, np.array_split):
    handles(_function)(functools.partial(_split, _function))
for _axis, _function in enumerate((np.vsplit, np.hsplit, np.dsplit)):
    handles(_function)(functools.partial(_split_along, _axis))

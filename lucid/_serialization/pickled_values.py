"""The Python and NumPy values that a pickle may hold, and how each is rebuilt."""

from __future__ import annotations

import argparse
import collections
import functools
import math
import pathlib
import re
import types
from collections.abc import Callable
from typing import Any

import numpy as np

from lucid._serialization.container import numpy_dtype
from lucid._serialization.source import LoadError, brief, check_depth, is_count
from lucid._serialization.structure import make_namespace
from lucid._serialization.unpickle import Name, Unfinished, checked_key

_PLAIN_DTYPE = re.compile(r"[biufc]\d{1,2}|[US][1-9]\d{0,7}")
_FACTORIES = {f"builtins.{kind.__name__}": kind for kind in (int, float, list, dict, set)}
_FACTORIES["builtins.long"] = int  # its name in protocol 2


def checked_sizes(sizes: Any) -> tuple[int, ...]:
    if not (isinstance(sizes, tuple | list) and len(sizes) <= 64 and all(map(is_count, sizes))):
        raise ValueError("a shape or stride is not a short list of sizes")
    return tuple(sizes)


def checked(value: Any, *kinds: type) -> Any:
    if not isinstance(value, kinds):
        raise TypeError(f"expected a {kinds[0].__name__}, found {brief(value)}")
    return value


def _dtype(code: Any, align: Any = False, copy: Any = True) -> Unfinished:
    if isinstance(code, Name) and code.dotted == "ml_dtypes.bfloat16":
        return Unfinished(lambda state: numpy_dtype("bfloat16"))
    if not _PLAIN_DTYPE.fullmatch(code):
        raise LoadError(f"it holds a NumPy array of dtype {brief(code)}, which is not plain data")
    return Unfinished(lambda state: np.dtype(code).newbyteorder(checked(state[1], str)))


def _array(data: Any, dtype: Any, shape: Any, order: Any = "C", axes: Any = None) -> np.ndarray:
    if isinstance(data, str):  # from Python 2
        data = data.encode("latin-1")
    flat = np.frombuffer(checked(data, bytes, bytearray), checked(dtype, np.dtype))
    if flat.size != math.prod(shape := checked_sizes(shape)):
        raise ValueError(f"an array claims shape {shape}, but has {flat.size} elements")
    if axes is None:
        array = flat.reshape(shape, order=checked(order, str))
    else:
        array = flat.reshape(shape).transpose(checked_sizes(axes))
    return array.astype(dtype if dtype.isnative else dtype.newbyteorder("="), order="C")


def _array_from_state(state: Any) -> np.ndarray:
    _version, shape, dtype, is_fortran, data = checked(state, tuple)
    return _array(data, dtype, shape, "F" if is_fortran is True else "C")


def _ordered_dict(pairs: Any = ()) -> collections.OrderedDict:
    checked(pairs, list, tuple)
    return collections.OrderedDict((checked_key(key), value) for key, value in pairs)


def _defaultdict(factory: Any = None) -> collections.defaultdict:
    return collections.defaultdict(factory and _FACTORIES[checked(factory, Name).dotted])


def _path(*parts: Any) -> pathlib.Path:
    return pathlib.Path(*(checked(part, str) for part in parts))


def _bytes(kind: type, data: Any = b"") -> Any:
    return kind(checked(data, bytes))


def _set(kind: type, items: Any = ()) -> Any:
    return kind(map(checked_key, checked(items, list, tuple)))


PLAIN_VALUES: dict[str, Any] = {
    **dict.fromkeys([*_FACTORIES, "numpy.ndarray", "ml_dtypes.bfloat16"]),
    "builtins.set": functools.partial(_set, set),
    "builtins.frozenset": functools.partial(_set, frozenset),
    "builtins.bytes": functools.partial(_bytes, bytes),
    "builtins.bytearray": functools.partial(_bytes, bytearray),
    "builtins.complex": lambda *parts: complex(*(checked(part, float) for part in parts)),
    "builtins.range": lambda *limits: range(*(checked(limit, int) for limit in limits)),
    "builtins.xrange": lambda *limits: range(*(checked(limit, int) for limit in limits)),
    "_codecs.encode": lambda text, encoding: checked(text, str).encode("latin-1"),
    "collections.OrderedDict": _ordered_dict,
    "collections.Counter": lambda counts: collections.Counter(checked(counts, dict)),
    "collections.defaultdict": _defaultdict,
    "collections.deque": lambda items=(), maxlen=None: collections.deque(
        checked(items, tuple, list), maxlen
    ),
    "argparse.Namespace": lambda: make_namespace("Namespace", {}),
    "types.SimpleNamespace": lambda: make_namespace("SimpleNamespace", {}),
    **{
        f"{module}.{kind}": _path
        for module in ("pathlib", "pathlib._local")
        for kind in ("PosixPath", "WindowsPath", "PurePosixPath", "PureWindowsPath")
    },
    "numpy.dtype": _dtype,
    "numpy._core.multiarray._reconstruct": lambda *ignored: Unfinished(_array_from_state),
    "numpy._core.multiarray.scalar": lambda dtype, data: _array(data, dtype, ())[()],
    "numpy._core.numeric._frombuffer": _array,
}


def finish(root: Any, convert: Callable[[Any], Any]) -> Any:
    """Copy what a pickle gave, with `convert` applied to everything that is not a container."""
    done: dict[int, Any] = {}  # what is shared stays shared, and is visited once

    def visit(value: Any, depth: int) -> Any:
        if value is None or isinstance(value, int | float | str):
            return value
        if id(value) not in done:
            check_depth(depth)
            done[id(value)] = rebuild(value, depth + 1)
        return done[id(value)]

    def rebuild(value: Any, depth: int) -> Any:
        if isinstance(value, dict):
            mapping = value.copy()
            mapping.clear()
            for key, item in value.items():
                mapping[visit(key, depth)] = visit(item, depth)
            return mapping
        if isinstance(value, collections.deque):
            return collections.deque((visit(item, depth) for item in value), value.maxlen)
        if type(value) in (list, tuple, set, frozenset):
            return type(value)(visit(item, depth) for item in value)
        if isinstance(value, argparse.Namespace | types.SimpleNamespace):
            return make_namespace(type(value).__name__, rebuild(vars(value), depth))
        value = convert(value)
        if isinstance(value, Name):
            raise LoadError(f"it holds the class {brief(value.dotted)}, which is not plain data")
        if isinstance(value, Unfinished):
            raise LoadError("its pickle is damaged: an array is incomplete")
        return value

    return visit(root, 0)

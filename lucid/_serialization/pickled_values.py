"""The Python and NumPy values that a pickle may hold, and how each is rebuilt."""

from __future__ import annotations

import argparse
import collections
import datetime as dt
import decimal
import enum
import fractions
import functools
import math
import pathlib
import re
import types
import uuid
import zoneinfo
from collections.abc import Callable
from typing import Any

import numpy as np

from lucid._serialization.container import numpy_dtype
from lucid._serialization.foreign import ForeignClass, ForeignObject, refusal
from lucid._serialization.source import (
    LoadError,
    brief,
    check_depth,
    checked,
    is_count,
    warn_of_stand_ins,
)
from lucid._serialization.standard_values import STANDARD
from lucid._serialization.structure import make_namespace
from lucid._serialization.unpickle import Name, Unfinished, checked_key

_PLAIN_DTYPE = re.compile(r"[biufc]\d{1,2}|[US][1-9]\d{0,7}")
_ZONE = "zoneinfo.ZoneInfo"
_FACTORIES = {f"builtins.{kind.__name__}": kind for kind in (int, float, list, dict, set)}
_FACTORIES["builtins.long"] = int  # its name in protocol 2


def checked_sizes(sizes: Any) -> tuple[int, ...]:
    if not (isinstance(sizes, tuple | list) and len(sizes) <= 64 and all(map(is_count, sizes))):
        raise ValueError("a shape or stride is not a short list of sizes")
    return tuple(sizes)


def _dtype(code: Any, align: Any = False, copy: Any = True) -> Unfinished:
    if isinstance(code, Name) and code.dotted == "ml_dtypes.bfloat16":
        return Unfinished(lambda state: numpy_dtype("bfloat16"))
    if code in ("M8", "m8"):
        return Unfinished(functools.partial(_time_dtype, code))
    if not _PLAIN_DTYPE.fullmatch(code):
        raise LoadError(f"it holds a NumPy array of dtype {brief(code)}, which is not plain data")
    return Unfinished(lambda state: np.dtype(code).newbyteorder(checked(state[1], str)))


def _time_dtype(code: str, state: Any) -> np.dtype:
    unit, count = checked(state[8][1][0], bytes).decode(), checked(state[8][1][1], int)
    step = "" if unit == "generic" else f"[{count}{unit}]"
    if not re.fullmatch(r"(\[[1-9]\d{0,8}[A-Za-z]{1,2}\])?", step):
        raise ValueError("a date has no valid unit")
    return np.dtype(code + step).newbyteorder(checked(state[1], str))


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


def _packed(kind: type, data: Any, *zone: Any) -> Any:
    """Rebuild a date or a time. Their own unpacking checks few of the fields."""
    return STANDARD[kind].join(*STANDARD[kind].split(kind(checked(data, bytes), *zone)))


def _fraction(*parts: Any) -> fractions.Fraction:
    if isinstance(parts[0], str):  # from before Python 3.11
        parts = (*map(int, parts[0].split("/")), 1)[:2]
    return STANDARD[fractions.Fraction].join(*parts)


def _attribute(owner: Any, name: Any) -> Any:
    """Serve the three uses of `getattr` in data: members of enums, nested classes, time zones."""
    if isinstance(owner, ForeignClass):
        return owner.attribute(checked(name, str))
    if (checked(name, str), type(owner)) == ("_unpickle", Name) and owner.dotted == _ZONE:
        return Name(f"{_ZONE}._unpickle")
    raise refusal("builtins.getattr")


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
    "builtins.getattr": _attribute,
    "builtins.slice": STANDARD[slice].join,
    "datetime.date": functools.partial(_packed, dt.date),
    "datetime.time": functools.partial(_packed, dt.time),
    "datetime.datetime": functools.partial(_packed, dt.datetime),
    "datetime.timedelta": STANDARD[dt.timedelta].join,
    "datetime.timezone": dt.timezone,
    "pytz._UTC": lambda: dt.UTC,
    _ZONE: None,
    f"{_ZONE}._unpickle": lambda key, is_cached: STANDARD[zoneinfo.ZoneInfo].join(key),
    "decimal.Decimal": STANDARD[decimal.Decimal].join,
    "fractions.Fraction": _fraction,
    "uuid.UUID": lambda: Unfinished(lambda state: uuid.UUID(int=checked(state["int"], int))),
    "numpy.dtype": _dtype,
    "numpy._core.multiarray._reconstruct": lambda *ignored: Unfinished(_array_from_state),
    "numpy._core.multiarray.scalar": lambda dtype, data: _array(data, dtype, ())[()],
    "numpy._core.numeric._frombuffer": _array,
}


def finish(root: Any, convert: Callable[[Any], Any]) -> Any:
    """Copy what a pickle gave, with `convert` applied to everything that is not a container."""
    done: dict[int, Any] = {}  # what is shared stays shared, and is visited once
    stand_ins: set[str] = set()
    held = []  # so that no id in `done` is used again

    def visit(value: Any, depth: int) -> Any:
        if value is None or isinstance(value, int | float | str | enum.Enum):
            return value
        if id(value) not in done:
            check_depth(depth)
            done[id(value)] = rebuild(value, depth + 1)
        return done[id(value)]

    def rebuild(value: Any, depth: int) -> Any:
        if isinstance(value, ForeignObject | ForeignClass):
            data, description = value.as_data()
            stand_ins.add(description)
            held.append(data)
            return visit(data, depth)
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

    try:
        result = visit(root, 0)
    except TypeError as error:
        if not stand_ins:
            raise
        raise LoadError(
            f"an object that is a key cannot be given as plain data ({error})"
        ) from None
    warn_of_stand_ins(stand_ins)
    return result

"""Split nested Python values into named arrays and a JSON tree, and join them again.

This is the heart of the file format. What a node means must never change: a new kind of value
gets a new "type", which older releases refuse by name.
"""

from __future__ import annotations

import collections
import enum
import math
import pathlib
import re
import sys
import types
from collections.abc import Hashable
from typing import Any

import numpy as np

import lucid
from lucid._backend.devices import CPU, GPU, META, Device
from lucid._backend.dtypes import DType
from lucid._serialization.classes import imported, member_named
from lucid._serialization.container import DTYPE_NAMES, METADATA_KEY, Arrays, numpy_dtype
from lucid._serialization.placement import Placer, sparse_matrix
from lucid._serialization.source import MAX_DEPTH, LoadError, brief, check_depth, checked
from lucid._serialization.standard_values import STANDARD
from lucid._serialization.stored import Stored
from lucid._tensor import Tensor
from lucid.sparse._matrix import SparseTensor

_COLLECTIONS: dict[str, Any] = {"tuple": tuple, "set": set, "frozenset": frozenset}
_MAPPINGS: dict[str, Any] = {
    "dict": dict,
    "OrderedDict": collections.OrderedDict,
    "Counter": collections.Counter,
}
_FACTORIES: dict[str | None, Any] = {None: None} | {
    kind.__name__: kind for kind in (int, float, list, dict, set)
}
_STANDARD = {kind.__name__.lower(): standard for kind, standard in STANDARD.items()}
# NumPy dtypes that safetensors lacks, stored as their bytes: complex128, text, dates, durations.
_RAW_DTYPE = re.compile(r"<c16|<U[1-9]\d{0,7}|\|S[1-9]\d{0,7}|<[Mm]8(\[\w{1,12}\])?")


class Encoder:
    """Builds the tree for one object, and gathers its arrays in `arrays`."""

    def __init__(self, *, repeat_tied: bool) -> None:
        self.arrays: dict[str, Stored] = {}
        self._repeat_tied = repeat_tied
        self._names: dict[Hashable, str] = {}

    def encode(self, value: Any, path: tuple[Any, ...] = ()) -> Any:
        if len(path) > MAX_DEPTH:
            raise ValueError(
                f"save: {_describe(path[:4])}... nests containers more than {MAX_DEPTH} deep, "
                "or contains itself"
            )
        kind = type(value)
        if value is None or kind in (bool, str):
            return value
        if kind is int:
            return value if abs(value) <= 2**53 else {"type": "int", "hex": hex(value)}
        if kind is float:
            return value if math.isfinite(value) else {"type": "float", "text": repr(value)}
        if kind is list:
            return self._items(value, path)
        if isinstance(value, Tensor):
            return self._tensor(value, path)
        return self._container(value, path) or self._leaf(value, path)

    def _container(self, value: Any, path: tuple[Any, ...]) -> dict[str, Any] | None:
        kind = type(value)
        if kind in _COLLECTIONS.values() or kind is lucid.Size:
            return {"type": kind.__name__, "items": self._items(value, path)}
        if kind in _MAPPINGS.values():
            return {"type": kind.__name__, "items": self._pairs(value, path)}
        if kind is collections.defaultdict and value.default_factory in _FACTORIES.values():
            factory = getattr(value.default_factory, "__name__", None)
            return {"type": "defaultdict", "factory": factory, "items": self._pairs(value, path)}
        if kind is collections.deque:
            return {"type": "deque", "maxlen": value.maxlen, "items": self._items(value, path)}
        if kind in (types.SimpleNamespace, getattr(sys.modules.get("argparse"), "Namespace", None)):
            return {"type": kind.__name__, "items": self._pairs(vars(value), path)}
        return None

    def _leaf(self, value: Any, path: tuple[Any, ...]) -> Any:
        kind = type(value)
        if kind in (np.ndarray, np.memmap):
            return {"type": "ndarray", **self._store(Stored(value), path)}
        if isinstance(value, np.generic) and value.dtype.name in DTYPE_NAMES.values():
            number = self.encode(value.item(), path)
            return {"type": "scalar", "dtype": value.dtype.name, "value": number}
        if isinstance(value, np.generic) and not isinstance(value, str):
            return {
                "type": "ndarray",
                "scalar": True,
                **self._store(Stored(np.asarray(value)), path),
            }
        for base in (int, float, str):  # a subclass, such as an IntEnum, equals its plain value
            if isinstance(value, base):
                return self.encode(str.__str__(value) if base is str else base(value), path)
        if kind in (bytes, bytearray):
            return {
                "type": kind.__name__,
                **self._store(Stored(np.frombuffer(value, np.uint8)), path),
            }
        if kind is complex:
            return {"type": "complex", "items": self._items((value.real, value.imag), path)}
        if kind is range:
            limits = (value.start, value.stop, value.step)
            return {"type": "range", "items": self._items(limits, path)}
        if kind in STANDARD:
            return {
                "type": kind.__name__.lower(),
                "items": self._items(STANDARD[kind].split(value), path),
            }
        if isinstance(value, enum.Enum):
            return self._enum(value, path)
        if isinstance(value, pathlib.PurePath):
            return {"type": "Path", "text": value.as_posix()}
        if isinstance(value, DType):
            return {"type": "dtype", "text": value.name}
        if isinstance(value, Device):
            return {"type": "device", "text": value.type}
        fix = (
            "Save its .state_dict() instead."
            if hasattr(value, "state_dict")
            else "Convert it to tensors, arrays, numbers, strings, and lists or dicts of those."
        )
        raise TypeError(
            f"save: {_describe(path)} is a {kind.__qualname__}, which cannot be loaded without "
            f"running code. {fix}"
        )

    def _enum(self, member: enum.Enum, path: tuple[Any, ...]) -> dict[str, Any]:
        kind, value = type(member), self.encode(member.value, (*path, "value"))
        names = {"module": kind.__module__, "class": kind.__qualname__, "name": member.name}
        return {"type": "enum", **names, "value": value}

    def _items(self, values: Any, path: tuple[Any, ...]) -> list[Any]:
        return [self.encode(value, (*path, index)) for index, value in enumerate(list(values))]

    def _pairs(self, mapping: Any, path: tuple[Any, ...]) -> list[list[Any]]:
        return [
            [self.encode(key, (*path, "key")), self.encode(value, (*path, key))]
            for key, value in list(mapping.items())
        ]

    def _tensor(self, tensor: Tensor, path: tuple[Any, ...]) -> dict[str, Any]:
        if isinstance(tensor, SparseTensor):
            parts = [self._tensor(x, (*path, name)) for name, x in tensor._parts().items()]
            facts = [list(map(self.encode, tensor.shape)), tensor._coalesced, tensor.requires_grad]
            return {"type": tensor.layout.name, "items": [parts, *facts]}
        stored = Stored(tensor)
        key = identity(tensor, stored.array)
        if key not in self._names:
            fields = self._store(stored, path)
            self._names[key] = fields["name"]
        else:
            first = self._names[key]
            if self._repeat_tied:  # so that other libraries find every key
                self.arrays[self._free_name(path)] = self.arrays[first]
            fields = {"name": first, **_raw_dtype_field(stored.dtype, path)}
        node = {"type": "tensor", **fields}
        if tensor.is_gpu:
            node["device"] = "gpu"
        if tensor.requires_grad:
            node["requires_grad"] = True
        if isinstance(tensor, lucid.nn.Parameter):
            node["parameter"] = True
        return node

    def _store(self, stored: Stored, path: tuple[Any, ...]) -> dict[str, Any]:
        name, raw = self._free_name(path), _raw_dtype_field(stored.dtype, path)
        self.arrays[name] = stored.as_bytes() if raw else stored
        return {"name": name, **raw}

    def _free_name(self, path: tuple[Any, ...]) -> str:
        stem = ".".join(map(str, path)) if path else "value"
        name = stem = stem.encode(errors="backslashreplace").decode()
        count = 1
        while name in self.arrays or name == METADATA_KEY:
            count += 1
            name = f"{stem}#{count}"
        return name


def identity(tensor: Tensor, array: np.ndarray) -> Hashable:
    """Return a key that is equal for tensors that are the same elements of the same memory."""
    if tensor.is_gpu:  # copies may share one MLX array, which is never written in place
        alias = tensor._alias
        return id(tensor) if alias is None else (id(alias.storage), alias.steps)
    return array.ctypes.data, array.shape, array.strides, array.dtype


def _raw_dtype_field(dtype: np.dtype, path: tuple[Any, ...]) -> dict[str, str]:
    if dtype.name in DTYPE_NAMES.values():
        return {}
    if _RAW_DTYPE.fullmatch(dtype.str):
        return {"bytes_of": dtype.str}
    raise TypeError(f"save: {_describe(path)} has dtype {dtype}, which cannot be saved")


def _describe(path: tuple[Any, ...]) -> str:
    return "obj" + "".join(f"[{key!r}]" for key in path)


class Decoder:
    """Rebuilds the object that a tree describes. The tree is not trusted."""

    def __init__(self, arrays: Arrays, placer: Placer) -> None:
        self._arrays = arrays
        self._placer = placer
        self._file = object()  # keeps the names of two shards apart
        self._bytes_seen: set[str] = set()
        #: What was given as plain data for want of its class.
        self.stand_ins: set[str] = set()

    def decode(self, node: Any, depth: int = 0) -> Any:
        if not isinstance(node, list | dict):
            return node
        check_depth(depth)
        match node:
            case list():
                return [self.decode(item, depth + 1) for item in node]
            case {"type": "tensor", "name": str(name)}:
                return self._placer.tensor(
                    (self._file, name),
                    self._array(node),
                    "gpu" if node.get("device") == "gpu" else "cpu",
                    node.get("requires_grad") is True,
                    node.get("parameter") is True,
                )
            case {"type": str(kind)}:
                try:
                    return self._value(kind, node, depth)
                except (TypeError, ValueError, KeyError, ArithmeticError) as error:
                    raise LoadError(
                        f"its structure is damaged: a {brief(kind)} is malformed ({error})"
                    ) from None
        raise LoadError("its structure is damaged: a value has no type")

    def _key(self, node: Any, depth: int) -> Any:
        return self.decode(node, depth)

    def _value(self, kind: str, node: dict[str, Any], depth: int) -> Any:
        def items() -> list[Any]:
            return [self.decode(item, depth + 1) for item in node["items"]]

        def numbers() -> list[Any]:
            found = items()
            if not all(type(item) in (int, float) for item in found):
                raise TypeError("its parts are not numbers")
            return found

        def pairs() -> dict[Any, Any]:
            return {self._key(k, depth + 1): self.decode(v, depth + 1) for k, v in node["items"]}

        match kind:
            case _ if kind in _COLLECTIONS:
                return _COLLECTIONS[kind](items())
            case _ if kind in _MAPPINGS:
                return _MAPPINGS[kind](pairs())
            case _ if kind in _STANDARD:
                return _STANDARD[kind].join(*items())
            case "sparse_coo" | "sparse_csr" | "sparse_csc":
                return sparse_matrix(kind, *items())
            case "enum":
                module, name = checked(node["module"], str), checked(node["class"], str)
                if (member := member_named(imported(module, name), node["name"])) is not None:
                    return member
                self.stand_ins.add(f"{module}.{name} as its value")
                return self.decode(node["value"], depth + 1)
            case "defaultdict":
                return collections.defaultdict(_FACTORIES[node["factory"]], pairs())
            case "deque":
                return collections.deque(items(), node["maxlen"])
            case "Namespace" | "SimpleNamespace":
                return make_namespace(kind, pairs())
            case "Size":
                return lucid.Size(numbers())
            case "complex":
                return complex(*numbers())
            case "range":
                return range(*numbers())
            case "int":
                return int(node["hex"], 16)
            case "float":
                return float(node["text"])
            case "Path":
                return pathlib.Path(node["text"])
            case "dtype":
                return lucid_dtype(node["text"])
            case "device":
                return {"cpu": CPU, "gpu": GPU, "meta": META}[node["text"]]
            case "scalar" if node["dtype"] in DTYPE_NAMES.values():
                return _scalar(numpy_dtype(node["dtype"]), self.decode(node["value"], depth + 1))
            case "ndarray":
                return self._array(node)[()] if node.get("scalar") else self._array(node)
            case "bytes" | "bytearray":
                if node["name"] in self._bytes_seen:  # each use would be one more copy
                    raise ValueError("its data is used twice")
                self._bytes_seen.add(node["name"])
                data = self._array(node).tobytes()
                return data if kind == "bytes" else bytearray(data)
        raise LoadError(f"it holds a {brief(kind)}, which needs a newer release of Lucid")

    def _array(self, node: dict[str, Any]) -> np.ndarray:
        name, raw = node["name"], node.get("bytes_of")
        if name not in self._arrays:
            raise LoadError(f"it is damaged: tensor {brief(name)} is missing")
        array = self._arrays[name]
        if raw is None:
            return array
        try:
            if not _RAW_DTYPE.fullmatch(raw):
                raise TypeError(raw)
            return array.view(raw).squeeze(-1)
        except (TypeError, ValueError):
            raise LoadError(f"it is damaged: {brief(name)} is not of dtype {brief(raw)}") from None


def _scalar(dtype: np.dtype, number: Any) -> np.generic:
    if type(number) is not type(dtype.type(0).item()):
        raise TypeError(f"{brief(number)} is not of dtype {dtype}")
    with np.errstate(all="ignore"):
        return dtype.type(number)


def make_namespace(kind: str, attributes: dict[str, Any]) -> Any:
    import argparse

    namespace = argparse.Namespace() if kind == "Namespace" else types.SimpleNamespace()
    vars(namespace).update(attributes)
    return namespace


def lucid_dtype(name: str) -> DType:
    dtype = vars(lucid).get(name)
    if not isinstance(dtype, DType):
        raise LoadError(f"it holds the dtype {brief(name)}, which Lucid lacks")
    return dtype

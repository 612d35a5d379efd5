"""A whole model in a file: its `state_dict`, with a description of the modules beside it.

The description names classes, which must be modules that the program has already imported, and
functions from the table here. A model is rebuilt by `object.__new__` and by filling in attributes,
so none of its code runs, and it holds nothing to call but those modules and functions.
"""

from __future__ import annotations

import collections
import enum
import inspect
from dataclasses import dataclass
from typing import Any

import numpy as np

import lucid
from lucid import nn
from lucid._publishing import PICKLED
from lucid._serialization.classes import imported, is_subclass
from lucid._serialization.container import Arrays
from lucid._serialization.placement import Placer
from lucid._serialization.source import MAX_DEPTH, LoadError, brief, check_depth, checked
from lucid._serialization.structure import Decoder, Encoder, identity
from lucid._tensor import Tensor
from lucid.nn._modules.lookup import TABLES

_Path = tuple[Any, ...]

_FUNCTION_NAMES = {
    "lucid": """abs add cat cos erf exp flatten log log1p log_softmax logsumexp matmul max maximum
        mean min minimum mul neg relu sigmoid sign sin softmax sqrt square stack sub sum tanh""",
    "lucid.nn.functional": """celu elu gelu glu hardshrink hardsigmoid hardswish hardtanh
        leaky_relu log_softmax logsigmoid mish relu relu6 relu_ selu sigmoid silu softmax softmin
        softplus softshrink softsign tanh tanhshrink adaptive_avg_pool1d adaptive_avg_pool2d
        avg_pool1d avg_pool2d max_pool1d max_pool2d conv1d conv2d conv3d dropout interpolate
        layer_norm linear normalize pad scaled_dot_product_attention binary_cross_entropy
        binary_cross_entropy_with_logits cosine_similarity cross_entropy huber_loss kl_div l1_loss
        mse_loss nll_loss smooth_l1_loss""",
}
#: All the functions that a file may name. A name here is kept for good.
FUNCTIONS = {
    f"{namespace.__name__}.{name}": getattr(namespace, name)
    for namespace in (lucid, nn.functional)
    for name in _FUNCTION_NAMES[namespace.__name__].split()
}
_NAMES = {id(function): name for name, function in FUNCTIONS.items()}
#: A class that changes one of these has a life that plain attributes do not describe.
_LIFE_CYCLE = ("__setstate__", "__getstate__", "__reduce__", "__reduce_ex__", "__del__")


class _Unfit(Exception):
    """A model cannot be described or rebuilt. Its `state_dict` serves instead."""


@dataclass(eq=False)
class WholeModel:
    module: nn.Module
    state: Any


def _find(module: str, name: str) -> Any:
    if module == "lucid.pickled":
        module, _, name = PICKLED.get(name, "").partition(":")
    return imported(module, name)


def _module_class(module: str, name: str) -> type:
    found = _find(module, name)
    if found is None:
        raise _Unfit(f"the class {brief(f'{module}.{name}')} is not imported")
    if not is_subclass(found, nn.Module):
        raise _Unfit(f"{brief(f'{module}.{name}')} is not a module")
    for base in inspect.getmro(found):
        if base not in nn.Module.__mro__:
            members = vars(base)
            is_builtin = inspect.isbuiltin(members.get("__new__"))
            if is_builtin or members.get("__slots__") or members.keys() & _LIFE_CYCLE:
                raise _Unfit(f"{name} keeps its state in its own way")
    return found


def _check_attribute(cls: type, name: Any) -> None:
    """A file may not change what a method means."""
    if type(name) is not str or inspect.isroutine(inspect.getattr_static(cls, name, None)):
        raise _Unfit(f"{brief(name)} replaces a method")


class ModelEncoder(Encoder):
    """Adds a field to the `state_dict` of each `WholeModel` that it can describe."""

    def __init__(self, *, repeat_tied: bool) -> None:
        super().__init__(repeat_tied=repeat_tied)
        #: The names of the classes that were described, and why each other was not.
        self.described: set[str] = set()
        self.undescribed: dict[str, str] = {}
        #: What can be shared, by id: its number, and itself.
        self._seen: dict[int, tuple[int, Any]] = {}
        self._open: set[int] = set()
        self._defaults = vars(nn.Module())

    def encode(self, value: Any, path: _Path = ()) -> Any:
        if type(value) is not WholeModel:
            return super().encode(value, path)
        node, name = super().encode(value.state, path), type(value.module).__name__
        before = self.arrays.copy(), self._names.copy(), self._seen.copy()
        self._repeat_tied = False
        try:
            node["model"] = self._part(value.module, path)
            self._refuse_views_of_parameters()
            self.described.add(name)
        except (_Unfit, TypeError, ValueError) as error:
            self.arrays, self._names, self._seen = before
            self._open.clear()
            if isinstance(node, dict):
                node.pop("model", None)
            self.undescribed[name] = str(error).removeprefix("save: ").partition(", which")[0]
        return node

    def _part(self, value: Any, path: _Path) -> Any:
        kind = type(value)
        if len(path) >= MAX_DEPTH or id(value) in self._open:
            raise _Unfit("its attributes nest too deeply")
        if id(value) in _NAMES:
            return {"type": "function", "name": _NAMES[id(value)]}
        if id(value) in self._seen:
            return {"type": "same", "id": self._seen[id(value)][0]}
        if kind is tuple:
            return {"type": "tuple", "items": self._parts(value, path)}
        if isinstance(value, enum.Enum):
            return self._enum(value, path)
        if not (
            kind in (list, dict, collections.OrderedDict) or isinstance(value, nn.Module | Tensor)
        ):
            return super().encode(value, path)
        self._seen[id(value)] = (number := len(self._seen)), value
        if isinstance(value, nn.Module):
            return self._module(value, path) | {"id": number}
        self._open.add(id(value))
        node = self._shared(value, path)
        self._open.remove(id(value))
        return node | {"id": number}

    def _shared(self, value: Any, path: _Path) -> dict[str, Any]:
        if isinstance(value, Tensor):
            if value._is_sparse and not value.is_leaf:
                raise _Unfit("it holds a sparse matrix that follows other tensors")
            if type(value) not in (Tensor, nn.Parameter, nn.Buffer) and not value._is_sparse:
                raise _Unfit(f"it holds a {type(value).__name__}")
            added = [name for name in vars(value) if not hasattr(Tensor, name)]
            if added and (type(value), added) != (nn.Buffer, ["persistent"]):
                raise _Unfit(f"one of its tensors has the attribute {added[-1]!r}")
            return self._tensor(value, path)
        if type(value) is list:
            return {"type": "list", "items": self._parts(value, path)}
        pairs = [[self.encode(k, path), self._part(v, (*path, k))] for k, v in value.items()]
        return {"type": type(value).__name__, "items": pairs}

    def _parts(self, values: Any, path: _Path) -> list[Any]:
        return [self._part(value, (*path, index)) for index, value in enumerate(values)]

    def _module(self, module: nn.Module, path: _Path) -> dict[str, Any]:
        kind, attributes = type(module), {}
        if _find(kind.__module__, kind.__qualname__) is not kind:
            raise _Unfit(f"the class {kind.__qualname__} cannot be found by its name")
        _module_class(kind.__module__, kind.__qualname__)
        for name, value in vars(module).items():
            if name in TABLES:  # views of the other attributes
                continue
            _check_attribute(kind, name)
            is_empty_table = (
                type(self._defaults.get(name)) is type(value) in (dict, set) and not value
            )
            if not is_empty_table:
                attributes[name] = self._part(value, (*path, name))
        names = {"module": kind.__module__, "class": kind.__qualname__}
        return {"type": "Module", **names, "attributes": attributes}

    def _refuse_views_of_parameters(self) -> None:
        """Views that only overlap load apart, so one would stop following its parameter."""
        groups = collections.defaultdict(list)
        for _, value in self._seen.values():
            if isinstance(value, Tensor) and (alias := value._entries._alias) is not None:
                groups[id(alias.storage)].append(value._entries)
        for group in groups.values():
            for parameter in (t for t in group if isinstance(t, nn.Parameter)):
                own = identity(parameter, parameter._array)
                for other in (t for t in group if identity(t, t._array) != own):
                    if other.is_gpu or np.may_share_memory(parameter._array, other._array):
                        raise _Unfit("it holds a view of one of its parameters")


class ModelDecoder(Decoder):
    """Rebuilds the models. They may be items and values, but not keys, which would be hashed."""

    def __init__(self, arrays: Arrays, placer: Placer) -> None:
        super().__init__(arrays, placer)
        self._plain = Decoder(arrays, placer)
        self._plain.stand_ins = self.stand_ins
        self._made: dict[int, Any] = {}

    def decode(self, node: Any, depth: int = 0) -> Any:
        match node:
            case {"model": description}:
                before = self._made.copy()
                try:
                    return self._part(description, depth)
                except _Unfit as error:
                    self._made = before
                    self.stand_ins.add(f"a model as its state_dict(), because {error}")
                except (TypeError, ValueError, LookupError) as error:
                    raise LoadError(
                        f"its structure is damaged: a model is malformed ({error})"
                    ) from None
            case list() | {
                "type": "tuple" | "dict" | "OrderedDict" | "defaultdict" | "SimpleNamespace"
            }:
                return super().decode(node, depth)
        return self._plain.decode(node, depth)

    def _key(self, node: Any, depth: int) -> Any:
        return self._plain.decode(node, depth)

    def _part(self, node: Any, depth: int) -> Any:
        check_depth(depth)
        value: Any
        match node:
            case {"type": "function", "name": str(name)}:
                if name not in FUNCTIONS:
                    raise _Unfit(f"{brief(name)} is not in Lucid's table of functions")
                return FUNCTIONS[name]
            case {"type": "same", "id": int(number)}:
                if number not in self._made:
                    raise _Unfit("it shares a part with a model that was not rebuilt")
                return self._made[number]
            case {"type": "Module"}:
                return self._module(node, depth)
            case {"type": "tuple" | "list" as kind, "items": list(items)}:
                value = [self._part(item, depth + 1) for item in items]
                value = tuple(value) if kind == "tuple" else value
            case {"type": "dict" | "OrderedDict" as kind, "items": list(pairs)}:
                value = {self._exact(k, depth + 1): self._part(v, depth + 1) for k, v in pairs}
                value = value if kind == "dict" else collections.OrderedDict(value)
            case _:
                value = self._exact(node, depth)
        if isinstance(node, dict) and "id" in node:
            self._made[checked(node["id"], int)] = value
        return value

    def _exact(self, node: Any, depth: int) -> Any:
        """Decode plain data, and accept no stand-in: the model might compute something else."""
        found: set[str] = set()
        self._plain.stand_ins = found
        try:
            value = self._plain.decode(node, depth)
        finally:
            self._plain.stand_ins = self.stand_ins
        if found:
            raise _Unfit(f"it would hold {min(found)}")
        return value

    def _module(self, node: dict[str, Any], depth: int) -> nn.Module:
        kind = _module_class(checked(node["module"], str), checked(node["class"], str))
        module: nn.Module = object.__new__(kind)
        self._made[checked(node["id"], int)] = module
        attributes = object.__getattribute__(module, "__dict__")
        attributes.update(vars(nn.Module()))
        for name, part in checked(node["attributes"], dict).items():
            _check_attribute(kind, name)
            attributes[name] = self._part(part, depth + 1)
        return module

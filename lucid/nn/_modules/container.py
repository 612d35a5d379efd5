"""Modules that hold other modules, or parameters, in a list or a dict."""

from __future__ import annotations

import itertools
import operator
from collections import OrderedDict
from collections.abc import ItemsView, Iterable, Iterator, KeysView, Mapping, ValuesView
from typing import Any, Self

from lucid._tensor import Tensor
from lucid.nn._modules.members import MemberView
from lucid.nn._modules.module import Module
from lucid.nn._parameter import Parameter

__all__ = ["ModuleDict", "ModuleList", "ParameterDict", "ParameterList", "Sequential"]


def _position(container: Any, index: int) -> int:
    """Return `index` counted from the front, once it is known to be in range."""
    index, length = operator.index(index), len(container)
    if not -length <= index < length:
        raise IndexError(
            f"{type(container).__name__}: index {index} is out of range for {length} entries"
        )
    return index % length


def _pairs(owner: Module, entries: Any) -> list[tuple[str, Any]]:
    pairs = list(entries.items() if hasattr(entries, "items") else entries)
    for pair in pairs:
        if not isinstance(pair, (tuple, list)) or len(pair) != 2:
            raise TypeError(
                f"{type(owner).__name__}: expected a mapping or (key, value) pairs, "
                f"got an entry of type {type(pair).__name__}"
            )
    return pairs


class _ModuleSequence(Module):
    """The list operations that `Sequential` and `ModuleList` share."""

    def __len__(self) -> int:
        return len(self._module_names)

    def __iter__(self) -> Iterator[Module]:
        return map(self.__dict__.__getitem__, self._module_names)

    def _name_at(self, index: int) -> str:
        return list(self._module_names)[_position(self, index)]

    def _renumber(self, modules: list[Module]) -> None:
        for module in modules:
            self._check_member("module", "entry", module)
        self._modules.clear()
        self._modules.update((str(i), module) for i, module in enumerate(modules))

    def __setitem__(self, index: int, module: Module) -> None:
        self.add_module(self._name_at(index), module)

    def __delitem__(self, index: int | slice) -> None:
        modules = list(self)
        del modules[index if isinstance(index, slice) else _position(self, index)]
        self._renumber(modules)

    def __iadd__(self, modules: Iterable[Module]) -> Self:
        return self.extend(modules)

    def append(self, module: Module) -> Self:
        """Add a module at the end."""
        numbers = map(str, itertools.count(len(self)))  # a slice keeps its modules' old numbers
        self.add_module(next(name for name in numbers if name not in self._module_names), module)
        return self

    def extend(self, modules: Iterable[Module]) -> Self:
        """Add several modules at the end."""
        for module in list(modules):
            self.append(module)
        return self

    def insert(self, index: int, module: Module) -> Self:
        """Add a module before position `index`, and number all of them anew."""
        modules = list(self)
        modules.insert(index, module)
        self._renumber(modules)
        return self

    def pop(self, key: int | slice) -> Any:
        """Remove and return the module, or the modules, at `key`."""
        removed = self[key]
        del self[key]
        return removed

    def __getitem__(self, index: int | slice) -> Any:
        if isinstance(index, slice):
            return self._slice(index)
        return self.__dict__[self._name_at(index)]

    def _slice(self, index: slice) -> Module:
        raise NotImplementedError


class Sequential(_ModuleSequence):
    """Calls its modules in order, each on the output of the one before.

    They are named "0", "1", ..., or by the keys of a single dict argument.

    >>> model = nn.Sequential(nn.Flatten(), nn.Linear(6, 4), nn.ReLU())
    >>> tuple(model(lucid.ones(5, 2, 3)).shape), list(model.state_dict())
    ((5, 4), ['1.weight', '1.bias'])
    """

    def __init__(self, *args: Module | Mapping[str, Module]) -> None:
        super().__init__()
        named = len(args) == 1 and isinstance(args[0], Mapping)
        for name, module in _pairs(self, args[0] if named else enumerate(args)):
            self.add_module(str(name), module)

    def forward(self, input: Any) -> Any:
        for module in self:
            input = module(input)
        return input

    def _slice(self, index: slice) -> Module:
        part = OrderedDict(list(self._modules.items())[index])
        takes_modules = type(self).__init__ is Sequential.__init__
        return (type(self) if takes_modules else Sequential)(part)

    def __add__(self, other: Sequential) -> Sequential:
        if not isinstance(other, Sequential):
            return NotImplemented
        return Sequential(*self, *other)

    def __mul__(self, count: int) -> Sequential:
        if operator.index(count) <= 0:
            raise ValueError(f"Sequential: cannot repeat the modules {count} times")
        return Sequential(*list(self) * count)

    __rmul__ = __mul__

    def __imul__(self, count: int) -> Self:
        return self.extend(list(self * count)[len(self) :])


class ModuleList(_ModuleSequence):
    """A list of modules that their parent can see. It has no `forward`."""

    def __init__(self, modules: Iterable[Module] | None = None) -> None:
        super().__init__()
        if modules is not None:
            self.extend(modules)

    def _slice(self, index: slice) -> Module:
        return ModuleList(list(self)[index])

    def __add__(self, other: Iterable[Module]) -> ModuleList:
        return ModuleList([*self, *other])

    def _child_reprs(self) -> list[tuple[str, str]]:
        """Print a run of equal modules once."""
        rows, first = [], 0
        for text, run in itertools.groupby(map(repr, self)):
            count = len(list(run))
            label = f"{first}-{first + count - 1}"
            rows.append((label, f"{count} x {text}") if count > 1 else (str(first), text))
            first += count
        return rows


class _NamedContainer(Module):
    """The dict operations that `ModuleDict` and `ParameterDict` share."""

    def _entries(self) -> Mapping[str, Any]:
        raise NotImplementedError

    def __setitem__(self, key: str, value: Any) -> None:
        raise NotImplementedError

    def __getitem__(self, key: str) -> Any:
        return self._entries()[key]

    def __delitem__(self, key: str) -> None:
        if key not in self:
            raise KeyError(key)
        delattr(self, key)

    def __len__(self) -> int:
        return len(self._entries())

    def __iter__(self) -> Iterator[str]:
        return iter(self._entries())

    def __contains__(self, key: str) -> bool:
        return key in self._entries()

    def keys(self) -> KeysView[str]:
        """Return the keys, in order of insertion."""
        return self._entries().keys()

    def values(self) -> ValuesView[Any]:
        """Return the values, in order of insertion."""
        return self._entries().values()

    def items(self) -> ItemsView[str, Any]:
        """Return the (key, value) pairs, in order of insertion."""
        return self._entries().items()

    def pop(self, key: str) -> Any:
        """Remove and return the entry for `key`."""
        value = self[key]
        del self[key]
        return value

    def clear(self) -> None:
        """Remove every entry."""
        for key in list(self):
            del self[key]

    def update(self, entries: Mapping[str, Any] | Iterable[tuple[str, Any]], /) -> None:
        """Add or replace entries, from a mapping or from (key, value) pairs."""
        for key, value in _pairs(self, entries):
            self[key] = value


class ModuleDict(_NamedContainer):
    """A dict of modules that their parent can see. It has no `forward`."""

    def __init__(self, modules: Mapping[str, Module] | Iterable[Any] | None = None) -> None:
        super().__init__()
        if modules is not None:
            self.update(modules)

    def _entries(self) -> Mapping[str, Any]:
        return self._modules

    def __setitem__(self, key: str, module: Module) -> None:
        self.add_module(key, module)


def _as_parameter(value: Any) -> Any:
    plain = isinstance(value, Tensor) and not isinstance(value, Parameter)
    return Parameter(value) if plain else value


def _describe(entries: Iterable[tuple[Any, Any]]) -> str:
    lines = []
    for key, value in entries:
        if isinstance(value, Tensor):
            size = "x".join(map(str, value.shape))
            lines.append(f"({key}): Parameter containing: [{value.dtype} of size {size}]")
        elif not isinstance(value, Module):
            lines.append(f"({key}): Object of type: {type(value).__name__}")
    return "\n".join(lines)


class ParameterList(Module):
    """A list of parameters that its parent can see. Plain tensors become parameters."""

    def __init__(self, values: Iterable[Any] | None = None) -> None:
        super().__init__()
        self._size = 0
        if values is not None:
            self.extend(values)

    def __len__(self) -> int:
        return self._size

    def __iter__(self) -> Iterator[Any]:
        return (getattr(self, str(i)) for i in range(self._size))

    def __getitem__(self, index: int | slice) -> Any:
        if isinstance(index, slice):
            return ParameterList(list(self)[index])
        return getattr(self, str(_position(self, index)))

    def __setitem__(self, index: int, value: Any) -> None:
        setattr(self, str(_position(self, index)), _as_parameter(value))

    def __iadd__(self, values: Iterable[Any]) -> Self:
        return self.extend(values)

    def append(self, value: Any) -> Self:
        """Add a value at the end."""
        setattr(self, str(self._size), _as_parameter(value))
        self._size += 1
        return self

    def extend(self, values: Iterable[Any]) -> Self:
        """Add several values at the end."""
        if isinstance(values, Tensor):
            raise TypeError("ParameterList: expected an iterable of tensors, got a single tensor")
        for value in list(values):
            self.append(value)
        return self

    def extra_repr(self) -> str:
        return _describe(enumerate(self))


class ParameterDict(_NamedContainer):
    """A dict of parameters that its parent can see. Plain tensors become parameters."""

    def __init__(self, parameters: Mapping[str, Any] | Iterable[Any] | None = None) -> None:
        super().__init__()
        self._keys: dict[str, None] = {}
        if parameters is not None:
            self.update(parameters)

    def _entries(self) -> Mapping[str, Any]:
        return MemberView(self.__dict__, self._keys)

    def __setitem__(self, key: str, value: Any) -> None:
        self._check_member("parameter", key, None)
        if key not in self._keys and hasattr(self, key):
            raise KeyError(f"ParameterDict: attribute {key!r} already exists")
        setattr(self, key, _as_parameter(value))
        self._keys[key] = None

    def __delitem__(self, key: str) -> None:
        super().__delitem__(key)
        del self._keys[key]

    def __reversed__(self) -> Iterator[str]:
        return reversed(self._keys)

    def __or__(self, other: ParameterDict) -> ParameterDict:
        return ParameterDict([*self.items(), *other.items()])

    def __ior__(self, other: ParameterDict) -> Self:
        self.update(other.items())
        return self

    def update(self, entries: Mapping[str, Any] | Iterable[tuple[str, Any]], /) -> None:
        """Add or replace entries. As in PyTorch, a plain dict's are added in sorted order."""
        if isinstance(entries, dict) and not isinstance(entries, OrderedDict):
            entries = sorted(entries.items(), key=operator.itemgetter(0))
        super().update(entries)

    def get(self, key: str, default: Any = None) -> Any:
        """Return the entry for `key`, or `default` if there is none."""
        return self._entries().get(key, default)

    def setdefault(self, key: str, default: Any = None) -> Any:
        """Return the entry for `key`, after setting it to `default` if there is none."""
        if key not in self:
            self[key] = default
        return self[key]

    def popitem(self) -> tuple[str, Any]:
        """Remove and return the last (key, value) pair."""
        if not self._keys:
            raise KeyError("popitem: the ParameterDict is empty")
        key = next(reversed(self))
        return key, self.pop(key)

    def copy(self) -> ParameterDict:
        """Return a new dict with the same parameters."""
        return ParameterDict(self.items())

    def extra_repr(self) -> str:
        return _describe(self.items())

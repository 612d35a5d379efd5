"""Walking over all that a call's code can reach, to guard it.

If that state is the same before a call, and a call leaves it as it was, then skipping the Python
changes nothing. So only objects whose whole state can be seen are allowed.
"""

import abc
import collections
import contextlib
import contextvars
import functools
import operator
import sys
import types
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

import lucid
from lucid._compile.guards import Guards
from lucid._compile.memory import Refused
from lucid._compile.objects import (
    ABSENT,
    CACHED,
    CONTAINERS,
    IMPURE,
    IMPURE_ATTRIBUTES,
    INERT,
    OPEN_BASES,
    OWN_TO_TENSORS,
    PURE_MODULES,
    READING_ALL,
    VALUES,
    cell_reader,
    extras,
    is_native,
    nested_codes,
    own_table,
    slot_value,
    wrapped_parts,
)
from lucid._compile.watching import (
    ACCESSORS,
    BY_NAME,
    LIBRARIES,
    Ran,
    is_lucid,
    is_pure_library,
    line_of,
)
from lucid._publishing import is_function
from lucid._tensor import Tensor
from lucid.nn import Module, functional
from lucid.nn._modules import hooks
from lucid.nn.utils import parametrize
from lucid.optim import Optimizer

#: A call that can reach more values than this, or a larger NumPy array, is left to eager.
MOST_VALUES, MOST_ARRAY_BYTES = 100_000, 1 << 16

#: What is read, and the line that leads there.
Name = tuple[str, str]


def _contents(array: np.ndarray) -> Any:
    return array.dtype, array.shape, array.tobytes()


def _overlaps(array: np.ndarray, tensor: Tensor) -> bool:
    return type(tensor._data) is np.ndarray and np.may_share_memory(array, tensor._current)


def _ids(items: Iterable[Any]) -> list[int]:
    return list(map(id, items))


class Reach:
    """The guards for a call that runs no more than the code in `ran`."""

    def __init__(
        self, ran: Ran, function: Any, objects: list[Any], arguments: list[Tensor]
    ) -> None:
        self.ran, self.guards, self._arguments = ran, Guards(arguments), arguments
        #: What has been reached, by id, and the code that belongs to the functions among it.
        self.seen: dict[int, Any] = {}
        self.codes: set[int] = set()
        self._pending: list[tuple[Any, Name]] = []
        #: For each name in the users' code, the first line that has it; and the same for each code.
        self._names: dict[str, str] = {}
        self._lines: dict[int, dict[str, str]] = collections.defaultdict(dict)
        self._lucid_names, self._ints = ran.lucid_names(), set[int]()
        self._arrays: list[tuple[np.ndarray, Name]] = []
        code = getattr(function, "__code__", None)
        start = ("an argument", line_of(code, None) if code else "its call")
        self._read_code()
        self._names = dict.fromkeys(ran.asked, start[1]) | self._names
        self._reads_all = not READING_ALL.isdisjoint(self._names)
        tables = [hooks.global_forward_hooks, hooks.global_forward_pre_hooks]
        self._pending += [(x, start) for x in (function, *objects, *tables, *arguments)]
        while self._pending:
            value, name = self._pending.pop()
            if id(value) not in self.seen:
                self.seen[id(value)] = value
                self._visit(value, name)
        for array, name in self._arrays:
            if any(_overlaps(array, tensor) for tensor in self.guards.tensors):
                raise Refused(f"it uses {name[0]}, which shares a tensor's memory", name[1])
        self._guard_lucid(start[1])
        self.guards.avoided = frozenset(self._names.keys() - OWN_TO_TENSORS)
        if self._names.keys() & {"id", "hash"}:
            self._fix_identities(start)

    def _guard_lucid(self, line: str) -> None:
        """Guard what Lucid's own code reads, and a user may patch or set."""
        self._equal(len, vars(Tensor), ("Tensor", line))  # its methods are in its bases
        patches = [key for key, x in vars(Tensor).items() if callable(x) or key[0] != "_"]
        for key in set(patches) - {"__hash__", "__init__"}:
            self._entry(vars(Tensor), key, (f"Tensor.{key}", line), follow=False)
        for module in (lucid, functional):
            for key in self._lucid_names.intersection(vars(module)):
                if is_function(vars(module)[key]):
                    self._entry(vars(module), key, (key, line), follow=False)
        self._note(abc.get_cache_token, ("the classes registered with abc", line), follow=False)
        if self.ran.has("_Cache.read"):
            if parametrize._cache.values is not None:
                raise Refused("it is called inside parametrize.cached()", line)
            self._attribute(parametrize._cache, "values", ("parametrize.cached()", line))

    def _read_code(self) -> None:
        for lines in self.ran.users.values():
            scope, own = lines.scope, self._lines[id(lines.code)]
            loaded: dict[str, str] = {}
            instructions = list(lines.instructions())
            builds_text = any(x[0].startswith(("BINARY_OP", "FORMAT")) for x in instructions)
            has_patterns = any(x[0] == "MATCH_CLASS" for x in instructions)
            if has_patterns:  # which read the attributes that a class lists
                self._names.setdefault("vars", lines.name())
            passed_on = ACCESSORS & {lines.code.co_name} if not builds_text else set()
            for kind, argument, line in instructions:
                if "CONST" in kind and not has_patterns:
                    continue
                for name in argument if type(argument) is tuple else (argument,):
                    if type(name) is not str or name in passed_on:
                        continue
                    if name in IMPURE_ATTRIBUTES:
                        raise Refused(f"it uses {name}", line)
                    own.setdefault(name, line)
                    is_variable = any(
                        word in kind for word in ("FAST", "DEREF", "GLOBAL", "CLOSURE")
                    )
                    if not is_variable or name in READING_ALL or name in ("id", "hash"):
                        self._names.setdefault(name, line)
                    if kind == "IMPORT_NAME":
                        self._import(name, scope, line)
                    elif kind.endswith(("_GLOBAL", "_NAME")):
                        loaded.setdefault(name, line)
            for name, line in loaded.items():
                self._entry(scope, name, (name, line))
                if name not in scope and name not in BY_NAME:
                    self._entry(vars(sys.modules["builtins"]), name, (name, line))

    def _import(self, name: str, scope: dict[str, Any], line: str) -> None:
        if name not in sys.modules:
            raise Refused("it has a relative import", line)
        for path in {name, name.partition(".")[0]}:
            self._entry(sys.modules, path, (path, line))

    def _fix_identities(self, name: Name) -> None:
        for number, tensor in enumerate(self.guards.tensors):
            if number >= len(self._arguments) or id(tensor) in self._ints:
                self.guards.pin(tensor, name)
        self.guards.ids = self._ints - set(map(id, self._arguments))

    def _note(self, reader: Callable[[], Any], name: Name, follow: bool = True) -> None:
        if len(self.guards.same.readers) + len(self.guards.slots.readers) > MOST_VALUES:
            raise Refused(f"it can reach over {MOST_VALUES:,} values, through {name[0]}", name[1])
        value = reader()
        if issubclass(type(value), Tensor):
            self.guards.bind(reader, value, name)
        else:
            self.guards.same.add(reader, value, name)
        if follow and value is not ABSENT:
            self._pending.append((value, name))

    def _equal(self, reader: Callable[..., Any], value: Any, name: Name) -> None:
        self.guards.equal.add(functools.partial(reader, value), reader(value), name)

    def _entry(self, table: Any, key: Any, name: Name, follow: bool = True) -> None:
        get = dict.get if isinstance(table, dict) else type(table).get
        self._note(functools.partial(get, table, key, ABSENT), name, follow)

    def _attribute(self, owner: Any, key: str, name: Name, follow: bool = True) -> None:
        self._note(functools.partial(BY_NAME["getattr"], owner, key, ABSENT), name, follow)

    def _named(
        self,
        table: Any,
        name: Name,
        also: Callable[[str, Any], bool],
        but: str = "",
        is_private: bool = False,
    ) -> None:
        self._equal(tuple, table, name)
        for key, value in [item for item in table.items() if item[0] != but]:
            is_secret = is_private or type(key) is not str or key.startswith("__")
            if key in self._names or also(key, value) or (self._reads_all and not is_secret):
                self._entry(table, key, (f"{name[0]}.{key}", self._names.get(key, name[1])))

    def _visit(self, value: Any, name: Name) -> None:
        kind: Any = type(value)
        if kind is int:
            self._ints.add(value)
        if issubclass(kind, Tensor):
            self._tensor(value, name)
        elif kind is np.ndarray and not value.dtype.hasobject and value.nbytes <= MOST_ARRAY_BYTES:
            self._equal(_contents, value, name)
            self._arrays.append((value, name))
            self._pending += [(value.base, name)] if "base" in self._names else []
        elif kind is np.void:  # a row of an array, which changes with it
            self._equal(_contents, value, name)
        elif kind is contextvars.ContextVar:
            self._note(functools.partial(value.get, ABSENT), name)
            with contextlib.suppress(LookupError):
                self._pending.append((value.get(), name))  # which may be its default
        elif kind is CACHED:
            file = getattr(getattr(value.__wrapped__, "__code__", None), "co_filename", "")
            if not (is_lucid(value.__module__) or file.startswith(LIBRARIES)):
                raise Refused(f"it uses {name[0]}, whose cached results cannot be guarded", name[1])
        elif issubclass(kind, types.ModuleType):
            self._module(value, name)
        elif issubclass(kind, type):
            self._class(value, name)
        elif kind is types.FunctionType:
            self._function(value, name)
        elif kind in (types.BuiltinFunctionType, types.MethodWrapperType):
            self._builtin(value, name)
        elif parts := wrapped_parts(value):
            self._pending += [(part, name) for part in parts]
            for part in filter(lambda part: isinstance(part, Tensor), parts):
                self.guards.pin(part, name)
            if (table := own_table(value)) is not None:
                self._equal(tuple, table, name)
                for key in self._names.keys() & table.keys():
                    self._entry(table, key, (f"{name[0]}.{key}", self._names[key]))
        elif (
            issubclass(kind, INERT)
            or is_function(value)
            or kind is object
            or kind.__module__ == "typing"
        ):
            self._check_pure(value, name)
            if isinstance(value, VALUES) and not is_lucid(kind.__module__) and not is_native(kind):
                self._pending.append((kind, name))
                self._named(own_table(value) or {}, name, lambda key, _: key == "_value_")
        else:
            self._instance(value, name)

    def _check_pure(self, value: Any, name: Name) -> None:
        module, own = getattr(value, "__module__", None), getattr(value, "__name__", None)
        if own in IMPURE and not is_lucid(module) and value is not np.stack:
            raise Refused(f"it uses {name[0]}", name[1])

    def _tensor(self, tensor: Tensor, name: Name) -> None:
        if not is_lucid(type(tensor).__module__):
            self._pending.append((type(tensor), name))
        if own := [key for key in extras(tensor) if key in self._names or self._reads_all]:
            self.guards.pin(tensor, name)
            for key in own:
                self._entry(vars(tensor), key, (f"{name[0]}.{key}", name[1]))

    def _module(self, module: types.ModuleType, name: Name) -> None:
        is_trusted = is_lucid(module.__name__) or is_pure_library(module.__name__)
        if module.__name__ == "copy":
            raise Refused("it uses the module copy", name[1])
        for key in self._names.keys() & vars(module).keys() if is_trusted else ():
            member = vars(module)[key]
            is_foreign = isinstance(member, types.ModuleType) and not is_lucid(member.__name__)
            if not (is_lucid(module.__name__) and is_foreign):
                self._entry(vars(module), key, (f"{name[0]}.{key}", self._names[key]))
        if not is_trusted:
            self._named(vars(module), name, lambda *_: False)

    def _class(self, cls: type, name: Name) -> None:
        for base in cls.__mro__:
            if base.__module__ in PURE_MODULES or is_pure_library(base.__module__):
                self._check_pure(base, name)
            elif is_native(base):
                raise Refused(f"it uses {name[0]}, whose state cannot be seen", name[1])
            elif base is cls or id(base) not in self.seen:
                self.seen[id(base)] = base
                self._members(base, name)
        if not (is_lucid(cls.__module__) or is_native(cls)):
            self._attribute(cls, "__mro__", name, follow=False)
        if not is_native(type(cls)):
            self._pending.append((type(cls), name))

    def _members(self, cls: type, name: Name) -> None:
        is_ours = is_lucid(cls.__module__)

        def also(key: str, value: Any) -> bool:
            if is_ours and key.startswith("__") and type(value) is types.FunctionType:
                return id(value.__code__) in self.ran.lucid or not is_lucid(value.__module__)
            if is_ours:
                return key in self._lucid_names and not key.startswith("__")
            return key in self._lucid_names or (key.startswith("__") and callable(value))

        for key, value in list(vars(cls).items()):
            is_hidden = key.startswith(("__", "_abc_")) or is_ours
            if key in self._names or also(key, value) or (self._reads_all and not is_hidden):
                is_patch = type(value) is types.FunctionType and not is_lucid(value.__module__)
                is_inner = is_ours and not (is_patch or isinstance(value, CONTAINERS))
                place = (f"{cls.__name__}.{key}", self._names.get(key, name[1]))
                self._entry(vars(cls), key, place, follow=not is_inner and key != "__dict__")
        self._equal(len, vars(cls), name)

    def _function(self, function: types.FunctionType, name: Name) -> None:
        code, module = function.__code__, function.__globals__.get("__name__")
        is_users = not (is_lucid(module) or is_pure_library(module))
        if is_pure_library(module):
            self._check_pure(function, name)
        if is_users:
            self._named(vars(function), name, lambda *_: False)
            for key in {"__code__", *self._names.keys() & {"__doc__", "__name__", "__qualname__"}}:
                self._attribute(function, key, name, follow=False)
        if not (
            id(code) in self._lines or id(code) in self.ran.lucid or id(code) in self.ran.libraries
        ):
            return
        self.codes.update(map(id, nested_codes(code)))
        for key in ("__defaults__", "__kwdefaults__") if is_users else ():
            self._attribute(function, key, name)
        lines = {
            key: line
            for x in nested_codes(code)
            for key, line in self._lines.get(id(x), {}).items()
        }
        for key, cell in zip(code.co_freevars, function.__closure__ or (), strict=True):
            if key in lines or not is_users:
                self._note(cell_reader(cell), (key, lines.get(key, name[1])))

    def _builtin(self, function: Any, name: Name) -> None:
        owner = function.__self__
        if function in BY_NAME.values():
            raise Refused(f"it holds {function.__name__} under another name", name[1])
        if owner is not None and not isinstance(owner, types.ModuleType):
            self._pending.append((owner, name))
            return
        module = getattr(owner, "__name__", function.__module__)
        if not (module in PURE_MODULES or is_pure_library(module) or is_lucid(module)):
            raise Refused(f"it uses {name[0]}", name[1])
        self._check_pure(function, name)

    def _instance(self, value: Any, name: Name) -> None:
        kind = type(value)
        if any(base not in OPEN_BASES and is_native(base) for base in kind.__mro__):
            raise Refused(
                f"it uses {name[0]}, a {kind.__name__} whose state cannot be guarded", name[1]
            )
        if isinstance(value, CONTAINERS):
            self._container(value, name)
        if kind in OPEN_BASES and kind is not types.SimpleNamespace:
            return
        self._note(functools.partial(type, value), name)
        is_ours = any(is_lucid(base.__module__) for base in kind.__mro__)
        is_pure = is_pure_library(kind.__module__)
        is_stepped = isinstance(value, Optimizer) and kind.state is Optimizer.state
        unread = "state" if is_stepped and not self.ran.reads_optimizer_state() else ""

        def also(key: str, item: Any) -> bool:
            is_member = issubclass(type(item), Tensor | Module)
            is_named = key in self._lucid_names or (is_stepped and key == "state")
            return is_pure or (is_ours and (is_named or is_member))

        if (table := own_table(value)) is not None:
            self._note(functools.partial(object.__getattribute__, value, "__dict__"), name, False)
            # A logger leads to every stream, and code reads its attributes only by name.
            self._named(table, name, also, unread, is_private=kind.__module__ == "logging")
        for base in kind.__mro__:
            for key, member in vars(base).items():
                is_slot = type(member) is types.MemberDescriptorType and not is_native(base)
                if is_slot and not key.startswith("__"):
                    self._note(
                        functools.partial(slot_value, member, value), (f"{name[0]}.{key}", name[1])
                    )
        if isinstance(value, Optimizer) and table is not None:
            self._entry(table, "param_groups", name, follow=False)
            self._equal(len, value.param_groups, name)
            for number, group in enumerate(value.param_groups):
                self._note(
                    functools.partial(operator.getitem, value.param_groups, number), name, False
                )
                self.seen[-id(group)] = group
                self._entry(group, "params", name)

    def _container(self, value: Any, name: Name) -> None:
        if isinstance(value, dict | set | frozenset):
            keys = list(value)
            if all(type(key) is str for key in keys):
                self._equal(tuple if keys else len, value, name)
            else:
                self.seen[id(keys)] = keys
                self._equal(_ids, value, name)
            for key in keys:
                self._pending.append((key, name))
                if isinstance(key, Tensor):
                    self.guards.pin(key, name)
                if isinstance(value, dict):
                    self._entry(value, key, name)
            if isinstance(value, collections.defaultdict):
                self._attribute(value, "default_factory", name)
            return
        is_fixed = isinstance(value, tuple)
        get = next(base for base in CONTAINERS if isinstance(value, base)).__getitem__
        if not is_fixed:
            self._equal(len, value, name)
        for index, item in enumerate(value):
            if is_fixed and not isinstance(item, Tensor):
                self._pending.append((item, name))
            else:
                self._note(functools.partial(get, value, index), name)

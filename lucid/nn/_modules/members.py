"""How a module registers its parameters, buffers and children, and walks over them.

A member is an ordinary entry of the instance's `__dict__`, so reading it costs no more than any
attribute. Three ordered tables hold only the names, and say which kind each one is.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping, MutableMapping
from typing import TYPE_CHECKING, Any

from lucid._graph.modes import state
from lucid._tensor import Tensor
from lucid._tensor.journal import open_journals
from lucid.nn._parameter import Buffer, Parameter

if TYPE_CHECKING:
    from lucid.nn._modules.module import Module

_TABLES = {"parameter": "_parameter_names", "buffer": "_buffer_names", "module": "_module_names"}


class MemberView(MutableMapping[str, Any]):
    """The members of one kind as a live mapping, which writes with no checks."""

    __slots__ = ("_attributes", "_names")

    def __init__(self, attributes: dict[str, Any], names: dict[str, None]) -> None:
        self._attributes = attributes
        self._names = names

    def __getitem__(self, name: str) -> Any:
        if name not in self._names:
            raise KeyError(name)
        return self._attributes[name]

    def __setitem__(self, name: str, value: Any) -> None:
        self._names[name] = None
        self._attributes[name] = value

    def __delitem__(self, name: str) -> None:
        del self._names[name], self._attributes[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._names)

    def __len__(self) -> int:
        return len(self._names)

    def copy(self) -> dict[str, Any]:
        return dict(self)

    def __repr__(self) -> str:
        return repr(dict(self))


def _table(kind: str) -> Any:
    """Return the property that PyTorch has as a dict, such as `_parameters`."""
    table = _TABLES[kind]

    def read(self: Members) -> MemberView:
        return MemberView(self.__dict__, getattr(self, table))

    def replace(self: Members, members: Mapping[str, Any]) -> None:
        members, attributes = dict(members), self.__dict__
        for name in attributes.get(table, ()):
            del attributes[name]
        attributes[table] = dict.fromkeys(members)  # a shallow copy of the module shares the old
        attributes.update(members)

    return property(read, replace)


def _join(prefix: str, name: str) -> str:
    return f"{prefix}.{name}" if prefix else name


class Members:
    """The part of `Module` that keeps its tree."""

    _parameter_names: dict[str, None]
    _buffer_names: dict[str, None]
    _module_names: dict[str, None]
    _non_persistent_buffers_set: set[str]

    def __init__(self) -> None:
        self.__dict__.update({table: {} for table in _TABLES.values()})
        self._non_persistent_buffers_set = set()

    if TYPE_CHECKING:

        def __getattr__(self, name: str) -> Any: ...

    _parameters: MemberView = _table("parameter")
    _buffers: MemberView = _table("buffer")
    _modules: MemberView = _table("module")

    # Registration

    def __setattr__(self, name: str, value: Any) -> None:
        current = self._kind_of(name)
        if isinstance(value, Parameter):
            kind = "parameter"
        elif isinstance(value, Members):
            kind = "parameter" if current == "parameter" else "module"
        elif isinstance(value, Buffer) and current in (None, "buffer"):
            kind = "buffer"
        elif current is not None:
            kind = current
        else:
            object.__setattr__(self, name, value)
            return
        self._check_member(kind, name, value)
        if current not in (None, kind):
            delattr(self, name)
        self._set_member(kind, name, value)
        if isinstance(value, Buffer) and not value.persistent:
            self._non_persistent_buffers_set.add(name)

    def __delattr__(self, name: str) -> None:
        object.__delattr__(self, name)
        if kind := self._kind_of(name):
            del self.__dict__[_TABLES[kind]][name]
            self._non_persistent_buffers_set.discard(name)

    def _kind_of(self, name: str) -> str | None:
        attributes = self.__dict__
        for kind, table in _TABLES.items():
            if name in attributes.get(table, ()):
                return kind
        return None

    def _check_member(self, kind: str, name: str, value: Any) -> None:
        owner = type(self).__name__
        if _TABLES[kind] not in self.__dict__:
            raise AttributeError(
                f"{owner}: cannot assign {kind} {name!r} before Module.__init__() has run. "
                "Call super().__init__() first."
            )
        if not isinstance(name, str):
            raise TypeError(f"{owner}: a {kind}'s name must be a string, got {name!r}")
        if not name or "." in name:
            raise KeyError(f"{owner}: a {kind}'s name cannot be empty or contain '.', got {name!r}")
        expected = {"parameter": Parameter, "buffer": Tensor, "module": Members}[kind]
        if value is not None and not isinstance(value, expected):
            wanted = "Module" if kind == "module" else expected.__name__
            raise TypeError(
                f"{owner}: cannot assign a {type(value).__name__} as {kind} {name!r}; "
                f"expected a {wanted} or None"
            )

    def _set_member(self, kind: str, name: str, value: Any) -> None:
        if state.observers:
            self._note_state()
        self.__dict__[_TABLES[kind]][name] = None
        self.__dict__[name] = value

    def _note_state(self) -> None:
        """Show the tensors of this tree to any checkpoint under way, before they can change."""
        for journal in open_journals():
            for _, module in self.named_modules(journal.owners):
                attributes = module.__dict__
                for name, value in attributes.items():
                    if isinstance(value, Tensor) or name in module._buffer_names:
                        journal.note_entry(attributes, name, value)
                        if isinstance(value, Tensor) and not value.requires_grad:
                            journal.note(value)

    def _register(self, kind: str, name: str, value: Any) -> None:
        self._check_member(kind, name, value)
        if self._kind_of(name) != kind and hasattr(self, name):
            raise KeyError(f"{type(self).__name__}: attribute {name!r} already exists")
        self._set_member(kind, name, value)

    def register_parameter(self, name: str, param: Parameter | None) -> None:
        """Add a parameter. One that is None is left out of `parameters()` and `state_dict()`."""
        self._register("parameter", name, param)

    def register_buffer(self, name: str, tensor: Tensor | None, persistent: bool = True) -> None:
        """Add state that moves with the module but is not trained, and is saved if `persistent`."""
        self._register("buffer", name, tensor)
        if persistent:
            self._non_persistent_buffers_set.discard(name)
        else:
            self._non_persistent_buffers_set.add(name)

    def add_module(self, name: str, module: Module | None) -> None:
        """Add a child module."""
        self._register("module", name, module)

    def register_module(self, name: str, module: Module | None) -> None:
        """Add a child module, as `add_module` does."""
        self.add_module(name, module)

    # Look-up by dotted name

    def get_submodule(self, target: str) -> Module:
        """Return the descendant with a dotted name such as "blocks.0.norm"."""
        module: Any = self
        for name in target.split(".") if target else ():
            child = getattr(module, name, None)
            if not isinstance(child, Members):
                raise AttributeError(f"{type(module).__name__} has no child module {name!r}")
            module = child
        return module

    def set_submodule(self, target: str, module: Module, strict: bool = False) -> None:
        """Set the descendant with a dotted name. With `strict`, it must exist already."""
        if not target or not isinstance(module, Members):
            raise ValueError(
                f"set_submodule: expected a name and a Module, got {target!r} and {module!r}"
            )
        path, _, name = target.rpartition(".")
        parent = self.get_submodule(path)
        if strict or hasattr(parent, name):
            parent.get_submodule(name)
        setattr(parent, name, module)

    def get_parameter(self, target: str) -> Parameter:
        """Return the parameter with a dotted name such as "blocks.0.weight"."""
        return self._get_tensor("parameter", target)

    def get_buffer(self, target: str) -> Tensor:
        """Return the buffer with a dotted name such as "norm.running_mean"."""
        return self._get_tensor("buffer", target)

    def _get_tensor(self, kind: str, target: str) -> Any:
        path, _, name = target.rpartition(".")
        owner = self.get_submodule(path)
        if owner._kind_of(name) != kind:
            raise AttributeError(f"{type(owner).__name__} has no {kind} {name!r}")
        return getattr(owner, name)

    # Walks

    def named_children(self) -> Iterator[tuple[str, Module]]:
        """Yield the direct children with their names, each child once."""
        seen = set()
        for name in list(self._module_names):
            child = self.__dict__[name]
            if child is not None and id(child) not in seen:
                seen.add(id(child))
                yield name, child

    def children(self) -> Iterator[Module]:
        """Yield the direct children, each once."""
        for _, child in self.named_children():
            yield child

    def named_modules(
        self, memo: set[Any] | None = None, prefix: str = "", remove_duplicate: bool = True
    ) -> Iterator[tuple[str, Module]]:
        """Yield this module and its descendants with their dotted names, parents first."""
        memo = set() if memo is None else memo
        stack: list[tuple[str, Any]] = [(prefix, self)]
        while stack:
            path, module = stack.pop()
            if module is None or module in memo:
                continue
            if remove_duplicate:
                memo.add(module)
            yield path, module
            attributes = module.__dict__
            for name in reversed(module._module_names):
                stack.append((_join(path, name), attributes[name]))

    def modules(self) -> Iterator[Module]:
        """Yield this module and its descendants, each once, parents first."""
        for _, module in self.named_modules():
            yield module

    def _named_tensors(
        self, table: str, prefix: str, recurse: bool, remove_duplicate: bool
    ) -> Iterator[tuple[str, Any]]:
        seen = set()
        owners = self.named_modules(None, prefix, remove_duplicate) if recurse else [(prefix, self)]
        for path, module in owners:
            attributes = module.__dict__
            for name in list(attributes[table]):
                tensor = attributes[name]
                if tensor is not None and id(tensor) not in seen:
                    if remove_duplicate:
                        seen.add(id(tensor))
                    yield _join(path, name), tensor

    def named_parameters(
        self, prefix: str = "", recurse: bool = True, remove_duplicate: bool = True
    ) -> Iterator[tuple[str, Parameter]]:
        """Yield the parameters with their dotted names. A tied one comes once, by default."""
        return self._named_tensors("_parameter_names", prefix, recurse, remove_duplicate)

    def parameters(self, recurse: bool = True) -> Iterator[Parameter]:
        """Yield the parameters, each once."""
        for _, parameter in self.named_parameters(recurse=recurse):
            yield parameter

    def named_buffers(
        self, prefix: str = "", recurse: bool = True, remove_duplicate: bool = True
    ) -> Iterator[tuple[str, Tensor]]:
        """Yield the buffers with their dotted names. A tied one comes once, by default."""
        return self._named_tensors("_buffer_names", prefix, recurse, remove_duplicate)

    def buffers(self, recurse: bool = True) -> Iterator[Tensor]:
        """Yield the buffers, each once."""
        for _, buffer in self.named_buffers(recurse=recurse):
            yield buffer

"""Read a pickle as plain data.

`pickle.Unpickler` is not safe on a hostile file even with a restricted `find_class`: the file can
still set attributes on what is allowed, allocate without bound and overflow the C stack. So we
interpret the opcodes here, and a name that the file mentions is only ever a key into a table.
"""

from __future__ import annotations

import argparse
import collections
import pickletools
import types
import warnings
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

from lucid._serialization.foreign import ForeignClass, ForeignObject, refusal
from lucid._serialization.source import LoadError, Source, brief

_MAX_KEY_PARTS = 256
_CONSTANTS = {"NONE": None, "NEWTRUE": True, "NEWFALSE": False, "EMPTY_TUPLE": ()}
_EMPTY: dict[str, type] = {"EMPTY_LIST": list, "EMPTY_DICT": dict, "EMPTY_SET": set}
_LITERALS = frozenset(
    {"INT", "BININT", "BININT1", "BININT2", "LONG", "LONG1", "LONG4", "FLOAT", "BINFLOAT"}
    | {"UNICODE", "SHORT_BINUNICODE", "BINUNICODE", "BINUNICODE8"}
    | {"STRING", "SHORT_BINSTRING", "BINSTRING"}
    | {"SHORT_BINBYTES", "BINBYTES", "BINBYTES8", "BYTEARRAY8"}
)
_MALFORMED = (ValueError, TypeError, LookupError, AttributeError, ArithmeticError, Warning)


@dataclass(frozen=True)
class Name:
    """A class or function that the file mentions."""

    dotted: str


@dataclass(eq=False)
class Unfinished:
    """A value whose state comes later in the file. `finish(state)` then gives it."""

    finish: Callable[[Any], Any]
    value: Any = None


def unpickle(
    source: Source,
    known: Mapping[str, Any],
    persistent: Callable[[Any], Any] | None = None,
    foreign: bool = False,
) -> Any:
    """Read one pickle. `known` maps each allowed name to a function, or to None if it is a tag.

    With `foreign`, enums and objects of other classes get stand-ins, and are not refused.
    """
    machine = _Machine(source, known, persistent, foreign)
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("error")  # bad escapes and dtype codes only warn
            for opcode, argument, _ in pickletools.genops(source):  # type: ignore[arg-type]
                machine.step(opcode.name, argument)
        (result,) = machine.stack
    except _MALFORMED as error:
        raise LoadError(f"its pickle is damaged or truncated ({str(error)[:200]})") from None
    return result


class _Machine:
    def __init__(
        self,
        source: Source,
        known: Mapping[str, Any],
        persistent: Callable[[Any], Any] | None,
        foreign: bool,
    ) -> None:
        self.foreign = foreign
        self.source, self.known, self.persistent = source, known, persistent
        self.stack: list[Any] = []
        self.marks: list[int] = []
        self.memo: dict[int, Any] = {}

    def step(self, opcode: str, argument: Any) -> None:
        stack = self.stack
        match opcode:
            case _ if opcode in _LITERALS:
                stack.append(argument)
            case "BINPUT" | "LONG_BINPUT" | "PUT":
                self.memo[argument] = stack[-1]
            case "MEMOIZE":
                self.memo[len(self.memo)] = stack[-1]
            case "BINGET" | "LONG_BINGET" | "GET":
                value = self.memo[argument]
                is_finished = isinstance(value, Unfinished) and value.value is not None
                stack.append(value.value if is_finished else value)
            case "MARK":
                self.marks.append(len(stack))
            case _ if opcode in _CONSTANTS:
                stack.append(_CONSTANTS[opcode])
            case _ if opcode in _EMPTY:
                stack.append(_EMPTY[opcode]())
            case "TUPLE1" | "TUPLE2" | "TUPLE3":
                stack.append(tuple(self.pop(int(opcode[-1]))))
            case "TUPLE":
                stack.append(tuple(self.pop_to_mark()))
            case "FROZENSET":
                stack.append(frozenset(map(checked_key, self.pop_to_mark())))
            case "APPEND" | "APPENDS":
                items = self.pop(1) if opcode == "APPEND" else self.pop_to_mark()
                self.top(list, collections.deque).extend(items)
            case "SETITEM" | "SETITEMS":
                items = self.pop(2) if opcode == "SETITEM" else self.pop_to_mark()
                top = self.top(dict, ForeignObject)
                mapping = top.items if isinstance(top, ForeignObject) else top
                for key, value in zip(items[::2], items[1::2], strict=True):
                    mapping[checked_key(key)] = value
            case "ADDITEMS":
                items = self.pop_to_mark()
                self.top(set).update(map(checked_key, items))
            case "GLOBAL" | "STACK_GLOBAL":
                stack.append(self.name(*(argument.split(" ", 1) if argument else self.pop(2))))
            case "REDUCE" | "NEWOBJ":
                stack.append(self.call(opcode, *self.pop(2)))
            case "BUILD":
                self.build(stack.pop())
            case "BINPERSID" if self.persistent is not None:
                stack.append(self.persistent(stack.pop()))
            case "PROTO" | "FRAME" | "STOP" | "READONLY_BUFFER":
                pass
            case _:
                raise ValueError(f"opcode {opcode} has no place in a checkpoint")

    def pop(self, count: int) -> list[Any]:
        start = len(self.stack) - count
        if count < 0 or start < 0:
            raise ValueError("an opcode lacks its operands")
        items = self.stack[start:]
        del self.stack[start:]
        return items

    def pop_to_mark(self) -> list[Any]:
        return self.pop(len(self.stack) - self.marks.pop())

    def top(self, *kinds: type) -> Any:
        if isinstance(self.stack[-1], ForeignObject) and ForeignObject not in kinds:
            raise refusal(self.stack[-1].kind.dotted)
        if not isinstance(self.stack[-1], kinds):
            raise TypeError(f"expected a {kinds[0].__name__}, found {brief(self.stack[-1])}")
        return self.stack[-1]

    def name(self, module: Any, attribute: Any) -> Name | ForeignClass:
        if not (isinstance(module, str) and isinstance(attribute, str)):
            raise TypeError("a name is not text")
        module = module.replace("__builtin__", "builtins").replace("numpy.core", "numpy._core")
        dotted = f"{module}.{attribute}"
        self.source.spend(len(dotted))
        if dotted in self.known:
            return Name(dotted)
        if not self.foreign:
            raise refusal(dotted)
        return ForeignClass(module, attribute)

    def call(self, opcode: str, name: Any, arguments: Any) -> Any:
        if isinstance(name, ForeignClass) and type(arguments) is tuple:
            return name.called(arguments) if opcode == "REDUCE" else name.created(arguments)
        if not (isinstance(name, Name) and self.known[name.dotted] and type(arguments) is tuple):
            raise TypeError(f"{brief(name)} cannot be called")
        self.charge(arguments)
        return self.known[name.dotted](*arguments)

    def build(self, state: Any) -> None:
        if isinstance(self.stack[-1], collections.OrderedDict):
            return  # attributes of a state_dict, such as PyTorch's layer versions
        self.charge(state if isinstance(state, tuple) else (state,))
        if isinstance(self.stack[-1], argparse.Namespace | types.SimpleNamespace):
            vars(self.stack[-1]).update(dict.items(state))
            return
        if isinstance(self.stack[-1], ForeignObject):
            return self.stack[-1].set_state(state)
        unfinished = self.top(Unfinished)
        self.stack[-1] = unfinished.value = unfinished.finish(state)

    def charge(self, arguments: tuple[Any, ...]) -> None:
        """Count the copy that a call may make, since a file can pass one value many times."""
        for argument in arguments:
            if isinstance(argument, str | bytes | bytearray):
                self.source.spend(len(argument))
            elif isinstance(argument, list | tuple | dict | set | frozenset):
                self.source.spend(32 * len(argument))
        self.source.spend(8 * len(arguments))


def checked_key(key: Any) -> Any:
    """Refuse a key whose hash, which is computed recursively in C, would be deep or slow."""
    parts = [key]
    for part in parts:
        if isinstance(part, tuple | frozenset):
            parts.extend(part)
            if len(parts) > _MAX_KEY_PARTS:
                raise LoadError(f"it holds a key with more than {_MAX_KEY_PARTS} parts")
    return key

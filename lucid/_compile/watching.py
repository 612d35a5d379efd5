"""Seeing which lines of Python a call runs, and so which names it can have read."""

import builtins
import collections
import dis
import functools
import gc
import sys
import sysconfig
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from types import CodeType, FrameType
from typing import Any

import numpy as np

from lucid._backend.wrapped import innermost
from lucid._tensor.base import TensorBase

#: These libraries have no effects, and no state that a program can tell.
PURE_LIBRARIES = frozenset([
    "_weakrefset", "abc", "cmath", "collections", "contextlib", "copy", "copyreg", "dataclasses",
    "dis", "enum", "functools", "inspect", "itertools", "math", "ml_dtypes", "numbers", "numpy",
    "operator", "re", "string", "types", "typing", "weakref",
])  # fmt: skip
#: These parts of Lucid have effects or state that steps do not hold.
_WITH_EFFECTS = tuple(f"lucid.{name}." for name in [
    "_config", "_serialization", "_tensor._methods.gradients.grad_fn",
    "_tensor._methods.strided._version",
    "_tensor._methods.strided.data_ptr", "_tensor.dlpack", "_tensor.generator",
    "_tensor.layout.lend", "_tensor.printing", "_tensor.storages", "autograd._anomaly",
    "autograd._gradcheck", "data", "datasets", "distributed", "gpu", "nn.parallel", "profiler",
    "testing", "visual",
])  # fmt: skip
#: These take a tensor's array only to hand it to the seam, or to look at its layout.
_HANDING_ON = frozenset(f"lucid.{name}" for name in [
    "_tensor._methods.complex_numbers",
    "_tensor._methods.strided", "_tensor.aliasing", "_tensor.blockwise", "_tensor.custom",
    "_tensor.levels", "_tensor.overwriting", "_tensor.recording", "autograd._context",
    "autograd._engine", "autograd._forward", "autograd._function", "autograd._transposing",
    "autograd._vmap", "autograd.forward_ad", "func._derivatives",
])  # fmt: skip
#: These read or change more of a tensor than its guards hold.
_UNGUARDED = frozenset({"_is_view", "detach_", "keep_grad", "storage_offset"})
LIBRARIES = (sysconfig.get_path("stdlib"), sysconfig.get_path("purelib"), "<frozen")
_READS_VALUES = vars(TensorBase)["_array"].fget.__code__
#: The texts in such a method's variables count as names that were asked for.
ACCESSORS = frozenset({"__delattr__", "__getattribute__", "__setattr__"})
#: These take a name that may be computed, and so are wrapped while a call is watched.
BY_NAME: dict[str, Any] = {
    function.__name__: function for function in (getattr, hasattr, setattr, delattr)
}


def is_lucid(module: Any) -> bool:
    return type(module) is str and module.partition(".")[0] == "lucid"


def is_pure_library(module: Any) -> bool:
    if type(module) is not str or module.startswith("numpy.random"):
        return False
    return module.partition(".")[0] in PURE_LIBRARIES or module.startswith("namedtuple_")


def line_of(code: CodeType, line: int | None) -> str:
    name = code.co_filename.replace("\\", "/").rpartition("/")[2]  # `os.path` would be watched
    return f"{name}:{line or code.co_firstlineno}"


@functools.lru_cache(maxsize=4096)
def _attributes_in(code: CodeType) -> frozenset[str]:
    uses = dis.get_instructions(code)
    texts = [x for x in code.co_consts if type(x) is str and x.isidentifier()]
    return frozenset([*texts, *[x.argval for x in uses if x.opname.endswith(("_ATTR", "_METHOD"))]])


@dataclass
class Lines:
    """The lines of one piece of a user's code that have run."""

    code: CodeType
    scope: dict[str, Any]
    #: For a library's code, the user's own line that first led to it.
    caller: str | None
    numbers: set[int] = field(default_factory=set)

    def instructions(self) -> Iterator[tuple[str, Any, str]]:
        """Yield the name, the argument and the line of each."""
        for each in dis.get_instructions(self.code):
            if each.positions and each.positions.lineno in self.numbers:
                yield each.opname, each.argval, self.name(each.positions.lineno)

    def name(self, number: int | None = None) -> str:
        return self.caller or line_of(self.code, number)


@dataclass
class Ran:
    """The code that has run. Keys are ids, since code objects compare by value."""

    users: dict[tuple[int, int], Lines] = field(default_factory=dict)
    lucid: dict[int, CodeType] = field(default_factory=dict)
    libraries: dict[int, CodeType] = field(default_factory=dict)
    #: The names that were given to `getattr` and its kin, by users' code and by Lucid's.
    asked: set[str] = field(default_factory=set)
    asked_by_lucid: set[str] = field(default_factory=set)

    def lucid_names(self) -> set[str]:
        """Zeroing gradients reads an optimizer's parameters, but none of its options."""
        codes = [code for code in self.lucid.values() if code.co_qualname != "Optimizer.zero_grad"]
        return self.asked_by_lucid.union(*map(_attributes_in, codes))

    def has(self, name: str) -> bool:
        """Tell whether one of Lucid's functions of this name has run."""
        return any(name in (code.co_name, code.co_qualname) for code in self.lucid.values())

    def reads_optimizer_state(self) -> bool:
        codes = [lines.code for lines in self.users.values()]
        by_key = any("state" in x.co_consts and {"vars", "__dict__"} & {*x.co_names} for x in codes)
        return by_key or self.has("Optimizer.state") or self.has("Optimizer.__getstate__")

    def covers(self, other: "Ran") -> bool:
        ran = (
            key in self.users and x.numbers <= self.users[key].numbers
            for key, x in other.users.items()
        )
        names = other.asked <= self.asked and other.lucid_names() <= self.lucid_names()
        return all(ran) and names and other.reads_optimizer_state() <= self.reads_optimizer_state()

    def add(self, other: "Ran") -> None:
        for key, lines in other.users.items():
            self.users.setdefault(key, lines).numbers.update(lines.numbers)
        self.lucid |= other.lucid
        self.libraries |= other.libraries
        self.asked |= other.asked
        self.asked_by_lucid |= other.asked_by_lucid


class Watcher:
    """A trace function for one call. It tells the `tracer` of value reads and of effects."""

    tracer: Any

    def __init__(self) -> None:
        self.ran, self._line = Ran(), "its first line"
        self._actions: dict[int, Any] = {id(_READS_VALUES): self._on_read}
        self._is_importing = False
        self._warning_lines: dict[int, set[int | None]] = collections.defaultdict(set)

    def where(self) -> str:
        """Name the line of the user's code that is running, or that ran last."""
        frame: FrameType | None = sys._getframe(1)
        while frame and (id(frame.f_code), id(frame.f_globals)) not in self.ran.users:
            frame = frame.f_back
        if frame is None:
            return self._line
        return self.ran.users[id(frame.f_code), id(frame.f_globals)].name(frame.f_lineno)

    def run(self, call: Callable[[], Any], switch: Callable[[bool], None]) -> Any:
        """Return `call()` with `switch` on. It wraps `getattr` for all: one thread at a time."""
        tracing, collects = sys.gettrace(), gc.isenabled()

        def stop() -> None:
            sys.settrace(tracing)
            switch(False)
            vars(builtins).update(BY_NAME)
            if collects:
                gc.enable()

        try:
            try:
                gc.disable()  # finalizers are not the call's own code
                vars(builtins).update({name: self._noting(x) for name, x in BY_NAME.items()})
                switch(True)
                sys.settrace(self._on_call)
                result = call()
                if sys.gettrace() != self._on_call:
                    self.tracer.refuse("the trace function that watches it was taken away")
                return result
            finally:
                stop()
        finally:  # again, because Ctrl-C may have cut the first short
            stop()

    def _noting(self, function: Any) -> Any:
        def call(owner: Any, name: Any, *default: Any) -> Any:
            if sys.gettrace() == self._on_call and type(name) is str and not self._is_importing:
                caller = sys._getframe(1)
                is_ours = is_lucid(caller.f_globals.get("__name__"))
                is_ours |= caller.f_code is functools.update_wrapper.__code__  # it only copies
                (self.ran.asked_by_lucid if is_ours else self.ran.asked).add(name)
            return function(owner, name, *default)

        return call

    def _on_call(self, frame: FrameType, event: str, argument: Any) -> Any:
        if self._is_importing:
            return None
        if (key := id(frame.f_code)) not in self._actions:
            self._actions[key] = self._action_for(frame)
        return (action := self._actions[key]) and action(frame)

    def _action_for(self, frame: FrameType) -> Any:
        code, module = frame.f_code, str(frame.f_globals.get("__name__"))
        if module.startswith(("importlib", "_frozen_importlib")):
            self.ran.libraries[id(code)] = code
            return self._on_import
        if is_pure_library(module) or module.startswith("lucid._compile"):
            self.ran.libraries[id(code)] = code
            return None
        if not is_lucid(module):
            return self._on_users_call
        self.ran.lucid[id(code)] = code
        if f"{module}.{code.co_name}.".startswith(_WITH_EFFECTS):
            self.tracer.refuse(f"it runs Lucid's {code.co_qualname}, which a replay would skip")
        if code.co_name in _UNGUARDED and module.startswith("lucid._tensor._methods"):
            return self._on_unguarded
        for each in dis.get_instructions(code) if "warnings" in code.co_names else ():
            if each.argval == "warnings" and each.positions:
                self._warning_lines[id(code)].add(each.positions.lineno)
        return (lambda _: self._on_warning_line) if id(code) in self._warning_lines else None

    def _on_import(self, frame: FrameType) -> Any:
        def on_event(frame: FrameType, event: str, argument: Any) -> Any:
            self._is_importing = event != "return"
            return on_event

        self._is_importing = True
        return on_event

    def _on_users_call(self, frame: FrameType) -> Any:
        code = frame.f_code
        if (key := (id(code), id(frame.f_globals))) not in self.ran.users:
            is_library = self.ran.users and code.co_filename.startswith(LIBRARIES)
            self.ran.users[key] = Lines(code, frame.f_globals, self.where() if is_library else None)
            self._line = self.ran.users[next(iter(self.ran.users))].name()
        numbers = self.ran.users[key].numbers

        def on_line(frame: FrameType, event: str, argument: Any) -> Any:
            numbers.add(frame.f_lineno)
            if code.co_name in ACCESSORS:
                self.ran.asked.update(x for x in frame.f_locals.values() if type(x) is str)
            return on_line

        return on_line

    def _on_warning_line(self, frame: FrameType, event: str, argument: Any) -> Any:
        if frame.f_lineno in self._warning_lines[id(frame.f_code)]:
            self.tracer.refuse("it gives a warning")
        return self._on_warning_line

    def _on_unguarded(self, frame: FrameType) -> None:
        array = innermost(frame.f_locals["self"]._current)
        if type(array) is np.ndarray and self.tracer.memory.is_given(array):
            self.tracer.refuse(f"it uses an outer tensor's {frame.f_code.co_name}")

    def _on_read(self, frame: FrameType) -> None:
        reader = frame.f_back and frame.f_back.f_globals.get("__name__")
        if self.tracer.is_on and reader not in _HANDING_ON:
            self.tracer.read(innermost(frame.f_locals["self"]._current))

"""Choosing, for each call, between a replay, a recording and eager."""

import collections
import contextlib
import functools
import operator
import sys
import threading
import types
import warnings
from collections.abc import Callable
from typing import Any, ParamSpec, Protocol, TypeVar, overload

import numpy as np

import lucid
from lucid._backend.devices import Device, defaults
from lucid._backend.dtypes import get_default_dtype
from lucid._compile.memory import Refused
from lucid._compile.objects import VALUES
from lucid._compile.reach import Reach
from lucid._compile.recorder import Recorder
from lucid._compile.replay import BUSY, MISS, UNDONE, Before, Recording
from lucid._compile.watching import Ran
from lucid._graph.modes import state
from lucid._native import extension
from lucid._tensor import Tensor, overriding, records
from lucid._tensor.untracking import user_frame
from lucid.nn import Module

P = ParamSpec("P")
R = TypeVar("R")
R_co = TypeVar("R_co", covariant=True)
M = TypeVar("M", bound=Module)

#: The recordings that are kept, and the calls in a row that may fail to give one.
MOST_RECORDINGS, MOST_REFUSALS = 8, 3
#: A call that is not replayed adds one, and one more for each replay that it began in vain.
#: A replay takes one off, and at this many it stops trying.
MOST_MISSES = 64
#: A call that records is slow, so after this many each further one must be earned.
MOST_ATTEMPTS, REPLAYS_PER_ATTEMPT = 32, 100
_LARGE_ARENA = 1 << 20
_OF_PLAIN_VALUES = ("builtins", "numpy")
_recording = threading.RLock()
_set_class = vars(object)["__class__"].__set__


class CompiledFunction(Protocol[P, R_co]):
    def __call__(self, *args: P.args, **kwargs: P.kwargs) -> R_co: ...
    def __get__(self, instance: Any, owner: Any = None) -> Any: ...
    def explain(self) -> str: ...


def _is_batch(value: Any) -> bool:
    """Tell whether a dataclass holds tensors, and beside them only plain values."""
    items = records.attributes(value).values() if records.is_plain_object(value) else ()
    others = [x for x in items if not isinstance(x, Tensor)]
    return len(others) < len(items) and all(isinstance(x, VALUES) for x in others)


class _Arguments:
    """A call's tensors, its other objects, and in `key` all else that tells it from another."""

    __slots__ = ("containers", "key", "objects", "tensors")

    def __init__(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
        self.tensors: list[Tensor] = []
        self.objects: list[Any] = []
        self.containers: list[Any] = []
        self.key = (
            state.recording, get_default_dtype(), defaults.blocks[-1], lucid.ENABLE_FUSION,
            args and self._form(args), self._form(tuple(kwargs.items())) if kwargs else None,
        )  # fmt: skip

    def _form(self, value: Any) -> Any:
        kind = type(value)
        if issubclass(kind, Tensor):
            for number, tensor in enumerate(self.tensors):
                if tensor is value:
                    return number
            self.tensors.append(value)
            return value._data.shape, type(value._data.dtype)
        if kind is tuple:
            return kind, *map(self._form, value)
        if kind is Device or (isinstance(value, VALUES) and kind.__module__ in _OF_PLAIN_VALUES):
            return kind, repr(value)
        is_mapping = kind is dict or (kind is collections.OrderedDict and not vars(value))
        is_batch = hasattr(kind, "__dataclass_fields__") and _is_batch(value)
        if kind is list or is_mapping or is_batch:
            for number, container in enumerate(self.containers):
                if container is value:
                    return None, number
            self.containers.append(value)
        if kind is list or (issubclass(kind, tuple) and not hasattr(value, "__dict__")):
            self.objects += [] if kind is list else [kind]
            return kind, *map(self._form, value)
        if is_mapping:
            return kind, *map(self._form, value), *map(self._form, value.values())
        if is_batch:
            self.objects.append(kind)
            return kind, *map(self._form, records.attributes(value).items())
        self.objects.append(value)
        if kind is types.MethodType:  # which is made anew each time that it is read
            return kind, id(value.__func__), id(value.__self__)
        return kind, id(value)


class Compiled:
    def __init__(self, function: Callable[..., Any], fullgraph: bool) -> None:
        if not isinstance(function, Module):
            functools.update_wrapper(self, function, updated=())
        self.__wrapped__, self._fullgraph = function, fullgraph
        self._binds = hasattr(type(function), "__get__") and type(function) is not types.MethodType
        self._recordings: list[tuple[Any, Recording]] = []
        self._ran: Ran | None = None
        self._keys: set[Any] = set()
        self._refusals = self._misses = self._attempts = self._replays = self._calls = 0
        #: Why it has stopped trying, and whether that is an error.
        self._reason = "" if extension else "the native extension is not in use"
        self._raises = False

    def __get__(self, instance: Any, owner: Any = None) -> Any:
        return types.MethodType(self, instance) if self._binds and instance is not None else self

    def __reduce__(self) -> Any:
        """One that has taken its function's name, as a decorator does, is pickled by that."""
        name = vars(self).get("__qualname__", "")
        with contextlib.suppress(AttributeError):
            if operator.attrgetter(name)(sys.modules.get(self.__module__)) is self:
                return name
        return functools.partial(compile, fullgraph=self._fullgraph), (self.__wrapped__,)

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        if self._reason or state.observers or state.levels or state.walk or overriding.state.modes:
            if self._raises:
                raise RuntimeError(
                    f"compile: {self._name()} cannot be captured whole: {self._reason}"
                )
            return self.__wrapped__(*args, **kwargs)
        arguments = _Arguments(args, kwargs)
        self._calls += 1
        undone = 0
        for entry in self._recordings:
            result = entry[1].replay(arguments.tensors) if entry[0] == arguments.key else MISS
            if result is BUSY:
                return self.__wrapped__(*args, **kwargs)
            if result is UNDONE:
                undone += 1
            elif result is not MISS:
                if self._recordings and entry is not self._recordings[0]:
                    self._recordings = [entry, *[x for x in self._recordings if x is not entry]]
                self._replays, self._misses = self._replays + 1, max(0, self._misses - 1)
                return result
        self._misses += undone
        return self._missed(arguments, args, kwargs)

    def _name(self) -> str:
        return getattr(self.__wrapped__, "__name__", type(self.__wrapped__).__name__)

    def _missed(self, arguments: _Arguments, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        call = functools.partial(self.__wrapped__, *args, **kwargs)
        self._misses += 1
        if self._misses > MOST_MISSES:
            self._give_up(f"no recording fits its calls: {self._why_it_misses(arguments)}", False)
            return call()
        can_afford = self._attempts < MOST_ATTEMPTS + self._replays // REPLAYS_PER_ATTEMPT
        is_due = can_afford and (self._ran is None or arguments.key in self._keys)
        self._keys = (self._keys if len(self._keys) < 4 * MOST_MISSES else set()) | {arguments.key}
        try:
            if is_due and _recording.acquire(blocking=False):
                return self._record(call, arguments, lambda: _Arguments(args, kwargs))
        finally:
            try:  # noqa: SIM105  (Ctrl-C must find no call between the lock's and this block)
                _recording.release()
            except RuntimeError:  # it was not taken
                pass
        self._misses -= is_due  # another thread is recording, which says nothing of this function
        return call()

    def _record(
        self, call: Callable[[], Any], arguments: _Arguments, again: Callable[[], _Arguments]
    ) -> Any:
        reach, refusal, self._attempts = None, None, self._attempts + 1
        try:
            if self._ran is not None:
                reach = Reach(self._ran, self.__wrapped__, arguments.objects, arguments.tensors)
        except Refused as error:
            refusal = error
        if any(
            type(t._data) is not np.ndarray for t in (reach.guards if reach else arguments).tensors
        ):
            self._reason = "it has tensors that are not dense ones on the CPU"
            return call()
        recorder = Recorder(reach)
        before = Before(recorder.known)
        result = recorder.run(call)
        ran = recorder.watcher.ran
        if reach and self._ran and self._ran.covers(ran):
            try:
                after = again()
                old, new = ([*map(id, x.tensors + x.containers)] for x in (arguments, after))
                if after.key != arguments.key or old != new:
                    raise Refused("it changes a container among its arguments, or a setting")
                recording = Recording(
                    recorder, before, recorder.finish(result, arguments.containers)
                )
            except Refused as error:
                refusal = error
            else:
                self._recordings = [(arguments.key, recording), *self._recordings][:MOST_RECORDINGS]
                self._refusals = 0
                if recording.sizes[0] > _LARGE_ARENA:  # which takes the place of eager's buffers
                    extension.empty_cache()
        if refusal or self._ran is None:
            self._ran = ran
        else:
            self._ran.add(ran)
        if refusal:
            self._refusals += 1
            if self._refusals >= MOST_REFUSALS:
                refusal = recorder.tracer.refusal or refusal
                reason, line = (*refusal.args, recorder.watcher.where())[:2]
                self._give_up(f"at {line}, {reason}", self._fullgraph)
        return result

    def _why_it_misses(self, arguments: _Arguments) -> str:
        for key, recording in self._recordings:
            if key == arguments.key:
                if change := recording.guards.change():
                    return f"at {change[1]}, {change[0]} keeps changing"
                reads = [line for line in recording.summary if "a value that is read" in line]
                return (
                    f"{reads[0].partition(': ')[2]} keeps changing"
                    if reads
                    else "its tensors keep changing their layouts"
                )
        return "its arguments keep changing their shapes, or values that are not in tensors"

    def _give_up(self, reason: str, raises: bool) -> None:
        self._reason, self._raises, self._recordings, self._ran = reason, raises, [], None
        if not raises:
            message = f"compile: {self._name()} runs eagerly, because {reason}"
            warnings.warn(message, stacklevel=user_frame()[1])

    def explain(self) -> str:
        """Say what was captured, fused and left to Python, and why."""
        if self._reason:
            return f"{self._name()} runs eagerly, because {self._reason}."
        lines = [f"{self._name()}: {self._replays} of {self._calls} calls were replayed."]
        for number, (_, recording) in enumerate(self._recordings, 1):
            checks = len(recording.guards.same.readers) + len(recording.guards.equal.readers)
            lines.append(f"Recording {number}, for {recording.given} tensors and {checks} guards:")
            lines += [f"  {line}" for line in recording.summary]
        return "\n".join(lines)


def _compiled_module(module: Module, fullgraph: bool) -> Module:
    """Return an object of the module's class that has the very same attributes."""
    compiled = Compiled(module, fullgraph)

    def twins_class() -> type:
        """Its other instances, such as slices and shallow copies, are plain modules."""
        cls = type(module)

        def call(self: Module, *args: Any, **kwargs: Any) -> Any:
            if self is not twin:
                return cls.__call__(self, *args, **kwargs)
            result = compiled(*args, **kwargs)
            if type(module) is not cls:  # as a lazy one's is after its first call
                _set_class(twin, twins_class())
            return result

        def reduce(self: Module, protocol: int) -> Any:
            if self is twin:
                return functools.partial(compile, fullgraph=fullgraph), (module,)
            _set_class(self, cls)
            return self.__reduce_ex__(protocol)

        def become(self: Module, other: type) -> None:
            _set_class(module if self is twin else self, other)
            _set_class(twin, twins_class())

        members = {
            "__call__": call,
            "__class__": property(lambda self: type(module) if self is twin else cls, become),
            "__reduce_ex__": reduce,
            "__module__": cls.__module__,
            "explain": lambda self: compiled.explain(),
        }
        return types.new_class(cls.__name__, (cls,), exec_body=lambda body: body.update(members))

    twin: Module = object.__new__(twins_class())
    object.__setattr__(twin, "__dict__", vars(module))
    return twin


@overload
def compile(function: M, *, fullgraph: bool = False) -> M: ...
@overload
def compile(function: Callable[P, R], *, fullgraph: bool = False) -> CompiledFunction[P, R]: ...
@overload
def compile(*, fullgraph: bool = False) -> Callable[[Callable[P, R]], CompiledFunction[P, R]]: ...
def compile(function: Any = None, *, fullgraph: bool = False) -> Any:
    """Return a function or module that records its first calls, and then replays them natively.

    The results and effects are those of eager. What cannot be replayed safely runs eagerly, with
    one warning that names the line, or raises `RuntimeError` if `fullgraph`. `.explain()` on the
    result says what was captured.

    >>> square = lucid.compile(lambda x: x * x + 1)
    >>> [square(lucid.tensor(float(i))).item() for i in range(5)]
    [1.0, 2.0, 5.0, 10.0, 17.0]
    """
    if function is None:
        return functools.partial(compile, fullgraph=fullgraph)
    if not callable(function):
        raise TypeError(f"compile: expected a function or a module, got {type(function).__name__}")
    return (
        _compiled_module(function, fullgraph)
        if isinstance(function, Module)
        else Compiled(function, fullgraph)
    )

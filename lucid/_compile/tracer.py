"""Turning each operation, gradient rule and write on the CPU into steps.

One first runs on `Traced` arrays, which breaks it into kernel calls and a few NumPy calls. If it
needs their values, it becomes one callback instead. What depends on no input is a constant.
"""

import contextlib
import functools
import sys
import types
from collections.abc import Callable
from typing import Any

import numpy as np

from lucid._backend import numpy_xp
from lucid._backend.devices import CPU
from lucid._backend.dtypes import DType, uint64
from lucid._backend.kinds import NUMPY, Kind
from lucid._backend.twins.dispatch import TWINS
from lucid._compile.attempt import Attempt
from lucid._compile.custom import UserCall
from lucid._compile.memory import Ref, Refused, mapped
from lucid._compile.steps import SameValues, Step
from lucid._compile.tape import Tape, apply, arrays_in, as_array
from lucid._compile.traced import Escape
from lucid._graph import Node, Operation
from lucid._native import extension
from lucid._ops.creation import Draw
from lucid._tensor import Tensor, records
from lucid._tensor.custom import Custom

_MOST_READ_BYTES, _DEEPEST = 1 << 16, 3


def _forward(op: Any, *arrays: Any) -> Any:
    return op.cpu(*arrays)


def _rule(op: Any, grad: Any, *saved: Any) -> Any:
    return NUMPY.rule(op, grad, saved)


def _overwrite(op: Any, *arrays: Any) -> Any:
    return NUMPY.overwrite(op, arrays)


def _kernel_or_twin(name: str, *args: Any) -> Any:
    result = getattr(extension, name)(*args)
    return TWINS[name](*args) if result is NotImplemented else result


def _insides(value: Any) -> Any:
    if type(value) is types.FunctionType:
        return [cell.cell_contents for cell in value.__closure__ or ()]
    if type(value) is functools.partial:
        return value.func, value.args, value.keywords
    is_inert = isinstance(value, type | Node | Kind | DType | types.ModuleType)
    return () if is_inert else records.attributes(value)


class _Namespace:
    """The `xp` for code outside any operation, such as a batching rule. Each call is traced."""

    def __init__(self, tracer: "Tracer") -> None:
        self._tracer = tracer

    def apply(self, op: Any, *args: Any) -> Any:
        return self._tracer.forward(op, args)

    def __getattr__(self, name: str) -> Any:
        if not callable(member := getattr(numpy_xp, name)):
            return member
        return lambda *args, **kwargs: self._tracer.step(apply, member, (args, kwargs))


class Tracer(Tape):
    """Whatever happens, the call goes on as in eager. `refusal` says why the steps are no use."""

    def __init__(self, where: Callable[[], str]) -> None:
        super().__init__()
        self.where, self.xp = where, _Namespace(self)
        self.refusal: Refused | None = None
        #: The generators that it draws from, and what it overwrites, with the `Write` that does.
        self.generators: dict[Any, None] = {}
        self.written: list[tuple[Ref, Any]] = []
        #: Whether arrays among an operation's options may come from arithmetic that was not seen.
        self.doubts_options = False
        #: Whether it sees this thread's work, and whether it makes no steps of that.
        self.is_on = self.is_idle = False
        #: The calls of users' operations, by the id of what each remembers.
        self.user_calls: dict[int, UserCall] = {}

    def refuse(self, reason: str, where: str | None = None) -> None:
        self.refusal = self.refusal or Refused(reason, where or self.where())

    def switch(self, on: bool) -> None:
        """Start or stop seeing this thread's work on the CPU."""
        self.is_on = on
        NUMPY.trace(self if on else None)
        extension.hook_kernels(self._loose_kernel if on else None)

    def aside(self, work: Callable[..., Any], *args: Any, watched: bool = False) -> Any:
        """Return `work(*args)`, unseen by this tracer and, unless `watched`, by the watcher."""
        watcher = sys.gettrace()
        try:
            sys.settrace(watcher if watched else None)
            self.switch(False)
            return work(*args)
        finally:
            self.switch(True)
            sys.settrace(watcher)

    # The seam

    def forward(self, op: Any, arrays: tuple[Any, ...]) -> Any:
        if op._calls_hooks:
            self.refuse("it calls a module that has a backward hook")
        if op._is_view or op._is_transparent:
            return op.cpu(*arrays)
        if type(op) is Custom:
            return self.aside(self._users_forward, op, arrays, watched=True)
        return self.step(_forward, op, arrays)

    def rule(self, op: Any, grad: Any, saved: tuple[Any, ...]) -> Any:
        if op._is_transparent:
            return op.__grad__(self.xp, grad, *saved)
        if type(op) is Custom:
            return self.aside(self._users_rule, op, (grad, *saved), watched=True)
        return self.step(_rule, op, (grad, *saved))

    def _users_forward(self, op: Custom, arrays: tuple[Any, ...]) -> Any:
        def recorded() -> Any:
            call = UserCall(op)
            out = self._users(call.forward, op, arrays)
            self.user_calls[id(op.memory)] = call
            return out

        return self._or_plainly(recorded, _forward, op, arrays)

    def _users_rule(self, op: Custom, arrays: tuple[Any, ...]) -> Any:
        def recorded() -> Any:
            if id(op.memory) not in self.user_calls:
                raise Refused("its backward meets a graph from outside")
            return self._users(self.user_calls[id(op.memory)].rule_for(op), op, arrays)

        return self._or_plainly(recorded, _rule, op, arrays)

    def _users(self, function: Any, op: Custom, arrays: tuple[Any, ...]) -> Any:
        self._varies(None, arrays)
        return self.callback(apply, function, (arrays, {}), 0, f"{op.name()}, a user's operation")

    def seed(self, generator: Any) -> Any:
        """Draw the seed of a kernel's own random numbers, as an array."""
        if self.refusal or self.is_idle:
            return self.aside(generator.next_seed)
        op = Draw(
            lambda stream: np.uint64(stream.bit_generator.random_raw()), generator, uint64, CPU
        )
        return self.step(_forward, op, ())

    def overwrite(self, op: Any, arrays: Any) -> None:
        self.step(_overwrite, op, tuple(arrays), op._targets)
        targets = filter(self.memory.varies, arrays[: op._targets])
        self.written += [] if self.refusal else [(self.memory.ref(x), op) for x in targets]

    def _loose_kernel(self, name: str, args: tuple[Any, ...]) -> Any:
        return self.step(_kernel_or_twin, name, args, name in ("add_into", "assign"))

    def read(self, array: np.ndarray) -> None:
        """Guard values that Python is about to read."""
        if self.is_idle:
            return
        if not self.memory.is_known(array) or array.nbytes > _MOST_READ_BYTES:
            self.refuse("it reads the values of a tensor")
        elif self.user_calls and self.memory.varies(array):
            self.refuse("it reads a value after a user's operation, which a miss would run twice")
        elif self.memory.varies(array) and not self.refusal:
            ref, label = self.memory.ref(array), f"a value that is read at {self.where()}"
            self.steps.append(
                Step(SameValues(array.tobytes()), (ref,), [ref], [], [], False, label, True)
            )

    def step(self, work: Any, op: Any, args: tuple[Any, ...], targets: int = 0) -> Any:
        """Return `work(op, *args)`, which may overwrite its first `targets` arguments."""
        return self.aside(self._step, work, op, args, targets)

    def _step(self, work: Any, op: Any, args: tuple[Any, ...], targets: int) -> Any:
        def recorded() -> Any:
            if self._varies(op, args):
                return self._varying(work, op, args, targets)
            out = mapped(as_array, work(op, *args))
            for array in arrays_in((out, op)):
                self.memory.add_constant(array)
            return out

        return self._or_plainly(recorded, work, op, args)

    def _or_plainly(self, recorded: Callable[[], Any], work: Any, op: Any, args: Any) -> Any:
        if not (self.refusal or self.is_idle):
            try:
                return recorded()
            except Refused as refusal:
                self.refuse(*refusal.args)
            except Exception:  # which the caller may catch, although other values would pass
                self.refuse("it goes on after an operation has raised an error")
                raise
        return work(op, *args)

    def holds_varying(self, op: Operation) -> bool:
        return any(map(self.memory.varies, arrays_in(op)))

    def hides_varying(self, value: Any, depth: int = 0) -> bool:
        """Tell whether an array that varies lies in a helper object or a closure."""
        others: list[Any] = []
        mapped(others.append, value)
        for x in others:
            x = x._current if isinstance(x, Tensor) else x
            if type(x) is np.ndarray:
                if depth and self.memory.varies(x):
                    return True
            elif depth < _DEEPEST and self.hides_varying(_insides(x), depth + 1):
                return True
        return False

    def _varies(self, op: Any, args: tuple[Any, ...]) -> bool:
        options, inputs = arrays_in(op), arrays_in(args)
        if isinstance(op, Operation) and not op._is_shared and self.hides_varying(op):
            raise Refused(f"{op.name()} keeps values where they cannot be followed")
        for array in (*inputs, *(options if self.doubts_options else ())):
            if not self.memory.is_known(array):
                if array.ndim or array.flags.writeable or array.base is not None:
                    raise Refused("it uses a tensor or an array whose origin cannot be followed")
                self.memory.add_constant(array)  # promotion makes a number such an array
        for array in options:
            if not self.memory.is_known(array):
                self.memory.add_constant(array)
        if isinstance(op, Draw):
            self.generators[op.generator] = None
            return True
        return getattr(op, "_is_shared", False) or any(map(self.memory.varies, options + inputs))

    def _varying(self, work: Any, op: Any, args: tuple[Any, ...], targets: int) -> Any:
        for array in args[:targets]:
            self.varying_ref(array)
        if not isinstance(op, Draw):
            with contextlib.suppress(Escape):
                return Attempt(self).run(work, op, args)
        if getattr(op, "_is_shared", False):
            raise Refused(f"{op.name()} cannot be replayed")
        return self.callback(work, op, args, targets, _label(work, op))


def _label(work: Any, op: Any) -> str:
    if isinstance(op, Operation):
        return f"the gradient of {op.name()}" if work is _rule else op.name()
    return op if isinstance(op, str) else f"numpy.{getattr(op, '__name__', op)}"

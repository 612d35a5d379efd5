"""Each thread's recording state: the grad mode, and who is watching operations run."""

import contextvars
import functools
import inspect
import sys
import threading
from collections.abc import Callable, Generator
from typing import Any, Self, TypeVar, cast, overload

import numpy as np

from lucid import _native
from lucid._backend.wrapped import Wrapped, tangent_levels
from lucid._bytecode import enters_result
from lucid._graph.node import Node

__all__ = ["enable_grad", "inference_mode", "is_grad_enabled", "no_grad", "set_grad_enabled"]

_Function = TypeVar("_Function", bound=Callable[..., Any])
_Result = TypeVar("_Result")


class _State(threading.local):
    def __init__(self) -> None:
        self.recording = True
        self.observers: tuple[Observer, ...] = ()
        #: The grad modes to go back to, one for each open `with` block.
        self.outer_modes: list[bool] = []
        #: How often values that may have a gradient have been taken out as arrays or numbers.
        self.exports = 0
        #: The backward pass under way: the outermost, if they nest.
        self.walk: Any = None
        #: The open levels of `vmap` and forward mode, and those that a backward pass is undoing.
        self.levels: tuple[Any, ...] = ()
        self.undone: frozenset[Any] = frozenset()
        #: Whether a rule is running, for which every level counts whatever the grad mode.
        self.in_rule = False
        #: Set by code that depends on more than shortcuts can tell apart.
        self.looked = False

    def has_tangent(self, array: Any) -> bool:
        """Tell whether an array has a tangent. That of a closed level counts only for rules."""
        return isinstance(array, Wrapped) and any(
            level.is_open or self.in_rule for level in tangent_levels(array)
        )

    def passes_tangents(self, array: Any) -> bool:
        """Tell whether forward mode goes on for an array, or `no_grad` has stopped it."""
        levels = getattr(getattr(array, "shape", None), "levels", ())
        return self.recording or self.in_rule or not any(level.stops for level in levels)


state = _State()


def is_closed(level: Any) -> bool:
    """Tell whether the backward pass under way runs through a level, rather than inside it."""
    return not level.is_open or level in state.undone


def call_with(run: Callable[[], _Result], **settings: Any) -> _Result:
    """Return `run()`, with these attributes of `state` set meanwhile, whatever interrupts it."""
    own = vars(state)
    before = {name: own[name] for name in settings}
    try:
        try:
            own.update(settings)
            return run()
        finally:
            own.update(before)
    finally:  # again, because Ctrl-C may arrive just before the first
        own.update(before)


def prepare_context() -> None:
    """Set up the current `contextvars` context for array work.

    NumPy stays silent about overflow and NaN there, as PyTorch does, and reuses large buffers.
    """
    np.seterr(all="ignore")
    _native.use_allocator()


_kernel_context = contextvars.Context()
_kernel_context.run(prepare_context)
#: `kernel_context().run(f, ...)` calls `f` in a prepared context, leaving the user's alone.
kernel_context = _kernel_context.copy


def callers_context() -> contextvars.Context:
    """Return a prepared copy of the current context, in which to run a user's code."""
    context = contextvars.copy_context()
    context.run(prepare_context)
    return context


class Observer:
    """Wraps each operation that this thread runs inside its `with` block."""

    #: Whether it changes what operations compute, so that a recomputation needs it too.
    changes_results = False
    #: Whether it follows the work on arrays. Then backward fuses, and no rule hides from it.
    sees_arrays = False

    def prepare(self, op: Any, args: tuple[Any, ...]) -> tuple[Any, ...]:
        """Return the arguments to use, before their dtypes are promoted."""
        return args

    def forward(self, op: Any, args: tuple[Any, ...], run: Callable[[], Any]) -> Any:
        """Return `run()`, which carries out and records `op` on the tensors `args`."""
        return run()

    def backward(self, node: Node, grad: Any, run: Callable[[], Any]) -> Any:
        """Return `run()`, which gives the gradients of the inputs of `node`."""
        return run()

    def collect(self, nodes: Any, grads: Any, run: Callable[[], Any]) -> Any:
        """Return `run()`, the walk's own work: it adds up or hands over gradients."""
        return run()

    def aside(self, optimizer: Any, values: Any, run: Callable[[], Any]) -> Any:
        """Return `run()`, the whole of an optimizer's update."""
        return run()

    def __enter__(self) -> Self:
        state.observers = (*state.observers, self)
        return self

    def __exit__(self, *exception: object) -> None:
        observers = list(state.observers)
        del observers[len(observers) - 1 - observers[::-1].index(self)]
        state.observers = tuple(observers)


def observed(stage: str, run: Callable[[], Any], subject: Any, values: Any = None) -> Any:
    """Call `run` inside every observer's method of the name `stage`."""
    for observer in reversed(state.observers):
        run = functools.partial(getattr(observer, stage), subject, values, run)
    return run()


def inner_observers() -> tuple[Observer, ...]:
    """Return the observers that stay on inside a rule which runs on tensors."""
    return state.observers and tuple([each for each in state.observers if each.sees_arrays])


def is_grad_enabled() -> bool:
    """Tell whether this thread records operations."""
    return state.recording


class _GradMode:
    """A grad mode for a `with` block, or for each call of a decorated function."""

    _enabled: bool | None

    @overload
    def __new__(cls, mode: bool = ...) -> Self: ...
    @overload
    def __new__(cls, mode: Callable[..., Any]) -> Any: ...
    def __new__(cls, *args: Any, **kwargs: Any) -> Any:
        if args and callable(args[0]):  # a decorator written without parentheses
            return cls()(args[0])
        return super().__new__(cls)

    def __enter__(self) -> None:
        state.outer_modes.append(state.recording)
        if self._enabled is not None:
            state.recording = self._enabled

    def __exit__(self, *exception: object) -> None:
        state.recording = state.outer_modes.pop()

    if _native.extension is not None:  # Ctrl-C can stop a Python function before its first line
        __exit__ = _native.extension.mode_restorer(state)

    def __call__(self, function: _Function) -> _Function:
        mode = {} if self._enabled is None else {"recording": self._enabled}

        def call(*args: Any, **kwargs: Any) -> Any:
            return call_with(functools.partial(function, *args, **kwargs), **mode)

        def iterate(*args: Any, **kwargs: Any) -> Generator[Any, Any, Any]:
            inner = function(*args, **kwargs)
            resume, message = inner.send, None
            while True:
                try:
                    item = call_with(functools.partial(resume, message), **mode)
                except StopIteration as stop:
                    return stop.value
                try:
                    resume, message = inner.send, (yield item)
                except BaseException as error:
                    resume, message = inner.throw, error

        wrapper = iterate if inspect.isgeneratorfunction(function) else call
        return cast(_Function, functools.wraps(function)(wrapper))


class no_grad(_GradMode):
    """Record nothing in this thread, inside a `with` block or a decorated function.

    >>> with lucid.no_grad():
    ...     (lucid.ones(1, requires_grad=True) * 2).requires_grad
    False
    """

    _enabled = False


class enable_grad(_GradMode):
    """Record operations again, inside `no_grad`."""

    _enabled = True


class inference_mode(_GradMode):
    """The same as `no_grad`, if `mode` is true."""

    def __init__(self, mode: bool = True) -> None:
        self._enabled = False if mode else None


class set_grad_enabled(_GradMode):
    """Switch recording on or off at once. A `with` block restores the mode at its end."""

    def __init__(self, mode: bool) -> None:
        self._enabled, self._before = bool(mode), state.recording
        if not enters_result(sys._getframe(1)):  # or Ctrl-C could come before the block begins
            state.recording = self._enabled

    def __enter__(self) -> None:
        state.outer_modes.append(self._before)
        state.recording = bool(self._enabled)

    def __call__(self, function: _Function) -> _Function:
        state.recording = self._before
        return super().__call__(function)

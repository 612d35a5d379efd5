"""Turning each operation, gradient rule and write on the CPU into steps.

One first runs on `Traced` arrays, which breaks it into kernel calls and a few NumPy calls. If it
needs their values, it becomes one callback instead. What depends on no input is a constant.
"""

import functools
import sys
import types
import weakref
from collections.abc import Callable
from typing import Any

import numpy as np

from lucid._backend import numpy_xp
from lucid._backend.devices import CPU
from lucid._backend.dtypes import DType, uint64
from lucid._backend.kinds import NUMPY, Kind
from lucid._backend.memory import owner
from lucid._backend.twins.dispatch import TWINS
from lucid._compile.custom import UserCall
from lucid._compile.memory import Buffer, Memory, Ref, Refused, bytes_of, mapped, read_only
from lucid._compile.steps import Callback, Hole, SameValues, Step, outline, with_news
from lucid._compile.traced import Escape, Traced, plain
from lucid._graph import Node, Operation
from lucid._native import extension
from lucid._ops.creation import Draw
from lucid._tensor import Tensor, records
from lucid._tensor.custom import Custom

#: Besides the elementwise ones, these kernels fail for no values.
_PURE_KERNELS = frozenset([
    "activate", "activate_backward", "add_into", "add_product", "assign", "copy_array",
    "elementwise_where", "linear", "matmul", "mean_over", "sum_of_outer_products", "sum_over",
])  # fmt: skip
_MOST_READ_BYTES, _DEEPEST = 1 << 16, 3
_WORD = np.dtype(np.float32)


def _forward(op: Any, *arrays: Any) -> Any:
    return op.cpu(*arrays)


def _rule(op: Any, grad: Any, *saved: Any) -> Any:
    return NUMPY.rule(op, grad, saved)


def _overwrite(op: Any, *arrays: Any) -> Any:
    return NUMPY.overwrite(op, arrays)


def _call(function: Any, args: Any, kwargs: Any) -> Any:
    return function(*args, **kwargs)


def _with_out(ufunc: Any, a: Any, b: Any, out: np.ndarray) -> Any:
    return ufunc(a, b, out=out)


def _kernel_or_twin(name: str, *args: Any) -> Any:
    result = getattr(extension, name)(*args)
    return TWINS[name](*args) if result is NotImplemented else result


def _arrays(value: Any) -> list[np.ndarray]:
    found: list[np.ndarray] = []
    mapped(lambda x: type(x) is np.ndarray and found.append(x), value)  # type: ignore[func-returns-value]
    return found


def _insides(value: Any) -> Any:
    if type(value) is types.FunctionType:
        return [cell.cell_contents for cell in value.__closure__ or ()]
    if type(value) is functools.partial:
        return value.func, value.args, value.keywords
    is_inert = isinstance(value, type | Node | Kind | DType | types.ModuleType)
    return () if is_inert else records.attributes(value)


def _locked(value: Any) -> Any:
    return read_only(value) if type(value) is np.ndarray else value


class _Namespace:
    """The `xp` for code outside any operation, such as a batching rule. Each call is traced."""

    def __init__(self, tracer: "Tracer") -> None:
        self._tracer = tracer

    def apply(self, op: Any, *args: Any) -> Any:
        return self._tracer.forward(op, args)

    def __getattr__(self, name: str) -> Any:
        if not callable(member := getattr(numpy_xp, name)):
            return member
        return lambda *args, **kwargs: self._tracer.step(_call, member, (args, kwargs))


class Tracer:
    """Whatever happens, the call goes on as in eager. `refusal` says why the steps are no use."""

    def __init__(self, where: Callable[[], str]) -> None:
        self.where, self.xp = where, _Namespace(self)
        self.memory, self.steps = Memory(), list[Any]()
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
        #: Within one operation: how to take it back, and the plain arrays that steps write to.
        self._undo: list[Callable[[], Any]] = []
        self._taken: dict[int, tuple[np.ndarray, bytes]] = {}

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
        return self.callback(_call, function, (arrays, {}), 0, f"{op.name()}, a user's operation")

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
            out = mapped(_as_array, work(op, *args))
            for array in _arrays((out, op)):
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
        return any(map(self.memory.varies, _arrays(op)))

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
        options, inputs = _arrays(op), _arrays(args)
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
            count = len(self.steps)
            self._undo.clear()
            try:
                extension.hook_kernels(self._kernel)
                return self._traced(work, op, args)
            except (Escape, Exception):  # the plain run gives the real error, if there is one
                extension.hook_kernels(None)
                del self.steps[count:]
                for undo in reversed(self._undo):
                    undo()
            finally:
                extension.hook_kernels(None)
                self._undo.clear()
                self._taken.clear()
        if getattr(op, "_is_shared", False):
            raise Refused(f"{op.name()} cannot be replayed")
        return self.callback(work, op, args, targets, _label(work, op))

    def _traced(self, work: Any, op: Any, args: tuple[Any, ...]) -> Any:
        def hidden(x: Any) -> Any:
            return Traced(x, self) if type(x) is np.ndarray and self.memory.varies(x) else x

        out, news = with_news(work, *mapped(hidden, (op, args)))
        out, news = mapped(_as_array, out), mapped(plain, news)
        for array in _arrays((out, news)):
            self._admit(array)
        self._check_taken()
        if news and not op._is_shared:
            vars(op).update(news)
        return out

    # Inside an operation that runs on `Traced` arrays

    def _admit(self, array: np.ndarray) -> None:
        """An array that it made out of no `Traced` one is a constant."""
        if not self.memory.is_known(array):
            if self._taken:  # NumPy may have made it of those
                raise Escape
            self.memory.add_constant(array)

    def _check_taken(self) -> None:
        if any(bytes_of(root) != values for root, values in self._taken.values()):
            raise Escape

    def _kernel(self, name: str, args: tuple[Any, ...]) -> Any:
        real = mapped(plain, args)
        arrays = _arrays(real)
        for array in arrays:
            self._admit(array)
        if not any(map(self.memory.varies, arrays)):
            return getattr(extension, name)(*real)
        result, written = extension.try_kernel(name, mapped(_locked, real))
        if result is NotImplemented:
            result, written = self._writing_kernel(name, real, arrays)
            if result is NotImplemented:
                return result
        results: list[np.ndarray] = []
        if _has_numbers(outline(result, results)):
            raise Escape
        refs = list(map(self.memory.ref, arrays))
        places, made = iter(refs), self._made(results)
        call = mapped(lambda x: next(places) if type(x) is np.ndarray else x, real)
        writes = [ref for ref, flag in zip(refs, written, strict=True) if flag]
        is_pure = name in _PURE_KERNELS or bool(extension.loop_inputs(name))
        self.steps.append(Step(name, call, refs, writes, made, is_pure))
        return mapped(lambda x: Traced(x, self), result)

    def _writing_kernel(self, name: str, real: Any, arrays: list[np.ndarray]) -> tuple[Any, Any]:
        self._check_taken()
        varies = list(map(self.memory.varies, arrays))
        olds = [
            x.copy() if flag else bytes_of(owner(x)) for x, flag in zip(arrays, varies, strict=True)
        ]
        result, written = extension.try_kernel(name, real)
        for array, old, flag in zip(arrays, olds, written, strict=False):
            if flag and result is not NotImplemented:
                root = owner(array)
                if isinstance(old, bytes):
                    self._start_varying(root, old)
                else:
                    self._undo.append(functools.partial(np.copyto, array, old))
                if isinstance(old, bytes) or id(root) in self._taken:
                    self._taken[id(root)] = root, bytes_of(root)
        return result, written

    def _restore_constant(self, alive: Callable[[], Any], values: bytes) -> None:
        if (root := alive()) is not None:
            if root.flags.writeable:
                root[...] = np.ndarray(root.shape, root.dtype, values, strides=root.strides)
            self.memory.add_constant(root)

    def _made(self, results: list[np.ndarray]) -> list[Ref]:
        for array in results:
            if not self.memory.is_known(array):
                self.memory.add(array)
        return list(map(self.memory.ref, results))

    def unset(self, array: np.ndarray) -> Traced:
        """Take on a new array, which later steps fill."""
        self.memory.add(array)
        return Traced(array, self)

    def assign(self, target: Traced, source: Any) -> None:
        if not target.flags.writeable:
            raise Escape
        if self._kernel("assign", (target, _as_array(source))) is NotImplemented:
            to, source = plain(target), np.asarray(plain(source))
            self._admit(source)
            self._undo.append(functools.partial(np.copyto, to, to.copy()))
            to[...] = source
            refs = [self.memory.ref(to), self.memory.ref(source)]
            args = (refs[0], ..., refs[1])
            self.steps.append(
                Step(np.ndarray.__setitem__, args, refs, refs[:1], [], True, "a copy")
            )

    def ufunc(self, ufunc: Any, kernel: str | None, inputs: tuple[Any, ...]) -> Traced:
        real = [_as_array(x) if isinstance(x, np.generic) else plain(x) for x in inputs]
        if not all(type(x) in (np.ndarray, float, int, bool, complex) for x in real):
            return self.call(ufunc, inputs, {})
        for array in _arrays(real):
            self._admit(array)
        out, count = np.asarray(ufunc(*real)), len(self.steps)
        if kernel and out.dtype.kind == "f":
            found = self._kernel(kernel, tuple(real))
            if found is not NotImplemented and _layout(found) == _layout(out):
                return found
            del self.steps[count:]
        args = tuple([self.memory.ref(x) if type(x) is np.ndarray else x for x in real])
        reads, made = [x for x in args if type(x) is Ref], self._made([out])
        what = functools.partial(_with_out, ufunc) if ufunc in (np.maximum, np.minimum) else ufunc
        self.steps.append(
            Step(what, (*args, *made), reads, [], made, True, f"numpy.{ufunc.__name__}")
        )
        return Traced(out, self)

    def fold(self, ufunc: Any, array: np.ndarray, axis: Any, keepdims: bool) -> Traced:
        dtype = np.dtype(bool) if ufunc in (np.logical_and, np.logical_or) else None
        out, ref = (
            np.asarray(ufunc.reduce(array, axis, dtype, None, keepdims)),
            self.memory.ref(array),
        )
        made, label = self._made([out]), f"numpy.{ufunc.__name__}.reduce"
        self.steps.append(
            Step(ufunc.reduce, (ref, axis, dtype, *made, keepdims), [ref], [], made, True, label)
        )
        return Traced(out, self)

    def call(self, function: Any, args: Any, kwargs: dict[str, Any]) -> Any:
        """Make a step of any NumPy call that gives arrays, and changes none."""
        real = mapped(plain, (args, kwargs))
        for array in _arrays(real):
            self._admit(array)
        out = self.callback(_call, function, real, 0, _label(_call, function))
        if out is None or _has_numbers(outline(out, [])):
            raise Escape
        return mapped(lambda x: Traced(x, self), out)

    # Callbacks

    def callback(self, work: Any, op: Any, args: tuple[Any, ...], targets: int, label: str) -> Any:
        """Return `work(op, *args)`, which each replay calls again in Python."""
        inputs: list[np.ndarray] = []

        def hole(x: Any) -> Any:
            if isinstance(x, Tensor | Traced) and type(x) is not np.ndarray:
                raise Refused(f"{label} keeps a tensor")
            return Hole(inputs.append(x) or len(inputs) - 1) if type(x) is np.ndarray else x  # type: ignore[func-returns-value]

        template = mapped(hole, (op, args))
        twin, given = mapped(_locked, op), (*args[:targets], *mapped(_locked, args[targets:]))
        for array in filter(self.memory.varies, inputs):
            self.memory.ref(array)  # which may refuse, and must do so before any effect
        try:
            out, news = with_news(work, twin, given)
        except ValueError as error:
            if "read-only" not in str(error) or "a user's" in label:
                raise
            raise Refused(f"{label} writes to an array that it is given") from None
        results: list[np.ndarray] = []
        expected = outline((out, news), results)
        fresh = [not self.memory.is_known(x) for x in results]
        for array, is_fresh in zip(results, fresh, strict=True):
            if not is_fresh:
                self.varying_ref(array)
        reads, places = list(map(self.memory.ref, inputs)), self._made(results)
        made = [ref for ref, is_fresh in zip(places, fresh, strict=True) if is_fresh]
        function = Callback(work, template, len(inputs), expected, fresh)
        writes = list(map(self.memory.ref, args[:targets]))
        may_miss = bool(results and inputs)
        self.steps.append(
            Step(function, (*reads, *places), reads, writes, made, False, label, may_miss)
        )
        arrays = iter(results)
        out, news = mapped(lambda x: next(arrays) if _is_array(x) else x, (out, news))
        if news:
            vars(op).update(news)
        return out

    # Constants that turn out to need memory of their own

    def varying_ref(self, array: np.ndarray) -> Ref:
        """Return the place of an array that a step is to change, or that outlives the call."""
        if not self.memory.is_known(array):
            raise Refused("it uses a tensor or an array whose origin cannot be followed")
        if array.size and not self.memory.varies(array):
            self._start_varying(owner(array), bytes_of(owner(array)))
        return self.memory.ref(array)

    def _start_varying(self, root: np.ndarray, values: bytes) -> None:
        self._undo.append(functools.partial(self._restore_constant, weakref.ref(root), values))
        dtype = _WORD if len(values) % 4 == 0 else np.dtype(np.uint8)
        size, step = len(values) // dtype.itemsize, dtype.itemsize
        is_even = values == values[:step] * size
        constant: Buffer = self.memory.constant(values[:step] if is_even else values)
        source = Ref(constant, 0, dtype, (size,), (0 if is_even else step,))
        to = Ref(self.memory.add(root), 0, dtype, (size,), (step,))
        what = "assign" if dtype is _WORD else np.copyto
        self.steps.append(Step(what, (to, source), [source], [to], [], True, "a copy"))


def _is_array(value: Any) -> bool:
    return type(value) is np.ndarray or isinstance(value, np.generic)


def _as_array(value: Any) -> Any:
    return np.asarray(value) if issubclass(type(value), np.generic) else plain(value)


def _layout(array: Any) -> Any:
    return array.dtype, [
        pair for pair in zip(array.shape, array.strides, strict=True) if pair[0] != 1
    ]


def _has_numbers(form: Any) -> bool:
    if type(form) is list:
        return any(map(_has_numbers, form))
    return not (form is None or (type(form) is tuple and form[0] is Hole))


def _label(work: Any, op: Any) -> str:
    if isinstance(op, Operation):
        return f"the gradient of {op.name()}" if work is _rule else op.name()
    return op if isinstance(op, str) else f"numpy.{getattr(op, '__name__', op)}"

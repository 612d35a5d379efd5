"""Running one operation on `Traced` arrays, which breaks it into kernel calls and NumPy calls."""

import functools
from typing import Any

import numpy as np

from lucid._backend.memory import owner
from lucid._compile.memory import Ref, bytes_of, mapped
from lucid._compile.steps import Hole, Step, outline, with_news
from lucid._compile.tape import Tape, apply, arrays_in, as_array, locked
from lucid._compile.traced import Escape, Traced, plain
from lucid._native import extension

#: Besides the elementwise ones, these kernels fail for no values.
_PURE_KERNELS = frozenset([
    "activate", "activate_backward", "add_into", "add_product", "apply_formula", "assign",
    "copy_array", "elementwise_where", "linear", "matmul", "mean_over", "predicate",
    "sum_of_outer_products", "sum_over",
])  # fmt: skip
#: For a ufunc and the kind of its result, the start of a kernel's call that gives its very bits.
_KERNELS: dict[tuple[Any, str], tuple[str, ...]] = {
    (np.bitwise_and, "b"): ("predicate", "logical_and"),
    (np.bitwise_or, "b"): ("predicate", "logical_or"),
    **{
        (getattr(np, name), "b"): ("predicate", name)
        for name in ("equal", "not_equal", "less", "less_equal", "greater", "greater_equal")
    },
    **{
        (getattr(np, name), "f"): (f"elementwise_{name}",)
        for name in ("add", "subtract", "multiply", "divide", "negative", "sqrt")
    },
}


def _with_out(ufunc: Any, a: Any, b: Any, out: np.ndarray) -> Any:
    return ufunc(a, b, out=out)


def _layout(array: Any) -> Any:
    return array.dtype, [
        pair for pair in zip(array.shape, array.strides, strict=True) if pair[0] != 1
    ]


def _has_numbers(form: Any) -> bool:
    if type(form) is list:
        return any(map(_has_numbers, form))
    return not (form is None or (type(form) is tuple and form[0] is Hole))


class Attempt:
    def __init__(self, tape: Tape) -> None:
        self._tape = tape
        #: The plain arrays that steps write to, with their values.
        self._taken: dict[int, tuple[np.ndarray, bytes]] = {}

    def run(self, work: Any, op: Any, args: tuple[Any, ...]) -> Any:
        """Return `work(op, *args)`. If that needs values, leave no trace and raise `Escape`."""
        count, undo = len(self._tape.steps), self._tape.undo
        undo.clear()
        try:
            extension.hook_kernels(self._kernel)
            return self._traced(work, op, args)
        except (Escape, Exception):  # the plain run gives the real error, if there is one
            extension.hook_kernels(None)
            del self._tape.steps[count:]
            for step in reversed(undo):
                step()
            raise Escape from None
        finally:
            extension.hook_kernels(None)
            undo.clear()
            self._taken.clear()

    def _traced(self, work: Any, op: Any, args: tuple[Any, ...]) -> Any:
        def hidden(x: Any) -> Any:
            return Traced(x, self) if type(x) is np.ndarray and self._tape.memory.varies(x) else x

        out, news = with_news(work, *mapped(hidden, (op, args)))
        out, news = mapped(as_array, out), mapped(plain, news)
        for array in arrays_in((out, news)):
            self._admit(array)
        self._check_taken()
        if news and not op._is_shared:
            vars(op).update(news)
        return out

    def _admit(self, array: np.ndarray) -> None:
        """An array that it made out of no `Traced` one is a constant."""
        if not self._tape.memory.is_known(array):
            if self._taken:  # NumPy may have made it of those
                raise Escape
            self._tape.memory.add_constant(array)

    def _check_taken(self) -> None:
        if any(bytes_of(root) != values for root, values in self._taken.values()):
            raise Escape

    def _kernel(self, name: str, args: tuple[Any, ...]) -> Any:
        real = mapped(plain, args)
        arrays = arrays_in(real)
        for array in arrays:
            self._admit(array)
        if not any(map(self._tape.memory.varies, arrays)):
            return getattr(extension, name)(*real)
        result, written = extension.try_kernel(name, mapped(locked, real))
        if result is NotImplemented:
            result, written = self._writing_kernel(name, real, arrays)
            if result is NotImplemented:
                return result
        results: list[np.ndarray] = []
        if _has_numbers(outline(result, results)):
            raise Escape
        refs = list(map(self._tape.memory.ref, arrays))
        places, made = iter(refs), self._tape.made(results)
        call = mapped(lambda x: next(places) if type(x) is np.ndarray else x, real)
        writes = [ref for ref, flag in zip(refs, written, strict=True) if flag]
        is_pure = name in _PURE_KERNELS or bool(extension.loop_inputs(name))
        self._tape.steps.append(Step(name, call, refs, writes, made, is_pure, "", not is_pure))
        return mapped(lambda x: Traced(x, self), result)

    def _writing_kernel(self, name: str, real: Any, arrays: list[np.ndarray]) -> tuple[Any, Any]:
        self._check_taken()
        varies = list(map(self._tape.memory.varies, arrays))
        olds = [
            x.copy() if flag else bytes_of(owner(x)) for x, flag in zip(arrays, varies, strict=True)
        ]
        result, written = extension.try_kernel(name, real)
        for array, old, flag in zip(arrays, olds, written, strict=False):
            if flag and result is not NotImplemented:
                root = owner(array)
                if isinstance(old, bytes):
                    self._tape.start_varying(root, old)
                else:
                    self._tape.undo.append(functools.partial(np.copyto, array, old))
                if isinstance(old, bytes) or id(root) in self._taken:
                    self._taken[id(root)] = root, bytes_of(root)
        return result, written

    def unset(self, array: np.ndarray) -> Traced:
        """Take on a new array, which later steps fill."""
        self._tape.memory.add(array)
        return Traced(array, self)

    def assign(self, target: Traced, source: Any) -> None:
        if not target.flags.writeable:
            raise Escape
        if self._kernel("assign", (target, as_array(source))) is NotImplemented:
            to, source = plain(target), np.asarray(plain(source))
            self._admit(source)
            self._tape.undo.append(functools.partial(np.copyto, to, to.copy()))
            to[...] = source
            refs = [self._tape.memory.ref(to), self._tape.memory.ref(source)]
            args = (refs[0], ..., refs[1])
            self._tape.steps.append(
                Step(np.ndarray.__setitem__, args, refs, refs[:1], [], True, "a copy")
            )

    def ufunc(self, ufunc: Any, inputs: tuple[Any, ...]) -> Traced:
        real = [as_array(x) if isinstance(x, np.generic) else plain(x) for x in inputs]
        if not all(type(x) in (np.ndarray, float, int, bool, complex) for x in real):
            return self.call(ufunc, inputs, {})
        for array in arrays_in(real):
            self._admit(array)
        out, count = np.asarray(ufunc(*real)), len(self._tape.steps)
        if kernel := _KERNELS.get((ufunc, out.dtype.kind)):
            found = self._kernel(kernel[0], (*kernel[1:], *real))
            if found is not NotImplemented and _layout(found) == _layout(out):
                return found
            del self._tape.steps[count:]
        args = tuple([self._tape.memory.ref(x) if type(x) is np.ndarray else x for x in real])
        reads, made = [x for x in args if type(x) is Ref], self._tape.made([out])
        what = functools.partial(_with_out, ufunc) if ufunc in (np.maximum, np.minimum) else ufunc
        self._tape.steps.append(
            Step(what, (*args, *made), reads, [], made, True, f"numpy.{ufunc.__name__}")
        )
        return Traced(out, self)

    def fold(self, ufunc: Any, array: np.ndarray, axis: Any, keepdims: bool) -> Traced:
        dtype = np.dtype(bool) if ufunc in (np.logical_and, np.logical_or) else None
        out, ref = (
            np.asarray(ufunc.reduce(array, axis, dtype, None, keepdims)),
            self._tape.memory.ref(array),
        )
        made, label = self._tape.made([out]), f"numpy.{ufunc.__name__}.reduce"
        self._tape.steps.append(
            Step(ufunc.reduce, (ref, axis, dtype, *made, keepdims), [ref], [], made, True, label)
        )
        return Traced(out, self)

    def call(self, function: Any, args: Any, kwargs: dict[str, Any]) -> Any:
        """Make a step of any NumPy call that gives arrays, and changes none."""
        real = mapped(plain, (args, kwargs))
        for array in arrays_in(real):
            self._admit(array)
        out = self._tape.callback(
            apply, function, real, 0, f"numpy.{getattr(function, '__name__', function)}"
        )
        if out is None or _has_numbers(outline(out, [])):
            raise Escape
        return mapped(lambda x: Traced(x, self), out)

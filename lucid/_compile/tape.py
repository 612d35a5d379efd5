"""The steps so far, and the memory that they use."""

import functools
import weakref
from collections.abc import Callable
from typing import Any

import numpy as np

from lucid._backend.memory import owner
from lucid._compile.memory import Buffer, Memory, Ref, Refused, bytes_of, mapped, read_only
from lucid._compile.steps import Callback, Hole, Step, outline, with_news
from lucid._compile.traced import Traced, plain
from lucid._tensor import Tensor

_WORD = np.dtype(np.float32)


def apply(function: Any, args: Any, kwargs: Any) -> Any:
    return function(*args, **kwargs)


def arrays_in(value: Any) -> list[np.ndarray]:
    found: list[np.ndarray] = []
    mapped(lambda x: type(x) is np.ndarray and found.append(x), value)  # type: ignore[func-returns-value]
    return found


def locked(value: Any) -> Any:
    return read_only(value) if type(value) is np.ndarray else value


def _is_array(value: Any) -> bool:
    return type(value) is np.ndarray or isinstance(value, np.generic)


def as_array(value: Any) -> Any:
    return np.asarray(value) if issubclass(type(value), np.generic) else plain(value)


class Tape:
    def __init__(self) -> None:
        self.memory, self.steps = Memory(), list[Any]()
        #: How to take back what the current operation has done.
        self.undo: list[Callable[[], Any]] = []

    def made(self, results: list[np.ndarray]) -> list[Ref]:
        for array in results:
            if not self.memory.is_known(array):
                self.memory.add(array)
        return list(map(self.memory.ref, results))

    def callback(self, work: Any, op: Any, args: tuple[Any, ...], targets: int, label: str) -> Any:
        """Return `work(op, *args)`, which each replay calls again in Python."""
        inputs: list[np.ndarray] = []

        def hole(x: Any) -> Any:
            if isinstance(x, Tensor | Traced) and type(x) is not np.ndarray:
                raise Refused(f"{label} keeps a tensor")
            return Hole(inputs.append(x) or len(inputs) - 1) if type(x) is np.ndarray else x  # type: ignore[func-returns-value]

        template = mapped(hole, (op, args))
        twin, given = mapped(locked, op), (*args[:targets], *mapped(locked, args[targets:]))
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
        reads, places = list(map(self.memory.ref, inputs)), self.made(results)
        made = [ref for ref, is_fresh in zip(places, fresh, strict=True) if is_fresh]
        function = Callback(work, template, len(inputs), expected, fresh)
        writes = list(map(self.memory.ref, args[:targets]))
        self.steps.append(
            Step(function, (*reads, *places), reads, writes, made, False, label, bool(inputs))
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
            self.start_varying(owner(array), bytes_of(owner(array)))
        return self.memory.ref(array)

    def start_varying(self, root: np.ndarray, values: bytes) -> None:
        self.undo.append(functools.partial(self._restore_constant, weakref.ref(root), values))
        dtype = _WORD if len(values) % 4 == 0 else np.dtype(np.uint8)
        size, step = len(values) // dtype.itemsize, dtype.itemsize
        is_even = values == values[:step] * size
        constant: Buffer = self.memory.constant(values[:step] if is_even else values)
        source = Ref(constant, 0, dtype, (size,), (0 if is_even else step,))
        to = Ref(self.memory.add(root), 0, dtype, (size,), (step,))
        what = "assign" if dtype is _WORD else np.copyto
        self.steps.append(Step(what, (to, source), [source], [to], [], True, "a copy"))

    def _restore_constant(self, alive: Callable[[], Any], values: bytes) -> None:
        if (root := alive()) is not None:
            if root.flags.writeable:
                root[...] = np.ndarray(root.shape, root.dtype, values, strides=root.strides)
            self.memory.add_constant(root)

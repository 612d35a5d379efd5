"""Running a user's `Operation`, whose attributes the core never reads or writes."""

import functools
import weakref
from collections.abc import Callable, Iterable
from typing import Any, NoReturn

import numpy as np

from lucid import _tree
from lucid._backend.dtypes import BY_NATIVE, is_inexact
from lucid._backend.kinds import is_array, kind_of
from lucid._backend.types import Namespace
from lucid._backend.wrapped import Level, tangent_levels
from lucid._graph import Operation
from lucid._graph.modes import callers_context, state
from lucid._graph.operation import name_of
from lucid._tensor import levels, options, records
from lucid._tensor.base import Tensor, wrap

#: The attribute of a user's operation that names the others in which `forward` keeps arrays.
_KEPT = "_lucid_intermediates"
#: By the id of a user's operation: its newest call, and its true attributes while a call runs.
_newest: weakref.WeakValueDictionary[int, "Custom"] = weakref.WeakValueDictionary()
_busy: dict[int, dict[str, Any]] = {}


class Custom(Operation):
    """One call of a user's operation. The rules see its attributes as `forward` left them.

    Both run on the operation itself, or on a copy while another thread or call is using that.
    """

    _runs_users_code, _repeats = True, False

    def __init__(self, op: Operation) -> None:
        self.own, self.context = op, callers_context()
        self.label = name_of(op)
        self.memory: Any = None

    def name(self) -> str:
        return self.label

    def cpu(self, *arrays: Any) -> Any:
        return self._using(self._forward, "cpu", arrays)

    def gpu(self, *arrays: Any) -> Any:
        return self._using(self._forward, "gpu", arrays)

    def _using(self, work: Callable[..., Any], *args: Any) -> Any:
        """Return `work(op, its attributes, *args)`."""
        key, now = id(self.own), records.attributes(self.own)
        try:
            true = _busy.setdefault(key, now)
            return work(
                self.own if true is now else records.with_attributes(self.own, true), true, *args
            )
        finally:
            if _busy.get(key) is now:
                del _busy[key]

    def _forward(
        self, op: Any, before: dict[str, Any], method: str, arrays: tuple[Any, ...]
    ) -> Any:
        earlier, shared = options.Survey(), records.class_attributes(type(op))
        for name, value in (shared | before).items():
            earlier.visit(value)
            if state.recording and any(getattr(v, "requires_grad", False) for v in earlier.direct):
                raise TypeError(
                    f"{self.name()}: self.{name} requires grad, but only the arguments of the "
                    "call get gradients. Pass it as one, or keep its .detach()."
                )
        last = _newest.get(id(self.own))
        while last and last.made:  # this call may use the buffers of that one again
            last.made.pop().freeze()
        records.put(op, "needs_input_grad", self.needs_input_grad)
        out = vars(self).pop("context").run(getattr(op, method), *_protected(arrays))
        self.saves = None if op.saves is None else self._checked(op.saves, len(arrays))
        self._remember(op, shared, before, {*map(id, earlier.values)})
        return out

    def _checked(self, saves: Any, count: int) -> tuple[int | str, ...]:
        keys = tuple(saves) if isinstance(saves, Iterable) else (None,)
        if not all(key == "out" or key in range(-count, count) for key in keys):
            raise ValueError(
                f'{self.name()}: saves must be a tuple of "out" and positions of its {count} '
                f'input(s), such as (0, "out"), got {saves!r}'
            )
        return keys

    def _remember(
        self, op: Any, shared: dict[str, Any], before: dict[str, Any], known: set[int]
    ) -> None:
        self.declared = vars(op).pop("_lucid_saved", ())
        now, kept = records.attributes(op), {*before.get(_KEPT, ())}
        now.pop("_lucid_parents", None)
        survey, inner, self.floats = options.Survey(known), {}, set()
        for name, value in (shared | now).items():
            start = len(survey.direct)
            if memory := survey.visit(value):
                inner[name] = memory
            if found := survey.direct[start:]:
                kept.update([name] if {*map(id, found)} - known else [])
                self.floats.update([name] if any(map(_is_inexact, found)) else [])
        if kept:
            now[_KEPT] = vars(op)[_KEPT] = tuple(sorted(kept))
        self._intermediates = tuple(kept & now.keys())
        self.memory, self.made = options.Parts(self.own, now, inner), survey.made
        self.memory.own |= {n for n, v in now.items() if n not in before or before[n] is not v}
        self.shared = {name: value for name, value in shared.items() if name not in now}
        news = _tree.leaves([now.get(name) for name in self.memory.own], float | np.inexact)
        self.may_hide_floats = survey.may_hide_floats or bool(news)
        _newest[id(self.own)] = self

    def __grad__(self, xp: Namespace, grad: Any, *saved: Any) -> Any:
        exports = state.exports
        results = self._using(self._rule, "__grad__", (xp,), (grad, *saved))
        # If no value has left the graph, a gradient that has no history is truly constant.
        self._piecewise = state.exports == exports and not self.may_hide_floats
        return results

    def __grad_cpu__(self, grad: Any, *saved: Any) -> Any:
        return self._using(self._rule, "__grad_cpu__", (), (grad, *saved))

    def __grad_gpu__(self, grad: Any, *saved: Any) -> Any:
        return self._using(self._rule, "__grad_gpu__", (), (grad, *saved))

    def __jvp__(self, xp: Namespace, tangents: Any, *values: Any) -> Any:
        if type(self.own).__jvp__ is Operation.__jvp__:
            return NotImplemented

        def rule(*tensors: Any) -> Any:
            return self._using(self._rule, "__jvp__", (_namespace(tensors),), tensors)

        return levels.on_tensors(
            functools.partial(levels.batched_or_looped, rule), tangents, *values
        )

    def _rule(self, op: Any, now: dict[str, Any], method: str, xp: Any, values: Any) -> Any:
        loans: list[Any] = []
        cls: Any = type(op)
        then = self.shared | self.memory.contents(now, loans)
        then["needs_input_grad"] = self.needs_input_grad
        for name in self._intermediates if method == "__jvp__" else ():
            then[name] = levels.as_tensors(then[name])
        swapped = {n for n, v in then.items() if now.get(n, getattr(cls, n, _ABSENT)) is not v}
        hidden = (
            tuple(sorted(self.floats.intersection(self._intermediates)))
            if _is_second_order(method, values)
            else ()
        )
        try:
            for name in swapped:
                records.put(op, name, then[name])
            if hidden:
                object.__setattr__(op, "__class__", _hiding(cls, method, hidden))
            return getattr(op, method)(*xp, *_protected(values))
        finally:
            if hidden:
                object.__setattr__(op, "__class__", cls)
            given, after = now | {name: then[name] for name in swapped}, records.attributes(op)
            written = {
                name for name, value in after.items() if given.get(name, _ABSENT) is not value
            }
            self.memory.by_rules.update(written)
            for name in swapped - written:
                records.put(op, name, now[name]) if name in now else records.remove(op, name)
            options.settle(loans)

    def __flops__(self, *arrays: Any) -> int:
        return self.own.__flops__(*arrays)

    def _drop_intermediates(self) -> None:
        self.made.clear()
        for name in self._intermediates:
            if name in self.declared and getattr(self.own, name, None) is self.memory.items[name]:
                records.put(self.own, name, None)
            self.memory.items[name] = None
            self.memory.inner.pop(name, None)

    def _take_intermediates(self, twin: Any) -> None:
        for name in twin._intermediates:
            self.memory.items[name] = twin.memory.items[name]
            self.memory.inner.update(
                {name: twin.memory.inner[name]} if name in twin.memory.inner else {}
            )

    def _face(self) -> Operation:
        if "face" not in vars(self):
            self.face = self._fresh()
        return self.face

    def _fresh(self) -> Operation:
        then = records.attributes(self.own) if self.memory is None else self.memory.items
        return records.with_attributes(self.own, then)


_ABSENT = object()


def _is_second_order(method: str, values: Any) -> bool:
    """Tell whether a rule is to be differentiated, and not just run or transposed."""
    if method not in ("__grad__", "__jvp__"):
        return False
    return (method == "__grad__" and state.walk is not None) or any(
        tangent_levels(x._data) for x in _tree.leaves(values[method == "__jvp__" :], Tensor)
    )


def _namespace(tensors: Any) -> Namespace:
    return Tensor._namespaces[_tree.leaves(tensors, Tensor)[0].device]


def batched(op: Operation, level: Level, args: tuple[Any, ...]) -> Any:
    """Run a user's operation under `vmap`, on tensors that record whatever it does."""
    if type(op).__batch__ is Operation.__batch__:
        return levels.for_each_example(
            level, name_of(op), functools.partial(Tensor._record, op), *args
        )
    rule = functools.partial(op.__batch__, _namespace(args))
    found = levels.on_whole_batch(level, name_of(op), rule, args)
    return _tree.mapped(functools.partial(levels.batch, level), found, Tensor)


def _is_inexact(value: Any) -> bool:
    if isinstance(value, np.ndarray | np.generic):
        return value.dtype.kind in "fcV"
    return is_inexact(value.dtype if isinstance(value, Tensor) else BY_NATIVE[value.dtype])


def _protected(values: tuple[Any, ...]) -> tuple[Any, ...]:
    """Return arguments on which the user's `*=` cannot reach the arrays of the graph."""

    def protect(value: Any) -> Any:
        if isinstance(value, Tensor):
            return wrap(protect(value._array), value._history)
        return kind_of(value).protected(value) if is_array(value) else value

    return tuple([_tree.mapped(protect, v) if type(v) is tuple else protect(v) for v in values])


@functools.lru_cache(maxsize=256)
def _hiding(cls: type, method: str, names: tuple[str, ...]) -> type:
    """Return a subclass on which reading these attributes raises."""

    def refuse(name: str, op: Operation) -> NoReturn:
        if method == "__jvp__":
            raise RuntimeError(
                f"jvp: the __jvp__ of {cls.__name__} reads the intermediate self.{name}, which "
                "would give a wrong second derivative. Recompute it from the inputs there."
            )
        raise RuntimeError(
            f"its __grad__ reads the intermediate self.{name}, which create_graph=True would hold "
            "constant, giving a wrong second derivative. Recompute it from the inputs there, "
            "and use it in __grad_cpu__ or __grad_gpu__ instead."
        )

    members: dict[str, Any] = {name: property(functools.partial(refuse, name)) for name in names}
    return type(cls.__name__, (cls,), {**members, "__slots__": (), "__module__": cls.__module__})

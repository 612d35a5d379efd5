"""Running a user's `Operation`, whose attributes the core never reads or writes."""

import functools
import weakref
from typing import Any, NoReturn

from lucid import _tree
from lucid._backend.dtypes import BY_NATIVE, is_inexact
from lucid._backend.kinds import is_array, kind_of
from lucid._backend.types import Namespace
from lucid._graph import Operation
from lucid._graph.modes import callers_context, state
from lucid._graph.operation import name_of
from lucid._tensor import options
from lucid._tensor.base import Tensor, wrap

#: The attribute of a user's operation that names the others in which `forward` keeps arrays.
_KEPT = "_lucid_intermediates"


class Custom(Operation):
    """One call of a user's operation. It runs on `own`, a copy that is taken at the call.

    Attributes that `forward` or a rule sets are copied back, for the user to read.
    """

    _piecewise = True  # for all that Lucid knows

    def __init__(self, op: Operation) -> None:
        given = options.attributes(op)
        given.pop("_lucid_parents", None)
        self.original, self.own = weakref.ref(op), options.with_attributes(type(op), given)
        self.context = callers_context()
        self.memories: dict[str, Any] = {}

    def name(self) -> str:
        return name_of(self.own)

    def cpu(self, *arrays: Any) -> Any:
        return self._forward(self.own.cpu, arrays)

    def gpu(self, *arrays: Any) -> Any:
        return self._forward(self.own.gpu, arrays)

    def _forward(self, method: Any, arrays: tuple[Any, ...]) -> Any:
        before = options.attributes(self.own)
        known = {name: options.values_in(value) for name, value in before.items()}
        for name, values in known.items() if state.recording else ():
            if any(isinstance(value, Tensor) and value.requires_grad for value in values):
                raise TypeError(
                    f"{self.name()}: self.{name} requires grad, but only the arguments of the "
                    "call get gradients. Pass it as one, or keep its .detach()."
                )
        _set(self.own, needs_input_grad=self.needs_input_grad)
        out = self.context.run(method, *_protected(arrays))
        del self.context
        now, kept = options.attributes(self.own), {*before.get(_KEPT, ())}
        for name, value in now.items():
            if {*map(id, options.values_in(value))} - {*map(id, known.get(name, ()))}:
                kept.add(name)
        if kept:
            _set(self.own, **{_KEPT: tuple(sorted(kept))})
        self._publish(self.own, before)
        self.saves = None if self.own.saves is None else tuple(self.own.saves)
        self._intermediates = tuple(kept & now.keys())
        if any(self.needs_input_grad):
            self.memories = {n: options.remembered(v, n in kept) for n, v in now.items()}
        return out

    def _publish(self, changed: Operation, before: dict[str, Any]) -> dict[str, Any]:
        """Give the user's operation the attributes that a copy has gained, and return them."""
        now = options.attributes(changed)
        news = {name: v for name, v in now.items() if name not in before or before[name] is not v}
        if (original := self.original()) is not None:
            _set(original, **news)
        return news

    def __grad__(self, xp: Namespace, grad: Any, *saved: Any) -> Any:
        return self._rule("__grad__", (xp,), grad, saved)

    def __grad_cpu__(self, grad: Any, *saved: Any) -> Any:
        return self._rule("__grad_cpu__", (), grad, saved)

    def __grad_gpu__(self, grad: Any, *saved: Any) -> Any:
        return self._rule("__grad_gpu__", (), grad, saved)

    def _rule(self, method: str, xp: tuple[Namespace, ...], grad: Any, saved: Any) -> Any:
        loans: list[Any] = []
        given = {name: options.recalled(memory, loans) for name, memory in self.memories.items()}
        given["needs_input_grad"] = self.needs_input_grad
        op = options.with_attributes(type(self.own), given)
        if xp and (hidden := tuple(filter(self._holds_floats, sorted(self._intermediates)))):
            object.__setattr__(op, "__class__", _hiding(op.__class__, hidden))
        results = getattr(op, method)(*xp, *_protected((grad, *saved)))
        object.__setattr__(op, "__class__", type(self.own))
        options.settle(loans)
        news = self._publish(op, given)
        self.memories.update(news)
        _set(self.own, **news)
        return results

    def _holds_floats(self, name: str) -> bool:
        values = options.values_in(getattr(self.own, name))
        found = [v.dtype if isinstance(v, Tensor) else BY_NATIVE[v.dtype] for v in values]
        return any(map(is_inexact, found))

    def __flops__(self, *arrays: Any) -> int:
        return self.own.__flops__(*arrays)

    def _drop_intermediates(self) -> None:
        _set(self.own, **dict.fromkeys(self._intermediates))
        self.memories.update(dict.fromkeys(self._intermediates))

    def _take_intermediates(self, twin: Any) -> None:
        _set(self.own, **{name: getattr(twin.own, name) for name in twin._intermediates})
        self.memories.update({name: twin.memories[name] for name in twin._intermediates})

    def _face(self) -> Operation:
        return self.own

    def _fresh(self) -> Operation:
        return options.with_attributes(type(self.own), options.attributes(self.own))


def _set(op: Operation, /, **values: Any) -> None:
    for name, value in values.items():
        object.__setattr__(op, name, value)  # also on a frozen dataclass


def _protected(values: tuple[Any, ...]) -> tuple[Any, ...]:
    """Return arguments on which the user's `*=` cannot reach the arrays of the graph."""

    def protect(value: Any) -> Any:
        if isinstance(value, Tensor):
            return wrap(protect(value._array), value._history)
        return kind_of(value).protected(value) if is_array(value) else value

    return tuple([_tree.mapped(protect, v) if type(v) is tuple else protect(v) for v in values])


@functools.lru_cache(maxsize=256)
def _hiding(cls: type, names: tuple[str, ...]) -> type:
    """Return a subclass on which reading these attributes raises."""

    def refuse(name: str, op: Operation) -> NoReturn:
        raise RuntimeError(
            f"its __grad__ reads the intermediate self.{name}, which create_graph=True would hold "
            "constant, giving a wrong second derivative. Recompute it from the inputs there, "
            "and use it in __grad_cpu__ or __grad_gpu__ instead."
        )

    members: dict[str, Any] = {name: property(functools.partial(refuse, name)) for name in names}
    return type(cls.__name__, (cls,), {**members, "__slots__": (), "__module__": cls.__module__})

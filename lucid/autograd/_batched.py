"""Running operations and their gradient rules on a batch of examples.

An operation is batched in the first of these ways that it offers: its examples are folded into an
axis that it has anyway, it has a `__batch__` rule, it is composed of others, or it is looped.
"""

import functools
import operator
from itertools import compress, count
from typing import Any

import numpy as np

from lucid._backend.kinds import is_array, kind_of
from lucid._backend.types import Array
from lucid._backend.wrapped import (
    Batched,
    Level,
    Unbatchable,
    Wrapped,
    namespace_for,
    run,
    run_gradient_rule,
    taken_apart,
)
from lucid._graph.modes import is_closed
from lucid._ops.batching import Flags
from lucid._ops.joining import Stack
from lucid._ops.levels import Batch, Boundary
from lucid._ops.views import Slice
from lucid._tensor.levels import on_tensors, require_alike
from lucid.autograd._wrapped import WrappedKind


def _is_batch(level: Level, value: Any) -> bool:
    return isinstance(value, Batched) and value.level is level


def _example(level: Level, index: int, value: Any) -> Any:
    if type(value) is tuple:
        return tuple([_example(level, index, item) for item in value])
    if not _is_batch(level, value):
        return value
    (whole,) = value.parts
    return whole[index, ...] if type(whole) is np.ndarray else run(Slice((index,)), whole)


def _joined(level: Level, name: str, parts: Any) -> Any:
    """Return the batch of some arrays, or the one value that stands for each."""
    if isinstance(parts[0], tuple | list):
        return tuple([_joined(level, name, column) for column in zip(*parts, strict=True)])
    if not is_array(parts[0]):
        return parts[0]
    require_alike(name, parts)
    parts = [np.asarray(part) if isinstance(part, np.generic) else part for part in parts]
    return Batched(level, run(Stack(0), *parts))


def _twin(op: Any) -> Any:
    twin = op._fresh()
    twin.needs_input_grad = op.needs_input_grad
    return twin


def _news(op: Any, twin: Any) -> list[str]:
    """Name the attributes that running a twin has set."""
    own = vars(op)
    return [name for name, value in vars(twin).items() if own.get(name, own) is not value]


def _looped(op: Any, level: Level, arrays: tuple[Any, ...]) -> Any:
    if not level.size:
        raise Unbatchable(f"vmap: {op.name()} cannot run on a batch of no examples")
    twins = [_twin(op) for _ in range(level.size)]
    outs = [run(twin, *_example(level, index, arrays)) for index, twin in enumerate(twins)]
    for name in _news(op, twins[0]):
        values = [getattr(twin, name) for twin in twins]
        setattr(op, name, _joined(level, op.name(), values) if is_array(values[0]) else values[0])
    return _joined(level, op.name(), outs)


class _Fold:
    """A twin of an operation, which takes all examples as one larger input."""

    def __init__(self, op: Any, level: Level, rows: int | None) -> None:
        self.op, self.level, self.size = _twin(op), level, level.size or 0
        #: The length of the axis that the examples join, or None if they stay an axis of their own.
        self.rows = rows

    def into(self, x: Any) -> Any:
        if type(x) is tuple or x is None:
            return x and tuple(map(self.into, x))
        shape = x.shape
        if isinstance(x, Batched) and x.level is self.level:
            (x,) = x.parts
            if self.rows is None:
                return x
        xp, shape = kind_of(x).xp, shape if self.rows is None else (self.rows, *shape[1:])
        if x.shape != (self.size, *shape):
            x = xp.broadcast_to(x, (self.size, *shape))
        return x if self.rows is None else xp.reshape(x, (self.size * self.rows, *shape[1:]))

    def out_of(self, x: Any) -> Any:
        if type(x) is tuple or x is None:
            return x and tuple(map(self.out_of, x))
        if self.rows is not None:
            x = kind_of(x).xp.reshape(x, (self.size, self.rows, *x.shape[1:]))
        return Batched(self.level, x)

    def forward(self, op: Any, arrays: tuple[Any, ...]) -> Any:
        own, length = op._per_example, self.size * (self.rows or 1)
        out = run(self.op, *[self.into(x) if place in own else x for place, x in enumerate(arrays)])
        for name in _news(op, self.op):
            value = getattr(self.op, name)
            fits = is_array(value) and value.shape[:1] == (length,)
            setattr(op, name, self.out_of(value) if fits else value)
        op._fold = self
        if op._intermediates:
            op.save(_fold=self)
        return self.out_of(out)

    def rule(self, op: Any, needs: Flags, grad: Any, saved: tuple[Any, ...]) -> tuple[Any, ...]:
        """Return the gradients in `needs`. Those of shared inputs are summed over the examples."""
        own, twin = (*op._per_example, "out"), self.op._copy()
        twin.needs_input_grad, keys = needs, op.saves or range(len(saved))
        values = [self.into(x) if keys[i] in own else x for i, x in enumerate(saved)]
        found = run_gradient_rule(twin, self.into(grad), tuple(values))
        return tuple([self.out_of(x) if i in own and needs[i] else x for i, x in enumerate(found)])


class BatchedKind(WrappedKind):
    def forward_at(self, top: Wrapped, op: Any, arrays: tuple[Any, ...]) -> Any:
        if isinstance(op, Boundary) and op.is_reached(top):
            return op.cpu(*arrays)
        level, own = top.level, op._per_example
        flags, parts, kind = taken_apart(level, arrays)
        if own and {*compress(count(), flags)}.issubset(own) and op._can_fold(*arrays):
            rows = None if op._takes_stacks else arrays[own[0]].shape[0]
            out = _Fold(op, level, rows).forward(op, arrays)
        elif (out := op.__batch__(kind.xp, flags, *parts)) is not NotImplemented:
            is_one = type(out) is not tuple
            out = Batched(level, out) if is_one else tuple([Batched(level, x) for x in out])
        elif op._composed is not None:
            out = on_tensors(functools.partial(op._composed, self.tensors), *arrays)
        else:
            out = _looped(op, level, arrays)
        if arrays[0] is not None:
            op.source = arrays[0].shape[:]  # which many rules keep, and all in this sense
        return out

    def rule_at(self, top: Wrapped, op: Any, grad: Any, saved: tuple[Any, ...]) -> Any:
        level = top.level
        if type(op) is Batch and op.level is level:
            return grad.parts
        if op._runs_users_code and not op._calls_hooks:
            return self._rule_in_a_loop(op, level, grad, saved)
        if op._is_view and op._rule_goes_behind:
            return _rule_behind(op, level, grad)
        fold, needs = getattr(op, "_fold", None), op.needs_input_grad
        if fold is None or fold.level is not level or not _are_arrays(saved):
            return super().rule_at(top, op, grad, saved)
        # While the level is open, each example wants its own gradient of a shared input.
        rest = tuple([need and i not in op._per_example for i, need in enumerate(needs)])
        if not any(rest) or is_closed(level):
            return fold.rule(op, needs, grad, saved)
        twin = op._copy()
        twin.needs_input_grad = rest
        others = super().rule_at(top, twin, grad, saved)
        folded = tuple(map(operator.ne, needs, rest))
        found = fold.rule(op, folded, grad, saved) if any(folded) else [None] * len(needs)
        return tuple([b if flag else a for a, b, flag in zip(found, others, rest, strict=True)])

    def _rule_in_a_loop(self, op: Any, level: Level, grad: Any, saved: tuple[Any, ...]) -> Any:
        rows = []
        for index in range(level.size or 0):
            found = run_gradient_rule(op, *_example(level, index, (grad, saved)))
            rows.append(found if isinstance(found, tuple | list) else (found,))
        return tuple(_column(level, op, list(column)) for column in zip(*rows, strict=True))


def _column(level: Level, op: Any, grads: list[Array | None]) -> Any:
    sample = next((grad for grad in grads if grad is not None), None)
    if is_array(sample):
        grads = [namespace_for(sample).zeros_like(sample) if x is None else x for x in grads]
    return _joined(level, op.name(), grads)


def _rule_behind(view: Any, level: Level, grad: Batched) -> tuple[Array]:
    """Run the rule of a view once, as that of the same view of the whole batch."""
    twin = view._behind(level.size)
    twin.source = (level.size, *getattr(view, "source", ()))
    return (Batched(level, run_gradient_rule(twin, grad.parts[0], ())[0]),)


def _are_arrays(saved: tuple[Any, ...]) -> bool:
    """Tell whether none of the saved values has been overwritten."""
    for value in saved:
        if not (_are_arrays(value) if type(value) is tuple else value is None or is_array(value)):
            return False
    return True


BatchedKind.serve(Batched)

"""Running operations and their gradient rules on a batch of examples.

An operation is batched in the first of these ways that it offers: its examples are folded into an
axis that it has anyway, it has a `__batch__` rule, it is composed of others, or it is looped.
"""

import functools
from typing import Any

import numpy as np

from lucid import _tree
from lucid._backend.kinds import is_array
from lucid._backend.types import Array, Namespace
from lucid._backend.wrapped import (
    Batched,
    Level,
    Unbatchable,
    kind_for,
    namespace_for,
    outermost,
    run,
)
from lucid._graph.modes import is_closed
from lucid._ops.batching import Flags
from lucid._ops.joining import Stack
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
        shape = x.shape if self.rows is None else (self.rows, *x.shape[1:])
        x = x.parts[0] if _is_batch(self.level, x) else x
        xp = namespace_for(x)
        x = x if x.shape == (self.size, *shape) else xp.broadcast_to(x, (self.size, *shape))
        return x if self.rows is None else xp.reshape(x, (self.size * self.rows, *shape[1:]))

    def out_of(self, x: Any) -> Any:
        if type(x) is tuple or x is None:
            return x and tuple(map(self.out_of, x))
        if self.rows is not None:
            x = namespace_for(x).reshape(x, (self.size, self.rows, *x.shape[1:]))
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

    def rule(self, op: Any, needs: Flags, grad: Any, saved: tuple[Any, ...]) -> list[Any]:
        """Return the gradients in `needs`. Those of shared inputs are summed over the examples."""
        own, twin = (*op._per_example, "out"), self.op._copy()
        twin.needs_input_grad, keys = needs, op.saves or range(len(saved))
        values = tuple(
            [self.into(x) if key in own else x for key, x in zip(keys, saved, strict=False)]
        )
        grad = self.into(grad)
        found = kind_for((grad, values)).rule(twin, grad, values)
        return [
            self.out_of(x) if place in own and needs[place] else x for place, x in enumerate(found)
        ]


class BatchedKind(WrappedKind):
    def forward(self, op: Any, arrays: tuple[Any, ...]) -> Any:
        top = outermost(arrays)
        assert top is not None
        if self.is_reached(op, top):
            return op.cpu(*arrays)
        out = self._batch(op, top.level, arrays)
        if arrays[0] is not None:
            op.source = tuple(arrays[0].shape)  # which many rules keep, and all in this sense
        return out

    def _batch(self, op: Any, level: Level, arrays: tuple[Any, ...]) -> Any:
        flags = tuple([isinstance(x, Batched) and x.level is level for x in arrays])
        if op._per_example and _folds(op, flags, arrays):
            rows = None if op._takes_stacks else arrays[op._per_example[0]].shape[0]
            return _Fold(op, level, rows).forward(op, arrays)
        parts = [x.parts[0] if flags[place] else x for place, x in enumerate(arrays)]
        xp: Namespace = kind_for(parts).xp
        out = op.__batch__(xp, flags, *parts)
        if out is not NotImplemented:
            return (
                tuple(Batched(level, x) for x in out) if type(out) is tuple else Batched(level, out)
            )
        if op._composed is not None:
            return on_tensors(functools.partial(op._composed, self.tensors), *arrays)
        return _looped(op, level, arrays)

    def rule(self, op: Any, grad: Any, saved: tuple[Any, ...]) -> Any:
        top = outermost((grad, saved))
        assert top is not None
        if op._runs_users_code:
            return self._rule_in_a_loop(op, top.level, grad, saved)
        fold, needs = vars(op).get("_fold"), op.needs_input_grad
        if fold is None or fold.level is not top.level or not _are_arrays(saved):
            return super().rule(op, grad, saved)
        # While the level is open, each example wants its own gradient of a shared input.
        rest = tuple(
            [
                need and i not in op._per_example and not is_closed(top.level)
                for i, need in enumerate(needs)
            ]
        )
        folded = tuple([need and not other for need, other in zip(needs, rest, strict=True)])
        found = fold.rule(op, folded, grad, saved) if any(folded) else [None] * len(needs)
        if not any(rest):
            return tuple(found)
        twin = op._copy()
        twin.needs_input_grad = rest
        others = super().rule(twin, grad, saved)
        return tuple([b if flag else a for a, b, flag in zip(found, others, rest, strict=True)])

    def _rule_in_a_loop(self, op: Any, level: Level, grad: Any, saved: tuple[Any, ...]) -> Any:
        rows = []
        for index in range(level.size or 0):
            one = _example(level, index, (grad, saved))
            found = kind_for(one).rule(op, *one)
            rows.append(found if isinstance(found, tuple | list) else (found,))
        return tuple(_column(level, op, list(column)) for column in zip(*rows, strict=True))


def _column(level: Level, op: Any, grads: list[Array | None]) -> Any:
    sample = next((grad for grad in grads if grad is not None), None)
    if is_array(sample):
        grads = [namespace_for(sample).zeros_like(sample) if x is None else x for x in grads]
    return _joined(level, op.name(), grads)


def _folds(op: Any, flags: Flags, arrays: tuple[Any, ...]) -> bool:
    shared = [flag for place, flag in enumerate(flags) if place not in op._per_example]
    return not any(shared) and op._can_fold(*arrays)


def _are_arrays(saved: tuple[Any, ...]) -> bool:
    """Tell whether none of the saved values has been overwritten."""
    return all(value is None or is_array(value) for value in _tree.leaves(saved))


BatchedKind.serve(Batched)

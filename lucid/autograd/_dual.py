"""Running operations and their gradient rules in forward mode.

A tangent comes from the first of these that an operation offers: it is linear in some inputs, it
has a `__jvp__` rule, or its gradient rule is transposed.
"""

import functools
from typing import Any

import numpy as np

from lucid._backend.dtypes import dtype_of, is_inexact
from lucid._backend.types import Array
from lucid._backend.wrapped import Dual, Wrapped, innermost, kind_for, namespace_for, run
from lucid._graph.modes import call_with, state
from lucid._ops.conversion import Cast
from lucid._ops.levels import Boundary
from lucid.autograd._transposing import transposed
from lucid.autograd._wrapped import WrappedKind

_EXPORTS = (
    "takes values out with numpy(), item() or tolist(), so forward mode cannot differentiate it"
)


class DualKind(WrappedKind):
    def forward_at(self, top: Wrapped, op: Any, arrays: tuple[Any, ...]) -> Any:
        if isinstance(op, Boundary) and op.is_reached(top):
            return op.cpu(*arrays)
        level = top.level
        pairs = [x.parts if isinstance(x, Dual) and x.level is level else (x, None) for x in arrays]
        values, tangents = zip(*pairs, strict=True)
        moving = tuple([tangent is not None for tangent in tangents])
        if op._stops or not any(moving) or not state.passes_tangents(top):
            out, slope = run(op, *values), None
        else:
            out, slope = _both(op, values, tangents, moving)
        if type(out) is not tuple:
            return _packed(level, out, slope)
        slopes = slope or [None] * len(out)
        return tuple([_packed(level, *pair) for pair in zip(out, slopes, strict=True)])

    def rule_at(self, top: Wrapped, op: Any, grad: Any, saved: tuple[Any, ...]) -> Any:
        exports = state.exports
        found = super().rule_at(top, op, grad, saved)
        if state.exports != exports:
            raise RuntimeError(f"its rule {_EXPORTS}")
        return found


def _both(op: Any, values: Any, tangents: Any, moving: tuple[bool, ...]) -> tuple[Any, Any]:
    needs = op.needs_input_grad
    try:  # some operations keep what their rule needs only on request
        op.needs_input_grad = tuple(map(any, zip(moving, needs or moving, strict=True)))
        out = run(op, *values)
        if not any(map(is_inexact, map(dtype_of, out if type(out) is tuple else (out,)))):
            return out, None
        op.needs_input_grad = moving
        return out, call_with(functools.partial(_tangent, op, values, tangents, out), in_rule=True)
    finally:
        op.needs_input_grad = needs


def _tangent(op: Any, values: tuple[Any, ...], tangents: tuple[Any, ...], out: Any) -> Any:
    xp, exports = namespace_for(values, tangents), state.exports
    slope = op.__jvp__(xp, tangents, out, *values)
    if slope is not NotImplemented:
        if state.exports != exports and any(map(state.has_tangent, (*values, *tangents))):
            raise RuntimeError(f"jvp: the rule for the tangent of {op.name()} {_EXPORTS}")
        return slope
    linear = range(len(values)) if op._linear is ... else op._linear
    if all(place in linear for place, tangent in enumerate(tangents) if tangent is not None):
        return run(
            op._fresh(),
            *[
                _or_zeros(x, t) if i in linear else x
                for i, (x, t) in enumerate(zip(values, tangents, strict=True))
            ],
        )
    return transposed(op, values, tangents, out)


def _or_zeros(value: Any, tangent: Any) -> Any:
    return tangent if tangent is not None or value is None else _zeros(value)


def _zeros(like: Array) -> Array:
    plain = innermost(like)
    return kind_for([plain]).xp.zeros(tuple(like.shape), like.dtype)


def _packed(level: Any, value: Array, tangent: Any) -> Array:
    if not is_inexact(dtype_of(value)):
        return value
    while isinstance(tangent, Dual) and tangent.level.number >= level.number:
        tangent = tangent.parts[0]  # a user's rule has read a tensor from outside
    if tangent is not None:
        tangent = np.asarray(tangent) if isinstance(tangent, np.generic) else tangent
        if tangent.dtype != value.dtype:
            tangent = run(Cast(dtype_of(value)), tangent)
        if tangent.shape != value.shape:
            tangent = namespace_for(tangent).broadcast_to(tangent, tuple(value.shape))
    return Dual(level, value, tangent)


DualKind.serve(Dual)

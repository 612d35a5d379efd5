"""Carrying out a `Write` on the memory of tensors. `writes.py` looks after their history."""

import threading
from typing import Any

import numpy as np

from lucid._backend.gpu import track
from lucid._backend.kinds import MLX, NUMPY, kind_of
from lucid._backend.memory import has_other_holders
from lucid._backend.types import Array
from lucid._backend.wrapped import (
    Wrapped,
    batch_levels,
    innermost,
    kind_for,
    outermost,
    run,
)
from lucid._graph import write_log
from lucid._graph.modes import call_with, kernel_context, state
from lucid._ops.views import Put, positions
from lucid._tensor import aliasing, levels
from lucid._tensor.base import Tensor, wrap

#: Held while a tensor may take another array, so that no thread writes to the old one.
_moving = threading.RLock()


def is_saved(tensor: Tensor) -> bool:
    """Tell whether the graph, or a passing reader, is the only other holder of its memory."""
    if not (kind_of(tensor._data).mutable and aliasing.is_alone(tensor)):
        return False
    alias = tensor._alias
    return has_other_holders([tensor._array, *([alias.storage.array] if alias else ())])


def claim(tensor: Tensor) -> object:
    """Move a tensor off memory that only the graph shares, so that the saved value survives.

    While the caller keeps the result, other threads count it as an alias, and do not move it.
    """
    with _moving:
        if is_saved(tensor):
            aliasing.alias_of(tensor).storage.lay_out()
        return aliasing.alias_of(tensor).storage


def overwrite(op: Any, args: tuple[Any, ...]) -> None:
    """Run a `Write`: in place and logged where the kind of array allows, or else by new arrays."""
    kind, targets = kind_of(args[0]._data), args[: op._targets]
    if outermost([arg._array for arg in args if isinstance(arg, Tensor)]):
        args = _unwrapped(
            op, args, [arg._array if isinstance(arg, Tensor) else arg for arg in args]
        )
        kind = kind_for([arg._array for arg in args if isinstance(arg, Tensor)])
    in_place = kind.mutable and op.in_place
    with _moving:
        held = [claim(target) for target in targets if in_place and op.claims]
        for target in targets:
            if (alias := target._alias) is not None and alias.steps:
                _refuse_overlap(target, op.call)
        arrays = [_writable(t, op.call) if in_place else t._array for t in targets]
        arrays += [arg._array if isinstance(arg, Tensor) else arg for arg in args[op._targets :]]
        if in_place:
            for region in op.regions(*arrays):
                write_log.log_write(region, op.call)
        else:
            work = (
                (levels.written, op, targets, arrays)
                if kind.wraps
                else (kind.forward, op, tuple(arrays))
            )
            results = kernel_context().run(*work)
            for target, array in zip(targets, results, strict=True):
                _replace(target, array)
        now = write_log.tick()
        for target in targets:
            target._written = now
            if target._alias is not None:
                target._alias.storage.written = now
    if in_place:
        kernel_context().run(NUMPY.overwrite, op, arrays)
    del held


def _unwrapped(op: Any, args: tuple[Any, ...], arrays: list[Any]) -> tuple[Any, ...]:
    """Return plain operands, if the write changes only plain values."""
    if outermost(arrays[: op._targets]) or any(map(batch_levels, arrays)):
        return args
    if op._passes_tangents and any(
        state.has_tangent(x) and state.passes_tangents(x) for x in arrays
    ):
        return args
    return tuple(
        wrap(innermost(x)) if isinstance(x, Wrapped) else arg
        for arg, x in zip(args, arrays, strict=True)
    )


def take_array(target: Tensor, array: Array) -> None:
    """Give other memory to a tensor that is alone, and all of its storage."""
    target._data, target._written = array, write_log.tick()
    if (alias := target._alias) is not None:
        alias.storage.array, alias.storage.written = array, target._written


def _replace(target: Tensor, array: Array) -> None:
    if (alias := target._alias) is None:
        target._data = array
        return

    def put(old: Array, steps: aliasing.Steps) -> Array:
        return levels.kept(old, call_with(lambda: run(Put(steps), old, array), in_rule=True))

    steps: Any = alias.steps
    if stops := [place for place, step in enumerate(steps) if step._stops]:
        cut = stops[-1] + 1  # a detached tensor has tangents of its own, as it has a history
        steps[cut - 1].written = put(alias.view(steps[:cut]), steps[cut:])
    alias.storage.array = put(alias.storage.array, steps)
    alias.storage.stamp += 1
    if kind_of(alias.storage.array) is MLX:
        track(alias.storage.array)


def _writable(target: Tensor, name: str) -> np.ndarray:
    array = target._array
    if array.flags.writeable:
        return array
    storage = aliasing.alias_of(target).storage
    if not storage.array.flags.writeable:
        if storage.pinned:
            raise RuntimeError(f"{name}: this tensor shares a read-only NumPy array; .clone() it")
        storage.lay_out()
    array = target._array.view()
    array.flags.writeable = True  # NumPy locks every view of a broadcast array
    return array


def _refuse_overlap(target: Tensor, name: str) -> None:
    assert target._alias is not None
    steps, base = target._alias.steps, target._alias.storage.array.shape
    if any(step._may_overlap for step in steps):
        places = positions(base, steps)
        if places.size > np.prod(base) or np.unique(places).size < places.size:
            raise RuntimeError(
                f"{name}: cannot write to a view of shape {target.shape} of a tensor of shape "
                f"{tuple(base)}, because several of its elements share one location. "
                "Call .clone() first, or write to the original tensor."
            )

"""Tensors inside `vmap` and forward mode: entering and leaving a level, and writing."""

import contextlib
import functools
from collections.abc import Callable, Iterator, Sequence
from typing import Any, TypeVar, cast

from lucid import _tree
from lucid._backend.kinds import is_array
from lucid._backend.wrapped import (
    Level,
    Unbatchable,
    batch_levels,
    levels_of,
    run,
)
from lucid._graph import write_log
from lucid._graph.modes import call_with, inner_observers, state
from lucid._ops.joining import Stack, Unstack
from lucid._ops.levels import Batch, Part, Revalued, Unbatch
from lucid._tensor.aliasing import last_write
from lucid._tensor.base import Tensor, TensorBase, wrap
from lucid._tensor.generator import default_generator

_Function = TypeVar("_Function", bound=Callable[..., Any])


@contextlib.contextmanager
def opened(level: Level) -> Iterator[Level]:
    level.tick, outer = write_log.tick(), state.levels
    try:
        state.levels = (*outer, level)
        yield level
    finally:
        state.levels, level.is_open = outer, False


def on_tensors(function: Callable[..., Any], *values: Any) -> Any:
    """Call a function of tensors on arrays, with nothing recorded or observed."""
    given = [*map(as_tensors, values)]
    found = call_with(
        lambda: function(*given), recording=False, observers=inner_observers(), in_rule=True
    )
    return _as_arrays(found)


def as_tensors(value: Any) -> Any:
    if type(value) in (tuple, list):
        return type(value)(map(as_tensors, value))
    return wrap(value) if is_array(value) else value


def _as_arrays(value: Any) -> Any:
    if isinstance(value, Tensor):
        return value._array
    if value is None or (items := _tree.children(value)) is None:
        return value
    return _tree.rebuilt(value, map(_as_arrays, items))


def batch(level: Level, x: Tensor) -> Tensor:
    if x._data.shape[:1] != (level.size,):
        raise RuntimeError(
            f"vmap: expected a first axis of {level.size} examples, got shape {x.shape}"
        )
    return TensorBase._record(Batch(level), x)


def unbatch(level: Level, x: Tensor) -> Tensor:
    return TensorBase._record(Unbatch(level), x)


def lifted(x: Tensor, levels: Sequence[Level]) -> Tensor:
    """Return a tensor with a value for each example of these levels, so that each can change."""
    for level in levels:
        x = x if level in batch_levels(x._data) else batch(level, unbatch(level, x))
    return x


def like_all(x: Tensor, others: Any) -> Tensor:
    """Return a new tensor as one that can take the values of any of `others`."""
    found = _tree.leaves(others, Tensor) if state.levels else ()
    return lifted(x, [level for other in found for level in batch_levels(other._data)])


def part(level: Level, x: Tensor, place: int) -> Tensor:
    """Return the value of a tensor in forward mode, at place 0, or its tangent."""
    found = TensorBase._record(Part(level, place), x)
    if found._node is not None:  # its gradient must be one for each example, like the other's
        spread = [each for each in levels_of(x._data) if each.size is not None and each.is_open]
        found = lifted(found, spread)
    return found


def without(level: Level, x: Tensor) -> Tensor:
    """Return the value of a tensor in forward mode, or the tensor if it is not in that level."""
    return call_with(lambda: part(level, x, 0), in_rule=True) if level in levels_of(x._array) else x


def current(x: Any) -> Any:
    """Return an operand without the levels that have closed."""
    own = getattr(x._array.shape, "levels", ()) if isinstance(x, Tensor) else ()
    if not (closed := [level for level in own if not level.is_open]):
        return x
    # Under `jacfwd` only tangents are batched. A gradient could not pass back through those.
    is_tracked = state.recording and x._history is not None
    if any(each.size is not None for each in closed if is_tracked or each in batch_levels(x._data)):
        raise RuntimeError(
            "vmap: this tensor was made inside vmap, and stands for a whole batch. "
            "Return it from the function instead of keeping it."
        )
    for level in closed:
        x = x if level.size is not None else without(level, x)
    return x


def newest_batch(values: Any) -> Level | None:
    found = [level for x in _tree.leaves(values, Tensor) for level in batch_levels(x._current)]
    return max(found, key=lambda level: level.number, default=None)


def exposed(level: Level, values: Sequence[Any]) -> tuple[list[Any], tuple[bool, ...]]:
    """Give the tensors that vary or are tracked an axis of examples. Tell which have one."""
    flags = tuple(
        isinstance(x, Tensor)
        and (level in levels_of(x._array) or (state.recording and x._history is not None))
        for x in values
    )
    return [unbatch(level, x) if flag else x for x, flag in zip(values, flags, strict=True)], flags


def outside(level: Level, work: Callable[[], Any]) -> Any:
    """Return `work()`, whose random draws are its own and not a batch of them."""
    is_own = level.randomness == "different"
    return call_with(
        work, levels=tuple(each for each in state.levels if each is not level or not is_own)
    )


def rewinder(randomness: str, streams: dict[Any, Any]) -> Callable[[], None]:
    """Return a function that makes the draws start again, if all examples share them."""
    now = {each: each.numpy.bit_generator.state for each in (default_generator, *streams)}

    def rewind() -> None:
        for generator, position in (streams | now).items() if randomness == "same" else ():
            generator.numpy.bit_generator.state = position

    return rewind


def _take_write(name: str, level: Level, x: Tensor, values: Callable[[], Tensor]) -> None:
    """Pass on to an argument what a user's operation wrote into its stand-in."""
    if level not in batch_levels(x._array):
        raise Unbatchable(f"vmap: {name} writes to an argument that is not batched")
    x.copy_(values())


def on_whole_batch(level: Level, name: str, rule: Callable[..., Any], values: Sequence[Any]) -> Any:
    """Return `rule(flags, *values)`, where the values that `flags` marks have all the examples."""
    (whole, flags), start = exposed(level, values), write_log.tick()
    result = outside(level, lambda: rule(flags, *whole))
    for x, stand_in in zip(values, whole, strict=True):
        if stand_in is not x and last_write(stand_in) > start:
            _take_write(name, level, x, functools.partial(batch, level, stand_in))
    return result


def for_each_example(level: Level, name: str, function: Callable[..., Any], *values: Any) -> Any:
    """Batch a function of tensors by calling it on one example after another."""
    if not level.size:
        raise Unbatchable(f"vmap: {name} cannot run on a batch of no examples")
    whole, flags = exposed(level, values)
    columns = [
        TensorBase._record(Unstack(), x) if flag else [x] * level.size
        for x, flag in zip(whole, flags, strict=True)
    ]
    rewind, start = rewinder(level.randomness, level.streams), write_log.tick()

    def one(index: int) -> Any:
        rewind()
        return function(*[column[index] for column in columns])

    def joined(*parts: Any) -> Any:
        if not isinstance(parts[0], Tensor):
            return parts[0]
        require_alike(name, parts)
        return batch(level, TensorBase._record(Stack(0), *parts))

    results = outside(level, lambda: [*map(one, range(level.size or 0))])
    for x, column in zip(values, columns, strict=True):
        if isinstance(x, Tensor) and max(map(last_write, column)) > start:
            _take_write(name, level, x, functools.partial(joined, *column))
    return _tree.refilled(results[0], map(joined, *map(_tree.leaves, results)))


def batched_or_looped(rule: Callable[..., Any], *values: Any) -> Any:
    """Call a user's rule on tensors: on a whole batch at once, unless it needs single examples."""
    try:
        return rule(*values)
    except Unbatchable:
        if (level := newest_batch(values)) is None:
            raise

    def one(*leaves: Any) -> Any:
        return batched_or_looped(rule, *_tree.refilled(values, leaves, Tensor))

    return for_each_example(level, "the rule", one, *_tree.leaves(values, Tensor))


def looping(function: _Function) -> _Function:
    """Let a function that reads the values of some arguments take batches of those, by a loop."""

    @functools.wraps(function)
    def call(*args: Any, **kwargs: Any) -> Any:
        if not state.levels:
            return function(*args, **kwargs)
        return batched_or_looped(lambda given, named: function(*given, **named), args, kwargs)

    return cast(_Function, call)


def require_alike(name: str, parts: Sequence[Any]) -> None:
    if len({tuple(x.shape) for x in parts}) > 1:
        raise Unbatchable(f"vmap: the shape of the result of {name} differs between examples")


def varied_levels(name: str) -> list[Level]:
    """List the levels whose examples each want random numbers of their own."""
    if any(level.randomness == "error" for level in state.levels):
        raise RuntimeError(
            f"vmap: {name} draws random numbers. Pass randomness='different' to vmap for each "
            "example to have its own, or 'same' for all to share them."
        )
    return [level for level in state.levels if level.randomness == "different"]


class SharedWithNumpy(RuntimeError):
    """A tangent was to be written to memory that cannot move."""


def written(op: Any, targets: Sequence[Tensor], arrays: Sequence[Any]) -> list[Any]:
    """Return the new arrays of the targets of a `Write`."""
    if not op._passes_tangents:
        raise Unbatchable(f"{op.call}: it cannot change a tensor of vmap or of forward mode")
    for target in targets:
        own = batch_levels(target._array)
        if any(level not in own for x in arrays for level in batch_levels(x)):
            raise Unbatchable(
                f"vmap: {op.call} would write a whole batch into a tensor that is not batched. "
                "Make that tensor with new_zeros or zeros_like of a batched one, or use the form "
                "of the call that returns a new tensor."
            )
        if target._alias is not None and target._alias.storage.pinned:
            raise SharedWithNumpy(
                f"{op.call}: NumPy shares this tensor, so it cannot hold a tangent"
            )

    def compute(*tensors: Any) -> list[Tensor]:
        results = op.forward(TensorBase._namespaces[targets[0].device], *tensors)
        return [
            lifted(new.clone(), batch_levels(old._data))
            for new, old in zip(results, tensors, strict=False)
        ]

    return [*map(kept, arrays, on_tensors(compute, *arrays))]


def kept(old: Any, new: Any) -> Any:
    """Return what replaces an array. `no_grad` hides a write from tangents, as from gradients."""
    if state.passes_tangents(old):
        return new
    return call_with(lambda: run(Revalued(), old, new), in_rule=True)

"""`record`: the one way in which operations run on tensors, and join the graph.

Computations, views, writes, new tensors, random draws and optimizer steps all pass it.
"""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from lucid._backend import numpy_xp
from lucid._backend.dtypes import dtype_of, is_inexact
from lucid._backend.kinds import NUMPY, Kind, is_array, kind_of
from lucid._backend.memory import owner
from lucid._backend.types import Array
from lucid._backend.wrapped import outermost
from lucid._backend.wrapped import run as run_on_arrays
from lucid._graph import Dtypes, Node, Operation, link, write_log
from lucid._graph.modes import kernel_context, observed, state
from lucid._native import extension
from lucid._ops.arithmetic import Elementwise
from lucid._ops.levels import Boundary
from lucid._tensor import levels
from lucid._tensor.aliasing import Alias, History, Storage, tie_view
from lucid._tensor.arguments import broadcast
from lucid._tensor.base import Tensor, TensorBase, wrap
from lucid._tensor.custom import Custom, batched
from lucid._tensor.overwriting import overwrite
from lucid._tensor.promotion import conform, narrowed


def record_in_python(op: Operation, *args: Any) -> Any:
    """Run `op` on tensors, and give its result a node if a gradient may flow."""
    if not state.in_rule and outermost([x._data for x in args if isinstance(x, Tensor)]):
        args = _without_closed_levels(op, args)
    if not type(op)._builtin:
        if level := levels.newest_batch(args):
            return batched(op, level, args)
        op = Custom(op)
    elif op.needs_input_grad:  # an earlier call's node has this one
        op = op._fresh()
    half = None
    if not op._targets:
        for observer in state.observers:
            args = observer.prepare(op, args)
        args, half = conform(op, args)
    work = run_in_python if NUMPY.tracers else run  # the twin goes past the kind
    result = observed("forward", functools.partial(work, op, *args), op, args)
    return result if half is None else narrowed(result, half)


def _without_closed_levels(op: Operation, args: tuple[Any, ...]) -> tuple[Any, ...]:
    is_own = type(op)._builtin
    if is_own and (op._is_view or isinstance(op, Boundary)):
        return args
    kept = op._targets if is_own else 0
    return (*args[:kept], *map(levels.current, args[kept:]))


def run_in_python(op: Operation, *args: Any) -> Any:
    """Do what is left of `record`, once the arguments have the right device and dtypes."""
    if op._targets:
        return overwrite(op, args)
    kind: Kind = NUMPY
    inputs = list(args)
    parents: list[Any] = [None] * len(args)
    for place, arg in enumerate(args):
        if isinstance(arg, Tensor):
            inputs[place] = arg._array
            kind, parents[place] = kind_of(arg._data), arg._node if state.recording else None
    arrays = tuple(inputs)
    op.needs_input_grad = tuple([parent is not None for parent in parents])
    top = outermost(arrays)
    try:
        out = kernel_context().run((kind_of(top) if top else op._kind or kind).forward, op, arrays)
    except ValueError:
        _explain(op, arrays)
        raise
    return _as_tensors(op, args, arrays, tuple(parents), out)


def _as_tensors(
    op: Any, args: tuple[Any, ...], inputs: tuple[Any, ...], parents: tuple[Any, ...], out: Any
) -> Any:
    """Wrap what an operation returned, and link it into the graph."""
    if type(out) is tuple:
        outs: tuple[Array, ...] = ()
        for part in out:
            outs += (_unshared(op, part, inputs + outs),)
        call: Any = link(op, parents, inputs, outs) if any(parents) else None
        return tuple(
            wrap(part, call.output(index) if call and is_inexact(dtype_of(part)) else None)
            for index, part in enumerate(outs)
        )
    out = out if op._is_view else _unshared(op, out, inputs)
    tracked = any(parents) and is_inexact(dtype_of(out))
    result = wrap(out, link(op, parents, inputs, out) if tracked else None)
    if op._is_view:
        tie_view(result, args[0], op, inputs[0])
    return result


def _unshared(op: Operation, out: Any, others: tuple[Any, ...]) -> Array:
    """Return a result as an array with memory of its own, which a later write may change."""
    if not is_array(out):
        raise TypeError(f"{op.name()}: forward must return arrays, got {type(out).__name__}")
    if kind_of(out) is not NUMPY:
        return out
    root = owner(out := np.asarray(out))
    shared = any(type(other) is np.ndarray and owner(other) is root for other in others)
    return numpy_xp.copy(out) if shared or not out.flags.writeable else out


def _explain(op: Operation, inputs: tuple[Any, ...]) -> None:
    """Raise Lucid's own error, if NumPy or MLX failed because shapes do not broadcast."""
    if isinstance(op, Elementwise):
        broadcast(op.name(), *[array.shape for array in inputs if is_array(array)])


def node_of(result: Any) -> Node | None:
    """Return the node of the call that gave a result, for an observer."""
    if type(result) is not tuple:
        return None if result is None else result._node
    return next((part._node.parents[0] for part in result if part._node), None)


def _native_twins() -> Any:
    """The twins take NumPy arrays, wrapped or not, and `record`'s only with nothing to convert.

    They hand all other calls, and observed ones, to the functions here, and odd results to
    `_as_tensors`.
    """
    return extension.recorder(
        record_in_python, run_in_python, _as_tensors, _explain, tie_view, write_log.log_write,
        TensorBase, Node, Alias, Storage, History, state, kernel_context(), write_log.tick, NUMPY,
        numpy_xp, Dtypes.AS_GIVEN, Dtypes.MATCH, Boundary, run_on_arrays,
    )  # fmt: skip


record: Callable[..., Any]
run: Callable[..., Any]
record, run = (record_in_python, run_in_python) if extension is None else _native_twins()
TensorBase._record = staticmethod(record)  # for the modules that this one imports

"""Running an operation on tensors, and linking it into the graph.

`record` and `_run` are the whole story. `_run_view`, `record1` and `record2` shorten it for
Lucid's own operations on the CPU, where each check is paid hundreds of times in a training step.
"""

from typing import Any

import numpy as np
from numpy import ndarray

from lucid._backend import numpy_xp
from lucid._backend.dtypes import dtype_of, is_inexact
from lucid._backend.gpu import launch, share_extremes
from lucid._backend.namespaces import is_array
from lucid._backend.types import Array
from lucid._graph import Dtypes, Node, Operation
from lucid._graph.clock import owner
from lucid._graph.modes import kernel_context, observed, state
from lucid._graph.operation import protected
from lucid._ops.arithmetic import Elementwise
from lucid._tensor.aliasing import tie_view
from lucid._tensor.arguments import broadcast
from lucid._tensor.base import Tensor, wrap
from lucid._tensor.promotion import conform, narrowed

FLOAT32, FLOAT64 = np.dtype(np.float32), np.dtype(np.float64)
_KEEP_NUMBERS = (Dtypes.AS_GIVEN, Dtypes.MATCH)
_new = object.__new__


def record(op: Operation, args: tuple[Any, ...]) -> Any:
    """Run `op` on tensors, and make it the node of its result if a gradient may flow."""
    observers = state.observers
    if not observers:
        if op._is_view and type(args[0]._data) is ndarray and not op._retypes:  # type: ignore[attr-defined]
            return _run_view(op, args[0])
        if _ready(op, args):
            return _run(op, args)
    for observer in observers:
        args = observer.prepare(op, args)
    args, half = conform(op, args)
    if any(isinstance(arg, Tensor) and arg.dtype.is_complex for arg in args):
        op._plain = False
    result = observed("forward", op, args, lambda: _run(op, args)) if observers else _run(op, args)
    return result if half is None else narrowed(result, half)


def _ready(op: Operation, args: tuple[Any, ...]) -> bool:
    """Tell, quickly, whether `conform` would change nothing."""
    floats = None
    for arg in args:
        if isinstance(arg, Tensor):
            data = arg._data
            if (dtype := data.dtype) is floats:
                continue
            if floats is None and (dtype is FLOAT32 or dtype is FLOAT64):
                floats = dtype
            elif not (type(data) is ndarray and dtype.kind in "bi" and op._dtypes in _KEEP_NUMBERS):
                return False
        elif arg is not None:
            return False
    return True


def _run_view(op: Any, x: Tensor) -> Tensor:
    a = x._data if x._alias is None else x._array
    step, out = op, op.cpu(a)
    result = wrap(out)
    if x._node is not None and state.recording:
        step = op._copy()
        op.needs_input_grad = (True,)
        op._link((x._node,), (a,), out)
        result._node = op
    tie_view(result, x, step)
    return result


def _run(op: Operation, args: tuple[Any, ...]) -> Any:
    recording, on_cpu = state.recording, True
    arrays, parents, needs = [], [], []
    for arg in args:
        parent = None
        if isinstance(arg, Tensor):
            array = arg._data if arg._alias is None else arg._array
            on_cpu = type(array) is ndarray
            if recording:
                parent = arg._node
        else:
            array = arg
        arrays.append(array)
        parents.append(parent)
        needs.append(parent is not None)
    inputs = tuple(arrays)
    op.needs_input_grad = tuple(needs)
    before, given = (None, inputs) if op._builtin else (_options(op), protected(inputs))
    step = op._copy() if op._is_view else None
    try:
        if not on_cpu:
            out = kernel_context().run(_run_on_gpu, op, given)
        elif op._skips_cpu:
            out = kernel_context().run(op.forward, numpy_xp, *inputs)
        else:
            out = kernel_context().run(op.cpu, *given)
    except ValueError:
        _explain(op, inputs)
        raise
    if before is not None:
        op._adopt_attributes(before)
    tracked = True in needs
    if type(out) is tuple:
        return _several(op, tuple(parents), inputs, out, tracked)
    if step is None:
        out = _unshared(op, out, inputs)
    node = None
    if tracked and (out.dtype is FLOAT32 or is_inexact(dtype_of(out))):
        node = op
        op._link(tuple(parents), inputs, out)
        if out.dtype is not FLOAT32 and dtype_of(out).is_complex:
            op._plain = False
    result = wrap(out, node)
    if step is not None:
        tie_view(result, args[0], step)  # type: ignore[arg-type]
    return result


def _options(op: Operation) -> dict[str, Any]:
    """Return the attributes of a custom operation, none of which may need a gradient."""
    for name, value in vars(op).items():
        if isinstance(value, Tensor) and state.recording and value._history is not None:
            raise TypeError(
                f"{op.name()}: self.{name} requires grad, but only the arguments of the call get "
                "gradients. Pass it as one, or keep its .detach()."
            )
    return dict(vars(op))


def _run_on_gpu(op: Operation, inputs: tuple[Any, ...]) -> Any:
    out = launch(op.gpu, *inputs)
    if op._is_view and out.size == inputs[0].size and not op._may_overlap:  # type: ignore[attr-defined]
        share_extremes(inputs[0], out)
    return out


def _several(
    op: Operation,
    parents: tuple[Node | None, ...],
    inputs: tuple[Any, ...],
    outs: tuple[Any, ...],
    tracked: bool,
) -> tuple[Tensor, ...]:
    arrays: tuple[Array, ...] = ()
    for out in outs:
        arrays += (_unshared(op, out, inputs + arrays),)
    if tracked:
        op._link(parents, inputs, arrays)
    return tuple(
        wrap(array, op._output(index) if tracked and is_inexact(dtype_of(array)) else None)
        for index, array in enumerate(arrays)
    )


def _unshared(op: Operation, out: Any, others: tuple[Any, ...]) -> Array:
    """Return a result as an array with memory of its own, which a later write may change."""
    if type(out) is not ndarray:
        if not is_array(out):
            raise TypeError(f"{op.name()}: forward must return arrays, got {type(out).__name__}")
        return np.asarray(out) if isinstance(out, np.generic | ndarray) else out
    if out.base is None:
        for other in others:
            if other is out:
                return out.copy()
        return out
    root = owner(out)
    shared = any(type(other) is ndarray and owner(other) is root for other in others)
    return numpy_xp.copy(out) if shared or not out.flags.writeable else out


def _explain(op: Operation, inputs: tuple[Any, ...]) -> None:
    """Raise Lucid's own error, if NumPy or MLX failed because shapes do not broadcast."""
    if isinstance(op, Elementwise):
        broadcast(op.name(), *[array.shape for array in inputs if is_array(array)])


def record1(op: Operation, x: Tensor) -> Tensor:
    """`record` for an operation that makes one fresh array of the dtype of its one input."""
    a = x._data if x._alias is None else x._array
    if (a.dtype is not FLOAT32 and a.dtype is not FLOAT64) or state.observers:
        return record(op, (x,))
    run = kernel_context().run
    out = run(op.forward, numpy_xp, a) if op._skips_cpu else run(op.cpu, a)
    result = _new(x._public)
    result._data = out if type(out) is ndarray else (out := np.asarray(out))
    result._alias = None
    if x._node is not None and state.recording:
        op.needs_input_grad = (True,)
        op._link((x._node,), (a,), out)
        result._node = op
    else:
        result._node = None
    return result


def record2(op: Operation, x: Tensor, y: Any) -> Tensor:
    """`record` for an operation that makes one fresh array of the dtype of its two inputs."""
    if not isinstance(y, Tensor):
        return record(op, (x, y))
    a = x._data if x._alias is None else x._array
    b = y._data if y._alias is None else y._array
    dtype = a.dtype
    if b.dtype is not dtype or (dtype is not FLOAT32 and dtype is not FLOAT64) or state.observers:
        return record(op, (x, y))
    run = kernel_context().run
    try:
        out = run(op.forward, numpy_xp, a, b) if op._skips_cpu else run(op.cpu, a, b)
    except ValueError:
        _explain(op, (a, b))
        raise
    result = _new(x._public)
    result._data = out if type(out) is ndarray else (out := np.asarray(out))
    result._alias = None
    first, second = x._node, y._node
    if (first is not None or second is not None) and state.recording:
        op.needs_input_grad = (first is not None, second is not None)
        op._link((first, second), (a, b), out)
        result._node = op
    else:
        result._node = None
    return result

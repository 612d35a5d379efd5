"""PyTorch's way to define an operation: `forward` and `backward` on tensors."""

import contextlib
import functools
import inspect
import itertools
import weakref
from collections.abc import Callable
from typing import Any, NamedTuple, cast

from lucid import _tree
from lucid._backend.dtypes import dtype_of, is_inexact
from lucid._backend.kinds import is_array
from lucid._backend.types import Array, Namespace
from lucid._backend.wrapped import Level, outermost, tangent_levels
from lucid._graph import Complex, Leaf, Node, Operation, link, write_log
from lucid._graph.modes import Observer, call_with, callers_context, no_grad, state
from lucid._graph.spoiled import Refusal, Spoiled
from lucid._ops.levels import WithoutTangents
from lucid._tensor import Tensor, levels
from lucid._tensor.aliasing import last_write
from lucid._tensor.recording import record
from lucid._tensor.writes import assign
from lucid.autograd._context import FunctionCtx, in_backward, is_overwritten
from lucid.autograd._vmap import spread

wrap = Tensor._wrap
_signature = functools.lru_cache(256)(inspect.signature)
_INNER = "uses a saved value that is neither an input nor an output of forward"


class Function:
    """An operation defined by static `forward(ctx, *inputs)` and `backward(ctx, *grads)`.

    It has higher derivatives if `backward` uses tensor operations on saved inputs and outputs.
    Otherwise asking for one raises.

    >>> class Square(lucid.autograd.Function):
    ...     @staticmethod
    ...     def forward(ctx, x):
    ...         ctx.save_for_backward(x)
    ...         return x * x
    ...     @staticmethod
    ...     def backward(ctx, grad):
    ...         return 2 * ctx.saved_tensors[0] * grad
    >>> x = lucid.tensor(3.0, requires_grad=True)
    >>> lucid.autograd.grad(Square.apply(x), x).item()
    6.0
    """

    @staticmethod
    def forward(*args: Any, **kwargs: Any) -> Any:
        """Compute the outputs. It takes no `ctx` if the class defines `setup_context`."""
        raise NotImplementedError("an autograd.Function must define forward")

    @staticmethod
    def setup_context(ctx: Any, inputs: tuple[Any, ...], output: Any) -> None:
        """Fill `ctx` after `forward` has run."""

    @staticmethod
    def backward(*args: Any, **kwargs: Any) -> Any:
        """Return one gradient, or None, for each input."""
        raise NotImplementedError("this autograd.Function defines no backward")

    #: Accepted as in PyTorch. With no `vmap` of its own, a function runs on one example at a time.
    generate_vmap_rule = False

    @staticmethod
    def jvp(*args: Any, **kwargs: Any) -> Any:
        """Return the outputs' tangents, given `(ctx, *tangents)`. By default, `backward` serves."""
        raise NotImplementedError("this autograd.Function defines no jvp")

    @staticmethod
    def vmap(*args: Any, **kwargs: Any) -> Any:
        """Return `(outputs, out_dims)` for a whole batch, given `(info, in_dims, *inputs)`."""
        raise NotImplementedError("this autograd.Function defines no vmap")

    @classmethod
    def apply(cls, *args: Any, **kwargs: Any) -> Any:
        """Run `forward`, and record it as one node. Keywords take their places in its signature."""
        takes_ctx = cls.setup_context is Function.setup_context
        if kwargs or not takes_ctx:
            bound = _signature(cls.forward).bind(*[None] * takes_ctx, *args, **kwargs)
            bound.apply_defaults()
            if kwargs.keys() & bound.kwargs.keys():
                raise TypeError(f"{cls.__name__}.apply: forward cannot take keyword-only arguments")
            args = bound.args[takes_ctx:]
        if outermost([arg._data for arg in args if isinstance(arg, Tensor)]):
            args = args if state.in_rule else tuple(map(levels.current, args))
            if level := levels.newest_batch(args):
                return _batched(cls, level, args)
        call = _Call(cls, args)
        found = record(call, *[arg if isinstance(arg, Tensor) else None for arg in args])
        return call.outputs_for(found, args)


class _VmapInfo(NamedTuple):
    batch_size: int | None
    randomness: str


def _batched(function: type[Function], level: Level, args: tuple[Any, ...]) -> Any:
    if function.vmap is Function.vmap:
        return levels.for_each_example(level, function.__name__, function.apply, *args)

    def rule(flags: tuple[bool, ...], *whole: Any) -> Any:
        dims = tuple([0 if flag else None for flag in flags])
        return function.vmap(_VmapInfo(level.size, level.randomness), dims, *whole)

    outputs, out_dims = levels.on_whole_batch(level, function.__name__, rule, args)
    pairs = zip(_tree.leaves(outputs), spread("out_dims", out_dims, outputs), strict=True)
    found = [y if dim is None else levels.batch(level, y.movedim(dim, 0)) for y, dim in pairs]
    return _tree.refilled(outputs, found)


def once_differentiable(backward: Callable[..., Any]) -> Callable[..., Any]:
    """Mark a `backward` that has no derivative of its own, so that asking for one raises."""
    return no_grad()(backward)


class _Slot(NamedTuple):
    """Stands for a tensor of a call: an input, an output or an intermediate."""

    kind: str
    position: int


def _position(tensor: Tensor | None, among: Any) -> int | None:
    return next((index for index, other in enumerate(among) if other is tensor), None)


def _slot(tensor: Tensor | None, inputs: list[Any], outputs: list[Any]) -> Any:
    """Return the slot of an input or an output, and anything else as it is."""
    for kind, among in (("in", inputs), ("out", outputs)) if tensor is not None else ():
        if (position := _position(tensor, among)) is not None:
            return _Slot(kind, position)
    return tensor


def _is_rewritten(tensor: Tensor, since: int) -> bool:
    """Tell whether a write has outdated the history of a computed tensor."""
    base = tensor._node if tensor._alias is None else tensor._alias.history.node
    return not (base is None or isinstance(base, Leaf)) and last_write(tensor) > since


class _Call(Operation):
    """One call of a `Function`. It keeps the saved tensors as arrays, like any node."""

    _complex = Complex.OWN
    _runs_users_code, _is_transparent, _repeats = True, True, False
    #: Whether forward mode is running its rule to transpose it, which uses up one of its levels.
    _is_transposed = False

    def __init__(self, function: type[Function], args: tuple[Any, ...]) -> None:
        self.function, self.args, self.callers = function, args, callers_context()
        #: In how many levels of forward mode the inputs move.
        self._depth = len(
            {each for x in args if isinstance(x, Tensor) for each in tangent_levels(x._array)}
        )

    def __getattr__(self, name: str) -> Any:
        """As in PyTorch, `grad_fn` shows the attributes of `ctx`."""
        if name.startswith("_") or vars(self).get("context") is None:
            raise AttributeError(f"this grad_fn has no attribute {name!r}")
        return getattr(self.context, name)

    def _call_forward(self, ctx: FunctionCtx, inputs: tuple[Any, ...]) -> Any:
        if self.function.setup_context is Function.setup_context:
            return self.function.forward(ctx, *inputs)
        returned = self.function.forward(*inputs)
        self.function.setup_context(ctx, inputs, returned)
        return returned

    def name(self) -> str:
        return self.function.__name__

    def forward(self, xp: Namespace, *arrays: Array) -> Any:
        inputs = tuple(
            arg if array is None or array is arg._data else wrap(array)
            for arg, array in zip(self.args, arrays, strict=True)
        )
        ctx, start = FunctionCtx(), write_log.tick()
        ctx.needs_input_grad = self.needs_input_grad
        needs = zip(self.args, self.needs_input_grad, strict=True)
        self.input_nodes = tuple([arg._history if need else None for arg, need in needs])
        work = functools.partial(vars(self).pop("callers").run, self._call_forward, ctx, inputs)
        returned = call_with(work, recording=False)
        args, self.args, self.returns_tuple = self.args, (), isinstance(returned, tuple)
        items = returned if self.returns_tuple else (returned,)
        outputs = [item for item in items if isinstance(item, Tensor)]
        count = itertools.count()
        self.layout = [_Slot("out", next(count)) if isinstance(i, Tensor) else i for i in items]
        returned_inputs = [out for out in outputs if _position(out, inputs) is not None]
        ctx._dirty = (*ctx._dirty, *(t for t in returned_inputs if _is_rewritten(t, start)))
        self.dirty = {_position(t, outputs): _position(t, inputs) for t in ctx._dirty}
        if None in (*self.dirty, *self.dirty.values()):
            raise RuntimeError(f"{self.name()}: mark_dirty takes inputs that forward also returns")
        self.constant = [_position(tensor, outputs) for tensor in ctx._constant]
        self._zero_fills = ctx._materialize
        intact = [t if isinstance(t, Tensor) and last_write(t) < start else None for t in inputs]
        for source in self.dirty.values():
            intact[source] = None  # type: ignore[index]
        self._keep_saved(ctx.saved_tensors, intact, outputs)
        for_forward = vars(ctx).pop("_for_forward", ctx.saved_tensors)
        if any(input is not arg for input, arg in zip(inputs, args, strict=True)):  # forward mode
            self.for_forward = [_slot(t, intact, outputs) for t in for_forward]
            whole = {id(input): arg for input, arg in zip(intact, args, strict=True)}
            for name, value in vars(ctx).items():
                if _tree.leaves(value, Tensor) and name[0] != "_":
                    vars(ctx)[name] = _tree.mapped(lambda t: whole.get(id(t), t), value, Tensor)
            intact = [t if t is None else arg for t, arg in zip(intact, args, strict=True)]
        self._keep_attributes(ctx, intact)
        return tuple(out._array if out._alias is None else xp.copy(out._array) for out in outputs)

    def _keep_saved(self, tensors: tuple[Any, ...], inputs: list[Any], outputs: list[Any]) -> None:
        """Keep what `save_for_backward` was given. `inputs` lacks those that `forward` changed."""
        saves: list[int | str] = []
        inner: list[tuple[Array, Node | None, Tensor]] = []

        def slot(tensor: Tensor) -> _Slot:
            if (source := _position(tensor, inputs)) is not None:
                saves.append(source)
                return _Slot("in", len(saves) - 1)
            if (result := _position(tensor, outputs)) is not None:
                saves.append("out")
                return _Slot("out", result)
            inner.append((tensor._array, tensor._history, tensor))
            return _Slot("inner", len(inner) - 1)

        self.slots = [None if tensor is None else slot(tensor) for tensor in tensors]
        self.saves, self.inner = tuple(saves), inner
        self.originals = [None if tensor is None else weakref.ref(tensor) for tensor in inputs]
        if inner:
            self.save(inner=inner)

    def _keep_attributes(self, ctx: FunctionCtx, inputs: list[Any]) -> None:
        """Keep the context itself, whose attributes stay the user's own objects."""
        dirty = ctx._dirty
        for name in ("saved_tensors", "_dirty", "_constant"):
            vars(ctx).pop(name, None)
        held = _tree.leaves(vars(ctx), Tensor)
        others = [t._array for t in held if _position(t, inputs) is None]
        values = filter(is_array, _tree.leaves((self.inner, others, vars(ctx))))
        self.uses_intermediates = any(is_inexact(dtype_of(array)) for array in values)
        self.context, self.held = ctx, [t for t in held if _position(t, dirty) is None]
        if held:
            self.save(context=ctx, held=self.held)
        self.time = write_log.tick()

    def _take_intermediates(self, twin: Any) -> None:
        super()._take_intermediates(twin)
        self.time = twin.time

    def outputs_for(self, results: tuple[Tensor, ...], args: tuple[Any, ...]) -> Any:
        """Put the recorded results in the form that `forward` returned."""
        tensors = [t.detach_().detach() if i in self.constant else t for i, t in enumerate(results)]
        for result, source in self.dirty.items():
            tensors[result] = assign(args[source], tensors[result].clone(), self.name())  # type: ignore[index]
        items = [tensors[i.position] if isinstance(i, _Slot) else i for i in self.layout]
        return tuple(items) if self.returns_tuple else items[0]

    def _restored(self, slot: _Slot, saved: tuple[Any, ...]) -> Tensor:
        """Return a saved tensor: the very one, unless it has taken other values or history."""
        assert self.saves is not None
        if slot.kind == "out":
            return _as_tensor(saved[self.saves.index("out")][slot.position])
        original: Tensor | None
        if slot.kind == "inner":
            array, node, original = self.inner[slot.position]
        else:
            source = cast(int, self.saves[slot.position])
            array, node = _as_tensor(saved[slot.position])._data, self.input_nodes[source]
            original = reference() if (reference := self.originals[source]) else None
        if original is not None and original._array is array and original._history is node:
            return original
        return wrap(array, node)

    def __jvp__(self, xp: Namespace, tangents: Any, *values: Any) -> Any:
        if self.function.jvp is Function.jvp:
            return NotImplemented
        if self._depth > 1 and (self.uses_intermediates or _tree.leaves(self.for_forward, Tensor)):
            raise RuntimeError(
                f"there is no second derivative, because the jvp of {self.name()} {_INNER}"
            )
        rule = functools.partial(levels.batched_or_looped, self._tangents)
        return levels.on_tensors(rule, tangents, *values)

    def _tangents(self, tangents: Any, outputs: Any, *inputs: Any) -> tuple[Any, ...]:
        among = {"in": inputs, "out": outputs}
        saved = [among[s.kind][s.position] if isinstance(s, _Slot) else s for s in self.for_forward]
        given = [
            t.clone()
            if t is not None
            else x.new_zeros(x.shape)
            if x is not None and self._zero_fills and is_inexact(x.dtype)
            else None
            for t, x in zip(tangents, inputs, strict=True)
        ]
        with in_backward(self.context, tuple(saved), self.needs_input_grad) as ctx:
            results = self.function.jvp(ctx, *given)
        results = results if isinstance(results, tuple) else (results,)
        if len(results) != len(self.layout):
            raise RuntimeError(
                f"{self.name()}: jvp gave {len(results)} tangents for {len(self.layout)} outputs"
            )
        return tuple(
            t for t, item in zip(results, self.layout, strict=True) if isinstance(item, _Slot)
        )

    def __grad__(self, xp: Namespace, grads: tuple[Any, ...], *saved: Any) -> tuple[Any, ...]:
        if self.uses_intermediates and self._depth > self._is_transposed:
            raise RuntimeError(
                f"there is no second derivative, because the backward of {self.name()} {_INNER}"
            )
        writes = [value._write for value in _tree.leaves(saved, Spoiled)]
        writes += [write_log.write_since(array, self.time) for array, *_ in self.inner]
        if write := next(filter(None, writes), None):
            raise Refusal.after(write)
        for tensor in self.held:
            if is_overwritten(tensor, self.time):
                raise Refusal(
                    f"a tensor of shape {tensor.shape} that it keeps on ctx was changed since. "
                    "Keep a .clone(), or move the write after backward."
                )
        tensors = tuple(slot and self._restored(slot, saved) for slot in self.slots)
        # Copies, because `backward` may write to them, and tracked, to see what depends on them.
        given = [None if grad is None else _own_copy(_as_tensor(grad)) for grad in grads]
        arguments = [
            given[item.position] if isinstance(item, _Slot) else None for item in self.layout
        ]
        exports = state.exports
        moving = [
            t._data for t in (*tensors, *self.held) if t is not None and tangent_levels(t._data)
        ]
        with (
            in_backward(self.context, tensors, self.needs_input_grad) as ctx,
            _Recomputation(self.name(), moving) if moving else contextlib.nullcontext(),
        ):
            results = self.function.backward(ctx, *arguments)
        results = list(results) if isinstance(results, tuple | list) else [results]
        while len(results) > len(self.input_nodes) and results[-1] is None:
            results.pop()
        for result in results:
            if not (result is None or isinstance(result, Tensor)):
                raise TypeError(
                    f"backward must return tensors or None, got {type(result).__name__}"
                )
        if not state.recording:
            return tuple(None if result is None else result._array for result in results)
        left = state.exports > exports
        return tuple(None if r is None else self._guarded(r, given, left) for r in results)

    def _guarded(self, result: Tensor, grads: list[Tensor | None], left_graph: bool) -> Tensor:
        """Make differentiating a gradient raise, if its graph would miss part of the truth."""
        if self.uses_intermediates and state.walk is not None:  # forward mode only transposes it
            reason = _INNER
        elif left_graph:
            reason = "takes values out of the graph, with numpy(), item() or tolist()"
        elif result._history is None:  # even zeros may have a slope, as at a minimum
            reason = (
                "does not compute its result with recorded tensor operations. "
                "If that gradient is always zero, return None."
            )
        else:
            return result
        guard = _NoDerivative(f"the backward of {self.name()} {reason}")
        parents = (*self.input_nodes, *(grad._history for grad in grads if grad is not None))
        return wrap(result._array, link(guard, parents, (), result._array))


class _Recomputation(Observer):
    """Refuses a `backward` that detaches values with tangents, and then runs a backward pass."""

    def __init__(self, name: str, moving: list[Array]) -> None:
        self.name, self.moving, self.has_detached = name, moving, False

    def forward(self, op: Any, args: tuple[Any, ...], run: Callable[[], Any]) -> Any:
        if type(op) is WithoutTangents:
            self.has_detached |= any(args[0]._data is array for array in self.moving)
        return run()

    def backward(self, node: Node, grad: Any, run: Callable[[], Any]) -> Any:
        if self.has_detached:
            raise RuntimeError(
                f"there is no second derivative, because the backward of {self.name} recomputes "
                "from detached tensors. Use lucid.func.vjp on the saved tensors there."
            )
        return run()


def _as_tensor(value: Any) -> Tensor:
    return value if isinstance(value, Tensor) else wrap(value)


def _own_copy(grad: Tensor) -> Tensor:
    if state.recording and grad._history is None and is_inexact(grad.dtype):
        grad = wrap(grad._array)
        grad._node = Leaf(grad, grad._data)
    return grad.clone()


class _NoDerivative(Operation):
    saves = ()

    def __init__(self, reason: str) -> None:
        self.reason = reason

    def name(self) -> str:
        return "Function.backward"

    def __grad__(self, xp: Namespace, grad: Any) -> Any:
        raise RuntimeError(f"there is no second derivative, because {self.reason}")

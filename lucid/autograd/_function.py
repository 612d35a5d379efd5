"""PyTorch's way to define an operation: `forward` and `backward` on tensors."""

import itertools
from collections.abc import Callable
from typing import Any, NamedTuple

from lucid._backend.dtypes import dtype_of, is_inexact
from lucid._backend.types import Array, Namespace
from lucid._graph import Complex, Leaf, Node, Operation, clock
from lucid._graph.modes import no_grad, state
from lucid._graph.operation import arrays_in
from lucid._tensor import Tensor
from lucid._tensor.aliasing import last_write
from lucid._tensor.recording import record
from lucid._tensor.writes import assign

wrap = Tensor._wrap


class FunctionCtx:
    """What `forward` hands to `backward`. Any attribute may be set on it."""

    #: For each input, whether its gradient is wanted.
    needs_input_grad: tuple[bool, ...] = ()
    #: In `backward`, what `save_for_backward` was given.
    saved_tensors: tuple[Any, ...] = ()
    _dirty: tuple[Tensor, ...] = ()
    _constant: tuple[Tensor, ...] = ()
    _materialize = True

    def save_for_backward(self, *tensors: Tensor | None) -> None:
        """Keep tensors until backward has passed, and notice if they are overwritten."""
        for tensor in tensors:
            if not (tensor is None or isinstance(tensor, Tensor)):
                raise TypeError(
                    f"save_for_backward: expected tensors, got {type(tensor).__name__}; "
                    "keep other values as attributes of ctx"
                )
        self.saved_tensors = tensors

    def mark_dirty(self, *tensors: Tensor) -> None:
        """Declare inputs that `forward` changes in place and returns."""
        self._dirty = tensors

    def mark_non_differentiable(self, *tensors: Tensor) -> None:
        """Declare outputs that carry no gradient."""
        self._constant = tensors

    def set_materialize_grads(self, value: bool) -> None:
        """With False, `backward` gets None rather than zeros for outputs that nothing used."""
        self._materialize = value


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

    @classmethod
    def apply(cls, *args: Any) -> Any:
        """Run `forward`, and record it as one node."""
        node = _FunctionNode(cls, args)
        found = record(node, tuple(arg if isinstance(arg, Tensor) else None for arg in args))
        return node.outputs_for(found, args)


def once_differentiable(backward: Callable[..., Any]) -> Callable[..., Any]:
    """Mark a `backward` that has no derivative of its own, so that asking for one raises."""
    return no_grad()(backward)


class _Slot(NamedTuple):
    """Stands for a tensor that a context keeps: an input, an output or an intermediate."""

    kind: str
    position: int


def _replaced(value: Any, kind: type, replace: Callable[[Any], Any]) -> Any:
    if isinstance(value, kind):
        return replace(value)
    if type(value) in (tuple, list):
        return type(value)(_replaced(item, kind, replace) for item in value)
    if type(value) is dict:
        return {key: _replaced(item, kind, replace) for key, item in value.items()}
    return value


def _position(tensor: Tensor, among: Any) -> int | None:
    return next((index for index, other in enumerate(among) if other is tensor), None)


def _is_rewritten(tensor: Tensor, since: int) -> bool:
    """Tell whether a write has outdated the history of a computed tensor."""
    base = tensor._node if tensor._alias is None else tensor._alias.history.node
    return not (base is None or isinstance(base, Leaf)) and last_write(tensor) > since


class _FunctionNode(Operation):
    """One call of a `Function`. It keeps the context's tensors as arrays, like any node."""

    _complex = Complex.OWN
    _hides_intermediates = False  # `_guarded` refuses their second derivative instead

    def __init__(self, function: type[Function], args: tuple[Any, ...]) -> None:
        self.function = function
        self.args = args

    def name(self) -> str:
        return self.function.__name__

    def forward(self, xp: Namespace, *arrays: Array) -> Any:
        inputs = tuple(
            arg if array is None or array is arg._data else wrap(array)
            for arg, array in zip(self.args, arrays, strict=True)
        )
        ctx, start = FunctionCtx(), clock.tick()
        ctx.needs_input_grad = self.needs_input_grad
        with no_grad():
            if self.function.setup_context is Function.setup_context:
                returned = self.function.forward(ctx, *inputs)
            else:
                returned = self.function.forward(*inputs)
                self.function.setup_context(ctx, inputs, returned)
        self.args, self.returns_tuple = (), isinstance(returned, tuple)
        items = returned if self.returns_tuple else (returned,)
        outputs = [item for item in items if isinstance(item, Tensor)]
        count = itertools.count()
        self.layout = [_Slot("out", next(count)) if isinstance(i, Tensor) else i for i in items]
        returned_inputs = [out for out in outputs if _position(out, inputs) is not None]
        ctx._dirty = (*ctx._dirty, *(t for t in returned_inputs if _is_rewritten(t, start)))
        self._keep_context(ctx, inputs, outputs)
        return tuple(out._array if out._alias is None else xp.copy(out._array) for out in outputs)

    def _keep_context(
        self, ctx: FunctionCtx, inputs: tuple[Any, ...], outputs: list[Tensor]
    ) -> None:
        saves: list[int | str] = []
        inner: list[Array] = []

        def slot(tensor: Tensor) -> _Slot:
            source, result = _position(tensor, inputs), _position(tensor, outputs)
            if source is not None and _position(tensor, ctx._dirty) is None:
                saves.append(source)
                return _Slot("in", len(saves) - 1)
            if result is not None:
                saves.append("out")
                return _Slot("out", result)
            inner.append(tensor._array)
            return _Slot("inner", len(inner) - 1)

        self.dirty = {_position(t, outputs): _position(t, inputs) for t in ctx._dirty}
        if None in (*self.dirty, *self.dirty.values()):
            raise RuntimeError(f"{self.name()}: mark_dirty takes inputs that forward also returns")
        self.constant = [_position(tensor, outputs) for tensor in ctx._constant]
        self._zero_fills = ctx._materialize
        self.context = {
            name: _replaced(value, Tensor, slot)
            for name, value in vars(ctx).items()
            if name not in ("_dirty", "_constant")
        }
        self.saves = tuple(saves)
        self.inner = inner
        if inner:
            self.save(inner=inner)

    def _link(self, parents: tuple[Node | None, ...], inputs: tuple[Any, ...], out: Any) -> None:
        super()._link(parents, inputs, out)
        self.input_nodes = parents

    def outputs_for(self, results: tuple[Tensor, ...], args: tuple[Any, ...]) -> Any:
        """Put the recorded results in the form that `forward` returned."""
        tensors = [t.detach_() if i in self.constant else t for i, t in enumerate(results)]
        for result, source in self.dirty.items():
            tensors[result] = assign(args[source], tensors[result].clone(), self.name())  # type: ignore[index]
        items = [tensors[i.position] if isinstance(i, _Slot) else i for i in self.layout]
        return tuple(items) if self.returns_tuple else items[0]

    def __grad__(self, xp: Namespace, grads: tuple[Any, ...], *saved: Any) -> tuple[Any, ...]:
        def tensor_of(value: Any) -> Any:
            return value if value is None or isinstance(value, Tensor) else wrap(value)

        def restore(slot: _Slot) -> Tensor:
            if slot.kind == "out":
                return tensor_of(saved[(self.saves or ()).index("out")][slot.position])
            return tensor_of((saved if slot.kind == "in" else self.inner)[slot.position])

        ctx = FunctionCtx()
        vars(ctx).update({name: _replaced(v, _Slot, restore) for name, v in self.context.items()})
        ctx.needs_input_grad = self.needs_input_grad
        # Copies, because `backward` may write to them, and tracked, to see what depends on them.
        given = [None if grad is None else _own_copy(tensor_of(grad)) for grad in grads]
        arguments = [
            given[item.position] if isinstance(item, _Slot) else None for item in self.layout
        ]
        results = self.function.backward(ctx, *arguments)
        results = list(results) if isinstance(results, tuple | list) else [results]
        while len(results) > len(self._parents) and results[-1] is None:
            results.pop()
        for result in results:
            if not (result is None or isinstance(result, Tensor)):
                raise TypeError(
                    f"backward must return tensors or None, got {type(result).__name__}"
                )
        if not state.recording:
            return tuple(None if result is None else result._array for result in results)
        return tuple(None if result is None else self._guarded(result, given) for result in results)

    def _guarded(self, result: Tensor, grads: list[Tensor | None]) -> Tensor:
        """Make differentiating a gradient raise, if its graph would miss part of the truth."""
        if any(is_inexact(dtype_of(array)) for array in arrays_in((self.inner, self.context))):
            reason = "uses a saved value that is neither an input nor an output of forward"
        elif result._history is None and result.any():
            reason = "does not compute its result with recorded tensor operations"
        else:
            return result
        guard = _NoDerivative(f"the backward of {self.name()} {reason}")
        parents = (*self.input_nodes, *(grad._history for grad in grads if grad is not None))
        guard._link(parents, (), result._array)
        return wrap(result._array, guard)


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

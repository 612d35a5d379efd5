"""Preparing a user's function or module to be called many times, at many points."""

import contextlib
import copy
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from lucid._graph import write_log
from lucid._graph.modes import Observer, state
from lucid._tensor import Tensor
from lucid._tensor.custom import Custom
from lucid._tensor.journal import Journal
from lucid.autograd._function import _Call
from lucid.autograd._stateless import functional_call
from lucid.autograd._widening import Function, fixed, tensors_in


def is_users(op: Any) -> bool:
    """Tell whether an operation's rule comes from outside Lucid."""
    return isinstance(op, Custom | _Call)


def with_parameters(func: Any) -> tuple[Function, list[str], list[Tensor]]:
    """Return `f(*parameters, *args)` for a module or a function, with the names and values."""
    if not hasattr(func, "named_parameters"):
        return func, [], []
    module = copy.deepcopy(func)
    named = {name: p for name, p in module.named_parameters() if p.requires_grad}
    frozen = {name: p for name, p in module.named_parameters() if not p.requires_grad}
    buffers = {**dict(module.named_buffers()), **frozen}

    def call(*args: Any) -> Any:
        values = dict(zip(named, args, strict=False))
        values.update({name: fixed(buffer, tensors_in(args)) for name, buffer in buffers.items()})
        return functional_call(module, values, args[len(named) :])

    return call, [f"parameter {name!r}" for name in named], list(named.values())


class Survey(Observer):
    """A first call of a function, which shows what it uses and what it changes."""

    def __init__(self, function: Function, point: Sequence[Tensor]) -> None:
        self.original, self.start = function, write_log.tick()
        #: The tensors from outside that need a gradient, such as the weights of a model.
        self.weights: dict[int, Tensor] = {}
        self.has_users_rules = False
        with Journal() as self.journal, self:
            self.outputs = tensors_in(
                function(*[x.detach().requires_grad_().clone() for x in point])
            )
        self.journal.close()
        self.is_pure = not self.journal.has_effects()
        for generator, position in self.journal.streams.items():
            generator.set_state(position)

    def forward(self, op: Any, args: tuple[Any, ...], run: Callable[[], Any]) -> Any:
        for arg in args if state.recording else ():
            if isinstance(arg, Tensor) and arg._node and arg._node.tick < self.start:
                self.weights[id(arg)] = arg
        self.has_users_rules |= is_users(op)
        return run()

    def function(self, *args: Tensor) -> Any:
        """Call the function again, with the same random numbers, and leave no trace."""
        if self.is_pure:
            return self.original(*args)
        with self.journal.rerun(as_found=False):
            return self.original(*args)

    @contextlib.contextmanager
    def with_weights(self) -> Iterator[Function]:
        """Give `f(*weights, *args)`. The weights take each call's values until the next call."""
        weights = list(self.weights.values())
        before = [(w._array, w._node, w._alias) for w in weights]

        def call(*args: Tensor) -> Any:
            for weight, value in zip(weights, args, strict=False):
                weight._data, weight._node, weight._alias = value._array, value._node, None
            return self.function(*args[len(weights) :])

        try:
            yield call
        finally:
            for weight, slots in zip(weights, before, strict=True):
                weight._data, weight._node, weight._alias = slots

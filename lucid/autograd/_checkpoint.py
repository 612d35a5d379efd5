"""Activation checkpointing: drop what a function saved, and recompute it during backward."""

import contextlib
import weakref
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from lucid._backend.generator import default_generator
from lucid._graph import Operation, clock
from lucid._graph.modes import Observer, enable_grad, state
from lucid._tensor import Tensor
from lucid._tensor.aliasing import last_write
from lucid.autograd._rules import check_saved


class _Collector(Observer):
    """Lists the nodes that a function records, and the tensors that it takes from outside."""

    def __init__(self) -> None:
        self.nodes: list[Operation] = []
        self.outside: dict[int, Tensor] = {}
        self.made: weakref.WeakValueDictionary[int, Tensor] = weakref.WeakValueDictionary()

    def forward(self, op: Any, args: tuple[Any, ...], run: Callable[[], Any]) -> Any:
        self.outside.update({id(t): t for t in _tensors(args) if id(t) not in self.made})
        result = run()
        self.made.update({id(t): t for t in _tensors(result)})
        if op._tick:
            self.nodes.append(op)
        return result


def _tensors(value: Any) -> Iterator[Tensor]:
    if isinstance(value, Tensor):
        yield value
    elif isinstance(value, tuple | list | dict):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _tensors(item)


def _digest(result: Any) -> list[bytes]:
    """Sum the CPU results, to notice a recomputation that differs. A GPU is not waited for."""
    with np.errstate(all="ignore"):
        return [
            np.abs(t._array).sum(dtype=np.float64).tobytes() for t in _tensors(result) if t.is_cpu
        ]


@contextlib.contextmanager
def _replaying(random_state: Tensor | None, observers: tuple[Observer, ...]) -> Iterator[None]:
    random_now, observers_now = default_generator.get_state(), state.observers
    state.observers = observers
    if random_state is not None:
        default_generator.set_state(random_state)
    try:
        with enable_grad():
            yield
    finally:
        state.observers = observers_now
        default_generator.set_state(random_now)


class _Region:
    """One checkpointed call. Its nodes hold it, and it holds them weakly."""

    def __init__(self, call: Callable[[], Any], replay_random: bool) -> None:
        self.call = call
        self.random_state = default_generator.get_state() if replay_random else None
        self.observers = tuple(o for o in state.observers if o.changes_results)

    def record(self, arguments: list[Tensor]) -> Any:
        self.start = clock.tick()
        with _Collector() as collector:
            result = self.call()
        # What the function itself writes, such as running statistics, is its own business.
        steady = [t for t in collector.outside.values() if last_write(t) < self.start]
        self.inputs = [*arguments, *steady]
        self.digest = _digest(result)
        self.kinds = [(node.name(), node._shape) for node in collector.nodes]
        self.nodes = [weakref.ref(node) for node in collector.nodes]
        for node in collector.nodes:
            if node._saved is not None and (node._saved or node._extras):
                node._free()
                node._refill = self
        return result

    def __call__(self) -> None:
        """Run the function again, and move what its nodes save to the original ones."""
        for tensor in self.inputs:
            if last_write(tensor) > self.start:
                raise RuntimeError(
                    f"checkpoint: a tensor of shape {tensor.shape} that the function reads has "
                    "been overwritten since, so the function cannot be run again"
                )
        with _replaying(self.random_state, self.observers), _Collector() as collector:
            digest = _digest(self.call())
        if digest != self.digest or self.kinds != [(n.name(), n._shape) for n in collector.nodes]:
            raise RuntimeError(
                "checkpoint: the function computed something else when it was run again. It must "
                "not depend on state that changes, or on random numbers that are not replayed."
            )
        for reference, twin in zip(self.nodes, collector.nodes, strict=True):
            node = reference()
            if node is not None and node._refill is self:
                check_saved(twin)
                node._saved, node._refill, node._refilled = twin._saved, None, clock.tick()
                node.save(**{name: getattr(twin, name) for name in twin._extras})


def checkpoint(
    function: Callable[..., Any],
    *args: Any,
    use_reentrant: bool | None = None,
    preserve_rng_state: bool = True,
    **kwargs: Any,
) -> Any:
    """Return `function(*args, **kwargs)`, keeping its inputs but none of its activations.

    Backward runs the function again, with the same random numbers if `preserve_rng_state`.
    Side effects, such as updating running statistics, therefore happen twice.
    `use_reentrant` changes nothing: `autograd.grad` and higher derivatives always work.
    """
    if not state.recording:
        return function(*args, **kwargs)
    region = _Region(lambda: function(*args, **kwargs), preserve_rng_state)
    return region.record(list(_tensors((args, kwargs))))


def checkpoint_sequential(
    functions: Sequence[Callable[[Any], Any]],
    segments: int,
    input: Any,
    use_reentrant: bool | None = None,
    preserve_rng_state: bool = True,
) -> Any:
    """Run functions in turn, in `segments` runs of which all but the last are checkpointed."""
    steps = list(functions)
    if not 0 < segments <= len(steps):
        raise ValueError(f"checkpoint_sequential: cannot cut {len(steps)} steps into {segments}")

    def run(start: int, stop: int, value: Any) -> Any:
        for step in steps[start:stop]:
            value = step(value)
        return value

    size = len(steps) // segments
    last = size * (segments - 1)
    for start in range(0, last, size):
        input = checkpoint(run, start, start + size, input, preserve_rng_state=preserve_rng_state)
    return run(last, len(steps), input)

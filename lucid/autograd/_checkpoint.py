"""Activation checkpointing: drop what a function saved, and recompute it during backward."""

import contextlib
import weakref
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from lucid._backend.generator import default_generator
from lucid._backend.gpu import check_later, mx, track
from lucid._graph import BackwardError, Operation, clock
from lucid._graph.modes import Observer, enable_grad, state
from lucid._tensor import Tensor
from lucid._tensor.aliasing import last_write
from lucid.autograd._context import tensors_in
from lucid.autograd._rules import check_saved

_DIFFERS = (
    "checkpoint: the function computed something else when it was run again. It must not depend "
    "on state that changes, such as a loop's variable, or on random numbers that are not replayed."
)
#: About how many elements of a result on the GPU are compared.
_SAMPLE = 1024


class _Collector(Observer):
    """Lists the nodes that a function records, and the tensors that it takes from outside."""

    def __init__(self) -> None:
        self.nodes: list[Operation] = []
        self.last: Any = None
        self.outside: dict[int, Tensor] = {}
        self.made: weakref.WeakValueDictionary[int, Tensor] = weakref.WeakValueDictionary()

    def forward(self, op: Any, args: tuple[Any, ...], run: Callable[[], Any]) -> Any:
        self.outside.update({id(t): t for t in tensors_in(args) if id(t) not in self.made})
        result = run()
        self.last = result
        self.made.update({id(t): t for t in tensors_in(result)})
        if op._tick:
            self.nodes.append(op)
        return result

    def digests(self, result: Any) -> list[Any]:
        """Digest the function's result or, if its form hides the tensors, the last one made."""
        return list(map(_digest, list(tensors_in(result)) or tensors_in(self.last)))


def _digest(tensor: Tensor) -> Any:
    """Return enough of a result to notice a recomputation that differs: a sum, or a sample."""
    if tensor.is_cpu:
        with np.errstate(all="ignore"):
            return np.abs(tensor._array).sum(dtype=np.float64).tobytes()
    step = tensor.numel() // _SAMPLE | 1
    sample = mx.abs(tensor._array.reshape(-1)[::step]).astype(mx.float32)
    track(sample)
    return sample


def _compare(first: Any, second: Any) -> None:
    """Raise if two digests differ. A GPU is not waited for, and may add in any order."""
    if isinstance(first, bytes):
        if first != second:
            raise RuntimeError(_DIFFERS)
        return
    first, second = (mx.where(mx.isfinite(sample), sample, 0) for sample in (first, second))
    differs = (mx.sum(mx.abs(first - second)) > 0.01 * mx.sum(first)).astype(mx.int32)
    check_later("checkpoint", differs, 0, 0, lambda _: BackwardError(_DIFFERS))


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
        self.digests = collector.digests(result)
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
            digests = collector.digests(self.call())
        if self.kinds != [(node.name(), node._shape) for node in collector.nodes]:
            raise RuntimeError(_DIFFERS)
        for first, second in zip(self.digests, digests, strict=True):
            _compare(first, second)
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
    return region.record(list(tensors_in((args, kwargs))))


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

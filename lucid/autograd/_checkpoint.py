"""Activation checkpointing: drop what a function saved, and recompute it during backward."""

import weakref
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from lucid import _tree
from lucid._backend.gpu import check_later, mx, track
from lucid._graph import BackwardError, Node, write_log
from lucid._graph.modes import Observer, call_with, state
from lucid._tensor import Tensor
from lucid._tensor.aliasing import last_write
from lucid._tensor.generator import default_generator
from lucid._tensor.recording import node_of
from lucid.autograd._plan import StandIn

_DIFFERS = (
    "checkpoint: the function computed something else when it was run again. It must not depend "
    "on state that changes, such as a loop's variable, or on random numbers that are not replayed."
)
#: About how many elements of a result on the GPU are compared.
_SAMPLE = 1024


def _tensors(values: Any) -> list[Tensor]:
    return _tree.leaves(values, Tensor)


class _Collector(Observer):
    """Lists the nodes that a function records, and the tensors that it takes from outside."""

    def __init__(self) -> None:
        self.nodes: list[Node] = []
        self.last: Any = None
        self.outside: dict[int, Tensor] = {}
        self.made: weakref.WeakValueDictionary[int, Tensor] = weakref.WeakValueDictionary()

    def forward(self, op: Any, args: tuple[Any, ...], run: Callable[[], Any]) -> Any:
        self.outside.update({id(t): t for t in _tensors(args) if id(t) not in self.made})
        result = run()
        self.last = args[: op._targets] or result
        self.made.update({id(t): t for t in _tensors(result)})
        if node := node_of(result):
            self.nodes.append(node)
        return result

    def digests(self, result: Any) -> list[Any]:
        """Digest the function's result or, if its form hides the tensors, the last one made."""
        return list(map(_digest, _tensors(result) or _tensors(self.last)))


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


class _Region:
    """One checkpointed call. Its nodes hold it, and it holds them weakly."""

    def __init__(self, call: Callable[[], Any], replay_random: bool) -> None:
        self.call = call
        self.random_state = default_generator.get_state() if replay_random else None
        self.observers = tuple(o for o in state.observers if o.changes_results)

    def _run(self, observers: tuple[Observer, ...]) -> tuple[Any, _Collector]:
        collector = _Collector()
        return call_with(self.call, recording=True, observers=(*observers, collector)), collector

    def record(self, arguments: list[Tensor]) -> Any:
        self.start = write_log.tick()
        result, collector = self._run(state.observers)
        # What the function itself writes, such as running statistics, is its own business.
        steady = [t for t in collector.outside.values() if last_write(t) < self.start]
        self.inputs = [*arguments, *steady]
        self.digests = collector.digests(result)
        self.kinds = [(node.name(), node.shape) for node in collector.nodes]
        self.waiting: weakref.WeakValueDictionary[int, _Deferred] = weakref.WeakValueDictionary()
        for place, node in enumerate(collector.nodes):
            if type(node.saved) is tuple:  # else a checkpoint inside this one has dropped them
                node.free()
                if node.saved is None:
                    node.saved = self.waiting[place] = _Deferred(self)
        return result

    def run_again(self) -> None:
        """Give each node that is still waiting its twin from a second run."""
        for tensor in self.inputs:
            if last_write(tensor) > self.start:
                raise RuntimeError(
                    f"checkpoint: a tensor of shape {tensor.shape} that the function reads has "
                    "been overwritten since, so the function cannot be run again"
                )
        random_now = default_generator.get_state()
        try:
            if self.random_state is not None:
                default_generator.set_state(self.random_state)
            result, collector = self._run(self.observers)
        finally:
            default_generator.set_state(random_now)
        if self.kinds != [(node.name(), node.shape) for node in collector.nodes]:
            raise RuntimeError(_DIFFERS)
        for first, second in zip(self.digests, collector.digests(result), strict=True):
            _compare(first, second)
        for place, deferred in self.waiting.items():
            twin = collector.nodes[place]
            deferred.source = StandIn(twin, twin.op, (), twin.saved)


class _Deferred:
    """Stands for what a node saved. Calling it gives a twin of that node, which has the values."""

    def __init__(self, region: _Region) -> None:
        self.source: Any = region

    def __call__(self) -> Node:
        if isinstance(self.source, _Region):
            self.source.run_again()
        return self.source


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
    return region.record(_tensors((args, kwargs)))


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

"""Activation checkpointing: drop what a function saved, and recompute it during backward."""

import contextlib
import functools
import weakref
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from typing import Any

import numpy as np

from lucid import _tree
from lucid._backend.gpu import check_later, mx, track
from lucid._graph import BackwardError, Node
from lucid._graph.modes import Observer, call_with, state
from lucid._tensor import Tensor
from lucid._tensor.journal import Journal
from lucid._tensor.recording import node_of
from lucid.autograd._plan import StandIn

Contexts = tuple[AbstractContextManager[Any], AbstractContextManager[Any]]

_DIFFERS = (
    "checkpoint: the function computed something else when it was run again. It must not depend "
    "on state that changes, such as a loop's variable, or on random numbers that are not replayed."
)
#: About how many elements of a result on the GPU are compared.
_SAMPLE = 1024


def _tensors(values: Any) -> list[Tensor]:
    return _tree.leaves(values, Tensor)


class _Run(Observer):
    """One run of a function: the nodes that it recorded, and its result."""

    def __init__(self, call: Callable[[], Any], *observers: Observer) -> None:
        self.nodes: list[Node] = []
        self.last: Any = None
        self.depth = len(state.levels)
        observers = (*state.observers, *observers, self)
        self.result = call_with(call, recording=True, observers=observers)

    def forward(self, op: Any, args: tuple[Any, ...], run: Callable[[], Any]) -> Any:
        result = run()
        self.last = args[: op._targets] or result
        # Values inside a `vmap` or forward mode belong to that one call of it, and so are kept.
        if (node := node_of(result)) and len(state.levels) == self.depth:
            self.nodes.append(node)
        return result

    def kinds(self) -> list[tuple[str, Any]]:
        return [(node.name(), node.shape) for node in self.nodes]

    def digests(self) -> list[Any]:
        """Digest the function's result or, if its form hides the tensors, the last one made."""
        return list(map(_digest, _tensors(self.result) or _tensors(self.last)))


def _digest(tensor: Tensor) -> Any:
    """Return enough of a result to notice a recomputation that differs: a sum, or a sample."""
    if tensor.is_cpu:
        with np.errstate(all="ignore"):
            return np.abs(tensor._array).sum(dtype=np.float64).tobytes()
    if tensor.is_meta:
        return b""
    step = tensor.numel() // _SAMPLE | 1
    sample = mx.abs(tensor._array.reshape(-1)[::step]).astype(mx.float32)
    track(sample)
    return sample


def _agree(first: Any, second: Any, wait: bool) -> bool:
    """Compare two digests. A GPU may add in any order, and unless `wait` it objects only later."""
    if isinstance(first, bytes):
        return first == second
    first, second = (mx.where(mx.isfinite(sample), sample, 0) for sample in (first, second))
    differs = (mx.sum(mx.abs(first - second)) > 0.01 * mx.sum(first)).astype(mx.int32)
    if wait:
        return not differs.item()
    check_later("checkpoint", differs, 0, 0, lambda _: BackwardError(_DIFFERS))
    return True


class _Region:
    """One checkpointed call. Its nodes hold it, and it holds them weakly."""

    def __init__(self, call: Callable[[], Any], same_draws: bool, exact: bool, debug: bool) -> None:
        self.call, self.same_draws, self.exact, self.debug = call, same_draws, exact, debug
        self.observers = tuple(o for o in state.observers if o.changes_results)
        self.journal = Journal()

    def record(self, arguments: list[Tensor], contexts: Contexts) -> Any:
        first_context, self.context = contexts
        for argument in arguments:
            self.journal.note(argument)
        with first_context:
            run = _Run(self.call, self.journal)
        self.journal.close()
        self.kinds, self.digests = run.kinds(), run.digests()
        self.waiting: weakref.WeakValueDictionary[int, _Deferred] = weakref.WeakValueDictionary()
        for place, node in enumerate(run.nodes):
            if type(node.saved) is tuple:  # else a checkpoint inside this one has dropped them
                node.free()
                if node.saved is None:
                    node.saved = self.waiting[place] = _Deferred(self)
        return run.result

    def run_again(self) -> None:
        """Give each node that is still waiting its twin from a second run."""
        if (tensor := self.journal.lost()) is not None:
            raise RuntimeError(
                f"checkpoint: a tensor of shape {tensor.shape} that the function reads has "
                "been overwritten since, so the function cannot be run again"
            )
        nodes = call_with(self._twins, observers=self.observers)
        for place, deferred in self.waiting.items():
            deferred.source = StandIn(nodes[place], nodes[place].op, (), nodes[place].saved)

    def _twins(self) -> list[Node]:
        with self.context:
            if self.journal.assigns:
                # What the function set up once, as a lazy layer does, it will not set up again.
                for as_found in (True, False):
                    with contextlib.suppress(Exception):
                        return self._repeat(as_found, compare=True)
            return self._repeat(as_found=True, compare=self.exact)

    def _repeat(self, as_found: bool, compare: bool) -> list[Node]:
        with self.journal.rerun(as_found=as_found, same_draws=self.same_draws):
            run = _Run(self.call)
            pairs = zip(self.digests, run.digests(), strict=True) if compare else ()
        kinds, wait = run.kinds(), self.journal.assigns
        if kinds == self.kinds and all(_agree(*pair, wait) for pair in pairs):
            return run.nodes
        lists = [", ".join(f"{name}{shape}" for name, shape in k) for k in (self.kinds, kinds)]
        detail = "\nFirst run: {}\nSecond run: {}".format(*lists) if self.debug else ""
        raise RuntimeError(_DIFFERS + detail)


class _Deferred:
    """Stands for what a node saved. Calling it gives a twin of that node, which has the values."""

    def __init__(self, region: _Region) -> None:
        self.source: Any = region

    def __call__(self) -> Node:
        if isinstance(self.source, _Region):
            self.source.run_again()
        return self.source


def noop_context_fn() -> Contexts:
    """Return two contexts that do nothing: the default `context_fn` of `checkpoint`."""
    return contextlib.nullcontext(), contextlib.nullcontext()


def checkpoint(
    function: Callable[..., Any],
    *args: Any,
    use_reentrant: bool | None = None,
    context_fn: Callable[[], Contexts] = noop_context_fn,
    determinism_check: str = "default",
    debug: bool = False,
    early_stop: bool = True,
    preserve_rng_state: bool = True,
    **kwargs: Any,
) -> Any:
    """Return `function(*args, **kwargs)`, keeping its inputs but none of its activations.

    Backward runs the function again, with the same random numbers if `preserve_rng_state`. That
    run sees the buffers that the first one saw, and its changes to them are undone.

    `context_fn()` returns a context for each of the two runs. `determinism_check="none"` lets
    their results differ, and `debug` lists their operations if they do. `use_reentrant` and
    `early_stop` change nothing: `autograd.grad` and higher derivatives always work.
    """
    if determinism_check not in ("default", "none"):
        raise ValueError(
            f"checkpoint: determinism_check must be 'default' or 'none', got {determinism_check!r}"
        )
    call, contexts = functools.partial(function, *args, **kwargs), context_fn()
    if not state.recording or (state.levels and state.walk is None):
        with contexts[0]:
            return call()
    region = _Region(call, preserve_rng_state, determinism_check == "default", debug)
    return region.record(_tensors((args, kwargs)), contexts)


def checkpoint_sequential(
    functions: Sequence[Callable[[Any], Any]],
    segments: int,
    input: Any,
    use_reentrant: bool | None = None,
    preserve_rng_state: bool = True,
    *,
    context_fn: Callable[[], Contexts] = noop_context_fn,
    determinism_check: str = "default",
    debug: bool = False,
    early_stop: bool = True,
) -> Any:
    """Run functions in turn, in `segments` runs of which all but the last are checkpointed.

    The options are those of `checkpoint`.
    """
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
        input = checkpoint(
            run, start, start + size, input, preserve_rng_state=preserve_rng_state,
            context_fn=context_fn, determinism_check=determinism_check, debug=debug,
        )  # fmt: skip
    return run(last, len(steps), input)

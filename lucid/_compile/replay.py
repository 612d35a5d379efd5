"""A finished recording: checking that it fits a call, and carrying it out."""

import collections
import functools
import itertools
import operator
import sys
import threading
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from lucid._backend.memory import owner
from lucid._backend.twins.copy import address_of
from lucid._compile.fusing import buffers_of
from lucid._compile.memory import Buffer, Ref, span
from lucid._compile.planning import Plan
from lucid._compile.recorder import Commit, Recorder
from lucid._compile.results import rebuilt
from lucid._compile.steps import Hole, Step
from lucid._graph import write_log
from lucid._graph.modes import kernel_context
from lucid._native import extension
from lucid._tensor import Tensor
from lucid._tensor.aliasing import is_alone
from lucid._tensor.layout import reported
from lucid._tensor.overwriting import claim, is_saved, take_array

#: What a replay returns if the call must run in another way. It has then had no effect.
MISS = object()
#: The same, because another thread is replaying it, or after steps that it has taken back.
BUSY, UNDONE = object(), object()

_FORM = operator.attrgetter(
    "__class__", "_current.dtype", "_data.shape", "_data.strides", "_node.__class__",
    "_grad.__class__",
)  # fmt: skip
#: A smaller gradient's memory is not worth the checks before it is used again.
_WORTH_REUSING = 1 << 16
_BYTE = np.dtype(np.uint8)
Undo = list[Callable[[], Any]]


class _Heir(NamedTuple):
    """A space that may take the memory of an old gradient, which the call drops unread."""

    space: int
    size: int
    owner: int
    grad: int


def _is_spare(tensors: list[Tensor], heir: _Heir) -> bool:
    if sys.getrefcount(tensors[heir.grad]) > 3:  # the list, its owner, and this call
        return False
    grad = tensors[heir.grad]
    if type(grad._data) is not np.ndarray or not is_alone(grad) or is_saved(grad):
        return False
    root = owner(grad._current)
    return root.flags.writeable and span(root) == (0, heir.size) and root.nbytes == heir.size


def _is_view(tensor: Tensor) -> bool:
    return bool(tensor._alias and (tensor._alias.steps or tensor._alias.storage.pinned))


def _is_in_order(tensor: Tensor) -> bool:
    """Tell whether the strides that a tensor reports are its real ones."""
    if (alias := tensor._alias) is None:
        return tensor._data.flags.c_contiguous
    return alias.storage.pinned or alias.storage.array.flags.c_contiguous


def _rights(tensor: Tensor) -> tuple[bool, bool]:
    """Return what decides, beside its own node, whether a tensor may be written."""
    alias = tensor._alias
    return bool(alias and alias.untracked), (alias.history.node if alias else tensor._node) is None


class Before:
    """What a recording assumes of its tensors, taken before the call runs."""

    def __init__(self, tensors: list[Tensor]) -> None:
        self.forms = tuple([(*_FORM(tensor), _is_in_order(tensor)) for tensor in tensors])
        self.rights = list(map(_rights, tensors))
        #: The strides that a tensor reports decide whether `reshape` and its kin give a view.
        self.odd = [(n, reported(t).strides) for n, t in enumerate(tensors) if not _is_in_order(t)]


class Recording:
    def __init__(self, recorder: Recorder, before: Before, result: Any) -> None:
        assert recorder.reach is not None
        tracer, self.given = recorder.tracer, recorder.given
        self.guards, self.before, self.result = recorder.reach.guards, before, result
        self.find, self.guards.tensors = self.guards.finder(recorder.with_grads), []
        self.walked, self.kept = recorder.walked, recorder.kept
        #: Their ids stand in guards.
        self._reached = [x for x in recorder.reach.seen.values() if not isinstance(x, Tensor)]
        self.generators, self.user_calls = list(tracer.generators), list(tracer.user_calls.values())
        self.groups, self.lock = tuple(recorder.groups), threading.Lock()
        #: The tensors that overlap another, and how far from it they start.
        self.offsets = [
            (n, first, recorder.places[n].offset)
            for n, first in enumerate(self.groups)
            if n != first
        ]
        self.plan = plan = kernel_context().run(Plan, tracer.steps, self.given)
        self.stages = [
            (run, commit, tuple(map(plan.place, commit.outputs.refs)))
            for run, commit in plan.stages
        ]
        self.moved = sorted(
            {n for _, commit in plan.stages for n, _ in commit.moves if n < self.given}
        )
        self._note_writes(recorder)
        #: After this, the given arrays are let go, which spares an optimizer's step its log.
        self.last_use = None
        for run, commit, places in self.stages:
            if run or self.written or any(place.space < self.given for place in places):
                self.last_use = commit
        self.heirs = self._heirs(recorder)
        self.constants = kernel_context().run(plan.constants)
        self.summary, self.sizes = plan.summary(), plan.sizes
        del self.plan
        self._forget_calls()

    def _note_writes(self, recorder: Recorder) -> None:
        """Find what the steps overwrite, and what must be saved because a later step can miss."""
        steps, may_miss, may_fail = recorder.tracer.steps, False, False
        saved, self.saves_optimizer, buffers = dict[Ref, Any](), set[int](), set[Buffer]()
        for step in reversed(steps):
            if type(step) is Step:
                may_miss, may_fail = may_miss or step.may_miss, may_fail or not step.is_pure
                outer = [ref for ref in step.writes if ref.buffer.given is not None]
                saved.update(dict.fromkeys(outer if may_fail else ()))
                buffers.update(ref.buffer for ref in outer)
            elif may_miss and step.optimizer:
                self.saves_optimizer.add(id(step))
        self.saved = tuple(map(self.plan.place, saved))
        logged = {
            (ref, op.call): None for ref, op in recorder.tracer.written if ref.buffer in buffers
        }
        self.logged = (
            tuple([self.plan.place(ref) for ref, _ in logged]),
            [call for _, call in logged],
        )
        self.written = tuple([n for n, ref in enumerate(recorder.places) if ref.buffer in buffers])
        claiming = {ref.buffer for ref, op in recorder.tracer.written if op.claims}
        self.claimed = [n for n in self.written if recorder.places[n].buffer in claiming]

    def _heirs(self, recorder: Recorder) -> list[_Heir]:
        """If a replay misses after writing to such memory, eager too drops the gradient unread."""
        (dropped, start), steps = recorder.dropped, recorder.tracer.steps
        early, late = (
            {buffer: None for step in part for buffer in buffers_of(step)}
            for part in (steps[:start], steps[start:])
        )
        takers = collections.defaultdict(list)
        for buffer in late:
            if buffer.escapes and buffer.given is None and buffer not in early:
                takers[buffer.size].append(buffer)
        found = []
        for number in dropped:
            old, size = recorder.places[number].buffer, span(recorder.places[number])[1]
            if size >= _WORTH_REUSING and takers[size] and old not in early and old not in late:
                holder = recorder.with_grads[number - self.given]
                found.append(_Heir(self.plan.home(takers[size].pop())[0], size, holder, number))
        return found

    def _forget_calls(self) -> None:
        for call in self.user_calls:
            call.current = None

    def _fits(self, tensors: list[Tensor]) -> list[np.ndarray] | None:
        """If the tensors are as they were, return their arrays."""
        for number in self.claimed:
            if type(tensors[number]._data) is np.ndarray and is_saved(tensors[number]):
                claim(tensors[number])
        arrays = extension.fitting_arrays(tensors, self.before.forms, self.walked)
        if arrays is None:
            return None
        for number, was in self.before.odd:
            if reported(tensors[number]).strides != was:
                return None
        for number in self.written:
            if _rights(tensors[number]) != self.before.rights[number]:
                return None
        for number in self.moved:
            if _is_view(tensors[number]) or not is_alone(tensors[number]):
                return None
        for number, first, offset in self.offsets:
            if address_of(arrays[number]) - address_of(arrays[first]) != offset:
                return None
        is_safe = not self.written or extension.are_apart(arrays, self.groups, self.written)
        return arrays if is_safe else None

    def replay(self, arguments: list[Tensor]) -> Any:
        if (tensors := self.find(arguments)) is None:
            return MISS
        spare = self.heirs and [heir for heir in self.heirs if _is_spare(tensors, heir)]
        if (spaces := self._fits(tensors)) is None:
            return MISS
        if self.lock.locked():
            return BUSY
        with self.lock:
            try:
                if not kernel_context().run(self._run, tensors, spaces, spare):
                    return UNDONE
            except BaseException:
                for heir in spare:
                    if tensors[heir.owner]._grad is tensors[heir.grad]:
                        tensors[heir.owner]._grad = None
                raise
            finally:
                self._forget_calls()
        if type(self.result) is Hole:
            return tensors[self.result.number]
        return rebuilt(lambda hole: tensors[hole.number], self.kept, self.result)

    def _run(self, tensors: list[Tensor], spaces: list[np.ndarray], spare: list[_Heir]) -> bool:
        spaces.append(self.constants)
        sizes = self.sizes.copy() if spare else self.sizes
        for heir in spare:
            sizes[heir.space - len(spaces)] = 0
        spaces += map(np.empty, sizes, itertools.repeat(_BYTE))
        for heir in spare:
            spaces[heir.space] = owner(spaces[heir.grad])
        undo: Undo | None = []
        assert undo is not None
        for view in extension.views(spaces, self.saved) if self.saved else ():
            undo.append(functools.partial(np.copyto, view, view.copy()))
        for generator in self.generators:
            bits = generator.numpy.bit_generator
            undo.append(functools.partial(setattr, bits, "state", bits.state))
        for run, commit, places in self.stages:
            try:
                fits = run is None or run(spaces)
            except BaseException as error:
                if (
                    undo is None
                    or isinstance(error, MemoryError)
                    or not isinstance(error, Exception)
                ):
                    self._log_writes(tensors, spaces)
                    raise
                fits = False  # eager raises it, with its own words and from the user's line
            if not fits:
                assert undo is not None  # it is kept while a step that may miss is to come
                for step in reversed(undo):
                    step()
                return False
            if self.written and (
                commit.optimizer is None or id(commit) not in self.saves_optimizer
            ):
                self._log_writes(tensors, spaces)
            undo = undo if id(commit) in self.saves_optimizer else None
            arrays = [*extension.views(spaces, places), None]
            if commit is self.last_use:
                spaces[: self.given] = [self.constants] * self.given
            _commit(commit, tensors, arrays, undo)
        return True

    def _log_writes(self, tensors: list[Tensor], spaces: list[np.ndarray]) -> None:
        places, calls = self.logged
        for view, call in zip(extension.views(spaces, places), calls, strict=True):
            write_log.log_write(view, call)
        now = write_log.tick()
        for tensor in map(tensors.__getitem__, self.written):
            tensor._written = now
            if tensor._alias is not None:
                tensor._alias.storage.written = now


def _commit(commit: Commit, tensors: list[Tensor], arrays: list[Any], undo: Undo | None) -> None:
    for number, wanted in commit.tracked:
        tensors[number].requires_grad = wanted
        if undo is not None:
            undo.append(functools.partial(tensors[number].requires_grad_, not wanted))
    for number, hole in commit.moves:
        if undo is not None:
            undo.append(functools.partial(take_array, tensors[number], tensors[number]._data))
        take_array(tensors[number], arrays[hole.number])
    commit.outputs.build(arrays, tensors)
    for number, grad in commit.grads:
        if undo is not None:
            undo.append(functools.partial(setattr, tensors[number], "_grad", tensors[number]._grad))
        tensors[number]._grad = None if grad is None else tensors[grad]
    if commit.step:
        if undo is not None:
            undo.append(_restorer(commit.optimizer))
        commit.step()


def _restorer(optimizer: Any) -> Callable[[], None]:
    """Return a function that takes back the optimizer's next step."""
    states = dict(optimizer.state)
    items = [(state, dict(state)) for state in states.values()]
    changing = [p for group in optimizer.param_groups for p in group["params"]]
    changing += [x for state in states.values() for x in state.values() if isinstance(x, Tensor)]
    copies = [(tensor._current, tensor._current.copy()) for tensor in changing]

    def restore() -> None:
        for array, copy in copies:
            array[...] = copy
        for table, old in [(optimizer.state, states), *items]:
            table.clear()
            table.update(old)

    return restore

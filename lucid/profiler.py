"""Where time, memory and arithmetic go, by operation.

Only the calling thread is watched. Backward is not fused meanwhile, so that each node shows.
"""

import contextlib
import enum
import json
import os
import threading
import time
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import Any, Self

from lucid import _tree
from lucid._backend.gpu import mx
from lucid._backend.kinds import MLX, is_array, kind_of
from lucid._graph import Node
from lucid._graph.modes import Observer, state
from lucid._ops.creation import Draw
from lucid._tensor import Tensor

__all__ = [
    "Event", "ProfilerActivity", "Totals", "count_flops", "profile", "record_function", "schedule",
    "tensorboard_trace_handler",
]  # fmt: skip


def _flops(op: Any, args: tuple[Any, ...]) -> int:
    return int(op.__flops__(*[arg._array if isinstance(arg, Tensor) else arg for arg in args]))


class count_flops(Observer):
    """Count the arithmetic of the operations that run in a `with` block. A multiply-add is 2.

    `total` is the sum of `by_operation`. An ordinary backward runs no operations, and adds nothing.

    >>> with lucid.count_flops() as flops:
    ...     _ = lucid.ones(2, 3) @ lucid.ones(3, 4)
    >>> flops.total
    48
    """

    def __init__(self) -> None:
        self.by_operation: Counter[str] = Counter()

    @property
    def total(self) -> int:
        return self.by_operation.total()

    def forward(self, op: Any, args: tuple[Any, ...], run: Callable[[], Any]) -> Any:
        result = run()
        if count := _flops(op, args):
            self.by_operation[op.name()] += count
        return result


@dataclass
class Event:
    """One operation, backward step or `record_function` block, or the sum of `count` of them.

    Times are in microseconds, and `self_time` leaves out nested events. `memory` is the size of
    the results in bytes, which for a view is 0.
    """

    name: str
    start: float = 0.0
    time: float = 0.0
    self_time: float = 0.0
    memory: int = 0
    flops: int = 0
    count: int = 1
    shapes: tuple[tuple[int, ...], ...] = ()


class Totals(list[Event]):
    """Events summed by name."""

    def table(self, sort_by: str = "self_time", row_limit: int = 30) -> str:
        """Format the largest rows. `sort_by` is a field of `Event`, or PyTorch's name for it."""
        field = next((f for f in ("memory", "flops", "count") if f in sort_by), None)
        if field is None and "time" not in sort_by:
            raise ValueError(f"table: cannot sort by {sort_by!r}; use time, memory, flops or count")
        field = field or ("self_time" if sort_by.startswith("self") else "time")
        rows = sorted(self, key=lambda event: -getattr(event, field))
        rows = rows if row_limit < 0 else rows[:row_limit]
        total = sum(event.self_time for event in self) or 1.0
        width = max([9, *(len(event.name) for event in rows)])
        head = f"{'calls':>7}{'self ms':>11}{'share':>8}{'total ms':>11}{'MB':>10}{'MFLOP':>12}"
        lines = [
            f"{e.name:{width}}{e.count:7}{e.self_time / 1e3:11.3f}{e.self_time / total:8.1%}"
            f"{e.time / 1e3:11.3f}{e.memory / 1e6:10.2f}{e.flops / 1e6:12.2f}"
            for e in rows
        ]
        return "\n".join([f"{'operation':{width}}{head}", *lines])

    def __str__(self) -> str:
        return self.table()


class ProfilerActivity(enum.Enum):
    """PyTorch's choice of devices. Lucid's profiler always covers both."""

    CPU = "cpu"
    CUDA = "gpu"


def schedule(
    *, wait: int, warmup: int, active: int, repeat: int = 0, skip_first: int = 0
) -> Callable[[int], str]:
    """Plan which steps to record: `active` ones after each `wait + warmup`, `repeat` times."""
    if min(wait, warmup, repeat, skip_first) < 0 or active < 1:
        raise ValueError("schedule: active must be positive, and the other counts not negative")

    def action(step: int) -> str:
        cycle, place = divmod(step - skip_first, wait + warmup + active)
        if step < skip_first or 0 < repeat <= cycle or place < wait + warmup:
            return "skip"
        return "last" if place == wait + warmup + active - 1 else "record"

    return action


def _arrays(values: Any) -> list[Any]:
    found = [x._array if isinstance(x, Tensor) else x for x in _tree.leaves(values)]
    return list(filter(is_array, found))


class profile(Observer):
    """Record the operations, writes, random draws and backward steps in a `with` block.

    On `"gpu"` it waits for each, to time it. Shapes, memory and FLOPs are always recorded.

    >>> with lucid.profiler.profile() as profiler:
    ...     lucid.ones(3, requires_grad=True).exp().sum().backward()
    >>> [event.name for event in profiler.events()]
    ['Exp', 'Sum', 'Sum backward', 'Exp backward']
    """

    def __init__(
        self,
        *,
        activities: Iterable[ProfilerActivity] | None = None,
        schedule: Callable[[int], str] | None = None,
        on_trace_ready: Callable[["profile"], Any] | None = None,
        record_shapes: bool = True,
        profile_memory: bool = True,
        with_flops: bool = True,
        with_stack: bool = False,
        with_modules: bool = False,
    ) -> None:
        if with_stack or with_modules:
            raise NotImplementedError(
                "profile: stacks and modules are not recorded; use record_function"
            )
        self._schedule, self._on_trace_ready = schedule or (lambda _: "record"), on_trace_ready
        self._events: list[Event] = []
        self._open: list[Event] = []
        self._reported = False
        self.step_num = 0

    def start(self) -> None:
        self.__enter__()

    def stop(self) -> None:
        self.__exit__()

    def __enter__(self) -> Self:
        self._epoch = time.perf_counter()
        return super().__enter__()

    def __exit__(self, *exception: object) -> None:
        super().__exit__()
        self._report()

    def step(self) -> None:
        """Mark the end of a training step, for the schedule."""
        if self._schedule(self.step_num) == "last":
            self._report()
        self.step_num += 1

    def _report(self) -> None:
        if self._on_trace_ready and self._events and not self._reported:
            self._reported = True
            self._on_trace_ready(self)

    @contextlib.contextmanager
    def _timing(self, name: str) -> Iterator[Event]:
        event = Event(name, 1e6 * (time.perf_counter() - self._epoch))
        if self._schedule(self.step_num) != "skip":
            if self._reported:
                self._events, self._reported = [], False
            self._events.append(event)
        self._open.append(event)
        try:
            yield event
        finally:
            self._open.pop()
            event.time = 1e6 * (time.perf_counter() - self._epoch) - event.start
            event.self_time += event.time
            if self._open:
                self._open[-1].self_time -= event.time

    def _measure(self, name: str, inputs: Any, run: Callable[[], Any]) -> tuple[Any, Event]:
        with self._timing(name) as event:
            result = run()
            outputs = _arrays(result)
            if on_gpu := [a for a in outputs if kind_of(a) is MLX]:
                mx.eval(on_gpu)
        event.shapes = tuple(array.shape for array in _arrays(inputs))
        event.memory = sum(array.nbytes for array in outputs)
        return result, event

    def forward(self, op: Any, args: tuple[Any, ...], run: Callable[[], Any]) -> Any:
        if op._kind is not None and not isinstance(op, Draw):
            return run()  # constants would crowd out the work
        result, event = self._measure(op.name(), args, run)
        event.flops, event.memory = _flops(op, args), 0 if op._is_view else event.memory
        return result

    def backward(self, node: Node, grad: Any, run: Callable[[], Any]) -> Any:
        return self._measure(f"{node.name()} backward", grad, run)[0]

    def events(self) -> list[Event]:
        """Return the events, in the order in which they began."""
        return list(self._events)

    def key_averages(self, group_by_input_shape: bool = False) -> Totals:
        """Sum the events by name, or by name and input shapes."""
        sums: dict[str, Event] = {}
        for event in self._events:
            name = f"{event.name} {list(event.shapes)}" if group_by_input_shape else event.name
            total = sums.setdefault(name, Event(name, event.start, count=0))
            for field in ("time", "self_time", "memory", "flops", "count"):
                setattr(total, field, getattr(total, field) + getattr(event, field))
        return Totals(sums.values())

    def table(self, sort_by: str = "self_time", row_limit: int = 30) -> str:
        """Return `key_averages().table(...)`."""
        return self.key_averages().table(sort_by, row_limit)

    def export_chrome_trace(self, path: str | os.PathLike[str]) -> None:
        """Write the events as JSON for Perfetto or Chrome's trace viewer."""
        place = {"ph": "X", "pid": os.getpid(), "tid": threading.get_native_id()}
        events = [
            {"name": e.name, "ts": e.start, "dur": e.time, **place}
            | {"args": {"shapes": e.shapes, "bytes": e.memory, "flops": e.flops}}
            for e in self._events
        ]
        with open(path, "w", encoding="utf-8") as file:
            json.dump({"traceEvents": events}, file)


@contextlib.contextmanager
def record_function(name: str) -> Iterator[None]:
    """Show a `with` block, or each call of a decorated function, as an event of its own."""
    with contextlib.ExitStack() as stack:
        for observer in state.observers:
            if isinstance(observer, profile):
                stack.enter_context(observer._timing(name))
        yield


def tensorboard_trace_handler(dir_name: str | os.PathLike[str]) -> Callable[[profile], None]:
    """Return an `on_trace_ready` that writes each trace into a folder."""

    def write(profiler: profile) -> None:
        os.makedirs(dir_name, exist_ok=True)
        name = f"{os.getpid()}.{time.time_ns()}.pt.trace.json"
        profiler.export_chrome_trace(os.path.join(dir_name, name))

    return write

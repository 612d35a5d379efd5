"""From steps to native programs: dropping dead ones, fusing, and laying out the memory.

A replay has these spaces: the given arrays, the constants, one arena for all that ends with the
call, and one for each buffer that outlives it.
"""

import bisect
import collections
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from lucid._compile.fusing import Run, buffers_of, fused
from lucid._compile.memory import Buffer, Ref, mapped
from lucid._compile.steps import Step
from lucid._native import extension

_LINE = 64


class Place(NamedTuple):
    space: int
    offset: int
    dtype: np.dtype
    shape: tuple[int, ...]
    strides: tuple[int, ...]
    writable: bool


def _padded(size: int) -> int:
    """Large buffers get one line more, so that they do not all start in the same cache set."""
    return (size + _LINE - 1) // _LINE * _LINE + _LINE * (size >= 4096)


def _without_dead(steps: list[Any]) -> list[Any]:
    kept, needed = [], set[Buffer]()
    for step in reversed(steps):
        if type(step) is Step:
            results = [ref.buffer for ref in (*step.writes, *step.makes)]
            if step.is_pure and not any(x.escapes or x in needed for x in results):
                continue
            needed.update(ref.buffer for ref in step.reads)
        kept.append(step)
    return kept[::-1]


class _Arena:
    """Gives each buffer the smallest gap that holds it."""

    def __init__(self) -> None:
        self.size, self.gaps = 0, list[tuple[int, int]]()

    def take(self, size: int) -> int:
        if fitting := [(end - start, start) for start, end in self.gaps if end - start >= size]:
            length, start = min(fitting)
            index = bisect.bisect_left(self.gaps, (start,))
            self.gaps[index : index + 1] = [(start + size, start + length)] * (length > size)
            return start
        start = self.gaps.pop()[0] if self.gaps and self.gaps[-1][1] == self.size else self.size
        self.size = start + size
        return start

    def give_back(self, start: int, size: int) -> None:
        index, end = bisect.bisect_left(self.gaps, (start,)), start + size
        if index < len(self.gaps) and self.gaps[index][0] == end:
            end = self.gaps.pop(index)[1]
        if index and self.gaps[index - 1][1] == start:
            start = self.gaps.pop(index := index - 1)[0]
        self.gaps.insert(index, (start, end))


class Plan:
    """`steps` holds `Step`s, and other things at which a replay returns to Python."""

    def __init__(self, steps: list[Any], given: int) -> None:
        live = _without_dead(steps)
        self.steps, self.dead = fused(live), len(steps) - len(live)
        self._given, self._homes = given, dict[Buffer, tuple[int, int]]()
        self._constants = bytearray()
        #: The bytes in the arena, and in each space after it.
        self.sizes = [0]
        self._lay_out()
        #: Each stretch of steps as a native function of the spaces, or None, and what follows it.
        self.stages: list[tuple[Callable[[list[np.ndarray]], bool] | None, Any]] = []
        rows: list[tuple[Any, ...]] = []
        for step in self.steps:
            if type(step) in (Step, Run):
                rows.append(self._native(step))
            else:
                self.stages.append((extension.program(tuple(rows), Place) if rows else None, step))
                rows.clear()

    def _lay_out(self) -> None:
        uses = [
            [x for x in buffers_of(step) if x.values is None and not x.escapes]
            for step in self.steps
        ]
        arena, left = _Arena(), collections.Counter(x for used in uses for x in used)
        for used in uses:
            for buffer in used:
                if buffer not in self._homes:
                    self._homes[buffer] = self._given + 1, arena.take(_padded(buffer.size))
            for buffer in used:
                left[buffer] -= 1
                if not left[buffer]:
                    arena.give_back(self._homes[buffer][1], _padded(buffer.size))
        self.sizes[0] = arena.size

    def home(self, buffer: Buffer) -> tuple[int, int]:
        if buffer.given is not None:
            return buffer.given, 0
        if buffer not in self._homes:
            if buffer.values is None:
                self._homes[buffer] = self._given + 1 + len(self.sizes), 0
                self.sizes.append(buffer.size)
            else:
                self._homes[buffer] = self._given, len(self._constants)
                self._constants += buffer.values.ljust(_padded(buffer.size), b"\0")
        return self._homes[buffer]

    def place(self, ref: Ref, writable: bool = True) -> Place:
        space, start = self.home(ref.buffer)
        return Place(space, start + ref.offset, ref.dtype, ref.shape, ref.strides, writable)

    def constants(self) -> np.ndarray:
        """Return the space of the constants, once every place has been asked for."""
        return np.frombuffer(self._constants or b"\0", np.uint8).copy()

    def _native(self, step: Any) -> tuple[Any, ...]:
        if type(step) is Run:
            return step.size, tuple([(row[0], *map(self._operand, row[1:])) for row in step.rows])
        changed = {*step.writes, *step.makes}

        def argument(x: Any) -> Any:
            if type(x) is Ref:
                return self.place(x, x in changed)
            return tuple(map(argument, x)) if isinstance(x, tuple | list) else x

        if type(step.what) is not str:
            return step.what, mapped(argument, step.args)
        outputs = [(self.place(ref), ref.buffer.size, ref.offset) for ref in step.makes]
        return step.what, argument(step.args), tuple(outputs)

    def _operand(self, operand: tuple[Any, int, int]) -> tuple[int, int, int]:
        buffer, offset, mask = operand
        space, start = (-1, 0) if buffer is None else self.home(buffer)
        return space, start // 4 + offset, mask

    def summary(self) -> list[str]:
        """Say what is native, what was fused, and what is left to Python."""
        runs = [step for step in self.steps if type(step) is Run]
        steps = [step for step in self.steps if type(step) is Step]
        left = collections.Counter(step.label for step in steps if type(step.what) is not str)
        return [
            f"{len(steps) - left.total()} kernel calls, and {sum(len(run.parts) for run in runs)} "
            f"elementwise steps fused into {len(runs)} loops",
            f"{self.dead} dead steps removed; {self.sizes[0]:,} bytes of working memory",
            *[f"left to Python: {label}" + f" ({n} times)" * (n > 1) for label, n in left.items()],
        ]

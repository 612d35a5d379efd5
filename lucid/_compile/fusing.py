"""Joining runs of elementwise float32 steps, which `host/loops.cpp` takes block by block.

Each step keeps its own loop, so fusing changes no bit.
"""

import collections
import functools
import math
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from lucid._backend.types import Shape
from lucid._compile.memory import Buffer, Ref
from lucid._compile.steps import Step
from lucid._native import extension

#: Of the native loop's sixteen registers, five are for one step's strided operands.
_REGISTERS, _SPARE = 16, 5
_COPIES_OF_A_NUMBER = 16
#: Above this many elements, the kernels are quicker at transposing.
_FEW = 4096


class Access(NamedTuple):
    """The elements of an operand in the order of the loop. It counts floats."""

    buffer: Buffer
    offset: int
    shape: tuple[int, ...]
    strides: tuple[int, ...]

    @property
    def is_dense(self) -> bool:
        return self.strides == (1,)


class _Part(NamedTuple):
    #: A kernel's name, or None for a copy.
    loop: str | None
    out: Access
    #: Accesses, and the bytes of numbers.
    inputs: list[Any]


@dataclass(slots=True, eq=False)
class Run:
    size: int
    parts: list[_Part] = field(default_factory=list)
    #: The native rows, in which an operand is (a buffer or None for a register, an offset, a mask).
    rows: list[tuple[Any, ...]] = field(default_factory=list)

    def add(self, part: _Part, uses: dict[Buffer, dict[Access, bool]]) -> bool:
        """Take on a step, unless it meets what another writes in a different order.

        `uses` has each buffer's accesses in this run so far, and whether they write.
        """
        accesses = [*[(x, False) for x in part.inputs if type(x) is Access], (part.out, True)]
        for access, writes in accesses:
            for other, wrote in uses.get(access.buffer, {}).items():
                if (writes or wrote) and other != access:
                    return False
        for access, writes in accesses:
            known = uses.setdefault(access.buffer, {})
            known[access] = writes or known.get(access, False)
        self.parts.append(part)
        return True


def _access(ref: Ref, shape: Shape, order: Shape) -> Access:
    return Access(ref.buffer, ref.offset // 4, *_merged(ref.shape, ref.strides, shape, order))


@functools.lru_cache(256)
def _merged(own: Shape, steps: Shape, shape: Shape, order: Shape) -> tuple[Shape, Shape]:
    """Return the sizes and strides of an operand, with as few axes as the order allows."""
    padding = len(shape) - len(own)
    sizes: list[int] = []
    strides: list[int] = []
    for axis in order:
        is_own = axis >= padding and own[axis - padding] != 1
        stride = steps[axis - padding] // 4 if is_own else 0
        if sizes and strides[-1] == stride * shape[axis]:
            sizes[-1], strides[-1] = sizes[-1] * shape[axis], stride
        else:
            sizes.append(shape[axis])
            strides.append(stride)
    return tuple(sizes or [1]), tuple(strides or [1])


def _part(step: Step) -> _Part | None:
    name, args = step.what, step.args
    if name == "assign":
        loop, out, inputs = None, args[0], args[1:]
    elif name == "copy_array":
        loop, out, inputs = None, step.makes[0], args[:1]
    elif name == "add_into":
        loop, out, inputs = "elementwise_add", args[0], args
    elif type(name) is str and extension.loop_inputs(name) == len(args):
        loop, out, inputs = name, step.makes[0], args
    else:
        return None
    refs = [x for x in (out, *inputs) if type(x) not in (int, float)]
    if 0 in out.shape or any(
        type(x) is not Ref or x.dtype != np.float32 or x.offset % 4 for x in refs
    ):
        return None
    axes = [axis for axis, size in enumerate(out.shape) if size != 1]
    order = tuple(sorted(axes, key=lambda axis: -abs(out.strides[axis])))
    part = _Part(loop, _access(out, out.shape, order), [])
    for x in inputs:
        access = _access(x, out.shape, order) if type(x) is Ref else None
        if access is None:
            part.inputs.append(np.float32(x).tobytes())
        elif loop and access.strides == (0,) and x.buffer.values is not None:
            part.inputs.append(x.buffer.values[x.offset : x.offset + 4])
        elif (math.prod(out.shape) > _FEW and access.strides[-1] not in (0, 1)) or (
            access.buffer is out.buffer and access != part.out
        ):
            return None
        else:
            part.inputs.append(access)
    return part


def fused(steps: list[Any]) -> list[Any]:
    """Return the steps with a `Run` in place of each stretch of elementwise ones."""
    found: list[Any] = []
    uses: dict[Buffer, dict[Access, bool]] = {}
    for step in steps:
        if type(step) is not Step or (part := _part(step)) is None:
            found.append(step)
            continue
        size, last = math.prod(part.out.shape), found[-1] if found else None
        if not (type(last) is Run and last.size == size and last.add(part, uses)):
            found.append(run := Run(size))
            run.add(part, uses := {})
    users = collections.Counter(buffer for step in found for buffer in buffers_of(step))
    numbers: dict[bytes, Buffer] = {}
    for run in found:
        if type(run) is Run:
            _Rows(run, users, numbers)
    return found


def buffers_of(step: Any) -> dict[Buffer, None]:
    """List the buffers that a step uses. Those that a run keeps in registers are left out."""
    if type(step) is Step:
        return dict.fromkeys([ref.buffer for ref in (*step.reads, *step.writes, *step.makes)])
    if type(step) is not Run:
        return {}
    if step.rows:
        return {x[0]: None for row in step.rows for x in row[1:] if x[0] is not None}
    return {x.buffer: None for p in step.parts for x in (*p.inputs, p.out) if type(x) is Access}


class _Rows:
    """Fills in the rows of a run. What no other step uses stays in a register."""

    def __init__(self, run: Run, users: dict[Buffer, int], numbers: dict[bytes, Buffer]) -> None:
        self.rows, self.numbers = run.rows, numbers
        self.free, self.held = list(range(_REGISTERS))[::-1], dict[Buffer, int]()
        last = {
            x.buffer: part
            for part in run.parts
            for x in (*part.inputs, part.out)
            if type(x) is Access
        }
        seen = set()
        for part in run.parts:
            buffer = part.out.buffer
            is_local = users[buffer] == 1 and not buffer.escapes and part.out.is_dense
            if is_local and buffer not in seen and len(self.free) > _SPARE:
                self.held[buffer] = self.free.pop()
            seen.add(buffer)
            self._add(part)
            for done in [each for each in self.held if last[each] is part]:
                self.free.append(self.held.pop(done))

    def _operand(self, x: Access | bytes) -> tuple[Any, int, int]:
        if isinstance(x, bytes):
            copies = Buffer(4 * _COPIES_OF_A_NUMBER, x * _COPIES_OF_A_NUMBER)
            return self.numbers.setdefault(x, copies), 0, 0
        if x.buffer in self.held:
            return None, self.held[x.buffer], -1
        return x.buffer, x.offset, -1 if x.is_dense else 0

    def _add(self, part: _Part) -> None:
        spare = iter([(None, register, -1) for register in self.free[::-1]])
        out, inputs = self._operand(part.out), []
        result = out if part.out.is_dense else next(spare)
        for x in part.inputs:
            inputs.append(operand := self._operand(x))
            if type(x) is Access and not x.is_dense:
                inputs[-1] = next(spare) if part.loop else result
                self.rows.append(((x.shape, x.strides, False), inputs[-1], operand))
        if part.loop or (part.out.is_dense and inputs != [out]):
            self.rows.append((part.loop, result, *inputs))
        if not part.out.is_dense:
            source = result if part.loop else inputs[0]
            self.rows.append(((part.out.shape, part.out.strides, True), out, source))

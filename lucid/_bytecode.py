"""Seeing what a caller is about to do with the result of its current call."""

import dis
import functools
from types import CodeType, FrameType


def next_instructions(frame: FrameType) -> tuple[dis.Instruction, dis.Instruction]:
    """Return the two instructions that follow."""
    return _after(frame.f_code, frame.f_lasti)


@functools.lru_cache(maxsize=1024)
def _after(code: CodeType, call: int) -> tuple[dis.Instruction, dis.Instruction]:
    later = [
        i for i in dis.get_instructions(code) if i.offset > call and i.opname != "EXTENDED_ARG"
    ]
    if later[0].opname == "JUMP_FORWARD":  # out of a conditional expression
        return _after(code, later[0].argval - 1)
    return later[0], later[min(1, len(later) - 1)]


def enters_result(frame: FrameType) -> bool:
    """Tell whether the call is the subject of a `with` statement."""
    first, second = next_instructions(frame)
    return first.opname == "BEFORE_WITH" or second.opname == "LOAD_SPECIAL"

"""Noticing `grad(y, x)[0]` and `(g,) = grad(y, x)`, which mean something else in PyTorch."""

import warnings
from types import FrameType

from lucid._bytecode import next_instructions

_ADVICE = (
    "grad: for a single input, Lucid returns the gradient itself, not PyTorch's tuple of one, so "
    "{} takes its first row. Drop that, or pass the input in a list. If you do want the first "
    "row, give the gradient a name first."
)


def _habit(caller: FrameType) -> str | None:
    """Name what a caller does to the result of its call, if it treats that as a tuple."""
    first, second = next_instructions(caller)
    if first.opname in ("UNPACK_SEQUENCE", "UNPACK_EX") and first.argval == 1:
        return "unpacking"
    takes_item = second.opname == "BINARY_SUBSCR" or second.argrepr == "[]"
    is_zero = first.opname in ("LOAD_CONST", "LOAD_SMALL_INT") and repr(first.argval) == "0"
    return "[0]" if is_zero and takes_item else None


def warn_if_unpacked(caller: FrameType) -> None:
    if habit := _habit(caller):
        warnings.warn(_ADVICE.format(habit), stacklevel=3)

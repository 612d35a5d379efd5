"""Noticing `grad(y, x)[0]` and `(g,) = grad(y, x)`, which mean something else in PyTorch."""

import dis
import functools
import warnings
from types import CodeType, FrameType

_ADVICE = (
    "grad: for a single input, Lucid returns the gradient itself, not PyTorch's tuple of one, so "
    "{} takes its first row. Drop that, or pass the input in a list. If you do want the first "
    "row, give the gradient a name first."
)


@functools.lru_cache(maxsize=1024)
def _habit(code: CodeType, call: int) -> str | None:
    """Name what the instructions after a call do to its result, if they treat it as a tuple."""
    later = [
        i for i in dis.get_instructions(code) if i.offset > call and i.opname != "EXTENDED_ARG"
    ]
    first, second = (later * 2)[:2]
    if first.opname == "UNPACK_SEQUENCE" and first.argval == 1:
        return "unpacking"
    takes_item = second.opname == "BINARY_SUBSCR" or second.argrepr == "[]"
    is_zero = first.opname in ("LOAD_CONST", "LOAD_SMALL_INT") and repr(first.argval) == "0"
    return "[0]" if is_zero and takes_item else None


def warn_if_unpacked(caller: FrameType) -> None:
    if habit := _habit(caller.f_code, caller.f_lasti):
        warnings.warn(_ADVICE.format(habit), stacklevel=3)

"""Noticing when a tracked tensor is read as plain numbers, which would cut off its gradient."""

import sys
import warnings
from types import FrameType
from typing import Any

from lucid._graph.modes import state
from lucid._tensor.base import Tensor

#: The packages that compute results from options. Others read tensors to report or to decide.
_COMPUTING = (
    "_backend", "_functions", "_numpy", "_ops", "_tensor", "distributions", "fft", "linalg", "nn",
    "random", "signal", "special", "transforms",
)  # fmt: skip


def _package(frame: FrameType | None) -> str | None:
    """Name the part of Lucid that a frame runs in, if any."""
    root, _, rest = frame.f_globals.get("__name__", "").partition(".") if frame else ("", "", "")
    return rest.partition(".")[0] if root == "lucid" else None


def _entry() -> tuple[str, int]:
    """Return the name of the call that the user made, and the `stacklevel` of their line."""
    frame, name, depth = sys._getframe(1), "", 1
    while frame.f_back is not None and _package(frame) is not None:
        code = frame.f_code
        if code.co_name == "__init__":
            name = code.co_qualname.partition(".")[0]
        elif code.co_name not in ("call", "forward", "__call__"):  # these only pass it on
            name = code.co_name
        frame, depth = frame.f_back, depth + 1
    return name, depth


def refuse_tracked(value: Any) -> None:
    """Raise if an option that is about to be read as a number would need a gradient."""
    if isinstance(value, Tensor) and state.recording and value._history is not None:
        raise TypeError(
            f"{_entry()[0]}: got a tensor that requires grad for an argument that is read as plain "
            "numbers, so no gradient would reach it. Pass its .detach(), or apply it with tensor "
            "operations."
        )


def check_conversion(tensor: Tensor) -> None:
    """From `__float__`: the user may convert a tracked tensor, but Lucid's functions may not."""
    caller = sys._getframe(2)
    if _package(caller) in _COMPUTING and caller.f_code.co_name != "_read":
        refuse_tracked(tensor)


def _holds_tracked(data: Any) -> bool:
    if isinstance(data, list | tuple):
        return any(map(_holds_tracked, data))
    return isinstance(data, Tensor) and data._history is not None


def warn_if_tracked(data: Any) -> None:
    """Warn if lists whose values are being copied hold a tensor that needs a gradient."""
    if state.recording and _holds_tracked(data):
        name, depth = _entry()
        warnings.warn(
            f"{name}: a list holds tensors that require grad, but only their values are copied. "
            "Use lucid.stack to keep the gradients, or .item() to drop them.",
            stacklevel=depth,
        )

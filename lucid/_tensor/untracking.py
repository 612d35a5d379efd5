"""Reading a tensor as plain numbers, which must not cut off its gradient unnoticed."""

import os
import sys
import traceback
import warnings
from types import FrameType
from typing import Any

from lucid import _tree
from lucid._graph.modes import state
from lucid._tensor.base import Tensor

_PACKAGE = os.path.dirname(os.path.dirname(__file__)) + os.sep
#: Functions that only pass a call on, and so do not name it.
_WRAPPERS = frozenset(
    {"__call__", "__init__", "__new__", "call", "forward", "hooked", "operator", "refuse"}
)
#: The modules that call a user's function, which may be one of Lucid's.
_TRANSFORMS = ("lucid.func.", "lucid.autograd._vmap", "lucid.autograd._forward")


def user_frame() -> tuple[FrameType, int]:
    """Return the innermost frame outside Lucid, and its `stacklevel` as the caller sees it."""
    frame, depth = sys._getframe(1), 1
    while frame.f_back and frame.f_code.co_filename.startswith(_PACKAGE):
        frame, depth = frame.f_back, depth + 1
    return frame, depth


def running_call() -> str:
    """Name the outermost of Lucid's public functions that is running for the user."""
    user, found = user_frame()[0], ""
    for frame, _ in traceback.walk_stack(sys._getframe(1)):
        name = frame.f_code.co_name
        if frame is user or (found and frame.f_globals["__name__"].startswith(_TRANSFORMS)):
            break
        if name not in _WRAPPERS and (name[0].isalpha() or name.endswith("__")):
            found = name
    return found or "this call"


def warn(message: str, category: type[Warning] = UserWarning) -> None:
    """Warn at the user's line, from a function that may have a shortcut."""
    state.looked = True
    warnings.warn(message, category, stacklevel=user_frame()[1])


def fixed(x: Tensor) -> Tensor:
    """Return `x` as a constant, to read. Unlike `detach`, this mostly leaves a shortcut intact."""
    return x.detach() if x._varies else x


def refuse_tracked(value: Any, name: str) -> None:
    """Raise if an option of the call `name` would need a gradient."""
    if isinstance(value, Tensor) and value._varies:
        raise TypeError(
            f"{name}: got a tensor that requires grad for an argument that is read as plain "
            "numbers, so no gradient would reach it. Pass its .detach(), or apply it with tensor "
            "operations."
        )


def as_number(value: Any, name: str) -> float:
    """Read an option of the call `name`, which may be a tensor that needs no gradient."""
    if type(value) is not float:
        refuse_tracked(value, name)
    return float(value)


def warn_if_tracked(data: Any) -> None:
    """Warn if lists whose values are being copied hold a tensor that needs a gradient."""
    if any(t._varies for t in _tree.leaves(data, Tensor)):
        warn(
            "a list holds tensors that require grad, but only their values are copied. "
            "Use lucid.stack to keep the gradients, or .item() to drop them."
        )

"""Finding the operation that first makes a NaN or an infinity."""

import linecache
import math
from collections.abc import Callable
from typing import Any, Self

import numpy as np

from lucid import _tree
from lucid._backend.dtypes import is_inexact
from lucid._backend.kinds import is_array
from lucid._graph import Node
from lucid._graph.modes import Observer, state
from lucid._ops.creation import Creation
from lucid._ops.writes import Combine, Write
from lucid._tensor import Tensor
from lucid._tensor.recording import node_of
from lucid._tensor.untracking import user_frame


def user_line() -> str:
    """Describe the innermost call that is outside Lucid."""
    frame, _ = user_frame()
    path, number = frame.f_code.co_filename, frame.f_lineno
    return f"{path}:{number}: {linecache.getline(path, number).strip()}"


def _flaws(values: Any) -> set[str]:
    """Tell which of "nan" and "inf" are among some tensors, arrays and numbers."""
    found = set()
    for value in _tree.leaves(values):
        if isinstance(value, float) or is_array(value):
            value = Tensor._wrap(np.asarray(value) if isinstance(value, float) else value)
        if isinstance(value, Tensor) and is_inexact(value.dtype):
            array = value._everything()
            if not np.isfinite(array).all():
                found |= {
                    n for n, has in (("nan", np.isnan), ("inf", np.isinf)) if has(array).any()
                }
    return found


def _anomaly(made: set[str], given: set[str]) -> str | None:
    """Name what is wrong with some results. An infinity that came in, as in a mask, may go on."""
    if "nan" in made:
        return "NaN, which was already in its inputs" if "nan" in given else "NaN"
    return "an infinity" if "inf" in made - given else None


class _Detector(Observer):
    def __init__(self, check: bool) -> None:
        self.check = check

    def forward(self, op: Any, args: tuple[Any, ...], run: Callable[[], Any]) -> Any:
        if isinstance(op, Creation | Write) and not isinstance(op, Combine):
            return run()  # the user may put any value anywhere
        options = [v for v in vars(op._face()).values() if isinstance(v, float) and math.isinf(v)]
        given, origin = _flaws((args, options)) if self.check else set(), user_line()
        result = run()
        if node := node_of(result):
            node.watched().origin = origin
        if self.check and (found := _anomaly(_flaws((result, args[: op._targets])), given)):
            shapes = ", ".join(str(arg.shape) for arg in args if isinstance(arg, Tensor))
            raise RuntimeError(f"{op.name()} (input shapes {shapes}) returned {found}, at {origin}")
        return result

    def backward(self, node: Node, grad: Any, run: Callable[[], Any]) -> Any:
        results = run()
        pairs = zip(node.parents, _tree.children(results) or [results], strict=False)
        wanted = [result for parent, result in pairs if parent is not None]
        if self.check and (found := _anomaly(_flaws(wanted), _flaws(grad))):
            raise node.error(f"its gradient holds {found}")
        return results


def is_anomaly_enabled() -> bool:
    """Tell whether this thread is detecting anomalies."""
    return any(isinstance(observer, _Detector) for observer in state.observers)


def _install(detector: _Detector | None) -> _Detector | None:
    """Replace this thread's detector, and return the old one."""
    old = next((o for o in state.observers if isinstance(o, _Detector)), None)
    others = tuple(observer for observer in state.observers if observer is not old)
    state.observers = (*others, detector) if detector else others
    return old


class detect_anomaly:
    """Raise at the first NaN or infinity, forward or backward, inside a `with` block.

    The error names the operation and the line of your code that called it. With
    `check_nan=False`, values go unchecked and errors in backward still gain that line.
    """

    def __init__(self, check_nan: bool = True) -> None:
        self._detector = _Detector(check_nan)

    def __enter__(self) -> Self:
        self._before = _install(self._detector)
        return self

    def __exit__(self, *exception: object) -> None:
        _install(self._before)


class set_detect_anomaly:
    """Switch `detect_anomaly` on or off at once. A `with` block restores it at its end."""

    def __init__(self, mode: bool, check_nan: bool = True) -> None:
        self._before = _install(_Detector(check_nan) if mode else None)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        _install(self._before)

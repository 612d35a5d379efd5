"""Finding the operation that first makes a NaN or an infinity."""

import linecache
import math
import os
import sys
from collections.abc import Callable, Iterable
from types import FrameType
from typing import Any, Self

import numpy as np

import lucid
from lucid._backend.dtypes import is_inexact
from lucid._backend.namespaces import is_array
from lucid._graph import Node
from lucid._graph.modes import Observer, state
from lucid._tensor import Tensor


def user_line() -> str:
    """Describe the innermost call that is outside Lucid."""
    package = os.path.dirname(lucid.__file__) + os.sep
    frame: FrameType = sys._getframe()
    while frame.f_back and frame.f_code.co_filename.startswith(package):
        frame = frame.f_back
    path, number = frame.f_code.co_filename, frame.f_lineno
    return f"{path}:{number}: {linecache.getline(path, number).strip()}"


def _floats(values: Any) -> Iterable[np.ndarray]:
    if isinstance(values, tuple | list):
        for value in values:
            yield from _floats(value)
    elif isinstance(values, float):
        yield np.asarray(values)
    elif isinstance(values, Tensor) or is_array(values):
        tensor = values if isinstance(values, Tensor) else Tensor._wrap(values)
        if is_inexact(tensor.dtype):
            yield tensor._host()


def _anomaly(results: Any, sources: Any) -> str | None:
    """Name what is wrong with some results. An infinity that came in, as in a mask, may go on."""
    if all(np.isfinite(array).all() for array in _floats(results)):
        return None
    if any(np.isnan(array).any() for array in _floats(results)):
        given = any(np.isnan(array).any() for array in _floats(sources))
        return "NaN, which was already in its inputs" if given else "NaN"
    return None if any(np.isinf(array).any() for array in _floats(sources)) else "an infinity"


class _Detector(Observer):
    def __init__(self, check: bool) -> None:
        self.check = check

    def forward(self, op: Any, args: tuple[Any, ...], run: Callable[[], Any]) -> Any:
        op._origin = user_line()
        options = [v for v in vars(op).values() if isinstance(v, float) and math.isinf(v)]
        result = run()
        if self.check and (found := _anomaly(result, (args, options))):
            shapes = ", ".join(str(arg.shape) for arg in args if isinstance(arg, Tensor))
            raise RuntimeError(
                f"{op.name()} (input shapes {shapes}) returned {found}, at {op._origin}"
            )
        return result

    def backward(self, node: Node, grad: Any, run: Callable[[], Any]) -> Any:
        results = run()
        pairs = zip(
            node._parents, results if isinstance(results, tuple | list) else [results], strict=False
        )
        wanted = [result for parent, result in pairs if parent is not None]
        if self.check and (found := _anomaly(wanted, grad)):
            raise node._error(f"its gradient holds {found}")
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

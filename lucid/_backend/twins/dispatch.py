"""Chooses between a C++ kernel and its NumPy twin."""

import contextlib
import functools
from collections.abc import Callable, Iterator
from typing import Any, ParamSpec, Protocol, TypeVar, cast

import numpy as np

from lucid._native import extension

__all__ = [
    "TWINS",
    "Kernel",
    "accelerated",
    "instruction_sets",
    "on_threads",
    "running_on",
    "without_wrapper",
]

P = ParamSpec("P")
R_co = TypeVar("R_co", covariant=True)
R = TypeVar("R")

#: Each twin, by the name of its kernel.
TWINS: dict[str, Callable[..., Any]] = {}


class Kernel(Protocol[P, R_co]):
    """A function with a native version; `twin` is the NumPy one."""

    __name__: str

    def __call__(self, *args: P.args, **kwargs: P.kwargs) -> R_co: ...

    def twin(self, *args: P.args, **kwargs: P.kwargs) -> R_co: ...


def accelerated(twin: Callable[P, R]) -> Kernel[P, R]:
    """Try the extension's function of the same name first.

    That function returns `NotImplemented` for a dtype or layout it does not take, and then
    `twin` runs. Callers pass every argument, by position.
    """
    native, TWINS[twin.__name__] = getattr(extension, twin.__name__, None), twin

    def native_first(*args: Any) -> Any:
        result = native(*args)  # type: ignore[misc]
        return twin(*args) if result is NotImplemented else result  # type: ignore[call-arg]

    kernel: Any = twin if native is None else functools.update_wrapper(native_first, twin)
    kernel.twin = twin
    return cast(Kernel[P, R], kernel)


def without_wrapper(kernel: Kernel[Any, Any], equivalent: Callable[..., Any] | None = None) -> Any:
    """Return `kernel` as a built-in function, for calls where 50 ns count.

    `equivalent`, such as a ufunc, runs in place of the twin.
    """
    fallback = equivalent or kernel.twin
    native = getattr(extension, kernel.__name__, None)
    return fallback if native is None else extension.with_fallback(native, fallback)


def on_threads(ufunc: Any, *args: Any) -> Any:
    """Call a slow ufunc, on the thread pool if its inputs are long, dense and all alike."""
    last = args[-1]
    if extension is not None and type(last) is np.ndarray and last.size > 1024:
        outs = tuple([np.empty(last.shape, last.dtype) for _ in range(ufunc.nout)])
        if extension.spread_ufunc(ufunc, *args, *outs) is None:
            return outs if ufunc.nout > 1 else outs[0]
    return ufunc(*args)


def instruction_sets() -> tuple[str, ...]:
    """Name the builds of the kernels that this machine can run, fastest first."""
    return () if extension is None else tuple(extension.instruction_sets())


@contextlib.contextmanager
def running_on(name: str) -> Iterator[None]:
    """Run every kernel, in all threads, on one of `instruction_sets()`, or as its "numpy" twin."""
    if name != "numpy" and name not in instruction_sets():
        raise ValueError(f"running_on: {name!r} is not among {('numpy', *instruction_sets())}")
    if extension is None:
        yield
        return
    previous = extension.selected()
    extension.select(name)
    try:
        yield
    finally:
        extension.select(previous)

"""Comparing tensors within a tolerance."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

import lucid

# PyTorch's defaults, as (rtol, atol). Integers must be equal.
_TOLERANCES = {
    "float16": (1e-3, 1e-5),
    "bfloat16": (1.6e-2, 1e-5),
    "float32": (1.3e-6, 1e-5),
    "complex64": (1.3e-6, 1e-5),
    "float64": (1e-7, 1e-7),
    "complex128": (1e-7, 1e-7),
}


def assert_close(
    actual: Any,
    expected: Any,
    *,
    rtol: float | None = None,
    atol: float | None = None,
    equal_nan: bool = False,
    check_device: bool = True,
    check_dtype: bool = True,
    msg: str | Callable[[str], str] | None = None,
) -> None:
    """Assert that `|actual - expected| <= atol + rtol * |expected|` for every element.

    Each side is a tensor, an array, a number, or lists and dicts of those. Shapes must be equal,
    and so must the dtypes and devices of two tensors. The tolerances follow the dtype by default.

    >>> lucid.testing.assert_close(lucid.tensor([1.0, 2.0]).sqrt(), [1.0, 2**0.5])
    """
    __tracebackhide__ = True

    def problem(ours: Any, theirs: Any, path: str) -> str | None:
        if isinstance(ours, Mapping) and isinstance(theirs, Mapping):
            if ours.keys() != theirs.keys():
                return f"{path}: the keys {sorted(map(repr, ours.keys() ^ theirs.keys()))} differ"
            pairs = [(ours[key], theirs[key], f"{path}[{key!r}]") for key in ours]
        elif isinstance(ours, list | tuple) and isinstance(theirs, list | tuple):
            if len(ours) != len(theirs):
                return f"{path}: has {len(ours)} items, expected {len(theirs)}"
            pairs = [(ours[i], theirs[i], f"{path}[{i}]") for i in range(len(ours))]
        else:
            checked = ["dtype"] * check_dtype + ["device"] * check_device
            found = _other_kind(ours, theirs, checked) or _other_values(
                ours, theirs, rtol, atol, equal_nan
            )
            return found and f"{path}: {found}"
        return next(filter(None, (problem(*pair) for pair in pairs)), None)

    if message := problem(actual, expected, "actual"):
        raise AssertionError(msg(message) if callable(msg) else msg or message)


def _other_kind(actual: Any, expected: Any, attributes: list[str]) -> str | None:
    if isinstance(actual, lucid.Tensor) and isinstance(expected, lucid.Tensor):
        for name in attributes:
            if (ours := getattr(actual, name)) != (theirs := getattr(expected, name)):
                return f"has {name} {ours}, expected {theirs}"
    return None


def _other_values(
    actual: Any, expected: Any, rtol: float | None, atol: float | None, equal_nan: bool
) -> str | None:
    if actual is None or expected is None:
        return None if actual is expected else f"is {actual}, expected {expected}"
    ours, theirs = np.array(actual), np.array(expected)
    if ours.shape != theirs.shape:
        return f"has shape {ours.shape}, expected {theirs.shape}"
    loosest = max(_TOLERANCES.get(side.dtype.name, (0, 0)) for side in (ours, theirs))
    rtol, atol = loosest[0] if rtol is None else rtol, loosest[1] if atol is None else atol
    if not (rtol or atol or loosest[0]):
        wrong = ours != theirs
    ours, theirs = (x.astype(complex if x.dtype.kind == "c" else float) for x in (ours, theirs))
    with np.errstate(all="ignore"):
        if rtol or atol or loosest[0]:
            wrong = ~np.isclose(ours, theirs, rtol, atol, equal_nan)
        if not wrong.any():
            return None
        gaps = np.where(wrong, np.nan_to_num(np.abs(ours - theirs), nan=np.inf), -1)
    index = np.unravel_index(gaps.argmax(), gaps.shape)
    return (
        f"{wrong.sum()} of {wrong.size} elements differ (rtol={rtol:g}, atol={atol:g}); the worst, "
        f"at {list(map(int, index))}, is {ours[index]:.9g}, expected {theirs[index]:.9g}"
    )

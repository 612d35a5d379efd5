"""Checking the indices and the size that a user gives, and making a pattern of them."""

import operator
from typing import Any

import numpy as np

from lucid._tensor import Tensor
from lucid.sparse._pattern import Axis, Pattern


def _integers(name: str, what: str, given: Any) -> np.ndarray:
    """Return an int64 copy, so that a later write cannot undo the checks."""
    found = given._host(name) if isinstance(given, Tensor) else np.asarray(given)
    if found.dtype.kind not in "iuf":
        raise TypeError(f"{name}: {what} must be integers, got {found.dtype}")
    with np.errstate(invalid="ignore"):
        whole = found.astype(np.int64, order="C")
    if found.dtype.kind != "i" and (odd := found[whole != found]).size:
        raise RuntimeError(f"{name}: {what} must be integers that fit in int64, got {odd[0]}")
    return whole


def _sizes(name: str, size: Any) -> tuple[Any, ...]:
    if size is None:
        return None, None
    sizes = tuple(map(operator.index, size))
    if len(sizes) != 2 or not all(0 <= each < 2**63 for each in sizes):
        raise RuntimeError(f"{name}: a sparse tensor is a matrix, with two sizes; got {sizes}")
    return sizes


def _axis(name: str, what: str, indices: np.ndarray, size: int | None) -> Axis:
    least, greatest = (int(indices.min()), int(indices.max())) if indices.size else (0, -1)
    if least < 0:
        raise RuntimeError(f"{name}: the {what} index {least} is negative")
    if size is not None and greatest >= size:
        raise RuntimeError(
            f"{name}: the {what} index {greatest} is out of range for {size} {what}s"
        )
    return Axis(indices, greatest + 1 if size is None else size)


def of_coordinates(name: str, indices: Any, size: Any) -> Pattern:
    """Read a row of row indices above one of column indices."""
    pairs = _integers(name, "indices", indices)
    if pairs.ndim != 2 or len(pairs) != 2:
        raise RuntimeError(
            f"{name}: a sparse tensor is a matrix, whose indices have shape (2, nnz); "
            f"got {pairs.shape}"
        )
    height, width = _sizes(name, size)
    return Pattern(_axis(name, "row", pairs[0], height), _axis(name, "column", pairs[1], width))


def of_compressed(name: str, starts: Any, indices: Any, size: Any, by_column: bool) -> Pattern:
    """Read where each row starts and the column of each entry, or the other way round."""
    step = -1 if by_column else 1
    outer, inner = ("row", "column")[::step]
    label = f"c{outer[:3]}_indices"
    starts, indices = _integers(name, label, starts), _integers(name, "indices", indices)
    if starts.ndim != 1 or indices.ndim != 1 or not starts.size:
        raise RuntimeError(
            f"{name}: a sparse tensor is a matrix, whose {label} and {inner} indices are vectors, "
            f"the first not empty; got shapes {starts.shape} and {indices.shape}"
        )
    count, other = _sizes(name, size)[::step]
    if count not in (None, len(starts) - 1):
        raise RuntimeError(f"{name}: {count} {outer}s need {count + 1} {label}, got {len(starts)}")
    if (starts[0], starts[-1]) != (0, len(indices)) or (starts[1:] < starts[:-1]).any():
        shown = np.array2string(starts, separator=", ", threshold=12)
        raise RuntimeError(
            f"{name}: {label} must run from 0 to the number of entries, {len(indices)}, and never "
            f"fall; got {shown}"
        )
    lines = Axis(np.repeat(np.arange(len(starts) - 1), np.diff(starts)), len(starts) - 1)
    return Pattern(*(lines, _axis(name, inner, indices, other))[::step])

"""Adding into elements that indices name, in a fixed order if that is asked for.

A GPU does it with atomic additions, whose order, and so whose rounding, varies from run to run.
"""

from typing import Any

from lucid._backend.gpu.library import mx
from lucid._backend.types import Array


class Determinism:
    """What `use_deterministic_algorithms` was last given."""

    enabled = False
    warn_only = False


def add_at(base: Array, key: Any, values: Array) -> Array:
    """Return `base` with `values` added at `key`, whose indices are not negative."""
    if not (Determinism.enabled and values.size and mx.issubdtype(base.dtype, mx.inexact)):
        return base.at[key].add(values)
    rows = base
    if type(key) is tuple:
        rows, key = base.flatten(), mx.arange(base.size).reshape(base.shape)[key]
    values = mx.broadcast_to(values, (*key.shape, *rows.shape[1:]))
    added = _add_in_order(rows, key.flatten(), values.reshape(key.size, *rows.shape[1:]))
    return added.reshape(base.shape)


def _add_in_order(base: Array, where: Array, values: Array) -> Array:
    """Sort the values by row, and double the reach of each one's sum until it covers its run."""
    order = mx.argsort(where)
    where, sums = where[order], values[order]
    by_row, reach = (-1, *[1] * (base.ndim - 1)), 1
    while reach < where.size:
        same = (where[reach:] == where[:-reach]).reshape(by_row)
        later = mx.where(same, sums[reach:] + sums[:-reach], sums[reach:])
        sums, reach = mx.concatenate([sums[:reach], later]), 2 * reach
    last = mx.full(base.shape[:1], -1, mx.int32).at[where].maximum(mx.arange(where.size))
    total = (base + sums[mx.maximum(last, 0)]).astype(base.dtype)
    return mx.where((last >= 0).reshape(by_row), total, base)

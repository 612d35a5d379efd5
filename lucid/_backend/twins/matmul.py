"""Matrix products."""

import math

import numpy as np

from lucid._backend.twins.dispatch import accelerated


def _as_rows(x: np.ndarray) -> np.ndarray:
    return x.reshape(math.prod(x.shape[:-1]), x.shape[-1])


@accelerated
def matmul(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """Return `a @ b`, batched and broadcast."""
    return np.asarray(np.matmul(a, b))


@accelerated
def linear(x: np.ndarray, weight: np.ndarray, bias: np.ndarray | None) -> np.ndarray:
    """Return `x @ weight.T + bias`, for shapes (..., in), (out, in) and (out,)."""
    out = np.empty((*x.shape[:-1], len(weight)), np.result_type(x, weight))
    np.matmul(_as_rows(x), weight.T, out=_as_rows(out))
    if bias is not None:
        out += bias
    return out


@accelerated
def sum_of_outer_products(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """Return the (m, n) sum of the outer products of the rows of (..., m) and (..., n)."""
    return _as_rows(a).T @ _as_rows(b)

"""A sparse linear map along one axis, and the weights of cubic interpolation."""

from typing import Any

import numpy as np

from lucid._backend.twins.dispatch import accelerated


def cubic_near(distance: Any, a: float = -0.75) -> Any:
    """The cubic convolution kernel, at distances up to 1."""
    return ((a + 2) * distance - (a + 3)) * distance * distance + 1


def cubic_far(distance: Any, a: float = -0.75) -> Any:
    """The cubic convolution kernel, at distances from 1 to 2."""
    return a * (((distance - 5) * distance + 8) * distance - 4)


def cubic_weights(t: Any) -> list[Any]:
    """Return the weights of the samples at -1, 0, 1 and 2, for a point `t` between 0 and 1."""
    return [cubic_far(t + 1), cubic_near(t), cubic_near(1 - t), cubic_far(2 - t)]


def cubic_slopes(t: Any, a: float = -0.75) -> list[Any]:
    """Return the derivatives of `cubic_weights`."""
    near = [(3 * (a + 2) * d - 2 * (a + 3)) * d for d in (t, 1 - t)]
    far = [a * ((3 * d - 10) * d + 8) for d in (t + 1, 2 - t)]
    return [far[0], near[0], -near[1], -far[1]]


@accelerated
def resample(x: np.ndarray, axis: int, sources: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Return the sum over k of `weights[i, k] * x[sources[i, k]]` as entry i along `axis`.

    A negative source adds nothing.
    """
    out = np.zeros((*x.shape[:axis], len(sources), *x.shape[axis + 1 :]), x.dtype)
    along_axis = (-1, *[1] * (x.ndim - axis - 1))
    for source, weight in zip(sources.T, weights.T.astype(x.dtype), strict=True):
        term = x.take(np.maximum(source, 0), axis) * weight.reshape(along_axis)
        np.add(out, term, out=out, where=(source >= 0).reshape(along_axis))
    return out

"""A sparse linear map along one axis."""

import numpy as np

from lucid._backend.twins.dispatch import accelerated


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

"""Softmax and log-softmax along one axis, which must not be empty."""

import numpy as np

from lucid._backend.kernels.dispatch import accelerated

__all__ = ["log_of_softmax_backward", "softmax", "softmax_backward"]


def _total(x: np.ndarray, axis: int) -> np.ndarray:
    return x.sum(axis, np.float64, keepdims=True).astype(x.dtype)


@accelerated
def softmax(x: np.ndarray, axis: int, log: bool) -> np.ndarray:
    """Return exp(x) divided by its sum along `axis`, or the logarithm of that."""
    shifted = x - x.max(axis, keepdims=True)
    powers = np.exp(shifted)
    total = _total(powers, axis)
    return shifted - np.log(total) if log else powers / total


@accelerated
def softmax_backward(grad: np.ndarray, out: np.ndarray, axis: int, log: bool) -> np.ndarray:
    """Return the gradient of the input of `softmax`, given its output."""
    if log:
        return grad - np.exp(out) * _total(grad, axis)
    return out * (grad - _total(grad * out, axis))


@accelerated
def log_of_softmax_backward(grad: np.ndarray, out: np.ndarray, axis: int) -> np.ndarray:
    """Return the gradient of the input of `softmax`, given its output and that of `log(out)`."""
    return grad - out * _total(grad, axis)

"""The frequencies of a transform's results, and their order."""

from typing import Any

import numpy as np

from lucid._functions._wrappers import takes_out
from lucid._functions.fft import sampled
from lucid._tensor import Tensor
from lucid._tensor.arguments import Dims, axis_of, integers, sizes
from lucid._tensor.keywords import numpy_keywords
from lucid._tensor.shortcuts import shortcut
from lucid._tensor.untracking import as_number

__all__ = ["fftfreq", "fftshift", "ifftshift", "rfftfreq"]


def _spaced(name: str, steps: np.ndarray, span: float, options: dict[str, Any]) -> Tensor:
    with np.errstate(all="ignore"):
        return sampled(name, steps / np.float64(as_number(span, name)), **options)


@takes_out
def fftfreq(n: int, d: float = 1.0, **options: Any) -> Tensor:
    """Return the frequencies of `fft` for `n` samples that are `d` apart.

    It takes `dtype`, `device` and `requires_grad`.

    >>> lucid.fft.fftfreq(4).tolist()
    [0.0, 0.25, -0.5, -0.25]
    """
    steps = np.arange(*sizes((n,), "fft.fftfreq"))
    return _spaced("fft.fftfreq", np.where(2 * steps < n, steps, steps - n), n * d, options)


@takes_out
def rfftfreq(n: int, d: float = 1.0, **options: Any) -> Tensor:
    """Return the frequencies of `rfft`, with the arguments of `fftfreq`."""
    (count,) = sizes((n,), "fft.rfftfreq")
    return _spaced("fft.rfftfreq", np.arange(count // 2 + 1), n * d, options)


def _shifted(name: str, x: Tensor, dim: Dims, sign: int) -> Tensor:
    dims = range(x.ndim) if dim is None else integers((dim,), name)
    axes = [axis_of(axis, x.ndim, name, scalar_ok=False) for axis in dims]
    return x.roll([sign * (x.shape[axis] // 2) for axis in axes], axes) if axes else x.clone()


@shortcut
@numpy_keywords
def fftshift(input: Tensor, dim: Dims = None) -> Tensor:
    """Move frequency 0 to the middle of the axes `dim`, by default all."""
    return _shifted("fft.fftshift", input, dim, 1)


@shortcut
@numpy_keywords
def ifftshift(input: Tensor, dim: Dims = None) -> Tensor:
    """Return the inverse of `fftshift`."""
    return _shifted("fft.ifftshift", input, dim, -1)

"""What the functions of `lucid.linalg` check about their arguments and results."""

from typing import Any

import numpy as np

from lucid._backend import dtypes
from lucid._ops.linalg.base import Fallible
from lucid._tensor import Tensor
from lucid._tensor.arguments import broadcast
from lucid._tensor.construction import placed
from lucid._tensor.promotion import dtypes_clash


def matrices(name: str, a: Any, *, square: bool = False, any_dtype: bool = False) -> Tensor:
    """Return `a` if it is a stack of matrices that LAPACK takes."""
    if not isinstance(a, Tensor):
        raise TypeError(f"{name}: expected a tensor, got {type(a).__name__}")
    if a.ndim < 2 or (square and a.shape[-1] != a.shape[-2]):
        kind = "square matrices" if square else "matrices"
        raise RuntimeError(f"{name}: expected {kind} in the last two axes, got shape {a.shape}")
    if not any_dtype and (not dtypes.is_inexact(a.dtype) or a.dtype in dtypes.HALVES):
        raise RuntimeError(
            f"{name}: expected float32, float64 or a complex dtype, got {a.dtype}; use .float()"
        )
    return a


def system(name: str, a: Tensor, b: Tensor, left: bool = True) -> None:
    """Check the two sides of `a @ x = b`, or of `x @ a = b`."""
    matrices(name, b)
    axis = -2 if left else -1
    if a.shape[axis] != b.shape[axis]:
        equation = "A @ X = B" if left else "X @ A = B"
        raise RuntimeError(f"{name}: shapes {a.shape} and {b.shape} do not fit {equation}")
    if dtypes_clash(a.dtype, b.dtype):
        raise RuntimeError(f"{name}: expected one dtype, got {a.dtype} and {b.dtype}")
    broadcast(name, a.shape[:-2], b.shape[:-2])


def status(op: Fallible, like: Tensor) -> Tensor:
    """Return the `info` of an operation that has run, for matrices `like`."""
    if op.caller is not None:  # it would have raised
        return like.new_zeros(like.shape[:-2], dtype=dtypes.int32)
    return placed(op.info, dtypes.int32, like.device).clone()


def cutoffs(name: str, a: Tensor, atol: Any, rtol: Any) -> tuple[np.ndarray, np.ndarray]:
    """Return the absolute and relative size up to which a singular value counts as 0."""
    absolute = np.asarray(0 if atol is None else atol, np.float64)
    if rtol is None:
        rtol = np.where(absolute > 0, 0, dtypes.finfo(a.dtype).eps * max(a.shape[-2:]))
    relative = np.asarray(rtol, np.float64)
    if absolute.ndim or relative.ndim:
        broadcast(name, a.shape[:-2], absolute.shape, relative.shape)
    return absolute, relative


def hermitian(a: Tensor) -> Tensor:
    """Return the Hermitian matrices that the lower triangles of `a` stand for.

    The gradient is Hermitian too, as if all of `a` had been read.
    """
    fixed = a.detach()
    diagonal = fixed.tril().triu()
    read = fixed.tril(-1) + fixed.tril(-1).mH + (diagonal + diagonal.mH) / 2
    zero = (a - fixed).masked_fill(~fixed.isfinite(), 0)
    return read + (zero + zero.mH) / 2

"""Norms of vectors and matrices, and condition numbers."""

import math
from collections.abc import Sequence

from lucid._backend.dtypes import DType
from lucid._functions._wrappers import takes_out
from lucid._tensor import Tensor
from lucid._tensor._methods import statistics as norms
from lucid._tensor.arguments import Dims, axis_of, integers
from lucid._tensor.keywords import numpy_keywords
from lucid.linalg import _checks as checks
from lucid.linalg._solving import inv_ex
from lucid.linalg._spectra import svdvals

__all__ = ["cond", "matrix_norm", "norm", "vector_norm"]

_MATRIX_ORDERS = ("fro", "nuc", 1, -1, 2, -2, math.inf, -math.inf)


@takes_out
@numpy_keywords
def vector_norm(
    x: Tensor,
    ord: float = 2,
    dim: Dims = None,
    keepdim: bool = False,
    *,
    dtype: DType | None = None,
) -> Tensor:
    """Return the norm of order `ord` of the elements along `dim`. Its gradient at 0 is 0."""
    return norms.vector_norm("linalg.vector_norm", x, ord, dim, keepdim, dtype)


@takes_out
@numpy_keywords
def matrix_norm(
    A: Tensor,
    ord: float | str = "fro",
    dim: Sequence[int] = (-2, -1),
    keepdim: bool = False,
    *,
    dtype: DType | None = None,
) -> Tensor:
    """Return a norm of the matrices along the two axes `dim`.

    `"fro"` is the 2-norm of the elements, and `"nuc"` the sum of the singular values. 1, 2 and
    `inf` are the greatest column sum, singular value and row sum; their negatives, the least.
    """
    name = "linalg.matrix_norm"
    a = norms.measurable(name, checks.matrices(name, A, any_dtype=True), dtype)
    axes = [axis_of(axis, a.ndim, name) for axis in integers((dim,), name)]
    if len(axes) != 2 or axes[0] == axes[1]:
        raise RuntimeError(f"{name}: dim must name two different axes, got {dim}")
    if ord not in _MATRIX_ORDERS:
        raise RuntimeError(f"{name}: ord must be one of {_MATRIX_ORDERS}, got {ord!r}")
    if ord == "fro":
        return norms.vector_norm(name, a, 2, axes, keepdim)
    stack = a.movedim(axes, (-2, -1))
    if ord in ("nuc", 2, -2):
        parts = svdvals(stack)
    else:
        parts = stack.abs().sum(-2 if ord in (1, -1) else -1)
    if isinstance(ord, str) or (ord > 0 and not parts.shape[-1]):
        result = parts.sum(-1)
    else:
        result = parts.amax(-1) if ord > 0 else parts.amin(-1)
    return result[..., None, None].movedim((-2, -1), axes) if keepdim else result


@takes_out
@numpy_keywords
def norm(
    A: Tensor,
    ord: float | str | None = None,
    dim: Dims = None,
    keepdim: bool = False,
    *,
    dtype: DType | None = None,
) -> Tensor:
    """Return `vector_norm` over one axis or `matrix_norm` over two, as NumPy does.

    With neither `ord` nor `dim`, it is the 2-norm of all elements.

    >>> lucid.linalg.norm(lucid.tensor([[1.0, -2.0], [3.0, 4.0]]), 1).item()
    6.0
    """
    name = "linalg.norm"
    axes = tuple(range(A.ndim)) if dim is None else integers((dim,), name)
    if len(axes) not in (1, 2) and not (ord is None and dim is None):
        raise RuntimeError(f"{name}: expected one or two axes, got {axes} of shape {A.shape}")
    if ord is not None and (len(axes) == 2 or isinstance(ord, str)):
        return matrix_norm(A, ord, axes, keepdim, dtype=dtype)
    return norms.vector_norm(name, A, 2 if ord is None else ord, axes, keepdim, dtype)


@takes_out
def cond(A: Tensor, p: float | str | None = None) -> Tensor:
    """Return `norm(A) * norm(inv(A))` for a `matrix_norm`, by default that of order 2."""
    by_values = p in (None, 2, -2)
    checks.matrices("linalg.cond", A, square=not by_values)
    if not A.numel() and (by_values or p in _MATRIX_ORDERS):
        return A.abs().sum((-2, -1))
    if p is None or by_values:
        values = svdvals(A)
        return values[..., -1] / values[..., 0] if p == -2 else values[..., 0] / values[..., -1]
    inverse, info = inv_ex(A)
    singular = info != 0
    product = matrix_norm(A, p) * matrix_norm(inverse.masked_fill(singular[..., None, None], 1), p)
    return product.masked_fill(singular, math.inf)

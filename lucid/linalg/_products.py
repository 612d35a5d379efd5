"""Products, powers and the exponential of matrices."""

import functools
from collections.abc import Sequence

from lucid._backend import dtypes
from lucid._functions._wrappers import takes_out
from lucid._functions.creation import eye
from lucid._functions.joining import cat
from lucid._ops.linalg.solving import MatrixExp
from lucid._tensor import Tensor
from lucid._tensor.arguments import broadcast, integer
from lucid._tensor.keywords import numpy_keywords
from lucid._tensor.overriding import overridable
from lucid.linalg import _checks as checks
from lucid.linalg._solving import inv

__all__ = [
    "cross", "diagonal", "matmul", "matrix_exp", "matrix_power", "multi_dot", "vander", "vecdot",
]  # fmt: skip


@takes_out
def matmul(input: Tensor, other: Tensor) -> Tensor:
    """Return `input @ other`."""
    return input @ other


@takes_out
@numpy_keywords
def vecdot(x: Tensor, y: Tensor, *, dim: int = -1) -> Tensor:
    """Return the inner products along `dim`, with `x` conjugated. The shapes broadcast."""
    broadcast("linalg.vecdot", x.shape, y.shape)
    return ((x.conj() if x.is_complex() else x) * y).sum(dim)


@takes_out
@numpy_keywords
def cross(input: Tensor, other: Tensor, *, dim: int = -1) -> Tensor:
    """Return the cross products of the 3-vectors along `dim`."""
    return input.cross(other, dim)


@overridable
def diagonal(A: Tensor, *, offset: int = 0, dim1: int = -2, dim2: int = -1) -> Tensor:
    """Return a view of a diagonal of each matrix."""
    return A.diagonal(offset, dim1, dim2)


@takes_out
def matrix_power(A: Tensor, n: int) -> Tensor:
    """Return the product of `n` copies of each matrix, or for negative `n` of its inverse."""
    checks.matrices("linalg.matrix_power", A, square=True, any_dtype=True)
    n = integer(n, "linalg.matrix_power")
    if n == 0:  # tied to `A`, so that its gradient is 0 rather than missing
        zeros = A.masked_fill(A.new_ones((), dtype=dtypes.bool), 0)
        return zeros + eye(A.shape[-1], dtype=A.dtype, device=A.device)
    base = A if n > 0 else inv(A)
    result = base
    for bit in f"{abs(n):b}"[1:]:
        result = result @ result @ base if bit == "1" else result @ result
    return A.clone() if result is A else result


@overridable
def matrix_exp(A: Tensor) -> Tensor:
    """Return the exponential of each square matrix.

    >>> lucid.linalg.matrix_exp(lucid.tensor([[0.0, 2.0], [0.0, 0.0]])).tolist()
    [[1.0, 2.0], [0.0, 1.0]]
    """
    wide = A.float() if isinstance(A, Tensor) and A.dtype in dtypes.HALVES else A
    return MatrixExp()(checks.matrices("linalg.matrix_exp", wide, square=True)).to(A.dtype)


@takes_out
def multi_dot(tensors: Sequence[Tensor]) -> Tensor:
    """Multiply matrices in the cheapest order. The first and the last may be vectors."""
    shapes = [tuple(x.shape) for x in tensors]
    ends = shapes[:1] + shapes[-1:]
    if (
        len(shapes) < 2
        or any(len(shape) not in (1, 2) for shape in ends)
        or any(len(shape) != 2 for shape in shapes[1:-1])
    ):
        raise RuntimeError(f"linalg.multi_dot: expected two or more matrices, got shapes {shapes}")
    chain = list(tensors)
    chain[0] = chain[0].unsqueeze(0) if len(ends[0]) == 1 else chain[0]
    chain[-1] = chain[-1].unsqueeze(1) if len(ends[1]) == 1 else chain[-1]
    edges = [*[x.shape[0] for x in chain], chain[-1].shape[1]]

    @functools.cache
    def cheapest(start: int, stop: int) -> tuple[int, int]:
        """Return the cost of the product of `chain[start:stop]`, and where to split it."""
        outer = edges[start] * edges[stop]
        options = [
            (cheapest(start, split)[0] + cheapest(split, stop)[0] + outer * edges[split], split)
            for split in range(start + 1, stop)
        ]
        return min(options, default=(0, start))

    def product(start: int, stop: int) -> Tensor:
        split = cheapest(start, stop)[1]
        return chain[start] if split == start else product(start, split) @ product(split, stop)

    return product(0, len(chain)).reshape(ends[0][:-1] + ends[1][1:])


def vander(x: Tensor, N: int | None = None) -> Tensor:
    """Return the powers from 0 to `N - 1` of the elements, along a new last axis."""
    x = x if x.ndim else x.unsqueeze(0)
    count = x.shape[-1] if N is None else integer(N, "linalg.vander")
    if count < 1:
        raise RuntimeError(f"linalg.vander: N must be at least 1, got {count}")
    column = (x if dtypes.is_inexact(x.dtype) else x.long()).unsqueeze(-1)
    factors = cat([column.new_ones(column.shape), column.expand(*x.shape, count - 1)], -1)
    return factors.cumprod(-1)

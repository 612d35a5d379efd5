"""Matrix and vector products."""

from __future__ import annotations

import math
from typing import Any

from lucid._backend.dtypes import is_inexact
from lucid._ops.matmul import Matmul
from lucid._tensor.arguments import broadcast
from lucid._tensor.base import Tensor, TensorBase
from lucid._tensor.promotion import same_device
from lucid._tensor.recording import record2


def _product(name: str, a: Any, b: Any, ranks: tuple[int, int] | None = None) -> Tensor:
    if not (isinstance(a, Tensor) and isinstance(b, Tensor)):
        a, b = same_device(name, (a, b), lists=True)
    left, right = (x._data.shape if isinstance(x, Tensor) else () for x in (a, b))
    if ranks and (len(left), len(right)) != ranks:
        raise RuntimeError(
            f"{name}: expected a {ranks[0]}-d and a {ranks[1]}-d tensor, got shapes {left} and {right}"
        )
    if not left or not right or left[-1] != right[-2 if len(right) > 1 else 0]:
        raise RuntimeError(f"{name}: shapes {left} and {right} cannot be multiplied")
    if a.dtype is not b.dtype and not (is_inexact(a.dtype) and is_inexact(b.dtype)):
        raise RuntimeError(f"{name}: expected one dtype, got {a.dtype} and {b.dtype}")
    if len(right) == 1:
        return _product(name, a, b.unsqueeze(1)).squeeze(-1)
    if len(left) == 1:
        return _product(name, a.unsqueeze(0), b).squeeze(-2)
    if len(left) > 2 and len(right) == 2:  # one large product, and no stack of gradients to sum
        rows = a.reshape(math.prod(left[:-1]), left[-1])
        return record2(Matmul(), rows, b).reshape(*left[:-1], right[1])
    if left[:-2] != right[:-2]:
        broadcast(name, left[:-2], right[:-2])
    return record2(Matmul(), a, b)


class Products(TensorBase):
    __slots__ = ()

    def matmul(self: Tensor, other: Tensor) -> Tensor:
        """Return the matrix product. Leading axes broadcast, and a vector counts as one row or column.

        >>> (lucid.ones(4, 2, 3) @ lucid.ones(3)).shape
        lucid.Size([4, 2])
        """
        return _product("matmul", self, other)

    def __rmatmul__(self: Tensor, other: Any) -> Tensor:
        return _product("matmul", other, self)

    __matmul__ = matmul

    def mm(self: Tensor, mat2: Tensor) -> Tensor:
        """Return the product of two matrices."""
        return _product("mm", self, mat2, (2, 2))

    def bmm(self: Tensor, mat2: Tensor) -> Tensor:
        """Return the products of two equally long stacks of matrices."""
        if self.shape[:1] != mat2.shape[:1]:
            raise RuntimeError(f"bmm: the stacks {self.shape} and {mat2.shape} differ in length")
        return _product("bmm", self, mat2, (3, 3))

    def mv(self: Tensor, vec: Tensor) -> Tensor:
        """Return the product of a matrix and a vector."""
        return _product("mv", self, vec, (2, 1))

    def dot(self: Tensor, tensor: Tensor) -> Tensor:
        """Return the inner product of two vectors."""
        return _product("dot", self, tensor, (1, 1))

    def outer(self: Tensor, vec2: Tensor) -> Tensor:
        """Return the matrix of all products of two vectors' elements."""
        if self.ndim != 1 or vec2.ndim != 1:
            raise RuntimeError(f"outer: expected vectors, got shapes {self.shape} and {vec2.shape}")
        return self.unsqueeze(1) * vec2

"""Matrix and vector products."""

from __future__ import annotations

import math
from numbers import Integral
from typing import Any

from lucid._backend import dtypes
from lucid._backend.dtypes import is_inexact
from lucid._backend.types import Number
from lucid._ops.products import Cross, Dot, Matmul
from lucid._ops.strided import Trace
from lucid._tensor.arguments import axis_of, broadcast, fits
from lucid._tensor.base import Tensor, TensorBase
from lucid._tensor.keywords import numpy_keywords
from lucid._tensor.operators import OPERANDS, is_one
from lucid._tensor.overriding import declined, rescued
from lucid._tensor.promotion import in_float32, same_device
from lucid._tensor.recording import record
from lucid._tensor.writes import update


def _product(name: str, a: Any, b: Any, ranks: tuple[int, int] | None = None) -> Tensor:
    if not (isinstance(a, Tensor) and isinstance(b, Tensor)):
        a, b = same_device(name, (a, b), lists=True)
    left = a._data.shape if isinstance(a, Tensor) else ()
    right = b._data.shape if isinstance(b, Tensor) else ()
    if ranks and (len(left), len(right)) != ranks:
        raise RuntimeError(
            f"{name}: expected {ranks[0]}-d and {ranks[1]}-d tensors, got shapes {left} and {right}"
        )
    if not left or not right or left[-1] != right[-2 if len(right) > 1 else 0]:
        raise RuntimeError(f"{name}: shapes {left} and {right} cannot be multiplied")
    if a.dtype is not b.dtype and not (is_inexact(a.dtype) and is_inexact(b.dtype)):
        raise RuntimeError(f"{name}: expected one dtype, got {a.dtype} and {b.dtype}")
    if a._is_sparse or b._is_sparse:
        return (a if a._is_sparse else b)._product(name, a, b)
    if len(left) == len(right) == 1:
        return record(Dot(), a, b)
    if len(right) == 1:
        return _product(name, a, b.unsqueeze(1)).squeeze(-1)
    if len(left) == 1:
        return _product(name, a.unsqueeze(0), b).squeeze(-2)
    if len(left) > 2 and len(right) == 2:  # one large product, and no stack of gradients to sum
        rows = a.reshape(math.prod(left[:-1]), left[-1])
        return record(Matmul(), rows, b).reshape(*left[:-1], right[1])
    if left[:-2] != right[:-2]:
        broadcast(name, left[:-2], right[:-2])
    return record(Matmul(), a, b)


def _added(name: str, base: Tensor, product: Tensor, beta: Number, alpha: Number) -> Tensor:
    """Return `beta * base + alpha * product`. If `beta` is 0, NaNs in `base` do not count."""
    if not fits(base.shape, product.shape):
        raise RuntimeError(
            f"{name}: shape {base.shape} does not broadcast to the product's {product.shape}"
        )
    if not is_inexact(product.dtype) and not is_inexact(base.dtype):
        if name == "addr" and not (isinstance(beta, Integral) and isinstance(alpha, Integral)):
            raise RuntimeError(f"addr: integer tensors need integer scales, got {beta} and {alpha}")
        beta, alpha = int(beta.real), int(alpha.real)  # PyTorch's other products truncate them
    if product.dtype in dtypes.HALVES and base.dtype is dtypes.float32:  # as under autocast
        base = base.to(product.dtype)
    if not is_one(beta):
        is_read = isinstance(beta, Tensor) or beta
        base = base * beta if is_read else base.masked_fill(base.new_ones((), dtype=dtypes.bool), 0)
    return base + (product if is_one(alpha) else product * alpha)


class ProductsMethods(TensorBase):
    __slots__ = ()

    def matmul(self: Tensor, other: Tensor) -> Tensor:
        """Return the matrix product. Leading axes broadcast, and a vector is one row or column.

        >>> (lucid.ones(4, 2, 3) @ lucid.ones(3)).shape
        lucid.Size([4, 2])
        """
        try:
            return _product("matmul", self, other)
        except Exception:
            return rescued(ProductsMethods.matmul, (self, other), {})

    def __matmul__(self: Tensor, other: Any) -> Tensor:
        if not isinstance(other, OPERANDS):
            return declined(ProductsMethods.matmul, self, other)
        return _product("matmul", self, other)

    def __rmatmul__(self: Tensor, other: Any) -> Tensor:
        return _product("matmul", other, self)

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

    def vdot(self: Tensor, other: Tensor) -> Tensor:
        """Return the inner product of two vectors, with the first one conjugated."""
        return _product("vdot", self.conj() if self.is_complex() else self, other, (1, 1))

    def inner(self: Tensor, other: Tensor) -> Tensor:
        """Contract the last axes. The result has the other axes of `self`, then of `other`."""
        if not (self.ndim and other.ndim):
            return self * other
        if self.shape[-1] != other.shape[-1]:
            raise RuntimeError(f"inner: the last sizes of {self.shape} and {other.shape} differ")
        rows = other.reshape(math.prod(other.shape[:-1]), other.shape[-1])
        return _product("inner", self, rows.T).reshape(self.shape[:-1] + other.shape[:-1])

    def kron(self: Tensor, other: Tensor) -> Tensor:
        """Return the Kronecker product: a copy of `other` for each element, scaled by it."""
        rank = max(self.ndim, other.ndim)
        left, right = ((1,) * (rank - x.ndim) + x._data.shape for x in (self, other))
        a = self.reshape([n for size in left for n in (size, 1)])
        b = other.reshape([n for size in right for n in (1, size)])
        return (a * b).reshape([m * n for m, n in zip(left, right, strict=True)])

    @numpy_keywords
    def cross(self: Tensor, other: Tensor, dim: int | None = None) -> Tensor:
        """Return the cross products along `dim`, by default the first axis of size 3."""
        if dim is None:
            dim = self.shape.index(3) if 3 in self.shape else -1
        axis = axis_of(dim, self.ndim, "cross", scalar_ok=False)
        if self.ndim != other.ndim or (self.shape[axis], other.shape[axis]) != (3, 3):
            raise RuntimeError(
                f"cross: expected as many dimensions in both, and size 3 along dimension {dim}, "
                f"got shapes {self.shape} and {other.shape}"
            )
        broadcast("cross", self.shape, other.shape)
        if self.dtype is other.dtype is dtypes.bool:
            raise RuntimeError("cross: expected numbers, got two bool tensors")
        return record(Cross(axis - self.ndim), self, other)

    def trace(self: Tensor) -> Tensor:
        """Return the sum of the diagonal of a matrix."""
        if self.ndim != 2:
            raise RuntimeError(f"trace: expected a matrix, got shape {self.shape}")
        size = min(self.shape)
        return record(Trace(), self if self.shape == (size, size) else self[:size, :size])

    def addmm(
        self: Tensor, mat1: Tensor, mat2: Tensor, *, beta: Number = 1, alpha: Number = 1
    ) -> Tensor:
        """Return `beta * self + alpha * (mat1 @ mat2)` for two matrices."""
        return _added("addmm", self, _product("addmm", mat1, mat2, (2, 2)), beta, alpha)

    def addmv(
        self: Tensor, mat: Tensor, vec: Tensor, *, beta: Number = 1, alpha: Number = 1
    ) -> Tensor:
        """Return `beta * self + alpha * (mat @ vec)` for a matrix and a vector."""
        return _added("addmv", self, _product("addmv", mat, vec, (2, 1)), beta, alpha)

    @in_float32
    def addr(
        self: Tensor, vec1: Tensor, vec2: Tensor, *, beta: Number = 1, alpha: Number = 1
    ) -> Tensor:
        """Return `beta * self + alpha * vec1.outer(vec2)`."""
        return _added("addr", self, vec1.outer(vec2), beta, alpha)

    def baddbmm(
        self: Tensor, batch1: Tensor, batch2: Tensor, *, beta: Number = 1, alpha: Number = 1
    ) -> Tensor:
        """Return `beta * self + alpha * batch1.bmm(batch2)`."""
        return _added("baddbmm", self, batch1.bmm(batch2), beta, alpha)

    def addbmm(
        self: Tensor, batch1: Tensor, batch2: Tensor, *, beta: Number = 1, alpha: Number = 1
    ) -> Tensor:
        """Return `beta * self + alpha * batch1.bmm(batch2).sum(0)`."""
        return _added("addbmm", self, batch1.bmm(batch2).sum(0, dtype=batch1.dtype), beta, alpha)

    def addmm_(self: Tensor, mat1: Tensor, mat2: Tensor, **scales: Number) -> Tensor:
        return update(self, "addmm_", ProductsMethods.addmm, mat1, mat2, **scales)

    def addmv_(self: Tensor, mat: Tensor, vec: Tensor, **scales: Number) -> Tensor:
        return update(self, "addmv_", ProductsMethods.addmv, mat, vec, **scales)

    def addr_(self: Tensor, vec1: Tensor, vec2: Tensor, **scales: Number) -> Tensor:
        return update(self, "addr_", ProductsMethods.addr, vec1, vec2, **scales)

    def baddbmm_(self: Tensor, batch1: Tensor, batch2: Tensor, **scales: Number) -> Tensor:
        return update(self, "baddbmm_", ProductsMethods.baddbmm, batch1, batch2, **scales)

    def addbmm_(self: Tensor, batch1: Tensor, batch2: Tensor, **scales: Number) -> Tensor:
        return update(self, "addbmm_", ProductsMethods.addbmm, batch1, batch2, **scales)

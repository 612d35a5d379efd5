"""The product of a sparse matrix with a dense tensor, and the gradient of its values.

Both are bilinear, and their gradients are one another, so every order is served.
"""

import math
from typing import Any

from lucid._backend import numpy_xp
from lucid._backend.dtypes import dtype_of, is_inexact
from lucid._backend.gpu import add_at, mx, on_host
from lucid._backend.twins.sparse import sampled_product, sparse_product
from lucid._backend.types import Array, Namespace
from lucid._graph import Complex, Dtypes
from lucid._ops.arithmetic import Bilinear, Grads
from lucid._ops.batching import Flags
from lucid.sparse._pattern import Pattern


class _OnPattern(Bilinear):
    """The matrix acts along `axis` of a dense tensor, which counts from the end."""

    _dtypes = Dtypes.MATCH
    _complex = Complex.HOLOMORPHIC

    def __init__(self, pattern: Pattern, axis: int) -> None:
        self.pattern, self.axis = pattern, axis

    def _as_matrix(self, xp: Any, dense: Array) -> Array:
        lines = xp.moveaxis(dense, self.axis, 0)
        return lines.reshape(lines.shape[0], math.prod(lines.shape[1:]))

    def __flops__(self, _: Array, dense: Array) -> int:
        return 2 * self.pattern.count * dense.size // max(1, dense.shape[self.axis])


def _widened(x: Array) -> Array:
    """The GPU adds 16-bit floats up in float32."""
    return x.astype(mx.float32) if x.itemsize == 2 else x


class SparseProduct(_OnPattern):
    """Multiplies a dense tensor by the matrix. It takes `(values, dense)`."""

    def _like(self, xp: Any, matrix: Array, dense: Array) -> Array:
        others = list(dense.shape)
        del others[self.axis]
        return xp.moveaxis(matrix.reshape(matrix.shape[0], *others), 0, self.axis)

    def cpu(self, values: Array, dense: Array) -> Array:
        out = sparse_product(*self.pattern.by_row(), values, self._as_matrix(numpy_xp, dense))
        return self._like(numpy_xp, out, dense)

    def gpu(self, values: Array, dense: Array) -> Array:
        if not is_inexact(dtype_of(dense)):
            return on_host(self.cpu, values, dense)
        pattern, matrix = self.pattern, _widened(self._as_matrix(mx, dense))
        out = mx.zeros((pattern.shape[0], matrix.shape[1]), matrix.dtype)
        if out.size and pattern.count:
            terms = values[:, None] * matrix[pattern.columns.on_gpu]
            out = add_at(out, pattern.rows.on_gpu, terms)
        return self._like(mx, out.astype(dense.dtype), dense)

    def __batch__(self, xp: Namespace, batched: Flags, values: Array, dense: Array) -> Any:
        return NotImplemented if batched[0] else xp.apply(self._fresh(), values, dense)

    def __grad__(self, xp: Namespace, grad: Array, values: Array, dense: Array) -> Grads:
        by_values, by_dense = self.needs_input_grad
        pattern, axis = self.pattern, self.axis
        return (
            xp.apply(SampledProduct(pattern, axis), grad, dense) if by_values else None,
            xp.apply(SparseProduct(pattern.transposed(), axis), values, grad) if by_dense else None,
        )


class SampledProduct(_OnPattern):
    """For each entry, the inner product of `left` at its row with `right` at its column."""

    def cpu(self, left: Array, right: Array) -> Array:
        left, right = self._as_matrix(numpy_xp, left), self._as_matrix(numpy_xp, right)
        return sampled_product(self.pattern.rows.indices, self.pattern.columns.indices, left, right)

    def gpu(self, left: Array, right: Array) -> Array:
        pattern = self.pattern
        if not (left.size and pattern.count):
            return mx.zeros((pattern.count,), left.dtype)
        a, b = (_widened(self._as_matrix(mx, x)) for x in (left, right))
        return (a[pattern.rows.on_gpu] * b[pattern.columns.on_gpu]).sum(1).astype(left.dtype)

    def __grad__(self, xp: Namespace, grad: Array, left: Array, right: Array) -> Grads:
        by_left, by_right = self.needs_input_grad
        pattern, axis = self.pattern, self.axis
        return (
            xp.apply(SparseProduct(pattern, axis), grad, right) if by_left else None,
            xp.apply(SparseProduct(pattern.transposed(), axis), grad, left) if by_right else None,
        )

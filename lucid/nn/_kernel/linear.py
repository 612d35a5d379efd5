"""The linear layer. Its three products are each other's gradients, to any order."""

import math

from lucid._backend.gpu import mx
from lucid._backend.twins import matmul as kernels
from lucid._backend.types import Array, Namespace
from lucid._graph import Dtypes, Operation


class Linear(Operation):
    """`x @ weight.T + bias`, for shapes (..., in), (out, in) and (out,) or None."""

    saves = (0, 1)
    _serves = (1, 0)
    _dtypes = Dtypes.MATCH

    def cpu(self, x: Array, weight: Array, bias: Array | None) -> Array:
        return kernels.linear(x, weight, bias)

    def gpu(self, x: Array, weight: Array, bias: Array | None) -> Array:
        if bias is None or not x.size or not weight.size:
            return x @ weight.T if bias is None else x @ weight.T + bias
        return mx.addmm(bias, x, weight.T)

    def __grad__(self, xp: Namespace, grad: Array, x: Array, weight: Array) -> tuple[Array, ...]:
        wants_x, wants_weight, wants_bias = self.needs_input_grad
        return (
            xp.apply(RowsTimesMatrix(), grad, weight) if wants_x else None,
            xp.apply(SumOfOuterProducts(), grad, x) if wants_weight else None,
            grad if wants_bias else None,
        )

    def __grad_cpu__(self, grad: Array, x: Array, weight: Array) -> tuple[Array, ...]:
        wants_x, wants_weight, wants_bias = self.needs_input_grad
        return (
            kernels.matmul(grad, weight) if wants_x else None,
            kernels.sum_of_outer_products(grad, x) if wants_weight else None,
            grad if wants_bias else None,
        )

    def __flops__(self, x: Array, weight: Array, bias: Array | None) -> int:
        outputs = math.prod(x.shape[:-1]) * weight.shape[0]
        return outputs * (2 * weight.shape[1] + (bias is not None))


class RowsTimesMatrix(Operation):
    """`rows @ matrix`, for shapes (..., m) and (m, n)."""

    _dtypes = Dtypes.MATCH

    def cpu(self, rows: Array, matrix: Array) -> Array:
        return kernels.matmul(rows, matrix)

    def gpu(self, rows: Array, matrix: Array) -> Array:
        return rows @ matrix

    def __grad__(self, xp: Namespace, grad: Array, rows: Array, matrix: Array) -> tuple[Array, ...]:
        wants_rows, wants_matrix = self.needs_input_grad
        return (
            xp.apply(Linear(), grad, matrix, None) if wants_rows else None,
            xp.apply(SumOfOuterProducts(), rows, grad) if wants_matrix else None,
        )

    def __flops__(self, rows: Array, matrix: Array) -> int:
        return 2 * rows.size * matrix.shape[1]


class SumOfOuterProducts(Operation):
    """The (m, n) sum of the outer products of the rows of (..., m) and (..., n)."""

    _dtypes = Dtypes.MATCH

    def cpu(self, a: Array, b: Array) -> Array:
        return kernels.sum_of_outer_products(a, b)

    def gpu(self, a: Array, b: Array) -> Array:
        rows = math.prod(a.shape[:-1])
        return a.reshape(rows, a.shape[-1]).T @ b.reshape(rows, b.shape[-1])

    def __grad__(self, xp: Namespace, grad: Array, a: Array, b: Array) -> tuple[Array, ...]:
        wants_a, wants_b = self.needs_input_grad
        return (
            xp.apply(Linear(), b, grad, None) if wants_a else None,
            xp.apply(RowsTimesMatrix(), a, grad) if wants_b else None,
        )

    def __flops__(self, a: Array, b: Array) -> int:
        return 2 * a.size * b.shape[-1]

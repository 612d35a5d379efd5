"""The linear layer. Its three products are each other's gradients, to any order."""

import math
from typing import Any

from lucid._backend import numpy_xp
from lucid._backend.gpu import mx
from lucid._backend.meta import blank
from lucid._backend.twins import matmul as kernels
from lucid._backend.twins.dispatch import without_wrapper
from lucid._backend.twins.halves import linear_halves
from lucid._backend.types import Array, Namespace
from lucid._graph import Dtypes, Operation
from lucid._ops.arithmetic import product_rule
from lucid._ops.batching import Flags, aligned
from lucid._ops.halves import BITS, Direct
from lucid._ops.products import Matmul

_linear, _linear_halves = without_wrapper(kernels.linear), without_wrapper(linear_halves)


class _Product(Operation):
    _dtypes = Dtypes.MATCH
    _per_example: tuple[int, ...] = (0,)
    _takes_stacks = _rule_only_applies = True

    def __jvp__(self, xp: Namespace, tangents: Any, out: Array, *inputs: Array) -> Any:
        return product_rule(xp, self, tangents, inputs)


def _matrices(xp: Namespace, x: Array, is_batch: bool) -> Array:
    """Merge the leading axes of each example."""
    if x.ndim == 2 + is_batch:
        return x
    return xp.reshape(x, (*x.shape[:is_batch], math.prod(x.shape[is_batch:-1]), x.shape[-1]))


def _times_each(xp: Namespace, batched: Flags, x: Array, matrix: Array, flip: bool) -> Array:
    out = xp.apply(Matmul(False, flip), _matrices(xp, x, batched[0]), matrix)
    if x.ndim == 2 + batched[0]:
        return out
    return xp.reshape(out, (*out.shape[:-2], *x.shape[batched[0] : -1], out.shape[-1]))


class Linear(_Product):
    """`x @ weight.T + bias`, for shapes (..., in), (out, in) and (out,) or None."""

    saves = (0, 1)
    _serves = (1, 0)

    def cpu(self, x: Array, weight: Array, bias: Array | None) -> Array:
        return _linear(x, weight, bias)

    def _outline(self, x: Array, weight: Array, bias: Array | None) -> Array:
        return blank((*x.shape[:-1], weight.shape[0]), x.dtype)

    def __batch__(
        self, xp: Namespace, batched: Flags, x: Array, weight: Array, bias: Array
    ) -> Array:
        out = _times_each(xp, batched, x, weight, True)
        if bias is None:
            return out
        out, bias = aligned(xp, (any(batched[:2]), batched[2]), (out, bias))
        if xp is not numpy_xp or not any(batched[:2]):
            return xp.add(out, bias)
        numpy_xp.add_into(out, bias)
        return out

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


@Direct.form_of(Linear)
class _LinearInHalves(Direct):
    def cpu(self, x: Array, weight: Array, bias: Array | None) -> Array:
        if x.dtype is not self.half:
            return super().cpu(x, weight, bias)
        bias = bias if bias is None else bias.view(BITS)
        return _linear_halves(x.view(BITS), weight.view(BITS), bias, self.bfloat).view(self.half)

    def __grad_cpu__(self, grad: Array, x: Array, weight: Array) -> Any:
        if grad.dtype is not self.half:
            return super().__grad_cpu__(grad, x, weight)
        wants_x, wants_weight, wants_bias = self.needs_input_grad
        rows = _matrices(numpy_xp, grad, False)
        return (
            self.cpu(grad, weight.T, None) if wants_x else None,
            self.cpu(rows.T, _matrices(numpy_xp, x, False).T, None) if wants_weight else None,
            numpy_xp.astype(grad, numpy_xp.float32) if wants_bias else None,
        )


class RowsTimesMatrix(_Product):
    """`rows @ matrix`, for shapes (..., m) and (m, n)."""

    def cpu(self, rows: Array, matrix: Array) -> Array:
        return kernels.matmul(rows, matrix)

    def __batch__(self, xp: Namespace, batched: Flags, rows: Array, matrix: Array) -> Array:
        return _times_each(xp, batched, rows, matrix, False)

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


class SumOfOuterProducts(_Product):
    """The (m, n) sum of the outer products of the rows of (..., m) and (..., n)."""

    _per_example = ()

    def cpu(self, a: Array, b: Array) -> Array:
        return kernels.sum_of_outer_products(a, b)

    def __batch__(self, xp: Namespace, batched: Flags, a: Array, b: Array) -> Array:
        return xp.apply(Matmul(True), _matrices(xp, a, batched[0]), _matrices(xp, b, batched[1]))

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

"""Scaled dot-product attention as one operation."""

import math

import numpy as np

from lucid._backend import numpy_xp
from lucid._backend.gpu import mx
from lucid._backend.kinds import is_array, mlx_xp
from lucid._backend.twins import attention as kernels
from lucid._backend.types import Array, Namespace
from lucid._graph import Dtypes, Operation
from lucid._ops.halves import BITS, Direct

Gradients = tuple[Array, Array, Array, Array | None]


class Attention(Operation):
    """Attention of a (B, H, L, E) query over a (B, G, S, E) key and a (B, G, S, V) value.

    G divides H. The mask is None or has four axes that broadcast to (B, H, L, S). Only
    derivatives beyond the first, and dropout or a learned mask on the GPU, build all the scores.
    The result is (B, H, L, V), or (B, L, H, V) if `by_position`.
    """

    saves = (0, 1, 2, 3, "out")
    _dtypes = Dtypes.MATCH
    _per_example = (0, 1, 2, 3)
    shift: Array
    norm: Array

    def __init__(
        self, scale: float, causal: bool, dropout: float, seed: int, by_position: bool
    ) -> None:
        self.scale, self.causal, self.dropout, self.seed = scale, causal, dropout, seed
        self.by_position = by_position

    def cpu(self, query: Array, key: Array, value: Array, mask: Array | None) -> Array:
        options = self.scale, self.causal, self.dropout, self.seed
        out, shift, norm = kernels.attention(query, key, value, mask, *options)
        self.save(shift=shift, norm=norm)
        return self._swap(numpy_xp, out)

    def __grad_cpu__(
        self, grad: Array, query: Array, key: Array, value: Array, mask: Array | None, out: Array
    ) -> Gradients:
        grad, out = self._swap(numpy_xp, grad), self._swap(numpy_xp, out)
        saved = query, key, value, mask, out, self.shift, self.norm
        options = self.scale, self.causal, self.dropout, self.seed, self.needs_input_grad[3]
        return kernels.attention_backward(grad, *saved, *options)

    def gpu(self, query: Array, key: Array, value: Array, mask: Array | None) -> Array:
        xp = mlx_xp()
        if not (self.dropout or _any_empty(query, key, value)):
            return self._swap(xp, self._fast_attention(query, key, value, mask))
        weights = self._weights(xp, query, key, mask)
        if self.dropout:
            weights = weights * self._dropout_factors(xp, weights)
        return self._swap(xp, weights @ _repeat_heads(xp, value, query.shape[1]))

    def __grad_gpu__(
        self, grad: Array, query: Array, key: Array, value: Array, mask: Array | None, out: Array
    ) -> Gradients:
        if self.dropout or self.needs_input_grad[3] or _any_empty(query, key, value):
            return self.__grad__(mlx_xp(), grad, query, key, value, mask, out)
        grad = self._swap(mlx_xp(), grad)
        _, (d_query, d_key, d_value) = mx.vjp(
            lambda q, k, v: self._fast_attention(q, k, v, mask), [query, key, value], [grad]
        )
        return d_query, d_key, d_value, None

    def __grad__(
        self,
        xp: Namespace,
        grad: Array,
        query: Array,
        key: Array,
        value: Array,
        mask: Array | None,
        out: Array,
    ) -> Gradients:
        grad, heads, groups = self._swap(xp, grad), query.shape[1], key.shape[1]
        kept = weights = self._weights(xp, query, key, mask)
        d_weights = xp.matmul(grad, xp.matrix_transpose(_repeat_heads(xp, value, heads)))
        if self.dropout:
            factors = self._dropout_factors(xp, weights)
            kept, d_weights = weights * factors, d_weights * factors
        d_scores = weights * (d_weights - xp.sum(d_weights * weights, axis=-1, keepdims=True))
        d_query = xp.matmul(d_scores, _repeat_heads(xp, key, heads)) * self.scale
        d_key = xp.matmul(xp.matrix_transpose(d_scores), query) * self.scale
        d_value = xp.matmul(xp.matrix_transpose(kept), grad)
        d_mask = d_scores if self.needs_input_grad[3] else None
        return d_query, _sum_heads(xp, d_key, groups), _sum_heads(xp, d_value, groups), d_mask

    def __flops__(self, query: Array, key: Array, value: Array, mask: Array | None) -> int:
        batch, heads, length, width = query.shape
        pairs = length * key.shape[2]
        if self.causal:
            side = min(length, key.shape[2])
            pairs = side * (side + 1) // 2 + (length - side) * side
        return 2 * batch * heads * pairs * (width + value.shape[3])

    def _can_fold(self, *arrays: Array) -> bool:
        return not self.dropout

    def _swap(self, xp: Namespace, x: Array) -> Array:
        """Convert between (B, H, L, V) and the order of the result."""
        return xp.permute_dims(x, (0, 2, 1, 3)) if self.by_position else x

    def _fast_attention(self, query: Array, key: Array, value: Array, mask: Array | None) -> Array:
        """MLX's kernel, kept from the cases where its answer is not the CPU's."""
        attend = mx.fast.scaled_dot_product_attention
        square = query.shape[2] == key.shape[2]  # else MLX aligns "causal" with the last key
        if mask is None and (square or not self.causal):
            kind = "causal" if self.causal else None
            return attend(query, key, value, scale=self.scale, mask=kind)
        bias = self._bias(mlx_xp(), query, key, mask)
        blind = mx.all(bias == -math.inf, axis=-1, keepdims=True)  # MLX gives these rows NaN
        out = attend(query, key, value, scale=self.scale, mask=mx.where(blind, 0, bias))
        return mx.where(blind, 0, out)

    def _bias(self, xp: Namespace, query: Array, key: Array, mask: Array | None) -> Array:
        """The mask and causality as one term to add to the scores."""
        bias = xp.zeros((1, 1), dtype=query.dtype)
        if mask is not None:
            bias = xp.where(mask, bias, -math.inf) if mask.dtype == xp.bool else mask
        if self.causal:
            visible = xp.expand_dims(xp.arange(query.shape[2]), axis=1) >= xp.arange(key.shape[2])
            bias = xp.where(visible, bias, -math.inf)
        return bias

    def _weights(self, xp: Namespace, query: Array, key: Array, mask: Array | None) -> Array:
        """All (B, H, L, S) attention weights, zero for a query that sees no key."""
        keys = xp.matrix_transpose(_repeat_heads(xp, key, query.shape[1]))
        scores = xp.matmul(query * self.scale, keys) + self._bias(xp, query, key, mask)
        if key.shape[2] == 0:
            return scores
        if _is_narrow(scores):
            scores = xp.astype(scores, xp.float32)
        peak = xp.max(xp.stop_gradient(scores), axis=-1, keepdims=True)
        blind = peak == -math.inf
        weights = xp.exp(scores - xp.where(blind, 0.0, peak))
        total = xp.where(blind, 1.0, xp.sum(weights, axis=-1, keepdims=True))
        return xp.astype(weights / total, query.dtype)

    def _dropout_factors(self, xp: Namespace, weights: Array) -> Array:
        *rows, keys = weights.shape
        lib = mx if is_array(weights) and not isinstance(weights, np.ndarray) else np
        numbers = lib.arange(math.prod(rows), dtype=lib.uint32).reshape(*rows, 1)
        columns = lib.arange(keys, dtype=lib.uint32)
        kept = kernels.survives_dropout(numbers, columns, self.dropout, self.seed)
        return xp.astype(xp.asarray(kept), weights.dtype) * kernels.dropout_gain(self.dropout)


@Direct.form_of(Attention)
class _AttentionInHalves(Direct):
    def cpu(self, query: Array, key: Array, value: Array, mask: Array | None) -> Array:
        is_plain = mask is None and not (self.causal or self.dropout)
        if not (query.dtype is self.half and query.shape[2] == 1 and is_plain):
            return super().cpu(query, key, value, mask)
        bits = query.view(BITS), key.view(BITS), value.view(BITS)
        out, shift, norm = kernels.attend_once_halves(*bits, self.scale, self.bfloat)
        self.save(shift=shift, norm=norm)
        return self._swap(numpy_xp, out.view(self.half))


def _is_narrow(x: Array) -> bool:
    return "float16" in str(x.dtype)  # and bfloat16, as NumPy, MLX or Lucid spells them


def _any_empty(*arrays: Array) -> bool:
    return any(0 in array.shape for array in arrays)


def _repeat_heads(xp: Namespace, x: Array, heads: int) -> Array:
    """Give each query head a copy of its group's keys or values."""
    batch, groups, *rest = x.shape
    if groups == heads:
        return x
    copies = xp.broadcast_to(xp.expand_dims(x, axis=2), (batch, groups, heads // groups, *rest))
    return xp.reshape(copies, (batch, heads, *rest))


def _sum_heads(xp: Namespace, x: Array, groups: int) -> Array:
    """The transpose of `_repeat_heads`."""
    batch, heads, *rest = x.shape
    if groups == heads:
        return x
    return xp.sum(xp.reshape(x, (batch, groups, heads // groups, *rest)), axis=2)

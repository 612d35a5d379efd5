"""Scaled dot-product attention."""

import functools
import math

import numpy as np

import lucid
from lucid._backend.types import Shape
from lucid._tensor import Tensor
from lucid._tensor.levels import for_each_example, varied_levels
from lucid._tensor.promotion import dtypes_clash
from lucid._tensor.sampling import kernel_seed
from lucid._tensor.untracking import as_number
from lucid.nn._kernel.attention import Attention

__all__ = ["scaled_dot_product_attention"]

_NAME = "scaled_dot_product_attention"


def scaled_dot_product_attention(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    attn_mask: Tensor | None = None,
    dropout_p: float = 0.0,
    is_causal: bool = False,
    scale: float | None = None,
    enable_gqa: bool = False,
) -> Tensor:
    """Return `softmax(query @ key.mT * scale + attn_mask) @ value`, in memory linear in L and S.

    Args:
        query: (..., L, E).
        key: (..., S, E). The leading axes of the three inputs broadcast.
        value: (..., S, V).
        attn_mask: Broadcasts to (..., L, S). A boolean mask is True where a query may see a key;
            a floating one is added to the scores. A query that sees no key gives zeros.
        dropout_p: The chance of dropping each attention weight. Pass 0 when evaluating.
        is_causal: Query i sees only keys 0 to i, on top of `attn_mask`.
        scale: Defaults to 1 / sqrt(E).
        enable_gqa: Key and value may have fewer heads (axis -3) than the query, each shared by a
            run of query heads.

    >>> query, value = lucid.zeros(2, 4), lucid.tensor([[10.0], [20.0]])
    >>> F.scaled_dot_product_attention(query, query, value, is_causal=True).tolist()
    [[10.0], [15.0]]
    """
    q, k, v = _shape_of("query", query), _shape_of("key", key), _shape_of("value", value)
    leading = _leading_shape(q, k, v, enable_gqa)
    if not 0 <= dropout_p <= 1:
        raise ValueError(f"{_NAME}: dropout_p must be between 0 and 1, not {dropout_p}")
    (length, width), given_mask = q[-2:], attn_mask
    if attn_mask is not None:
        attn_mask = _checked_mask(attn_mask, query, (*leading, length, k[-2]))
    if scale is None:
        scale = 1 / math.sqrt(max(width, 1))
    if dropout_p and (varied := varied_levels(_NAME)):
        attend_one = functools.partial(
            scaled_dot_product_attention,
            dropout_p=dropout_p,
            is_causal=is_causal,
            scale=scale,
            enable_gqa=enable_gqa,
        )
        return for_each_example(varied[-1], _NAME, attend_one, query, key, value, given_mask)
    seed = kernel_seed() if dropout_p else 0
    # Heads that were split from one projection come back in a layout that merges without a copy.
    by_position = len(leading) == 2 and not query.is_contiguous()
    attend = Attention(
        as_number(scale, "scaled_dot_product_attention"),
        bool(is_causal),
        as_number(dropout_p, "scaled_dot_product_attention"),
        seed,
        by_position,
    )

    # The kernel takes one batch axis and one head axis.
    if not (len(q) == len(k) == 4 and q[:2] == leading and k[0] == q[0] and k[:-1] == v[:-1]):
        has_heads = len(leading) > 1 or enable_gqa
        batch, heads = (leading[:-1], leading[-1]) if has_heads else (leading, 1)
        query, key, value = (_with_heads(x, has_heads) for x in (query, key, value))
        groups = math.lcm(key.shape[-3], value.shape[-3])
        query = _as_4d(query, batch, heads)
        key, value = _as_4d(key, batch, groups), _as_4d(value, batch, groups)
        if attn_mask is not None:
            attn_mask = _mask_as_4d(_with_heads(attn_mask, has_heads), batch)
    out = attend(query, key, value, attn_mask)
    if by_position:
        return out.transpose(1, 2)
    return out if len(leading) == 2 else out.reshape(*leading, length, v[-1])


def _shape_of(name: str, x: Tensor) -> Shape:
    if not isinstance(x, Tensor):
        raise TypeError(f"{_NAME}: {name} must be a tensor, not {type(x).__name__}")
    if not x.dtype.is_floating_point:
        raise RuntimeError(f"{_NAME}: {name} must be floating-point, not {x.dtype}")
    return tuple(x._data.shape)


def _leading_shape(q: Shape, k: Shape, v: Shape, grouped: bool) -> Shape:
    """Check the three inputs' shapes and return the result's without its last two axes."""

    def mismatch(problem: str) -> RuntimeError:
        return RuntimeError(f"{_NAME}: {problem}, but query is {q}, key {k} and value {v}")

    if min(len(q), len(k), len(v)) < 2 + grouped:
        raise mismatch(f"the inputs need at least {2 + grouped} dimensions")
    if q[-1] != k[-1]:
        raise mismatch("query and key must have the same last dimension")
    if k[-2] != v[-2]:
        raise mismatch("key and value must have the same length (dimension -2)")
    if q[:-2] == k[:-2] == v[:-2]:
        return q[:-2]
    if grouped and (0 in (k[-3], v[-3]) or q[-3] % k[-3] or q[-3] % v[-3]):
        raise mismatch("the key and value heads (dimension -3) must divide the query heads")
    if grouped and q[:-3] == k[:-3] == v[:-3]:
        return q[:-2]
    try:
        if grouped:
            return (*np.broadcast_shapes(q[:-3], k[:-3], v[:-3]), q[-3])
        return np.broadcast_shapes(q[:-2], k[:-2], v[:-2])
    except ValueError:
        hint = "" if grouped else " (for fewer key heads, pass enable_gqa=True)"
        raise mismatch(f"the leading dimensions must broadcast{hint}") from None


def _checked_mask(mask: Tensor, query: Tensor, scores: Shape) -> Tensor:
    """Return the mask with as many axes as the scores, as booleans or in the query's dtype."""
    if not isinstance(mask, Tensor):
        raise TypeError(f"{_NAME}: attn_mask must be a tensor, not {type(mask).__name__}")
    if mask.dtype not in (lucid.bool, lucid.float32) and dtypes_clash(mask.dtype, query.dtype):
        raise RuntimeError(
            f"{_NAME}: attn_mask must be bool, float32 or the query's {query.dtype}, "
            f"not {mask.dtype}"
        )
    shape = (1,) * (len(scores) - mask.ndim) + tuple(mask.shape)
    if len(shape) > len(scores) or any(m not in (1, s) for m, s in zip(shape, scores, strict=True)):
        raise RuntimeError(
            f"{_NAME}: attn_mask {tuple(mask.shape)} does not broadcast to the scores' {scores}"
        )
    if mask.ndim < len(shape):
        mask = mask.reshape(shape)
    return mask if mask.dtype == lucid.bool else mask.to(query.dtype)


def _with_heads(x: Tensor, has_heads: bool) -> Tensor:
    return x if has_heads and x.ndim > 2 else x.unsqueeze(-3)


def _as_4d(x: Tensor, batch: Shape, heads: int) -> Tensor:
    """Broadcast (..., h, rows, columns) to (prod(batch), heads, rows, columns)."""
    if x.shape[-3] not in (1, heads):
        x = x.repeat_interleave(heads // x.shape[-3], dim=-3)
    shape = (*batch, heads, *x.shape[-2:])
    if tuple(x.shape) != shape:
        x = x.expand(shape)
    return x if len(batch) == 1 else x.reshape(math.prod(batch), *shape[-3:])


def _mask_as_4d(mask: Tensor, batch: Shape) -> Tensor:
    shared = all(size == 1 for size in mask.shape[:-3])
    return _as_4d(mask, (1,) * len(batch) if shared else batch, mask.shape[-3])

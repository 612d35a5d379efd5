"""Multi-head attention: the projections and masks around scaled dot-product attention."""

import math

import lucid
from lucid._tensor import Tensor
from lucid.nn import functional as F

__all__ = ["multi_head_attention_forward"]

_NAME = "multi_head_attention_forward"


def multi_head_attention_forward(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    embed_dim_to_check: int,
    num_heads: int,
    in_proj_weight: Tensor | None,
    in_proj_bias: Tensor | None,
    bias_k: Tensor | None,
    bias_v: Tensor | None,
    add_zero_attn: bool,
    dropout_p: float,
    out_proj_weight: Tensor,
    out_proj_bias: Tensor | None,
    training: bool = True,
    key_padding_mask: Tensor | None = None,
    need_weights: bool = True,
    attn_mask: Tensor | None = None,
    use_separate_proj_weight: bool = False,
    q_proj_weight: Tensor | None = None,
    k_proj_weight: Tensor | None = None,
    v_proj_weight: Tensor | None = None,
    static_k: Tensor | None = None,
    static_v: Tensor | None = None,
    average_attn_weights: bool = True,
    is_causal: bool = False,
) -> tuple[Tensor, Tensor | None]:
    """Compute `nn.MultiheadAttention` from explicit weights.

    The query is (L, N, E), the key and value (S, N, ·); all three may leave out N. Returns the
    (L, N, E) output and, if `need_weights`, the (N, L, S) or (N, heads, L, S) attention weights.
    `static_k` and `static_v`, of shape (N · heads, S, E / heads), replace the projected key and
    value. The module describes the masks.
    """
    _check_inputs(query, key, value, embed_dim_to_check, num_heads)
    batched, dense = query.ndim == 3, query.is_contiguous()
    # Work batch first: that is how the attention kernel lays out its result.
    inputs = {id(x): x.transpose(0, 1) if batched else x.unsqueeze(0) for x in (query, key, value)}
    query, key, value = inputs[id(query)], inputs[id(key)], inputs[id(value)]
    batch, length, width = query.shape

    separate = (q_proj_weight, k_proj_weight, v_proj_weight) if use_separate_proj_weight else None
    projected = _project(query, key, value, in_proj_weight, separate, in_proj_bias)
    q, k, v = (_split_heads(x, num_heads) for x in projected)
    if static_k is not None:
        k = _static(static_k, "static_k", q)
    if static_v is not None:
        v = _static(static_v, "static_v", q)

    keys = k.shape[2]
    if bias_k is not None or bias_v is not None:
        if bias_k is None or bias_v is None or static_k is not None or static_v is not None:
            raise ValueError(f"{_NAME}: bias_k and bias_v go together, and not with static keys")
        k = lucid.cat([k, _split_heads(bias_k.expand(batch, 1, width), num_heads)], dim=2)
        v = lucid.cat([v, _split_heads(bias_v.expand(batch, 1, width), num_heads)], dim=2)
    if add_zero_attn:
        zeros = k.new_zeros((batch, num_heads, 1, k.shape[3]))
        k, v = lucid.cat([k, zeros], dim=2), lucid.cat([v, zeros], dim=2)
    added = k.shape[2] - keys

    if attn_mask is not None:
        attn_mask = _attention_bias(attn_mask, q, keys)
    kernel_is_causal = is_causal and not (need_weights or added)
    if kernel_is_causal:
        attn_mask = None
    elif is_causal and attn_mask is None:
        attn_mask = q.new_full((length, keys), -math.inf).triu(1)
    if key_padding_mask is not None:
        padding = _padding_bias(key_padding_mask, q, keys, batched)
        attn_mask = padding if attn_mask is None else attn_mask + padding
    if added and attn_mask is not None:
        visible = attn_mask.new_zeros((*attn_mask.shape[:-1], added))
        attn_mask = lucid.cat([attn_mask, visible], dim=-1)

    dropout_p = dropout_p if training else 0.0
    weights = None
    if need_weights:
        weights = F.dropout(_attention_weights(q, k, attn_mask), dropout_p)
        mixed = weights @ v
        weights = weights.mean(dim=1) if average_attn_weights else weights
        weights = weights if batched else weights.squeeze(0)
    else:
        mixed = F.scaled_dot_product_attention(q, k, v, attn_mask, dropout_p, kernel_is_causal)
    merged = mixed.transpose(1, 2).reshape(batch, length, width)
    out = F.linear(merged, out_proj_weight, out_proj_bias)
    out = out.transpose(0, 1) if batched else out.squeeze(0)
    return (out.contiguous() if dense else out), weights


def _check_inputs(query: Tensor, key: Tensor, value: Tensor, width: int, heads: int) -> None:
    q, k, v = tuple(query.shape), tuple(key.shape), tuple(value.shape)
    if not (len(q) in (2, 3) and len(q) == len(k) == len(v)):
        problem = "the inputs must all be 3-D, or all 2-D when unbatched"
    elif q[-1] != width:
        problem = f"the query must have {width} features"
    elif heads < 1 or width % heads:
        problem = f"num_heads={heads} must divide the query's features"
    elif k[:-1] != v[:-1]:
        problem = "key and value must have the same length and batch size"
    elif q[1:-1] != k[1:-1]:
        problem = "query and key must have the same batch size"
    else:
        return
    raise RuntimeError(f"{_NAME}: {problem}, but (length first) query is {q}, key {k}, value {v}")


def _project(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    packed: Tensor | None,
    separate: tuple[Tensor | None, ...] | None,
    bias: Tensor | None,
) -> tuple[Tensor, ...]:
    width = query.shape[-1]
    if separate is None:
        if packed is None or tuple(packed.shape) != (3 * width, width):
            got = None if packed is None else tuple(packed.shape)
            raise RuntimeError(f"{_NAME}: in_proj_weight must be {(3 * width, width)}, not {got}")
        if query is key and key is value:
            return tuple(F.linear(query, packed, bias).chunk(3, dim=-1))
        separate = tuple(packed.chunk(3))
    biases = (None,) * 3 if bias is None else bias.chunk(3)
    results = []
    for name, x, weight, b in zip("qkv", (query, key, value), separate, biases, strict=True):
        if weight is None or tuple(weight.shape) != (width, x.shape[-1]):
            raise RuntimeError(
                f"{_NAME}: an input of {x.shape[-1]} features needs a {name}_proj_weight of "
                f"{(width, x.shape[-1])}, not {None if weight is None else tuple(weight.shape)}"
            )
        results.append(F.linear(x, weight, b))
    return tuple(results)


def _split_heads(x: Tensor, heads: int) -> Tensor:
    batch, length, width = x.shape
    return x.reshape(batch, length, heads, width // heads).transpose(1, 2)


def _static(x: Tensor, name: str, q: Tensor) -> Tensor:
    batch, heads, _, width = q.shape
    if x.ndim != 3 or (x.shape[0], x.shape[2]) != (batch * heads, width):
        raise RuntimeError(
            f"{_NAME}: {name} must be ({batch * heads}, S, {width}), not {tuple(x.shape)}"
        )
    return x.reshape(batch, heads, x.shape[1], width)


def _additive(mask: Tensor, name: str, q: Tensor) -> Tensor:
    """A mask as a term to add to the scores. Here True hides a key."""
    if mask.dtype == lucid.bool:
        return q.new_zeros(mask.shape).masked_fill(mask, -math.inf)
    if not mask.dtype.is_floating_point:
        raise TypeError(f"{_NAME}: {name} must be bool or floating-point, not {mask.dtype}")
    return mask.to(q.dtype)


def _attention_bias(mask: Tensor, q: Tensor, keys: int) -> Tensor:
    batch, heads, length, _ = q.shape
    shapes = (length, keys), (batch * heads, length, keys)
    if tuple(mask.shape) not in shapes:
        raise RuntimeError(
            f"{_NAME}: attn_mask must be {shapes[0]} or {shapes[1]}, not {tuple(mask.shape)}"
        )
    mask = _additive(mask, "attn_mask", q)
    return mask if mask.ndim == 2 else mask.reshape(batch, heads, length, keys)


def _padding_bias(mask: Tensor, q: Tensor, keys: int, batched: bool) -> Tensor:
    shape = (q.shape[0], keys) if batched else (keys,)
    if tuple(mask.shape) != shape:
        raise RuntimeError(f"{_NAME}: key_padding_mask must be {shape}, not {tuple(mask.shape)}")
    return _additive(mask, "key_padding_mask", q).reshape(q.shape[0], 1, 1, keys)


def _attention_weights(q: Tensor, k: Tensor, bias: Tensor | None) -> Tensor:
    scores = (q * q.shape[-1] ** -0.5) @ k.transpose(-1, -2)
    if bias is None:
        return F.softmax(scores, dim=-1)
    blind = (bias == -math.inf).all(dim=-1, keepdim=True)
    return F.softmax(scores + bias.masked_fill(blind, 0.0), dim=-1).masked_fill(blind, 0.0)

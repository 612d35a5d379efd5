"""Attention on NumPy arrays, a block of queries at a time.

The query is (B, H, L, E), the key (B, G, S, E) and the value (B, G, S, V), where G divides H.
A mask has four axes, each of size 1 or that of the (B, H, L, S) scores.
"""

from collections.abc import Iterator

import numpy as np

from lucid._backend.twins.cast import narrow_to_bits, widen_each
from lucid._backend.twins.dispatch import accelerated
from lucid._backend.types import Array

QUERY_BLOCK = 128


def survives_dropout(rows: Array, columns: Array, dropout: float, seed: int) -> Array:
    """Return which attention weights are kept, from uint32 row and column numbers.

    The answer is a hash of the position, so any tile can be drawn again in backward. Rows are
    numbered through all of (B, H, L). The arrays may be NumPy's or MLX's.
    """
    seed = int(seed)
    row_keys = _scramble(_scramble(rows) ^ (seed & 0x7FFFFFFF))
    column_keys = _scramble(columns + (seed >> 33))
    return (_scramble(row_keys + column_keys) >> 8) >= int(dropout * 2**24)


def dropout_gain(dropout: float) -> float:
    """Return the factor on the weights that dropout keeps."""
    return 1 / (1 - dropout) if dropout < 1 else 0.0


def _scramble(bits: Array) -> Array:
    bits = (bits ^ (bits >> 16)) * 0x21F0AAAD
    bits = (bits ^ (bits >> 15)) * 0x735A2D97
    return bits ^ (bits >> 15)


@accelerated
def attention(
    query: np.ndarray,
    key: np.ndarray,
    value: np.ndarray,
    mask: np.ndarray | None,
    scale: float,
    causal: bool,
    dropout: float,
    seed: int,
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the output, and the (B, H, L) `shift` and `norm` of each query's softmax.

    A weight is `exp(score - shift) * norm`. The two stay apart because their log-sum-exp would
    round `norm` away under a mask of very negative numbers. Both are 0 if no key is visible.
    """
    out = _zeros_by_position((*query.shape[:3], value.shape[3]), query.dtype)
    shift, norm = np.zeros((2, *query.shape[:3]), query.dtype)
    for rows, keys in _blocks(query, key, causal):
        weights = _scores(query, key, mask, scale, causal, rows, keys)
        peak = weights.max(axis=-1)
        shift[:, :, rows] = np.where(peak == -np.inf, 0, peak)
        weights -= shift[:, :, rows, None]
        total = np.exp(weights, out=weights).sum(axis=-1)
        np.divide(1, total, out=norm[:, :, rows], where=total != 0)
        if dropout:
            weights *= _dropout_factors(query, rows, keys, dropout, seed)
        out[:, :, rows] = _per_head(weights, value[:, :, keys]) * norm[:, :, rows, None]
    return out, shift, norm


@accelerated
def attention_backward(
    grad: np.ndarray,
    query: np.ndarray,
    key: np.ndarray,
    value: np.ndarray,
    mask: np.ndarray | None,
    out: np.ndarray,
    shift: np.ndarray,
    norm: np.ndarray,
    scale: float,
    causal: bool,
    dropout: float,
    seed: int,
    needs_mask_grad: bool,
) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray | None]:
    """Return the gradients of the query, key, value and, if it is needed, the mask."""
    d_query, d_key, d_value = (_zeros_by_position(a.shape, a.dtype) for a in (query, key, value))
    d_mask = np.zeros(mask.shape, query.dtype) if needs_mask_grad and mask is not None else None
    groups = key.shape[1]
    for rows, keys in _blocks(query, key, causal):
        weights = _scores(query, key, mask, scale, causal, rows, keys)
        weights -= shift[:, :, rows, None]
        np.exp(weights, out=weights)
        weights *= norm[:, :, rows, None]

        d_out = grad[:, :, rows]
        d_scores = _per_head(d_out, value[:, :, keys].mT)
        kept = weights
        if dropout:
            factors = _dropout_factors(query, rows, keys, dropout, seed)
            d_scores *= factors
            kept = weights * factors
        d_scores -= (d_out * out[:, :, rows]).sum(axis=-1, keepdims=True)
        d_scores *= weights

        d_query[:, :, rows] = _per_head(d_scores, key[:, :, keys]) * scale
        scaled = query[:, :, rows] * scale
        d_key[:, :, keys] += _by_group(d_scores, groups).mT @ _by_group(scaled, groups)
        d_value[:, :, keys] += _by_group(kept, groups).mT @ _by_group(d_out, groups)
        if d_mask is not None:
            shared = tuple(axis for axis, size in enumerate(d_mask.shape) if size == 1)
            _window(d_mask, rows, keys)[...] += d_scores.sum(axis=shared, keepdims=True)
    return d_query, d_key, d_value, d_mask


def _zeros_by_position(shape: tuple[int, ...], dtype: np.dtype) -> np.ndarray:
    """(B, H, L, E) zeros that lie in memory as (B, L, H, E), so that merging heads is free."""
    batch, heads, length, width = shape
    return np.zeros((batch, length, heads, width), dtype).transpose(0, 2, 1, 3)


def _blocks(query: np.ndarray, key: np.ndarray, causal: bool) -> Iterator[tuple[slice, slice]]:
    """Yield each block of queries, with the keys that it may see."""
    if 0 in query.shape[:3] or key.shape[2] == 0:
        return
    for start in range(0, query.shape[2], QUERY_BLOCK):
        stop = min(start + QUERY_BLOCK, query.shape[2])
        yield slice(start, stop), slice(0, min(stop, key.shape[2]) if causal else key.shape[2])


def _scores(
    query: np.ndarray,
    key: np.ndarray,
    mask: np.ndarray | None,
    scale: float,
    causal: bool,
    rows: slice,
    keys: slice,
) -> np.ndarray:
    scores = _per_head(query[:, :, rows] * scale, key[:, :, keys].mT)
    if mask is not None and mask.dtype == np.bool_:
        scores += np.where(_window(mask, rows, keys), np.float32(0), -np.inf)
    elif mask is not None:
        scores += _window(mask, rows, keys)
    if causal:
        diagonal = scores[..., rows.start :]
        np.copyto(diagonal, -np.inf, where=~np.tri(*diagonal.shape[2:], dtype=np.bool_))
    return scores


def _window(mask: np.ndarray, rows: slice, keys: slice) -> np.ndarray:
    return mask[:, :, rows if mask.shape[2] > 1 else slice(None), keys]


def _by_group(x: np.ndarray, groups: int) -> np.ndarray:
    """Stack the rows of the query heads that share a key head."""
    batch, heads, rows, width = x.shape
    return x.reshape(batch, groups, heads // groups * rows, width)


def _per_head(x: np.ndarray, shared: np.ndarray) -> np.ndarray:
    """Multiply each head of `x` by its group's matrix in `shared`."""
    return (_by_group(x, shared.shape[1]) @ shared).reshape(*x.shape[:3], shared.shape[3])


def _dropout_factors(
    query: np.ndarray, rows: slice, keys: slice, dropout: float, seed: int
) -> np.ndarray:
    batch, heads, length, _ = query.shape
    firsts = np.arange(batch * heads).reshape(batch, heads, 1, 1) * length
    numbers = (firsts + np.arange(rows.start, rows.stop)[:, None]).astype(np.uint32)
    kept = survives_dropout(numbers, np.arange(keys.stop, dtype=np.uint32), dropout, seed)
    return kept * query.dtype.type(dropout_gain(dropout))


@accelerated
def attend_once_halves(
    query: np.ndarray, key: np.ndarray, value: np.ndarray, scale: float, bfloat: bool
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """As `attention`, for one query a head and no mask."""
    q, k, v = widen_each(bfloat, query, key, value)
    out, shift, norm = attention(q, k, v, None, scale, False, 0.0, 0)
    return narrow_to_bits(out, bfloat), shift, norm

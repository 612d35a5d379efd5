"""Llama, and the models that share its layout."""

import math
import numbers
from collections.abc import Mapping
from typing import Any

import numpy as np

import lucid
from lucid import Tensor, nn
from lucid.models._language_model import KeyValueCache, LanguageModel, causal_attention, split_heads
from lucid.nn import functional as F
from lucid.nn._kernel.rotary import rotate

Rotation = tuple[Tensor, Tensor]  # the cosines and the signed sines, each (T, head_dim)

_LLAMA3_FIELDS = (
    "factor",
    "low_freq_factor",
    "high_freq_factor",
    "original_max_position_embeddings",
)
ROPE_FIELDS = ("rope_type", "type", "rope_theta", "partial_rotary_factor", *_LLAMA3_FIELDS)


class Attention(nn.Module):
    def __init__(self, width: int, heads: int, groups: int, head_dim: int, dropout: float) -> None:
        super().__init__()
        self.head_dim, self.dropout = head_dim, dropout
        self.q_proj = nn.Linear(width, heads * head_dim, bias=False)
        self.k_proj = nn.Linear(width, groups * head_dim, bias=False)
        self.v_proj = nn.Linear(width, groups * head_dim, bias=False)
        self.o_proj = nn.Linear(heads * head_dim, width, bias=False)

    def forward(self, x: Tensor, rotation: Rotation, cache: KeyValueCache | None) -> Tensor:
        q = rotate(split_heads(self.q_proj(x), self.head_dim), *rotation)
        k = rotate(split_heads(self.k_proj(x), self.head_dim), *rotation)
        v = split_heads(self.v_proj(x), self.head_dim)
        return self.o_proj(causal_attention(self, q, k, v, cache, self.dropout))


class FeedForward(nn.Module):
    def __init__(self, width: int, inner: int) -> None:
        super().__init__()
        self.gate_proj = nn.Linear(width, inner, bias=False)
        self.up_proj = nn.Linear(width, inner, bias=False)
        self.down_proj = nn.Linear(inner, width, bias=False)

    def forward(self, x: Tensor) -> Tensor:
        return self.down_proj(F.silu(self.gate_proj(x)) * self.up_proj(x))


class Block(nn.Module):
    def __init__(self, attention: Attention, mlp: FeedForward, eps: float) -> None:
        super().__init__()
        width = attention.q_proj.in_features
        self.input_layernorm, self.self_attn = nn.RMSNorm(width, eps), attention
        self.post_attention_layernorm, self.mlp = nn.RMSNorm(width, eps), mlp

    def forward(self, x: Tensor, rotation: Rotation, cache: KeyValueCache | None) -> Tensor:
        x = x + self.self_attn(self.input_layernorm(x), rotation, cache)
        return x + self.mlp(self.post_attention_layernorm(x))


class Llama(LanguageModel):
    """A Transformer decoder with rotary positions, RMS norms, gated feed-forward networks and
    grouped queries. The arguments are those of its `config.json`.

    Args:
        num_key_value_heads: Divides `num_attention_heads`, and defaults to it.
        rope_scaling: None, or the parameters of Llama 3's (`"rope_type": "llama3"`). A
            `rope_theta` among them wins.
        pad_token_id: The token whose embedding gets no gradient from being looked up.
    """

    def __init__(
        self,
        *,
        vocab_size: int,
        hidden_size: int,
        intermediate_size: int,
        num_hidden_layers: int,
        num_attention_heads: int,
        num_key_value_heads: int | None = None,
        head_dim: int | None = None,
        max_position_embeddings: int = 2048,
        rms_norm_eps: float = 1e-6,
        rope_theta: float = 10000.0,
        rope_scaling: Mapping[str, Any] | None = None,
        attention_dropout: float = 0.0,
        tie_word_embeddings: bool = False,
        pad_token_id: int | None = None,
    ) -> None:
        super().__init__(max_position_embeddings)
        heads, groups = num_attention_heads, num_key_value_heads or num_attention_heads
        head_dim = head_dim or hidden_size // max(heads, 1)
        if heads < 1 or heads % groups or head_dim % 2:
            raise ValueError(
                f"Llama: the {groups} key heads must divide the {heads} query heads, "
                f"and head_dim={head_dim} must be even"
            )
        self.embed_tokens = nn.Embedding(vocab_size, hidden_size, pad_token_id)
        self.layers = nn.ModuleList(
            Block(
                Attention(hidden_size, heads, groups, head_dim, attention_dropout),
                FeedForward(hidden_size, intermediate_size),
                rms_norm_eps,
            )
            for _ in range(num_hidden_layers)
        )
        self.norm = nn.RMSNorm(hidden_size, rms_norm_eps)
        self.lm_head = nn.Linear(hidden_size, vocab_size, bias=False)
        if tie_word_embeddings:
            self.lm_head.weight = self.embed_tokens.weight
        rope = {"rope_theta": rope_theta, "original_max_position_embeddings": self.context_length}
        # Not a buffer, which converting the model to 16 bits would round.
        self._frequencies = _frequencies(head_dim, rope | dict(rope_scaling or {}))
        for parameter in self.parameters():
            if parameter.ndim == 2:
                nn.init.normal_(parameter, std=0.02)
        if pad_token_id is not None:
            self.pad_token_id = pad_token_id % vocab_size
            nn.init.zeros_(self.embed_tokens.weight.detach()[pad_token_id])

    def hidden_states(self, ids: Tensor, positions: Tensor, cache: KeyValueCache | None) -> Tensor:
        x = self.embed_tokens(ids)
        angles = positions.unsqueeze(1) * lucid.tensor(self._frequencies, device=x.device)
        rotation = angles.cos().to(x.dtype), angles.sin().to(x.dtype)
        for block in self.layers:
            x = block(x, rotation, cache)
        return self.norm(x)


def _frequencies(head_dim: int, scaling: Mapping[str, Any]) -> np.ndarray:
    """Each feature's radians per position, negative in the first half, whose sines subtract."""
    if (part := scaling.get("partial_rotary_factor")) not in (None, 1):
        raise ValueError(f"Llama: partial_rotary_factor={part!r} is not supported, only 1")
    frequencies = _positive(scaling, "rope_theta") ** -(np.arange(0, head_dim, 2) / head_dim)
    kind = scaling.get("rope_type", scaling.get("type", "default"))
    if kind == "llama3":  # Slow rotations are slowed by `factor`, and fast ones left alone.
        factor, slow, fast, context = (_positive(scaling, name) for name in _LLAMA3_FIELDS)
        if slow > fast:
            raise ValueError(f"Llama: low_freq_factor={slow} is above high_freq_factor={fast}")
        frequencies *= np.interp(
            frequencies * context / (2 * math.pi), [slow, fast], [1 / factor, 1]
        )
    elif kind != "default":
        raise ValueError(f"Llama: rope_scaling of type {kind!r} is not supported, only 'llama3'")
    return np.concatenate([-frequencies, frequencies]).astype(np.float32)


def _positive(scaling: Mapping[str, Any], name: str) -> float:
    value = scaling.get(name)
    if not (isinstance(value, numbers.Real) and 0 < float(value) < math.inf):
        raise ValueError(f"Llama: rotary positions need a positive {name}, got {value!r}")
    return float(value)

"""One layer of a Transformer's encoder, and one of its decoder."""

from collections.abc import Callable
from functools import partial
from typing import Any

from lucid._backend.devices import DeviceLike
from lucid._backend.dtypes import DType
from lucid._tensor import Tensor
from lucid.nn import functional as F
from lucid.nn._modules.attention import MultiheadAttention
from lucid.nn._modules.dropout import Dropout
from lucid.nn._modules.linear import Linear
from lucid.nn._modules.module import Module
from lucid.nn._modules.normalization import LayerNorm

__all__ = ["TransformerDecoderLayer", "TransformerEncoderLayer"]

Activation = Callable[[Tensor], Tensor]


class _TransformerLayer(Module):
    """What both layers are made of: residual blocks of attention, then a feed-forward one."""

    _attends_to_memory: bool

    def __init__(
        self,
        d_model: int,
        nhead: int,
        dim_feedforward: int = 2048,
        dropout: float = 0.1,
        activation: str | Activation = F.relu,
        layer_norm_eps: float = 1e-5,
        batch_first: bool = False,
        norm_first: bool = False,
        bias: bool = True,
        device: DeviceLike | None = None,
        dtype: DType | None = None,
    ) -> None:
        super().__init__()
        if not callable(activation) and activation not in ("relu", "gelu"):
            raise ValueError(
                f"{type(self).__name__}: activation must be 'relu', 'gelu' or a callable, "
                f"not {activation!r}"
            )
        common: dict[str, Any] = {"bias": bias, "device": device, "dtype": dtype}
        attention = partial(MultiheadAttention, d_model, nhead, dropout, batch_first=batch_first)
        self.self_attn = attention(**common)
        if self._attends_to_memory:
            self.multihead_attn = attention(**common)
        self.linear1 = Linear(d_model, dim_feedforward, **common)
        self.dropout = Dropout(dropout)
        self.linear2 = Linear(dim_feedforward, d_model, **common)
        self.norm_first = norm_first
        self.norm1 = LayerNorm(d_model, layer_norm_eps, **common)
        self.norm2 = LayerNorm(d_model, layer_norm_eps, **common)
        if self._attends_to_memory:
            self.norm3 = LayerNorm(d_model, layer_norm_eps, **common)
        self.dropout1, self.dropout2 = Dropout(dropout), Dropout(dropout)
        if self._attends_to_memory:
            self.dropout3 = Dropout(dropout)
        self.activation = getattr(F, activation) if isinstance(activation, str) else activation

    def _residual(self, x: Tensor, norm: Module, block: Activation, dropout: Module) -> Tensor:
        return x + dropout(block(norm(x))) if self.norm_first else norm(x + dropout(block(x)))

    def _feed_forward(self, x: Tensor) -> Tensor:
        return self.linear2(self.dropout(self.activation(self.linear1(x))))


def _attend(
    attention: Module,
    memory: Tensor | None,
    mask: Tensor | None,
    padding: Tensor | None,
    is_causal: bool,
    x: Tensor,
) -> Tensor:
    """Attend from `x` to `memory`, or to itself if there is none."""
    source = x if memory is None else memory
    masks = {"attn_mask": mask, "key_padding_mask": padding, "is_causal": is_causal}
    return attention(x, source, source, need_weights=False, **masks)[0]


class TransformerEncoderLayer(_TransformerLayer):
    """Self-attention and a feed-forward network, each with a residual connection and a norm.

    Maps (S, N, d_model), or (N, S, d_model) if `batch_first`, to the same shape. The norms come
    before the blocks if `norm_first`. `activation` is "relu", "gelu" or a callable.

    >>> layer = nn.TransformerEncoderLayer(16, 4, dim_feedforward=32)
    >>> tuple(layer(lucid.randn(5, 2, 16), is_causal=True).shape)
    (5, 2, 16)
    """

    _attends_to_memory = False

    def forward(
        self,
        src: Tensor,
        src_mask: Tensor | None = None,
        src_key_padding_mask: Tensor | None = None,
        is_causal: bool = False,
    ) -> Tensor:
        """Encode `src`. The masks are those of `MultiheadAttention.forward`."""
        attend = partial(_attend, self.self_attn, None, src_mask, src_key_padding_mask, is_causal)
        x = self._residual(src, self.norm1, attend, self.dropout1)
        return self._residual(x, self.norm2, self._feed_forward, self.dropout2)


class TransformerDecoderLayer(_TransformerLayer):
    """Self-attention, attention to the encoder's output, and a feed-forward network.

    The arguments are those of `TransformerEncoderLayer`.
    """

    _attends_to_memory = True

    def forward(
        self,
        tgt: Tensor,
        memory: Tensor,
        tgt_mask: Tensor | None = None,
        memory_mask: Tensor | None = None,
        tgt_key_padding_mask: Tensor | None = None,
        memory_key_padding_mask: Tensor | None = None,
        tgt_is_causal: bool = False,
        memory_is_causal: bool = False,
    ) -> Tensor:
        """Decode (T, N, E) `tgt` against (S, N, E) `memory`, giving (T, N, E)."""
        own = self.self_attn, None, tgt_mask, tgt_key_padding_mask, tgt_is_causal
        cross = self.multihead_attn, memory, memory_mask, memory_key_padding_mask, memory_is_causal
        x = self._residual(tgt, self.norm1, partial(_attend, *own), self.dropout1)
        x = self._residual(x, self.norm2, partial(_attend, *cross), self.dropout2)
        return self._residual(x, self.norm3, self._feed_forward, self.dropout3)

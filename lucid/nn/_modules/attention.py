"""Multi-head attention."""

import lucid
from lucid._backend.devices import DeviceLike
from lucid._backend.dtypes import DType
from lucid._tensor import Tensor
from lucid.nn import functional as F
from lucid.nn import init
from lucid.nn._modules.hooks import derive
from lucid.nn._modules.linear import Linear
from lucid.nn._modules.module import Module
from lucid.nn._parameter import Parameter

__all__ = ["MultiheadAttention"]


class MultiheadAttention(Module):
    """Attention with `num_heads` heads, between learned input and output projections.

    Args:
        embed_dim: The features E of the query and of the output.
        num_heads: Divides `embed_dim`.
        dropout: The chance of dropping each attention weight in training.
        bias: Whether the projections have biases.
        add_bias_kv: Append a learned key and value to each sequence.
        add_zero_attn: Append a zero key and value to each sequence.
        kdim, vdim: The features of the key and value, by default `embed_dim`.
        batch_first: Inputs and output are (N, L, E) rather than (L, N, E).

    >>> x = lucid.randn(2, 5, 8)
    >>> out, weights = nn.MultiheadAttention(8, 2, batch_first=True)(x, x, x)
    >>> tuple(out.shape), tuple(weights.shape)
    ((2, 5, 8), (2, 5, 5))
    """

    in_proj_weight: Parameter | None
    q_proj_weight: Parameter | None
    k_proj_weight: Parameter | None
    v_proj_weight: Parameter | None
    in_proj_bias: Parameter | None
    bias_k: Parameter | None
    bias_v: Parameter | None

    def __init__(
        self,
        embed_dim: int,
        num_heads: int,
        dropout: float = 0.0,
        bias: bool = True,
        add_bias_kv: bool = False,
        add_zero_attn: bool = False,
        kdim: int | None = None,
        vdim: int | None = None,
        batch_first: bool = False,
        device: DeviceLike | None = None,
        dtype: DType | None = None,
    ) -> None:
        super().__init__()
        if embed_dim < 1 or num_heads < 1 or embed_dim % num_heads:
            raise ValueError(
                "MultiheadAttention: embed_dim must be a positive multiple of num_heads, "
                f"but they are {embed_dim} and {num_heads}"
            )
        if not 0 <= dropout <= 1:
            raise ValueError(f"MultiheadAttention: dropout must be between 0 and 1, not {dropout}")
        self.embed_dim, self.num_heads, self.head_dim = embed_dim, num_heads, embed_dim // num_heads
        self.kdim = embed_dim if kdim is None else kdim
        self.vdim = embed_dim if vdim is None else vdim
        self.dropout, self.add_zero_attn, self.batch_first = dropout, add_zero_attn, batch_first

        packed = self.kdim == self.vdim == embed_dim
        for name, shape, present in (
            ("in_proj_weight", (3 * embed_dim, embed_dim), packed),
            ("q_proj_weight", (embed_dim, embed_dim), not packed),
            ("k_proj_weight", (embed_dim, self.kdim), not packed),
            ("v_proj_weight", (embed_dim, self.vdim), not packed),
            ("in_proj_bias", (3 * embed_dim,), bias),
            ("bias_k", (1, 1, embed_dim), add_bias_kv),
            ("bias_v", (1, 1, embed_dim), add_bias_kv),
        ):
            empty = Parameter(lucid.empty(shape, device=device, dtype=dtype)) if present else None
            self.register_parameter(name, empty)
        self.out_proj = Linear(embed_dim, embed_dim, bias, device=device, dtype=dtype)
        self._reset_parameters()

    def _reset_parameters(self) -> None:
        weights = self.in_proj_weight, self.q_proj_weight, self.k_proj_weight, self.v_proj_weight
        for parameters, fill in (
            (weights, init.xavier_uniform_),
            ((self.in_proj_bias, self.out_proj.bias), init.zeros_),
            ((self.bias_k, self.bias_v), init.xavier_normal_),
        ):
            for parameter in parameters:
                if parameter is not None:
                    fill(parameter)

    def forward(
        self,
        query: Tensor,
        key: Tensor,
        value: Tensor,
        key_padding_mask: Tensor | None = None,
        need_weights: bool = True,
        attn_mask: Tensor | None = None,
        average_attn_weights: bool = True,
        is_causal: bool = False,
    ) -> tuple[Tensor, Tensor | None]:
        """Return the output and the attention weights of L queries over S keys.

        A boolean mask is True where a key is *hidden*; a floating one is added to the scores.
        A query with every key hidden gets zero weights.

        Args:
            key_padding_mask: (N, S), or (S,) when unbatched.
            need_weights: False is faster, never holds the L×S weights, and gives None for them.
            attn_mask: (L, S) or (N · num_heads, L, S).
            average_attn_weights: Give (N, L, S) weights rather than (N, num_heads, L, S).
            is_causal: Query i sees only keys 0 to i. An `attn_mask` given with it must say the
                same, and may go unread.
        """
        swap = self.batch_first and query.ndim == key.ndim == value.ndim == 3
        if swap:  # Inputs that are one tensor stay one, and so share a projection.
            swapped = {id(x): x.transpose(0, 1) for x in (query, key, value)}
            query, key, value = swapped[id(query)], swapped[id(key)], swapped[id(value)]
        derive(self.out_proj)
        out, weights = F.multi_head_attention_forward(
            query,
            key,
            value,
            self.embed_dim,
            self.num_heads,
            self.in_proj_weight,
            self.in_proj_bias,
            self.bias_k,
            self.bias_v,
            self.add_zero_attn,
            self.dropout,
            self.out_proj.weight,
            self.out_proj.bias,
            training=self.training,
            key_padding_mask=key_padding_mask,
            need_weights=need_weights,
            attn_mask=attn_mask,
            use_separate_proj_weight=self.in_proj_weight is None,
            q_proj_weight=self.q_proj_weight,
            k_proj_weight=self.k_proj_weight,
            v_proj_weight=self.v_proj_weight,
            average_attn_weights=average_attn_weights,
            is_causal=is_causal,
        )
        return (out.transpose(0, 1) if swap else out).contiguous(), weights

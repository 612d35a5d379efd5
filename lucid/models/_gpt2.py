"""GPT-2."""

from lucid import Tensor, nn
from lucid.models._language_model import KeyValueCache, LanguageModel, causal_attention, split_heads
from lucid.nn import functional as F


class Attention(nn.Module):
    def __init__(self, width: int, heads: int, dropout: float) -> None:
        super().__init__()
        self.head_dim, self.dropout = width // heads, dropout
        self.c_attn, self.c_proj = nn.Linear(width, 3 * width), nn.Linear(width, width)

    def forward(self, x: Tensor, cache: KeyValueCache | None) -> Tensor:
        q, k, v = (split_heads(part, self.head_dim) for part in self.c_attn(x).chunk(3, dim=2))
        return self.c_proj(causal_attention(self, q, k, v, cache, self.dropout))


class FeedForward(nn.Module):
    def __init__(self, width: int, inner: int) -> None:
        super().__init__()
        self.c_fc, self.c_proj = nn.Linear(width, inner), nn.Linear(inner, width)

    def forward(self, x: Tensor) -> Tensor:
        return self.c_proj(F.gelu(self.c_fc(x), approximate="tanh"))


class Block(nn.Module):
    def __init__(self, attn: Attention, mlp: FeedForward, eps: float, dropout: float) -> None:
        super().__init__()
        width = attn.c_attn.in_features
        self.ln_1, self.attn = nn.LayerNorm(width, eps), attn
        self.ln_2, self.mlp = nn.LayerNorm(width, eps), mlp
        self.dropout = nn.Dropout(dropout)

    def forward(self, x: Tensor, cache: KeyValueCache | None) -> Tensor:
        x = x + self.dropout(self.attn(self.ln_1(x), cache))
        return x + self.dropout(self.mlp(self.ln_2(x)))


class GPT2(LanguageModel):
    """A Transformer decoder with learned positions. The arguments are those of its `config.json`.

    Args:
        n_positions: The longest sequence.
        n_embd: The model's width.
        n_inner: The width inside the feed-forward networks, by default `4 * n_embd`.
        embd_pdrop, attn_pdrop, resid_pdrop: Dropout on the embeddings, on the attention weights,
            and on what each block adds.
    """

    def __init__(
        self,
        *,
        vocab_size: int = 50257,
        n_positions: int = 1024,
        n_embd: int = 768,
        n_layer: int = 12,
        n_head: int = 12,
        n_inner: int | None = None,
        embd_pdrop: float = 0.1,
        attn_pdrop: float = 0.1,
        resid_pdrop: float = 0.1,
        layer_norm_epsilon: float = 1e-5,
        tie_word_embeddings: bool = True,
    ) -> None:
        super().__init__(n_positions)
        if n_head < 1 or n_embd % n_head:
            raise ValueError(f"GPT2: n_head={n_head} must divide n_embd={n_embd}")
        self.wte, self.wpe = nn.Embedding(vocab_size, n_embd), nn.Embedding(n_positions, n_embd)
        self.dropout = nn.Dropout(embd_pdrop)
        self.h = nn.ModuleList(
            Block(
                Attention(n_embd, n_head, attn_pdrop),
                FeedForward(n_embd, n_inner or 4 * n_embd),
                layer_norm_epsilon,
                resid_pdrop,
            )
            for _ in range(n_layer)
        )
        self.ln_f = nn.LayerNorm(n_embd, layer_norm_epsilon)
        self.lm_head = nn.Linear(n_embd, vocab_size, bias=False)
        if tie_word_embeddings:
            self.lm_head.weight = self.wte.weight

        for name, parameter in self.named_parameters():
            if name.endswith("bias"):
                nn.init.zeros_(parameter)
            elif parameter.ndim == 2:  # What joins the residual stream shrinks with depth.
                summands = 2 * n_layer if name.endswith("c_proj.weight") else 1
                nn.init.normal_(parameter, std=0.02 / summands**0.5)

    def hidden_states(self, ids: Tensor, positions: Tensor, cache: KeyValueCache | None) -> Tensor:
        x = self.dropout(self.wte(ids) + self.wpe(positions))
        for block in self.h:
            x = block(x, cache)
        return self.ln_f(x)

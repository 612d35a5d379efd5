"""What causal language models share: the key-value cache and text generation."""

import math
from collections.abc import Iterator, Sequence
from typing import Any

import lucid
from lucid import Tensor, nn
from lucid.nn import functional as F


class KeyValueCache:
    """The keys and values of the `length` tokens that a model has read, for inference.

    Pass one cache to successive calls of a model, each with only the tokens that are new.
    """

    def __init__(self) -> None:
        self.length = 0
        self._buffers: dict[nn.Module, list[Tensor]] = {}

    def extend(self, layer: nn.Module, key: Tensor, value: Tensor) -> list[Tensor]:
        """Store a layer's new (N, heads, T, E) keys and values, and return all that it has."""
        end = self.length + key.shape[2]
        if layer not in self._buffers and self.length:
            raise ValueError("KeyValueCache: this cache was filled by another model")
        buffers = self._buffers.setdefault(layer, [key[:, :, :0], value[:, :, :0]])
        if buffers[0].shape[0] != key.shape[0]:
            raise ValueError(
                f"KeyValueCache: it holds {buffers[0].shape[0]} sequences, not {key.shape[0]}"
            )
        if end > buffers[0].shape[2]:  # Doubling keeps the cost of copying constant per token.
            buffers[:] = [F.pad(b, (0, 0, 0, 2 * end - b.shape[2])) for b in buffers]
        for buffer, new in zip(buffers, (key, value), strict=True):
            buffer[:, :, self.length : end] = new
        return [buffer[:, :, :end] for buffer in buffers]


def causal_attention(
    layer: nn.Module, q: Tensor, k: Tensor, v: Tensor, cache: KeyValueCache | None, dropout: float
) -> Tensor:
    """Attend from (N, heads, T, E) new tokens to all so far, and merge the heads."""
    past, new = 0 if cache is None else cache.length, q.shape[2]
    if cache is not None:
        k, v = cache.extend(layer, k, v)
    mask = None
    if past and new > 1:
        mask = lucid.ones(new, past + new, dtype=lucid.bool, device=q.device).tril(past)
    dropout = dropout if layer.training else 0.0
    out = F.scaled_dot_product_attention(q, k, v, mask, dropout, past == 0, enable_gqa=True)
    return out.transpose(1, 2).flatten(2)


def split_heads(x: Tensor, head_dim: int) -> Tensor:
    """View (N, T, heads · head_dim) as (N, heads, T, head_dim)."""
    batch, length, width = x.shape
    return x.view(batch, length, width // head_dim, head_dim).transpose(1, 2)


class LanguageModel(nn.Module):
    """A model of the next token. Subclasses define `hidden_states` and `lm_head`.

    Attributes:
        context_length: The most tokens that a sequence may have.
        eos_token_id: The token or tokens that end generation, or None.
        pad_token_id: The token that follows the end of a sequence, or None to repeat its last.
    """

    lm_head: nn.Linear
    pad_token_id: int | None = None

    def __init__(self, context_length: int) -> None:
        super().__init__()
        self.context_length = context_length
        self.eos_token_id: int | Sequence[int] | None = None

    def hidden_states(self, ids: Tensor, positions: Tensor, cache: KeyValueCache | None) -> Tensor:
        """Return the (N, T, width) input of `lm_head` for (N, T) tokens at (T,) positions."""
        raise NotImplementedError

    def forward(self, input_ids: Tensor, cache: KeyValueCache | None = None) -> Tensor:
        """Map (N, T) token ids, which follow those in `cache`, to (N, T, vocabulary) logits."""
        return self.lm_head(self._read(input_ids, cache))

    def generate(self, input_ids: Tensor, max_new_tokens: int = 20, **options: Any) -> Tensor:
        """Return the (N, T) prompts followed by the tokens of `stream`, which has the options.

        >>> model = lucid.models.GPT2(vocab_size=50, n_embd=16, n_layer=1, n_head=2)
        >>> tuple(model.generate(lucid.tensor([[3, 1, 4]]), max_new_tokens=5).shape)
        (1, 8)
        """
        new = self.stream(input_ids, max_new_tokens, **options)
        return lucid.cat([input_ids, *(token.unsqueeze(1) for token in new)], dim=1)

    def stream(
        self,
        input_ids: Tensor,
        max_new_tokens: int = 20,
        *,
        do_sample: bool = False,
        temperature: float = 1.0,
        top_k: int | None = None,
        top_p: float = 1.0,
        generator: lucid.Generator | None = None,
    ) -> Iterator[Tensor]:
        """Yield the next (N,) tokens of (N, T) prompts, until each has given `eos_token_id`.

        A sequence that has ended gives `pad_token_id`. Dropout follows the module's mode.

        Args:
            do_sample: Draw each token at random, instead of taking the likeliest.
            temperature: Divides the logits; lower is more predictable.
            top_k: Draw only from this many of the likeliest tokens.
            top_p: Draw only from the fewest likeliest tokens that make up this probability.
        """
        if not (temperature > 0 and 0 < top_p <= 1 and (top_k is None or top_k > 0)):
            raise ValueError(
                "generate: temperature and top_k must be positive and top_p in (0, 1], "
                f"but they are {temperature}, {top_k} and {top_p}"
            )
        if not do_sample and (temperature, top_k, top_p) != (1.0, None, 1.0):
            raise ValueError("generate: temperature, top_k and top_p need do_sample=True")
        if max_new_tokens < 0:
            raise ValueError(f"generate: max_new_tokens cannot be {max_new_tokens}")
        self._check_ids(input_ids, others=max_new_tokens)

        def tokens() -> Iterator[Tensor]:
            cache, ids, ended = KeyValueCache(), input_ids, None
            for _ in range(max_new_tokens):
                with lucid.no_grad():
                    logits = self.lm_head(self._read(ids, cache)[:, -1])
                if do_sample:
                    token = _sample(logits.float() / temperature, top_k, top_p, generator)
                else:
                    token = logits.argmax(dim=-1)
                if ended is not None:
                    pad = ids[:, -1] if self.pad_token_id is None else self.pad_token_id
                    token = lucid.where(ended, pad, token)
                yield token
                ids = token.unsqueeze(1)
                if self.eos_token_id is not None:
                    ends = (ids == lucid.tensor(self.eos_token_id, device=ids.device)).any(dim=1)
                    ended = ends if ended is None else ended | ends
                    if ended.all():
                        return

        return tokens()

    def _read(self, ids: Tensor, cache: KeyValueCache | None) -> Tensor:
        past = 0 if cache is None else cache.length
        self._check_ids(ids, others=past)
        end = past + ids.shape[1]
        hidden = self.hidden_states(ids, lucid.arange(past, end, device=ids.device), cache)
        if cache is not None:
            cache.length = end
        return hidden

    def _check_ids(self, ids: Tensor, others: int) -> None:
        name = type(self).__name__
        if not isinstance(ids, Tensor):
            raise TypeError(f"{name}: input_ids must be a tensor, not {type(ids).__name__}")
        if ids.ndim != 2 or ids.shape[1] == 0:
            raise ValueError(
                f"{name}: input_ids must be (batch, at least one token), not {tuple(ids.shape)}"
            )
        if ids.shape[1] + others > self.context_length:
            raise ValueError(
                f"{name}: {ids.shape[1]} tokens and {others} more do not fit in the model's "
                f"context of {self.context_length}"
            )


def _sample(
    logits: Tensor, top_k: int | None, top_p: float, generator: lucid.Generator | None
) -> Tensor:
    if top_k is None and top_p == 1:
        return lucid.multinomial(F.softmax(logits, dim=-1), 1, generator=generator).squeeze(1)
    best, ids = logits.topk(min(top_k or logits.shape[-1], logits.shape[-1]))
    if top_p < 1:
        chances = F.softmax(best, dim=-1)
        best = best.masked_fill(chances.cumsum(dim=-1) - chances >= top_p, -math.inf)
    rank = lucid.multinomial(F.softmax(best, dim=-1), 1, generator=generator)
    return ids.gather(1, rank).squeeze(1)

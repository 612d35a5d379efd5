"""Stacks of Transformer layers, and the encoder-decoder model."""

import copy
import math
from typing import Any

import lucid
from lucid._backend.devices import DeviceLike
from lucid._backend.dtypes import DType
from lucid._tensor import Tensor
from lucid.nn import functional as F
from lucid.nn import init
from lucid.nn._modules.container import ModuleList
from lucid.nn._modules.module import Module
from lucid.nn._modules.normalization import LayerNorm
from lucid.nn._modules.transformer_layers import (
    Activation,
    TransformerDecoderLayer,
    TransformerEncoderLayer,
)

__all__ = ["Transformer", "TransformerDecoder", "TransformerEncoder"]


class TransformerEncoder(Module):
    """`num_layers` copies of `encoder_layer`, then `norm` if there is one.

    The copies start with equal weights. `enable_nested_tensor` and `mask_check` tune a PyTorch
    optimisation and have no effect: padded positions are computed like any other.
    """

    def __init__(
        self,
        encoder_layer: Module,
        num_layers: int,
        norm: Module | None = None,
        enable_nested_tensor: bool = True,
        mask_check: bool = True,
    ) -> None:
        super().__init__()
        self.layers = ModuleList(copy.deepcopy(encoder_layer) for _ in range(num_layers))
        self.num_layers, self.norm = num_layers, norm

    def forward(
        self,
        src: Tensor,
        mask: Tensor | None = None,
        src_key_padding_mask: Tensor | None = None,
        is_causal: bool | None = None,
    ) -> Tensor:
        """Encode `src`. With `is_causal=None`, a causal `mask` is recognised, which is faster."""
        causal = _is_causal(mask) if is_causal is None else is_causal
        for layer in self.layers:
            src = layer(
                src, src_mask=mask, src_key_padding_mask=src_key_padding_mask, is_causal=causal
            )
        return src if self.norm is None else self.norm(src)


class TransformerDecoder(Module):
    """`num_layers` copies of `decoder_layer`, then `norm` if there is one."""

    def __init__(self, decoder_layer: Module, num_layers: int, norm: Module | None = None) -> None:
        super().__init__()
        self.layers = ModuleList(copy.deepcopy(decoder_layer) for _ in range(num_layers))
        self.num_layers, self.norm = num_layers, norm

    def forward(
        self,
        tgt: Tensor,
        memory: Tensor,
        tgt_mask: Tensor | None = None,
        memory_mask: Tensor | None = None,
        tgt_key_padding_mask: Tensor | None = None,
        memory_key_padding_mask: Tensor | None = None,
        tgt_is_causal: bool | None = None,
        memory_is_causal: bool = False,
    ) -> Tensor:
        """Decode `tgt` against `memory`, as `TransformerDecoderLayer.forward` does."""
        causal = _is_causal(tgt_mask) if tgt_is_causal is None else tgt_is_causal
        for layer in self.layers:
            tgt = layer(
                tgt,
                memory,
                tgt_mask=tgt_mask,
                memory_mask=memory_mask,
                tgt_key_padding_mask=tgt_key_padding_mask,
                memory_key_padding_mask=memory_key_padding_mask,
                tgt_is_causal=causal,
                memory_is_causal=memory_is_causal,
            )
        return tgt if self.norm is None else self.norm(tgt)


class Transformer(Module):
    """An encoder and a decoder, without embeddings or an output layer.

    >>> model = nn.Transformer(16, 4, 1, 1, dim_feedforward=32)
    >>> tuple(model(lucid.randn(7, 2, 16), lucid.randn(5, 2, 16), tgt_is_causal=True).shape)
    (5, 2, 16)
    """

    def __init__(
        self,
        d_model: int = 512,
        nhead: int = 8,
        num_encoder_layers: int = 6,
        num_decoder_layers: int = 6,
        dim_feedforward: int = 2048,
        dropout: float = 0.1,
        activation: str | Activation = F.relu,
        custom_encoder: Module | None = None,
        custom_decoder: Module | None = None,
        layer_norm_eps: float = 1e-5,
        batch_first: bool = False,
        norm_first: bool = False,
        bias: bool = True,
        device: DeviceLike | None = None,
        dtype: DType | None = None,
    ) -> None:
        super().__init__()
        common: dict[str, Any] = {"bias": bias, "device": device, "dtype": dtype}
        options = d_model, nhead, dim_feedforward, dropout, activation, layer_norm_eps
        layer: dict[str, Any] = {**common, "batch_first": batch_first, "norm_first": norm_first}
        if custom_encoder is None:
            custom_encoder = TransformerEncoder(
                TransformerEncoderLayer(*options, **layer),
                num_encoder_layers,
                LayerNorm(d_model, layer_norm_eps, **common),
            )
        if custom_decoder is None:
            custom_decoder = TransformerDecoder(
                TransformerDecoderLayer(*options, **layer),
                num_decoder_layers,
                LayerNorm(d_model, layer_norm_eps, **common),
            )
        self.encoder, self.decoder = custom_encoder, custom_decoder
        self.d_model, self.nhead, self.batch_first = d_model, nhead, batch_first
        self._reset_parameters()

    def _reset_parameters(self) -> None:
        for parameter in self.parameters():
            if parameter.ndim > 1:
                init.xavier_uniform_(parameter)

    def forward(
        self,
        src: Tensor,
        tgt: Tensor,
        src_mask: Tensor | None = None,
        tgt_mask: Tensor | None = None,
        memory_mask: Tensor | None = None,
        src_key_padding_mask: Tensor | None = None,
        tgt_key_padding_mask: Tensor | None = None,
        memory_key_padding_mask: Tensor | None = None,
        src_is_causal: bool | None = None,
        tgt_is_causal: bool | None = None,
        memory_is_causal: bool = False,
    ) -> Tensor:
        """Map (S, N, E) `src` and (T, N, E) `tgt` to (T, N, E); N leads if `batch_first`."""
        shapes = f"src is {tuple(src.shape)} and tgt {tuple(tgt.shape)}"
        axis = 0 if self.batch_first else 1
        if src.ndim == tgt.ndim == 3 and src.shape[axis] != tgt.shape[axis]:
            raise RuntimeError(f"Transformer: the batch sizes (dimension {axis}) differ: {shapes}")
        if not tuple(src.shape[-1:]) == tuple(tgt.shape[-1:]) == (self.d_model,):
            raise RuntimeError(f"Transformer: expected {self.d_model} features, but {shapes}")
        memory = self.encoder(
            src, mask=src_mask, src_key_padding_mask=src_key_padding_mask, is_causal=src_is_causal
        )
        return self.decoder(
            tgt,
            memory,
            tgt_mask=tgt_mask,
            memory_mask=memory_mask,
            tgt_key_padding_mask=tgt_key_padding_mask,
            memory_key_padding_mask=memory_key_padding_mask,
            tgt_is_causal=tgt_is_causal,
            memory_is_causal=memory_is_causal,
        )

    @staticmethod
    def generate_square_subsequent_mask(
        sz: int, device: DeviceLike | None = None, dtype: DType | None = None
    ) -> Tensor:
        """Return the (sz, sz) additive causal mask: -inf above the diagonal, else 0."""
        return lucid.full((sz, sz), -math.inf, device=device, dtype=dtype).triu(1)


def _is_causal(mask: Tensor | None) -> bool:
    """Whether `mask` is the constant causal one. On the GPU, looking would mean waiting."""
    if mask is None or mask.ndim != 2 or mask.is_gpu or mask._varies:
        return False
    hidden = True if mask.dtype == lucid.bool else -math.inf
    if not (hidden is True or mask.dtype.is_floating_point):
        return False
    return (mask == mask.new_full(mask.shape, hidden).triu(1))._is_all_true()

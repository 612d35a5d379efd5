"""Layers for text models that work on flat batches of tokens."""

import math

import lucid
from lucid._backend.devices import DeviceLike
from lucid._backend.dtypes import DType
from lucid._tensor import Tensor
from lucid.nn import functional as F
from lucid.nn import init
from lucid.nn._modules.module import Module
from lucid.nn._parameter import Parameter
from lucid.nn.functional._ragged import check_seed

__all__ = ["HashEmbedding", "Maxout"]


class HashEmbedding(Module):
    """Embeds any 64-bit id as the sum of four rows of a small table, chosen by `F.hash_ids`.

    It needs no vocabulary, and two ids rarely share all four rows. Ids of any shape give
    (*shape, embedding_dim). A checkpoint holds only `weight`, so rebuild with the same `seed`.

    >>> tuple(nn.HashEmbedding(1000, 8)(lucid.tensor([3, 2**62])).shape)
    (2, 8)
    """

    def __init__(
        self,
        num_embeddings: int,
        embedding_dim: int,
        seed: int = 0,
        device: DeviceLike | None = None,
        dtype: DType | None = None,
    ) -> None:
        super().__init__()
        check_seed("HashEmbedding", seed)
        if num_embeddings < 1:
            raise ValueError(
                f"HashEmbedding: num_embeddings must be positive, not {num_embeddings}"
            )
        self.num_embeddings = num_embeddings
        self.embedding_dim = embedding_dim
        self.seed = seed
        shape = (num_embeddings, embedding_dim)
        self.weight = Parameter(lucid.empty(shape, device=device, dtype=dtype))
        self.reset_parameters()

    def reset_parameters(self) -> None:
        """Draw the rows so that a sum of four has variance 1."""
        init.normal_(self.weight, std=0.5)

    def forward(self, input: Tensor) -> Tensor:
        rows = F.hash_ids(input, self.seed).to(lucid.int64) % self.num_embeddings
        return F.gather_add(self.weight, rows)

    def extra_repr(self) -> str:
        return f"{self.num_embeddings}, {self.embedding_dim}, seed={self.seed}"


class Maxout(Module):
    """Takes the maximum of `pieces` linear maps: (..., in_features) becomes (..., out_features).

    `weight` is (out_features, pieces, in_features) and `bias` is (out_features, pieces).

    >>> tuple(nn.Maxout(4, 2, pieces=3)(lucid.ones(5, 4)).shape)
    (5, 2)
    """

    bias: Parameter | None

    def __init__(
        self,
        in_features: int,
        out_features: int,
        pieces: int = 3,
        bias: bool = True,
        device: DeviceLike | None = None,
        dtype: DType | None = None,
    ) -> None:
        super().__init__()
        if pieces < 1:
            raise ValueError(f"Maxout: pieces must be positive, not {pieces}")
        self.in_features = in_features
        self.out_features = out_features
        self.pieces = pieces
        shape = (out_features, pieces, in_features)
        self.weight = Parameter(lucid.empty(shape, device=device, dtype=dtype))
        offsets = Parameter(lucid.empty(shape[:2], device=device, dtype=dtype)) if bias else None
        self.register_parameter("bias", offsets)
        self.reset_parameters()

    def reset_parameters(self) -> None:
        """Draw each piece as `Linear` does."""
        bound = 1 / math.sqrt(max(self.in_features, 1))
        for parameter in self.parameters(recurse=False):
            init.uniform_(parameter, -bound, bound)

    def forward(self, input: Tensor) -> Tensor:
        bias = None if self.bias is None else self.bias.flatten()
        candidates = F.linear(input, self.weight.flatten(0, 1), bias)
        return F.maxout(candidates.reshape(*input.shape[:-1], self.out_features, self.pieces))

    def extra_repr(self) -> str:
        return (
            f"in_features={self.in_features}, out_features={self.out_features}, "
            f"pieces={self.pieces}, bias={self.bias is not None}"
        )

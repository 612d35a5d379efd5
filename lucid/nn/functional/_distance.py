"""Distances and similarities between vectors."""

from __future__ import annotations

import lucid
from lucid._tensor import Tensor
from lucid._tensor.untracking import as_number
from lucid.nn._kernel.distances import PairDistances
from lucid.nn.functional._arguments import require_floating
from lucid.nn.functional._losses import common_shape

__all__ = ["cosine_similarity", "pairwise_distance", "pdist"]


def cosine_similarity(x1: Tensor, x2: Tensor, dim: int = 1, eps: float = 1e-8) -> Tensor:
    """Return the cosine of the angle between the vectors along `dim`. Lengths count as >= `eps`.

    >>> F.cosine_similarity(lucid.tensor([[2.0, 0.0]]), lucid.tensor([[-3.0, 0.0]])).tolist()
    [-1.0]
    """
    shape = common_shape("cosine_similarity", x1=x1, x2=x2)
    dtype = lucid.promote_types(x1.dtype, x2.dtype)
    if not dtype.is_floating_point or not eps >= 0:
        raise RuntimeError(
            f"cosine_similarity: needs a floating-point dtype and eps >= 0, got {dtype} and {eps}"
        )

    def unit(x: Tensor) -> Tensor:
        x = x.to(lucid.promote_types(dtype, lucid.float32))  # `eps` is 0 in float16
        x = x.reshape((1,) * (len(shape) - x.ndim) + x.shape)
        if -x.ndim <= dim < x.ndim and x.shape[dim] != shape[dim]:
            x = x.expand(shape)
        return x / x.norm(dim=dim, keepdim=True).clamp(min=eps)

    return (unit(x1) * unit(x2)).sum(dim).to(dtype)


def pairwise_distance(
    x1: Tensor, x2: Tensor, p: float = 2.0, eps: float = 1e-6, keepdim: bool = False
) -> Tensor:
    """Return the `p`-norm of `x1 - x2 + eps` along the last dimension."""
    common_shape("pairwise_distance", x1=x1, x2=x2)
    return (x1 - x2 + as_number(eps, "pairwise_distance")).norm(p, dim=-1, keepdim=keepdim)


def pdist(input: Tensor, p: float = 2) -> Tensor:
    """Return the `p`-norm distances between all rows: (0, 1), (0, 2), ..., (1, 2), and so on."""
    require_floating("pdist", input)
    if input.ndim != 2 or not p >= 0:
        raise RuntimeError(f"pdist: needs a matrix and p >= 0, got {tuple(input.shape)} and {p}")
    if input.is_cpu and p in (1, 2):
        return PairDistances(int(as_number(p, "pdist")))(input)
    blocks: list[Tensor] = []
    for start in range(0, len(input), 64):  # each block of rows meets only those from it on
        found = lucid.cdist(
            input[start : start + 64], input[start:], p, "donot_use_mm_for_euclid_dist"
        )
        rows, columns = lucid.triu_indices(len(found), found.shape[1], 1, device=input.device)
        blocks.append(found.reshape(-1)[rows * found.shape[1] + columns])
    return lucid.cat(blocks) if blocks else input.sum(1)

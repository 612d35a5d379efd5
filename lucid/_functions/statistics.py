"""The top-level norms, distances and statistics."""

import math

from lucid._backend import dtypes
from lucid._functions._wrappers import function
from lucid._functions.joining import cat
from lucid._tensor import Tensor
from lucid._tensor._methods.statistics import vector_norm
from lucid._tensor.arguments import broadcast

__all__ = [
    "cdist", "corrcoef", "cov", "dist", "nanquantile", "norm", "quantile", "renorm", "std", "var",
]  # fmt: skip


# For each `compute_mode`, the number of rows above which a matrix product is used.
_PRODUCT_ABOVE = {
    "use_mm_for_euclid_dist_if_necessary": 25,
    "use_mm_for_euclid_dist": 0,
    "donot_use_mm_for_euclid_dist": math.inf,
}
# The differences between rows are formed about this many elements at a time.
_BLOCK = 1 << 22

var = function(Tensor.var)
std = function(Tensor.std)
quantile = function(Tensor.quantile)
nanquantile = function(Tensor.nanquantile)
norm = function(Tensor.norm)
dist = function(Tensor.dist)
renorm = function(Tensor.renorm)
cov = function(Tensor.cov)
corrcoef = function(Tensor.corrcoef)


def cdist(
    x1: Tensor,
    x2: Tensor,
    p: float = 2.0,
    compute_mode: str = "use_mm_for_euclid_dist_if_necessary",
) -> Tensor:
    """Return the `p`-norm distances `(*, P, R)` between the rows of `(*, P, M)` and `(*, R, M)`.

    For `p=2` and more than 25 rows it uses a matrix product, which is faster and less exact
    for rows that nearly coincide. `compute_mode="donot_use_mm_for_euclid_dist"` forbids that.

    >>> lucid.cdist(lucid.zeros(1, 2), lucid.tensor([[3.0, 4.0], [0.0, 1.0]])).tolist()
    [[5.0, 1.0]]
    """
    if compute_mode not in _PRODUCT_ABOVE:
        raise ValueError(
            f"cdist: compute_mode must be in {[*_PRODUCT_ABOVE]}, got {compute_mode!r}"
        )
    if min(x1.ndim, x2.ndim) < 2 or x1.shape[-1] != x2.shape[-1]:
        raise RuntimeError(
            f"cdist: expected matrices with rows of one length, got {x1.shape} and {x2.shape}"
        )
    if not (x1.is_floating_point() and x2.is_floating_point() and p >= 0):
        raise RuntimeError(
            f"cdist: expected floating-point tensors and p >= 0, got {x1.dtype}, {x2.dtype} and {p}"
        )
    batch = broadcast("cdist", x1.shape[:-2], x2.shape[:-2])
    if p == 2 and max(x1.shape[-2], x2.shape[-2]) > _PRODUCT_ABOVE[compute_mode]:
        return _by_product(x1, x2)
    order = p if x1.shape[-1] else 1
    step = max(_BLOCK // max(math.prod(batch + x2.shape[-2:]), 1), 1)
    blocks = [
        vector_norm("cdist", rows.unsqueeze(-2) - x2.unsqueeze(-3), order, -1, False)
        for rows in x1.split(step, -2)
    ]
    return blocks[0] if len(blocks) == 1 else cat(blocks, -2)


def _by_product(x1: Tensor, x2: Tensor) -> Tensor:
    dtype = dtypes.promote_types(x1.dtype, x2.dtype)
    wide = dtypes.promote_types(dtype, dtypes.float32)
    # Far from the origin the squares would cancel, so a nearby point takes its place.
    centre = x2.detach().to(wide).mean(-2, True)
    centre = centre.masked_fill(~centre.isfinite(), 0)
    a, b = x1.to(wide) - centre, x2.to(wide) - centre
    a_squares, b_squares = a.square().sum(-1, True), b.square().sum(-1, True)
    left = cat([a * -2, a_squares, a.new_ones(a_squares.shape)], -1)
    right = cat([b, b.new_ones(b_squares.shape), b_squares], -1)
    squares = left @ right.mT
    coincide = squares <= 0
    return squares.masked_fill(coincide, 1).sqrt().masked_fill(coincide, 0).to(dtype)

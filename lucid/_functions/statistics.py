"""The top-level norms, distances and statistics."""

import math

from lucid._backend import dtypes
from lucid._functions._wrappers import function
from lucid._functions.joining import cat
from lucid._ops.statistics import Distances
from lucid._tensor import Tensor
from lucid._tensor._methods.statistics import unit_along, vector_norm
from lucid._tensor.arguments import broadcast
from lucid._tensor.overriding import overridable
from lucid._tensor.recording import record
from lucid._tensor.untracking import as_number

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


@overridable
def cdist(
    x1: Tensor,
    x2: Tensor,
    p: float = 2.0,
    compute_mode: str = "use_mm_for_euclid_dist_if_necessary",
) -> Tensor:
    """Return the `p`-norm distances `(*, P, R)` between the rows of `(*, P, M)` and `(*, R, M)`.

    On the CPU every `compute_mode` subtracts the rows, so nothing cancels. On the GPU, `p=2` with
    over 25 rows of over 32 elements uses a matrix product, which is less exact for rows that are
    close to each other and far from most. `"donot_use_mm_for_euclid_dist"` forbids that.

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
    if x1.is_cpu and p in (1, 2):
        stacks = [
            x.expand(*batch, -1, -1).reshape(math.prod(batch), *x.shape[-2:]) for x in (x1, x2)
        ]
        found = record(Distances(int(as_number(p, "cdist"))), *stacks)
        return found.reshape(*batch, *found.shape[1:])
    is_large = max(x1.shape[-2], x2.shape[-2]) > _PRODUCT_ABOVE[compute_mode]
    if p == 2 and is_large and x1.shape[-1] > 32 and x1.numel() and x2.numel():
        return _by_product(x1, x2, batch)
    order = p if x1.shape[-1] else 1
    step = max(_BLOCK // max(math.prod(batch + x2.shape[-2:]), 1), 1)
    blocks = [
        vector_norm("cdist", rows.unsqueeze(-2) - x2.unsqueeze(-3), order, -1, False)
        for rows in x1.split(step, -2)
    ]
    return blocks[0] if len(blocks) == 1 else cat(blocks, -2)


def _by_product(x1: Tensor, x2: Tensor, batch: tuple[int, ...]) -> Tensor:
    dtype = dtypes.promote_types(x1.dtype, x2.dtype)
    wide = dtypes.promote_types(dtype, dtypes.float32)
    # Far from the origin the squares would cancel, so a nearby point takes its place.
    centre = x2.detach().to(wide).median(-2, True).values
    centre = centre.masked_fill(~centre.isfinite(), 0)
    a, b = x1.to(wide) - centre, x2.to(wide) - centre
    unit = unit_along(
        cat([x.abs().amax((-2, -1), True).expand(*batch, 1, 1) for x in (a, b)], -1), -1
    )
    a, b = a / unit, b / unit
    a_squares, b_squares = a.square().sum(-1, True), b.square().sum(-1, True)
    left = cat([a * -2, a_squares, a.new_ones(a_squares.shape)], -1)
    right = cat([b, b.new_ones(b_squares.shape), b_squares], -1)
    squares = left @ right.mT
    coincide = squares <= 0
    return (squares.masked_fill(coincide, 1).sqrt().masked_fill(coincide, 0) * unit).to(dtype)

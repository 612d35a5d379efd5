"""The `reduction=` argument that every loss takes, and its two deprecated spellings."""

from lucid._tensor import Tensor
from lucid._tensor.untracking import warn

__all__: list[str] = []


def resolve_reduction(
    name: str,
    reduction: str,
    size_average: bool | None = None,
    reduce: bool | None = None,
    *,
    also: tuple[str, ...] = (),
) -> str:
    """Return "none", "mean", "sum" or one of `also`, for the loss called `name`.

    `size_average` and `reduce` override `reduction` when either is given.
    """
    if size_average is not None or reduce is not None:
        if isinstance(size_average, Tensor):
            raise TypeError(
                f"{name}: got a tensor as size_average. A loss class is made first and called "
                "afterwards, as in nn.MSELoss()(input, target)."
            )
        if reduce is not None and not reduce:
            reduction = "none"
        else:
            reduction = "mean" if size_average is None or size_average else "sum"
        warn(
            f"{name}: size_average and reduce are deprecated. Pass reduction={reduction!r}.",
        )
    if reduction not in ("mean", "sum", "none") and reduction not in also:
        choices = ", ".join(map(repr, ("none", "mean", "sum", *also)))
        raise ValueError(f"{name}: reduction must be one of {choices}, not {reduction!r}")
    return reduction


def apply_reduction(losses: Tensor, reduction: str) -> Tensor:
    """Reduce elementwise losses by a resolved "none", "mean" or "sum"."""
    if reduction == "mean":
        return losses.mean()
    return losses.sum() if reduction == "sum" else losses

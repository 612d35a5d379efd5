"""Methods that measure the spread of the elements."""

from __future__ import annotations

from typing import Any

import numpy as np

from lucid._ops.unary import FlatSqrt
from lucid._tensor.arguments import Dims, axes_of
from lucid._tensor.base import Tensor, TensorBase
from lucid._tensor.keywords import numpy_keywords
from lucid._tensor.methods.reductions import count_along, widened
from lucid._tensor.methods.writing import as_values
from lucid._tensor.promotion import cast
from lucid._tensor.recording import record

_INTERPOLATIONS = ("linear", "lower", "higher", "nearest", "midpoint")


@numpy_keywords
def var_mean(
    input: Tensor,
    dim: Dims = None,
    unbiased: bool | None = None,
    keepdim: bool = False,
    *,
    correction: float | None = None,
) -> tuple[Tensor, Tensor]:
    """Return both `var` and `mean`."""
    if isinstance(dim, bool):
        dim, unbiased = None, dim
    if correction is None:
        correction = 0 if unbiased is False else 1
    elif unbiased is not None:
        raise TypeError("var: got both unbiased= and correction=")
    x, axes = widened("var", input), axes_of(dim, input.ndim, "var")
    mean = x.mean(axes, True)
    spread = x - mean
    squares = ((spread * spread.conj()).real if x.is_complex() else spread.square()).sum(
        axes, keepdim
    )
    variance = squares / max(count_along(x, axes) - correction, 0)
    mean = mean if keepdim else mean.squeeze(axes)
    return cast(variance, input.dtype.to_real()), cast(mean, input.dtype)


def std_mean(input: Tensor, *args: Any, **kwargs: Any) -> tuple[Tensor, Tensor]:
    """Return both `std` and `mean`, for the arguments of `var`."""
    variance, mean = var_mean(widened("std", input), *args, **kwargs)
    return cast(record(FlatSqrt(), variance), input.dtype.to_real()), cast(mean, input.dtype)


def _quantile(name: str, x: Tensor, q: Any, dim: int | None, keepdim: bool, how: str) -> Tensor:
    if not (x.is_floating_point() and x.numel()):
        raise RuntimeError(f"{name}: expected floating-point elements, got {x.dtype} {x.shape}")
    if how not in _INTERPOLATIONS:
        raise RuntimeError(f"{name}: interpolation must be one of {_INTERPOLATIONS}, got {how!r}")
    wide = widened(name, x)
    levels = as_values(wide, q, name).to(wide)
    values = np.asarray(q._host() if isinstance(q, Tensor) else q)
    if values.ndim > 1 or not ((values >= 0) & (values <= 1)).all():
        raise RuntimeError(f"{name}: q must be a number or a vector in [0, 1], got {q}")
    axes = axes_of(dim, x.ndim, name)
    lines = wide.reshape(-1) if dim is None or not x.ndim else wide.movedim(axes[0], -1)
    ordered, size = lines.sort().values, lines.shape[-1]
    nans = lines.isnan().sum(-1, True)
    if name == "nanquantile":
        ranks = levels.reshape(-1) * (size - 1 - nans).clamp(min=0)
    else:  # a line with a NaN has one at its end
        ranks = (levels.reshape(-1) * (size - 1)).where(nans == 0, size - 1)
    if how in ("linear", "midpoint"):
        low, high = (
            ordered.gather(-1, r.long().clamp(max=size - 1)) for r in (ranks, ranks.ceil())
        )
        result = low.lerp(high, ranks - ranks.floor() if how == "linear" else 0.5)
    else:
        rounded = {"lower": ranks.floor, "higher": ranks.ceil, "nearest": ranks.round}[how]()
        result = ordered.gather(-1, rounded.long().clamp(max=size - 1))
    shape = [1 if a in axes else n for a, n in enumerate(x.shape) if keepdim or a not in axes]
    return cast(result.movedim(-1, 0).reshape((*levels.shape, *shape)), x.dtype)


class Statistics(TensorBase):
    __slots__ = ()

    @numpy_keywords
    def var(
        self: Tensor,
        dim: Dims = None,
        unbiased: bool | None = None,
        keepdim: bool = False,
        *,
        correction: float | None = None,
    ) -> Tensor:
        """Return the variance, dividing by the count less `correction`, which is 1 by default.

        >>> lucid.tensor([1.0, 3.0]).var()
        tensor(2.)
        """
        return var_mean(self, dim, unbiased, keepdim, correction=correction)[0]

    @numpy_keywords
    def std(
        self: Tensor,
        dim: Dims = None,
        unbiased: bool | None = None,
        keepdim: bool = False,
        *,
        correction: float | None = None,
    ) -> Tensor:
        """Return the square root of `var`. Its gradient at 0 is 0."""
        return std_mean(self, dim, unbiased, keepdim, correction=correction)[0]

    @numpy_keywords
    def quantile(
        self: Tensor,
        q: float | Tensor,
        dim: int | None = None,
        keepdim: bool = False,
        *,
        interpolation: str = "linear",
    ) -> Tensor:
        """Return the `q`-th quantiles along `dim`. A vector `q` adds a first axis.

        >>> lucid.tensor([0.0, 1.0, 4.0]).quantile(0.75)
        tensor(2.5000)
        """
        return _quantile("quantile", self, q, dim, keepdim, interpolation)

    @numpy_keywords
    def nanquantile(
        self: Tensor,
        q: float | Tensor,
        dim: int | None = None,
        keepdim: bool = False,
        *,
        interpolation: str = "linear",
    ) -> Tensor:
        """Return `quantile` of the elements that are not NaN."""
        return _quantile("nanquantile", self, q, dim, keepdim, interpolation)

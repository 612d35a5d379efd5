"""Norms, spreads, quantiles and covariances."""

from __future__ import annotations

import math
import numbers
from typing import Any

import numpy as np

from lucid._backend import dtypes
from lucid._backend.dtypes import DType
from lucid._backend.ranges import REACH
from lucid._ops.joining import Stack
from lucid._ops.statistics import Norm, Spread
from lucid._tensor._methods.creation import as_values
from lucid._tensor._methods.reductions import count_along, widened
from lucid._tensor.arguments import Dims, axes_of, axis_of
from lucid._tensor.base import Tensor, TensorBase
from lucid._tensor.keywords import numpy_keywords
from lucid._tensor.promotion import cast, in_float32
from lucid._tensor.recording import record
from lucid._tensor.untracking import as_number, fixed
from lucid._tensor.writes import update


def measurable(name: str, x: Tensor, dtype: DType | None) -> Tensor:
    """Return the input of a norm in the dtype that the caller asked for."""
    if dtype is not None:
        dtype = dtypes.as_dtype(dtype)
        if dtype.is_complex != x.is_complex() or dtypes.promote_types(x.dtype, dtype) is not dtype:
            raise RuntimeError(f"{name}: a {x.dtype} tensor does not fit in dtype={dtype}")
        x = cast(x, dtype)
    if not dtypes.is_inexact(x.dtype):
        raise RuntimeError(f"{name}: expected a floating-point tensor, got {x.dtype}; use .float()")
    return x


def vector_norm(
    name: str, x: Tensor, p: Any, dim: Dims, keepdim: bool, dtype: DType | None = None
) -> Tensor:
    """Return the `p`-norm of the elements along `dim`, for the call `name`."""
    if type(p) not in (int, float) and not isinstance(p, numbers.Real | Tensor):
        raise TypeError(f"{name}: the order of a vector norm must be a number, got {p!r}")
    x, p, axes = measurable(name, x, dtype), as_number(p, name), axes_of(dim, x.ndim, name)
    if (p < 0 or p == math.inf) and any(x._data.shape[axis] == 0 for axis in axes):
        raise RuntimeError(f"{name}: shape {x.shape} has no elements for a norm of order {p}")
    if math.isinf(p):
        return x.abs().amax(axes, keepdim) if p > 0 else x.abs().amin(axes, keepdim)
    if x.dtype in dtypes.HALVES:
        return cast(record(Norm(p, axes, keepdim), x.float()), x.dtype)
    if x.is_complex() and p == 2:  # smooth where an element is 0, which its modulus is not
        x = record(Stack(x.ndim), x.real, x.imag)
        norm = record(Norm(p, (*axes, x.ndim - 1), keepdim), x)
        return norm.squeeze(-1) if keepdim else norm
    return record(Norm(p, axes, keepdim), x.abs() if x.is_complex() else x)


def _weights(name: str, weights: Tensor | None, x: Tensor) -> Tensor:
    if weights is None:
        return x.new_ones(x.shape[1], dtype=x.dtype.to_real())
    kind, what = (
        (dtypes.INTEGRAL, "integers") if name == "fweights" else (dtypes.FLOATING, "floats")
    )
    if weights.ndim > 1 or weights.numel() != x.shape[1] or weights.dtype._kind != kind:
        raise RuntimeError(
            f"cov: {name} must be a vector of {x.shape[1]} {what}, got {weights.dtype} "
            f"{weights.shape}"
        )
    if (weights < 0)._is_any_true():
        raise RuntimeError(f"cov: {name} cannot be negative, got {weights.min().item()}")
    return cast(weights, x.dtype.to_real())


_INTERPOLATIONS = ("linear", "lower", "higher", "nearest", "midpoint")


def _spread(
    name: str, x: Tensor, dim: Dims, unbiased: bool | None, keepdim: bool, correction: float | None
) -> Tensor:
    """`var` or `std`."""
    if isinstance(dim, bool):
        dim, unbiased = None, dim
    if correction is None:
        correction = 0 if unbiased is False else 1
    elif unbiased is not None:
        raise TypeError(f"{name}: got both unbiased= and correction=")
    axes = axes_of(dim, x._data.ndim, name)
    op = Spread(
        axes, keepdim, max(count_along(x, axes) - as_number(correction, name), 0), name == "std"
    )
    if x.dtype.is_floating_point:
        return record(op, x)
    parts = [record(op, part) for part in (widened(name, x).real, x.imag)]
    return parts[0].hypot(parts[1]) if op.root else parts[0] + parts[1]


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
    variance = _spread("var", input, dim, unbiased, keepdim, correction)
    return variance, input.mean(None if isinstance(dim, bool) else dim, keepdim)


@numpy_keywords
def std_mean(
    input: Tensor,
    dim: Dims = None,
    unbiased: bool | None = None,
    keepdim: bool = False,
    *,
    correction: float | None = None,
) -> tuple[Tensor, Tensor]:
    """Return both `std` and `mean`."""
    deviation = _spread("std", input, dim, unbiased, keepdim, correction)
    return deviation, input.mean(None if isinstance(dim, bool) else dim, keepdim)


def unit_along(x: Tensor, dim: Dims, reach: float = REACH) -> Tensor:
    """Return the constant divisor, mostly 1, that brings the largest magnitude within `reach`."""
    if not x.numel():
        return x.new_ones((), dtype=x.dtype.to_real())
    peak = fixed(x).abs().amax(dim, True)
    peak = peak.where(peak.isfinite() & (peak != 0), 1)
    return peak / peak.clamp(1 / reach, reach)


def _centered_rows(x: Tensor, weights: Tensor | None = None) -> tuple[Tensor, Tensor]:
    """Return each row less its mean, in a unit of its own, and the units."""
    for _ in range(2):  # the second time removes the rounding error of the first
        x = x - (x.mean(1, True) if weights is None else (x * weights).sum(1, True))
    unit = unit_along(x, 1)
    return x / unit, unit.expand(len(x), 1)


def _variables(x: Tensor) -> Tensor:
    if x.ndim > 2 or x.dtype is dtypes.bool:
        raise RuntimeError(
            f"cov: expected numbers in at most 2 dimensions, got {x.dtype} {x.shape}"
        )
    x = x if x.ndim == 2 else x.reshape(1, x.numel())
    return x if dtypes.is_inexact(x.dtype) else cast(x, dtypes.get_default_dtype())


def _quantile(name: str, x: Tensor, q: Any, dim: int | None, keepdim: bool, how: str) -> Tensor:
    if not (x.is_floating_point() and x.numel()):
        raise RuntimeError(f"{name}: expected floating-point elements, got {x.dtype} {x.shape}")
    if how not in _INTERPOLATIONS:
        raise RuntimeError(f"{name}: interpolation must be one of {_INTERPOLATIONS}, got {how!r}")
    wide = widened(name, x)
    levels = as_values(wide, q, name).to(wide)
    values = np.asarray(q._everything() if isinstance(q, Tensor) else q)
    if levels.ndim > 1 or not ((values >= 0) & (values <= 1)).all():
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


class StatisticsMethods(TensorBase):
    __slots__ = ()

    @numpy_keywords
    def norm(
        self: Tensor,
        p: float | str | None = "fro",
        dim: Dims = None,
        keepdim: bool = False,
        dtype: DType | None = None,
    ) -> Tensor:
        """Return the `p`-norm of the elements along `dim`. Its gradient at 0 is 0.

        `"fro"` is the 2-norm, and `"nuc"` the sum of the singular values of each matrix.

        >>> lucid.tensor([[3.0, 4.0], [0.0, -1.0]]).norm(dim=1).tolist()
        [5.0, 1.0]
        """
        if p == "nuc":
            from lucid import linalg

            return linalg.norm(self, "nuc", dim, keepdim, dtype=dtype)
        return vector_norm("norm", self, 2 if p in ("fro", None) else p, dim, keepdim, dtype)

    def dist(self: Tensor, other: Tensor, p: float = 2) -> Tensor:
        """Return the `p`-norm of `self - other`."""
        return vector_norm("dist", self - other, p, None, False)

    @numpy_keywords
    def renorm(self: Tensor, p: float, dim: int, maxnorm: float) -> Tensor:
        """Scale down each slice along `dim` whose `p`-norm is above `maxnorm`."""
        if self.ndim < 2 or not p > 0 or not maxnorm >= 0:
            raise RuntimeError(
                "renorm: expected at least 2 dimensions, p > 0 and maxnorm >= 0, got shape "
                f"{self.shape}, p={p} and maxnorm={maxnorm}"
            )
        axis = axis_of(dim, self.ndim, "renorm")
        others = [other for other in range(self.ndim) if other != axis]
        norms = vector_norm("renorm", self, p, others, True)
        within = ~(norms > maxnorm)
        factors = min(maxnorm, dtypes.finfo(self.dtype).max) / (norms.masked_fill(within, 1) + 1e-7)
        return self * factors.masked_fill(within, 1)

    @numpy_keywords
    def renorm_(self: Tensor, p: float, dim: int, maxnorm: float) -> Tensor:
        return update(self, "renorm_", StatisticsMethods.renorm, p, dim, maxnorm)

    @in_float32
    def cov(
        self: Tensor,
        *,
        correction: int = 1,
        fweights: Tensor | None = None,
        aweights: Tensor | None = None,
    ) -> Tensor:
        """Return the covariance matrix of variables in rows, observed once in each column.

        `fweights` counts how often each observation occurs, and `aweights` how much it matters.
        """
        x = _variables(self)
        if fweights is None and aweights is None:
            spread, unit = _centered_rows(x)
            products = spread @ spread.conj().T / max(x.shape[1] - correction, 0)
            return (products * unit * unit.T).squeeze()
        wide = dtypes.promote_types(x.dtype, dtypes.float64)
        if aweights is not None and aweights._varies and x.dtype is not wide:
            # The gradient of a weight is a small difference of large terms.
            repeats = None if fweights is None else fweights.cpu()
            options = {"fweights": repeats, "aweights": aweights.cpu()}
            return x.cpu().to(wide).cov(correction=correction, **options).to(x)
        counts = _weights("fweights", fweights, x)
        importance = _weights("aweights", aweights, x)
        weights = counts * importance
        total = weights.sum()
        if (total == 0)._is_any_true():
            raise RuntimeError("cov: the weights sum to zero")
        spread, unit = _centered_rows(x, weights / total)
        freedom = total - correction * (weights * importance).sum() / total
        products = (spread * weights) @ spread.conj().T / freedom.clamp(min=0)
        return (products * unit * unit.T).squeeze()

    @in_float32
    def corrcoef(self: Tensor) -> Tensor:
        """Return the correlation matrix of variables in rows, observed once in each column."""
        spread = _centered_rows(_variables(self))[0]
        covariance = (spread @ spread.conj().T).squeeze()  # its scale cancels
        if not covariance.ndim:
            return covariance / covariance
        deviations = covariance.diagonal().sqrt()
        ratios = covariance / deviations.unsqueeze(1) / deviations
        if ratios.is_complex():
            return ratios
        if not ratios._varies:
            return ratios.clamp(-1, 1)
        # Only rounding takes a ratio past 1, so the limit leaves its gradient alone.
        return ratios + (ratios.detach().clamp(-1, 1) - ratios.detach())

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
        return _spread("var", self, dim, unbiased, keepdim, correction)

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
        return _spread("std", self, dim, unbiased, keepdim, correction)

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

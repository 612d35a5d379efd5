"""The special functions that are also methods."""

from __future__ import annotations

import math

from lucid._ops import special as ops
from lucid._ops.elementwise import Erf
from lucid._tensor._methods.comparison import check_real
from lucid._tensor._methods.elementwise import floating
from lucid._tensor.arguments import integer
from lucid._tensor.base import Tensor, TensorBase
from lucid._tensor.blockwise import update_each
from lucid._tensor.construction import progression
from lucid._tensor.operators import Operand
from lucid._tensor.recording import record


class SpecialMethods(TensorBase):
    __slots__ = ()

    def erf(self: Tensor) -> Tensor:
        """Return the error function of each element."""
        check_real("erf", self)
        return record(Erf(), self)

    def erfc(self: Tensor) -> Tensor:
        """Return `1 - erf(x)`, exact far from 0, for each element."""
        return record(ops.Erfc(), self)

    def erfinv(self: Tensor) -> Tensor:
        """Return the inverse of `erf` for each element."""
        return record(ops.Erfinv(), self)

    def lgamma(self: Tensor) -> Tensor:
        """Return the logarithm of the size of the gamma function of each element."""
        return record(ops.Lgamma(), self)

    def digamma(self: Tensor) -> Tensor:
        """Return the derivative of `lgamma` for each element."""
        return record(ops.Polygamma(0), self)

    def i0(self: Tensor) -> Tensor:
        """Return the modified Bessel function I0 of each element."""
        return record(ops.Bessel("i", 0), self)

    def polygamma(self: Tensor, n: int) -> Tensor:
        """Return the `n`-th derivative of `digamma` for each element."""
        if integer(n, "polygamma") < 0:
            raise RuntimeError(f"polygamma: the order cannot be negative, got {n}")
        return record(ops.Polygamma(int(n)), self)

    def mvlgamma(self: Tensor, p: int) -> Tensor:
        """Return the logarithm of the gamma function in `p` dimensions, for each element."""
        if integer(p, "mvlgamma") < 1:
            raise RuntimeError(f"mvlgamma: p must be at least 1, got {p}")
        (x,) = floating("mvlgamma", self)
        terms = (x.unsqueeze(-1) - progression(p, 0.0, 0.5, x.dtype, x.device)).lgamma()
        return terms.sum(-1) + p * (p - 1) / 4 * math.log(math.pi)

    def igamma(self: Tensor, other: Operand) -> Tensor:
        """Return the share of the integral `gamma(self)` that is below `other`. It needs SciPy."""
        return record(ops.IncompleteGamma(upper=False), self, other)

    def igammac(self: Tensor, other: Operand) -> Tensor:
        """Return `1 - igamma(other)`, exact near 0. It needs SciPy."""
        return record(ops.IncompleteGamma(upper=True), self, other)

    def erf_(self: Tensor) -> Tensor:
        """Do `erf` in place."""
        return update_each(self, "erf_", SpecialMethods.erf)

    def erfc_(self: Tensor) -> Tensor:
        """Do `erfc` in place."""
        return update_each(self, "erfc_", SpecialMethods.erfc)

    def erfinv_(self: Tensor) -> Tensor:
        """Do `erfinv` in place."""
        return update_each(self, "erfinv_", SpecialMethods.erfinv)

    def lgamma_(self: Tensor) -> Tensor:
        """Do `lgamma` in place."""
        return update_each(self, "lgamma_", SpecialMethods.lgamma)

    def digamma_(self: Tensor) -> Tensor:
        """Do `digamma` in place."""
        return update_each(self, "digamma_", SpecialMethods.digamma)

    def i0_(self: Tensor) -> Tensor:
        """Do `i0` in place."""
        return update_each(self, "i0_", SpecialMethods.i0)

    def polygamma_(self: Tensor, n: int) -> Tensor:
        """Do `polygamma` in place."""
        return update_each(self, "polygamma_", SpecialMethods.polygamma, n)

"""Special functions, with gradients of any order.

Those that say so need SciPy, which Lucid's `special` extra installs.
"""

import math

from lucid._functions import (
    digamma,
    erf,
    erfc,
    erfinv,
    exp2,
    expm1,
    i0,
    log1p,
    log_softmax,
    logit,
    logsumexp,
    polygamma,
    round,
    sinc,
    softmax,
    xlogy,
)
from lucid._functions._wrappers import function, takes_operands
from lucid._ops import formulas
from lucid._ops import special as ops
from lucid._publishing import publish as _publish
from lucid._tensor import Tensor
from lucid._tensor._methods.comparison import check_real
from lucid._tensor.operators import Operand
from lucid._tensor.recording import record

__all__ = [
    "airy_ai", "bessel_j0", "bessel_j1", "bessel_y0", "bessel_y1", "digamma", "entr", "erf", "erfc",
    "erfcx", "erfinv", "exp2", "expit", "expm1", "gammainc", "gammaincc", "gammaln", "i0", "i0e",
    "i1", "i1e", "log1p", "log_ndtr", "log_softmax", "logit", "logsumexp", "modified_bessel_i0",
    "modified_bessel_i1", "modified_bessel_k0", "modified_bessel_k1", "multigammaln", "ndtr",
    "ndtri", "polygamma", "psi", "round", "scaled_modified_bessel_k0", "scaled_modified_bessel_k1",
    "sinc", "softmax", "spherical_bessel_j0", "xlog1py", "xlogy", "zeta",
]  # fmt: skip

expit = function(Tensor.sigmoid, "expit")
gammaln = function(Tensor.lgamma, "gammaln")
multigammaln = function(Tensor.mvlgamma, "multigammaln")
gammainc = function(Tensor.igamma, "gammainc")
gammaincc = function(Tensor.igammac, "gammaincc")
psi = digamma
modified_bessel_i0 = i0


@takes_operands
def entr(input: Tensor) -> Tensor:
    """Return `-x * log(x)`, which is 0 at 0 and `-inf` below, for each element."""
    check_real("entr", input)
    return record(formulas.Entr(), input)


@takes_operands
def xlog1py(input: Tensor, other: Operand) -> Tensor:
    """Return `input * log1p(other)`, which is 0 wherever `input` is."""
    check_real("xlog1py", input, other)
    return record(formulas.XLog1pY(), input, other)


@takes_operands
def ndtr(input: Tensor) -> Tensor:
    """Return the standard normal distribution function of each element.

    >>> lucid.special.ndtr(lucid.tensor([0.0, 1.96]))
    tensor([0.5000, 0.9750])
    """
    return (input * -math.sqrt(0.5)).erfc() / 2


@takes_operands
def zeta(input: Tensor, other: Operand) -> Tensor:
    """Return the sum of `(k + other) ** -input` over k from 0. Only `other` has a gradient."""
    return record(ops.Zeta(), input, other)


@takes_operands
def spherical_bessel_j0(input: Tensor) -> Tensor:
    """Return `sin(x) / x`, which is 1 at 0, for each element."""
    return record(formulas.Sinc(1.0), input)


@takes_operands
def erfcx(input: Tensor) -> Tensor:
    """Return `exp(x**2) * erfc(x)`, computed without overflow, for each element."""
    return record(ops.Erfcx(), input)


@takes_operands
def log_ndtr(input: Tensor) -> Tensor:
    """Return the logarithm of `ndtr`, exact in both tails, for each element."""
    return record(ops.LogNdtr(), input)


@takes_operands
def ndtri(input: Tensor) -> Tensor:
    """Return the inverse of `ndtr` for each element."""
    return record(ops.Ndtri(), input)


@takes_operands
def i0e(input: Tensor) -> Tensor:
    """Return `exp(-abs(x)) * i0(x)` for each element."""
    return record(ops.Bessel("ie", 0), input)


@takes_operands
def i1(input: Tensor) -> Tensor:
    """Return the modified Bessel function I1 of each element."""
    return record(ops.Bessel("i", 1), input)


@takes_operands
def i1e(input: Tensor) -> Tensor:
    """Return `exp(-abs(x)) * i1(x)` for each element."""
    return record(ops.Bessel("ie", 1), input)


@takes_operands
def bessel_j0(input: Tensor) -> Tensor:
    """Return the Bessel function J0 of each element. It needs SciPy."""
    return record(ops.Bessel("j", 0), input)


@takes_operands
def bessel_j1(input: Tensor) -> Tensor:
    """Return the Bessel function J1 of each element. It needs SciPy."""
    return record(ops.Bessel("j", 1), input)


@takes_operands
def bessel_y0(input: Tensor) -> Tensor:
    """Return the Bessel function Y0 of each element. It needs SciPy."""
    return record(ops.Bessel("y", 0), input)


@takes_operands
def bessel_y1(input: Tensor) -> Tensor:
    """Return the Bessel function Y1 of each element. It needs SciPy."""
    return record(ops.Bessel("y", 1), input)


@takes_operands
def modified_bessel_k0(input: Tensor) -> Tensor:
    """Return the modified Bessel function K0 of each element. It needs SciPy."""
    return record(ops.Bessel("k", 0), input)


@takes_operands
def scaled_modified_bessel_k0(input: Tensor) -> Tensor:
    """Return `exp(x) * modified_bessel_k0(x)` for each element. It needs SciPy."""
    return record(ops.Bessel("ke", 0), input)


@takes_operands
def modified_bessel_k1(input: Tensor) -> Tensor:
    """Return the modified Bessel function K1 of each element. It needs SciPy."""
    return record(ops.Bessel("k", 1), input)


@takes_operands
def scaled_modified_bessel_k1(input: Tensor) -> Tensor:
    """Return `exp(x) * modified_bessel_k1(x)` for each element. It needs SciPy."""
    return record(ops.Bessel("ke", 1), input)


@takes_operands
def airy_ai(input: Tensor) -> Tensor:
    """Return Airy's function Ai of each element. It needs SciPy."""
    return record(ops.Airy(), input)


modified_bessel_i1 = i1


_publish(__name__)

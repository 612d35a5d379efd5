"""The top-level functions of each element."""

from lucid._backend.types import Number
from lucid._functions._wrappers import function, takes_operands, written_to
from lucid._tensor import Tensor
from lucid._tensor._methods.arithmetic import scaled
from lucid._tensor.operators import Operand, is_one

__all__ = [
    "abs",
    "absolute",
    "acos",
    "acosh",
    "arccos",
    "arccosh",
    "arcsin",
    "arcsinh",
    "arctan",
    "arctan2",
    "arctanh",
    "asin",
    "asinh",
    "atan",
    "atan2",
    "atanh",
    "ceil",
    "copysign",
    "cos",
    "cosh",
    "deg2rad",
    "exp",
    "exp2",
    "expm1",
    "fix",
    "floor",
    "frac",
    "frexp",
    "heaviside",
    "hypot",
    "ldexp",
    "log",
    "log1p",
    "log2",
    "log10",

    "logaddexp",
    "logaddexp2",
    "logit",
    "nextafter",
    "polygamma",
    "rad2deg",
    "relu",
    "relu_",
    "round",
    "rsqrt",
    "rsub",
    "sgn",
    "sigmoid",
    "sign",
    "signbit",
    "sin",
    "sinc",
    "sinh",

    "sqrt",
    "tan",
    "tanh",
    "trunc",
    "xlogy",
]  # fmt: skip


exp = function(Tensor.exp)
exp2 = function(Tensor.exp2)
expm1 = function(Tensor.expm1)
log = function(Tensor.log)
log1p = function(Tensor.log1p)
log2 = function(Tensor.log2)
log10 = function(Tensor.log10)
logaddexp = function(Tensor.logaddexp)
logaddexp2 = function(Tensor.logaddexp2)
xlogy = function(Tensor.xlogy)
logit = function(Tensor.logit)
sqrt = function(Tensor.sqrt)
rsqrt = function(Tensor.rsqrt)
sin = function(Tensor.sin)
cos = function(Tensor.cos)
tan = function(Tensor.tan)
asin = function(Tensor.asin)
acos = function(Tensor.acos)
atan = function(Tensor.atan)
atan2 = function(Tensor.atan2)
sinh = function(Tensor.sinh)
cosh = function(Tensor.cosh)
tanh = function(Tensor.tanh)
asinh = function(Tensor.asinh)
acosh = function(Tensor.acosh)
atanh = function(Tensor.atanh)
arcsin = function(Tensor.arcsin)
arccos = function(Tensor.arccos)
arctan = function(Tensor.arctan)
arctan2 = function(Tensor.arctan2)
arcsinh = function(Tensor.arcsinh)
arccosh = function(Tensor.arccosh)
arctanh = function(Tensor.arctanh)
deg2rad = function(Tensor.deg2rad)
rad2deg = function(Tensor.rad2deg)
hypot = function(Tensor.hypot)
sinc = function(Tensor.sinc)
sigmoid = function(Tensor.sigmoid)
abs = function(Tensor.abs)
absolute = function(Tensor.absolute)
sign = function(Tensor.sign)
sgn = function(Tensor.sgn)
signbit = function(Tensor.signbit)
floor = function(Tensor.floor)
ceil = function(Tensor.ceil)
trunc = function(Tensor.trunc)
fix = function(Tensor.fix)
frac = function(Tensor.frac)
round = function(Tensor.round)
frexp = function(Tensor.frexp)
ldexp = function(Tensor.ldexp)
copysign = function(Tensor.copysign)
nextafter = function(Tensor.nextafter)
heaviside = function(Tensor.heaviside)
relu = function(Tensor.relu)
relu_ = function(Tensor.relu_)


@takes_operands
def rsub(input: Tensor, other: Operand, *, alpha: Number = 1) -> Tensor:
    """Return `other - alpha * input`."""
    part: Tensor = input if is_one(alpha) else scaled("rsub", other, input, alpha)
    return part.__rsub__(other)


def polygamma(n: int, input: Tensor, *, out: Tensor | None = None) -> Tensor:
    """Return the `n`-th derivative of `digamma` for each element."""
    return written_to(out, input.polygamma(n), "polygamma")

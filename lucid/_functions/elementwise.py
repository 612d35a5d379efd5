"""The top-level functions of each element."""

from lucid._backend.types import Number
from lucid._functions._from_method import function, takes_operands, written_to
from lucid._tensor import Tensor
from lucid._tensor.methods.arithmetic import Operand, scaled
from lucid._tensor.operators import is_one

__all__ = [
    "abs",
    "absolute",
    "acos",
    "acosh",
    "add",
    "addcdiv",
    "addcmul",
    "angle",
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
    "conj",
    "conj_physical",
    "copysign",
    "cos",
    "cosh",
    "deg2rad",
    "digamma",
    "div",
    "divide",
    "erf",
    "erfc",
    "erfinv",
    "exp",
    "exp2",
    "expm1",
    "fix",
    "float_power",
    "floor",
    "floor_divide",
    "fmod",
    "frac",
    "frexp",
    "gcd",
    "heaviside",
    "hypot",
    "i0",
    "igamma",
    "igammac",
    "is_conj",
    "lcm",
    "ldexp",
    "lerp",
    "lgamma",
    "log",
    "log1p",
    "log2",
    "log10",
    "log_softmax",
    "logaddexp",
    "logaddexp2",
    "logit",
    "mul",
    "multiply",
    "mvlgamma",
    "neg",
    "negative",
    "nextafter",
    "polygamma",
    "positive",
    "pow",
    "rad2deg",
    "reciprocal",
    "relu",
    "relu_",
    "remainder",
    "resolve_conj",
    "resolve_neg",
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
    "softmax",
    "sqrt",
    "square",
    "sub",
    "subtract",
    "tan",
    "tanh",
    "true_divide",
    "trunc",
    "xlogy",
]  # fmt: skip

add = function(Tensor.add)
sub = function(Tensor.sub)
subtract = function(Tensor.subtract)
mul = function(Tensor.mul)
multiply = function(Tensor.multiply)
div = function(Tensor.div)
divide = function(Tensor.divide)
true_divide = function(Tensor.true_divide)
floor_divide = function(Tensor.floor_divide)
remainder = function(Tensor.remainder)
fmod = function(Tensor.fmod)
gcd = function(Tensor.gcd)
lcm = function(Tensor.lcm)
neg = function(Tensor.neg)
negative = function(Tensor.negative)
positive = function(Tensor.positive)
pow = function(Tensor.pow)
float_power = function(Tensor.float_power)
square = function(Tensor.square)
reciprocal = function(Tensor.reciprocal)
addcmul = function(Tensor.addcmul)
addcdiv = function(Tensor.addcdiv)
lerp = function(Tensor.lerp)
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
erf = function(Tensor.erf)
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
softmax = function(Tensor.softmax)
log_softmax = function(Tensor.log_softmax)
conj = function(Tensor.conj)
conj_physical = function(Tensor.conj_physical)
resolve_conj = function(Tensor.resolve_conj)
resolve_neg = function(Tensor.resolve_neg)
is_conj = function(Tensor.is_conj)
angle = function(Tensor.angle)
erfc = function(Tensor.erfc)
erfinv = function(Tensor.erfinv)
lgamma = function(Tensor.lgamma)
digamma = function(Tensor.digamma)
mvlgamma = function(Tensor.mvlgamma)
i0 = function(Tensor.i0)
igamma = function(Tensor.igamma)
igammac = function(Tensor.igammac)


@takes_operands
def rsub(input: Tensor, other: Operand, *, alpha: Number = 1) -> Tensor:
    """Return `other - alpha * input`."""
    part: Tensor = input if is_one(alpha) else scaled("rsub", other, input, alpha)
    return part.__rsub__(other)


def polygamma(n: int, input: Tensor, *, out: Tensor | None = None) -> Tensor:
    """Return the `n`-th derivative of `digamma` for each element."""
    return written_to(out, input.polygamma(n), "polygamma")

"""The top-level functions of each element."""

from lucid._functions._from_method import function
from lucid._tensor import Tensor

__all__ = [
    "abs", "add", "addcdiv", "addcmul", "conj", "cos", "cosh", "div", "erf", "exp", "expm1",
    "floor", "lerp", "log", "log1p", "log_softmax", "mul", "neg", "pow", "reciprocal", "relu",
    "rsqrt", "sigmoid", "sign", "sin", "sinh", "softmax", "sqrt", "square", "sub", "tan", "tanh",
]  # fmt: skip

add = function(Tensor.add)
sub = function(Tensor.sub)
mul = function(Tensor.mul)
div = function(Tensor.div)
neg = function(Tensor.neg)
pow = function(Tensor.pow)
square = function(Tensor.square)
reciprocal = function(Tensor.reciprocal)
addcmul = function(Tensor.addcmul)
addcdiv = function(Tensor.addcdiv)
lerp = function(Tensor.lerp)
exp = function(Tensor.exp)
expm1 = function(Tensor.expm1)
log = function(Tensor.log)
log1p = function(Tensor.log1p)
sqrt = function(Tensor.sqrt)
rsqrt = function(Tensor.rsqrt)
sin = function(Tensor.sin)
cos = function(Tensor.cos)
tan = function(Tensor.tan)
sinh = function(Tensor.sinh)
cosh = function(Tensor.cosh)
tanh = function(Tensor.tanh)
sigmoid = function(Tensor.sigmoid)
erf = function(Tensor.erf)
abs = function(Tensor.abs)
sign = function(Tensor.sign)
floor = function(Tensor.floor)
conj = function(Tensor.conj)
relu = function(Tensor.relu)
softmax = function(Tensor.softmax)
log_softmax = function(Tensor.log_softmax)

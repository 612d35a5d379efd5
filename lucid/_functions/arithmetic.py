"""The top-level arithmetic."""

from lucid._functions._wrappers import function
from lucid._tensor import Tensor

__all__ = [
    "add", "addcdiv", "addcmul", "div", "divide", "float_power", "floor_divide", "fmod", "gcd",
    "lcm", "lerp", "mul", "multiply", "neg", "negative", "positive", "pow", "reciprocal",
    "remainder", "square", "sub", "subtract", "true_divide",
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

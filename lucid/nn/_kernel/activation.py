"""Activations as single operations. Their formulas are in `_backend/twins/activation.py`."""

from lucid._backend.twins.activation import prelu
from lucid._backend.types import Array, Namespace
from lucid._ops.arithmetic import Elementwise, Grads
from lucid._ops.elementwise import Activation

__all__ = [
    "ClippedLinear", "Dish", "Elu", "Gelu", "GeluTanh", "HuberCurve", "LeakyRelu", "Mish", "Prelu",
    "Ramp", "RampSwish", "Shrink", "Silu", "Softplus", "Threshold",
]  # fmt: skip


class LeakyRelu(Activation):
    """Options: the slope below zero."""

    _piecewise = True
    formula = "leaky_relu"


class Elu(Activation):
    """Options: depth, gain, rate, as in `gain·x if x > 0 else depth·expm1(rate·x)`."""

    formula = "elu"


class Softplus(Activation):
    """Options: beta, threshold."""

    formula = "softplus"


class Gelu(Activation):
    formula = "gelu"


class GeluTanh(Activation):
    formula = "gelu_tanh"


class Silu(Activation):
    formula = "silu"


class Mish(Activation):
    formula = "mish"


class Dish(Activation):
    formula = "dish"


class ClippedLinear(Activation):
    """Options: slope, offset, lowest value, highest value."""

    _piecewise = True
    formula = "clipped_linear"


class Ramp(Activation):
    """Options: the edge e of a straight rise from 0 at -e to 1 at e."""

    _piecewise = True
    formula = "ramp"


class RampSwish(Activation):
    """x times `Ramp`, with the same option."""

    formula = "ramp_swish"


class Threshold(Activation):
    """Options: the edge, and the value up to it."""

    _piecewise = True
    formula = "threshold"


class Shrink(Activation):
    """Options: how far out the value is 0, and how far it moves toward 0 beyond that."""

    _piecewise = True
    formula = "shrink"


class HuberCurve(Activation):
    """Options: where half the square turns into a straight line, and a factor."""

    formula = "huber"


class Prelu(Elementwise):
    """`x` above zero, and `x * slopes` elsewhere."""

    def forward(self, xp: Namespace, x: Array, slopes: Array) -> Array:
        return xp.where(x > 0, x, x * slopes)

    def cpu(self, x: Array, slopes: Array) -> Array:
        return prelu(x, slopes)

    def __grad__(self, xp: Namespace, grad: Array, x: Array, slopes: Array) -> Grads:
        (needs_x, needs_slopes), passes = self.needs_input_grad, x > 0
        return (
            xp.where(passes, grad, xp.multiply(grad, slopes)) if needs_x else None,
            xp.where(passes, 0, xp.multiply(grad, x)) if needs_slopes else None,
        )

"""Activations as single operations. Their formulas are in `_backend/kernels/activation.py`."""

from typing import ClassVar

from lucid._backend.gpu import compiled, keeping_layout, mx
from lucid._backend.kernels.activation import FORMULAS, activate, activate_backward
from lucid._backend.kinds import mlx_xp
from lucid._backend.types import Array, Namespace
from lucid._graph import Dtypes, Operation

__all__ = [
    "Activation",
    "ClippedLinear",
    "Dish",
    "Elu",
    "Gelu",
    "GeluTanh",
    "LeakyRelu",
    "Mish",
    "Ramp",
    "RampSwish",
    "Relu",
    "Silu",
    "Softplus",
]


@keeping_layout
@compiled
def _value_on_gpu(name: str, x: Array, *options: float) -> Array:
    return FORMULAS[name].value(mlx_xp(), x.astype(mx.float32), *options).astype(x.dtype)


@keeping_layout
@compiled
def _gradient_on_gpu(name: str, grad: Array, x: Array, *options: float) -> Array:
    return FORMULAS[name].gradient(mlx_xp(), grad, x.astype(mx.float32), *options).astype(x.dtype)


class Activation(Operation):
    """The elementwise function called `formula`, with the numbers that shape it."""

    formula: ClassVar[str]
    _dtypes = Dtypes.FLOAT

    def __init__(self, *options: float) -> None:
        self.options = options

    def cpu(self, x: Array) -> Array:
        return activate(self.formula, x, self.options)

    def gpu(self, x: Array) -> Array:
        return _value_on_gpu(self.formula, x, *self.options)

    def __grad__(self, xp: Namespace, grad: Array, x: Array) -> tuple[Array]:
        if x.itemsize < 4:
            x = xp.astype(x, xp.float32)
        return (FORMULAS[self.formula].gradient(xp, grad, x, *self.options),)

    def __grad_cpu__(self, grad: Array, x: Array) -> tuple[Array]:
        return (activate_backward(self.formula, grad, x, self.options),)

    def __grad_gpu__(self, grad: Array, x: Array) -> tuple[Array]:
        return (_gradient_on_gpu(self.formula, grad, x, *self.options),)

    def __flops__(self, x: Array) -> int:
        return int(x.size)


class Relu(Activation):
    """max(x, 0). It saves its output, which has the input's sign and which the next layer keeps."""

    _piecewise = True
    formula = "relu"
    saves = ("out",)
    _dtypes = Dtypes.PROMOTE

    def gpu(self, x: Array) -> Array:
        return keeping_layout(mx.maximum)(x, 0)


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

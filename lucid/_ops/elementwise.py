"""Functions of each element, beyond plain arithmetic."""

import math
from typing import Any, ClassVar

import numpy as np

from lucid._backend.gpu import compiled, keeping_layout, mx, on_host
from lucid._backend.kinds import mlx_xp
from lucid._backend.twins import elementwise as kernels
from lucid._backend.twins.activation import FORMULAS, activate, activate_backward
from lucid._backend.twins.elementwise import scaled_product, tanh_slope
from lucid._backend.types import Array, Namespace
from lucid._graph import Complex, Dtypes, HostOperation, Operation
from lucid._ops.arithmetic import Elementwise, Grads, Stepwise


class Smooth(Elementwise):
    """An elementwise function whose result is floating-point, even for integers."""

    _dtypes = Dtypes.FLOAT


class Borrowed(Elementwise):
    """An elementwise function that NumPy and MLX both have under the name `function`."""

    function: str

    def cpu(self, *args: Array) -> Array:
        return getattr(np, self.function)(*args)

    def gpu(self, *args: Array) -> Array:
        return getattr(mx, self.function)(*args)


class Elementary(Borrowed, Smooth):
    """A borrowed function that also has a native kernel."""

    def cpu(self, *args: Array) -> Array:
        kernel: Any = kernels.elementary if len(args) == 1 else kernels.elementary_pair
        return kernel(self.function, *args)


class ComplexOnHost(Smooth):
    """A function for which MLX has only real kernels."""

    def gpu(self, *args: Array) -> Array:
        return on_host(self.cpu, *args) if args[0].dtype == mx.complex64 else super().gpu(*args)


class Exp(Smooth):
    saves = ("out",)

    def forward(self, xp: Namespace, x: Array) -> Array:
        return xp.exp(x)

    def __grad__(self, xp: Namespace, grad: Array, out: Array) -> Grads:
        return (xp.multiply(grad, out),)


class Exp2(Elementary):
    function, saves = "exp2", ("out",)

    def gpu(self, x: Array) -> Array:
        return mx.power(2.0, x)

    def __grad__(self, xp: Namespace, grad: Array, out: Array) -> Grads:
        return (xp.multiply(xp.multiply(grad, out), math.log(2)),)


class Expm1(ComplexOnHost):
    def forward(self, xp: Namespace, x: Array) -> Array:
        return xp.expm1(x)

    def __grad__(self, xp: Namespace, grad: Array, x: Array) -> Grads:
        return (xp.multiply(grad, xp.exp(x)),)


class Log(Smooth):
    def forward(self, xp: Namespace, x: Array) -> Array:
        return xp.log(x)

    def __grad__(self, xp: Namespace, grad: Array, x: Array) -> Grads:
        return (xp.divide(grad, x),)


class Log1p(Smooth):
    def forward(self, xp: Namespace, x: Array) -> Array:
        return xp.log1p(x)

    def __grad__(self, xp: Namespace, grad: Array, x: Array) -> Grads:
        return (xp.divide(grad, xp.add(x, 1.0)),)


class Log2(Elementary):
    function = "log2"

    def __grad__(self, xp: Namespace, grad: Array, x: Array) -> Grads:
        return (xp.divide(grad, xp.multiply(x, math.log(2))),)


class Log10(Elementary):
    function = "log10"

    def __grad__(self, xp: Namespace, grad: Array, x: Array) -> Grads:
        return (xp.divide(grad, xp.multiply(x, math.log(10))),)


class Sqrt(Smooth):
    saves = ("out",)

    def forward(self, xp: Namespace, x: Array) -> Array:
        return xp.sqrt(x)

    def __grad__(self, xp: Namespace, grad: Array, out: Array) -> Grads:
        return (xp.divide(grad, xp.add(out, out)),)


class Rsqrt(Smooth):
    saves = ("out",)

    def forward(self, xp: Namespace, x: Array) -> Array:
        return xp.rsqrt(x)

    def __grad__(self, xp: Namespace, grad: Array, out: Array) -> Grads:
        return (xp.multiply(xp.apply(ScaledProduct(-0.5), grad, out, out), out),)


class Sin(Smooth):
    def forward(self, xp: Namespace, x: Array) -> Array:
        return xp.sin(x)

    def __grad__(self, xp: Namespace, grad: Array, x: Array) -> Grads:
        return (xp.multiply(grad, xp.cos(x)),)


class Cos(Smooth):
    def forward(self, xp: Namespace, x: Array) -> Array:
        return xp.cos(x)

    def __grad__(self, xp: Namespace, grad: Array, x: Array) -> Grads:
        return (xp.negative(xp.multiply(grad, xp.sin(x))),)


class Tan(Smooth):
    saves = ("out",)

    def forward(self, xp: Namespace, x: Array) -> Array:
        return xp.tan(x)

    def __grad__(self, xp: Namespace, grad: Array, out: Array) -> Grads:
        return (xp.multiply(grad, xp.add(xp.multiply(out, out), 1.0)),)


class Sinh(Smooth):
    def forward(self, xp: Namespace, x: Array) -> Array:
        return xp.sinh(x)

    def __grad__(self, xp: Namespace, grad: Array, x: Array) -> Grads:
        return (xp.multiply(grad, xp.cosh(x)),)


class Cosh(Smooth):
    def forward(self, xp: Namespace, x: Array) -> Array:
        return xp.cosh(x)

    def __grad__(self, xp: Namespace, grad: Array, x: Array) -> Grads:
        return (xp.multiply(grad, xp.sinh(x)),)


class Tanh(Smooth):
    saves = ("out",)

    def forward(self, xp: Namespace, x: Array) -> Array:
        return xp.tanh(x)

    def __grad__(self, xp: Namespace, grad: Array, out: Array) -> Grads:
        return (xp.apply(TanhSlope(), grad, out),)


class TanhSlope(Elementwise):
    """`scale * (1 - y * y)`: one node, where higher derivatives of tanh would make three."""

    def forward(self, xp: Namespace, scale: Array, y: Array) -> Array:
        return xp.multiply(scale, xp.subtract(1.0, xp.multiply(y, y)))

    def cpu(self, scale: Array, y: Array) -> Array:
        return tanh_slope(scale, y)

    def __grad_cpu__(self, grad: Array, scale: Array, y: Array) -> Grads:
        need_scale, need_y = self.needs_input_grad
        by_y = scaled_product(grad, scale, y, -2.0) if need_y else None
        return tanh_slope(grad, y) if need_scale else None, by_y

    def __grad__(self, xp: Namespace, grad: Array, scale: Array, y: Array) -> Grads:
        need_scale, need_y = self.needs_input_grad
        return (
            xp.apply(TanhSlope(), grad, y) if need_scale else None,
            xp.apply(ScaledProduct(-2.0), grad, scale, y) if need_y else None,
        )


class ScaledProduct(Elementwise):
    """The product of three arrays and a number, whose gradients are more of the same."""

    def __init__(self, factor: float) -> None:
        self.factor = factor

    def forward(self, xp: Namespace, a: Array, b: Array, c: Array) -> Array:
        return a * b * (c * self.factor)

    def cpu(self, a: Array, b: Array, c: Array) -> Array:
        return scaled_product(a, b, c, self.factor)

    def __grad__(self, xp: Namespace, grad: Array, a: Array, b: Array, c: Array) -> Grads:
        need_a, need_b, need_c = self.needs_input_grad
        return (
            xp.apply(ScaledProduct(self.factor), grad, b, c) if need_a else None,
            xp.apply(ScaledProduct(self.factor), a, grad, c) if need_b else None,
            xp.apply(ScaledProduct(self.factor), a, b, grad) if need_c else None,
        )


def _one_less_square(xp: Namespace, x: Array) -> Array:
    return xp.multiply(xp.subtract(1.0, x), xp.add(x, 1.0))


class Asin(Elementary):
    function = "arcsin"

    def __grad__(self, xp: Namespace, grad: Array, x: Array) -> Grads:
        return (xp.multiply(grad, xp.rsqrt(_one_less_square(xp, x))),)


class Acos(Elementary):
    function = "arccos"

    def __grad__(self, xp: Namespace, grad: Array, x: Array) -> Grads:
        return (xp.multiply(xp.negative(grad), xp.rsqrt(_one_less_square(xp, x))),)


class Atan(Elementary):
    function = "arctan"

    def __grad__(self, xp: Namespace, grad: Array, x: Array) -> Grads:
        return (xp.divide(grad, xp.add(xp.multiply(x, x), 1.0)),)


class Asinh(ComplexOnHost, Elementary):
    function = "arcsinh"

    def __grad__(self, xp: Namespace, grad: Array, x: Array) -> Grads:
        size = xp.maximum(xp.real(xp.abs(xp.stop_gradient(x))), 1)
        return (grad / size * xp.rsqrt(1 / size / size + (x / size) * (x / size)),)


class Acosh(ComplexOnHost, Elementary):
    function = "arccosh"

    def __grad__(self, xp: Namespace, grad: Array, x: Array) -> Grads:
        return (grad * xp.rsqrt(x - 1) * xp.rsqrt(x + 1),)


class Atanh(ComplexOnHost, Elementary):
    function = "arctanh"

    def __grad__(self, xp: Namespace, grad: Array, x: Array) -> Grads:
        return (xp.divide(grad, _one_less_square(xp, x)),)


class Sigmoid(ComplexOnHost):
    saves = ("out",)

    def forward(self, xp: Namespace, x: Array) -> Array:
        return xp.sigmoid(x)

    def __grad__(self, xp: Namespace, grad: Array, out: Array) -> Grads:
        return (xp.multiply(grad, xp.multiply(out, xp.subtract(1.0, out))),)


def gaussian_slope(xp: Namespace, grad: Array, x: Array, rate: float, height: float) -> Array:
    """Return `grad * height * exp(rate * x * x)`."""
    return xp.multiply(xp.exp(xp.multiply(xp.multiply(x, rate), x)), xp.multiply(grad, height))


class Erf(Smooth):
    def forward(self, xp: Namespace, x: Array) -> Array:
        return xp.erf(x)

    def gpu(self, x: Array) -> Array:  # near 0, MLX's has only an absolute accuracy
        series = x * (2 / math.sqrt(math.pi)) * (1 - x * x * (1 / 3 - x * x / 10))
        return mx.where(mx.abs(x) < 0.1, series, mx.erf(x))

    def __grad__(self, xp: Namespace, grad: Array, x: Array) -> Grads:
        return (gaussian_slope(xp, grad, x, -1.0, 2 / math.sqrt(math.pi)),)


class Abs(Elementwise):
    _complex = Complex.OWN

    def forward(self, xp: Namespace, x: Array) -> Array:
        return xp.real(xp.abs(x))

    def __grad__(self, xp: Namespace, grad: Array, x: Array) -> Grads:
        return (xp.multiply(grad, xp.sign(x)),)


class Sign(Stepwise):
    def forward(self, xp: Namespace, x: Array) -> Array:
        return xp.astype(x > 0, x.dtype) - xp.astype(x < 0, x.dtype)

    def cpu(self, x: Array) -> Array:
        return np.sign(x) if x.dtype.kind == "i" else kernels.sign_or_zero(x)


class Rounding(Borrowed, Stepwise):
    def cpu(self, *args: Array) -> Array:
        return getattr(kernels, f"elementwise_{self.function}")(*args)


class Floor(Rounding):
    function = "floor"


class Ceil(Rounding):
    function = "ceil"


class Trunc(Rounding):
    function = "trunc"


class Round(Rounding):
    function = "round"


class RealSmooth(Smooth):
    _complex = Complex.REFUSE


class Atan2(Elementary, RealSmooth):
    function = "arctan2"

    def __grad__(self, xp: Namespace, grad: Array, y: Array, x: Array) -> Grads:
        radius = xp.apply(Hypot(), y, x)
        radius = xp.where(radius == 0, 1, radius)
        return grad * (x / radius) / radius, -grad * (y / radius) / radius


class Hypot(Elementary, RealSmooth):
    function, saves = "hypot", (0, 1, "out")

    def gpu(self, a: Array, b: Array) -> Array:
        long, short = mx.maximum(mx.abs(a), mx.abs(b)), mx.minimum(mx.abs(a), mx.abs(b))
        ratio = short / mx.where(long == 0, 1, long)
        return mx.where(mx.isinf(a) | mx.isinf(b), math.inf, long * mx.sqrt(1 + ratio * ratio))

    def __grad__(self, xp: Namespace, grad: Array, a: Array, b: Array, out: Array) -> Grads:
        length = xp.where(out == 0, 1, out)
        return grad * (a / length), grad * (b / length)


class LogAddExp(Elementary, RealSmooth):
    function, log_of_base = "logaddexp", 1.0

    def __grad__(self, xp: Namespace, grad: Array, a: Array, b: Array) -> Grads:
        lead = xp.where(xp.isinf(a) & (a == b), 0, a - b)
        lead = lead if self.log_of_base == 1 else lead * self.log_of_base
        return grad * xp.sigmoid(lead), grad * xp.sigmoid(-lead)


class LogAddExp2(LogAddExp):
    function, log_of_base, _totals = "logaddexp2", math.log(2), True

    def gpu(self, a: Array, b: Array) -> Array:
        return mx.logaddexp(a * self.log_of_base, b * self.log_of_base) / self.log_of_base


class NextAfter(HostOperation, Elementwise):
    saves = ()
    _dtypes = Dtypes.COMMON
    _complex = Complex.REFUSE

    def cpu(self, start: np.ndarray, towards: np.ndarray) -> Array:
        return kernels.elementary_pair("nextafter", start, towards)

    def __grad__(self, xp: Namespace, grad: Array) -> Grads:
        return grad, None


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
    _per_example, _takes_stacks = (0,), True
    __jvp__, _outline = Elementwise.__jvp__, Elementwise._outline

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

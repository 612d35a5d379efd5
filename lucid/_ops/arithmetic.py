"""Sums, products, quotients and powers."""

import math
from typing import Any

import numpy as np

from lucid._backend import numpy_xp
from lucid._backend.dtypes import dtype_of, is_inexact
from lucid._backend.gpu import mx
from lucid._backend.meta import blank, corner
from lucid._backend.twins.compound import (
    add_product,
    division_remainder,
    floored_quotient,
    interpolate,
    interpolate_each,
)
from lucid._backend.twins.elementwise import elementary_pair, integer_pair, scaled_product
from lucid._backend.types import Array, Namespace
from lucid._backend.wrapped import namespace_for, run, run_gradient_rule
from lucid._graph import Complex, Dtypes, HostOperation, Operation
from lucid._ops.batching import Flags, aligned

Grads = tuple[Array | None, ...]


class Elementwise(Operation):
    """An operation that costs one step for each element of its broadcast result."""

    _dtypes = Dtypes.PROMOTE
    _complex = Complex.HOLOMORPHIC

    def __batch__(self, xp: Namespace, batched: Flags, *arrays: Array) -> Array:
        return xp.apply(self._fresh(), *aligned(xp, batched, arrays))

    def __jvp__(self, xp: Namespace, tangents: Grads, out: Array, *inputs: Array) -> Any:
        """Each slope is a number, so the gradient rule serves, with a tangent for the gradient."""
        is_complex = any(dtype_of(x).is_complex for x in (out, *inputs) if x is not None)
        if is_complex and self._complex is not Complex.HOLOMORPHIC:
            return NotImplemented
        total, saved, twin = None, self._saved(inputs, out), self._copy()
        for place, tangent in enumerate(tangents):
            if tangent is not None:
                twin.needs_input_grad = tuple([other == place for other in range(len(tangents))])
                if tangent.shape != out.shape:
                    tangent = xp.broadcast_to(tangent, tuple(out.shape))
                total = added(total, run_gradient_rule(twin, tangent, saved)[place])
        return total

    def _outline(self, *zeros: Any) -> Array:
        shape = np.broadcast_shapes(*[getattr(x, "shape", ()) for x in zeros])
        return blank(shape, self.cpu(*map(corner, zeros)).dtype)

    def __flops__(self, *args: Any) -> int:
        return math.prod(np.broadcast_shapes(*[getattr(arg, "shape", ()) for arg in args]))


class Bilinear(Operation):
    """A product of two inputs, each of which is saved only for the other's gradient."""

    _serves = (1, 0)

    def __jvp__(self, xp: Namespace, tangents: Grads, out: Array, *inputs: Array) -> Any:
        return product_rule(xp, self, tangents, inputs)


def added(a: Any, b: Any) -> Any:
    """Add two tangents, of which either may be None."""
    return b if a is None else a if b is None else namespace_for(a, b).add(a, b)


def product_rule(xp: Namespace, op: Operation, tangents: Grads, inputs: Any) -> Any:
    """Return the tangent of a product of two inputs, to which a third may be added as a bias."""
    a, b = inputs[:2]
    rest, total = list(tangents[2:]), None
    terms = [
        pair for pair in ((tangents[0], b), (a, tangents[1])) if all(x is not None for x in pair)
    ]
    for pair in terms:
        total, rest = added(total, run(op._fresh(), *pair, *rest)), [None] * len(rest)
    return total if terms else NotImplemented


class Add(Elementwise):
    saves = ()
    _rule_only_applies = True

    def forward(self, xp: Namespace, a: Array, b: Array) -> Array:
        return xp.add(a, b)

    def __grad__(self, xp: Namespace, grad: Array) -> Grads:
        return grad, grad


class Subtract(Elementwise):
    saves = ()
    _rule_only_applies = True

    def forward(self, xp: Namespace, a: Array, b: Array) -> Array:
        return xp.subtract(a, b)

    def __grad__(self, xp: Namespace, grad: Array) -> Grads:
        return grad, xp.negative(grad) if self.needs_input_grad[1] else None


class Multiply(Bilinear, Elementwise):
    _rule_only_applies = True

    def forward(self, xp: Namespace, a: Array, b: Array) -> Array:
        return xp.multiply(a, b)

    def __grad__(self, xp: Namespace, grad: Array, a: Array, b: Array) -> Grads:
        need_a, need_b = self.needs_input_grad
        return xp.multiply(grad, b) if need_a else None, xp.multiply(grad, a) if need_b else None


class Divide(Elementwise):
    _rule_only_applies = True
    _serves = (1, None)
    _dtypes = Dtypes.FLOAT

    def forward(self, xp: Namespace, a: Array, b: Array) -> Array:
        return xp.divide(a, b)

    def __grad__(self, xp: Namespace, grad: Array, a: Array, b: Array) -> Grads:
        share = xp.divide(grad, b)
        if not self.needs_input_grad[1]:
            return share, None
        return share, xp.negative(xp.multiply(share, xp.divide(a, b)))


class AddScaled(Elementwise):
    """`x + scale * a`."""

    saves = ()

    def __init__(self, scale: float) -> None:
        self.scale = scale

    def forward(self, xp: Namespace, x: Array, a: Array) -> Array:
        return x + self.scale * a

    def cpu(self, x: np.ndarray, a: np.ndarray) -> Array:
        return add_product(x, self.scale, a, None)

    def __grad__(self, xp: Namespace, grad: Array) -> Grads:
        return grad, xp.multiply(grad, self.scale) if self.needs_input_grad[1] else None


class AddProduct(Elementwise):
    """`x + scale * a * b`."""

    saves = (1, 2)
    _serves = (2, 1)

    def __init__(self, scale: float) -> None:
        self.scale = scale

    def forward(self, xp: Namespace, x: Array, a: Array, b: Array) -> Array:
        return x + self.scale * (a * b)

    def cpu(self, x: np.ndarray, a: np.ndarray, b: np.ndarray) -> Array:
        return add_product(x, self.scale, a, b)

    def __grad__(self, xp: Namespace, grad: Array, a: Array, b: Array) -> Grads:
        _, need_a, need_b = self.needs_input_grad
        part = grad if self.scale == 1 else xp.multiply(grad, self.scale)
        return (
            grad,
            xp.multiply(part, b) if need_a else None,
            xp.multiply(part, a) if need_b else None,
        )


class Lerp(Elementwise):
    """`start + weight * (end - start)`, for a fixed weight."""

    saves = ()
    _dtypes = Dtypes.FLOAT

    def __init__(self, weight: float) -> None:
        self.weight = weight

    def forward(self, xp: Namespace, start: Array, end: Array) -> Array:
        return interpolate.twin(start, end, self.weight)  # which uses operators alone

    def cpu(self, start: np.ndarray, end: np.ndarray) -> Array:
        return interpolate(start, end, self.weight)

    def __grad__(self, xp: Namespace, grad: Array) -> Grads:
        shares = zip(self.needs_input_grad, (1 - self.weight, self.weight), strict=True)
        return tuple(xp.multiply(grad, share) if need else None for need, share in shares)


class LerpEach(Elementwise):
    """`start + weight * (end - start)`, measured from the nearer end to keep both exact."""

    _dtypes = Dtypes.FLOAT

    def forward(self, xp: Namespace, start: Array, end: Array, weight: Array) -> Array:
        near = xp.real(xp.abs(weight)) < 0.5
        return xp.where(near, start, end) + xp.where(near, weight, weight - 1) * (end - start)

    def cpu(self, start: np.ndarray, end: np.ndarray, weight: np.ndarray) -> Array:
        return interpolate_each(start, end, weight)

    def __grad__(
        self, xp: Namespace, grad: Array, start: Array, end: Array, weight: Array
    ) -> Grads:
        need_start, need_end, need_weight = self.needs_input_grad
        return (
            xp.multiply(grad, xp.subtract(1.0, weight)) if need_start else None,
            xp.multiply(grad, weight) if need_end else None,
            xp.multiply(grad, xp.subtract(end, start)) if need_weight else None,
        )


class Affine(Elementwise):
    """An operation between a tensor and a fixed number, whose derivative is `slope`."""

    saves = ()
    slope = 1.0

    def __grad__(self, xp: Namespace, grad: Array) -> Grads:
        return (grad if self.slope == 1 else xp.multiply(grad, self.slope),)


class Scale(Affine):
    def __init__(self, slope: float) -> None:
        self.slope = slope

    def forward(self, xp: Namespace, x: Array) -> Array:
        return xp.multiply(x, self.slope)


class DivideBy(Affine):
    def __init__(self, divisor: float) -> None:
        self.divisor, self.slope = divisor, 1 / divisor

    def forward(self, xp: Namespace, x: Array) -> Array:
        return xp.divide(x, self.divisor)

    def __grad__(self, xp: Namespace, grad: Array) -> Grads:
        return (xp.divide(grad, self.divisor),)


class Shift(Affine):
    def __init__(self, offset: float) -> None:
        self.offset = offset

    def forward(self, xp: Namespace, x: Array) -> Array:
        return xp.add(x, self.offset)


class SubtractFrom(Affine):
    slope = -1.0

    def __init__(self, minuend: float) -> None:
        self.minuend = minuend

    def forward(self, xp: Namespace, x: Array) -> Array:
        return xp.subtract(self.minuend, x)


class Negate(Affine):
    slope = -1.0

    def forward(self, xp: Namespace, x: Array) -> Array:
        return xp.negative(x)


class Power(Elementwise):
    saves = (0, 1, "out")

    def forward(self, xp: Namespace, base: Array, exponent: Array) -> Array:
        if dtype_of(base).is_complex:  # MLX makes every power of 0 a NaN
            power = xp.where((base == 0) & (xp.real(exponent) > 0), base, base**exponent)
            return xp.where(exponent == 0, 1, power)
        if is_inexact(dtype_of(base)):
            return base**exponent
        # Of the integers, only 1 and -1 have negative powers that do not round to 0.
        whole = base ** xp.where(exponent < 0, exponent & 1, exponent)
        return xp.where((exponent < 0) & (xp.abs(base) != 1), xp.zeros_like(whole), whole)

    def cpu(self, base: np.ndarray, exponent: np.ndarray) -> Array:
        if base.dtype.kind == "f":
            return elementary_pair("power", base, exponent)
        if base.dtype.kind in "iu" and exponent.min(initial=0) == 0:
            return np.power(base, exponent)
        return super().cpu(base, exponent)

    def __grad__(
        self, xp: Namespace, grad: Array, base: Array, exponent: Array, out: Array
    ) -> Grads:
        need_base, need_exponent = self.needs_input_grad
        by_base = by_exponent = None
        if need_base:  # x**0 is flat, even at 0, where x**-1 is not finite
            safe = xp.where((base == 0) & (exponent == 0), 1, base)
            by_base = grad * exponent * xp.apply(Power(), safe, exponent - 1)
        if need_exponent:  # and 0**y is flat for y >= 0, where log(0) is not finite
            safe = xp.where((base == 0) & (xp.real(exponent) >= 0), 1, base)
            by_exponent = grad * out * xp.log(safe)
        return by_base, by_exponent


class FixedPower(Elementwise):
    """A floating-point tensor to the power of a number."""

    def __init__(self, exponent: float) -> None:
        self.exponent, self._piecewise = exponent, exponent == 0

    def forward(self, xp: Namespace, x: Array) -> Array:
        if self.exponent in (2, 3):
            square = xp.multiply(x, x)
            return square if self.exponent == 2 else xp.multiply(square, x)
        return x**self.exponent

    def cpu(self, x: Array) -> Array:
        if self.exponent == 3 and x.dtype == np.float32:
            return scaled_product(x, x, x, 1.0)
        if x.dtype.kind != "f" or self.exponent in (2, 3) or isinstance(self.exponent, complex):
            return super().cpu(x)
        if self.exponent == 0.5:
            return numpy_xp.sqrt(x)
        if self.exponent == -1:
            return numpy_xp.divide(1.0, x)
        return elementary_pair("power", x, np.asarray(self.exponent, x.dtype))

    def __grad__(self, xp: Namespace, grad: Array, x: Array) -> Grads:
        if self.exponent == 0:
            return (xp.zeros_like(grad),)
        lower = x if self.exponent == 2 else xp.apply(FixedPower(self.exponent - 1), x)
        return (xp.multiply(xp.multiply(grad, lower), self.exponent),)


class Stepwise(Elementwise):
    """An elementwise function that is flat wherever it has a derivative."""

    _piecewise = True
    saves = ()
    _complex = Complex.REFUSE

    def __grad__(self, xp: Namespace, grad: Array) -> Grads:
        return (xp.zeros_like(grad),) * len(self.needs_input_grad)


class WholeDivision(Elementwise):
    """A quotient or remainder. For integers it is the `function` of `integer_pair`."""

    function: str
    #: The call to name if an integer divisor is zero, or None if that has been ruled out.
    caller: str | None = None

    def of_floats(self, a: np.ndarray, b: np.ndarray) -> Array:
        raise NotImplementedError

    def cpu(self, a: np.ndarray, b: np.ndarray) -> Array:
        if a.dtype.kind not in "iu":
            return self.of_floats(a, b)
        if self.caller:
            refuse_zero(self.caller, b)
        return integer_pair(self.function, a, b)


def refuse_zero(name: str, divisor: np.ndarray) -> None:
    if np.count_nonzero(divisor) < divisor.size:
        raise RuntimeError(f"{name}: ZeroDivisionError: an integer cannot be divided by zero")


class Fmod(WholeDivision):
    """The remainder that has the sign of the dividend."""

    function, _piecewise = "fmod", True
    saves = (0, 1, "out")
    _complex = Complex.REFUSE

    def of_floats(self, a: np.ndarray, b: np.ndarray) -> Array:
        return division_remainder(a, b, False)

    def gpu(self, a: Array, b: Array) -> Array:
        size = mx.remainder(mx.abs(a), mx.abs(b))
        return mx.where(a < 0, -size, size)

    def __grad__(self, xp: Namespace, grad: Array, a: Array, b: Array, out: Array) -> Grads:
        if not self.needs_input_grad[1]:
            return grad, None
        quotient = xp.stop_gradient(xp.floor((a - out) / b + 0.5))
        return grad, -grad * quotient


class Remainder(Fmod):
    """The remainder that has the sign of the divisor."""

    function = "remainder"

    def of_floats(self, a: np.ndarray, b: np.ndarray) -> Array:
        return division_remainder(a, b, True)

    def gpu(self, a: Array, b: Array) -> Array:
        return mx.remainder(a, b)


class FloorDivide(WholeDivision, Stepwise):
    function = "floor_divide"

    def of_floats(self, a: np.ndarray, b: np.ndarray) -> Array:
        return floored_quotient(a, b)

    def gpu(self, a: Array, b: Array) -> Array:
        # The floor of `a / b` is one too high where that rounds up to an integer.
        left = Fmod().gpu(a, b)
        below = ((left != 0) & ((left < 0) != (b < 0))).astype(a.dtype)
        if not mx.issubdtype(a.dtype, mx.floating):
            return (a - left) // b - below
        return mx.where(b == 0, a / b, mx.round((a - left) / b) - below)


class TruncDivide(WholeDivision, Stepwise):
    """The quotient of two integers, rounded towards zero."""

    function = "truncated_divide"

    def gpu(self, a: Array, b: Array) -> Array:
        return (a - Fmod().gpu(a, b)) // b


class Gcd(HostOperation, Elementwise):
    function = "gcd"

    def cpu(self, a: np.ndarray, b: np.ndarray) -> Array:
        return integer_pair(self.function, a, b)


class Lcm(Gcd):
    function = "lcm"

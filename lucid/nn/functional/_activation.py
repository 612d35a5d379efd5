"""Elementwise activation functions."""

import math

import numpy as np

import lucid
from lucid._ops.elementwise import Activation
from lucid._tensor import Tensor
from lucid._tensor.blockwise import update_each
from lucid._tensor.promotion import dtypes_clash
from lucid._tensor.untracking import as_number
from lucid.nn._kernel import activation as ops
from lucid.nn.functional._arguments import applied, checked_axis, require_floating, require_tensor

__all__ = [
    "celu",
    "celu_",
    "clipped_linear",
    "clipped_swish",
    "dish",
    "elu",
    "elu_",
    "gelu",
    "glu",
    "hardshrink",
    "hardsigmoid",
    "hardswish",
    "hardtanh",
    "hardtanh_",
    "leaky_relu",
    "leaky_relu_",
    "logsigmoid",
    "mish",
    "prelu",
    "relu",
    "relu6",
    "relu_",
    "rrelu",
    "rrelu_",
    "selu",
    "selu_",
    "sigmoid",
    "silu",
    "softplus",
    "softshrink",
    "softsign",
    "tanh",
    "tanhshrink",
    "threshold",
    "threshold_",
]

_SELU_ALPHA = 1.6732632423543772
_SELU_GAIN = 1.0507009873554805


def _apply(name: str, op: Activation, input: Tensor, inplace: bool = False) -> Tensor:
    require_floating(name, input)
    return update_each(input, name, op) if inplace else op(input)


def relu(input: Tensor, inplace: bool = False) -> Tensor:
    """Return max(x, 0) for each element.

    >>> F.relu(lucid.tensor([-1.0, 2.0])).tolist()
    [0.0, 2.0]
    """
    require_tensor("relu", input)
    return input.relu_() if inplace else input.relu()


def relu_(input: Tensor) -> Tensor:
    """Apply `relu` in place."""
    return relu(input, True)


def leaky_relu(input: Tensor, negative_slope: float = 0.01, inplace: bool = False) -> Tensor:
    """Return x above zero and `negative_slope`·x elsewhere."""
    return _apply(
        "leaky_relu", ops.LeakyRelu(as_number(negative_slope, "leaky_relu")), input, inplace
    )


def leaky_relu_(input: Tensor, negative_slope: float = 0.01) -> Tensor:
    """Apply `leaky_relu` in place."""
    return leaky_relu(input, negative_slope, True)


def prelu(input: Tensor, weight: Tensor) -> Tensor:
    """Return x above zero and `weight`·x elsewhere, with one weight or one for each channel.

    The channels are axis 1 of `input`.
    """
    require_floating("prelu", input)
    require_tensor("prelu", weight, "weight")
    channels = input.shape[1] if input.ndim > 1 else 1
    if weight.ndim > 1 or weight.numel() not in (1, channels):
        raise RuntimeError(
            f"prelu: weight must be a number or a vector with one value for each of the "
            f"{channels} channels of input {input.shape}, but has shape {weight.shape}"
        )
    if dtypes_clash(weight.dtype, input.dtype):
        raise RuntimeError(f"prelu: input is {input.dtype}, but weight is {weight.dtype}")
    slopes = weight.reshape(() if weight.numel() == 1 else (channels, *[1] * (input.ndim - 2)))
    return ops.Prelu()(input, slopes)


def rrelu(
    input: Tensor,
    lower: float = 1 / 8,
    upper: float = 1 / 3,
    training: bool = False,
    inplace: bool = False,
) -> Tensor:
    """Apply `leaky_relu` with slopes drawn from [lower, upper], or their mean if not `training`."""
    require_floating("rrelu", input)
    if not lower <= upper:
        raise RuntimeError(f"rrelu: lower ({lower}) must not be above upper ({upper})")
    if not training:
        return leaky_relu(input, (lower + upper) / 2, inplace)
    slopes = lucid.empty_like(input).uniform_(lower, upper)
    return applied("rrelu", lambda x: ops.Prelu()(x, slopes), input, inplace)


def rrelu_(
    input: Tensor, lower: float = 1 / 8, upper: float = 1 / 3, training: bool = False
) -> Tensor:
    """Apply `rrelu` in place."""
    return rrelu(input, lower, upper, training, True)


def threshold(input: Tensor, threshold: float, value: float, inplace: bool = False) -> Tensor:
    """Replace each element that is at most `threshold` with `value`."""
    require_tensor("threshold", input)
    if not input.dtype.is_floating_point:
        threshold, value = int(threshold), int(value)
    elif isinstance(threshold, int | float) and isinstance(value, int | float):
        op = ops.Threshold(as_number(threshold, "threshold"), as_number(value, "threshold"))
        return _apply("threshold", op, input, inplace)
    return applied("threshold", lambda x: lucid.where(x <= threshold, value, x), input, inplace)


_threshold = threshold  # `threshold_` has an argument of that name


def threshold_(input: Tensor, threshold: float, value: float) -> Tensor:
    """Apply `threshold` in place."""
    return _threshold(input, threshold, value, True)


def hardtanh(
    input: Tensor, min_val: float = -1.0, max_val: float = 1.0, inplace: bool = False
) -> Tensor:
    """Clip each element to [min_val, max_val]. The gradient is 0 at the two ends."""
    require_tensor("hardtanh", input)
    if not min_val <= max_val:
        raise ValueError(f"hardtanh: min_val ({min_val}) must not be above max_val ({max_val})")
    if input.dtype.numpy.kind in "iu":
        return applied("hardtanh", lambda x: x.clamp(int(min_val), int(max_val)), input, inplace)
    op = ops.ClippedLinear(1.0, 0.0, as_number(min_val, "hardtanh"), as_number(max_val, "hardtanh"))
    return _apply("hardtanh", op, input, inplace)


def hardtanh_(input: Tensor, min_val: float = -1.0, max_val: float = 1.0) -> Tensor:
    """Apply `hardtanh` in place."""
    return hardtanh(input, min_val, max_val, True)


def relu6(input: Tensor, inplace: bool = False) -> Tensor:
    """Clip each element to [0, 6]."""
    return hardtanh(input, 0.0, 6.0, inplace)


def elu(input: Tensor, alpha: float = 1.0, inplace: bool = False) -> Tensor:
    """Return x above zero and `alpha`·(exp(x) - 1) elsewhere."""
    return _apply("elu", ops.Elu(as_number(alpha, "elu"), 1.0, 1.0), input, inplace)


def elu_(input: Tensor, alpha: float = 1.0) -> Tensor:
    """Apply `elu` in place."""
    return elu(input, alpha, True)


def selu(input: Tensor, inplace: bool = False) -> Tensor:
    """Return `elu` with the constants that preserve zero mean and unit variance."""
    return _apply("selu", ops.Elu(_SELU_ALPHA * _SELU_GAIN, _SELU_GAIN, 1.0), input, inplace)


def selu_(input: Tensor) -> Tensor:
    """Apply `selu` in place."""
    return selu(input, True)


def celu(input: Tensor, alpha: float = 1.0, inplace: bool = False) -> Tensor:
    """Return x above zero and `alpha`·(exp(x / alpha) - 1) elsewhere."""
    if alpha == 0:
        raise RuntimeError("celu: alpha must not be 0")
    return _apply(
        "celu", ops.Elu(as_number(alpha, "celu"), 1.0, 1 / as_number(alpha, "celu")), input, inplace
    )


def celu_(input: Tensor, alpha: float = 1.0) -> Tensor:
    """Apply `celu` in place."""
    return celu(input, alpha, True)


def gelu(input: Tensor, approximate: str = "none") -> Tensor:
    """Return x·Φ(x), where Φ is the normal distribution function or, with "tanh", its usual fit.

    >>> round(F.gelu(lucid.tensor(1.0)).item(), 4)
    0.8413
    """
    if approximate not in ("none", "tanh"):
        raise RuntimeError(f"gelu: approximate must be 'none' or 'tanh', not {approximate!r}")
    return _apply("gelu", ops.Gelu() if approximate == "none" else ops.GeluTanh(), input)


def silu(input: Tensor, inplace: bool = False) -> Tensor:
    """Return x·sigmoid(x)."""
    return _apply("silu", ops.Silu(), input, inplace)


def mish(input: Tensor, inplace: bool = False) -> Tensor:
    """Return x·tanh(softplus(x))."""
    return _apply("mish", ops.Mish(), input, inplace)


def dish(input: Tensor) -> Tensor:
    """Return x/2·(1 + x/√(1 + x²)), a relative of `gelu` that needs no exponential.

    >>> round(F.dish(lucid.tensor(0.75)).item(), 4)
    0.6
    """
    return _apply("dish", ops.Dish(), input)


def hardsigmoid(input: Tensor, inplace: bool = False) -> Tensor:
    """Return x/6 + 1/2, clipped to [0, 1]."""
    return _apply("hardsigmoid", ops.Ramp(3.0), input, inplace)


def hardswish(input: Tensor, inplace: bool = False) -> Tensor:
    """Return x·hardsigmoid(x)."""
    return _apply("hardswish", ops.RampSwish(3.0), input, inplace)


def clipped_linear(
    input: Tensor,
    slope: float = 1.0,
    offset: float = 0.0,
    min_val: float = 0.0,
    max_val: float = 1.0,
) -> Tensor:
    """Return `slope`·x + `offset`, clipped to [min_val, max_val].

    >>> F.clipped_linear(lucid.tensor([-2.0, 0.5, 2.0]), 0.5, 0.5).tolist()
    [0.0, 0.75, 1.0]
    """
    if not min_val <= max_val:
        raise ValueError(
            f"clipped_linear: min_val ({min_val}) must not be above max_val ({max_val})"
        )
    op = ops.ClippedLinear(
        as_number(slope, "clipped_linear"),
        as_number(offset, "clipped_linear"),
        as_number(min_val, "clipped_linear"),
        as_number(max_val, "clipped_linear"),
    )
    return _apply("clipped_linear", op, input)


def clipped_swish(input: Tensor) -> Tensor:
    """Return x·clipped_linear(x, 0.2, 0.5)."""
    return _apply("clipped_swish", ops.RampSwish(2.5), input)


def softplus(input: Tensor, beta: float = 1.0, threshold: float = 20.0) -> Tensor:
    """Return log(1 + exp(beta·x)) / beta, or x itself where beta·x is above `threshold`."""
    if beta == 0:
        raise RuntimeError("softplus: beta must not be 0")
    return _apply(
        "softplus",
        ops.Softplus(as_number(beta, "softplus"), as_number(threshold, "softplus")),
        input,
    )


def logsigmoid(input: Tensor) -> Tensor:
    """Return log(sigmoid(x)), accurate in both tails."""
    return _apply("logsigmoid", ops.Softplus(-1.0, math.inf), input)


def softsign(input: Tensor) -> Tensor:
    """Return x / (1 + |x|)."""
    require_tensor("softsign", input)
    return input / (input.abs() + 1)


def tanh(input: Tensor) -> Tensor:
    """Return the hyperbolic tangent of each element."""
    require_tensor("tanh", input)
    return input.tanh()


def sigmoid(input: Tensor) -> Tensor:
    """Return 1 / (1 + exp(-x))."""
    require_tensor("sigmoid", input)
    return input.sigmoid()


def tanhshrink(input: Tensor) -> Tensor:
    """Return x - tanh(x)."""
    require_tensor("tanhshrink", input)
    return input - input.tanh()


def _as_element(input: Tensor, number: float) -> float:
    """Round a number as the elements are, so that one made of it equals it."""
    with np.errstate(over="ignore"):
        return input.dtype.numpy.type(number).item()


def hardshrink(input: Tensor, lambd: float = 0.5) -> Tensor:
    """Replace each element in [-lambd, lambd] with 0."""
    require_floating("hardshrink", input)
    if not isinstance(lambd, int | float):
        return lucid.where(input.detach().abs() <= lambd, 0.0, input)
    return ops.Shrink(_as_element(input, lambd), 0.0)(input)


def softshrink(input: Tensor, lambd: float = 0.5) -> Tensor:
    """Move each element toward 0 by `lambd`, stopping at 0."""
    require_floating("softshrink", input)
    if not lambd >= 0:
        raise RuntimeError(f"softshrink: lambd must be at least 0, not {lambd}")
    if not isinstance(lambd, int | float):  # such as a tensor that is learned
        values = input.detach()
        return lucid.where(values.abs() <= lambd, 0.0, input - values.clamp(-lambd, lambd))
    lambd = _as_element(input, lambd)
    return ops.Shrink(lambd, lambd)(input)


def glu(input: Tensor, dim: int = -1) -> Tensor:
    """Split `input` into halves a and b along `dim`, and return a·sigmoid(b)."""
    require_floating("glu", input)
    axis = checked_axis("glu", input, dim)
    if input.ndim == 0 or input.shape[axis] % 2:
        raise RuntimeError(f"glu: dim {dim} of shape {input.shape} must have an even length")
    half, before = input.shape[axis] // 2, (slice(None),) * axis
    return input[(*before, slice(half))] * input[(*before, slice(half, None))].sigmoid()

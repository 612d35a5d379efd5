"""Normalization that uses the statistics of each sample alone."""

import math
import operator
from collections.abc import Sequence

import lucid
from lucid._backend.types import Shape
from lucid._tensor import Tensor
from lucid._tensor._methods.statistics import unit_along
from lucid._tensor.keywords import numpy_keywords
from lucid._tensor.promotion import in_float32
from lucid._tensor.untracking import as_number
from lucid.nn._kernel.normalization import GroupNorm, LayerNorm, RmsNorm
from lucid.nn.functional._arguments import require_floating, require_tensor
from lucid.nn.functional._padding import pad

__all__ = ["group_norm", "layer_norm", "local_response_norm", "normalize", "rms_norm"]


def _trailing_shape(name: str, input: Tensor, normalized_shape: int | Sequence[int]) -> Shape:
    require_floating(name, input)
    shape = (normalized_shape,) if isinstance(normalized_shape, int) else tuple(normalized_shape)
    if not shape or input.shape[-len(shape) :] != shape:
        raise RuntimeError(
            f"{name}: normalized_shape {shape} must be one or more of the last axes of input "
            f"{input.shape}"
        )
    return input.shape[-len(shape) :]


def _as_vector(name: str, role: str, parameter: Tensor | None, shape: Shape) -> Tensor | None:
    if parameter is None:
        return None
    require_floating(name, parameter, role)
    if parameter.shape != shape:
        raise RuntimeError(f"{name}: {role} must have shape {shape}, not {parameter.shape}")
    return parameter if len(shape) == 1 else parameter.flatten()


def _normalized(
    name: str,
    op: LayerNorm | GroupNorm,
    input: Tensor,
    weight: Tensor | None,
    bias: Tensor | None,
    shape: Shape,
) -> Tensor:
    """Run `op` with a weight and bias that must have this `shape`."""
    weight, bias = _as_vector(name, "weight", weight, shape), _as_vector(name, "bias", bias, shape)
    parameters = [p for p in (weight, bias) if p is not None]
    if 0 in input.shape:
        return sum((p.sum().to(input.dtype) for p in parameters), input.clone())
    if input.dtype.itemsize < 4 and parameters and parameters[0].dtype is lucid.float32:
        return op(input.to(lucid.float32), weight, bias).to(input.dtype)
    return op(input, weight, bias)


def layer_norm(
    input: Tensor,
    normalized_shape: int | Sequence[int],
    weight: Tensor | None = None,
    bias: Tensor | None = None,
    eps: float = 1e-5,
) -> Tensor:
    """Give the last axes, of `normalized_shape`, mean 0 and variance 1, then scale and shift them.

    `weight` and `bias` have that shape. They may be float32 when the input has 16 bits.

    >>> F.layer_norm(lucid.tensor([[1.0, 5.0]]), (2,), eps=0.0).tolist()
    [[-1.0, 1.0]]
    """
    shape = _trailing_shape("layer_norm", input, normalized_shape)
    op = LayerNorm(math.prod(shape), as_number(eps, "layer_norm"))
    return _normalized("layer_norm", op, input, weight, bias, shape)


def rms_norm(
    input: Tensor,
    normalized_shape: int | Sequence[int],
    weight: Tensor | None = None,
    eps: float | None = None,
) -> Tensor:
    """Divide the last axes, of `normalized_shape`, by their root mean square, then scale them.

    `eps` defaults to the machine epsilon of float32, or of float64 for a float64 input.
    """
    shape = _trailing_shape("rms_norm", input, normalized_shape)
    if eps is None:
        eps = 2.0**-52 if input.dtype is lucid.float64 else 2.0**-23
    return _normalized(
        "rms_norm",
        RmsNorm(math.prod(shape), as_number(eps, "rms_norm")),
        input,
        weight,
        None,
        shape,
    )


def group_norm(
    input: Tensor,
    num_groups: int,
    weight: Tensor | None = None,
    bias: Tensor | None = None,
    eps: float = 1e-5,
) -> Tensor:
    """Normalize (N, C, ...) over each of `num_groups` runs of channels in each sample.

    `weight` and `bias` are (C,).
    """
    require_floating("group_norm", input)
    groups = operator.index(num_groups)
    if input.ndim < 2 or groups < 1 or input.shape[1] % groups:
        raise RuntimeError(
            f"group_norm: input must be (N, C, ...) with C a multiple of num_groups={groups}, "
            f"but is {input.shape}"
        )
    op = GroupNorm(groups, math.prod(input.shape[1:]) // groups, as_number(eps, "group_norm"))
    return _normalized("group_norm", op, input, weight, bias, input.shape[1:2])


@in_float32
def local_response_norm(
    input: Tensor, size: int, alpha: float = 1e-4, beta: float = 0.75, k: float = 1.0
) -> Tensor:
    """Divide (N, C, ...) by (k + alpha·m)^beta, where m is the mean square of `size` channels.

    The window is centred on each channel, and channels past either end count as 0.
    """
    require_tensor("local_response_norm", input)
    if input.ndim < 3 or size < 1:
        raise ValueError(
            "local_response_norm: input needs at least 3 axes and size must be positive, "
            f"but they are {input.shape} and {size}"
        )
    if not input.numel():
        return input.clone()
    is_float = input.dtype.is_floating_point
    unit = unit_along(input, 1).clamp(min=1) if is_float else 1
    x = input / unit if is_float else input
    widths = (0, 0) * (input.ndim - 2) + (size // 2, (size - 1) // 2)
    total = pad(x * x, widths).unfold(1, size, 1).sum(-1)
    mean = total / size if is_float else total // size
    return x / (k / unit / unit + alpha * mean) ** beta * unit ** (1 - 2 * beta)


@numpy_keywords
def normalize(
    input: Tensor,
    p: float = 2.0,
    dim: int | Sequence[int] = 1,
    eps: float = 1e-12,
    out: Tensor | None = None,
) -> Tensor:
    """Divide `input` by its `p`-norm along `dim`, or by `eps` where that is larger.

    >>> F.normalize(lucid.tensor([[0.0, -4.0], [0.0, 0.0]])).tolist()
    [[0.0, -1.0], [0.0, 0.0]]
    """
    require_tensor("normalize", input)
    # The default eps is 0 in float16, which would turn a zero vector into NaN.
    wide = input.to(lucid.float32) if input.dtype is lucid.float16 else input
    result = (wide / wide.norm(p, dim, keepdim=True).clamp(min=eps)).to(input.dtype)
    if out is not None and out.shape != result.shape:
        raise RuntimeError(f"normalize: out must have shape {result.shape}, not {out.shape}")
    return result if out is None else out.copy_(result)

"""Convolution and transposed convolution in one, two and three dimensions."""

from lucid._backend.types import Shape
from lucid._tensor import Tensor
from lucid._tensor.shortcuts import shortcut
from lucid.nn._kernel.convolution import Convolution, ConvolutionTranspose, Geometry
from lucid.nn.functional._arguments import require_tensor
from lucid.nn.functional._spatial import Size, is_batched, per_axis

__all__ = ["conv1d", "conv2d", "conv3d", "conv_transpose1d", "conv_transpose2d", "conv_transpose3d"]


def conv1d(
    input: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    stride: Size = 1,
    padding: Size | str = 0,
    dilation: Size = 1,
    groups: int = 1,
) -> Tensor:
    """Cross-correlate (N, C, L) or (C, L) with a weight of (O, C / groups, K).

    >>> F.conv1d(lucid.tensor([[1.0, 2.0, 4.0]]), lucid.tensor([[[-1.0, 1.0]]])).tolist()
    [[1.0, 2.0]]
    """
    return convolve(1, input, weight, bias, stride, padding, dilation, groups)


def conv2d(
    input: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    stride: Size = 1,
    padding: Size | str = 0,
    dilation: Size = 1,
    groups: int = 1,
) -> Tensor:
    """Cross-correlate (N, C, H, W) or (C, H, W) with a weight of (O, C / groups, KH, KW).

    Each axis gives `(n + 2 * padding - dilation * (k - 1) - 1) // stride + 1` outputs. `padding`
    may also be "valid" (none) or, at stride 1, "same" (keep the size).

    >>> tuple(F.conv2d(lucid.ones(3, 8, 8), lucid.ones(4, 3, 3, 3), stride=2, padding=1).shape)
    (4, 4, 4)
    """
    return convolve(2, input, weight, bias, stride, padding, dilation, groups)


def conv3d(
    input: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    stride: Size = 1,
    padding: Size | str = 0,
    dilation: Size = 1,
    groups: int = 1,
) -> Tensor:
    """Cross-correlate (N, C, D, H, W) or (C, D, H, W) with (O, C / groups, KD, KH, KW)."""
    return convolve(3, input, weight, bias, stride, padding, dilation, groups)


def conv_transpose1d(
    input: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    stride: Size = 1,
    padding: Size = 0,
    output_padding: Size = 0,
    groups: int = 1,
    dilation: Size = 1,
) -> Tensor:
    """Apply the adjoint of `conv1d` to (N, C, L) or (C, L), with a weight of (C, O / groups, K).

    >>> F.conv_transpose1d(lucid.tensor([[1.0, 2.0]]), lucid.ones(1, 1, 2), stride=2).tolist()
    [[1.0, 1.0, 2.0, 2.0]]
    """
    return convolve_transposed(
        1, input, weight, bias, stride, padding, output_padding, groups, dilation
    )


def conv_transpose2d(
    input: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    stride: Size = 1,
    padding: Size = 0,
    output_padding: Size = 0,
    groups: int = 1,
    dilation: Size = 1,
) -> Tensor:
    """Apply the adjoint of `conv2d`, with a weight of (C, O / groups, KH, KW).

    Each axis gives `(n - 1) * stride - 2 * padding + dilation * (k - 1) + 1 + output_padding`
    outputs.
    """
    return convolve_transposed(
        2, input, weight, bias, stride, padding, output_padding, groups, dilation
    )


def conv_transpose3d(
    input: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    stride: Size = 1,
    padding: Size = 0,
    output_padding: Size = 0,
    groups: int = 1,
    dilation: Size = 1,
) -> Tensor:
    """Apply the adjoint of `conv3d`, with a weight of (C, O / groups, KD, KH, KW)."""
    return convolve_transposed(
        3, input, weight, bias, stride, padding, output_padding, groups, dilation
    )


@shortcut
def convolve(
    rank: int,
    input: Tensor,
    weight: Tensor,
    bias: Tensor | None,
    stride: Size,
    padding: Size | str,
    dilation: Size,
    groups: int,
) -> Tensor:
    """Check the arguments of a convolution over `rank` axes, and run it."""
    name = f"conv{rank}d"
    batched = is_batched(name, input, rank)
    _check_operands(name, rank, input, weight, bias, groups, transposed=False)
    stride = per_axis(name, "stride", stride, rank, 1)
    dilation = per_axis(name, "dilation", dilation, rank, 1)
    kernel = tuple(weight.shape[2:])
    before, after = padding_sides(name, padding, kernel, stride, dilation)
    padded = tuple(map(sum, zip(before, input.shape[-rank:], after, strict=True)))
    axes = zip(padded, kernel, stride, dilation, strict=True)
    size = tuple((n - (k - 1) * d - 1) // s + 1 for n, k, s, d in axes)
    if min(size) < 1:
        raise RuntimeError(
            f"{name}: a kernel of size {kernel} with dilation {dilation} does not fit in the "
            f"padded input, of size {padded}"
        )
    operation = Convolution(size, Geometry(stride, before, dilation, int(groups)))
    if batched:
        return operation(input, weight, bias)
    return operation(input.unsqueeze(0), weight, bias).squeeze(0)


@shortcut
def convolve_transposed(
    rank: int,
    input: Tensor,
    weight: Tensor,
    bias: Tensor | None,
    stride: Size,
    padding: Size,
    output_padding: Size,
    groups: int,
    dilation: Size,
) -> Tensor:
    """Check the arguments of a transposed convolution over `rank` axes, and run it."""
    name = f"conv_transpose{rank}d"
    batched = is_batched(name, input, rank)
    _check_operands(name, rank, input, weight, bias, groups, transposed=True)
    stride = per_axis(name, "stride", stride, rank, 1)
    padding = per_axis(name, "padding", padding, rank, 0)
    dilation = per_axis(name, "dilation", dilation, rank, 1)
    extra = per_axis(name, "output_padding", output_padding, rank, 0)
    if any(e >= max(s, d) for e, s, d in zip(extra, stride, dilation, strict=True)):
        raise RuntimeError(
            f"{name}: output_padding {extra} must be smaller than either stride {stride} or "
            f"dilation {dilation}"
        )
    geometry = Geometry(stride, padding, dilation, int(groups))
    reach = geometry.reach(tuple(input.shape[-rank:]), tuple(weight.shape[2:]))
    size = tuple(n - 2 * p + e for n, p, e in zip(reach, padding, extra, strict=True))
    if min(size) < 1:
        raise RuntimeError(f"{name}: padding {padding} leaves nothing of an output of size {reach}")
    operation = ConvolutionTranspose(size, geometry)
    if batched:
        return operation(input, weight, bias)
    return operation(input.unsqueeze(0), weight, bias).squeeze(0)


def padding_sides(
    name: str, padding: Size | str, kernel: Shape, stride: Shape, dilation: Shape
) -> tuple[Shape, Shape]:
    """Return the padding before and after each axis. "same" puts an odd element after."""
    if not isinstance(padding, str):
        both = per_axis(name, "padding", padding, len(kernel), 0)
        return both, both
    if padding == "valid":
        return (0,) * len(kernel), (0,) * len(kernel)
    if padding != "same":
        raise ValueError(f"{name}: padding must be 'same', 'valid' or integers, not {padding!r}")
    if max(stride) > 1:
        raise ValueError(f"{name}: padding='same' needs a stride of 1, but got {stride}")
    totals = [(k - 1) * d for k, d in zip(kernel, dilation, strict=True)]
    return tuple(n // 2 for n in totals), tuple(n - n // 2 for n in totals)


def _check_operands(
    name: str,
    rank: int,
    input: Tensor,
    weight: Tensor,
    bias: Tensor | None,
    groups: int,
    transposed: bool,
) -> None:
    require_tensor(name, weight, "weight")
    (groups,) = per_axis(name, "groups", groups, 1, 1)
    shape = tuple(weight.shape)
    if len(shape) != rank + 2 or 0 in shape[2:]:
        raise RuntimeError(
            f"{name}: weight must have {rank + 2} dimensions and a kernel that is not empty, "
            f"but has shape {shape}"
        )
    if shape[0] % groups:
        raise RuntimeError(
            f"{name}: the first dimension of a weight of shape {shape} cannot be split into "
            f"{groups} groups"
        )
    inputs, outputs = shape[1] * groups, shape[0]
    if transposed:
        inputs, outputs = outputs, inputs
    if input.shape[-rank - 1] != inputs:
        raise RuntimeError(
            f"{name}: a weight of shape {shape} with groups={groups} takes {inputs} channels, but "
            f"the input of shape {tuple(input.shape)} has {input.shape[-rank - 1]}"
        )
    if bias is not None:
        require_tensor(name, bias, "bias")
        if bias.shape != (outputs,):
            raise RuntimeError(
                f"{name}: bias must have shape ({outputs},) for a weight of shape {shape}, but "
                f"has shape {tuple(bias.shape)}"
            )
    for argument, operand in (("weight", weight), ("bias", bias)):
        # A mix of floating dtypes is left to the operation, because autocast may settle it.
        if (
            operand is not None
            and operand.dtype != input.dtype
            and not (operand.dtype.is_floating_point and input.dtype.is_floating_point)
        ):
            raise RuntimeError(
                f"{name}: input is {input.dtype} and {argument} is {operand.dtype}, but they "
                "must have the same dtype"
            )

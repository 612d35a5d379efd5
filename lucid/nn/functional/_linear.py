"""Linear and bilinear maps of the last dimension."""

from lucid._tensor import Tensor
from lucid._tensor.promotion import dtypes_clash
from lucid.nn._kernel.linear import Linear
from lucid.nn.functional._arguments import require_tensor

__all__ = ["bilinear", "linear"]


def _require_tensors_of_one_dtype(call: str, bias: Tensor | None, **operands: Tensor) -> None:
    if bias is not None:
        operands["bias"] = bias
    for name, value in operands.items():
        require_tensor(call, value, name)
    if dtypes_clash(*[value.dtype for value in operands.values()]):
        found = ", ".join(f"{name} is {value.dtype}" for name, value in operands.items())
        raise RuntimeError(f"{call}: expected one dtype, but {found}. Convert with .to(dtype).")


def linear(input: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    """Return `input @ weight.T + bias`.

    Shapes are (..., in), (out, in) and (out,), and the result is (..., out). A weight of shape
    (in,) drops the last dimension, and the bias may be any shape that broadcasts to the result.

    >>> F.linear(lucid.ones(1, 3), lucid.ones(2, 3), lucid.tensor([0.0, 1.0])).tolist()
    [[3.0, 4.0]]
    """
    # The usual call is recognised from the raw arrays, which costs least.
    try:
        x, w = input._data, weight._data
        outputs, inputs = w.shape
        usual = x.shape[-1] == inputs and x.dtype is w.dtype and w.dtype.kind == "f"
        if usual and bias is not None:
            b = bias._data
            usual = b.shape == (outputs,) and b.dtype is w.dtype
    except (AttributeError, IndexError, ValueError):
        usual = False
    return Linear()(input, weight, bias) if usual else _general_linear(input, weight, bias)


def _general_linear(input: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
    _require_tensors_of_one_dtype("linear", bias, input=input, weight=weight)
    if not input.ndim or weight.ndim not in (1, 2) or input.shape[-1] != weight.shape[-1]:
        raise RuntimeError(
            f"linear: expected shapes (..., in) and (out, in), but input is {tuple(input.shape)} "
            f"and weight is {tuple(weight.shape)}"
        )
    shape = (*input.shape[:-1], *weight.shape[:-1])
    if bias is not None and not _broadcasts_to(bias.shape, shape):
        raise RuntimeError(
            f"linear: a bias of shape {tuple(bias.shape)} does not fit a result of shape {shape}"
        )
    if weight.ndim == 2 and weight.dtype.is_floating_point:
        if bias is None or bias.shape == shape[-1:]:
            return Linear()(input, weight, bias)
        product = Linear()(input, weight, None)
    else:
        product = input @ weight.transpose(0, -1)
    return product if bias is None else product + bias.to(product.dtype)


def _broadcasts_to(shape: tuple[int, ...], target: tuple[int, ...]) -> bool:
    pairs = zip(reversed(shape), reversed(target), strict=False)
    return len(shape) <= len(target) and all(have in (1, want) for have, want in pairs)


def bilinear(input1: Tensor, input2: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    """Return `input1ᵀ weight[k] input2 + bias[k]` for each k.

    Shapes are (..., in1), (..., in2), (out, in1, in2) and (out,), and the result is (..., out).
    """
    _require_tensors_of_one_dtype("bilinear", bias, input1=input1, input2=input2, weight=weight)
    rows = tuple(input1.shape[:-1])
    if weight.ndim != 3 or (input1.shape, input2.shape) != (
        (*rows, weight.shape[1]),
        (*rows, weight.shape[2]),
    ):
        raise RuntimeError(
            "bilinear: expected shapes (..., in1), (..., in2) and (out, in1, in2), but got "
            f"{tuple(input1.shape)}, {tuple(input2.shape)} and {tuple(weight.shape)}"
        )
    outputs, first, second = weight.shape
    if bias is not None and bias.shape != (outputs,):
        raise RuntimeError(
            f"bilinear: expected a bias of shape {(outputs,)}, but got {tuple(bias.shape)}"
        )
    half = linear(input2, weight.reshape(outputs * first, second)).reshape(*rows, outputs, first)
    product = (half @ input1.unsqueeze(-1)).squeeze(-1)
    return product if bias is None else product + bias.to(product.dtype)

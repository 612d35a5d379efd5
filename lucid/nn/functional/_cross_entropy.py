"""Losses of class scores: cross-entropy and negative log-likelihood."""

import functools
import math
import operator
from collections.abc import Callable

import lucid
from lucid._tensor import Tensor
from lucid._tensor.levels import newest_batch
from lucid._tensor.untracking import as_number
from lucid.nn._kernel.cross_entropy import CrossEntropy, NllLoss
from lucid.nn.functional._arguments import as_indices, require_floating, require_tensor
from lucid.nn.functional._reduction import apply_reduction, resolve_reduction
from lucid.nn.functional._softmax import log_softmax

__all__ = ["cross_entropy", "linear_cross_entropy", "nll_loss"]


def _class_axis(name: str, input: Tensor, target: Tensor, weight: Tensor | None) -> int:
    """Check what does not depend on the kind of target, and return the axis of the classes."""
    require_floating(name, input)
    require_tensor(name, target, "target")
    axis = int(input.ndim > 1)
    if input.ndim == 0 or input.shape[axis] == 0:
        raise ValueError(f"{name}: input must be (C,) or (N, C, ...), C > 0, but is {input.shape}")
    if weight is not None:
        require_floating(name, weight, "weight")
        if weight.shape != (input.shape[axis],):
            raise RuntimeError(
                f"{name}: weight must have one value for each of the {input.shape[axis]} classes, "
                f"but has shape {weight.shape}"
            )
    return axis


def _against_indices(
    name: str, op: CrossEntropy | NllLoss, input: Tensor, target: Tensor, weight: Tensor | None
) -> Tensor:
    """Run `op` on `input` laid out as one row for each element of `target`."""
    target = as_indices(name, target, "target")
    shape = input.shape
    expected = (shape[0], *shape[2:]) if len(shape) > 1 else ()
    if target.shape != expected and (expected or target.shape != (1,)):
        raise ValueError(
            f"{name}: for input {shape}, target must have shape {expected}, not {target.shape}"
        )
    if weight is not None and weight._varies:
        raise RuntimeError(f"{name}: weight gets no gradient here. Pass weight.detach().")
    run: Callable[..., Tensor] = op
    if op.reduction != "none" and newest_batch((input, target)):
        run = functools.partial(op.by_rows, Tensor._namespaces[input.device])
    if len(shape) == 2:
        return run(input, target, weight)
    if len(shape) == 1:
        rows = input.reshape(1, shape[0])
    else:
        rows = input.permute(0, *range(2, len(shape)), 1).reshape(target.numel(), shape[1])
    loss = run(rows, target.reshape(target.numel()), weight)
    return loss.reshape(expected) if op.reduction == "none" else loss


def nll_loss(
    input: Tensor,
    target: Tensor,
    weight: Tensor | None = None,
    size_average: bool | None = None,
    ignore_index: int = -100,
    reduce: bool | None = None,
    reduction: str = "mean",
) -> Tensor:
    """Return minus the log-probability that `input` gives to each target class.

    `input` is (C,) or (N, C, ...) and `target` holds class indices, in that shape without C.
    `weight` is (C,), and the mean divides by the total weight of the targets that are not
    `ignore_index`.

    >>> F.nll_loss(lucid.tensor([[-1.0, -2.0], [-4.0, -8.0]]), lucid.tensor([1, 0])).item()
    3.0
    """
    reduction = resolve_reduction("nll_loss", reduction, size_average, reduce)
    _class_axis("nll_loss", input, target, weight)
    op = NllLoss(operator.index(ignore_index), reduction)
    return _against_indices("nll_loss", op, input, target, weight)


def cross_entropy(
    input: Tensor,
    target: Tensor,
    weight: Tensor | None = None,
    size_average: bool | None = None,
    ignore_index: int = -100,
    reduce: bool | None = None,
    reduction: str = "mean",
    label_smoothing: float = 0.0,
) -> Tensor:
    """Return the cross-entropy between the softmax of the logits `input` and `target`.

    `input` is (C,) or (N, C, ...). `target` holds class indices, in that shape without C, or
    class probabilities, in the same shape. `label_smoothing` mixes it with the uniform
    distribution. The other arguments are as in `nll_loss`, except that the mean over
    probabilities divides by their number and not by their weight.

    >>> round(F.cross_entropy(lucid.zeros(2, 4), lucid.tensor([1, 3])).exp().item(), 4)
    4.0
    """
    reduction = resolve_reduction("cross_entropy", reduction, size_average, reduce)
    axis = _class_axis("cross_entropy", input, target, weight)
    if not 0 <= label_smoothing <= 1:
        raise ValueError(f"cross_entropy: label_smoothing must be in [0, 1], not {label_smoothing}")
    if not (target.dtype.is_floating_point and target.shape == input.shape):
        op = CrossEntropy(
            operator.index(ignore_index), reduction, as_number(label_smoothing, "cross_entropy")
        )
        return _against_indices("cross_entropy", op, input, target, weight)

    if ignore_index >= 0:
        raise RuntimeError(
            f"cross_entropy: ignore_index={ignore_index} needs class indices as target, "
            "not probabilities"
        )
    mass = target
    if label_smoothing:
        mass = mass * (1 - label_smoothing) + label_smoothing / input.shape[axis]
    if weight is not None:
        mass = mass * weight.reshape(-1, *[1] * (input.ndim - axis - 1))
    log_probabilities = log_softmax(input, axis)
    # A class that is masked out and has no mass adds nothing, rather than 0 times infinity.
    absent = (mass == 0) & (log_probabilities == -math.inf)
    losses = -(mass * lucid.where(absent, 0.0, log_probabilities)).sum(axis)
    return apply_reduction(losses, reduction)


def linear_cross_entropy(
    input: Tensor,
    linear_weight: Tensor,
    target: Tensor,
    *,
    linear_bias: Tensor | None = None,
    weight: Tensor | None = None,
    reduction: str = "mean",
    ignore_index: int | None = None,
    label_smoothing: float = 0.0,
    options: None = None,
) -> Tensor:
    """Return `cross_entropy` of the logits that a linear map makes from `input`.

    `input` is (F,) or (N, F), `linear_weight` is (C, ..., F) and `linear_bias` is (C, ...).
    The logits are computed all at once, so `options` must be None.
    """
    name = "linear_cross_entropy"
    require_floating(name, input)
    require_floating(name, linear_weight, "linear_weight")
    require_tensor(name, target, "target")
    if options is not None:
        raise NotImplementedError(f"{name}: options must be None, since logits are not chunked")
    outputs = linear_weight.shape[:-1]
    fits = input.ndim == 2 or (input.ndim == 1 and len(outputs) == 1)
    if not (fits and outputs and input.shape[-1] == linear_weight.shape[-1]):
        raise RuntimeError(
            f"{name}: input and linear_weight must be (F,) and (C, F), or (N, F) and (C, ..., F), "
            f"but are {input.shape} and {linear_weight.shape}"
        )
    if linear_bias is not None and linear_bias.shape != outputs:
        raise RuntimeError(f"{name}: linear_bias must be {outputs}, not {linear_bias.shape}")
    if ignore_index is not None and target.dtype.is_floating_point:
        raise RuntimeError(f"{name}: ignore_index needs class indices as target, not probabilities")
    logits = (input @ linear_weight.flatten(0, -2).T).reshape(*input.shape[:-1], *outputs)
    return cross_entropy(
        logits if linear_bias is None else logits + linear_bias,
        target,
        weight,
        ignore_index=-100 if ignore_index is None else ignore_index,
        reduction=reduction,
        label_smoothing=label_smoothing,
    )

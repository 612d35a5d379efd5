"""Batch and instance normalisation."""

import math

import lucid
from lucid._backend.wrapped import Unbatchable, batch_levels
from lucid._graph.modes import state
from lucid._tensor import Tensor
from lucid._tensor.overwriting import claim
from lucid._tensor.promotion import dtypes_clash
from lucid._tensor.recording import record
from lucid._tensor.shortcuts import shortcut
from lucid._tensor.untracking import as_number
from lucid.nn._kernel.batch_norm import BatchNorm, ChannelMoments, FollowStatistic
from lucid.nn.functional._arguments import require_floating, require_tensor

__all__ = ["batch_norm", "instance_norm"]


def batch_norm(
    input: Tensor,
    running_mean: Tensor | None,
    running_var: Tensor | None,
    weight: Tensor | None = None,
    bias: Tensor | None = None,
    training: bool = False,
    momentum: float | Tensor = 0.1,
    eps: float = 1e-5,
) -> Tensor:
    """Normalise each channel of (N, C, *) over the batch, then scale and shift it.

    In training the batch's own statistics are used, and the running ones, if given, move toward
    them in place by the fraction `momentum`. Otherwise the running ones are used.

    >>> F.batch_norm(lucid.tensor([[1.0], [3.0]]), None, None, training=True, eps=1e-12).tolist()
    [[-1.0], [1.0]]
    """
    return _normalise(
        "batch_norm", input, running_mean, running_var, weight, bias, training, momentum, eps
    )


def instance_norm(
    input: Tensor,
    running_mean: Tensor | None = None,
    running_var: Tensor | None = None,
    weight: Tensor | None = None,
    bias: Tensor | None = None,
    use_input_stats: bool = True,
    momentum: float = 0.1,
    eps: float = 1e-5,
) -> Tensor:
    """Normalise each channel of each sample of (N, C, *), then scale and shift it.

    Running statistics follow the batch's average, and are used unless `use_input_stats`.
    """
    statistics = running_mean, running_var
    return _normalise(
        "instance_norm", input, *statistics, weight, bias, use_input_stats, momentum, eps
    )


@shortcut
def _normalise(
    name: str,
    input: Tensor,
    running_mean: Tensor | None,
    running_var: Tensor | None,
    weight: Tensor | None,
    bias: Tensor | None,
    own_statistics: bool,
    momentum: float | Tensor,
    eps: float,
) -> Tensor:
    _checked(name, input, running_mean, running_var, weight, bias, own_statistics, eps)
    shape = input.shape
    if 0 in shape:
        return _empty_result(input, weight, bias)
    if not own_statistics:
        assert running_mean is not None and running_var is not None
        # Copies, so that a later training step may update the originals before backward.
        mean, variance = running_mean.clone().unsqueeze(0), running_var.clone().unsqueeze(0)
        return BatchNorm(as_number(eps, name), False)(input, mean, variance, weight, bias)

    per_sample = name == "instance_norm"
    count = math.prod(shape[2:]) * (1 if per_sample else shape[0])
    if count == 1:
        raise ValueError(
            f"{name}: needs more than one value a channel to estimate a variance, but the input "
            f"has shape {tuple(input.shape)}"
        )
    mean, variance = ChannelMoments(per_sample)(input.detach())
    out = BatchNorm(as_number(eps, name), True)(input, mean, variance, weight, bias)
    if running_mean is not None and running_var is not None:
        _follow(name, running_mean, mean, 1.0, momentum)
        _follow(name, running_var, variance, count / (count - 1), momentum)
    return out


def _follow(
    name: str, running: Tensor, batch: Tensor, correction: float, momentum: float | Tensor
) -> None:
    """Move a running statistic toward the batch's, averaged over its rows."""
    if isinstance(momentum, Tensor):
        momentum = momentum.to(running.device)
    else:
        momentum = as_number(momentum, name)
    if state.levels and {*batch_levels(batch._data)} - {*batch_levels(running._data)}:
        raise Unbatchable(
            f"vmap: {name} would write a whole batch into running statistics that are not batched. "
            "Use eval(), func.replace_all_batch_norm_modules_, or func.stack_module_state."
        )
    claim(running)
    record(FollowStatistic(name, correction), running, batch, momentum)


def _empty_result(input: Tensor, weight: Tensor | None, bias: Tensor | None) -> Tensor:
    """Return an empty output that still gives each parameter its gradient of zeros."""
    out = input.clone()
    for parameter in (weight, bias):
        if parameter is not None:
            out = out + parameter.sum().to(input.dtype)
    return out


@shortcut
def _checked(
    name: str,
    input: Tensor,
    running_mean: Tensor | None,
    running_var: Tensor | None,
    weight: Tensor | None,
    bias: Tensor | None,
    own_statistics: bool,
    eps: float,
) -> Tensor:
    """Return the input if the arguments fit. Training has no shortcut, but these checks do."""
    _check_input(name, input, eps, own_statistics)
    if input.shape == (0,):
        return input
    _check_vectors(
        name, input, weight=weight, bias=bias, running_mean=running_mean, running_var=running_var
    )
    if running_mean is None or running_var is None:
        if running_mean is not running_var or not own_statistics:
            raise RuntimeError(
                f"{name}: needs both running_mean and running_var; they may both be None only "
                "when the input's own statistics are used"
            )
    elif running_mean._varies or running_var._varies:
        raise RuntimeError(f"{name}: running statistics cannot require a gradient; detach them")
    return input


def _check_input(name: str, input: Tensor, eps: float, own_statistics: bool) -> None:
    require_floating(name, input)
    if input.ndim < 2 and input.shape != (0,):
        raise ValueError(f"{name}: input must have shape (N, C, *), but got {tuple(input.shape)}")
    if not (eps > 0 or (eps == 0 and not own_statistics)):
        raise ValueError(f"{name}: eps must be positive, but got {eps}")


def _check_vectors(name: str, input: Tensor, **vectors: Tensor | None) -> None:
    shape, dtype, is_gpu = input.shape[1:2], input.dtype, input.is_gpu
    for argument, vector in vectors.items():
        if vector is None:
            continue
        require_tensor(name, vector, argument)
        if vector.shape != shape:
            raise RuntimeError(
                f"{name}: {argument} must have shape ({input.shape[1]},) for an input of shape "
                f"{tuple(input.shape)}, but has shape {tuple(vector.shape)}"
            )
        if vector.is_gpu != is_gpu:
            raise lucid.DeviceMismatchError(
                f"{name}: input is on {input.device} and {argument} is on {vector.device}"
            )
        if vector.dtype is dtype or (dtype.itemsize == 2 and vector.dtype == lucid.float32):
            continue
        if dtypes_clash(vector.dtype, dtype):
            raise RuntimeError(
                f"{name}: input is {input.dtype} and {argument} is {vector.dtype}, but they must "
                "have the same dtype"
            )

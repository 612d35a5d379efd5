"""Limits on the size of gradients."""

from __future__ import annotations

import warnings
from collections.abc import Iterable
from types import GeneratorType

import lucid
from lucid._tensor import Tensor
from lucid._tensor.blockwise import is_in_memory
from lucid._tensor.recording import record
from lucid._tensor.untracking import as_number, user_frame
from lucid.nn._kernel.clipping import ClipToNorm, TotalNorm

__all__ = ["clip_grad_norm_", "clip_grad_value_", "clip_grads_with_norm_", "get_total_norm"]

Tensors = Tensor | Iterable[Tensor]


def _listed(name: str, tensors: Tensors) -> list[Tensor]:
    found = [tensors] if isinstance(tensors, Tensor) else list(tensors)
    if not found and isinstance(tensors, GeneratorType):
        warnings.warn(
            f"{name}: got no tensors. A generator can be used only once.",
            stacklevel=user_frame()[1],
        )
    return found


def _gradients(parameters: list[Tensor]) -> list[Tensor]:
    """Return the gradients that exist, once each."""
    return list({id(grad): grad for p in parameters if (grad := p.grad) is not None}.values())


def _scale(name: str, grads: list[Tensor], max_norm: float, total_norm: Tensor) -> None:
    if not max_norm >= 0:
        raise ValueError(f"{name}: max_norm cannot be negative, got {max_norm}")
    for device in {grad.device for grad in grads}:
        local = [grad for grad in grads if grad.device is device]
        norm = total_norm if device == total_norm.device else total_norm.float().to(device)
        record(ClipToNorm(name, max_norm, len(local)), *local, norm)


@lucid.no_grad()
def get_total_norm(
    tensors: Tensors,
    norm_type: float | str = 2.0,
    error_if_nonfinite: bool = False,
    foreach: bool | None = None,
) -> Tensor:
    """Return the norm of all elements of `tensors` together, in at least float32."""
    tensors, order = _listed("get_total_norm", tensors), float(norm_type)
    tensors = [tensor for tensor in tensors if tensor.numel()]
    dtype = lucid.float32
    for given in {tensor.dtype for tensor in tensors}:
        dtype = lucid.promote_types(dtype, given.to_real())
    if not tensors:
        total = lucid.tensor(0.0)
    elif order == 2 and is_in_memory(*tensors):
        total = record(TotalNorm(dtype), *tensors)
    else:
        norms = [(t.abs() if t.is_complex() else t).to(dtype).norm(order) for t in tensors]
        stacked = lucid.stack([norm.to(tensors[0].device) for norm in norms])
        total = stacked.sum() if order == 0 else stacked.norm(order)
    if error_if_nonfinite and not total.isfinite():
        raise RuntimeError(f"the gradients' norm of order {order} is non-finite: {float(total)}")
    return total


def clip_grads_with_norm_(
    parameters: Tensors, max_norm: float, total_norm: Tensor, foreach: bool | None = None
) -> None:
    """Scale the gradients in place, from a known `total_norm` to at most `max_norm`."""
    name = "clip_grads_with_norm_"
    _scale(name, _gradients(_listed(name, parameters)), as_number(max_norm, name), total_norm)


def clip_grad_norm_(
    parameters: Tensors,
    max_norm: float,
    norm_type: float | str = 2.0,
    error_if_nonfinite: bool = False,
    foreach: bool | None = None,
) -> Tensor:
    """Scale all gradients in place to a joint norm of at most `max_norm`. Return the old norm.

    >>> weight = nn.Parameter(lucid.zeros(2))
    >>> weight.grad = lucid.tensor([3.0, 4.0])
    >>> nn.utils.clip_grad_norm_([weight], 1.0).item(), round(weight.grad.norm().item(), 4)
    (5.0, 1.0)
    """
    grads = _gradients(_listed("clip_grad_norm_", parameters))
    total_norm = get_total_norm(grads, norm_type, error_if_nonfinite)
    _scale("clip_grad_norm_", grads, as_number(max_norm, "clip_grad_norm_"), total_norm)
    return total_norm


@lucid.no_grad()
def clip_grad_value_(parameters: Tensors, clip_value: float, foreach: bool | None = None) -> None:
    """Clamp each element of the gradients, in place, between `-clip_value` and `clip_value`."""
    if not clip_value >= 0:
        raise ValueError(f"clip_grad_value_: clip_value cannot be negative, got {clip_value}")
    for grad in _gradients(_listed("clip_grad_value_", parameters)):
        grad.clamp_(-float(clip_value), float(clip_value))

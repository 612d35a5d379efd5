"""Describing the tensors of a collective, and writing what arrives into them."""

from __future__ import annotations

from collections.abc import Callable, Sequence

import numpy as np

import lucid
from lucid._backend.types import Array, Namespace
from lucid._graph import Complex, Operation
from lucid._tensor import Tensor, writes
from lucid._tensor.construction import placed

Writer = Callable[[np.ndarray], None]


def describe(name: str, role: str, tensor: Tensor) -> str:
    """Return a tensor's dtype and shape, as in "float32[2, 3]"."""
    if not isinstance(tensor, Tensor):
        raise TypeError(f"{name}: {role} must be a Tensor, not {type(tensor).__name__}")
    return f"{tensor.dtype.name}{list(tensor.shape)}"


def describe_each(name: str, role: str, tensors: Sequence[Tensor] | None, size: int) -> list[str]:
    """Describe a list that must hold one tensor for each rank, all of one dtype."""
    if not isinstance(tensors, list | tuple):
        raise TypeError(f"{name}: {role} must be a list of tensors, not {type(tensors).__name__}")
    kinds = [describe(name, f"each item of {role}", tensor) for tensor in tensors]
    if len(tensors) != size or len({tensor.dtype for tensor in tensors}) > 1:
        raise ValueError(f"{name}: {role} must hold {size} tensors of one dtype, got {kinds}")
    return kinds


def store(name: str, tensor: Tensor, data: np.ndarray) -> None:
    """Overwrite a tensor's values, and not its history, with a flat array or its bytes."""
    writes.store(tensor, _shaped_like(tensor, data), name)


def _shaped_like(tensor: Tensor, data: np.ndarray) -> Tensor:
    values = data.view(tensor.dtype.numpy).reshape(tensor.shape)
    return placed(values, tensor.dtype, tensor.device)


class Received(Operation):
    """Marks values that came from other ranks, so that backward does not pass them silently."""

    saves = ()
    _complex = Complex.OWN

    def __init__(self, call: str) -> None:
        self.call = call

    def forward(self, xp: Namespace, old: Array, new: Array) -> Array:
        return new

    def __grad__(self, xp: Namespace, grad: Array) -> tuple[Array, None]:
        raise RuntimeError(
            f"{self.call} overwrote this tensor, and gradients do not flow between ranks. "
            "Give it a copy, such as tensor.detach().clone()."
        )


def writer(name: str, tensor: Tensor, *, keeps_gradient: bool = False) -> Writer:
    """Return the function that fills an output, perhaps later and in another grad mode.

    `keeps_gradient` says that the result's derivative by the tensor's own old value is 1.
    """
    if keeps_gradient or tensor.is_leaf or not lucid.is_grad_enabled():
        return lambda data: store(name, tensor, data)

    def write(data: np.ndarray) -> None:
        with lucid.enable_grad():
            tensor.copy_(Received(name)(tensor, _shaped_like(tensor, data)))

    return write

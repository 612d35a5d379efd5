"""`torch.autograd`, where it differs from `lucid.autograd`."""

from __future__ import annotations

from typing import Any

import lucid

__all__ = ["Variable", "grad"]


def grad(
    outputs: Any,
    inputs: Any,
    grad_outputs: Any = None,
    retain_graph: bool | None = None,
    create_graph: bool = False,
    only_inputs: bool = True,
    allow_unused: bool | None = None,
    **options: Any,
) -> Any:
    """As `lucid.autograd.grad`, but a single input gives a tuple of one gradient."""
    return lucid.autograd.grad(
        outputs,
        [inputs] if isinstance(inputs, lucid.Tensor) else inputs,
        grad_outputs=grad_outputs,
        retain_graph=retain_graph,
        create_graph=create_graph,
        only_inputs=only_inputs,
        allow_unused=allow_unused,
        **options,
    )


class _AnyTensor(type):
    def __instancecheck__(cls, instance: Any) -> bool:
        return isinstance(instance, lucid.Tensor)


class Variable(metaclass=_AnyTensor):
    """Gives a new leaf that shares `data`'s memory. `volatile` has no effect, as in PyTorch."""

    def __new__(cls, data: Any, requires_grad: bool = False, volatile: bool = False) -> Any:
        if not isinstance(data, lucid.Tensor):
            raise TypeError(f"Variable: expected a tensor, got {type(data).__name__}")
        return data.detach().requires_grad_(requires_grad)

"""Gradients of recorded computations."""

from lucid._graph.modes import enable_grad, inference_mode, no_grad, set_grad_enabled
from lucid.autograd._calls import backward, grad

__all__ = ["backward", "enable_grad", "grad", "inference_mode", "no_grad", "set_grad_enabled"]

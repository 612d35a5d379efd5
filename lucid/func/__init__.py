"""Derivatives and batching as transformations of functions, which can be nested.

An argument may be a tensor, or lists, tuples and dicts of tensors. A result is tracked only if
it depends on something that was tracked outside the call.
"""

from lucid._publishing import publish as _publish
from lucid.autograd._stateless import functional_call
from lucid.autograd._vmap import vmap
from lucid.func._derivatives import (
    grad,
    grad_and_value,
    hessian,
    jacfwd,
    jacrev,
    jvp,
    linearize,
    value_and_grad,
    vjp,
)
from lucid.func._ensembles import replace_all_batch_norm_modules_, stack_module_state

__all__ = [
    "functional_call", "grad", "grad_and_value", "hessian", "jacfwd", "jacrev", "jvp",
    "linearize", "replace_all_batch_norm_modules_", "stack_module_state", "value_and_grad", "vjp",
    "vmap",
]  # fmt: skip

_publish(__name__)

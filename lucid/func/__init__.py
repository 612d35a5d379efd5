"""Gradients as transformations of functions, which can be nested.

An argument may be a tensor, or lists, tuples and dicts of tensors. A result is tracked only if
it depends on something that was tracked outside the call.
"""

from lucid._publishing import publish as _publish
from lucid.autograd._stateless import functional_call
from lucid.func._reverse import (
    grad,
    grad_and_value,
    hessian,
    jacfwd,
    jacrev,
    jvp,
    value_and_grad,
    vjp,
)

__all__ = [
    "functional_call", "grad", "grad_and_value", "hessian", "jacfwd", "jacrev", "jvp",
    "value_and_grad", "vjp",
]  # fmt: skip

_publish(__name__)

"""`Function` and its helpers, under the module name that PyTorch gives them."""

from lucid._publishing import publish as _publish
from lucid.autograd._context import FunctionCtx
from lucid.autograd._function import Function, once_differentiable

__all__ = ["Function", "FunctionCtx", "once_differentiable"]


_publish(__name__)
